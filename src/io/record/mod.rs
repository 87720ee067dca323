//! One series as GluonTS and SageMaker write it, in a file or in a request.

mod covariates;
mod fields;
mod value;

use covariates::Covariates;
use fields::{FEATURES, Fields};
pub(crate) use fields::{Origin, target_position};
use jiter::{Jiter, JiterError, Peek};
pub(crate) use value::Value;

use crate::error::{Error, Result, ensure, error};
use crate::io::cell::number::MissingValues;
use crate::io::cell::{Cell, OwnedCell};
use crate::panel::{Covariate, DataConfig, End, Series};
use crate::time::{Freq, Time, Timeline, Unit, time_zone, written};

pub(crate) const MAX_FIELDS: usize = 10_000;

/// A series as a JSON object, with a `start`, a `target`, and perhaps an `item_id` and covariates.
/// It is a line of a GluonTS data set, or an instance of a SageMaker request.
///
/// ```
/// # use deepar::{DataConfig, Record};
/// let mut data = DataConfig::default();
/// data.freq = Some("Q".parse()?);
/// let record = Record::from_json(br#"{"start": "2024Q2", "target": [3, NaN, 5]}"#)?;
/// assert_eq!(record.to_series(&data, 0)?.last_time().to_string(), "2024-10-01");
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) fields: Vec<(String, Value)>,
}

/// What a record's fields mean. A file's starts are read together, as a column is, so they are
/// still cells here.
pub(crate) struct SeriesParts {
    pub(crate) id: String,
    pub(crate) start: OwnedCell,
    original_start: OwnedCell,
    target: Vec<f64>,
    pub(crate) covariates: Vec<Covariate>,
    pub(crate) unused_fields: Vec<String>,
}

pub(crate) fn invalid_json(json: &Jiter, cause: &JiterError) -> Error {
    let place = json.error_position(cause.index);
    let line = if place.line > 1 { format!("line {}, ", place.line) } else { String::new() };
    error!(Data, "this is not valid JSON: {} at {line}character {}", cause.error_type, place.column)
}

impl Record {
    /// Parses one object. It may have the bare `NaN` that Python writes.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let mut json = Jiter::new(json).with_allow_inf_nan();
        let record = Self::next_in(&mut json).and_then(|record| json.finish().map(|()| record));
        record.map_err(|cause| invalid_json(&json, &cause))
    }

    pub(crate) fn next_in(json: &mut Jiter) -> Result<Self, JiterError> {
        let mut record = Self { fields: Vec::new() };
        record.add_object(json, "")?;
        Ok(record)
    }

    /// The fields of the object `features` become `features.price` and so on.
    fn add_object(&mut self, json: &mut Jiter, prefix: &str) -> Result<(), JiterError> {
        let named = |key: &str| [prefix, key.trim()].concat();
        let mut next_name = json.next_object()?.map(named);
        while let Some(name) = next_name {
            match json.peek()? {
                Peek::Object if name == "features" => self.add_object(json, FEATURES)?,
                next => self.fields.push((name, Value::from_json(json, next, 0)?)),
            }
            next_name = json.next_key()?.map(named);
        }
        Ok(())
    }

    /// The series, for a forecast of `horizon` steps by the model whose
    /// [`data_config`](crate::Predictor::data_config) is `data`. An empty `target` is a cold start.
    /// An error's message begins with the field that is at fault.
    pub fn to_series(&self, data: &DataConfig, horizon: usize) -> Result<Series> {
        let freq =
            data.freq.ok_or_else(|| error!(Config, "start has no frequency; set data.freq"))?;
        let parts = self.to_parts(data, Origin::Request { horizon })?;
        parts.into_series(freq, data, "a time such as \"2024-01-31 13:00:00\"", |cell| match cell {
            Cell::Integer(step) if freq.unit == Unit::Step => step.try_into().ok().map(Time::step),
            _ => written::alone(&cell.to_string(), freq, data.conventions.date_order),
        })
    }

    pub(crate) fn to_parts(&self, data: &DataConfig, origin: Origin) -> Result<SeriesParts> {
        let count = self.fields.len();
        ensure!(count <= MAX_FIELDS, Data, "the fields are {count}, and the limit is {MAX_FIELDS}");
        let (mut fields, missing) = (Fields::new(&self.fields), MissingValues::of(data));
        let (name, target) = fields.take_target(data);
        if target.len().is_none() {
            return Err(target.is_not(name, "an array"));
        }
        if let Some([rows @ (2..), _]) = fields.take_shape(name) {
            return Err(error!(Data, "{name} has {rows} dimensions; write a record for each"));
        }
        let (target, id) = (target.numbers(name, &missing)?, fields.take_id(data)?);
        let [start, original_start] = ["start", "originalstart"]
            .map(|name| fields.take_plain(name).map_or(Cell::Blank, |(_, own)| own.cell().owned()));
        let reader = Covariates { data, origin, missing, id: &id, steps: target.len() };
        let covariates = reader.take_all(&mut fields)?;
        let unused_fields = fields.unused();
        Ok(SeriesParts { id, start, original_start, target, covariates, unused_fields })
    }
}

impl SeriesParts {
    /// `expected` says what `read_time` takes.
    pub(crate) fn into_series(
        mut self,
        freq: Freq,
        data: &DataConfig,
        expected: &str,
        read_time: impl Fn(Cell<&str>) -> Option<Time>,
    ) -> Result<Series> {
        let time = |field: &str, cell: OwnedCell| {
            read_time(cell.borrowed()).ok_or_else(|| Value::One(cell).is_not(field, expected))
        };
        let mut timeline =
            Timeline::new(freq, time("start", self.start)?).map_err(|error| error.at("start"))?;
        if let Some(zone) = &data.timezone {
            timeline = timeline.in_zone(&time_zone(zone)?).map_err(|error| error.at("start"))?;
        }
        if self.target.is_empty() {
            // A cold start is one blank step, so that its forecast begins at its start.
            (timeline.first, self.target) = (timeline.units_at(-1), vec![f64::NAN]);
            let dynamic = self.covariates.iter_mut().filter(|own| own.role.is_dynamic());
            dynamic.for_each(|own| own.values.insert(0, f64::NAN));
        }
        if data.end == Some(End::Observed)
            && let Some(last) = self.target.iter().rposition(|value| !value.is_nan())
        {
            self.target.truncate(last + 1);
        }
        let mut series =
            Series { covariates: self.covariates, ..Series::on_timeline(timeline, self.target)? };
        if !self.original_start.is_blank() {
            let start = time("original_start", self.original_start)?;
            series =
                series.with_original_start(start).map_err(|error| error.at("original_start"))?;
        }
        ensure!(
            self.id != crate::io::cell::NESTED,
            Data,
            "item_id is nested; it must be one value"
        );
        Ok(if self.id.is_empty() { series } else { series.with_item_id(&self.id) })
    }
}
