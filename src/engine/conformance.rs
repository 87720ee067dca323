//! Holds every engine to the reference, and all of them to PyTorch.

use std::collections::HashMap;

use serde::Deserialize;

use super::*;
use crate::engine::batch::UNBOUNDED;
use crate::engine::likelihood::{Likelihood, LossWeights};
use crate::engine::spec::Spec;
use crate::random::Key;
use crate::testing::assert_close;

/// Each is relative to the largest magnitude in the tensor that is compared.
const LOSS_TOLERANCE: f32 = 1e-5;
const GRADIENT_TOLERANCE: f32 = 1e-4;
const PATH_TOLERANCE: f32 = 1e-5;
const INTEGER_PATH_TOLERANCE: f32 = 2e-4;
const INTEGER_LOSS_TOLERANCE: f32 = 1e-4;
const INTEGER_GRADIENT_TOLERANCE: f32 = 2e-3;
const WEIGHT_TOLERANCE: f32 = 1e-4;

const STEP: AdamStep = AdamStep { learning_rate: 0.01, clip: 1.0, weight_decay: 0.1 };

type Named = (String, Box<dyn Ensemble>);

fn reference(spec: &Spec, states: &[State]) -> Box<dyn Ensemble> {
    let member = |state: &State| ReferenceEngine::new(spec.clone(), state.clone()).unwrap();
    Box::new(SideBySide(states.iter().map(member).collect()))
}

/// Each set of kernels that takes `spec`, as this GPU runs it and as the smallest GPU would. That
/// one has no shared memory to spare, and any batch covers it.
#[cfg(feature = "cuda")]
fn gpu_engines(spec: &Spec, states: &[State]) -> Vec<Named> {
    use cuda::{CudaEngine, Gpu, Kernels, Limits};
    let gpu: std::sync::Arc<Gpu> = cuda::visible(|| None).unwrap()[0].open().unwrap().into();
    let mut sets = vec![Kernels::best(spec.hidden), Kernels::General];
    sets.dedup();
    let limits = [gpu.limits, Limits { shared_bytes: 0, multiprocessors: 1 }];
    let engine = |choice| {
        let engine = CudaEngine::new(gpu.clone(), choice, spec.clone(), states).unwrap();
        (format!("{choice:?}"), Box::new(engine) as Box<dyn Ensemble>)
    };
    sets.into_iter().flat_map(|set| limits.map(|limits| (set, limits))).map(engine).collect()
}

fn fast_engines(spec: &Spec, states: &[State]) -> Vec<Named> {
    // A GPU is tested only on request, and is then all that is.
    #[cfg(feature = "cuda")]
    if std::env::var_os("DEEPAR_TEST_GPU").is_some() {
        return gpu_engines(spec, states);
    }
    let sets =
        InstructionSet::available().into_iter().chain([InstructionSet::best().with_other_blocks()]);
    let sets = sets.map(InstructionSet::in_floats);
    let simd = |set| {
        let member = |state: &State| SimdEngine::new(set, spec.clone(), state.clone());
        Box::new(SideBySide(states.iter().map(member).collect())) as Box<dyn Ensemble>
    };
    let mut engines: Vec<_> = sets.map(|set| (format!("{set:?}"), simd(set))).collect();
    let replicas = (0..3).map(|_| simd(InstructionSet::best().in_floats())).collect();
    engines.push(("three replicas".to_owned(), Box::new(Replicated(replicas))));
    engines
}

fn all_engines(spec: &Spec, states: &[State]) -> Vec<Named> {
    let mut engines = fast_engines(spec, states);
    engines.push(("reference".to_owned(), reference(spec, states)));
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
        burn_in: 0,
        horizon: 11,
        rows,
    }
}

