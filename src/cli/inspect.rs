//! `deepar inspect`.

use deepar::{Ctx, Panel, Predictor, Provenance, Series};
use serde_json::{Value, json};

use super::args::Sources;
use super::console::{self, Summary};
use super::failure::Result;
use super::input;

const SERIES_SHOWN: usize = 10;

/// With both a model and data, it shows the data as that model reads it.
pub(super) fn inspect(args: &Sources) -> Result<()> {
    let config = args.to_config()?;
    let summary = match (&args.model, &args.data) {
        (Some(folder), None) => of_model(&Predictor::load(folder, Ctx::Cpu)?),
        (folder, _) => {
            let data = input::data_as_read_by(folder.as_deref(), &config)?;
            of_data(&Panel::read_with_threads(config.data_path()?, &data, config.trainer.threads)?)
        }
    };
    args.console.result(&summary)
}

pub(super) fn aligned((label, text): (&str, String)) -> String {
    format!("{label:<19}{text}")
}

fn last_value(series: &Series) -> Option<f64> {
    series.values().iter().copied().rfind(|value| !value.is_nan())
}

fn of_data(panel: &Panel) -> Summary {
    let (reading, mut summary) = (panel.reading(), Summary::default());
    let id = |index: usize, series: &Series| series.item_id().unwrap_or_else(|| index.to_string());
    summary.lines = panel.overview().into_iter().map(aligned).collect();
    summary.lines.push(String::new());
    for (index, series) in panel.series().iter().enumerate().take(SERIES_SHOWN) {
        summary.lines.push(format!(
            "{:?}: {} steps from {} to {}, last value {}",
            id(index, series),
            series.values().len(),
            series.first_time(),
            series.last_time(),
            last_value(series).map_or("none".to_owned(), |value| value.to_string())
        ));
    }
    if panel.series().len() > SERIES_SHOWN {
        summary
            .lines
            .push(format!("and {} more; --json lists all", panel.series().len() - SERIES_SHOWN));
    }

    let describe = |(index, series): (usize, &Series)| {
        json!({
            "item_id": id(index, series),
            "first": series.first_time().to_string(),
            "last": series.last_time().to_string(),
            "length": series.values().len(),
            "last_value": last_value(series),
        })
    };
    summary.add(json!({
        "num_series": panel.series().len(),
        "freq": panel.freq(),
        "first": panel.first_time().to_string(),
        "last": panel.last_time().to_string(),
        "missing": input::count_values(panel, f64::is_nan),
        "zeros": input::count_values(panel, |value| value == 0.0),
        "gaps": reading.gaps,
        "duplicates": reading.duplicates,
        "skipped_rows": reading.skipped_rows,
        "columns": reading.roles().into_iter().collect::<Value>(),
        "unused_columns": reading.unused_columns,
        "notes": reading.notes,
        "warnings": Vec::from_iter(reading.warnings.iter().map(ToString::to_string)),
        "series": panel.series().iter().enumerate().map(describe).collect::<Value>(),
    }));
    summary
}

/// The lines on a model's members and on how far it goes by each input.
pub(super) fn trusted(predictor: &Predictor) -> impl Iterator<Item = String> {
    let members = Vec::from_iter(predictor.members().iter().map(ToString::to_string)).join(", ");
    let trust = |(name, trust)| format!("the trust in {name:?} is {trust:.2}");
    [format!("members: {members}")].into_iter().chain(predictor.trust().into_iter().map(trust))
}

pub(super) fn of_model(predictor: &Predictor) -> Summary {
    let mut summary = Summary::default();
    let (data, model) = (json!(predictor.data_config()), json!(predictor.config()));
    summary.lines.extend(predictor.settings().iter().map(|setting| setting.join(" = ")));
    summary.lines.push(match predictor.provenance() {
        Some(Provenance { trained_at, series, first, last, .. }) => {
            format!(
                "model {} was trained on {trained_at}, with {series} series from {first} to {last}",
                predictor.id()
            )
        }
        None => {
            format!("model {} doesn't say when it was trained, or on what span", predictor.id())
        }
    });
    summary.lines.extend(predictor.stages());
    summary.lines.extend(trusted(predictor));
    summary.lines.extend([
        format!("inputs beside the lags: {}", console::names(&predictor.features())),
        format!("a forecast reads a series' last {} steps", predictor.history_length()),
    ]);
    summary.add(json!({
        "freq": data["freq"],
        "prediction_length": model["prediction_length"],
        "lags": model["lags"],
        "features": predictor.features(),
        "stages": predictor.stages(),
        "members": predictor.members(),
        "trust": predictor.trust(),
        "history_length": predictor.history_length(),
        "data": data,
        "model": model,
        "id": predictor.id(),
        "provenance": predictor.provenance(),
    }));
    summary
}
