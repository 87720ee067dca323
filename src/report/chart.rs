//! Lines and bands on two axes, as SVG.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::error::{Result, error};

/// plotters places points on whole pixels, so a chart is drawn at twice the size that it is shown.
const SIZE: (u32, u32) = (1120, 560);
const MOST_TICKS: f64 = 7.0;
const MOST_POINTS: usize = 600;
const LONGEST_TITLE: usize = 64;
const FONT: &str = "system-ui, sans-serif";
pub(super) const INK: RGBColor = RGBColor(40, 44, 52);
pub(super) const BLUE: RGBColor = RGBColor(31, 105, 190);
pub(super) const ORANGE: RGBColor = RGBColor(214, 110, 20);
pub(super) const RED: RGBColor = RGBColor(205, 35, 45);
pub(super) const GREEN: RGBColor = RGBColor(40, 140, 90);
pub(super) const GREY: RGBColor = RGBColor(130, 136, 146);

type Point = (f64, f64);
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// An axis with its own ticks and their labels.
#[derive(Clone)]
pub(super) struct Axis {
    pub(super) range: Range<f64>,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range.clone()).map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().take(hint.max_num_points()).map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl Axis {
    /// Round ticks, at least `finest` apart, over all finite `values`.
    pub(super) fn around(values: impl Iterator<Item = f64>, finest: f64) -> Self {
        let finite = values.filter(|value| value.abs() < 1e300);
        let (low, high) = finite
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((0.0, 1.0));
        let largest = low.abs().max(high.abs());
        let margin = if high - low > 1e-12 * largest {
            0.03 * (high - low)
        } else if largest > 0.0 {
            0.05 * largest
        } else {
            1.0
        };
        let range = low - margin..high + margin;
        let most = ((range.end - range.start) / finest).clamp(1.0, MOST_TICKS) as usize;
        let places = RangedCoordf64::from(range.clone()).key_points(most);
        let step = if let [first, second, ..] = places[..] {
            second - first
        } else {
            range.end - range.start
        };
        let largest = range.start.abs().max(range.end.abs());
        let ticks = places.into_iter().map(|value| (value, label(value, step, largest))).collect();
        Self { range, ticks }
    }

    fn label_at(&self, value: f64) -> String {
        self.ticks
            .iter()
            .find(|tick| tick.0 == value)
            .map(|tick| tick.1.clone())
            .unwrap_or_default()
    }
}

/// With as many digits as tell ticks `step` apart.
fn label(value: f64, step: f64, largest: f64) -> String {
    let decimals = |unit: f64| (-(step / unit).log10() - 1e-3).ceil().max(0.0) as usize;
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) = units
        .into_iter()
        .find(|&(unit, _)| largest >= f64::max(unit, 1e4) && decimals(unit) < 3)
        .unwrap_or((1.0, ""));
    match value {
        _ if value.abs() < step / 1e3 => "0".to_owned(),
        _ if !(1e-4..1e15).contains(&largest) => {
            format!("{value:.*e}", decimals(10f64.powf(largest.log10().floor())))
        }
        _ => format!("{:.*}{suffix}", decimals(unit), value / unit),
    }
}

/// A line, or with `upper` the band from it up to there. A point that isn't finite breaks a line.
pub(super) struct Layer {
    pub(super) name: &'static str,
    pub(super) colour: RGBAColor,
    pub(super) points: Vec<Point>,
    pub(super) upper: Vec<Point>,
}

impl Layer {
    pub(super) fn line(
        name: &'static str,
        colour: RGBColor,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        Self {
            name,
            colour: colour.into(),
            points: points.into_iter().collect(),
            upper: Vec::new(),
        }
    }
}

/// Keeps a page small. The last point always stays.
fn thinned(points: &[Point]) -> Vec<Point> {
    let mut kept: Vec<Point> =
        points.iter().rev().step_by(points.len().div_ceil(MOST_POINTS).max(1)).copied().collect();
    kept.reverse();
    kept
}

/// A stretch of the horizontal axis that is shaded from top to bottom, or a line if it has no width.
pub(super) struct Mark {
    pub(super) name: &'static str,
    pub(super) colour: RGBAColor,
    pub(super) span: Range<f64>,
}

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) x: Axis,
    pub(super) layers: Vec<Layer>,
    pub(super) marks: Vec<Mark>,
}

impl Chart {
    /// With a horizontal axis that counts.
    pub(super) fn counted(title: &str, layers: Vec<Layer>) -> Self {
        let x =
            Axis::around(layers.iter().flat_map(|layer| &layer.points).map(|point| point.0), 1.0);
        Self { title: title.to_owned(), x, layers, marks: Vec::new() }
    }

