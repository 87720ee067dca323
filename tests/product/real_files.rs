//! What people's files are like, beyond a clean table: each of these could be misread in silence.

use std::io::Write;

use deepar::{DataConfig, Panel};
use polars::prelude as pl;
use serde_json::json;

use crate::reading::{assert_reads, assert_refused, at_times, days, read, shown};
use crate::support::*;

fn warnings(panel: &Panel) -> String {
    panel.reading().warnings.join("\n")
}

#[test]
fn fiscal_periods_are_not_the_calendars() {
    let sales = at_times(&["2020-06-30", "2020-07-01", "2021-06-30", "2021-07-01"]);
    let summed = |freq| json!({"freq": freq, "duplicates": "sum"});
    assert_reads(&sales, summed("YE-JUN"), "YE-JUN | y 2020-06-30: 1 5 4");
    assert_reads(&sales, summed("YS-JUL"), "YS-JUL | y 2019-07-01: 1 5 4");
    assert_reads(&sales, summed("QE-JAN"), "QE-JAN | y 2020-07-31: 3 0 0 0 7");
    let fiscal = json!({"freq": "Q-MAR"});
    assert_reads(at_times(&["2021Q4", "2022Q1"]), fiscal.clone(), "Q-MAR | y 2021-01-01: 1 2");
    assert_reads(
        "year,quarter,y\n2021,4,1\n2022,1,2\n",
        fiscal.clone(),
        "Q-MAR | y 2021-01-01: 1 2",
    );
    assert_reads(r#"{"start": "2021Q4", "target": [1]}"#, fiscal, "Q-MAR |  2021-01-01: 1");
    let januaries =
        read(at_times(&["2020-01-01", "2021-01-01"]), json!({"freq": "Y-JUN"})).unwrap();
    assert_mentions(&warnings(&januaries), &["fiscal"]);
}

#[test]
fn a_small_m_is_not_taken_for_months_in_silence() {
    assert_mentions(&"15m".parse::<deepar::Freq>().unwrap_err().to_string(), &["15min"]);
    let record = r#"{"start": "2021-01-06 10:00", "target": [1, 2]}"#;
    assert_mentions(&warnings(&read(record, json!({"freq": "1m"})).unwrap()), &["\"1min\""]);
    assert_eq!(warnings(&read(record, json!({"freq": "1M"})).unwrap()), "");
}

#[test]
fn a_later_file_is_read_as_the_training_file_was() {
    let desk = Desk::new();
    let row = |index: usize| format!("{}\t1.2{index:02},5", day(index).strftime("%m/%d/%Y"));
    desk.write("train.tsv", days("date\tsales", row));
    desk.write("today.tsv", "date\tsales\n03/04/2024\t1.201\n03/05/2024\t1.202\n");
    desk.write("one_day.tsv", "date\tsales\n03/04/2024\t1.201\n");
    desk.write("abroad.csv", "date,sales\n30/04/2024,1201.5\n01/05/2024,1202.5\n");
    desk.ok(&format!("train --data train.tsv --prediction-length 2 {BRIEFLY}"));
    let last = |file: &str| {
        let series =
            desk.ok(&format!("inspect --model model --data {file} --json")).json()["series"][0]
                .take();
        (series["last"].as_str().unwrap().to_owned(), series["last_value"].as_f64().unwrap())
    };
    assert_eq!(last("today.tsv"), ("2024-03-05".to_owned(), 1202.0));
    assert_eq!(last("one_day.tsv"), ("2024-03-04".to_owned(), 1201.0));
    assert_eq!(last("abroad.csv"), ("2024-05-01".to_owned(), 1202.5));
}

#[test]
fn an_encoding_is_obeyed_or_guessed() {
    let text = |id: &str| format!("item_id,ds,y\n{id},2024-01-01,1\n{id},2024-01-02,2\n");
    let cases = [
        (encoding_rs::WINDOWS_1252, "Café"),
        (encoding_rs::WINDOWS_1252, "°C"),
        (encoding_rs::WINDOWS_1252, "£ Ærø"),
        (encoding_rs::SHIFT_JIS, "東京のお店と大阪のお店"),
    ];
    for (encoding, id) in cases {
        let (text, expected) = (text(id), format!("D | {id} 2024-01-01: 1 2"));
        let bytes = encoding.encode(&text).0;
        assert_reads(&bytes, json!({"encoding": encoding.name()}), &expected);
        assert_reads(&bytes, json!({}), &expected);
        assert_refused(&bytes, json!({"encoding": "utf-8"}), &["row 2", "data.encoding"]);
    }
    let mixed = [text("Café").as_bytes(), b"Caf\xe9,2024-01-03,3\n"].concat();
    assert_refused(mixed, json!({}), &["row 4", "UTF-8"]);
}

#[test]
fn a_stray_quote_never_merges_rows_in_silence() {
    let with_notes = |third: &str, sixth: &str| {
        days("date,y,note", |index| {
            format!(
                "{},1,{}",
                day(index),
                if index == 2 {
                    third
                } else if index == 5 {
                    sixth
                } else {
                    ""
                }
            )
        })
    };
    let inches = read(with_notes("5\" disk", "7\" disk"), json!({})).unwrap();
    assert_eq!((inches.reading().gaps, warnings(&inches)), (0, String::new()));
    assert_refused(with_notes("\"open", "\"closed\""), json!({}), &["row 4", "quote"]);
    assert_mentions(
        &warnings(&read(with_notes("\"open", "7\""), json!({})).unwrap()),
        &["row 4", "stray"],
    );
}

#[test]
fn a_first_row_is_never_lost() {
    for blanks in [",,", ",NA,NA", ",-,-"] {
        let text = format!("store,2024-01,2024-02\nnew{blanks}\nA,1,2\nB,3,4\nC,5,6\n");
        assert_mentions(
            &shown(&read(text, json!({})).unwrap()),
            &["| new 2024-01-01: NaN NaN | A"],
        );
    }
    let rest = "2024-01-02,2\n2024-01-03,3\n2024-01-04,4\n";
    assert_refused(format!("2024-13-01,1\n{rest}"), json!({}), &["row 1", "2024-13-01"]);
    assert_reads(
        "NA,NA\n1,2\n5,3\n2,9\n",
        json!({"target": "column_2"}),
        "step | column_2 1: NaN 2 3 9",
    );
    let units = assert_reads(format!("date,y\n,kWh\n{rest}"), json!({}), "D | y 2024-01-02: 2 3 4");
    assert_mentions(&units.reading().notes.join("\n"), &["units", "\"kWh\""]);
}

#[test]
fn a_header_may_have_several_rows_or_be_named() {
    let rows = "2024-01-01,1,5\n2024-01-02,2,6\n2024-01-03,3,7\n";
    let expected = |a: &str, b: &str| format!("D | {a} 2024-01-01: 1 2 3 | {b} 2024-01-01: 5 6 7");
    assert_reads(
        format!("Price,Close,Open\nTicker,X,X\nDate,,\n{rows}"),
        json!({}),
        &expected("Close", "Open"),
    );
    assert_reads(
        format!("date,Sales,\n,North,South\n{rows}"),
        json!({}),
        &expected("North", "South"),
    );
    assert_reads(
        format!(",North,South\ndate,sales,sales\n{rows}"),
        json!({}),
        &expected("North", "South"),
    );
    assert_reads(format!("x,a,b\nz,c,d\n{rows}"), json!({"header_row": 1}), &expected("a", "b"));
    assert_reads(rows, json!({"header_row": 0}), &expected("column_2", "column_3"));
    assert_refused(rows, json!({"header_row": 9}), &["data.header_row"]);
    assert_refused(format!("x,a,b\nz,c,d\n{rows}"), json!({"target": "a"}), &["data.header_row"]);
    assert_reads(
        ",2023,,2024\nstore,Nov,Dec,Jan\nA,1,2,3\nB,4,5,6\nC,7,8,9\n",
        json!({}),
        "MS | A 2023-11-01: 1 2 3 | B 2023-11-01: 4 5 6 | C 2023-11-01: 7 8 9",
    );
}

#[test]
fn a_grid_of_years_and_their_parts_is_one_series() {
    let expected = "QS | value 2021-01-01: 1 2 3 4 5 6 7 8 9 10";
    let observed = json!({"end": "observed"});
    assert_reads(
        "Year,Q1,Q2,Q3,Q4,Total\n2021,1,2,3,4,10\n2022,5,6,7,8,26\n2023,9,10,,,\n",
        observed.clone(),
        expected,
    );
    assert_reads(
        "Quarter,2021,2022,2023\nQ1,1,5,9\nQ2,2,6,10\nQ3,3,7,\nQ4,4,8,\n",
        observed,
        expected,
    );
    let months =
        |names: &str| format!("Year,{names}\n2021{0}\n2022{0}\n2023{0}\n", ",1".repeat(12));
    let calendar =
        read(months("Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"), json!({})).unwrap();
    assert_eq!(
        (calendar.series().len(), calendar.last_time().to_string()),
        (1, "2023-12-01".to_owned())
    );
    assert_refused(
        months("Jul,Aug,Sep,Oct,Nov,Dec,Jan,Feb,Mar,Apr,May,Jun"),
        json!({}),
        &["January"],
    );
}

#[test]
fn receipts_are_counted_and_never_summed() {
    let till = "Date,Transaction,Item\n2024-01-01,701,tea\n2024-01-01,702,tea\n2024-01-01,702,jam\n2024-01-03,703,tea\n2024-01-04,704,jam\n";
    let settings = |rule| json!({"item_id": "Item", "freq": "D", "duplicates": rule});
    assert_refused(till, settings("sum"), &["\"Transaction\"", "\"count\""]);
    assert_refused(till, settings("error"), &["\"count\""]);
    assert_reads(till, settings("count"), "D | tea 2024-01-01: 2 0 1 0 | jam 2024-01-01: 1 0 0 1");
}

#[test]
fn valid_oddities_are_read() {
    let old = days("item_id,ds,y", |index| format!("a,{0},1\nb,{0},1", day(index)))
        + "old,1990-01-01,1\nold,1990-01-02,2\n";
    assert_mentions(&shown(&read(old, json!({})).unwrap()), &["old 1990-01-01: 1 2"]);
    let flagged = "geo\t2024W03\t2024W02\t2024W01\nAT\t: c\t153 p\t4.5*\nBE\t3\t2\t1\n";
    assert_reads(flagged, json!({}), "W-MON | AT 2024-01-01: 4.5 153 NaN | BE 2024-01-01: 1 2 3");
    let paid = |index: usize| {
        if index.is_multiple_of(2) { day(index + 3).to_string() } else { String::new() }
    };
    let orders = read(
        days("paid,created,y", |index| format!("{},{},1", paid(index), day(index))),
        json!({}),
    );
    assert_eq!(orders.unwrap().reading().config.timestamp.as_ref().unwrap(), &["created"]);
    let spring = "ds,y\n2024-03-31 01:00,1\n2024-03-31 02:00,\n2024-03-31 03:00,2\n";
    assert_reads(
        spring,
        json!({"timezone": "Europe/Vienna"}),
        "h | y 2024-03-31T01:00:00+01:00: 1 2",
    );
    let aligned = "A station\n  year month  t\n  2020  11   9.5\n  2020  12  10.5#  Provisional\n  2021   1   ---\n";
    assert_reads(aligned, json!({"end": "observed", "target": "t"}), "MS | t 2020-11-01: 9.5 10.5");
    assert_refused(
        format!("{aligned}  2021   3.5\n"),
        json!({"target": "t"}),
        &["row 6", "fewer cells"],
    );
}

#[test]
fn one_table_in_a_zip_file_is_read() {
    let zipped = |names: &[&str]| {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for name in names {
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(at_times(&["2024-01-01", "2024-01-02"]).as_bytes()).unwrap();
        }
        archive.finish().unwrap().into_inner()
    };
    assert_reads(
        zipped(&["a.csv", "README.txt", "__MACOSX/._a.csv"]),
        json!({}),
        "D | y 2024-01-01: 1 2",
    );
    assert_refused(zipped(&["a.csv", "b.csv"]), json!({}), &["\"b.csv\"", "unpack"]);
}

#[test]
fn a_lone_weekend_names_business_days_which_then_work() {
    let weekdays = (0..140).filter(|index| index % 7 < 5 || *index == 26);
    let text =
        weekdays.fold("ds,y\n".to_owned(), |text, index| format!("{text}{},1\n", day(index)));
    assert_mentions(&warnings(&read(&text, json!({})).unwrap()), &["row 22", "data.freq = \"B\""]);
    let panel = read(&text, json!({"freq": "B"})).unwrap();
    assert_eq!(panel.series()[0].values(), [1.0; 100]);
    assert_mentions(&warnings(&panel), &["2024-01-27", "left out"]);
}

#[test]
fn skipping_is_not_offered_where_it_would_drop_much() {
    let text = days("ds,y", |index| {
        format!("{},{}", day(index), if index % 3 == 0 { "2 kg" } else { "1" })
    });
    let message = read(text, json!({})).unwrap_err().to_string();
    assert!(
        message.contains("14 of 40")
            && !message.contains("skip")
            && !message.contains("missing_values"),
        "{message}"
    );
}

#[test]
fn gluonts_data_sets_are_read_as_they_are_meant() {
    let (desk, record) = (Desk::new(), |target| {
        format!("{{\"start\": \"2024-01-01\", \"item_id\": \"a\", \"target\": {target}}}\n")
    });
    desk.write("set/train/data.json", record("[1]"));
    desk.write("set/test/data.json", record("[1, 2]") + &record("[1, 2, 3]"));
    let config: DataConfig = serde_json::from_value(json!({"freq": "D"})).unwrap();
    let [root, test] =
        ["set", "set/test"].map(|name| Panel::read(desk.path(name), &config).unwrap());
    assert_eq!((shown(&root), test.series().len()), ("D | a 2024-01-01: 1".to_owned(), 2));
    assert_mentions(&warnings(&root), &["test"]);

    let (targets, mut bytes) = ([pl::Series::from_iter([1.0, -999.0, 3.0])], Vec::new());
    let mut frame = polars::df!("start" => ["2024-01-01"], "target" => targets).unwrap();
    pl::ParquetWriter::new(&mut bytes).finish(&mut frame).unwrap();
    assert_reads(
        bytes,
        json!({"freq": "D", "missing_values": ["-999"]}),
        "D |  2024-01-01: 1 NaN 3",
    );
}

#[test]
fn json_fields_are_merged_by_case_only_if_no_row_has_both() {
    let both = "{\"ds\": \"2024-01-01\", \"a\": 1, \"A\": 2}\n{\"DS\": \"2024-01-02\", \"A\": 4, \"a\": 3}\n";
    assert_reads(both, json!({}), "D | a 2024-01-01: 1 3 | A 2024-01-01: 2 4");
}

#[test]
fn what_would_grow_past_its_file_is_refused() {
    let sparse: String =
        (0..5000).map(|row| format!("{{\"step\": {row}, \"s{row}\": 1}}\n")).collect();
    assert_refused(sparse, json!({}), &["cells", "limit"]);
    let far = "ds,y,a,b,c\n2020-01-01,1,1,1,1\n2022-01-01,1,1,1,1\n";
    assert_refused(far, json!({"freq": "s", "dynamic_real": ["a", "b", "c"]}), &["4 column(s)"]);
}

#[test]
fn regularity_decides_the_date_order_and_the_century() {
    let span = |dates: Vec<String>| {
        let rows: String = dates.iter().map(|date| format!("{date},1\n")).collect();
        let panel = read(format!("ds,y\n{rows}"), json!({})).map_err(|error| error.to_string())?;
        Ok::<_, String>([panel.first_time(), panel.last_time()].map(|time| time.to_string()))
    };
    let months =
        |format: fn(i64, i64) -> String| (0..30).map(|n| format(n % 12 + 1, 22 + n / 12)).collect();
    assert_eq!(span(months(|month, year| format!("1/{month}/{year}"))).unwrap()[1], "2024-06-01");
    assert_eq!(span(months(|month, year| format!("{month}/1/20{year}"))).unwrap()[1], "2024-06-01");
    let days = (1..=28).flat_map(|day| [format!("24-01-{day:02}"), format!("24-02-{day:02}")]);
    assert_eq!(span(days.collect()).unwrap()[1], "2024-02-28");
    let years = (1950..2024).rev().map(|year| format!("Jan-{:02}", year % 100));
    assert_eq!(span(years.collect()).unwrap(), ["1950-01-01", "2023-01-01"]);
    let tied = (1..=12).map(|n| format!("01/{n:02}/2024"));
    assert_mentions(&span(tied.collect()).unwrap_err(), &["data.date_format"]);
}
