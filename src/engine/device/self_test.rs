//! Compares a tiny update and roll-out on a GPU with the CPU's, before the GPU is trusted with a job.

use crate::engine::spec::Architecture;
use crate::engine::spec::Spec;
use crate::engine::{AdamStep, Ensemble, InstructionSet, Problem, SideBySide, SimdEngine, State};
use crate::error::{Result, ensure};

/// Of the largest magnitude among the numbers that are compared.
const TOLERANCE: f32 = 1e-3;
const MEMBERS: usize = 2;
const PATHS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct SelfTest(pub(super) Architecture);

impl SelfTest {
    pub(super) fn of(model: Architecture) -> Self {
        // Layers past the second run the same kernels, and would only make the test slow.
        Self(Architecture { layers: model.layers.min(2), ..model })
    }

    fn problem(self) -> Problem {
        Problem {
            lags: vec![1, 2, 4],
            reals: 2,
            embeddings: vec![(3, 2)],
            likelihood: self.0.likelihood,
            layers: self.0.layers,
            hidden: self.0.hidden,
            dropout: 0.25,
            context: 3,
            burn_in: 1,
            horizon: 3,
            rows: 5,
        }
    }

    /// Named arrays, each of which has a scale of its own.
    fn results(self, engine: &mut dyn Ensemble) -> Result<Vec<(String, Vec<f32>)>> {
        let problem = self.problem();
        let mut draws = vec![0.0; problem.rows * PATHS * problem.horizon];
        engine.sample(&problem.sampling_batch(), PATHS, &mut draws)?;
        let mut results = vec![("the paths".to_owned(), draws)];

        let batches = problem.training_batches(0, MEMBERS);
        engine.gradient(&batches)?;
        let pending = engine.pending()?;
        for parameter in problem.spec().parameters() {
            let values = pending.iter().flat_map(|(own, _)| &own[parameter.range.clone()]);
            results
                .push((format!("the gradient of {}", parameter.name), values.copied().collect()));
        }
        // Adam moves every weight by the rate, so a wide network needs a lower one to stay sane.
        let learning_rate = 0.1 / self.0.hidden as f64;
        engine.apply(AdamStep { learning_rate, clip: 1.0, weight_decay: 0.0 })?;
        let loss = engine.loss(&batches[0])?.total as f32;
        results.push(("the loss after an update".to_owned(), vec![loss]));
        Ok(results)
    }

    /// Tests the `engine` of each of `variants`.
    pub(super) fn run<T>(
        self,
        variants: Vec<T>,
        engine: impl Fn(T, Spec, Vec<State>) -> Result<Box<dyn Ensemble>>,
    ) -> Result<()> {
        let (spec, states) = (self.problem().spec(), self.problem().states(MEMBERS));
        let on_cpu =
            |state| SimdEngine::new(InstructionSet::best().in_floats(), spec.clone(), state);
        let expected =
            self.results(&mut SideBySide(states.iter().cloned().map(on_cpu).collect()))?;
        for variant in variants {
            let results = self.results(&mut *engine(variant, spec.clone(), states.clone())?)?;
            for ((what, ours), (_, expected)) in results.iter().zip(&expected) {
                ensure!(agree(ours, expected), Compute, "it disagrees with the CPU on {what}");
            }
        }
        Ok(())
    }
}

/// NaN agrees with nothing.
fn agree(ours: &[f32], expected: &[f32]) -> bool {
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    ours.iter().zip(expected).all(|(ours, expected)| (ours - expected).abs() <= TOLERANCE * largest)
}
