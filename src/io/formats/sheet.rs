//! Excel workbooks.

use std::fs::File;
use std::io::{self, BufReader, Read};

use calamine::{DataRef, Reader, SheetVisible, Xlsx};

use super::columnar::guarded;
use super::header;
use super::memory::MemoryTable;
use super::source::{Stored, unpacked_limit};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cells::{Cell, Classifier, Kind, OwnedCell, names};
use crate::panel::DataConfig;
use crate::time::civil::Date;
use crate::time::{DAY, HOUR, MINUTE, Notation, Time};

/// Counts the blanks before a row's last cell too.
const MAX_CELLS: usize = 50_000_000;

type Workbook = Xlsx<BufReader<File>>;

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

fn convert(value: &DataRef) -> OwnedCell {
    match value {
        DataRef::Empty => Cell::Blank,
        DataRef::Int(value) => Cell::Integer(*value),
        DataRef::Float(value) => Cell::Number(*value),
        DataRef::Bool(value) => Cell::Text(value.to_string().into()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Cell::from_text(text).owned()
        }
        DataRef::SharedString(text) => Cell::from_text(text).owned(),
        DataRef::Error(error) => Cell::Text(error.to_string().into()),
        DataRef::DateTime(time) if (0.0..=1.0).contains(&time.as_f64()) => {
            let seconds = (time.as_f64() * DAY as f64).round() as i64;
            Cell::Text(
                format!(
                    "{:02}:{:02}:{:02}",
                    seconds / HOUR,
                    seconds % HOUR / MINUTE,
                    seconds % MINUTE
                )
                .into(),
            )
        }
        DataRef::DateTime(time) if time.is_datetime() && (1.0..3e6).contains(&time.as_f64()) => {
            let (year, month, day, hour, minute, second, milliseconds) = time.to_ymd_hms_milli();
            let clock = i64::from(hour) * HOUR
                + i64::from(minute) * MINUTE
                + i64::from(second)
                + i64::from(milliseconds >= 500);
            let days = Date { year: year.into(), month: month.into(), day: day.into() }.days();
            Cell::Time(Time {
                local: days * DAY + clock,
                notation: if clock == 0 { Notation::Date } else { Notation::Clock },
            })
        }
        DataRef::DateTime(time) => Cell::Number(time.as_f64()),
    }
}

fn read_rows(workbook: &mut Workbook, sheet: &str) -> Result<Vec<Vec<OwnedCell>>> {
    let (mut rows, mut cells) = (Vec::<Vec<OwnedCell>>::new(), 0);
    guarded("xlsx", || {
        let mut reader = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_cell()? {
            let ((row, column), value) = (cell.get_position(), convert(cell.get_value()));
            let (row, column) = (row as usize, column as usize);
            if value.is_blank() {
                continue;
            }
            cells += (row + 1).saturating_sub(rows.len())
                + (column + 1).saturating_sub(rows.get(row).map_or(0, Vec::len));
            if cells > MAX_CELLS {
                break;
            }
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            let width = rows[row].len().max(column + 1);
            rows[row].resize(width, Cell::Blank);
            rows[row][column] = value;
        }
        drop(reader);
        // Cells that are merged down a column stand for each of their rows.
        for range in workbook
            .merge_cells_by_sheet_name(sheet)?
            .iter()
            .filter(|range| range.start.1 == range.end.1)
        {
            let (first, column) = (range.start.0 as usize, range.start.1 as usize);
            let Some(value) = rows.get(first).and_then(|row| row.get(column)).cloned() else {
                continue;
            };
            for row in rows
                .iter_mut()
                .take(range.end.0 as usize + 1)
                .skip(first + 1)
                .filter(|row| !row.is_empty())
            {
                cells += 1 + (column + 1).saturating_sub(row.len());
                if cells > MAX_CELLS {
                    return Ok(());
                }
                row.resize(row.len().max(column + 1), Cell::Blank);
                row[column] = value.clone();
            }
        }
        Ok::<_, calamine::XlsxError>(())
    })?;
    ensure!(
        cells <= MAX_CELLS,
        Data,
        "the sheet {} has over {MAX_CELLS} cells, which is the limit; save it as CSV",
        quoted(sheet)
    );
    Ok(rows)
}

/// Reads the sheet that was named, or else the only visible one that holds a table of values.
pub(super) fn open(
    stored: &Stored,
    config: &DataConfig,
    notes: &mut Vec<String>,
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

    let (mut tables, mut chosen) = (Vec::new(), Vec::new());
    for sheet in &candidates {
        let rows = read_rows(&mut workbook, sheet)?;
        let is_value = |cell: &&OwnedCell| {
            matches!(classifier.kind(cell.borrowed()), Kind::Date | Kind::Number)
        };
        let rows_of_values = rows
            .iter()
            .take(header::ROWS)
            .filter(|row| row.iter().filter(is_value).nth(1).is_some())
            .count();
        if candidates.len() == 1 || rows_of_values >= 3 {
            tables.push(sheet.clone());
            chosen = rows;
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
