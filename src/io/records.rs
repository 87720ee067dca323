//! Series from GluonTS's and SageMaker's records, which have a start and no other times.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::tz::TimeZone;

use super::columns::{DateStyle, OWN_ID};
use super::formats::Record;
use crate::error::{Result, ensure, error, quoted};
use crate::panel::{Reading, Series};
use crate::time::Timeline;

/// `files` has each file's name with its records.
pub(super) fn to_series(
    files: Vec<(String, Vec<Record>)>,
    zone: Option<&TimeZone>,
    reading: &mut Reading,
) -> Result<Vec<Series>> {
    let first_file = files.first().map(|(label, _)| label.clone()).unwrap_or_default();
    let freq = reading.config.freq.ok_or_else(|| {
        error!(Data, "{first_file}: records with a start and an array of values don't say their frequency; set data.freq, for example to \"D\"")
    })?;
    let records = || files.iter().flat_map(|(_, records)| records);
    // Starts are too few, and too far apart, for their regularity at this frequency to tell anything.
    let config = crate::panel::DataConfig { freq: None, ..reading.config.clone() };
    let starts = records().map(|record| record.start.borrowed());
    let style = DateStyle::detect("start", starts, &config, &mut reading.notes, |_| Ok(()))
        .map_err(|error| error.at(&first_file))?;
    let other_fields: BTreeSet<&String> =
        records().flat_map(|record| &record.unused_fields).collect();
    reading.unused_columns = other_fields.into_iter().cloned().collect();
    reading.notes.push("each record is a series, with a start and an array of values".to_owned());
    (reading.config.item_id, reading.config.timestamp, reading.config.target) = (None, None, None);

    let mut seen = HashSet::new();
    let found = records().flat_map(|record| &record.covariates).map(|own| (own.role, &*own.name));
    let listed =
        config.covariates().filter(|&(_, name)| name == OWN_ID || config.fill.contains_key(name));
    reading.config.set_covariates(found.chain(listed).filter(|&(_, name)| seen.insert(name)));

    let (mut series, mut first_rows) = (Vec::new(), HashMap::new());
    for (label, records) in files {
        for record in records {
            let row = record.row;
            let convert = || {
                let start = record.start.borrowed();
                let unreadable = || {
                    error!(
                        Data,
                        "the start {} is not {}; correct it, or set data.date_format",
                        quoted(&start.to_string()),
                        style.expectation()
                    )
                };
                let timeline = Timeline::new(freq, style.read(start).ok_or_else(unreadable)?)?;
                let timeline = zone.into_iter().try_fold(timeline, Timeline::in_zone)?;
                let series = Series {
                    covariates: record.covariates,
                    ..Series::on_timeline(timeline, record.target)?
                };
                if record.id.is_blank() {
                    return Ok(series);
                }
                let id = record.id.to_string();
                let earlier = first_rows.insert(id.clone(), row);
                ensure!(
                    earlier.is_none(),
                    Data,
                    "the id {} is also that of row {}; give each series its own",
                    quoted(&id),
                    earlier.unwrap_or(0)
                );
                Ok(series.with_item_id(&id))
            };
            series.push(convert().map_err(|error| error.at(format!("{label}: row {row}")))?);
        }
    }
    Ok(series)
}
