//! What a window shows of its horizon: the regression's inputs, and what makes two windows alike.

use super::Analogs;
use crate::engine::batch::{Shape, Window};
use crate::network::Scale;

/// A profile is smoothed over one part in this many of its season, to each side.
const PHASES: usize = 24;
/// The steps of the horizon by whose expected values windows are compared.
const KNOTS: usize = 6;
/// Keeps the log of a size finite, and a size that is next to nothing from standing out.
const LEAST_SIZE: f32 = 0.05;

pub(super) struct Features {
    /// The latest value. The regression forecasts the change from it.
    pub(super) last: f32,
    /// The inputs that all steps share. They begin with the means of the latest 1, 2, 4 ... values.
    pub(super) shared: Vec<f32>,
    /// `[inputs, horizon]`: the seasons' profiles, and how what is known ahead differs from the latest steps'.
    pub(super) by_step: Vec<f32>,
    means: usize,
    /// How rough the context is, how large beside its level, and where in the calendar it ends.
    traits: Vec<f32>,
}

fn mean(values: &[f32]) -> f32 {
    crate::floats::sum(values) / values.len().max(1) as f32
}

impl Features {
    /// For the model's whole `horizon`, though the window's may be shorter.
    pub(super) fn new(
        own: &Analogs,
        (shape, context, horizon): (Shape, usize, usize),
        window: &Window,
        scale: Scale,
    ) -> Self {
        let past = &window.values[..shape.past()];
        // What lies before the series' start is padded with zeros.
        let age = past.len() - past.iter().take_while(|&&value| value == 0.0).count();
        let latest = |steps: usize| &past[past.len() - steps.min(age)..];
        let spans = 0..=past.len().next_power_of_two().ilog2();
        let mut shared = Vec::from_iter(spans.map(|power| mean(latest(1 << power))));
        let (means, level) = (shared.len(), (scale.level / scale.scale) as f32);
        // Growth goes with the level.
        shared.extend([1.0, level.min(50.0) / 10.0]);

        let mut by_step = Vec::new();
        for period in own.seasons.into_iter().filter(|period| (2..past.len()).contains(period)) {
            // `[1 + period]`: the sums of whole cycles, after that of the steps before them.
            let (mut sums, mut done) = (vec![0.0; 1 + period], 0);
            let most = age.div_ceil(period).clamp(1, (past.len() - 1) / period);
            for cycles in [1, 3, most].map(|cycles| cycles.min(most)) {
                for back in done + 1..=cycles {
                    let cycle = &past[past.len() - back * period - 1..];
                    sums.iter_mut().zip(cycle).for_each(|(sum, value)| *sum += value);
                }
                done = cycles;
                shared.push(sums[0] / cycles as f32);
                for reach in [0, (period / PHASES).max(1)] {
                    let ring = sums[1..].iter().cycle().skip(period - reach);
                    let ring = Vec::from_iter(ring.take(period.min(horizon) + 2 * reach).copied());
                    let profile =
                        ring.windows(2 * reach + 1).map(|near| mean(near) / cycles as f32);
                    by_step.extend(profile.cycle().take(horizon));
                }
            }
        }

        let column = |&real: &usize| &window.reals[real * shape.steps()..][..shape.steps()];
        for (before, ahead) in own.causes.iter().map(|real| column(real).split_at(shape.warmup)) {
            let lately = mean(before);
            let changes = ahead.iter().map(|value| value - lately);
            by_step.extend(changes.chain(std::iter::repeat(0.0)).take(horizon));
        }

        let moves = Vec::from_iter(latest(context).windows(2).map(|two| (two[1] - two[0]).abs()));
        let mut traits = Vec::from_iter(
            [mean(&moves), level.recip() * 50.0].map(|size| (size + LEAST_SIZE).ln() / 2.0),
        );
        traits.push((age.min(context) as f32).ln_1p() / 4.0);
        let first_step = |&real: &usize| window.reals[real * shape.steps() + shape.warmup];
        traits.extend(own.calendar.iter().map(|real| own.calendar_weight * first_step(real)));
        Self { last: past[past.len() - 1], shared, by_step, means, traits }
    }

    /// The inputs of the step that is so many `ahead` in the `horizon`.
    pub(super) fn of_step(&self, ahead: usize, horizon: usize) -> impl Iterator<Item = f32> {
        self.shared.iter().chain(self.by_step.iter().skip(ahead).step_by(horizon)).copied()
    }

    /// `[horizon]`, by `coefficients` that are `[inputs, horizon]`.
    pub(super) fn expected(&self, coefficients: &[f32], horizon: usize) -> Vec<f32> {
        let (mut sums, mut rows) = (vec![self.last; horizon], coefficients.chunks_exact(horizon));
        for (input, row) in self.shared.iter().zip(&mut rows) {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * input);
        }
        for (inputs, row) in self.by_step.chunks_exact(horizon).zip(rows) {
            let terms = row.iter().zip(inputs);
            sums.iter_mut().zip(terms).for_each(|(sum, (weight, input))| *sum += weight * input);
        }
        sums
    }

    /// A point that lies near those of like windows. The past and the `expected` count alike.
    pub(super) fn point(&self, expected: &[f32]) -> Vec<f32> {
        let knots = (0..KNOTS).map(|knot| expected[knot * (expected.len() - 1) / (KNOTS - 1)]);
        let past = self.shared[..self.means].iter().map(|mean| mean / (self.means as f32).sqrt());
        past.chain(knots.map(|value| value / (KNOTS as f32).sqrt()))
            .chain(self.traits.iter().copied())
            .collect()
    }
}
