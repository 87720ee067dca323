//! The stages that a history goes through before a member sees it. Paths come back through them in
//! reverse. A new stage needs its own file, a place in the list here, and its disk struct.

mod blanks;
mod bounds;
mod calibration;
mod closures;
mod counts;
mod effects;
mod outliers;

pub(crate) use calibration::HeldOutForecast;
pub use outliers::Outliers;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::view::{History, View};
use crate::warning::{Warning, WarningKind};

/// The settings that stages are made from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings<'a> {
    pub(crate) horizon: usize,
    pub(crate) seasonality: usize,
    pub(crate) lags: &'a [usize],
    pub(crate) outliers: Outliers,
    pub(crate) non_negative: Option<bool>,
    pub(crate) lower_bound: Option<f64>,
    pub(crate) upper_bound: Option<f64>,
    /// Whether members draw whole numbers.
    pub(crate) is_discrete: bool,
}

/// What a stage keeps of one history, to invert its paths with.
type Memo = Vec<f64>;

/// What a stage does. Each holds every number that it uses on a forecast.
trait Transform {
    /// Learns from the training histories, as the stages before it have left them.
    fn fit(&mut self, _histories: &[History]) {}

    /// Learns from forecasts of values that no stage or member was fitted on. They are as much
    /// `evidence` as that many independent ones.
    fn calibrate(&mut self, _forecasts: &[HeldOutForecast], _evidence: f64) {}

    /// Takes over what the same stage of an earlier model has learned.
    fn inherit(&mut self, _earlier: &Self)
    where
        Self: Sized,
    {
    }

    fn apply(&self, _history: &mut History) -> Memo {
        Memo::new()
    }

    /// `paths` is `[paths, horizon]`.
    fn invert(&self, _history: &History, _memo: &[f64], _paths: &mut [f64]) {}

    /// Does to values of the horizon what `apply` did to those of the past.
    fn apply_ahead(&self, _history: &History, _memo: &[f64], _values: &mut [f64]) {}

    /// Moves values of the horizon from the units of one history of a series to those of another.
    fn restate(&self, _history: &History, _memos: [&[f64]; 2], _paths: &mut [f64]) {}

    /// What it does, for `inspect`.
    fn describe(&self) -> String;

    /// What is amiss with one history, in words that follow the series' name.
    fn findings(&self, _history: &History) -> Vec<String> {
        Vec::new()
    }

    /// Sums up the findings, which come with their series' names. `purpose` says what the
    /// histories were read for.
    fn warning(&self, _findings: &[(String, Vec<String>)], _purpose: &str) -> String {
        String::new()
    }
}

/// Declares the stages. A new model has them in this order.
macro_rules! stages {
    ($($module:ident::$name:ident),+) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Stage {
            $($name($module::$name)),+
        }

        impl Stage {
            fn all(settings: Settings) -> Vec<Self> {
                [$($module::$name::new(settings).map(Self::$name)),+].into_iter().flatten().collect()
            }

            fn get(&self) -> &(dyn Transform + Sync) {
                match self { $(Self::$name(stage) => stage),+ }
            }

            fn get_mut(&mut self) -> &mut dyn Transform {
                match self { $(Self::$name(stage) => stage),+ }
            }

            fn inherit(&mut self, earlier: &Self) {
                match (self, earlier) {
                    $((Self::$name(stage), Self::$name(earlier)) => stage.inherit(earlier),)+
                    _ => {}
                }
            }
        }
    };
}

stages!(
    closures::Closures,
    bounds::Bounds,
    counts::Counts,
    effects::Effects,
    outliers::OutlierFilter,
    blanks::Blanks,
    calibration::Calibration
);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stages(Vec<Stage>);

/// What each stage kept of one history.
pub(crate) struct Memos(Vec<Memo>);

/// What each stage found amiss with one history.
pub(crate) struct Findings(Vec<Vec<String>>);

impl Findings {
    pub(crate) fn any(&self) -> bool {
        self.0.iter().any(|found| !found.is_empty())
    }
}

