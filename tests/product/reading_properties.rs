//! A panel reads back equal however it is written, and no bytes make a reader panic.

use std::io::Write;

use deepar::{Panel, Series};
use jiff::ToSpan;
use jiff::civil::DateTime;
use polars::prelude::{self as pl, SerWriter};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::reading::{read, shown};

const IDS: [&str; 3] = ["007", "Café, \"Süd\"; 2", "7"];
const FREQS: [&str; 5] = ["15min", "h", "D", "W-WED", "MS"];

#[derive(Clone, Debug)]
struct Truth {
    freq: &'static str,
    first_day: i64,
    /// For each id. The first and last are observed.
    values: Vec<Vec<Option<f64>>>,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Text { separator: u8, line_end: &'static str, date: &'static str, encoding: usize, wide: bool },
    Records,
    RecordsInParquet,
    JsonRows,
    Parquet,
    Arrow,
    Workbook,
}

impl Truth {
    fn time(&self, step: usize) -> DateTime {
        let (start, step) = (jiff::civil::date(1995, 3, 1).at(0, 0, 0, 0), step as i64);
        match self.freq {
            "15min" => start + self.first_day.days() + (15 * step).minutes(),
            "h" => start + self.first_day.days() + step.hours(),
            "D" => start + (self.first_day + step).days(),
            "W-WED" => start + (self.first_day / 7 + step).weeks(),
            _ => start + (self.first_day / 31 + step).months(),
        }
    }

    fn panel(&self) -> Panel {
        let series = |(id, values): (&str, &Vec<Option<f64>>)| {
            let values = values.iter().map(|value| value.unwrap_or(f64::NAN)).collect();
            let start = self.time(0).to_string().parse().unwrap();
            Series::new(self.freq.parse().unwrap(), start, values).unwrap().with_item_id(id)
        };
        Panel::new(IDS.into_iter().zip(&self.values).map(series).collect()).unwrap()
    }

    fn rows(&self) -> impl Iterator<Item = (&'static str, DateTime, Option<f64>)> {
        IDS.into_iter().zip(&self.values).flat_map(move |(id, values)| {
            values.iter().enumerate().map(move |(step, &value)| (id, self.time(step), value))
        })
    }

    fn text(&self, separator: u8, date: &str, wide: bool) -> String {
        let clock = if self.time(0).date() == self.time(1).date() { " %H:%M" } else { "" };
        let time = |time: DateTime| time.strftime(&format!("{date}{clock}")).to_string();
        let mark = if separator == b';' { "," } else { "." };
        let number = |value: Option<f64>| {
            value.map_or("NA".into(), |value| format!("{value:.2}").replace('.', mark))
        };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        if wide {
            writer.write_record(["date"].iter().chain(&IDS[..self.values.len()])).unwrap();
            for step in (0..self.values[0].len()).rev() {
                let values = self.values.iter().map(|values| number(values[step]));
                writer.write_record([time(self.time(step))].into_iter().chain(values)).unwrap();
            }
        } else {
            writer.write_record(["unique_id", "ds", "y"]).unwrap();
            for (id, at, value) in self.rows() {
                writer.write_record([id.into(), time(at), number(value)]).unwrap();
            }
        }
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }

    fn frame(&self) -> pl::DataFrame {
        let milliseconds = |time: DateTime| time.in_tz("UTC").unwrap().timestamp().as_millisecond();
        let mut frame = polars::df!(
            "item_id" => self.rows().map(|row| row.0).collect::<Vec<_>>(),
            "timestamp" => self.rows().map(|row| milliseconds(row.1)).collect::<Vec<_>>(),
            "target" => self.rows().map(|row| row.2).collect::<Vec<_>>(),
        )
        .unwrap();
        let datetime = pl::DataType::Datetime(pl::TimeUnit::Milliseconds, None);
        frame.try_apply("timestamp", |column| column.cast(&datetime)).unwrap();
        frame
    }

    fn workbook(&self) -> Vec<u8> {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let style = rust_xlsxwriter::Format::new().set_num_format("dd/mm/yyyy hh:mm");
        let sheet = workbook.add_worksheet();
        sheet.write(0, 0, "Weekly report").unwrap();
        sheet.write_row(2, 1, ["item_id", "timestamp", "target"]).unwrap();
        for (row, (id, time, value)) in (3..).zip(self.rows()) {
            let time = rust_xlsxwriter::ExcelDateTime::parse_from_str(&time.to_string()).unwrap();
            sheet.write(row, 1, id).unwrap().write_with_format(row, 2, &time, &style).unwrap();
            sheet.write(row, 3, value).unwrap();
        }
        workbook.save_to_buffer().unwrap()
    }

