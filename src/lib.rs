//! DeepAR probabilistic forecasts for many time series.
//!
//! An [`Estimator`] trains on a [`Panel`] and gives a [`Predictor`], whose [`Forecast`]s are joint
//! sample paths.
//!
//! ```
//! use deepar::{Ctx, Estimator, Panel, PredictOptions, Predictor, Series, Trainer};
//!
//! let sales = (0..120).map(|day| if day % 7 < 5 { 40.0 } else { 10.0 }).collect();
//! let series = Series::new("D".parse()?, "2024-01-01".parse()?, sales)?.with_item_id("north");
//! let panel = Panel::new(vec![series])?;
//!
//! let trainer = Trainer::builder().ctx(Ctx::Auto).epochs(4).num_batches_per_epoch(50).build()?;
//! let predictor = Estimator::builder(7).trainer(trainer).build()?.train(&panel)?;
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = scratch.path();
//! predictor.save(folder)?;
//!
//! let predictor = Predictor::load(folder, Ctx::Auto)?;
//! for forecast in predictor.predict(&panel, &PredictOptions::default())? {
//!     let forecast = forecast?;
//!     assert_eq!(forecast.times()[0].to_string(), "2024-04-30");
//!     assert!((forecast.quantile(0.5)?[0] - 40.0).abs() < 5.0);
//! }
//! # Ok::<(), deepar::Error>(())
//! ```
//!
//! The `polars` feature adds `Panel::read` and `ForecastWriter`, `config` adds `Settings`, `report`
//! adds `Report`, and `cli`, which is on by default, adds the binary.
//! The library never prints or exits, and trains on threads of its own.

#[cfg(feature = "cli")]
extern crate self as deepar;

mod builders;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "config")]
mod config;
#[allow(missing_docs, reason = "public only to the benchmarks")]
mod engine;
mod error;
mod evaluate;
pub mod files;
mod floats;
mod forecast;
#[cfg(feature = "polars")]
mod io;
mod model;
mod moments;
mod network;
mod panel;
mod predict;
mod random;
#[cfg(feature = "report")]
mod report;
mod season;
mod smoothing;
#[cfg(test)]
mod testing;
mod time;
mod train;
mod transform;
mod tune;
mod view;
mod warning;

#[cfg(feature = "config")]
pub use config::{Config, Settings};
pub use engine::Peers;
pub use engine::device::{Ctx, Device, GpuStatus, Timing};
pub use engine::likelihood::Likelihood;
pub use error::{Error, ErrorKind, Result};
pub use evaluate::{
    Backtest, Comparison, EvaluateOptions, Evaluation, ScoredLevel, ScoredWindow, Scores,
};
pub use forecast::{CheckedSeries, CheckedStep, Effect, Forecast, Reduce};
#[cfg(feature = "polars")]
pub use io::{ForecastWriter, OutputOptions, Record, Rows, SpareColumn};
/// The version of jiff whose dates and times [`Time`] converts to and from.
pub use jiff;
pub use model::{MemberName, ModelConfig, Provenance, WeightedMember};
pub use network::Scaling;
pub use network::pretrained::Start;
pub use panel::{BadRows, DataConfig, Duplicates, End, Gaps, Panel, Reading, Series};
/// The version of polars whose DataFrames this crate takes and gives.
#[cfg(feature = "polars")]
pub use polars;
pub use predict::{AnomalyOptions, FailedSeries, OnError, PredictOptions, Predictor};
#[cfg(feature = "report")]
pub use report::{Report, Run};
pub use time::{Freq, Period, Time};
pub use train::{
    Estimator, EstimatorBuilder, Event, Progress, Timings, Trainer, TrainerBuilder, TrainerConfig,
};
pub use transform::Outliers;
pub use tune::{Candidate, Trial, TuneOptions, Tuning};
pub use warning::{Warning, WarningKind};

/// For this crate's benchmarks and its pretraining alone: anything here may change or go in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::engine::batch::{Batch, Shape};
    pub use crate::engine::spec::Spec;
    pub use crate::engine::{
        AdamStep, Engine, InstructionSet, LossSum, Problem, ReferenceEngine, SimdEngine, State,
        Tally,
    };
    pub use crate::random::Key;
    pub use crate::train::{HostTiming, pretrain, time_host};
}
