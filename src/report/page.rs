//! One HTML page that needs nothing else. maud escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{self, Chart};
use crate::error::Result;
use crate::time::Time;

const STYLE: &str = include_str!("style.css");
/// Keeps a page small, whatever a file's columns are called.
const LONGEST_TEXT: usize = 2000;

/// Users' text, cut short and without control characters.
fn shown(text: &str) -> String {
    let letters = text
        .chars()
        .take(LONGEST_TEXT)
        .map(|own| if own.is_control() && own != '\n' { ' ' } else { own });
    letters.chain(text.chars().nth(LONGEST_TEXT).map(|_| '…')).collect()
}

pub(super) fn time(time: Time) -> String {
    time.brief().to_string().replace('T', " ")
}

/// For a reader: three or more significant digits, and thousands set apart.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "–".to_owned(),
        size if size >= 1e15 || size > 0.0 && size < 1e-3 => format!("{value:.2e}"),
        size if size < 100.0 && value.fract() != 0.0 => {
            format!("{value:.*}", (2.0 - size.log10().floor()) as usize)
        }
        size => {
            let digits = format!("{size:.0}");
            let groups: Vec<_> =
                digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            format!("{}{}", if value < 0.0 { "-" } else { "" }, groups.join(","))
        }
    }
}

#[derive(Default)]
pub(super) struct Page {
    /// These come first, in this order.
    leads: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    parts: Vec<Markup>,
}

impl Page {
    pub(super) fn heading(&mut self, text: &str) {
        self.parts.push(html! { h2 { (shown(text)) } });
    }

    pub(super) fn paragraph(&mut self, class: &str, text: &str) {
        self.parts.push(html! { p class=(class) { (shown(text)) } });
    }

    pub(super) fn lead(&mut self, text: &str) {
        self.leads.push(text.to_owned());
    }

    /// Says each thing once.
    pub(super) fn warn(&mut self, text: &str) {
        if self.warnings.iter().all(|said| said != text) {
            self.warnings.push(text.to_owned());
        }
    }

    pub(super) fn note(&mut self, text: &str) {
        self.notes.push(text.to_owned());
    }

    /// Each row's first cell is its name. `columns` is empty for a table with no head.
    pub(super) fn table(
        &mut self,
        class: &str,
        columns: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        self.parts.push(html! {
            div.table { table class=(class) {
                @if !columns.is_empty() { tr { @for name in columns { th { (name) } } } }
                @for row in rows {
                    tr { th { (shown(&row[0])) } @for cell in &row[1..] { td { (shown(cell)) } } }
                }
            } }
        });
    }

    pub(super) fn charts(&mut self, charts: &[Chart]) -> Result<()> {
        let pictures = charts.chunks(1).map(chart::to_svg).collect::<Result<Vec<_>>>()?;
        self.parts.push(html! {
            div.charts {
                @for (chart, svg) in charts.iter().zip(pictures) {
                    figure role="img" title=(shown(&chart.title)) { (PreEscaped(svg)) }
                }
            }
        });
        Ok(())
    }

    pub(super) fn finish(self, title: &str, subtitle: &str) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (shown(title)) }
                style { (PreEscaped(STYLE)) }
                h1 { (shown(title)) }
                p.quiet { (shown(subtitle)) }
                @for lead in &self.leads { p.lead { (shown(lead)) } }
                @for warning in &self.warnings { p.warning { (shown(warning)) } }
                @for note in &self.notes { p.quiet { "Note: " (shown(note)) } }
                @for part in &self.parts { (part) "\n" }
            }
        };
        page.into_string()
    }
}