    fn bytes(&self, format: Format) -> Vec<u8> {
        let lines = |rows: Vec<serde_json::Value>| {
            rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()
        };
        let (mut bytes, start) = (Vec::new(), self.time(0).to_string());
        match format {
            Format::Text { separator, line_end, date, encoding, wide } => {
                let text = self.text(separator, date, wide).replace('\n', line_end);
                return match encoding {
                    0 => text.into(),
                    1 => format!("\u{feff}{text}").into(),
                    2 => format!("\u{feff}{text}")
                        .encode_utf16()
                        .flat_map(u16::to_le_bytes)
                        .collect(),
                    _ => encoding_rs::WINDOWS_1252.encode(&text).0.into(),
                };
            }
            Format::Records => {
                let record =
                    |(id, values)| json!({"item_id": id, "start": start, "target": values});
                return lines(IDS.iter().zip(&self.values).map(record).collect());
            }
            Format::JsonRows => {
                let row = |(id, time, value): (_, DateTime, _)| json!({"unique_id": id, "ds": time.to_string(), "y": value});
                return lines(self.rows().map(row).collect());
            }
            Format::RecordsInParquet => {
                let targets: Vec<pl::Series> =
                    self.values.iter().map(|values| values.iter().copied().collect()).collect();
                let starts = vec![start; targets.len()];
                let mut frame = polars::df!("item_id" => &IDS[..targets.len()], "start" => starts, "target" => targets).unwrap();
                pl::ParquetWriter::new(&mut bytes).finish(&mut frame).unwrap();
            }
            Format::Parquet => {
                pl::ParquetWriter::new(&mut bytes).finish(&mut self.frame()).unwrap();
            }
            Format::Arrow => pl::IpcWriter::new(&mut bytes).finish(&mut self.frame()).unwrap(),
            Format::Workbook => return self.workbook(),
        }
        bytes
    }
}

fn truths() -> impl Strategy<Value = Truth> {
    let value =
        prop::option::weighted(0.9, (-500_000..500_000).prop_map(|cents| f64::from(cents) / 100.0));
    let values = (30usize..50).prop_flat_map(move |length| {
        prop::collection::vec(prop::collection::vec(value.clone(), length), 1..=3)
    });
    (prop::sample::select(&FREQS[..]), 0i64..11_000, values).prop_map(
        |(freq, first_day, mut values)| {
            for values in &mut values {
                values[0] = Some(1.5);
                values.push(Some(2.5));
            }
            Truth { freq, first_day, values }
        },
    )
}

fn formats() -> impl Strategy<Value = Format> {
    let dates = &["%Y-%m-%d", "%d.%m.%Y", "%-d %b %Y", "%B %-d, %Y", "%Y/%m/%d"][..];
    let text = (
        prop::sample::select(&b",;\t|"[..]),
        prop::sample::select(&["\n", "\r\n", "\r"][..]),
        prop::sample::select(dates),
        0usize..4,
        any::<bool>(),
    );
    let others = vec![
        Format::Records,
        Format::RecordsInParquet,
        Format::JsonRows,
        Format::Parquet,
        Format::Arrow,
        Format::Workbook,
    ];
    prop_oneof![
        text.prop_map(|(separator, line_end, date, encoding, wide)| Format::Text {
            separator,
            line_end,
            date,
            encoding,
            wide
        }),
        prop::sample::select(others),
    ]
}

fn settings(truth: &Truth, format: Format) -> serde_json::Value {
    let are_records = matches!(format, Format::Records | Format::RecordsInParquet);
    json!({"freq": are_records.then_some(truth.freq)})
}

proptest! {
    #![proptest_config(Config {
        cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Config::default()
    })]

    #[test]
    fn a_panel_reads_back_equal(truth in truths(), format in formats(), packed: bool) {
        let mut bytes = truth.bytes(format);
        if packed {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&bytes).unwrap();
            bytes = encoder.finish().unwrap();
        }
        prop_assert_eq!(shown(&read(bytes, settings(&truth, format))?), shown(&truth.panel()));
    }

    #[test]
    fn damaged_bytes_give_a_panel_or_an_error_that_names_the_file(
        truth in truths(),
        format in formats(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut bytes = truth.bytes(format);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        match read(bytes, settings(&truth, format)) {
            Ok(panel) => prop_assert!(panel.series().iter().flat_map(Series::values).all(|value| !value.is_infinite())),
            Err(error) => prop_assert!(error.to_string().contains("data.csv"), "{}", error),
        }
    }
}
