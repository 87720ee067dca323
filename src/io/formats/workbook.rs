//! Excel workbooks: which sheet holds the data, and where its table begins.

use std::io::{self, BufReader, Read};

use calamine::{Reader, SheetVisible, Xlsx};

use super::columnar::guarded;
use super::header;
use super::memory::MemoryTable;
use super::sheet::{Sheet, Workbook};
use super::source::{Stored, unpacked_limit};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cells::{Cell, Classifier, Kind, OwnedCell, names};
use crate::panel::DataConfig;

/// A zip file's own account of its size can't be trusted, so this unpacks it to nowhere.
fn check_size(stored: &Stored) -> Result<()> {
    let limit = unpacked_limit(stored.len()?);
    let file = stored.open()?;
    let unpacked = guarded("xlsx", || {
        let (mut archive, mut total) = (zip::ZipArchive::new(BufReader::new(file))?, 0);
        for index in 0..archive.len() {
            total +=
                io::copy(&mut archive.by_index(index)?.take(limit + 1 - total), &mut io::sink())?;
        }
        Ok::<_, zip::result::ZipError>(total)
    })?;
    ensure!(
        unpacked <= limit,
        Data,
        "it unpacks to over {} MB, the limit for its size; save it as CSV",
        limit >> 20
    );
    Ok(())
}

/// Reads the sheet that was named, or else the only visible one that holds a table of values.
pub(super) fn open(
    stored: &Stored,
    config: &DataConfig,
    notes: &mut Vec<String>,
    warnings: &mut Vec<String>,
) -> Result<MemoryTable> {
    check_size(stored)?;
    let file = BufReader::new(stored.open()?);
    let mut workbook: Workbook = guarded("xlsx", || Xlsx::new(file))?;
    let (sheets, classifier) = (workbook.sheet_names(), Classifier::new(config));
    let listed = |sheets: &[String]| list_some(sheets.iter().map(|sheet| quoted(sheet)));
    let candidates: Vec<String> = match &config.sheet {
        Some(wanted) => {
            let missing = || {
                error!(
                    Data,
                    "data.sheet is {}, but the sheets are {}",
                    quoted(wanted),
                    listed(&sheets)
                )
            };
            vec![sheets[names::position(&sheets, wanted).ok_or_else(missing)?].clone()]
        }
        None => {
            let worksheets = workbook
                .sheets_metadata()
                .iter()
                .filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
            worksheets
                .filter(|sheet| sheet.visible == SheetVisible::Visible)
                .map(|sheet| sheet.name.clone())
                .collect()
        }
    };

    let (mut tables, mut chosen) = (Vec::new(), Sheet::default());
    for sheet in &candidates {
        let found = Sheet::read(&mut workbook, sheet)?;
        let is_value = |cell: &&OwnedCell| {
            matches!(classifier.kind(cell.borrowed()), Kind::Date | Kind::Number)
        };
        let rows_of_values = found
            .rows
            .iter()
            .take(header::ROWS)
            .filter(|row| row.iter().filter(is_value).nth(1).is_some())
            .count();
        if candidates.len() == 1 || rows_of_values >= 3 {
            tables.push(sheet.clone());
            chosen = found;
        }
    }
    let choices = if tables.is_empty() { &sheets } else { &tables };
    ensure!(
        tables.len() == 1,
        Data,
        "the data could be on any of the sheets {}; name one in data.sheet",
        listed(choices)
    );
    if sheets.len() > 1 {
        notes.push(format!(
            "of the sheets {}, only {} was read",
            listed(&sheets),
            quoted(&tables[0])
        ));
    }

    warnings.extend(chosen.formulas.warning());
    let mut chosen = chosen.rows;
    let head = &mut chosen[..];
    let head = head.split_at_mut(head.len().min(header::ROWS)).0;
    // A sheet's columns can't slip as a text file's can, so cells beside the header are just unnamed.
    let width = head.iter().map(Vec::len).max().unwrap_or(0);
    head.iter_mut().for_each(|row| row.resize(width, Cell::Blank));
    let header = header::find(head, &classifier, notes)?;
    chosen.drain(..header.rows);
    chosen.iter_mut().for_each(|row| row.truncate(width));
    Ok(MemoryTable { names: header.names, first_row: header.rows as u64 + 1, rows: chosen })
}
