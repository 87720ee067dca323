//! A [`Time`] among other crates' types and traits.

use std::cmp::Ordering;

use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Notation, Time};
use crate::error::{Error, Result, error};

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.instant(), self.notation).cmp(&(other.instant(), other.notation))
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a time in ISO 8601, or a step number")]
enum Written {
    Step(i64),
    Text(String),
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_step = self.notation == Notation::Step;
        if is_step { Written::Step(self.local) } else { Written::Text(self.to_string()) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Written::deserialize(deserializer)? {
            Written::Step(step) => {
                i32::try_from(step).map(Self::step).map_err(serde::de::Error::custom)
            }
            Written::Text(text) => text.parse().map_err(serde::de::Error::custom),
        }
    }
}

macro_rules! from_jiff {
    ($($type:ty),+) => {$(
        /// Fractions of a second are dropped.
        impl From<$type> for Time {
            fn from(time: $type) -> Self {
                Self::of_pieces(&Pieces::from(time))
            }
        }
    )+};
}

from_jiff!(Date, DateTime, Timestamp, &ZonedDateTime);

impl Time {
    fn as_timestamp(self, seconds: i64) -> Result<Timestamp> {
        match Timestamp::from_second(seconds) {
            Ok(timestamp) if self.notation != Notation::Step => Ok(timestamp),
            _ => Err(error!(Data, "{self} is not on the calendar")),
        }
    }
}

/// A time with no offset counts as UTC. A step number is an error.
impl TryFrom<Time> for Timestamp {
    type Error = Error;

    fn try_from(time: Time) -> Result<Self> {
        time.as_timestamp(time.instant())
    }
}

/// The time on the local clock. A step number is an error.
impl TryFrom<Time> for DateTime {
    type Error = Error;

    fn try_from(time: Time) -> Result<Self> {
        Ok(TimeZone::UTC.to_datetime(time.as_timestamp(time.local)?))
    }
}

/// The local date. A step number is an error.
impl TryFrom<Time> for Date {
    type Error = Error;

    fn try_from(time: Time) -> Result<Self> {
        DateTime::try_from(time).map(DateTime::date)
    }
}
