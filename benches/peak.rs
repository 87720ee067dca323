//! Prints this machine's FMA peak in GFLOP/s, on all its threads: `cargo bench --bench peak`.

use deepar::internals::InstructionSet;

fn main() {
    let each = rayon::broadcast(|_| InstructionSet::best().peak_gflops());
    println!("{:.1}", each.iter().sum::<f64>());
}
