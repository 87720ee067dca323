//! The network's inputs beside its lags and embeddings. A model stores their list.

use serde::{Deserialize, Serialize};

use super::calendar::{Calendar, Cycle};
use super::covariates::Input;
use super::occasions::{Kind, Occasions};
use super::scaling::{Moments, Scale};
use super::{FeatureSpec, WindowPosition};
use crate::batch::Window;
use crate::panel::Role;
use crate::time::{DAY, Freq, Unit, WEEK};

/// Keeps a series far outside the training range from saturating the network.
const STATIC_LIMIT: f64 = 5.0;
/// Training blurs the standardised level by this much, or it would name a series and a date.
const LEVEL_NOISE: f32 = 0.5;
/// A past-only covariate is divided by its context's deviation plus this share of its usual one.
const LEAST_DEVIATION: f64 = 0.1;

/// With this many sales missed, an item is as likely to have stopped as to be unlucky.
const EVEN_ODDS_AT: f32 = 4.0;
/// The input where it surely has. It is large, since it must be learned from few windows.
const STOPPED: f32 = 5.0;

/// `input` is a covariate's place among the model's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Real {
    /// Rises through the cycle, and drops at its end.
    Position(Cycle),
    /// Rises and falls once in the cycle, with its peak at this share of it.
    Wave(Cycle, f32),
    Weekend,
    Age,
    Level,
    RelativeScale,
    /// The scaled mean of all that the lags reach.
    LongMean,
    /// How surely an item has stopped selling, by the sales that were due since its last. An LSTM
    /// would have to learn that by counting.
    Idle,
    Occasion(Kind),
    Covariate {
        input: usize,
    },
    /// The network sees last week's target, so it must see last week's cause too.
    Change {
        input: usize,
        lag: usize,
    },
    /// Scaled by its own context, as the target is. It is 0 where it lies after the origin.
    Past {
        input: usize,
        lag: usize,
    },
}

impl Real {
    pub(crate) fn usual(
        cycles: &[Cycle],
        inputs: &[Input],
        (occasions, has_zeros): (&Occasions, bool),
        (freq, lags, seasonality): (Freq, &[usize], usize),
    ) -> Vec<Self> {
        let mut reals = Vec::new();
        for &cycle in cycles {
            match cycle {
                Cycle::Week => reals.extend([Self::Position(cycle), Self::Weekend]),
                Cycle::Month => reals.push(Self::Position(cycle)),
                _ => reals.extend([0.0, 0.25].map(|peak| Self::Wave(cycle, peak))),
            }
        }
        reals.extend([Self::Age, Self::Level, Self::RelativeScale]);
        if has_zeros {
            reals.extend([Self::LongMean, Self::Idle]);
        }
        if freq.unit != Unit::Month && !freq.is_weekly() {
            let kinds = [Kind::Holiday, Kind::Event].into_iter();
            reals.extend(kinds.filter(|&kind| occasions.has(kind)).map(Self::Occasion));
        }
        let mut seasons = vec![1, seasonality];
        seasons.extend(freq.steps_in(WEEK));
        seasons.retain(|lag| lags.contains(lag));
        seasons.dedup();
        for (input, own) in inputs.iter().enumerate() {
            match own.role {
                Role::StaticReal => reals.push(Self::Covariate { input }),
                Role::DynamicReal => {
                    reals.push(Self::Covariate { input });
                    reals.extend(seasons.iter().map(|&lag| Self::Change { input, lag }));
                }
                Role::PastReal => {
                    reals.push(Self::Past { input, lag: 1 });
                    reals.extend((own.lead > 1).then_some(Self::Past { input, lag: own.lead }));
                }
                _ => {}
            }
        }
        reals
    }

    pub(crate) fn input(self) -> Option<usize> {
        match self {
            Self::Covariate { input } | Self::Change { input, .. } | Self::Past { input, .. } => {
                Some(input)
            }
            _ => None,
        }
    }

    /// `None` for a covariate's.
    pub(super) fn name(self) -> Option<String> {
        Some(match self {
            Self::Position(cycle) | Self::Wave(cycle, _) => {
                format!("position in the {cycle:?}").to_lowercase()
            }
            Self::Weekend => "weekend".to_owned(),
            Self::Age => "age".to_owned(),
            Self::Level => "level".to_owned(),
            Self::RelativeScale => "scale over level".to_owned(),
            Self::LongMean => "long-run mean".to_owned(),
            Self::Idle => "time without sales".to_owned(),
            Self::Occasion(kind) => format!("{kind:?}").to_lowercase(),
            Self::Covariate { .. } | Self::Change { .. } | Self::Past { .. } => return None,
        })
    }
}

