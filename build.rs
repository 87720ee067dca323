//! With the `cuda` feature, compiles the kernels and arranges for lazy linking.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Outcome<T> = Result<T, Box<dyn Error>>;

const KERNELS: &str = "src/engine/cuda/kernels";
/// The compute capabilities that get machine code, from the T4's on. The driver compiles the PTX
/// for any other that is later than the first.
const CAPABILITIES: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(lazy_cuda)");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed={KERNELS}");
    for name in ["NVCC", "CUDA_HOME", "CUDA_COMPUTE_CAP"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let (out, nvcc) = (PathBuf::from(env::var("OUT_DIR")?), find_nvcc()?);
    let asked = env::var("CUDA_COMPUTE_CAP").ok().and_then(|text| text.parse().ok());
    let oldest = asked.unwrap_or(CAPABILITIES[0]).min(CAPABILITIES[0]);
    compile_kernels(&nvcc, oldest, &out.join("deepar.fatbin"))?;
    println!("cargo::rustc-env=DEEPAR_CAPABILITY={oldest}");
    let banner = run(Command::new(&nvcc).arg("--version"))?;
    let major = banner.split("release ").nth(1).and_then(|rest| rest.split('.').next());
    println!("cargo::rustc-env=DEEPAR_TOOLKIT={}", major.ok_or("nvcc names no release")?);

    if env::var("TARGET")? == "x86_64-unknown-linux-gnu"
        && env::var_os("CARGO_FEATURE_CUDA_LINKED").is_none()
    {
        link_lazily(&out, &nvcc)?;
    }
    Ok(())
}

/// One PTX, with machine code from it for each capability that this toolkit knows. It is left
/// uncompressed, so that every driver reads it, and so does the tests' stand-in for one.
fn compile_kernels(nvcc: &Path, oldest: u32, fatbin: &Path) -> Outcome<()> {
    let known = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let later = CAPABILITIES.into_iter().filter(|&capability| capability > oldest);
    let codes: Vec<String> = [oldest]
        .into_iter()
        .chain(later)
        .map(|capability| format!("sm_{capability}"))
        .filter(|code| known.split_whitespace().any(|known| known == code))
        .collect();
    let targets = format!("arch=compute_{oldest},code=[compute_{oldest},{}]", codes.join(","));
    let flags = ["--fatbin", "--no-compress", "-O3", "-std=c++17", "--threads=0", "-gencode"];
    let source = format!("{KERNELS}/all.cu");
    run(Command::new(nvcc).args(flags).args([&targets, &source, "-o"]).arg(fatbin)).map(drop)
}

fn find_nvcc() -> Outcome<PathBuf> {
    let name = format!("nvcc{}", env::consts::EXE_SUFFIX);
    let homes =
        [env::var_os("CUDA_HOME"), env::var_os("CUDA_PATH"), Some("/usr/local/cuda".into())];
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path)
        .chain(homes.into_iter().flatten().map(|home| Path::new(&home).join("bin")));
    let found = env::var_os("NVCC")
        .map(PathBuf::from)
        .or(folders.map(|folder| folder.join(&name)).find(|nvcc| nvcc.is_file()));
    Ok(found.ok_or(
        "the cuda feature needs nvcc; install the CUDA toolkit, and put its bin folder on PATH",
    )?)
}

fn run(command: &mut Command) -> Outcome<String> {
    let output = command.output()?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("{command:?} failed").into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// candle asks the linker for NVIDIA's shared libraries, without which the program wouldn't start.
/// Empty archives answer instead, and `engine/cuda/loader.rs` defines what they would have.
fn link_lazily(out: &Path, nvcc: &Path) -> Outcome<()> {
    for name in ["cuda", "cublas", "cublasLt", "curand", "nvrtc"] {
        fs::write(out.join(format!("lib{name}.a")), "!<arch>\n")?;
    }
    let nvcc = fs::canonicalize(nvcc)?;
    let homes = env::var_os("CUDA_HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(nvcc.ancestors().skip(2).map(Path::to_owned));
    let folders = ["lib64", "lib", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu"];
    let mut candidates =
        homes.flat_map(|home| folders.map(|folder| home.join(folder).join("libcudart_static.a")));
    let runtime = candidates
        .find(|path| path.is_file())
        .ok_or("libcudart_static.a is not in the toolkit; set CUDA_HOME")?;
    fs::write(out.join("libcudart.a"), fs::read(runtime)?)?;
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-cfg=lazy_cuda");
    Ok(())
}
