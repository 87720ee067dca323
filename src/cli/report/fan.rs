//! A series' recent history, with its forecasts as fans.

use deepar::{Forecast, Series};
use plotters::style::Color;

use super::chart::{Axis, BLUE, Chart, INK, Layer, ORANGE};
use crate::cli::failure::Result;

const MOST_TICKS: usize = 6;
/// The history that is shown, in horizons and at least.
const HORIZONS_OF_HISTORY: usize = 4;
const LEAST_HISTORY: usize = 48;

/// Ticks where a year, month, day, hour or minute begins: the coarsest that gives a few.
fn time_axis(series: &Series, first: usize, end: usize) -> Axis {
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

/// `forecasts` are of `series`, in the order of their origins.
pub(super) fn chart(title: String, series: &Series, forecasts: &[Forecast]) -> Result<Chart> {
    let (values, horizon) =
        (series.values(), forecasts.first().map_or(1, |first| first.times().len()));
    let origin = forecasts.first().map_or(values.len(), Forecast::origin);
    let first = origin.saturating_sub(LEAST_HISTORY.max(HORIZONS_OF_HISTORY * horizon));
    let end = forecasts.last().map_or(origin, |last| last.origin() + horizon);
    let observed = |from: usize, to: usize| {
        (from..to.min(values.len())).map(|position| (position as f64, values[position]))
    };

    let mut layers = vec![Layer::line("history", INK, observed(first, origin))];
    for forecast in forecasts {
        // Each fan opens from the last value that it saw.
        let anchor =
            observed(forecast.origin() - 1, forecast.origin()).filter(|point| !point.1.is_nan());
        let quantile = |level: f64| {
            let ahead = (forecast.origin()..)
                .map(|position| position as f64)
                .zip(forecast.quantile(level)?);
            Ok::<_, deepar::Error>(anchor.clone().chain(ahead).collect())
        };
        for (name, share, opacity) in [("90%", 0.9, 0.16), ("50%", 0.5, 0.3)] {
            layers.push(Layer {
                name,
                colour: BLUE.mix(opacity),
                points: quantile(0.5 - share / 2.0)?,
                upper: quantile(0.5 + share / 2.0)?,
            });
        }
        layers.push(Layer::line("median", BLUE, quantile(0.5)?));
    }
    if origin < values.len() {
        layers.push(Layer::line("actual", ORANGE, observed(origin - 1, end)));
    }
    Ok(Chart { title, x: time_axis(series, first, end), layers })
}
