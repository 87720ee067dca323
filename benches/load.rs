//! Times reading 10 million rows of long CSV beside polars' own read: `cargo bench --bench load`.
//! Words after `--` choose the files whose descriptions have one of them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use deepar::{DataConfig, Panel};
use jiff::ToSpan;
use jiff::civil::{DateTime, Weekday};
use polars::prelude::{CsvParseOptions, CsvReadOptions, SerReader};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const ROWS: usize = 10_000_000;
const RUNS: usize = 5;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy)]
enum Order {
    BySeries,
    ByTime,
    Shuffled,
}

#[derive(Clone, Copy)]
struct Layout {
    description: &'static str,
    series: usize,
    order: Order,
    hours_apart: i64,
    keeps: fn(&DateTime) -> bool,
    time_format: &'static str,
    header: &'static str,
    /// From a series' number, a time and a value.
    line: fn(usize, &str, f64) -> String,
}

const PLAIN: Layout = Layout {
    description: "Series by series",
    series: 5000,
    order: Order::BySeries,
    hours_apart: 24,
    keeps: |_| true,
    time_format: "%F",
    header: "item_id,timestamp,target",
    line: |series, time, value| format!("item_{series:05},{time},{value}"),
};

const LAYOUTS: [Layout; 9] = [
    PLAIN,
    Layout { description: "Day by day", order: Order::ByTime, ..PLAIN },
    Layout { description: "Shuffled", order: Order::Shuffled, ..PLAIN },
    Layout {
        description: "100 long hourly series",
        series: 100,
        hours_apart: 1,
        time_format: "%F %T",
        ..PLAIN
    },
    Layout { description: "500,000 short series", series: 500_000, ..PLAIN },
    Layout {
        description: "Business days",
        keeps: |time| !matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday),
        ..PLAIN
    },
    Layout {
        description: "Quoted cells and CRLF",
        line: |series, time, value| format!("\"item_{series:05}\",\"{time}\",{value}\r"),
        ..PLAIN
    },
    Layout {
        description: "Two id columns to detect",
        header: "store,sku,date,sales",
        line: |series, time, value| {
            format!("S{:02},{},{time},{value}", series / 100, 1000 + series % 100)
        },
        ..PLAIN
    },
    Layout {
        description: "Day first, with decimal commas",
        time_format: "%d.%m.%Y",
        header: "item_id;timestamp;target",
        line: |series, time, value| {
            format!("item_{series:05};{time};{}", value.to_string().replace('.', ","))
        },
        ..PLAIN
    },
];

impl Layout {
    fn write(&self, path: &Path) -> Outcome<()> {
        let steps = ROWS / self.series;
        let times = jiff::civil::date(2019, 1, 1).at(0, 0, 0, 0).series(self.hours_apart.hours());
        let written = |time: DateTime| time.strftime(self.time_format).to_string();
        let times: Vec<String> = times.filter(self.keeps).take(steps).map(written).collect();
        let mut rows: Vec<usize> = (0..ROWS).collect();
        if let Order::Shuffled = self.order {
            rows.sort_by_cached_key(|row| xxh3_64_with_seed(&row.to_le_bytes(), 1));
        }
        let mut out = BufWriter::new(File::create(path)?);
        writeln!(out, "{}", self.header)?;
        for row in rows {
            let (series, step) = match self.order {
                Order::ByTime => (row % self.series, row / self.series),
                Order::BySeries | Order::Shuffled => (row / steps, row % steps),
            };
            let cents = xxh3_64(&row.to_le_bytes()) % 100_000;
            writeln!(out, "{}", (self.line)(series, &times[step], cents as f64 / 100.0))?;
        }
        Ok(out.into_inner()?.sync_all()?)
    }

    fn read_ourselves(&self, path: &Path) -> Outcome<usize> {
        let panel = Panel::read(path, &DataConfig::default())?;
        assert_eq!(panel.series().len(), self.series);
        Ok(panel.series().iter().map(|series| series.values().len()).sum())
    }

    fn read_by_polars(&self, path: &Path) -> Outcome<usize> {
        let mut parsing = CsvParseOptions::default();
        if self.header.contains(';') {
            parsing = parsing.with_separator(b';').with_decimal_comma(true);
        }
        let options = CsvReadOptions::default().with_parse_options(parsing);
        Ok(options.try_into_reader_with_file_path(Some(path.into()))?.finish()?.height())
    }
}

/// The median time of each reader. They take turns, so that a busy spell slows both.
fn seconds(layout: &Layout, path: &Path) -> Outcome<[f64; 2]> {
    let mut times = [[0.0; RUNS]; 2];
    for run in 0..RUNS {
        for (read, times) in [Layout::read_ourselves, Layout::read_by_polars].iter().zip(&mut times)
        {
            let started = Instant::now();
            assert_eq!(read(layout, path)?, ROWS);
            times[run] = started.elapsed().as_secs_f64();
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    }))
}

fn main() -> Outcome<()> {
    let words: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |layout: &&Layout| {
        words.is_empty() || words.iter().any(|word| layout.description.contains(word))
    };
    let file = tempfile::NamedTempFile::new()?;
    println!("| File | deepar | polars | Ratio |\n|---|---|---|---|");
    for layout in LAYOUTS.iter().filter(is_chosen) {
        layout.write(file.path())?;
        let [ours, polars] = seconds(layout, file.path())?;
        println!("| {} | {ours:.2} s | {polars:.2} s | {:.2} |", layout.description, ours / polars);
    }
    Ok(())
}
