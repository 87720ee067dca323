//! Times reading 10 million rows of long CSV beside polars' own read: `cargo bench --bench load`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use deepar::{DataConfig, Panel};
use jiff::ToSpan;
use polars::prelude::{CsvParseOptions, CsvReadOptions, SerReader};

const SERIES: usize = 5000;
const STEPS: usize = 2000;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn write_rows(path: &Path, by_time: bool) -> Outcome<()> {
    let days = jiff::civil::date(2019, 1, 1).series(1.day()).take(STEPS);
    let dates: Vec<String> = days.map(|date| date.to_string()).collect();
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "item_id,timestamp,target")?;
    for row in 0..SERIES * STEPS {
        let (series, step) =
            if by_time { (row % SERIES, row / SERIES) } else { (row / STEPS, row % STEPS) };
        let cents = xxhash_rust::xxh3::xxh3_64(&row.to_le_bytes()) % 100_000;
        writeln!(out, "item_{series:05},{},{}", dates[step], cents as f64 / 100.0)?;
    }
    Ok(out.flush()?)
}

/// The median of five reads, each of which gives its number of rows.
fn seconds(read: impl Fn() -> Outcome<usize>) -> Outcome<f64> {
    let mut times = [0.0; 5];
    for time in &mut times {
        let started = Instant::now();
        assert_eq!(read()?, SERIES * STEPS);
        *time = started.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn main() -> Outcome<()> {
    let file = tempfile::NamedTempFile::new()?;
    println!(
        "| Rows | deepar | polars | Ratio | polars, parsing dates | Ratio |\n|---|---|---|---|---|---|"
    );
    for (order, by_time) in [("Series by series", false), ("Day by day", true)] {
        write_rows(file.path(), by_time)?;
        let polars = |dates: bool| {
            let options = CsvReadOptions::default()
                .with_parse_options(CsvParseOptions::default().with_try_parse_dates(dates));
            Ok(options.try_into_reader_with_file_path(Some(file.path().into()))?.finish()?.height())
        };
        let ours = seconds(|| {
            let panel = Panel::read(file.path(), &DataConfig::default())?;
            Ok(panel.series().iter().map(|series| series.values().len()).sum())
        })?;
        let [plain, dated] = [seconds(|| polars(false))?, seconds(|| polars(true))?];
        println!(
            "| {order} | {ours:.2} s | {plain:.2} s | {:.2} | {dated:.2} s | {:.2} |",
            ours / plain,
            ours / dated
        );
    }
    Ok(())
}
