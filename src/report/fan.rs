//! A series' recent history, with its forecasts as fans.

use plotters::style::Color;

use super::chart::{Axis, BLUE, Chart, GREEN, GREY, INK, Layer, Mark, ORANGE};
use crate::error::{Error, Result};
use crate::forecast::Forecast;
use crate::panel::{Panel, Series};
use crate::predict::Predictor;
use crate::time::{Unit, WEEK};

/// With this share of zeros, the median says little, and the mean is drawn in its place.
const SPARSE: f64 = 0.3;
const MOST_TICKS: usize = 6;
/// The history that is shown, in horizons and at least.
const HORIZONS_OF_HISTORY: usize = 4;
const LEAST_HISTORY: usize = 48;

/// Ticks where a year, month, day, hour or minute begins: the coarsest that gives a few.
pub(super) fn time_axis(series: &Series, first: usize, end: usize) -> Axis {
    let times: Vec<String> =
        (first..end).map(|position| series.time_at(position).to_string()).collect();
    let begins = |length: usize| -> Vec<usize> {
        (1..times.len())
            .filter(|&at| times[at].get(..length) != times[at - 1].get(..length))
            .collect()
    };
    let is_date = times[0].get(4..5) == Some("-");
    let (length, places) = [4, 7, 10, 13, 16]
        .into_iter()
        .map(|length| (length, begins(length)))
        .find(|(_, places)| is_date && places.len() >= 3)
        .unwrap_or((usize::MAX, (0..times.len()).collect()));
    let label = |time: &str| match length {
        13 | 16 => time[5..16].replace('T', " "),
        _ if length < time.len() => time[..length].to_owned(),
        _ => time.get(11..19).filter(|_| is_date).unwrap_or(time).to_owned(),
    };
    let most = if length <= 7 { MOST_TICKS + 1 } else { MOST_TICKS - 1 };
    let kept = places.iter().step_by(places.len().div_ceil(most));
    Axis {
        range: first as f64..(end - 1).max(first + 1) as f64,
        ticks: kept.map(|&at| ((first + at) as f64, label(&times[at]))).collect(),
    }
}

pub(super) struct Fan<'a> {
    pub(super) series: &'a Series,
    /// The series itself, or one of its group, whose holidays and events are marked.
    pub(super) marked_by: &'a Series,
    pub(super) predictor: &'a Predictor,
    pub(super) panel: &'a Panel,
}

impl Fan<'_> {
    /// `forecasts` are in the order of their origins.
    pub(super) fn chart(&self, title: String, forecasts: &[Forecast]) -> Result<Chart> {
        let (values, horizon) =
            (self.series.values(), forecasts.first().map_or(1, |first| first.times().len()));
        let origin = forecasts.first().map_or(values.len(), Forecast::origin);
        let horizons = if forecasts.len() > 1 { 1 } else { HORIZONS_OF_HISTORY };
        let first = origin.saturating_sub(LEAST_HISTORY.max(horizons * horizon));
        let end = forecasts.last().map_or(origin, |last| last.origin() + horizon);
        let observed = |from: usize, to: usize| {
            (from..to.min(values.len())).map(|position| (position as f64, values[position]))
        };
        let is_sparse = observed(first, origin).filter(|point| point.1 == 0.0).count() as f64
            > SPARSE * (origin - first) as f64;

        // The truth is drawn first and faintly, so that the bands show through it.
        let mut layers = vec![Layer::line("history", INK, observed(first, origin))];
        if origin < values.len() {
            layers.push(Layer {
                colour: ORANGE.mix(0.7),
                ..Layer::line("actual", ORANGE, observed(origin - 1, end))
            });
        }
        let mut marks = self.marks(first, end);
        for forecast in forecasts {
            // Each fan opens from the last value that it saw.
            let last_seen = forecast.origin() - 1;
            let anchor = observed(last_seen, last_seen + 1).filter(|point| !point.1.is_nan());
            let path = |values: Vec<f64>| {
                anchor
                    .clone()
                    .chain((forecast.origin()..).map(|position| position as f64).zip(values))
                    .collect()
            };
            let quantile = |level: f64| Ok::<_, Error>(path(forecast.quantile(level)?));
            for (name, share, opacity) in [("90%", 0.9, 0.18), ("50%", 0.5, 0.3)] {
                let (points, upper) = (quantile(0.5 - share / 2.0)?, quantile(0.5 + share / 2.0)?);
                layers.push(Layer { name, colour: BLUE.mix(opacity), points, upper });
            }
            layers.push(if is_sparse {
                Layer::line("mean", BLUE, path(forecast.mean()))
            } else {
                Layer::line("median", BLUE, quantile(0.5)?)
            });
            marks.push(Mark {
                name: "origin",
                colour: INK.mix(0.45),
                span: last_seen as f64..last_seen as f64,
            });
        }
        Ok(Chart { title, x: time_axis(self.series, first, end), layers, marks })
    }

    /// The holidays, events and closures from position `first` up to `end`.
    fn marks(&self, first: usize, end: usize) -> Vec<Mark> {
        let (model, timeline, mut days) =
            (&self.predictor.model.metadata, &self.series.timeline, Vec::new());
        // Nearly every month has a holiday.
        if timeline.freq.unit != Unit::Step && timeline.freq.seconds() <= Some(WEEK as f64) {
            let marked = Series { timeline: timeline.clone(), ..self.marked_by.clone() };
            model
                .view(self.panel, &marked, end, 0)
                .since(first)
                .visit_events(|_, event| days.push(event.day));
        }
        let has_event = |position: usize| {
            let (day, next) = (timeline.day(position as i64), timeline.day(position as i64 + 1));
            days.iter().any(|own| (day..next.max(day + 1)).contains(own))
        };
        let view = model.view(self.panel, self.marked_by, end, 0);
        let is_alone = std::ptr::eq(self.series, self.marked_by) || self.panel.series().len() == 1;
        let is_closed = |position: usize| is_alone && !view.is_available(position);
        let (positions, mut marks) = (Vec::from_iter(first..end), Vec::new());
        let kinds: [(_, _, &dyn Fn(usize) -> bool); 2] = [
            ("holiday or event", GREEN.mix(0.2), &has_event),
            ("closed", GREY.mix(0.3), &is_closed),
        ];
        for (name, colour, applies) in kinds {
            let runs =
                positions.split(|&position| !applies(position)).filter(|run| !run.is_empty());
            let span = |run: &[usize]| {
                (run[0] as f64 - 0.5).max(first as f64)
                    ..(run[run.len() - 1] as f64 + 0.5).min((end - 1) as f64)
            };
            marks.extend(runs.map(|run| Mark { name, colour, span: span(run) }));
        }
        marks
    }
}
