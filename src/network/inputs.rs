//! The network's inputs beside its lags and embeddings.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::augment::Augmentation;
use super::calendar::Cycle;
use super::{ColdStartLevels, Place, Scale, Summary, WindowSpec};
use crate::engine::batch::Window;
use crate::engine::likelihood::{Guards, Likelihood};
use crate::moments::Moments;
use crate::panel::{Panel, Role};
use crate::time::{Unit, WEEK};
use crate::view::{EventKind, Schema};

/// Training blurs the standardised level by this much, or it would name a series and a date.
const LEVEL_NOISE: f32 = 0.5;

/// The networks' inputs, and every number that windows are written with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inputs {
    /// Those that follow the lags, in their order.
    pub(crate) reals: Vec<Real>,
    /// The most steps that build up the state, where that is less than the context.
    pub(crate) most_warmup: Option<usize>,
    /// The mean and deviation, over the training series, of the log of their level.
    level_mean: f64,
    level_deviation: f64,
    pub(crate) cold_starts: Option<ColdStartLevels>,
    pub(crate) guards: Guards,
    pub(crate) augmentation: Augmentation,
    /// The share of its level that is added to a window's deviation, so that a quiet context
    /// doesn't blow up what follows it.
    pub(super) level_share: f64,
    /// The scale of a past that holds only zeros.
    pub(super) least_scale: f64,
    /// Keeps a series far outside the training range from saturating the network.
    real_limit: f64,
    /// Age is the decimal log of this plus the steps since the series began.
    age_offset: f32,
    /// `RelativeScale` is the log of the scale over the level, times this.
    scale_weight: f64,
    /// A past-only covariate is divided by its context's deviation plus this share of its usual one.
    least_deviation: f64,
    /// With this many sales missed, an item is as likely to have stopped as to be unlucky.
    even_odds_at: f32,
    /// `Idle` where it surely has. That is large, since it must be learned from few windows.
    stopped: f32,
}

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
    /// How near the lower bound is: 1 at the context's mean, and 0 if it is far or there is none. Only
    /// where there is one may the network aim below it to forecast that value exactly.
    Floor,
    /// The scaled mean of all that the lags reach.
    LongMean,
    /// How surely an item has stopped selling, by the sales that were due since its last. An LSTM
    /// would have to learn that by counting.
    Idle,
    Summary(Summary),
    Event(EventKind),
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

impl Inputs {
    pub(crate) fn new(
        schema: &Schema,
        panel: &Panel,
        lags: &[usize],
        seasonality: usize,
        likelihood: Likelihood,
    ) -> Self {
        let levels = panel
            .series()
            .par_iter()
            .filter_map(|series| Some(Moments::of(&series.values)?.magnitude));
        let logs: Vec<f64> = levels.filter(|&level| level > 0.0).map(f64::ln).collect();
        let level = Moments::of(&logs).unwrap_or_default();
        Self {
            reals: Real::usual(schema, panel, lags, seasonality),
            most_warmup: None,
            level_mean: level.mean,
            // With few or similar series, a window's level varies more than theirs do.
            level_deviation: level.deviation.max(1.0),
            cold_starts: None,
            guards: Guards::USUAL,
            augmentation: Augmentation::new(likelihood),
            level_share: 0.02,
            least_scale: 1e-10,
            real_limit: 5.0,
            age_offset: 2.0,
            scale_weight: 0.5,
            least_deviation: 0.1,
            even_odds_at: 4.0,
            stopped: 5.0,
        }
    }

    pub(super) fn age(&self, age: usize) -> f32 {
        (self.age_offset + age as f32).log10()
    }

    /// Their names, without those of the covariates.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.reals.iter().filter_map(|real| real.name()).collect();
        names.dedup();
        names
    }
}

impl Real {
    fn usual(schema: &Schema, panel: &Panel, lags: &[usize], seasonality: usize) -> Vec<Self> {
        let (freq, mut reals) = (panel.freq(), Vec::new());
        for cycle in Cycle::resolved_by(freq, panel.typical_length()) {
            match cycle {
                Cycle::Week => reals.extend([Self::Position(cycle), Self::Weekend]),
                Cycle::Month => reals.push(Self::Position(cycle)),
                _ => reals.extend([0.0, 0.25].map(|peak| Self::Wave(cycle, peak))),
            }
        }
        reals.extend([Self::Age, Self::Level, Self::RelativeScale, Self::Floor]);
        if panel.has_zeros() {
            reals.extend([Self::LongMean, Self::Idle]);
        }
        if freq.unit != Unit::Month && !freq.is_weekly() {
            reals.extend(schema.calendar.kinds().map(Self::Event));
        }
        let mut seasons = vec![1, seasonality];
        seasons.extend(freq.steps_in(WEEK));
        seasons.retain(|lag| lags.contains(lag));
        seasons.dedup();
        for (input, covariate) in schema.covariates.iter().enumerate() {
            match covariate.role {
                _ if !covariate.is_trusted() => {}
                Role::StaticReal => reals.push(Self::Covariate { input }),
                Role::DynamicReal => {
                    reals.push(Self::Covariate { input });
                    reals.extend(seasons.iter().map(|&lag| Self::Change { input, lag }));
                }
                Role::PastReal => {
                    reals.push(Self::Past { input, lag: 1 });
                    reals.extend(
                        (covariate.lead > 1).then_some(Self::Past { input, lag: covariate.lead }),
                    );
                }
                _ => {}
            }
        }
        reals
    }