/// Writes `window.reals`, whose `values` must have been written. `birth` is the series' first position.
pub(super) fn write(
    layout: &FeatureSpec,
    cut: WindowPosition,
    scale: Scale,
    birth: i64,
    window: &mut Window,
) {
    let (shape, history) = (layout.shape(), cut.history);
    let origin = cut.origin as i64;
    let (first, end) = (origin - shape.warmup as i64, origin + shape.horizon as i64);
    let locals: Vec<i64> = (first..end).map(|t| history.series.timeline.at(t).local).collect();
    let calendar = Calendar::along(&locals);
    let bounded = |value: f64| value.clamp(-STATIC_LIMIT, STATIC_LIMIT) as f32;
    let covariate = |input: usize, lag: usize| {
        let input = &layout.covariates[input];
        let source = input.within(history.series, cut.visible(input, layout));
        source.standardised(first - lag as i64..end - lag as i64)
    };
    for (place, &real) in layout.reals.iter().enumerate() {
        let column = window.reals[place..].iter_mut().step_by(shape.reals);
        match real {
            Real::Position(cycle) => fill(column, calendar.iter().map(|step| step.position(cycle))),
            Real::Wave(cycle, peak) => {
                fill(column, calendar.iter().map(|step| step.wave(cycle, peak)))
            }
            Real::Weekend => fill(column, calendar.iter().map(|step| f32::from(step.is_weekend()))),
            // Beyond what the lags reach, age would only let the network learn dates by heart.
            Real::Age => {
                let age = |age: i64| (2.0 + age as f32).ln() * std::f32::consts::LOG10_E;
                let (reach, oldest) = (shape.reach as i64, age(shape.reach as i64));
                fill(
                    column,
                    (first..end)
                        .map(|t| if t - birth < reach { age((t - birth).max(0)) } else { oldest }),
                );
            }
            Real::Level => {
                let blur = cut.training.map_or(0.0, |key| LEVEL_NOISE * key.noise(2, 0).normal());
                let level = (scale.level.ln() - layout.level.mean) / layout.level.deviation;
                fill(column, std::iter::repeat(bounded(level) + blur));
            }
            Real::RelativeScale => {
                fill(column, std::iter::repeat(bounded((scale.scale / scale.level).ln() / 2.0)));
            }
            Real::LongMean => {
                let past = &window.values[shape.past() - cut.past(shape).len()..shape.past()];
                let mean = past.iter().sum::<f32>() / past.len().max(1) as f32;
                fill(column, std::iter::repeat(bounded(mean.into())));
            }
            Real::Idle => {
                let past = cut.past(shape);
                let idle = past.iter().rev().take_while(|&&value| value == 0.0).count();
                let sales = past.iter().filter(|value| value.abs() > 0.0).count();
                let missed = idle as f32 * (sales + 1) as f32 / (past.len() - idle + 1) as f32;
                fill(column, std::iter::repeat(STOPPED / (1.0 + (EVEN_ODDS_AT - missed).exp())));
            }
            Real::Occasion(kind) => {
                let is_on = |local: &i64| {
                    let key = (local.div_euclid(DAY), kind);
                    history.occasions.binary_search_by_key(&key, |own| (own.day, own.kind)).is_ok()
                };
                fill(column, locals.iter().map(|local| f32::from(is_on(local))));
            }
            Real::Covariate { input } => fill(column, covariate(input, 0)),
            Real::Change { input, lag } => {
                let pairs = covariate(input, 0).zip(covariate(input, lag)).zip(first..);
                let earliest = cut.visible(&layout.covariates[input], layout).start;
                let is_known = |t: i64| t - lag as i64 >= earliest;
                fill(
                    column,
                    pairs.map(|((now, then), t)| if is_known(t) { now - then } else { 0.0 }),
                );
            }
            Real::Past { input, lag } => {
                let known = (shape.warmup + lag).min(shape.steps());
                let values: Vec<f64> = covariate(input, lag).take(known).map(f64::from).collect();
                let context = Moments::of(&values[..=shape.warmup]).unwrap_or_default();
                let scaled = |value: &f64| {
                    bounded((value - context.mean) / (context.deviation + LEAST_DEVIATION))
                };
                fill(column, values.iter().map(scaled).chain(std::iter::repeat(0.0)));
            }
        }
    }
}

fn fill<'a>(column: impl Iterator<Item = &'a mut f32>, values: impl Iterator<Item = f32>) {
    column.zip(values).for_each(|(out, value)| *out = value);
}
