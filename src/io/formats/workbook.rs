//! Excel workbooks: which sheet holds the data, and where its table begins.

use std::io::{self, BufReader, Read};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};

use super::header;
use super::memory::MemoryTable;
use super::sheet::{Sheet, Workbook};
use super::stored::Stored;
use super::table::guarded;
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cell::kind::{Classifier, Kind};
use crate::io::cell::names::Names;
use crate::io::cell::{Cell, OwnedCell};
use crate::panel::{DataConfig, Reading};

/// A zip file's own account of its size can't be trusted, so this unpacks it to nowhere.
fn check_size(stored: &Stored) -> Result<()> {
    stored.within_limit(|most| {
        let (mut archive, mut total) = (stored.archive()?, 0);
        guarded("xlsx", || {
            for index in 0..archive.len() {
                total +=
                    io::copy(&mut archive.by_index(index)?.take(most - total), &mut io::sink())?;
            }
            Ok::<_, zip::result::ZipError>(((), total))
        })
    })
}

fn listed(sheets: &[String]) -> String {
    list_some(sheets.iter().map(|sheet| quoted(sheet)))
}

/// The sheet that was named, or else the only visible one that holds a table of values.
fn choose_sheet(workbook: &mut Workbook, config: &DataConfig) -> Result<(String, Sheet)> {
    let all: Names = workbook.sheet_names().into_iter().collect();
    if let Some(wanted) = &config.sheet {
        let missing = || {
            error!(Data, "data.sheet is {}, but the sheets are {}", quoted(wanted), listed(&all))
        };
        let name = &all[all.position(wanted).ok_or_else(missing)?];
        return Ok((name.clone(), Sheet::read(workbook, name)?));
    }
    let visible: Vec<String> = (workbook.sheets_metadata().iter())
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let classifier = Classifier::new(config);
    let is_value =
        |cell: &&OwnedCell| matches!(classifier.kind(cell.borrowed()), Kind::Date | Kind::Number);
    let has_values = |row: &&Vec<OwnedCell>| row.iter().filter(is_value).nth(1).is_some();
    let (mut tables, mut chosen) = (Vec::new(), Sheet::default());
    for name in &visible {
        let sheet = Sheet::read(workbook, name)?;
        if visible.len() == 1
            || sheet.rows.iter().take(header::ROWS).filter(has_values).count() >= 3
        {
            tables.push(name.clone());
            chosen = sheet;
        }
    }
    let choices = listed(if tables.is_empty() { &all } else { &tables });
    ensure!(
        tables.len() == 1,
        Data,
        "the data could be on any of the sheets {choices}; name one in data.sheet"
    );
    Ok((tables.remove(0), chosen))
}

pub(super) fn open(stored: &Stored, reading: &mut Reading) -> Result<MemoryTable> {
    check_size(stored)?;
    let file = BufReader::new(stored.open()?);
    let mut workbook: Workbook = guarded("xlsx", || Xlsx::new(file))?;
    let (name, Sheet { mut rows, formulas, .. }) = choose_sheet(&mut workbook, &reading.config)?;
    if let all @ [_, _, ..] = &workbook.sheet_names()[..] {
        reading.notes.push(format!(
            "of the sheets {}, only {} was read",
            listed(all),
            quoted(&name)
        ));
    }
    reading.warn_all(formulas.warning());

    let head_rows =
        rows.len().min(reading.config.header_row.unwrap_or(0).saturating_add(header::ROWS));
    let head = &mut rows[..head_rows];
    // A sheet's columns can't slip as a text file's can, so cells beside the header are just unnamed.
    let width = head.iter().map(Vec::len).max().unwrap_or(0);
    head.iter_mut().for_each(|row| row.resize(width, Cell::Blank));
    let header = header::find(head, &reading.config, &mut reading.notes)?;
    rows.drain(..header.rows);
    rows.iter_mut().for_each(|row| row.truncate(width));
    Ok(MemoryTable { names: header.names, header_rows: header.rows, rows })
}
