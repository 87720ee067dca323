//! `deepar inspect`.

use deepar::{Ctx, Panel, Predictor, Series};
use serde_json::{Value, json};

use super::args::Sources;
use super::config::Config;
use super::console::{self, Summary};
use super::failure::Result;
use super::input;

const SERIES_SHOWN: usize = 10;

/// With both a model and data, it shows the data as that model reads it.
pub(super) fn inspect(args: &Sources) -> Result<()> {
    let config = Config::of_sources(args)?;
    let predictor = args.model.as_ref().map(|folder| Predictor::load(folder, Ctx::Cpu));
    let read = |path, data: &_| Panel::read_with_threads(path, data, config.trainer.threads);
    let summary = match (predictor.transpose()?, &args.data) {
        (Some(predictor), None) => of_model(&predictor),
        (Some(predictor), Some(path)) => {
            of_data(&read(path.as_path(), &config.data_for(&predictor)?)?)
        }
        (None, _) => of_data(&read(config.data_path()?, &config.data)?),
    };
    args.console.result(&summary)
}

pub(super) fn aligned((label, text): (&str, String)) -> String {
    format!("{label:<19}{text}")
}

/// The name and the value of each key of a table that says something.
pub(super) fn settings(table: &str, keys: &Value) -> Vec<[String; 2]> {
    let says_something = |key: &str, value: &Value| {
        ![json!(null), json!([]), json!({})].contains(value) && !["ctx", "threads"].contains(&key)
    };
    let set =
        keys.as_object().into_iter().flatten().filter(|(key, value)| says_something(key, value));
    set.map(|(key, value)| [format!("{table}.{key}"), value.to_string()]).collect()
}

fn last_value(series: &Series) -> Option<f64> {
    series.values().iter().copied().rfind(|value| !value.is_nan())
}

/// All that was understood, but for the single series.
pub(super) fn overview(panel: &Panel) -> Vec<(&'static str, String)> {
    fn line(label: &'static str, text: impl ToString) -> (&'static str, String) {
        (label, text.to_string())
    }
    let reading = panel.reading();
    let mut lengths: Vec<usize> = panel.series().iter().map(|one| one.values().len()).collect();
    lengths.sort_unstable();
    let [shortest, median, longest] =
        [0, lengths.len() / 2, lengths.len() - 1].map(|at| lengths[at]);
    let mut columns = input::roles(reading);
    columns.extend(Some(("unused", &*reading.unused_columns)).filter(|(_, all)| !all.is_empty()));

    let mut lines: Vec<_> =
        columns.into_iter().map(|(role, columns)| line(role, console::names(columns))).collect();
    lines.extend([
        line("frequency", panel.freq()),
        line("span", format!("{} to {}", panel.first_time(), panel.last_time())),
        line("series", lengths.len()),
        line("lengths", format!("{shortest} to {longest} steps, with a median of {median}")),
        line("missing values", input::count_values(panel, f64::is_nan)),
        line("gaps", format!("{} steps had no row", reading.gaps)),
        line("duplicates", format!("{} rows were merged", reading.duplicates)),
        line("zeros", input::count_values(panel, |value| value == 0.0)),
        line("skipped rows", reading.skipped_rows),
    ]);
    lines.extend(reading.notes.iter().map(|note| line("note", note)));
    lines.extend(reading.warnings.iter().map(|warning| line("warning", warning)));
    lines
}

fn of_data(panel: &Panel) -> Summary {
    let (reading, mut summary) = (panel.reading(), Summary::default());
    let id = |index: usize, series: &Series| series.item_id().unwrap_or_else(|| index.to_string());
    summary.lines = overview(panel).into_iter().map(aligned).collect();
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
        "columns": input::roles(reading).into_iter().collect::<Value>(),
        "unused_columns": reading.unused_columns,
        "notes": reading.notes,
        "warnings": reading.warnings,
        "series": panel.series().iter().enumerate().map(describe).collect::<Value>(),
    }));
    summary
}

pub(super) fn of_model(predictor: &Predictor) -> Summary {
    let mut summary = Summary::default();
    let (data, model) = (json!(predictor.data_config()), json!(predictor.config()));
    let trainer = json!(predictor.trainer_config());
    for (table, keys) in [("data", &data), ("model", &model), ("trainer", &trainer)] {
        summary.lines.extend(settings(table, keys).iter().map(|setting| setting.join(" = ")));
    }
    summary.lines.extend([
        format!("inputs beside the lags: {}", console::names(&predictor.features())),
        format!("a forecast reads a series' last {} steps", predictor.history_length()),
    ]);
    summary.add(json!({
        "freq": data["freq"],
        "prediction_length": model["prediction_length"],
        "lags": model["lags"],
        "features": predictor.features(),
        "history_length": predictor.history_length(),
        "data": data,
        "model": model,
    }));
    summary
}
