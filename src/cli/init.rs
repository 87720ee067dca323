//! `deepar init`.

use std::path::{Path, PathBuf};

use deepar::{DataConfig, ModelConfig, Panel, SpareColumn, files};
use serde_json::{Value, json};

use super::args::InitArgs;
use super::console::{self, Summary};
use super::failure::{Failure, Result};
use super::inspect;

const EXAMPLE: &str = include_str!("../../datasets/us_employment.csv");
const EXAMPLE_NAME: &str = "us_employment.csv";
const EXAMPLE_CREDIT: &str =
    "# Thousands of jobs, from the US Bureau of Labor Statistics' Current Employment Statistics.\n";

/// The `[data]` keys in the order that they are written, each with an example and a remark. Those
/// with no example are offered with the file's own columns.
const DATA_KEYS: [(&str, &str, &str); 26] = [
    ("item_id", "\"store\"", "the columns that name a series"),
    ("timestamp", "\"date\"", "the columns that give the time"),
    ("target", "\"sales\"", "what to forecast; several columns make a series each"),
    ("freq", "\"D\"", "the distance between steps"),
    ("timezone", "\"Europe/Berlin\"", "of local times"),
    ("date_format", "\"%d/%m/%Y\"", "absent: inferred from the whole column"),
    ("missing_values", "[\"-200\"]", "beside the usual spellings"),
    ("gaps", "\"zero\"", "what a step with no row is: \"missing\" or \"zero\""),
    ("end", "\"panel\"", "where series end: \"series\", \"panel\" or \"observed\""),
    ("duplicates", "\"sum\"", "\"error\", \"sum\", \"mean\", \"last\" or \"count\""),
    ("bad_rows", "\"skip\"", "\"error\" or \"skip\""),
    ("static_cat", "", "categories that never change within a series"),
    ("static_real", "", "numbers that never change within a series"),
    ("dynamic_cat", "", "categories that are known over the horizon"),
    ("dynamic_real", "", "numbers that are known over the horizon"),
    ("past_cat", "", "categories that are known only up to the forecast"),
    ("past_real", "", "numbers that are known only up to the forecast"),
    ("available", "\"open\"", "a column that is 0 in closures and stock-outs"),
    ("holidays", "\"DE-BY\"", "a country or region, or a column of them"),
    ("events", "\"events.csv\"", "a table with the columns name and date"),
    ("fill", "{ price = 0 }", "what a blank covariate means"),
    ("separator", "\";\"", "absent: detected"),
    ("decimal", "\",\"", "absent: detected"),
    ("encoding", "\"shift_jis\"", "absent: detected"),
    ("header_row", "1", "as a spreadsheet numbers rows; absent: detected"),
    ("sheet", "\"Sales\"", "of a workbook"),
];

pub(super) fn init(args: &InitArgs) -> Result<()> {
    let config = args.sources.to_config()?;
    let (output, example) = (&args.output, args.output.with_file_name(EXAMPLE_NAME));
    if args.example && std::fs::read(&example).ok().as_deref() != Some(EXAMPLE.as_bytes()) {
        create(&example, EXAMPLE)?;
    }
    let data = if args.example { &example } else { config.data_path()? };
    let panel = Panel::read_with_threads(data, &config.data, config.trainer.threads)?;
    let horizon = config.model().map_or_else(|_| horizon_for(&panel), |own| own.prediction_length);
    let credit = if args.example { EXAMPLE_CREDIT } else { "" };
    // A pipe can't be read twice.
    let spare =
        if data.is_file() || data.is_dir() { panel.spare_columns(data) } else { Ok(Vec::new()) };
    let spare = spare.unwrap_or_else(|error| {
        args.sources.console.note(format!("no covariates are offered, because {error}"));
        Vec::new()
    });
    let text =
        credit.to_owned() + &render(&panel, &spare, &relative_to_config(data, output), horizon);
    if output == Path::new("-") {
        return console::to_stdout(&text);
    }

    create(output, &(text + "\n"))?;
    let place = output.display();
    args.sources.console.warn_all(&panel.reading().warnings);
    let mut summary = Summary::default();
    summary.lines.push(format!("wrote {place}; look it over, then run"));
    summary.lines.push(format!("deepar forecast --config {}", console::for_shell(output)));
    summary.add(json!({"config": output.to_string_lossy()}));
    args.sources.console.result(&summary)
}

