//! The settings that say how to read a file. A model keeps them, with or without a reader built in.

use serde::{Deserialize, Deserializer, Serialize};

use crate::time::Freq;

/// How to read a file: the `[data]` table. Whatever is `None` is detected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DataConfig {
    /// The columns that name a series; an empty list says that there are none.
    #[serde(deserialize_with = "one_or_many")]
    pub item_id: Option<Vec<String>>,
    /// The column of times, or the columns that together give a time.
    #[serde(deserialize_with = "one_or_many")]
    pub timestamp: Option<Vec<String>>,
    /// The column to forecast. Several make a series of each.
    #[serde(deserialize_with = "one_or_many")]
    pub target: Option<Vec<String>>,
    /// The distance between steps.
    pub freq: Option<Freq>,
    /// The IANA time zone of local times, such as `Europe/Berlin`.
    pub timezone: Option<String>,
    /// A `strptime` format, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// Cells that mean "missing", beside the usual spellings.
    pub missing_values: Vec<String>,
    /// What a step with no row means. By default, zero when duplicates are summed, and otherwise missing.
    pub gaps: Option<Gaps>,
    /// Where a series ends. By default, with the panel when gaps are zero, and otherwise by itself.
    pub end: Option<End>,
    /// What to do with several rows for one series and step.
    pub duplicates: Duplicates,
    /// What to do with a row that won't parse.
    pub bad_rows: BadRows,
    /// The character between a text file's cells.
    pub separator: Option<char>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<char>,
    /// A text file's encoding, such as `shift_jis`.
    pub encoding: Option<String>,
    /// The worksheet to read.
    pub sheet: Option<String>,
    /// Set where the settings are a model's, whose `freq` the rows must then have.
    #[serde(skip)]
    pub(crate) training_rows: Option<TrainingRows>,
}

/// How a model's training rows lay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrainingRows {
    OnTheGrid,
    Resampled,
}

/// What a step with no row means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Gaps {
    /// The value is unknown.
    Missing,
    /// Nothing happened.
    Zero,
}

/// Where a series ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// At its own last row.
    Series,
    /// At the file's last time.
    Panel,
}

/// What to do with several rows for one series and step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Duplicates {
    /// Refuse the file.
    #[default]
    Error,
    /// Add their values.
    Sum,
    /// Average their values.
    Mean,
    /// Take the latest value; of rows at one time, the last in the file.
    Last,
}

/// What to do with a row that won't parse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BadRows {
    /// Refuse the file.
    #[default]
    Error,
    /// Leave it out, and list it in a warning.
    Skip,
}

fn one_or_many<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a column's name or a list of names, in quotes")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(Option::deserialize(deserializer)?.map(|names| match names {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    }))
}
