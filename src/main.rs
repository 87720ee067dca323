//! The `deepar` command.

fn main() -> std::process::ExitCode {
    deepar::cli::main(std::env::args_os()).into()
}