/// Each with the members of its ensemble.
fn problems() -> Vec<(Problem, usize)> {
    let brief =
        |rows, hidden, layers| Problem { context: 3, horizon: 4, ..problem(rows, hidden, layers) };
    let alone = [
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
        // No gradient goes back through part of the warm-up, or through any of it.
        Problem { burn_in: 5, embeddings: vec![(4, 3)], ..problem(19, 7, 3) },
        Problem { burn_in: 8, ..problem(3, 40, 2) },
        // The fast kernels' sizes, full and just begun.
        brief(2, 16, 2),
        brief(2, 17, 2),
        brief(2, 32, 1),
        brief(2, 41, 2),
        brief(2, 48, 1),
        brief(2, 64, 3),
        // More weights' gradients than one launch takes, and inputs deeper than a product's tile.
        brief(2, 5, 9),
        Problem { lags: (1..70).collect(), embeddings: vec![(2, 67)], ..brief(2, 6, 1) },
    ];
    let ensembles = [
        (Problem { embeddings: vec![(9, 3), (2, 1)], ..brief(5, 33, 2) }, 3),
        (Problem { likelihood: Likelihood::StudentT, ..brief(3, 49, 2) }, 2),
        (Problem { likelihood: Likelihood::NegativeBinomial, ..brief(7, 3, 3) }, 8),
        (brief(3, 65, 2), 2),
    ];
    alone.into_iter().map(|problem| (problem, 1)).chain(ensembles).collect()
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

/// Every kernel's source, at sizes that ThreadSanitizer gets through.
#[test]
fn a_small_problem_matches_the_reference() {
    let small = Problem { embeddings: vec![(3, 2)], context: 3, horizon: 3, ..problem(2, 9, 2) };
    let many_rows = Problem {
        embeddings: Vec::new(),
        layers: 1,
        context: 2,
        horizon: 1,
        rows: 257,
        ..small.clone()
    };
    let odd = Problem {
        hidden: 35,
        rows: 3,
        burn_in: 1,
        likelihood: Likelihood::StudentT,
        ..small.clone()
    };
    check_gradients(vec![(small.clone(), 1), (many_rows, 1), (odd.clone(), 2)]);
    check_paths(vec![(small, 1), (odd, 2)], &[1, 5, 19]);
    an_update_that_is_not_finite_is_skipped_and_counted();
}

#[test]
fn losses_and_gradients_match_the_reference() {
    check_gradients(problems());
    // So many points that the slices of a GPU's weight gradients grow longer.
    check_gradients(vec![(Problem { context: 40, horizon: 3, ..problem(201, 2, 1) }, 1)]);
}

#[test]
fn sampled_paths_match_the_reference() {
    check_paths(problems(), &[1, 5, 19]);
    // A GPU cuts these into several tiles, and the second member's last tile is empty.
    let brief = |hidden| Problem { context: 2, horizon: 3, ..problem(2, hidden, 2) };
    check_paths(vec![(brief(40), 2), (brief(63), 1)], &[17, 257]);
}

#[test]
fn paths_from_integer_products_match_the_reference_and_keep_nan() {
    for (problem, _) in problems() {
        let (spec, states, mut batch) =
            (problem.spec(), problem.states(1), problem.sampling_batch());
        let run = |engine: &dyn Ensemble, batch: &Batch| {
            let mut out = vec![0.0; problem.rows * 5 * problem.horizon];
            engine.sample(batch, 5, &mut out).unwrap();
            out
        };
        let engine = |set| SideBySide(vec![SimdEngine::new(set, spec.clone(), states[0].clone())]);
        let expected = run(&*reference(&spec, &states), &batch);
        for set in InstructionSet::available() {
            let what = format!("{} {problem:?}", set.name);
            assert_close(&what, &run(&engine(set), &batch), &expected, INTEGER_PATH_TOLERANCE);
        }
        // A real of the last step reaches the draw only through every layer.
        *batch.windows[0].reals.last_mut().unwrap() = f32::NAN;
        let is_spoiled = |place: usize| {
            place < 5 * problem.horizon && (place + 1).is_multiple_of(problem.horizon)
        };
        let spoiled = run(&engine(InstructionSet::best()), &batch);
        let mut draws = spoiled.iter().enumerate();
        let is_count = spec.likelihood.facts().is_discrete;
        assert!(
            is_count || draws.all(|(place, draw)| draw.is_nan() == is_spoiled(place)),
            "{problem:?}"
        );
    }
}

#[test]
fn gradients_from_integer_products_match_the_reference_and_keep_nan() {
    for (problem, _) in problems() {
        let (spec, states) = (problem.spec(), problem.states(1));
        let batches =
            [problem.rows, 2].map(|rows| Problem { rows, ..problem.clone() }.training_batch(1));
        let run = |engine: &mut dyn Ensemble, batches: &[Batch]| {
            batches.chunks(1).for_each(|batch| engine.gradient(batch).unwrap());
            engine.pending().unwrap().remove(0)
        };
        let (expected, expected_loss) = run(&mut *reference(&spec, &states), &batches);
        let mut spoiled = [problem.training_batch(1)];
        spoiled[0].windows[0].reals[0] = f32::NAN;
        spoiled[0].windows[0].observed.fill(true);
        for set in InstructionSet::available() {
            let engine = || SideBySide(vec![SimdEngine::new(set, spec.clone(), states[0].clone())]);
            let (what, (gradient, loss)) =
                (format!("{} {problem:?}", set.name), run(&mut engine(), &batches));
            let [total, expected_total] = [loss, expected_loss].map(|sum| [sum.total as f32]);
            assert_close(&what, &total, &expected_total, INTEGER_LOSS_TOLERANCE);
            assert_parameters_close(&what, &spec, &gradient, &expected, INTEGER_GRADIENT_TOLERANCE);
            assert!(run(&mut engine(), &spoiled).0.iter().any(|sum| sum.is_nan()), "{what}");
        }
    }
}

fn check_gradients(problems: Vec<(Problem, usize)>) {
    for (problem, members) in problems {
        let (spec, states) = (problem.spec(), problem.states(members));
        // The second batch checks that gradients add up and that reused buffers hold nothing stale.
        let first = problem.training_batches(1, members);
        let second = Problem { rows: 2, ..problem.clone() }.training_batches(2, members);
        let run = |mut engine: Box<dyn Ensemble>| {
            engine.gradient(&first).unwrap();
            let without_dropout = engine.loss(&first[0]).unwrap();
            engine.gradient(&second).unwrap();
            (engine.pending().unwrap(), without_dropout)
        };
        let (expected, expected_plain) = run(reference(&spec, &states));
        assert!(expected[0].0[spec.layer_range(0)].iter().any(|&value| value != 0.0));
        for (name, engine) in fast_engines(&spec, &states) {
            let what = format!("{name} {members} of {problem:?}");
            let (pending, plain) = run(engine);
            assert_loss_close(&what, plain, expected_plain);
            assert_eq!(pending.len(), members);
            for ((gradient, loss), (expected, expected_loss)) in pending.iter().zip(&expected) {
                assert_loss_close(&what, *loss, *expected_loss);
                assert_parameters_close(&what, &spec, gradient, expected, GRADIENT_TOLERANCE);
            }
        }
    }
}

fn check_paths(problems: Vec<(Problem, usize)>, path_counts: &[usize]) {
    for (problem, members) in problems {
        let (spec, states) = (problem.spec(), problem.states(members));
        let batch = problem.sampling_batch();
        for &paths in path_counts {
            let run = |engine: Box<dyn Ensemble>| {
                let mut out = vec![f32::NAN; problem.rows * paths * problem.horizon];
                engine.sample(&batch, paths, &mut out).unwrap();
                out
            };
            let expected = run(reference(&spec, &states));
            for (name, engine) in fast_engines(&spec, &states) {
                let what = format!("{name} {members} of {problem:?} x {paths}");
                assert_close(&what, &run(engine), &expected, PATH_TOLERANCE);
            }
        }
    }
}

/// With nothing read back between them, a GPU's host runs ahead by more than its staging ring holds.
#[test]
fn queued_updates_match_the_reference_and_repeat_exactly() {
    let problem = Problem { embeddings: vec![(3, 2)], context: 3, horizon: 3, ..problem(3, 7, 2) };
    let (spec, states) = (problem.spec(), problem.states(2));
    let run = |(name, mut engine): Named| {
        for update in 0..8 {
            engine.gradient(&problem.training_batches(update, 2)).unwrap();
            engine.apply(STEP).unwrap();
        }
        let weights = engine.states().unwrap().into_iter().flat_map(|state| state.weights);
        (name, weights.collect::<Vec<f32>>())
    };
    let (_, expected) = run((String::new(), reference(&spec, &states)));
    let [once, again] = [(); 2].map(|()| fast_engines(&spec, &states).into_iter().map(run));
    for ((name, once), (_, again)) in once.zip(again) {
        assert_close(&format!("{name} after queued updates"), &once, &expected, WEIGHT_TOLERANCE);
        assert!(once == again, "{name}");
    }
}

#[test]
fn an_update_that_is_not_finite_is_skipped_and_counted() {
    let problem = problem(3, 7, 2);
    let (good, mut bad) = (problem.training_batches(1, 2), problem.training_batches(1, 2));
    bad[0].windows[1].reals[4] = f32::NAN;
    for (name, mut engine) in all_engines(&problem.spec(), &problem.states(2)) {
        for (batches, skipped) in [(&bad, 1), (&good, 0)] {
            engine.gradient(batches).unwrap();
            engine.apply(STEP).unwrap();
            assert_eq!(engine.take_tally().unwrap().skipped, skipped, "{name}");
            // The other member goes on regardless.
            let states = engine.states().unwrap();
            assert_eq!(states[0].weights == problem.member_weights(0), skipped == 1, "{name}");
            assert_eq!(states[1].steps_taken, states[0].steps_taken + 1, "{name}");
            assert!(states[1].weights != problem.member_weights(1), "{name}");
        }
    }
}

#[test]
fn replaced_weights_take_effect() {
    let problem = problem(3, 7, 2);
    let (spec, batch) = (problem.spec(), problem.training_batch(1));
    let expected = reference(&spec, &problem.states(2)).loss(&batch).unwrap();
    for (name, mut engine) in all_engines(&spec, &vec![State::new(&spec.initial_weights(9, 0)); 2])
    {
        engine.set_weights(&[0, 1].map(|member| problem.member_weights(member))).unwrap();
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
    let spec = Spec { loss_weights: LossWeights::PLAIN, ..problem.spec() };
    let mut batch = problem.training_batch(0);
    for (row, window) in batch.windows.iter_mut().enumerate() {
        window.values.clone_from(&run.values[row]);
        let real = |real| run.reals[row].iter().skip(real).step_by(spec.reals).copied();
        window.reals = (0..spec.reals).flat_map(real).collect();
        window.observed.clone_from(&run.observed[row]);
        window.bounds.fill(UNBOUNDED);
    }
    let flat = |named: &HashMap<String, Vec<f32>>| -> Vec<f32> {
        spec.parameters().iter().flat_map(|parameter| named[&parameter.name].clone()).collect()
    };
    for (name, mut engine) in all_engines(&spec, &[State::new(&flat(&run.weights))]) {
        let mut losses = Vec::new();
        for update in 0..10 {
            engine.gradient(std::slice::from_ref(&batch)).unwrap();
            if update == 0 {
                let (gradient, loss) = engine.pending().unwrap().remove(0);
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
            &engine.states().unwrap()[0].weights,
            &flat(&run.final_weights),
            WEIGHT_TOLERANCE,
        );
    }
}