fn create(path: &Path, text: &str) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Failure::input(format!(
            "{} exists already, and is left alone; name another place with --output",
            path.display()
        )));
    }
    files::check_writable(path)?;
    Ok(files::write(path, text.as_bytes())?)
}

/// A tenth of the longest series, up to 12 steps: only the user knows what they plan for.
fn horizon_for(panel: &Panel) -> usize {
    let longest = panel.series().iter().map(|series| series.values().len()).max().unwrap_or(0);
    (longest / 10).clamp(1, 12)
}

fn relative_to_config(data: &Path, config: &Path) -> PathBuf {
    let folder = config.parent().unwrap_or(Path::new(""));
    if folder.as_os_str().is_empty() || data == Path::new("-") {
        return data.to_owned();
    }
    let data = files::resolved(data);
    data.strip_prefix(files::resolved(folder)).unwrap_or(&data).to_owned()
}

fn to_toml(value: &Value) -> String {
    let only = value.as_array().filter(|items| items.len() == 1).map_or(value, |items| &items[0]);
    toml::Value::try_from(only).map(|value| value.to_string()).unwrap_or_default()
}

fn render(panel: &Panel, spare: &[SpareColumn], data: &Path, horizon: usize) -> String {
    let setting = |assignment: String, remark: &str| format!("{assignment:<32} # {remark}");
    let comment = |line: &str| format!("#   {}", line.replace(char::is_control, " "));
    let mut lines = vec!["# The data was understood like this:".to_owned()];
    lines.extend(panel.overview().into_iter().map(|line| comment(&inspect::aligned(line))));

    lines.push(format!("\n[data]\npath = {}", to_toml(&data.to_string_lossy().into())));
    let (found, defaults) = (json!(panel.reading().config), json!(DataConfig::default()));
    for (key, example, remark) in DATA_KEYS {
        let is_set = found[key] != defaults[key] && (key == "item_id" || found[key] != json!([]));
        if is_set {
            lines.push(setting(format!("{key} = {}", to_toml(&found[key])), remark));
        } else if !example.is_empty() {
            lines.push(setting(format!("# {key} = {example}"), remark));
        }
        let offered =
            spare.iter().filter(|column| column.key == key).map(|column| json!(column.name));
        let offered: Vec<Value> = offered.collect();
        if !offered.is_empty() {
            // JSON's escapes keep a name on one line, and are TOML's too.
            let all = [found[key].as_array().cloned().unwrap_or_default(), offered].concat();
            lines.push(setting(format!("# {key} = {}", json!(all)), remark));
        }
    }
    let ModelConfig { hidden_size, .. } = ModelConfig::default();
    lines.extend([
        "\n[model]".to_owned(),
        setting(format!("prediction_length = {horizon}"), "the steps to forecast"),
        setting(format!("# hidden_size = {hidden_size}"), "the units in each layer"),
        "\n[trainer]".to_owned(),
        setting("ctx = \"auto\"".to_owned(), "or \"cpu\", \"gpu\""),
        "\n[predict]".to_owned(),
        "quantiles = [0.1, 0.5, 0.9]".to_owned(),
        "\n[output]".to_owned(),
        setting("model = \"model\"".to_owned(), "a folder, beside this file"),
        setting("forecast = \"forecast.csv\"".to_owned(), ".csv, .parquet or .jsonl"),
        setting("report = \"report.html\"".to_owned(), "charts, to open in a browser"),
    ]);
    lines.join("\n")
}
