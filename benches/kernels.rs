//! Times one update and one roll-out of each engine: `cargo bench --bench kernels`.

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use deepar::internals::{
    AdamStep, Engine, InstructionSet, Problem, ReferenceEngine, SimdEngine, State,
};

const STEP: AdamStep = AdamStep { learning_rate: 1e-4, clip: 1.0, weight_decay: 0.0 };
const PATHS: usize = 100;

fn engines(problem: &Problem) -> Vec<(&'static str, Box<dyn Engine>)> {
    let (spec, weights) = (problem.spec(), problem.weights());
    let fused = |set: InstructionSet| {
        (set.name, Box::new(SimdEngine::new(set, spec.clone(), State::new(&weights))) as _)
    };
    let mut engines: Vec<(_, Box<dyn Engine>)> =
        InstructionSet::available().into_iter().map(fused).collect();
    engines.push((
        "reference",
        Box::new(ReferenceEngine::new(spec, State::new(&weights)).expect("the reference engine")),
    ));
    engines
}

fn kernels(criterion: &mut Criterion) {
    for (hidden, rows) in [(40, 32), (128, 256)] {
        let problem = Problem::hourly(hidden, rows);
        let batch = problem.training_batch(0);
        for (name, mut engine) in engines(&problem) {
            criterion.bench_function(
                &format!("update/{hidden} units, batch {rows}/{name}"),
                |bencher| {
                    rayon::scope(|_| {
                        bencher.iter(|| {
                            engine
                                .gradient(&batch)
                                .and_then(|()| engine.apply(STEP))
                                .expect("an update")
                        })
                    });
                },
            );
        }
    }
    let problem = Problem::hourly(40, 32);
    let batch = problem.sampling_batch();
    let mut draws = vec![0.0; problem.rows * PATHS * problem.horizon];
    for (name, engine) in engines(&problem) {
        criterion.bench_function(&format!("sample/32 series, {PATHS} paths/{name}"), |bencher| {
            bencher.iter(|| engine.sample(&batch, PATHS, &mut draws).expect("a roll-out"));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1));
    targets = kernels
}
criterion_main!(benches);
