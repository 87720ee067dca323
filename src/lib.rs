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

mod batch;
#[cfg(feature = "polars")]
mod cell;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "config")]
mod config;
mod device;
#[allow(missing_docs, reason = "public only to the benchmarks")]
mod engine;
mod error;
mod evaluate;
mod features;
pub mod files;
mod forecast;
#[cfg(feature = "polars")]
mod io;
mod likelihood;
mod model;
mod panel;
mod predict;
mod random;
#[cfg(feature = "polars")]
mod record;
#[cfg(feature = "report")]
mod report;
mod spec;
mod store;
#[cfg(test)]
mod testing;
mod time;
mod train;
mod tune;

#[cfg(feature = "config")]
pub use config::{Config, Settings};
pub use device::{Ctx, Device, GpuStatus, Timing};
pub use engine::Peers;
pub use error::{Error, ErrorKind, Result};
pub use evaluate::{Backtest, Comparison, EvaluateOptions, Evaluation, ScoredWindow, Scores};
pub use features::{Outliers, Scaling};
pub use forecast::{Effect, Forecast};
#[cfg(feature = "polars")]
pub use io::{ForecastWriter, OutputOptions, Rows, SpareColumn};
pub use likelihood::Likelihood;
pub use model::{ModelConfig, Provenance};
pub use panel::{BadRows, DataConfig, Duplicates, End, Gaps, Panel, Reading, Series};
/// The version of polars whose DataFrames this crate takes and gives.
#[cfg(feature = "polars")]
pub use polars;
pub use predict::{FailedSeries, OnError, PredictOptions, Predictor};
#[cfg(feature = "polars")]
pub use record::Record;
#[cfg(feature = "report")]
pub use report::{Report, Run};
pub use time::{Freq, Time};
pub use train::{
    Estimator, EstimatorBuilder, Event, Progress, Trainer, TrainerBuilder, TrainerConfig,
};
pub use tune::{Candidate, Trial, TuneOptions, Tuning};

/// For this crate's benchmarks alone: anything here may change or go in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::batch::{Batch, Shape};
    pub use crate::engine::{
        AdamStep, Engine, InstructionSet, LossSum, Problem, ReferenceEngine, SimdEngine, State,
        Tally,
    };
    pub use crate::random::Key;
    pub use crate::spec::Spec;
}
