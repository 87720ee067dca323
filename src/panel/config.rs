//! The settings that say how to read a file. A model keeps them, with or without a reader built in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};

use super::Role;
use crate::time::Freq;
use crate::time::civil::DateOrder;
#[cfg(feature = "polars")]
use crate::time::holidays;

/// Among the covariates, this name means each series' own id, unless a column has it.
#[cfg(feature = "polars")]
pub(crate) const OWN_ID: &str = "item_id";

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
    /// What a step with no row means. By default, zero when duplicates are summed or counted, and otherwise missing.
    pub gaps: Option<Gaps>,
    /// Where a series ends. By default, with the panel when gaps are zero, and otherwise by itself.
    pub end: Option<End>,
    /// What to do with several rows for one series and step.
    pub duplicates: Duplicates,
    /// What to do with a row that won't parse.
    pub bad_rows: BadRows,
    /// Columns of categories that stay the same within a series. `item_id` means the series' id.
    /// By default, a table has no covariates, and records have those in their usual fields.
    #[serde(deserialize_with = "one_or_many")]
    pub static_cat: Option<Vec<String>>,
    /// Columns of numbers that stay the same within a series.
    #[serde(deserialize_with = "one_or_many")]
    pub static_real: Option<Vec<String>>,
    /// Columns of categories that change, and are known over the horizon.
    #[serde(deserialize_with = "one_or_many")]
    pub dynamic_cat: Option<Vec<String>>,
    /// Columns of numbers that change, and are known over the horizon.
    #[serde(deserialize_with = "one_or_many")]
    pub dynamic_real: Option<Vec<String>>,
    /// Columns of categories that change, and are known only up to a forecast's origin.
    #[serde(deserialize_with = "one_or_many")]
    pub past_cat: Option<Vec<String>>,
    /// Columns of numbers that change, and are known only up to a forecast's origin.
    #[serde(deserialize_with = "one_or_many")]
    pub past_real: Option<Vec<String>>,
    /// A column of 0 and 1. Where it is 0, the target says nothing of demand, and the forecast is 0.
    pub available: Option<String>,
    /// An ISO 3166 country or region, such as `DE-BY`, or a column that holds one for each series.
    pub holidays: Option<String>,
    /// A table of events, with the columns `name` and `date`. Where it has id or static columns
    /// too, a row holds only for those series.
    pub events: Option<PathBuf>,
    /// What a blank means in each covariate: a category, or a number as text.
    #[serde(deserialize_with = "values_as_text")]
    pub fill: BTreeMap<String, String>,
    /// The character between a text file's cells.
    pub separator: Option<char>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<char>,
    /// A text file's encoding, such as `shift_jis`.
    pub encoding: Option<String>,
    /// The worksheet to read.
    pub sheet: Option<String>,
    /// The row that holds the columns' names, as a spreadsheet numbers rows; 0 says that none does.
    pub header_row: Option<usize>,
    /// Further columns to read, which are the same within a series, so that forecasts can be
    /// grouped by them. It is no setting of a config, and no model keeps it.
    #[serde(skip)]
    pub group_by: Vec<String>,
    /// How an earlier file was written, for where this one could be read in two ways.
    #[serde(skip)]
    pub(crate) conventions: Conventions,
    /// Set where the settings are a model's, whose `freq` the rows must then have.
    #[serde(skip)]
    pub(crate) training_rows: Option<TrainingRows>,
    /// Whether the file holds future covariates, and so no targets.
    #[serde(skip)]
    pub(crate) is_future: bool,
    /// Whether parts of an id may be blank, as in a forecast of groups.
    #[serde(skip)]
    pub(crate) has_blank_ids: bool,
}

impl DataConfig {
    /// What a blank in `available` means.
    pub(crate) fn is_blank_available(&self) -> bool {
        let fill = self.available.as_ref().and_then(|name| self.fill.get(name));
        fill.is_none_or(|fill| fill.parse() != Ok(0.0))
    }

    #[cfg(feature = "polars")]
    pub(crate) fn listed(&self, role: Role) -> Option<&Vec<String>> {
        let Self {
            static_cat, static_real, dynamic_cat, dynamic_real, past_cat, past_real, ..
        } = self;
        [static_cat, static_real, dynamic_cat, dynamic_real, past_cat, past_real]
            .get(role as usize)?
            .as_ref()
    }

    /// `role` is one of the inputs.
    pub(crate) fn listed_mut(&mut self, role: Role) -> &mut Option<Vec<String>> {
        match role {
            Role::StaticReal => &mut self.static_real,
            Role::DynamicCat => &mut self.dynamic_cat,
            Role::DynamicReal => &mut self.dynamic_real,
            Role::PastCat => &mut self.past_cat,
            Role::PastReal => &mut self.past_real,
            _ => &mut self.static_cat,
        }
    }

    /// The columns to read beside the ids, times and targets.
    #[cfg(feature = "polars")]
    pub(crate) fn covariates(&self) -> impl Iterator<Item = (Role, &str)> {
        let of_role =
            move |role| self.listed(role).into_iter().flatten().map(move |name| (role, &**name));
        let is_unread = move |name: &&str| {
            !holidays::is_known(name) && !self.static_cat.iter().flatten().any(|own| own == name)
        };
        let listed = (Role::INPUTS.into_iter().flat_map(of_role))
            .chain(self.available.as_deref().map(|name| (Role::Available, name)))
            .chain(self.holidays.as_deref().filter(is_unread).map(|name| (Role::Holidays, name)));
        let is_new = |name: &&String| {
            ![super::groups::TOTAL, OWN_ID, "target"].contains(&name.as_str())
                && listed.clone().all(|(_, own)| own.to_lowercase() != name.to_lowercase())
        };
        let groups: Vec<_> =
            self.group_by.iter().filter(is_new).map(|name| (Role::Group, &**name)).collect();
        listed.chain(groups)
    }

    /// Lists exactly those of `covariates` that are inputs.
    pub(crate) fn set_covariates<'a>(&mut self, covariates: impl Iterator<Item = (Role, &'a str)>) {
        Role::INPUTS.into_iter().for_each(|role| *self.listed_mut(role) = Some(Vec::new()));
        for (role, name) in covariates.filter(|(role, _)| Role::INPUTS.contains(role)) {
            self.listed_mut(role).get_or_insert_default().push(name.to_owned());
        }
    }
}

/// What a file showed about how its author writes. Unlike a setting, each of these gives way to
/// a later file that can be read in only one way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conventions {
    pub(crate) decimal: Option<char>,
    pub(crate) date_order: Option<DateOrder>,
    /// Whether a time such as 202405 is a week, and not a month.
    pub(crate) counts_weeks: bool,
    /// Of text that isn't UTF-8.
    pub(crate) encoding: Option<String>,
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
    /// At its last observed value, so that blank rows after it are left out.
    Observed,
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
    /// Count them. The target is then the number of rows, and needs no column.
    Count,
}

#[cfg(feature = "polars")]
impl Duplicates {
    /// Whether each row is an event, so that a step with no row had none.
    pub(crate) fn adds_up(self) -> bool {
        matches!(self, Self::Sum | Self::Count)
    }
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

fn values_as_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number or a category for each covariate")]
    enum Value {
        Text(String),
        Number(f64),
    }
    let as_text = |(name, value)| match value {
        Value::Text(text) => (name, text),
        Value::Number(number) => (name, number.to_string()),
    };
    Ok(BTreeMap::<String, Value>::deserialize(deserializer)?.into_iter().map(as_text).collect())
}
