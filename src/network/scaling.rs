//! Brings each window near zero and one, from nothing but its own past.

use serde::{Deserialize, Serialize};

use super::WindowSpec;
use crate::moments::Moments;

/// How a window's values are brought to a common size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scaling {
    /// Subtract the context's mean and divide by its standard deviation.
    #[default]
    Standard,
    /// Divide by the context's mean magnitude.
    Mean,
    /// Leave the values as they are, which suits only those between -50 and 50.
    None,
}

/// `value = centre + scale * scaled`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(super) centre: f64,
    pub(super) scale: f64,
    /// The mean magnitude; positive.
    pub(super) level: f64,
    /// Whether the series has only ever been zero, and so stays there.
    is_still: bool,
}

impl Scale {
    /// The scale of a window with this `context`, which is the last of `steps` values. It falls back
    /// on the `whole` of those.
    pub(super) fn new(
        spec: &WindowSpec,
        context: Moments,
        steps: usize,
        whole: impl Fn() -> Moments,
    ) -> Self {
        let (share, least) = (spec.inputs.level_share, spec.inputs.least_scale);
        let positive = |value: f64| Some(value).filter(|&value| value > 0.0);
        let level =
            positive(context.magnitude).or_else(|| positive(whole().magnitude)).unwrap_or(least);
        let (centre, scale) = match spec.scaling {
            _ if spec.likelihood.facts().scales_by_mean => (0.0, 1.0 + level),
            Scaling::Standard if context.deviation > 0.0 => {
                // The context alone gives the whole this much deviation, so it seldom needs reading.
                let at_least = context.deviation * (context.count / steps.max(1) as f64).sqrt();
                let added = share * context.magnitude;
                (
                    context.mean,
                    context.deviation
                        + if added <= at_least { added } else { added.min(whole().deviation) },
                )
            }
            Scaling::Standard => {
                let whole = whole();
                let distance = whole.deviation.hypot(whole.mean - context.mean);
                (
                    context.mean,
                    positive(distance).or(positive(share * whole.magnitude)).unwrap_or(least),
                )
            }
            Scaling::Mean => (0.0, level),
            Scaling::None => (0.0, 1.0),
        };
        Self { centre, scale, level, is_still: scale == least }
    }

    pub(super) fn undo(self, scaled: f32) -> f64 {
        self.centre + if self.is_still { 0.0 } else { self.scale } * f64::from(scaled)
    }
}
