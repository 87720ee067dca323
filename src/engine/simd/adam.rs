//! Clipping and Adam over the flat buffer.

use crate::engine::{AdamStep, BETA_1, BETA_2, EPSILON, NORM_EPSILON};

pub(super) struct Adam {
    pub(super) first_moment: Vec<f32>,
    pub(super) second_moment: Vec<f32>,
    pub(super) steps_taken: i32,
}

/// Summed in f64, which no f32 overflows, and in eight strands, which vectorise.
pub(super) fn norm(gradient: &[f32]) -> f64 {
    let square = |value: &f32| f64::from(*value).powi(2);
    let (whole, rest) = gradient.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for values in whole {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += square(value));
    }
    sums.into_iter().chain(rest.iter().map(square)).sum::<f64>().sqrt()
}

impl Adam {
    /// `gradient` is a sum over `count` points, and `norm` is its norm.
    pub(super) fn step(
        &mut self,
        step: AdamStep,
        gradient: &[f32],
        (count, norm): (f64, f64),
        weights: &mut [f32],
    ) {
        self.steps_taken = self.steps_taken.saturating_add(1);
        let scale = ((step.clip / (norm / count + NORM_EPSILON)).min(1.0) / count) as f32;
        let rate = (step.learning_rate / (1.0 - BETA_1.powi(self.steps_taken))) as f32;
        let second_correction = (1.0 - BETA_2.powi(self.steps_taken)).sqrt().recip() as f32;
        let decay = (1.0 - step.learning_rate * step.weight_decay) as f32;

        let moments = self.first_moment.iter_mut().zip(&mut self.second_moment);
        for ((weight, gradient), (first, second)) in weights.iter_mut().zip(gradient).zip(moments) {
            let gradient = gradient * scale;
            *first = BETA_1 as f32 * *first + (1.0 - BETA_1) as f32 * gradient;
            *second = BETA_2 as f32 * *second + (1.0 - BETA_2) as f32 * gradient * gradient;
            *weight = *weight * decay
                - rate * *first / (second.sqrt() * second_correction + EPSILON as f32);
        }
    }
}
