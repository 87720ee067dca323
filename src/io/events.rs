//! Reads the file of `data.events`.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use super::detect::TimeReader;
use super::formats::{self, Contents, Dataset, Flaw, Row, Slice};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cell::OwnedCell;
use crate::io::cell::hints;
use crate::io::cell::names::Names;
use crate::panel::{Events, Reading, Series};
use crate::time::{DAY, Notation};

/// `reading` is that of the data, whose id and static columns the events may name.
pub(super) fn read(path: &Path, series: &[Series], reading: &mut Reading) -> Result<Events> {
    // The file is another one than the data, so the data's separator or date format say nothing.
    let mut opened = Reading::default();
    let Contents::Tables(dataset) = formats::open(path, &mut opened)? else {
        return Err(error!(Data, "{}: write the events as a table", path.display()));
    };
    let column = |name: &str| {
        dataset.names.position(name).ok_or_else(|| {
            let found = list_some(dataset.names.iter().map(|name| quoted(name)));
            error!(Data, "{}: events need a column {name:?}, and these have {found}", dataset.label)
        })
    };
    let (name, date) = (column("name")?, column("date")?);
    let mut events = Events::default();
    events.id_columns = reading.config.item_id.clone().unwrap_or_else(|| vec!["item_id".into()]);
    let selecting = selecting_columns(&dataset, [name, date], &events.id_columns, reading);

    let rows = all_rows(&dataset)?;
    ensure!(!rows.is_empty(), Data, "{}: there are no events; add some", dataset.label);
    let dates: Vec<_> = rows.iter().map(|(_, cells)| cells[date].borrowed()).collect();
    let label = format!("{} (write its dates as 2024-01-31)", dataset.label);
    let reader = TimeReader::of_cells(&label, "date", &dates, &mut opened)?;
    for (row, cells) in &rows {
        let time = reader
            .read(|_| cells[date].borrowed())
            .ok()
            .filter(|time| time.notation != Notation::Step);
        let Some(time) = time.filter(|_| !cells[name].is_blank()) else {
            let [name, date] = [name, date].map(|column| quoted(&cells[column].to_string()));
            return Err(error!(
                Data,
                "{}: the event {name} on {date} needs a name, and a date such as 2024-01-31",
                dataset.place(*row)
            ));
        };
        let texts: Vec<String> = cells.iter().map(OwnedCell::to_string).collect();
        let filled = selecting.iter().filter(|(column, _)| !cells[*column].is_blank());
        let only: Vec<(&str, &str)> =
            filled.map(|(column, name)| (&**name, &*texts[*column])).collect();
        events.add(&texts[name], time.local.div_euclid(DAY), &only);
    }
    reading.warnings.extend(opened.warnings);
    let doubts = [unmatched(&events, series), spelled_twice(&events)].into_iter().flatten();
    reading.warn_all(doubts.map(|doubt| format!("{}: {doubt}", dataset.label)));
    Ok(events)
}

fn unmatched(events: &Events, series: &[Series]) -> Option<String> {
    let unmatched = events.unmatched(series);
    let each = unmatched.iter().map(|(columns, values)| format!("{columns} {}", quoted(values)));
    (!unmatched.is_empty()).then(|| {
        format!(
            "no series has {}, so those events are not used; spell it as the data does",
            list_some(each)
        )
    })
}

fn spelled_twice(events: &Events) -> Option<String> {
    let mut spellings = HashMap::new();
    events.all().find_map(|(name, _)| {
        let first = *spellings.entry(hints::plain(name)).or_insert(name);
        (first != name).then(|| {
            let [first, name] = [first, name].map(|name| quoted(name));
            format!(
                "the events {first} and {name} are learned apart; if they are one, spell them alike"
            )
        })
    })
}

/// The columns that choose series, each with the name that it has in the data.
fn selecting_columns(
    dataset: &Dataset,
    taken: [usize; 2],
    id_columns: &[String],
    reading: &mut Reading,
) -> Vec<(usize, String)> {
    let constant = reading.config.covariates().filter(|(role, _)| !role.is_dynamic());
    let known: Names =
        id_columns.iter().cloned().chain(constant.map(|(_, name)| name.to_owned())).collect();
    let mut selecting = Vec::new();
    for (column, name) in dataset.names.iter().enumerate() {
        match known.position(name) {
            _ if taken.contains(&column) => {}
            Some(place) => selecting.push((column, known[place].clone())),
            None => reading.warn(format!(
                "{}: the column {} is not used; to choose series by it, list it in data.static_cat",
                dataset.label,
                quoted(name)
            )),
        }
    }
    selecting
}

/// The rows that aren't blank.
fn all_rows(dataset: &Dataset) -> Result<Vec<(Row, Vec<OwnedCell>)>> {
    let (columns, mut rows): (Vec<usize>, _) = ((0..dataset.names.len()).collect(), Vec::new());
    dataset.scan(&columns, std::convert::identity, |slice: Slice| {
        let first = Row(slice.first_row);
        if let Some(&(index, flaw)) = slice.flaws.first() {
            let more = if flaw == Flaw::FewerCells { "fewer" } else { "more" };
            let place = dataset.place(first.after(index));
            return Err(error!(
                Data,
                "{place} has {more} cells than the header; look at its quotes"
            ));
        }
        let cells = slice.cells();
        for index in 0..slice.len {
            let row: Vec<OwnedCell> = cells.iter().map(|column| column[index].owned()).collect();
            if !row.iter().all(OwnedCell::is_blank) {
                rows.push((first.after(index), row));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(rows)
}
