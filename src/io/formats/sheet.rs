//! The cells of one worksheet.

use std::fs::File;
use std::io::BufReader;

use calamine::{DataRef, Style, Xlsx, XlsxError};

use super::table::guarded;
use crate::error::{Result, ensure, quoted};
use crate::io::cell::{Cell, OwnedCell};
use crate::time::civil::Date;
use crate::time::{DAY, HOUR, MINUTE, Notation, Time};

/// Counts the blanks before a row's last cell too.
const MAX_CELLS: usize = 50_000_000;

pub(super) type Workbook = Xlsx<BufReader<File>>;

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) rows: Vec<Vec<OwnedCell>>,
    cells: usize,
    pub(super) formulas: Formulas,
}

/// Programs that write formulas without calculating them save no result, or a placeholder for
/// every one: zero or an empty text.
#[derive(Default)]
pub(super) struct Formulas {
    /// How many have no result, and the first one's row.
    without_result: Option<(usize, usize)>,
    with_placeholder: Option<(usize, usize)>,
    any_other: bool,
}

impl Formulas {
    fn add(&mut self, row: usize, result: &DataRef) {
        let tally = match result {
            DataRef::Empty => &mut self.without_result,
            DataRef::Float(0.0) => &mut self.with_placeholder,
            DataRef::String(text) if text.is_empty() => &mut self.with_placeholder,
            _ => return self.any_other = true,
        };
        tally.get_or_insert((0, row + 1)).0 += 1;
    }

    pub(super) fn warning(&self) -> Option<String> {
        let placeholders = self.with_placeholder.filter(|&(count, _)| count > 1 && !self.any_other);
        let (count, row) = self.without_result.or(placeholders)?;
        Some(format!(
            "{count} formula(s), the first in row {row}, are blank or 0 and seem never to have been calculated; \
             recalculate the workbook in a spreadsheet program, and save it"
        ))
    }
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
            let (hour, minute, second) =
                (seconds / HOUR, seconds % HOUR / MINUTE, seconds % MINUTE);
            Cell::Text(format!("{hour:02}:{minute:02}:{second:02}").into())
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

/// The digits of a format such as `00000`, which shows postcodes and article numbers whole.
fn padded_digits(style: &Style) -> Option<usize> {
    let code = &style.number_format.as_ref()?.format_code;
    ((2..=30).contains(&code.len()) && code.bytes().all(|byte| byte == b'0')).then_some(code.len())
}

impl Sheet {
    pub(super) fn read(workbook: &mut Workbook, name: &str) -> Result<Self> {
        let mut sheet = Self::default();
        guarded("xlsx", || {
            if sheet.add_values(workbook, name)? {
                sheet.pad_with_zeros(workbook, name)?;
            }
            sheet.fill_merged_cells(workbook, name)
        })?;
        ensure!(
            sheet.cells <= MAX_CELLS,
            Data,
            "the sheet {} has over {MAX_CELLS} cells, which is the limit; save it as CSV",
            quoted(name)
        );
        Ok(sheet)
    }

    /// Says whether any of the workbook's formats pads with zeros.
    fn add_values(&mut self, workbook: &mut Workbook, name: &str) -> Result<bool, XlsxError> {
        let mut reader = workbook.worksheet_cells_reader(name)?;
        while let Some(cell) = reader.next_cell_with_formula_metadata()? {
            let (row, column, value) =
                (cell.pos.0 as usize, cell.pos.1 as usize, convert(&cell.value));
            if cell.formula.is_some() {
                self.formulas.add(row, &cell.value);
            }
            if !value.is_blank() && !self.put(row, column, value) {
                return Ok(false);
            }
        }
        Ok(reader.styles().iter().any(|style| padded_digits(style).is_some()))
    }

    /// Says whether that was within the limit.
    fn put(&mut self, row: usize, column: usize, value: OwnedCell) -> bool {
        let width = self.rows.get(row).map_or(0, Vec::len);
        self.cells +=
            (row + 1).saturating_sub(self.rows.len()) + (column + 1).saturating_sub(width).max(1);
        if self.cells <= MAX_CELLS {
            self.rows.resize_with(self.rows.len().max(row + 1), Vec::new);
            self.rows[row].resize(width.max(column + 1), Cell::Blank);
            self.rows[row][column] = value;
        }
        self.cells <= MAX_CELLS
    }

    /// An id that the sheet shows as `007` is that text, as it would be in the sheet's CSV.
    fn pad_with_zeros(&mut self, workbook: &mut Workbook, name: &str) -> Result<(), XlsxError> {
        let mut reader = workbook.worksheet_cells_reader(name)?;
        while let Some((row, column, style)) = reader.next_style_id()? {
            if let Some(digits) = padded_digits(&reader.styles()[style])
                && let Some(cell) =
                    self.rows.get_mut(row as usize).and_then(|row| row.get_mut(column as usize))
                && let Cell::Number(number) = *cell
                && number >= 0.0
                && number.fract() == 0.0
            {
                *cell = Cell::Text(format!("{number:0digits$}").into());
            }
        }
        Ok(())
    }

    /// Cells that are merged down a column stand for each of their rows.
    fn fill_merged_cells(&mut self, workbook: &mut Workbook, name: &str) -> Result<(), XlsxError> {
        let ranges = workbook.merge_cells_by_sheet_name(name)?;
        for range in ranges.iter().filter(|range| range.start.1 == range.end.1) {
            let (first, column) = (range.start.0 as usize, range.start.1 as usize);
            let Some(value) = self.rows.get(first).and_then(|row| row.get(column)).cloned() else {
                continue;
            };
            for row in first + 1..self.rows.len().min(range.end.0 as usize + 1) {
                if !self.rows[row].is_empty() && !self.put(row, column, value.clone()) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
