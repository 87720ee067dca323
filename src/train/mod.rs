//! Fits a model to a panel.

mod advice;
mod calibration;
mod checkpoints;
mod comovement;
mod estimator;
mod event;
mod group;
mod held_out;
mod position;
mod run;
mod schedule;
mod trainer;
mod validation;

pub use estimator::{Estimator, EstimatorBuilder};
pub use event::{Event, Progress};
pub use trainer::{Trainer, TrainerBuilder, TrainerConfig};
