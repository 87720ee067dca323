//! Fits a model to a panel.

mod advice;
mod checkpoints;
mod correlation;
mod estimator;
mod event;
mod feed;
mod host_timing;
mod phase;
mod position;
mod pretrain;
mod run;
mod schedule;
mod trainer;
mod validation;
mod weighing;

pub use estimator::{Estimator, EstimatorBuilder};
pub use event::{Event, Progress, Timings};
pub use host_timing::{HostTiming, time_host};
pub use pretrain::pretrain;
pub use trainer::{Trainer, TrainerBuilder, TrainerConfig};
