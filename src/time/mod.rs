//! Frequencies, points in time, and the grid that a series lies on.

pub(crate) mod civil;
mod convert;
mod freq;
pub(crate) mod holidays;
#[cfg(feature = "polars")]
pub(crate) mod intervals;
mod period;
mod point;
mod timeline;
#[cfg(feature = "polars")]
pub(crate) mod written;

pub use freq::Freq;
pub(crate) use freq::Unit;
pub use period::Period;
pub(crate) use point::Notation;
pub use point::Time;
pub(crate) use timeline::{Timeline, Zone, time_zone};

pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;
