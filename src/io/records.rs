//! Series from GluonTS's and SageMaker's records, which have a start and no other times.

use std::collections::{BTreeSet, HashSet};

use super::detect::TimeReader;
use crate::error::{Result, error, list_some, quoted};
use crate::io::record::SeriesParts;
use crate::panel::{OWN_ID, Reading, Series};

/// `files` has each file's name with its records, and those have their rows.
pub(super) fn to_series(
    files: Vec<(String, Vec<(u64, SeriesParts)>)>,
    reading: &mut Reading,
) -> Result<Vec<Series>> {
    let first_file = files.first().map(|(label, _)| label.clone()).unwrap_or_default();
    let freq = reading.config.freq.ok_or_else(|| {
        error!(Data, "{first_file}: records with a start and an array of values don't say their frequency; set data.freq, for example to \"D\"")
    })?;
    let records = || files.iter().flat_map(|(_, records)| records).map(|(_, record)| record);
    let starts: Vec<_> = records().map(|record| record.start.borrowed()).collect();
    let reader = TimeReader::of_cells(&first_file, "start", &starts, reading)?;
    let unused: BTreeSet<&String> = records().flat_map(|record| &record.unused_fields).collect();
    reading.unused_columns = unused.into_iter().cloned().collect();
    reading.notes.push("each record is a series, with a start and an array of values".to_owned());

    let mut ids = HashSet::new();
    let repeated: BTreeSet<&str> =
        records().map(|own| &*own.id).filter(|id| !id.is_empty() && !ids.insert(*id)).collect();
    if !repeated.is_empty() {
        reading.warn(format!(
            "several records have the id {}, as in a rolling test set; each is a series of its own",
            list_some(repeated.into_iter().map(quoted))
        ));
    }

    let unnamed = files.iter().flat_map(|(label, own)| {
        own.iter()
            .filter(|(_, record)| record.id.is_empty())
            .map(move |(row, _)| format!("{label}: row {row}"))
    });
    if !ids.is_empty() && unnamed.clone().next().is_some() {
        reading.warn(format!(
            "{} has no id, though other records do, so it goes by its place among them, counted from 0; give it an item_id",
            list_some(unnamed)
        ));
    }

    let (given, mut seen) = (reading.config.clone(), HashSet::new());
    let found = records().flat_map(|record| &record.covariates).map(|own| (own.role, &*own.name));
    let listed =
        given.covariates().filter(|&(_, name)| name == OWN_ID || given.fill.contains_key(name));
    let config = &mut reading.config;
    config.set_covariates(found.chain(listed).filter(|&(_, name)| seen.insert(name)));
    (config.item_id, config.timestamp, config.target) =
        (given.item_id.clone().filter(Vec::is_empty), None, None);

    let expected = format!("{}; correct it, or set data.date_format", reader.expectation(0));
    let mut all = Vec::new();
    for (label, records) in files {
        for (row, record) in records {
            let series =
                record.into_series(freq, &given, &expected, |cell| reader.read(|_| cell).ok());
            all.push(series.map_err(|error| error.at(format!("{label}: row {row}")))?);
        }
    }
    Ok(all)
}
