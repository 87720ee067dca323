//! Fits a model to a panel.

mod advice;
mod checkpoints;
mod estimator;
mod event;
mod group;
mod position;
mod run;
mod schedule;
mod trainer;
mod validation;

pub use estimator::{Estimator, EstimatorBuilder};
pub use event::{Event, Progress};
pub use trainer::{Trainer, TrainerBuilder, TrainerConfig};
