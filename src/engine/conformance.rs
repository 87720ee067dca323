//! Holds every engine to the reference, and all of them to PyTorch.

use std::collections::HashMap;

use serde::Deserialize;

use super::*;
use crate::likelihood::Likelihood;
use crate::random::Key;
use crate::spec::Spec;
use crate::testing::assert_close;

/// Each is relative to the largest magnitude in the tensor that is compared.
const LOSS_TOLERANCE: f32 = 1e-5;
const GRADIENT_TOLERANCE: f32 = 1e-4;
const PATH_TOLERANCE: f32 = 1e-5;
const WEIGHT_TOLERANCE: f32 = 1e-4;

const STEP: AdamStep = AdamStep { learning_rate: 0.01, clip: 1.0, weight_decay: 0.1 };

fn reference(spec: &Spec, weights: &[f32]) -> Box<dyn Engine> {
    Box::new(ReferenceEngine::new(spec.clone(), State::new(weights)).unwrap())
}

fn fast_engines(spec: &Spec, weights: &[f32]) -> Vec<(String, Box<dyn Engine>)> {
    let sets =
        InstructionSet::available().into_iter().chain([InstructionSet::best().with_other_blocks()]);
    let simd =
        |set| Box::new(SimdEngine::new(set, spec.clone(), State::new(weights))) as Box<dyn Engine>;
    let mut engines: Vec<_> = sets.map(|set| (format!("{set:?}"), simd(set))).collect();
    let replicas = (0..3).map(|_| simd(InstructionSet::best())).collect();
    engines.push(("three replicas".to_owned(), Box::new(Replicated(replicas))));
    // A GPU is tested only on request, and is then all that is.
    #[cfg(feature = "cuda")]
    if std::env::var_os("DEEPAR_TEST_GPU").is_some() {
        let gpu = cuda::visible(|| None).unwrap()[0].open().unwrap().into();
        return vec![(
            "cuda".to_owned(),
            Box::new(cuda::CudaEngine::new(gpu, spec.clone(), State::new(weights)).unwrap()),
        )];
    }
    engines
}

fn all_engines(spec: &Spec, weights: &[f32]) -> Vec<(String, Box<dyn Engine>)> {
    let mut engines = fast_engines(spec, weights);
    engines.push(("reference".to_owned(), reference(spec, weights)));
    engines
}

fn problem(rows: usize, hidden: usize, layers: usize) -> Problem {
    Problem {
        lags: vec![1, 2, 5, 14],
        reals: 3,
        embeddings: Vec::new(),
        likelihood: Likelihood::Gaussian,
        layers,
        hidden,
        dropout: 0.25,
        context: 9,
        horizon: 11,
        rows,
    }
}

fn problems() -> Vec<Problem> {
    vec![
        problem(1, 7, 1),
        problem(33, 7, 3),
        problem(1, 130, 3),
        problem(33, 130, 1),
        problem(32, 40, 2),
        Problem { likelihood: Likelihood::StudentT, embeddings: vec![(3, 2)], ..problem(33, 7, 1) },
        Problem { likelihood: Likelihood::NegativeBinomial, ..problem(18, 9, 2) },
        Problem { embeddings: vec![(50, 8), (1, 1), (4, 5)], ..problem(19, 3, 2) },
        Problem { dropout: 0.0, ..problem(150, 4, 2) },
        // On a GPU, four rows share a block, and a block's arrays outgrow its shared memory.
        Problem { context: 2, horizon: 2, ..problem(258, 3, 2) },
        Problem { context: 2, horizon: 2, ..problem(2, 360, 1) },
        Problem { lags: vec![1], context: 1, horizon: 1, ..problem(17, 1, 2) },
        Problem { lags: vec![3, 90], context: 70, horizon: 130, ..problem(3, 5, 2) },
    ]
}

#[track_caller]
fn assert_parameters_close(
    what: &str,
    spec: &Spec,
    actual: &[f32],
    expected: &[f32],
    tolerance: f32,
) {
    for parameter in spec.parameters() {
        let range = parameter.range;
        assert_close(
            &format!("{what} {}", parameter.name),
            &actual[range.clone()],
            &expected[range],
            tolerance,
        );
    }
}

#[track_caller]
fn assert_loss_close(what: &str, actual: LossSum, expected: LossSum) {
    assert_eq!(actual.count, expected.count, "{what}");
    assert_close(what, &[actual.total as f32], &[expected.total as f32], LOSS_TOLERANCE);
}

/// Every kernel, at sizes that ThreadSanitizer gets through.
#[test]
fn a_small_problem_matches_the_reference() {
    let small = Problem { embeddings: vec![(3, 2)], context: 3, horizon: 3, ..problem(2, 9, 2) };
    check_gradients(vec![
        small.clone(),
        Problem {
            embeddings: Vec::new(),
            layers: 1,
            context: 2,
            horizon: 1,
            rows: 257,
            ..small.clone()
        },
    ]);
    check_paths(vec![small]);
    an_update_that_is_not_finite_is_skipped_and_counted();
}

#[test]
fn losses_and_gradients_match_the_reference() {
    check_gradients(problems());
}

#[test]
fn sampled_paths_match_the_reference() {
    check_paths(problems());
}

