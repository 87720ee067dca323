//! One HTML page that needs nothing else. All text goes through `escaped`.

use super::chart::{self, Chart};
use crate::cli::failure::Result;

const STYLE: &str = include_str!("style.css");
/// Keeps a page small, whatever a file's columns are called.
const LONGEST_TEXT: usize = 2000;

fn escaped(text: &str) -> String {
    let mut out = String::new();
    for letter in text.chars().take(LONGEST_TEXT) {
        match letter {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            _ => out.push(if letter.is_control() && letter != '\n' { ' ' } else { letter }),
        }
    }
    out + if text.chars().nth(LONGEST_TEXT).is_some() { "…" } else { "" }
}

pub(super) struct Page(String);

impl Page {
    pub(super) fn new(title: &str, subtitle: &str) -> Self {
        let (title, subtitle) = (escaped(title), escaped(subtitle));
        Self(format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n<h1>{title}</h1>\n<p class=\"quiet\">{subtitle}</p>\n"
        ))
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.0 += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub(super) fn paragraph(&mut self, class: &'static str, text: &str) {
        self.0 += &format!("<p class=\"{class}\">{}</p>\n", escaped(text));
    }

    /// Each row's first cell is its name.
    pub(super) fn table(
        &mut self,
        class: &'static str,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        self.0 += &format!("<table class=\"{class}\">\n");
        for row in rows {
            let cell = |(place, text): (usize, &String)| {
                format!("<{0}>{1}</{0}>", if place == 0 { "th" } else { "td" }, escaped(text))
            };
            self.0 +=
                &format!("<tr>{}</tr>\n", row.iter().enumerate().map(cell).collect::<String>());
        }
        self.0 += "</table>\n";
    }

    pub(super) fn charts(&mut self, charts: &[Chart]) -> Result<()> {
        self.0 += "<div class=\"charts\">\n";
        for own in charts.chunks(1) {
            self.0 += &format!(
                "<figure role=\"img\" title=\"{}\">{}</figure>\n",
                escaped(&own[0].title),
                chart::to_svg(own)?
            );
        }
        self.0 += "</div>\n";
        Ok(())
    }

    pub(super) fn finish(self) -> String {
        self.0 + "</html>\n"
    }
}
