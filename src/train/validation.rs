//! Forward validation. Training first keeps clear of the latest stretch of time, and forecasts it
//! as a user would. Those forecasts say when to stop, weigh the members, and calibrate the intervals.

use rayon::prelude::*;

use super::correlation;
use super::weighing::{self, Outcome};
use crate::engine::batch::Batch;
use crate::engine::{Ensemble, LossSum};
use crate::error::Result;
use crate::model::{Combination, Engines, Forecaster, ModelMetadata, Tails, TrainingSpans};
use crate::network::{Place, Prepared};
use crate::panel::{Ends, Panel, Series};
use crate::random::{GOLDEN, Key, spread};
use crate::transform::{HeldOutForecast, Memos};
use crate::view::{History, Member};

/// By default about this many horizons of a typical series are held out, within these shares of it.
const WANTED_HORIZONS: usize = 64;
const SHARES: (f64, f64) = (0.05, 0.2);
/// A shorter series has nothing to spare.
const FEWEST_VALUES: usize = 12;
/// A larger panel is judged on a sample, so that validating costs less than an epoch.
const MOST_WINDOWS: usize = 512;
const WINDOWS_PER_BATCH: usize = 128;
/// Each member draws this many paths, of about this many steps, in no fewer windows than these.
const CALIBRATION_PATHS: usize = 32;
const CALIBRATION_STEPS: usize = 6144;
const FEWEST_CALIBRATION_WINDOWS: usize = 48;
/// The single steps that show how far values stray, and the paths of each.
const TAIL_STEPS: usize = 1024;
const TAIL_PATHS: usize = 160;
/// However many forecasts one stretch holds, the next will differ, so it is worth no more than so many.
const MOST_EVIDENCE: f64 = 25.0;

/// The latest steps of a panel.
#[derive(Clone, Copy)]
pub(super) struct HeldOut {
    ends: Ends,
    pub(super) steps: usize,
    /// The steps from one origin to the next.
    stride: usize,
}

impl HeldOut {
    /// So many `windows`, or with 0 as many as the data can spare, if any.
    pub(super) fn new(panel: &Panel, horizon: usize, windows: usize) -> Option<Self> {
        let (ends, length) = (Ends::of(panel), panel.typical_length());
        if windows > 0 {
            return Some(Self { ends, steps: windows * horizon, stride: horizon });
        }
        let [least, most] = [SHARES.0, SHARES.1].map(|share| (share * length as f64) as usize);
        // Origins that are a horizon apart could all fall on one step of the season.
        let stride = (GOLDEN * horizon as f64).ceil() as usize;
        let steps = (WANTED_HORIZONS * horizon).clamp(least, most);
        (length >= FEWEST_VALUES).then_some(Self { ends, steps, stride })
    }

    /// The position that lies so many steps before the end.
    pub(super) fn before_end(self, series: &Series, steps: usize) -> usize {
        self.ends.origin(series, steps)
    }

    /// The first position that is held out.
    pub(super) fn start(self, series: &Series) -> usize {
        self.before_end(series, self.steps)
    }
}

/// A forecast to judge: a place among the validator's series, and an origin.
pub(super) type Case = (usize, usize);

pub(super) struct Validator<'a> {
    /// Fitted on what comes before the held-out steps.
    pub(super) model: &'a ModelMetadata,
    panel: &'a Panel,
    pub(super) held_out: HeldOut,
    /// A sample of the series that were seen before the held-out steps and go on into them.
    pub(super) series: Vec<&'a Series>,
    /// What came true for each of those.
    truths: Vec<History<'a>>,
    pub(super) cases: Vec<Case>,
}