fn check_gradients(problems: Vec<Problem>) {
    for problem in problems {
        let (spec, weights) = (problem.spec(), problem.weights());
        // The second batch checks that gradients add up and that reused buffers hold nothing stale.
        let batches =
            [problem.training_batch(1), Problem { rows: 2, ..problem.clone() }.training_batch(2)];
        let run = |mut engine: Box<dyn Engine>| {
            engine.gradient(&batches[0]).unwrap();
            let without_dropout = engine.loss(&batches[0]).unwrap();
            engine.gradient(&batches[1]).unwrap();
            (engine.pending().unwrap(), without_dropout)
        };
        let ((expected, expected_loss), expected_plain) = run(reference(&spec, &weights));
        assert!(expected[spec.layer_range(0)].iter().any(|&value| value != 0.0));
        for (name, engine) in fast_engines(&spec, &weights) {
            let what = format!("{name} {problem:?}");
            let ((gradient, loss), plain) = run(engine);
            assert_loss_close(&what, loss, expected_loss);
            assert_loss_close(&what, plain, expected_plain);
            assert_parameters_close(&what, &spec, &gradient, &expected, GRADIENT_TOLERANCE);
        }
    }
}

fn check_paths(problems: Vec<Problem>) {
    for problem in problems {
        let (spec, weights, batch) = (problem.spec(), problem.weights(), problem.sampling_batch());
        for paths in [1, 5, 19] {
            let run = |engine: Box<dyn Engine>| {
                let mut out = vec![f32::NAN; problem.rows * paths * problem.horizon];
                engine.sample(&batch, paths, &mut out).unwrap();
                out
            };
            let expected = run(reference(&spec, &weights));
            for (name, engine) in fast_engines(&spec, &weights) {
                assert_close(
                    &format!("{name} {problem:?} x {paths}"),
                    &run(engine),
                    &expected,
                    PATH_TOLERANCE,
                );
            }
        }
    }
}

#[test]
fn an_update_that_is_not_finite_is_skipped_and_counted() {
    let problem = problem(3, 7, 2);
    let (good, mut bad) = (problem.training_batch(1), problem.training_batch(1));
    bad.windows[1].reals[4] = f32::NAN;
    for (name, mut engine) in all_engines(&problem.spec(), &problem.weights()) {
        for (batch, skipped) in [(&bad, 1), (&good, 0)] {
            engine.gradient(batch).unwrap();
            engine.apply(STEP).unwrap();
            assert_eq!(engine.take_tally().unwrap().skipped, skipped, "{name}");
            assert_eq!(
                engine.state().unwrap().weights == problem.weights(),
                skipped == 1,
                "{name}"
            );
        }
    }
}

#[test]
fn replaced_weights_take_effect() {
    let problem = problem(3, 7, 2);
    let (spec, batch) = (problem.spec(), problem.training_batch(1));
    let expected = reference(&spec, &problem.weights()).loss(&batch).unwrap();
    for (name, mut engine) in all_engines(&spec, &spec.initial_weights(9, 0)) {
        engine.set_weights(&problem.weights()).unwrap();
        assert_loss_close(&name, engine.loss(&batch).unwrap(), expected);
    }
}

#[test]
fn dropout_drops_its_share_of_units() {
    let (threshold, gain) = problem(1, 1, 1).spec().dropout_rule();
    let draws = (0..5000).flat_map(|step| Key([1, 2]).dropout_draws(1, step, 0));
    let share = draws.filter(|&draw| draw < threshold).count() as f32 / 40_000.0;
    assert!((share - 0.25).abs() < 0.01 && (gain - 4.0 / 3.0).abs() < 1e-6, "{share} {gain}");
}

/// Written by `tests/pytorch/make_expected.py`.
#[derive(Deserialize)]
struct PyTorchRun {
    values: Vec<Vec<f32>>,
    reals: Vec<Vec<f32>>,
    observed: Vec<Vec<bool>>,
    weights: HashMap<String, Vec<f32>>,
    gradient: HashMap<String, Vec<f32>>,
    losses: Vec<f32>,
    final_weights: HashMap<String, Vec<f32>>,
}

#[test]
fn loss_gradient_and_ten_updates_match_pytorch() {
    let run: PyTorchRun =
        serde_json::from_str(include_str!("../../tests/pytorch/expected.json")).unwrap();
    let problem = Problem { dropout: 0.0, ..problem(run.values.len(), 6, 2) };
    let (spec, mut batch) = (problem.spec(), problem.training_batch(0));
    for (row, window) in batch.windows.iter_mut().enumerate() {
        window.values.clone_from(&run.values[row]);
        window.reals.clone_from(&run.reals[row]);
        window.observed.clone_from(&run.observed[row]);
    }
    let flat = |named: &HashMap<String, Vec<f32>>| -> Vec<f32> {
        spec.parameters().iter().flat_map(|parameter| named[&parameter.name].clone()).collect()
    };
    for (name, mut engine) in all_engines(&spec, &flat(&run.weights)) {
        let mut losses = Vec::new();
        for update in 0..10 {
            engine.gradient(&batch).unwrap();
            if update == 0 {
                let (gradient, loss) = engine.pending().unwrap();
                let mean: Vec<f32> = gradient.iter().map(|sum| sum / loss.count as f32).collect();
                assert_parameters_close(
                    &name,
                    &spec,
                    &mean,
                    &flat(&run.gradient),
                    GRADIENT_TOLERANCE,
                );
            }
            engine.apply(STEP).unwrap();
            losses.push(engine.take_tally().unwrap().loss.mean().unwrap() as f32);
        }
        assert_close(&name, &losses, &run.losses, LOSS_TOLERANCE);
        assert_parameters_close(
            &name,
            &spec,
            &engine.state().unwrap().weights,
            &flat(&run.final_weights),
            WEIGHT_TOLERANCE,
        );
    }
}