    /// How far before its step it reads a covariate.
    pub(super) fn lag(self) -> usize {
        match self {
            Self::Change { lag, .. } | Self::Past { lag, .. } => lag,
            _ => 0,
        }
    }

    pub(super) fn cycle(self) -> Option<Cycle> {
        match self {
            Self::Position(cycle) | Self::Wave(cycle, _) => Some(cycle),
            Self::Weekend => Some(Cycle::Week),
            _ => None,
        }
    }

    pub(crate) fn input(self) -> Option<usize> {
        match self {
            Self::Covariate { input } | Self::Change { input, .. } | Self::Past { input, .. } => {
                Some(input)
            }
            _ => None,
        }
    }

    /// `None` for a covariate's, and for what no trained network reads.
    fn name(self) -> Option<String> {
        Some(match self {
            Self::Position(cycle) | Self::Wave(cycle, _) => {
                format!("position in the {cycle:?}").to_lowercase()
            }
            Self::Weekend => "weekend".to_owned(),
            Self::Age => "age".to_owned(),
            Self::Level => "level".to_owned(),
            Self::RelativeScale => "scale over level".to_owned(),
            Self::Floor => "lower bound".to_owned(),
            Self::LongMean => "long-run mean".to_owned(),
            Self::Idle => "time without sales".to_owned(),
            Self::Event(kind) => format!("{kind:?}").to_lowercase(),
            Self::Covariate { .. } | Self::Change { .. } | Self::Past { .. } | Self::Summary(_) => {
                return None;
            }
        })
    }
}

#[inline]
fn copy(column: &mut [f32], values: impl Iterator<Item = f32>) {
    column.iter_mut().zip(values).for_each(|(out, value)| *out = value);
}

/// Writes `window.reals`, whose `values` must have been written from `past`. `birth` is the series'
/// first position.
pub(super) fn write(
    spec: &WindowSpec,
    at: Place,
    past: &[f64],
    scale: Scale,
    birth: i64,
    window: &mut Window,
) {
    let (shape, inputs, series) = (spec.shape(), spec.inputs, at.series);
    let first = at.origin as i64 - shape.warmup as i64;
    let bounded = |value: f64| value.max(-inputs.real_limit).min(inputs.real_limit) as f32;
    let places = |cycle| series.places(cycle, first);
    for (column, &real) in window.reals.chunks_exact_mut(shape.steps()).zip(spec.reals) {
        match real {
            _ if at.is_simulated() && real.input().is_some() => column.fill(0.0),
            Real::Position(cycle) => copy(column, places(cycle).map(|place| cycle.position(place))),
            Real::Wave(cycle, peak) => {
                copy(column, places(cycle).map(|place| cycle.wave(place, peak)))
            }
            Real::Weekend => series.write_weekends(first, column),
            // Beyond what the lags reach, age would only let the network learn dates by heart.
            Real::Age if first - birth >= shape.reach as i64 => column.fill(series.age(i64::MAX)),
            Real::Age => copy(column, (first - birth..).map(|age| series.age(age))),
            Real::Level => {
                let blur =
                    at.training.map_or(0.0, |own| LEVEL_NOISE * own.key.noise(2, 0).normal());
                column.fill(
                    bounded((scale.level.ln() - inputs.level_mean) / inputs.level_deviation) + blur,
                );
            }
            Real::RelativeScale => {
                column.fill(bounded(inputs.scale_weight * (scale.scale / scale.level).ln()))
            }
            Real::Floor => column.fill(
                1.0 + bounded(
                    (series.history.bounds_at(at.origin)[0] - scale.centre) / scale.scale,
                ) / inputs.real_limit as f32,
            ),
            Real::LongMean => {
                let sum: f32 = window.values[shape.past() - past.len()..shape.past()].iter().sum();
                column.fill(bounded((sum / past.len().max(1) as f32).into()));
            }
            Real::Idle => {
                let idle = past.iter().rev().take_while(|&&value| value == 0.0).count();
                let sales = past.iter().filter(|value| value.abs() > 0.0).count();
                let missed = idle as f32 * (sales + 1) as f32 / (past.len() - idle + 1) as f32;
                column.fill(inputs.stopped / (1.0 + (inputs.even_odds_at - missed).exp()));
            }
            Real::Summary(summary) => {
                summary.write(past, scale, shape, column);
                column.iter_mut().for_each(|value| *value = bounded((*value).into()));
            }
            Real::Event(kind) => copy(column, series.events(kind, first).map(f32::from)),
            Real::Covariate { input } => match series.reals(input, first) {
                &[value] => column.fill(value),
                values => copy(column, values.iter().copied()),
            },
            Real::Change { input, lag } => {
                let (then, earliest) = (first - lag as i64, series.history.view.first() as i64);
                let pairs = series.reals(input, first).iter().zip(series.reals(input, then));
                copy(column, pairs.map(|(now, then)| now - then));
                column[..(earliest - then).clamp(0, shape.steps() as i64) as usize].fill(0.0);
            }
            Real::Past { input, lag } => {
                let known = &series.reals(input, first - lag as i64)
                    [..(shape.warmup + lag).min(shape.steps())];
                let context = Vec::from_iter(known[..=shape.warmup].iter().copied().map(f64::from));
                let Moments { mean, deviation, .. } = Moments::of(&context).unwrap_or_default();
                let inverse = (deviation + inputs.least_deviation).recip();
                let scaled =
                    known.iter().map(|&value| bounded((f64::from(value) - mean) * inverse));
                copy(column, scaled.chain(std::iter::repeat(0.0)));
            }
        }
    }
}