impl<'a> Validator<'a> {
    /// `None` if no series has values both before the held-out steps and among them.
    pub(super) fn new(
        model: &'a ModelMetadata,
        panel: &'a Panel,
        held_out: HeldOut,
    ) -> Option<Self> {
        let (spec, history_length) = (model.windows(), model.schema.history_length);
        let spans_the_start = |series: &&Series| {
            let (before, after) =
                series.values.split_at(held_out.start(series).min(series.values.len()));
            [before, after].into_iter().all(crate::panel::any_observed)
        };
        let series = spread(
            &panel.series().par_iter().filter(spans_the_start).collect::<Vec<_>>(),
            MOST_WINDOWS,
        );
        let truth = |&series: &&'a Series| {
            let view = model.view(panel, series, series.values.len(), spec.horizon);
            model.stages.apply(view.since(held_out.start(series).saturating_sub(history_length))).0
        };
        let truths: Vec<History> = series.par_iter().map(truth).collect();
        let shortest = spec.horizon.min(held_out.steps);
        let backs = spread(
            &Vec::from_iter((shortest..=held_out.steps).step_by(held_out.stride)),
            MOST_WINDOWS,
        );
        let all = series.iter().enumerate().flat_map(|(index, series)| {
            backs.iter().map(move |&back| (index, held_out.before_end(series, back)))
        });
        let all: Vec<Case> =
            all.filter(|&(index, origin)| spec.is_informative(&truths[index], origin)).collect();
        let cases = spread(&all, MOST_WINDOWS);
        (!cases.is_empty()).then_some(Self { model, panel, held_out, series, truths, cases })
    }

    /// The mean negative log likelihood over the cases and the `engines`.
    pub(super) fn loss(&self, engines: &mut [&mut Box<dyn Ensemble>]) -> Result<f64> {
        let (spec, mut sum) = (self.model.windows(), LossSum::default());
        let prepared = Prepared::all(&spec, &self.truths, |history| history.view.first());
        for cases in self.cases.chunks(WINDOWS_PER_BATCH) {
            let mut batch = Batch::new(spec.shape(), cases.len());
            batch.fill(|row, window| {
                let (index, origin) = cases[row];
                spec.write(Place { series: &prepared[index], origin, training: None }, window)
            });
            for engine in &mut *engines {
                sum += engine.loss(&batch)?;
            }
        }
        Ok(sum.mean().unwrap_or(f64::NAN))
    }

    /// What each of `members` draws for each of `cases` over `horizon` steps, from a view as of its
    /// origin. `take` is shown the case, its history and memos, and the members' forecasts.
    pub(super) fn forecast<T: Send>(
        &self,
        members: &[impl Member],
        cases: &[Case],
        (horizon, paths, seed): (usize, usize, Key),
        take: impl Fn(Case, &History, &Memos, Vec<HeldOutForecast>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut taken = Vec::new();
        for cases in cases.chunks(WINDOWS_PER_BATCH) {
            let history = |&(index, origin): &Case| {
                let view = self.model.view(self.panel, self.series[index], origin, horizon);
                self.model.stages.apply(view.recent())
            };
            let (histories, memos): (Vec<_>, Vec<_>) = cases.par_iter().map(history).unzip();
            let draw = |member| Member::draw(member, &histories, paths, seed);
            let drawn: Vec<_> = members.iter().map(draw).collect::<Result<_>>()?;
            taken.par_extend(histories.par_iter().enumerate().map(|(row, history)| {
                let (truth, steps) = (&self.truths[cases[row].0], history.view.horizon());
                let values = &self.series[cases[row].0].values;
                let actual =
                    steps.clone().map(|t| if truth.is_observed(t) { values[t] } else { f64::NAN });
                let mut actual = Vec::from_iter(actual);
                self.model.stages.stage_actual(history, &memos[row], &mut actual);
                let forecast = |own: &Vec<Vec<f64>>| HeldOutForecast {
                    paths: own[row].clone(),
                    actual: actual.clone(),
                    bounds: steps.clone().map(|t| history.bounds_at(t)).collect(),
                };
                take(cases[row], history, &memos[row], drawn.iter().map(forecast).collect())
            }));
        }
        Ok(taken)
    }

    /// Fits the weights, the calibration, the tails and the correlation of `model`. The networks that it began with
    /// would look too good on what they had `seen`, so all but the last stay unless most is new to them.
    pub(super) fn calibrate(
        &self,
        model: &mut ModelMetadata,
        engines: &Engines,
        seen: Option<&TrainingSpans>,
        seed: Key,
    ) -> Result<()> {
        let is_new = |&(index, origin): &Case| {
            seen.is_none_or(|spans| spans.covered(self.series[index], origin..origin + 1) == 0)
        };
        let (new, mut judged) =
            (Vec::from_iter(self.cases.iter().copied().filter(is_new)), self.model.clone());
        let is_mostly_new = 2 * new.len() > self.cases.len();
        if is_mostly_new {
            let (forecasts, evidence) = self.weigh(&mut judged.combination, engines, &new, seed)?;
            [&mut judged.stages, &mut model.stages]
                .into_iter()
                .for_each(|stages| stages.calibrate(&forecasts, evidence));
            model.combination.members.clone_from(&judged.combination.members);
            model.combination.typical_error = judged.combination.typical_error;
        }
        let combined = Forecaster { model: &judged, engines, name: None };
        if is_mostly_new {
            model.tails = Some(self.tails(combined, is_new, seed)?);
        }
        // What series share is much the same for every member, and each would read all the histories.
        let heaviest =
            judged.combination.members.iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        let heaviest = Forecaster { name: heaviest.map(|member| member.name), ..combined };
        model.correlation =
            correlation::measure(self, heaviest, seed)?.or(model.correlation.take());
        Ok(())
    }

    /// Measures how far held-out values lay from their forecasts of a step before.
    fn tails(
        &self,
        forecaster: Forecaster,
        is_new: impl Fn(&Case) -> bool,
        seed: Key,
    ) -> Result<Tails> {
        let of_series = |(index, series): (usize, &&Series)| {
            let (first, end) = (self.held_out.start(series), series.values.len());
            let observed = (first..end).filter(|&t| self.truths[index].is_observed(t));
            spread(&Vec::from_iter(observed.map(|t| (index, t))), TAIL_STEPS)
        };
        let cases =
            Vec::from_iter(self.series.iter().enumerate().flat_map(of_series).filter(is_new));
        let tails = Tails::default();
        let distance = |(index, origin): Case,
                        history: &History,
                        memos: &Memos,
                        mut own: Vec<HeldOutForecast>| {
            let (draws, values) = (&mut own[0].paths, &self.series[index].values);
            forecaster.model.stages.invert(history, memos, draws);
            draws.sort_by(f64::total_cmp);
            tails.spread(draws, history.is_whole, &values[..origin]).distance(values[origin])
        };
        let distances = self.forecast(
            &[forecaster],
            &spread(&cases, TAIL_STEPS),
            (1, TAIL_PATHS, seed),
            distance,
        )?;
        Ok(tails.fitted(distances))
    }

    /// Weighs the members by their forecasts of `cases`. It gives those of their combination, and how many
    /// independent ones they are worth.
    fn weigh(
        &self,
        combination: &mut Combination,
        engines: &Engines,
        cases: &[Case],
        seed: Key,
    ) -> Result<(Vec<HeldOutForecast>, f64)> {
        let horizon = self.model.config.prediction_length;
        let member = |name| Forecaster { model: self.model, engines, name: Some(name) };
        let members = Vec::from_iter(combination.names().into_iter().map(member));
        let cases = spread(cases, FEWEST_CALIBRATION_WINDOWS.max(CALIBRATION_STEPS / horizon));
        let judge = |(index, origin): Case,
                     history: &History,
                     memos: &Memos,
                     forecasts: Vec<HeldOutForecast>| {
            let mut issued =
                Vec::from_iter(forecasts.iter().map(|forecast| forecast.paths.clone()));
            issued.iter_mut().for_each(|paths| self.model.stages.invert(history, memos, paths));
            let (series, steps) = (self.series[index], (origin..).zip(&forecasts[0].actual));
            let actual = Vec::from_iter(
                steps.map(|(t, staged)| if staged.is_nan() { f64::NAN } else { series.values[t] }),
            );
            let outcome =
                Outcome::all((index, series.timeline.units_at(origin as i64)), &issued, &actual);
            (outcome, forecasts, (issued, actual))
        };
        let judged = self.forecast(&members, &cases, (horizon, CALIBRATION_PATHS, seed), judge)?;
        let (outcomes, forecasts, issued): (Vec<_>, Vec<_>, Vec<_>) = judged.into_iter().collect();
        // Forecasts that overlap share their errors.
        let apart =
            self.series.len() as f64 * (self.held_out.steps as f64 / horizon as f64).max(1.0);
        let independent = apart.min(cases.len() as f64) * weighing::independence(&outcomes);
        let independent = independent / (1.0 + independent / MOST_EVIDENCE);
        weighing::weigh(combination, &outcomes, independent);
        let shares = combination.shares(CALIBRATION_PATHS);
        let mixed = |members: &mut dyn Iterator<Item = &Vec<f64>>| {
            members
                .zip(&shares)
                .flat_map(|(paths, share)| &paths[..share * horizon])
                .copied()
                .collect()
        };
        let deciles = Vec::from_iter((1..=9).map(|tenths| f64::from(tenths) / 10.0));
        combination.members.par_iter_mut().enumerate().for_each(|(place, member)| {
            let own = issued.iter().map(|(paths, actual)| (paths[place].clone(), &**actual));
            member.wql = weighing::quantile_loss(own, &deciles);
        });
        let all = issued.iter().map(|(paths, actual)| (mixed(&mut paths.iter()), &**actual));
        combination.typical_error = weighing::quantile_loss(all, &[0.5]);
        let combined = |mut all: Vec<HeldOutForecast>| HeldOutForecast {
            paths: mixed(&mut all.iter().map(|own| &own.paths)),
            ..all.swap_remove(0)
        };
        Ok((forecasts.into_iter().map(combined).collect(), independent))
    }
}
