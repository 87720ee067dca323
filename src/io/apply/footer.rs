//! Tells the rows that aren't sound apart: footers and blank rows are left out, and the rest are bad.

use super::faults::Finding;
use crate::error::Result;
use crate::io::bad_rows::{BadRowLog, Fault};
use crate::io::formats::Row;

const LONGEST_FOOTER: usize = 1000;

#[derive(Default)]
pub(super) struct UnsoundRows {
    /// Rows with neither a time nor a number: a footer, unless data follows.
    possible_footer: Vec<(Row, Fault)>,
    footer_rows: usize,
    repeated_headers: usize,
    empty_rows: usize,
    /// Those that a sound row has followed.
    inner_empty_rows: usize,
}

impl UnsoundRows {
    /// Takes the `findings` of the next slice, which has `len` rows from `first` on.
    pub(super) fn judge(
        &mut self,
        (first, len): (Row, usize),
        findings: Vec<(usize, Finding)>,
        log: &mut BadRowLog,
    ) -> Result<()> {
        if self.possible_footer.last().is_some_and(|(row, _)| row.file() != first.file()) {
            self.footer_rows += std::mem::take(&mut self.possible_footer).len();
        }
        let is_faulty = |(_, finding): &&(usize, Finding)| {
            matches!(finding, Finding::Bad(_) | Finding::MaybeFooter(_))
        };
        log.expect(findings.iter().filter(is_faulty).count(), len);
        let mut next = 0;
        for (index, finding) in findings {
            self.pass_sound(index - next, log)?;
            next = index + 1;
            match finding {
                Finding::Empty => self.empty_rows += 1,
                Finding::RepeatedHeader => self.repeated_headers += 1,
                Finding::MaybeFooter(fault) => {
                    self.possible_footer.push((first.after(index), fault))
                }
                Finding::Bad(fault) => {
                    self.reject_footer(log)?;
                    log.add(first.after(index), &fault)?;
                }
            }
        }
        self.pass_sound(len - next, log)
    }

    /// What came before any sound `rows` was not the file's end.
    fn pass_sound(&mut self, rows: usize, log: &mut BadRowLog) -> Result<()> {
        if rows > 0 {
            self.inner_empty_rows = self.empty_rows;
        }
        if rows > 0 || self.possible_footer.len() > LONGEST_FOOTER {
            self.reject_footer(log)?;
        }
        Ok(())
    }

    pub(super) fn reject_footer(&mut self, log: &mut BadRowLog) -> Result<()> {
        self.possible_footer.drain(..).try_for_each(|(row, fault)| log.add(row, &fault))
    }

    /// Blank rows matter only where rows `are_steps`.
    pub(super) fn notes(&self, are_steps: bool) -> impl Iterator<Item = String> {
        let counts = [
            (self.footer_rows + self.possible_footer.len(), "at the end were taken for a footer"),
            (self.repeated_headers, "repeat the header"),
            (
                if are_steps { self.inner_empty_rows } else { 0 },
                "are blank, where NA would be a missing step",
            ),
        ];
        let any = counts.into_iter().filter(|&(count, _)| count > 0);
        any.map(|(count, what)| format!("{count} row(s) {what}, and were left out"))
    }
}