    fn draw(&self, area: &Area) -> Drawn {
        let y = Axis::around(
            self.layers
                .iter()
                .flat_map(|layer| layer.points.iter().chain(&layer.upper))
                .map(|point| point.1),
            0.0,
        );
        let widest = y.ticks.iter().map(|tick| tick.1.len()).max().unwrap_or(0) as u32;
        let mut builder = ChartBuilder::on(area);
        builder
            .margin(16)
            .margin_top(120)
            .margin_right(70)
            .x_label_area_size(48)
            .y_label_area_size(34 + 14 * widest);
        let mut plot = builder.build_cartesian_2d(self.x.clone(), y.clone())?;
        plot.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.09).stroke_width(2))
            .axis_style(GREY)
            .label_style((FONT, 28).into_font().color(&INK))
            .x_label_formatter(&|value| self.x.label_at(*value))
            .y_label_formatter(&|value| y.label_at(*value))
            .draw()?;
        for Mark { colour, span, .. } in &self.marks {
            let corners = [(span.start, y.range.start), (span.end, y.range.end)];
            if span.is_empty() {
                plot.draw_series([PathElement::new(corners, colour.stroke_width(2))])?;
            } else {
                plot.draw_series([Rectangle::new(corners, colour.filled())])?;
            }
        }
        for Layer { colour, points, upper, .. } in &self.layers {
            if !upper.is_empty() {
                let outline: Vec<Point> =
                    thinned(points).into_iter().chain(thinned(upper).into_iter().rev()).collect();
                plot.draw_series([Polygon::new(outline, colour.filled())])?;
                continue;
            }
            for run in
                thinned(points).split(|point| !point.1.is_finite()).filter(|run| !run.is_empty())
            {
                match run {
                    &[alone] => plot.draw_series([Circle::new(alone, 6, colour.filled())])?,
                    _ => plot.draw_series([PathElement::new(run, colour.stroke_width(3))])?,
                };
            }
        }
        self.draw_heading(area)
    }

    fn draw_heading(&self, area: &Area) -> Drawn {
        let text = |size: u32| {
            (FONT, size).into_font().color(&INK).pos(Pos::new(HPos::Left, VPos::Center))
        };
        area.draw_text(&shortened(&self.title), &text(36), (20, 28))?;
        // plotters' own legend is a box that would cover the data.
        let (mut left, mut top, mut named) = (20, 68, Vec::new());
        let layers = self.layers.iter().map(|own| {
            (own.name, own.colour, if own.upper.is_empty() { [16, 2] } else { [16, 10] })
        });
        let marks = self.marks.iter().map(|own| {
            (own.name, own.colour, if own.span.is_empty() { [1, 12] } else { [10, 12] })
        });
        for (name, colour, [half_width, half_height]) in layers.chain(marks) {
            if named.contains(&name) {
                continue;
            }
            let width = 2 * half_width + 36 + 12 * name.len() as i32;
            if left + width > SIZE.0 as i32 {
                (left, top) = (20, top + 32);
            }
            area.draw(&Rectangle::new(
                [(left, top - half_height), (left + 2 * half_width, top + half_height)],
                colour.filled(),
            ))?;
            area.draw_text(name, &text(28), (left + 2 * half_width + 10, top))?;
            left += width;
            named.push(name);
        }
        Ok(())
    }
}

/// Fit for one line of XML, by a rough width for each letter.
fn shortened(title: &str) -> String {
    let (mut width, mut kept) = (0.0, String::new());
    for letter in title.chars().map(|letter| {
        if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') { ' ' } else { letter }
    }) {
        width += match letter {
            '\u{1100}'.. | 'M' | 'W' | 'm' | 'w' => 1.8,
            _ if letter.is_uppercase() || !letter.is_ascii() => 1.3,
            _ => 1.0,
        };
        if width > LONGEST_TITLE as f64 {
            return kept + "…";
        }
        kept.push(letter);
    }
    kept
}

/// One picture of `charts`, two in a row.
pub(super) fn to_svg(charts: &[Chart]) -> Result<String> {
    let (columns, rows) = (charts.len().clamp(1, 2), charts.len().div_ceil(2).max(1));
    let (size, mut svg) = ((SIZE.0 * columns as u32, SIZE.1 * rows as u32), String::new());
    let draw = |root: Area| {
        root.fill(&WHITE)?;
        charts
            .iter()
            .zip(root.split_evenly((rows, columns)))
            .try_for_each(|(chart, area)| chart.draw(&area))?;
        root.present()
    };
    draw(SVGBackend::with_string(&mut svg, size).into_drawing_area())
        .map_err(|cause| error!(Compute, "cannot draw a chart: {cause}"))?;
    let sized =
        |divisor: u32| format!("width=\"{}\" height=\"{}\"", size.0 / divisor, size.1 / divisor);
    Ok(svg.replacen(&sized(1), &sized(2), 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_can_be_told_apart() {
        let labels = |low: f64, high: f64| {
            Axis::around([low, high, f64::NAN].into_iter(), 0.0)
                .ticks
                .into_iter()
                .map(|tick| tick.1)
                .collect::<Vec<_>>()
        };
        assert_eq!(labels(0.0, 1.0), ["0", "0.2", "0.4", "0.6", "0.8", "1.0"]);
        assert_eq!(labels(120e3, 131e3), ["120k", "122k", "124k", "126k", "128k", "130k"]);
        assert_eq!(labels(1e9, 1e9 + 5.0)[..2], ["1000000000", "1000000001"]);
        assert_eq!(labels(1e9, 1e9 + 3.0)[..2], ["1000000000.0", "1000000000.5"]);
        assert_eq!(labels(0.0, 0.0), ["-1.0", "-0.5", "0", "0.5", "1.0"]);
    }
}