impl Stages {
    /// Not yet fitted.
    pub(crate) fn new(settings: Settings) -> Self {
        Self(Stage::all(settings))
    }

    /// These stages, going on from what those of an `earlier` model have learned.
    pub(crate) fn inheriting(mut self, earlier: &Self) -> Self {
        for stage in &mut self.0 {
            earlier.0.iter().for_each(|earlier| stage.inherit(earlier));
        }
        self
    }

    /// Fits each stage in turn, and gives the histories as all of them leave them.
    pub(crate) fn fit<'a>(&mut self, views: &[View<'a>]) -> Vec<History<'a>> {
        let mut histories: Vec<History> = views.par_iter().copied().map(History::new).collect();
        for stage in &mut self.0 {
            stage.get_mut().fit(&histories);
            histories.par_iter_mut().for_each(|history| drop(stage.get().apply(history)));
        }
        histories
    }

    pub(crate) fn calibrate(&mut self, forecasts: &[HeldOutForecast], evidence: f64) {
        self.0.iter_mut().for_each(|stage| stage.get_mut().calibrate(forecasts, evidence));
    }

    pub(crate) fn apply<'a>(&self, view: View<'a>) -> (History<'a>, Memos) {
        let mut history = History::new(view);
        let memos = self.0.iter().map(|stage| stage.get().apply(&mut history)).collect();
        (history, Memos(memos))
    }

    /// The lowest and the highest value that a series' forecast can take.
    pub(crate) fn bounds(&self, view: View) -> [f64; 2] {
        let of = |stage: &Stage| {
            if let Stage::Bounds(own) = stage { Some(own.of_view(view)) } else { None }
        };
        self.0.iter().find_map(of).unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
    }

    /// Turns a member's `[paths, horizon]` into the series' own values.
    pub(crate) fn invert(&self, history: &History, memos: &Memos, paths: &mut [f64]) {
        for (stage, memo) in self.0.iter().zip(&memos.0).rev() {
            stage.get().invert(history, memo, paths);
        }
    }

    /// Moves `[paths, horizon]` from the units of a history with the first `memos` to those of `history`,
    /// which has the second.
    pub(crate) fn restate(&self, history: &History, memos: [&Memos; 2], paths: &mut [f64]) {
        for (place, stage) in self.0.iter().enumerate() {
            stage.get().restate(history, memos.map(|own| &*own.0[place]), paths);
        }
    }

    /// What came true over the horizon of `history`, in its units.
    pub(crate) fn stage_actual(&self, history: &History, memos: &Memos, actual: &mut [f64]) {
        for (stage, memo) in self.0.iter().zip(&memos.0) {
            stage.get().apply_ahead(history, memo, actual);
        }
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        self.0.iter().map(|stage| stage.get().describe()).collect()
    }

    pub(crate) fn findings(&self, history: &History) -> Findings {
        Findings(self.0.iter().map(|stage| stage.get().findings(history)).collect())
    }

    /// From each series' name and findings.
    pub(crate) fn warnings(&self, all: &[(String, Findings)], purpose: &str) -> Vec<Warning> {
        let warning = |(place, stage): (usize, &Stage)| {
            let found = all.iter().filter(|(_, findings)| !findings.0[place].is_empty());
            let found: Vec<_> =
                found.map(|(name, all)| (name.clone(), all.0[place].clone())).collect();
            (!found.is_empty()).then(|| stage.get().warning(&found, purpose))
        };
        WarningKind::History.all(self.0.iter().enumerate().filter_map(warning))
    }
}

/// Visits each value of `[paths, horizon]` with its step.
fn for_each_draw(history: &History, paths: &mut [f64], mut visit: impl FnMut(usize, &mut f64)) {
    for path in paths.chunks_exact_mut(history.view.horizon().len()) {
        path.iter_mut().enumerate().for_each(|(ahead, value)| visit(ahead, value));
    }
}

/// Such as `at 2024-05-01 (5000)`.
fn value_at(view: View, position: usize) -> String {
    let (time, value) =
        (view.timeline().at(position as i64), view.values()[position - view.first()]);
    format!("at {time} ({value})")
}
