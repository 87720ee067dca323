//! Tests of the product as people use it: the binary and the public API. One test program, so that
//! it is linked once.

mod anomalies;
mod columns;
mod commands;
mod covariates;
mod decisions;
mod everyday;
mod forecasts;
mod hard_series;
mod library;
mod manual;
mod members;
mod occasions;
mod odd_values;
mod origin;
mod periods;
mod pictures;
mod reading;
mod reading_properties;
mod real_files;
mod releases;
#[cfg(feature = "serve")]
mod server;
#[cfg(feature = "serve")]
mod server_manners;
#[cfg(feature = "serve")]
mod serving;
mod situations;
mod support;
mod training;
mod trust;
#[cfg(unix)]
mod unattended;
