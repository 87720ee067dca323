//! Files as people have them.

use deepar::{DataConfig, Panel};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn read(contents: impl AsRef<[u8]>, settings: Value) -> deepar::Result<Panel> {
    let config: DataConfig = serde_json::from_value(settings).unwrap();
    let desk = Desk::new();
    Panel::read(desk.write("data.csv", contents), &config)
}

/// The frequency, then each series as `id first: values`.
pub(crate) fn shown(panel: &Panel) -> String {
    let series = panel.series().iter().map(|series| {
        let values: Vec<String> = series.values().iter().map(f64::to_string).collect();
        format!(
            "{} {}: {}",
            series.item_id().unwrap_or_default(),
            series.first_time(),
            values.join(" ")
        )
    });
    format!("{} | {}", panel.freq(), series.collect::<Vec<_>>().join(" | "))
}

#[track_caller]
pub(crate) fn assert_reads(contents: impl AsRef<[u8]>, settings: Value, expected: &str) -> Panel {
    let panel = read(contents, settings).unwrap();
    assert_eq!(shown(&panel), expected);
    panel
}

#[track_caller]
pub(crate) fn assert_refused(contents: impl AsRef<[u8]>, settings: Value, parts: &[&str]) {
    assert_mentions(&read(contents, settings).unwrap_err().to_string(), parts);
}

/// One series, with the values 1, 2, 3 and so on.
pub(crate) fn at_times(times: &[&str]) -> String {
    let rows: String =
        (1..).zip(times).map(|(value, time)| format!("\"{time}\",{value}\n")).collect();
    format!("date,y\n{rows}")
}

#[test]
fn every_spelling_of_time_gives_its_frequency() {
    let cases: [(&[&str], &str); 17] = [
        (
            &["2024-01-01T00:00:58", "2024-01-01T00:00:59", "2024-01-01T00:01:00"],
            "s | y 2024-01-01T00:00:58",
        ),
        (
            &["2024-01-01 23:30", "2024-01-01 23:45", "2024-01-02 00:00"],
            "15min | y 2024-01-01T23:30:00",
        ),
        (
            &["2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"],
            "h | y 2024-03-31T00:00:00+01:00",
        ),
        (&["1704067200", "1704070800", "1704074400"], "h | y 2024-01-01T00:00:00"),
        (&["1704067200000", "1704153600000", "1704240000000"], "D | y 2024-01-01"),
        (&["30/01/24", "31/01/24", "1/2/24"], "D | y 2024-01-30"),
        (&["1/30/2024", "1/31/2024", "2/1/2024"], "D | y 2024-01-30"),
        (&["Feb 28, 2024", "Feb 29, 2024", "Mar 1, 2024"], "D | y 2024-02-28"),
        (&["20240131", "20240201", "20240202"], "D | y 2024-01-31"),
        (&["45322", "45323", "45324"], "D | y 2024-01-31"),
        (&["2024-W51", "2024-W52", "2025-W01"], "W-MON | y 2024-12-16"),
        (&["2024-01-05", "2024-01-12", "2024-01-19"], "W-FRI | y 2024-01-05"),
        (&["2024-01-31", "2024-02-29", "2024-03-31"], "ME | y 2024-01-31"),
        (&["2023Q4", "2024Q1", "2024Q2"], "QS | y 2023-10-01"),
        (&["1659", "1660", "1661"], "YS | y 1659-01-01"),
        (&["2400-01-01", "2405-01-01", "2410-01-01"], "5YS | y 2400-01-01"),
        (&["0", "1", "2"], "step | y 0"),
    ];
    for (times, expected) in cases {
        assert_reads(at_times(times), json!({}), &format!("{expected}: 1 2 3"));
    }
    assert_reads(
        "Date,Load,Hour\n31/01/2024,1,22\n31/01/2024,2,23\n01/02/2024,3,0\n",
        json!({}),
        "h | Load 2024-01-31T22:00:00: 1 2 3",
    );
}

#[test]
fn business_days_skip_weekends_and_series_keep_their_phase() {
    let days = [4, 5, 8, 9, 11, 12, 15].map(|date| format!("2024-01-{date:02}"));
    assert_reads(
        at_times(&days.each_ref().map(|day| &**day)),
        json!({}),
        "B | y 2024-01-04: 1 2 3 4 NaN 5 6 7",
    );
    assert_reads(
        "unique_id,ds,y\na,2024-01-01,1\na,2024-01-08,2\nb,2024-01-05,3\nb,2024-01-12,4\n",
        json!({}),
        "W | a 2024-01-01: 1 2 | b 2024-01-05: 3 4",
    );
}

#[test]
fn daylight_saving_follows_the_zone() {
    let berlin = json!({"timezone": "Europe/Berlin"});
    let autumn =
        at_times(&["2024-10-27 01:00", "2024-10-27 02:00", "2024-10-27 02:00", "2024-10-27 03:00"]);
    let panel = assert_reads(&autumn, berlin.clone(), "h | y 2024-10-27T01:00:00+02:00: 1 2 3 4");
    assert_eq!(panel.last_time().to_string(), "2024-10-27T03:00:00+01:00");
    assert_refused(&autumn, json!({}), &["row 4", "row 3", "data.timezone"]);
    let spring = at_times(&["2024-03-31 01:00", "2024-03-31 02:00", "2024-03-31 03:00"]);
    assert_refused(spring, berlin, &["row 3", "doesn't exist"]);
}

#[test]
fn a_spreadsheets_export_is_read_as_it_is() {
    let text = "Umsatz 2024\n\nDatum;Café\n29.01.2024;1.022,50 €\n\n30.01.2024;-\n31.01.2024\n01.02.2024;(3,5)\n\nQuelle: Kasse\n";
    let expected = "D | Café 2024-01-29: 1022.5 NaN NaN -3.5";
    let panel = assert_reads(text, json!({}), expected);
    assert_mentions(
        &panel.reading().notes.join("\n"),
        &["title", "footer", "decimal comma", "';'"],
    );
    assert_reads(
        encoding_rs::WINDOWS_1252.encode(&text.replace('\n', "\r")).0,
        json!({}),
        expected,
    );
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_reads(utf16, json!({}), expected);
}

#[test]
fn a_bad_cell_names_its_file_row_and_column() {
    let rows = |bad: &str| {
        format!("ds,y\n2024-01-01,1\n\n2024-01-02,2\n{bad}\n2024-01-04,4\n2024-01-05,5\n")
    };
    assert_refused(
        rows("2024-01-03,three"),
        json!({}),
        &["data.csv: row 5", "\"three\"", "\"y\"", "bad_rows"],
    );
    assert_refused(rows("2024-01-03,inf"), json!({}), &["row 5", "infinite"]);
    assert_refused(rows("2024-01-33,3"), json!({}), &["row 5", "\"2024-01-33\"", "\"ds\""]);
    assert_refused(rows("Total,3"), json!({}), &["row 5", "totals", "bad_rows"]);
    assert_refused(rows("2024-01-03,3,5"), json!({}), &["row 5", "more cells"]);
    assert_refused(rows("2024-01-03,\"3"), json!({}), &["row 5", "quote"]);
    let panel = assert_reads(
        rows("2024-01-03,three"),
        json!({"bad_rows": "skip"}),
        "D | y 2024-01-01: 1 2 NaN 4 5",
    );
    assert_mentions(&panel.reading().warnings[0], &["1 bad row", "row 5"]);
    assert_reads(
        rows("2024-01-03,-200"),
        json!({"missing_values": ["-200"]}),
        "D | y 2024-01-01: 1 2 NaN 4 5",
    );
}

#[test]
fn rows_keep_their_numbers_far_down_a_large_file() {
    let mut rows: Vec<String> =
        (0..200_000).map(|row| format!("s{},{},{row}", row / 500, day(row % 500))).collect();
    rows[1000].push('\n');
    let text = |rows: &[String]| format!("item_id,timestamp,target\n{}", rows.join("\n"));
    let panel = read(text(&rows), json!({})).unwrap();
    let values = panel.series().iter().flat_map(|series| series.values());
    assert!(values.copied().eq((0..200_000).map(f64::from)));
    rows[190_000].push('x');
    assert_refused(text(&rows), json!({}), &["row 190003", "\"190000x\""]);
}

#[test]
fn a_large_shuffled_file_reads_as_the_sorted_one_on_any_number_of_threads() {
    let (series, steps) = (9000, 14);
    let mut rows: Vec<(usize, usize)> =
        (0..series * steps).map(|row| (row / steps, row % steps)).collect();
    rows.sort_by_key(|row| xxhash_rust::xxh3::xxh3_64(format!("{row:?}").as_bytes()));
    // The second row of a step is the one that counts, and quotes make no other id.
    let line = |&(series, step): &(usize, usize)| {
        let (store, sku, date) = (series / 100, series % 100, day(step + 5).strftime("%d/%m/%Y"));
        format!("s{store},{sku},{date},-1\n\"s{store}\",{sku},{date},{}\n", series * steps + step)
    };
    let desk = Desk::new();
    let text: String = rows.iter().map(line).collect();
    let path = desk.write("data.csv", format!("store,sku,date,sales\n{text}Total\n"));
    let config: DataConfig = serde_json::from_value(json!({"duplicates": "last"})).unwrap();
    let panel = Panel::read_with_threads(&path, &config, 1).unwrap();
    assert_eq!((panel.series().len(), panel.reading().duplicates), (series, series * steps));
    for one in panel.series() {
        let id = one.item_id().unwrap();
        let (store, sku) = id[1..].split_once('/').unwrap();
        let first = (100 * store.parse::<usize>().unwrap() + sku.parse::<usize>().unwrap()) * steps;
        assert!(
            one.values().iter().copied().eq((first..first + steps).map(|value| value as f64)),
            "{id}"
        );
    }
    assert_mentions(&panel.reading().notes.join("\n"), &["1 row(s) at the end"]);
    assert!(shown(&Panel::read_with_threads(&path, &config, 5).unwrap()) == shown(&panel));
}

#[test]
fn what_is_truly_ambiguous_names_its_setting() {
    assert_refused(
        at_times(&["01/01/2024", "01/02/2024", "01/03/2024"]),
        json!({}),
        &["data.date_format"],
    );
    assert_refused(
        "ds;y\n2024-01-01;1,234\n2024-01-02;2,345\n",
        json!({}),
        &["\"2,345\"", "data.decimal"],
    );
    assert_refused(
        "item_id,ds,a,b\nx,2024-01-01,1,2\nx,2024-01-02,1,2\n",
        json!({}),
        &["\"a\", \"b\"", "data.target"],
    );
}

#[test]
fn duplicates_are_refused_or_merged_as_asked() {
    let text = at_times(&["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"]);
    assert_refused(&text, json!({}), &["row 4", "row 3", "data.duplicates"]);
    for (rule, merged) in [("sum", 5.0), ("mean", 2.5), ("last", 3.0)] {
        assert_reads(
            &text,
            json!({"duplicates": rule}),
            &format!("D | y 2024-01-01: 1 {merged} 4"),
        );
    }
}

#[test]
fn a_list_of_sales_is_summed_onto_a_grid_with_zeros() {
    let sales = "time,product,qty\n2024-01-01 09:13:05,tea,1\n2024-01-01 17:40:11,tea,2\n2024-01-02 11:02:47,jam,4\n\
                 2024-01-03 08:55:30,tea,3\n2024-01-04 10:21:09,tea,5\n";
    assert_refused(sales, json!({}), &["data.freq", "duplicates = \"sum\""]);
    let summed = json!({"freq": "D", "duplicates": "sum"});
    let panel = assert_reads(sales, summed, "D | tea 2024-01-01: 3 0 3 5 | jam 2024-01-02: 4 0 0");
    assert_mentions(&panel.reading().warnings.join("\n"), &["partial", "43%"]);
    let weekly = json!({"freq": "W-SUN", "duplicates": "sum"});
    let panel = assert_reads(sales, weekly, "W-SUN | tea 2024-01-07: 11 | jam 2024-01-07: 4");
    assert_mentions(&panel.reading().warnings.join("\n"), &["partial", "49%"]);
}

#[test]
fn a_stray_date_is_reported_with_its_row() {
    for stray in ["2204-01-15", "1970-01-01"] {
        let mut days: Vec<String> = (0..30).map(|index| day(index).to_string()).collect();
        days[14] = stray.to_owned();
        assert_refused(
            at_times(&days.iter().map(|day| &**day).collect::<Vec<_>>()),
            json!({}),
            &["row 16", stray],
        );
    }
}

#[test]
fn limits_are_refused_before_they_fill_the_memory() {
    assert_refused(
        at_times(&["1900-01-01", "2000-01-01", "2100-01-01"]),
        json!({"freq": "s"}),
        &["limit"],
    );
    assert_refused(
        format!("ds,y\n2024-01-01,{}", "1".repeat(20 << 20)),
        json!({}),
        &["limit of 16 MB"],
    );
    assert_refused(
        format!("{}\n{}\n", "a,".repeat(100_001), "1,".repeat(100_001)),
        json!({}),
        &["columns"],
    );
    assert_refused(
        format!("{{\"target\":{}", "[".repeat(100_000)),
        json!({}),
        &["recursion limit"],
    );
}

#[test]
fn records_need_a_frequency_and_keep_missing_values() {
    let records = "{\"start\": \"2024-01-01 00:00:00\", \"target\": [1, null, \"NaN\", NaN, 5], \"item_id\": 7}\n\
                   {\"start\": \"2024-01-03\", \"target\": [2.5], \"item_id\": \"b\", \"colour\": 1}\n";
    assert_refused(records, json!({}), &["data.freq"]);
    assert_refused(format!("// sales\n{records}"), json!({}), &["not valid JSON", "1"]);
    let panel = assert_reads(
        records,
        json!({"freq": "D"}),
        "D | 7 2024-01-01: 1 NaN NaN NaN 5 | b 2024-01-03: 2.5",
    );
    assert_eq!(panel.reading().unused_columns, ["colour"]);
    assert_refused(records.replace("2.5", "\"x\""), json!({"freq": "D"}), &["row 2", "\"x\""]);
}

#[test]
fn a_folder_is_read_as_one_table() {
    let desk = Desk::new();
    desk.write("data/store=a/1.csv", "date,sales\n2024-01-01,1\n2024-01-02,2\n");
    desk.write("data/store=a/2.csv", "sales;date\n3;2024-01-03\n");
    desk.write("data/store=b/1.csv", "date,sales\n2024-01-01,7\n2024-01-02,8\n");
    desk.write("data/_SUCCESS", "");
    let panel = Panel::read(desk.path("data"), &DataConfig::default()).unwrap();
    assert_eq!(shown(&panel), "D | a 2024-01-01: 1 2 3 | b 2024-01-01: 7 8");
}

/// Forty days, with `row` giving each line.
pub(crate) fn days(header: &str, row: impl Fn(usize) -> String) -> String {
    (0..40).fold(format!("{header}\n"), |text, index| text + &row(index) + "\n")
}

#[test]
fn a_decimal_comma_is_no_separator_and_files_must_agree_on_it() {
    let text = "Datum;Filiale;Artikel;Notiz;Umsatz\n30.01.2024;Nord;Brot;gut;1,5\n31.01.2024;Nord;Brot;gut;2,5\n";
    assert_reads(text, json!({}), "D | Umsatz 2024-01-30: 1.5 2.5");
    assert_reads(
        "date,tags,y\n2024-01-01,1|2|3|4,5\n2024-01-02,1|2|3|4,6\n",
        json!({}),
        "D | y 2024-01-01: 5 6",
    );

    let desk = Desk::new();
    desk.write("data/a.csv", "date,y\n2024-01-01,12.5\n2024-01-02,13.5\n");
    for (value, cause) in [("1,109", "data.decimal"), ("1,5", "decimal comma")] {
        desk.write("data/b.csv", format!("date;y\n2024-01-03;{value}\n"));
        assert_mentions(
            &Panel::read(desk.path("data"), &DataConfig::default()).unwrap_err().to_string(),
            &[cause],
        );
    }
}

#[test]
fn strays_that_hide_each_other_or_end_a_rare_item_are_named() {
    let warnings = |more: &str, settings| {
        let text = days("date,item_id,qty", |index| format!("{},a,1", day(index))) + more;
        read(text, settings).unwrap().reading().warnings.join("\n")
    };
    let both = warnings("2204-01-13,a,5\n1844-01-14,a,5\n", json!({}));
    assert_mentions(&both, &["row 42: the time 2204-01-13", "row 43: the time 1844-01-14"]);
    let summed = json!({"freq": "D", "duplicates": "sum"});
    assert_mentions(
        &warnings("2024-01-02,b,1\n2024-03-10,b,1\n", summed),
        &["row 43", "2024-03-10"],
    );
    let to_the_end = json!({"freq": "D", "duplicates": "sum", "end": "panel"});
    assert_eq!(warnings("2024-01-02,b,1\n2024-02-12,b,1\n", to_the_end), "");
}

#[test]
fn the_habits_of_r_spark_and_typists_lose_no_rows() {
    let expected = "D | sales 2024-01-01: 1 2 3 4";
    assert_reads(
        "\"date\"\t\"sales\"\n\"1\"\t2024-01-01\t1\n\"2\"\t2024-01-02\t2\n\"3\"\t2024-01-03\t3\n\"4\"\t2024-01-04\t4\n",
        json!({}),
        expected,
    );
    let dates_as_row_names =
        "\"2024-01-01\" 1\n\"2024-01-02\" 2\n\"2024-01-03\" 3\n\"2024-01-04\" 4\n";
    assert_reads(format!("\"sales\"\n{dates_as_row_names}"), json!({}), expected);
    assert_refused("date,sales\n2024-01-01,1,5\n2024-01-02,2,5\n", json!({}), &["more cells"]);
    assert_reads(
        "date,sales,note\n2024-01-01,1,ok\n2024-01-02,2,\"\n2024-01-03,3,ok\n2024-01-04,4,\"\n",
        json!({}),
        expected,
    );
    assert_reads(
        "date,sales,note\n2024-01-01,1,\"two\nlines\"\n2024-01-02,2,\"C:\\\"\n2024-01-03,3,\n2024-01-04,4,\n",
        json!({}),
        expected,
    );
    assert_reads(
        "item_id,ds,y\n\"TV 55\\\"\",2024-01-01,1\n\"TV 55\\\"\",2024-01-02,2\n",
        json!({}),
        "D | TV 55\" 2024-01-01: 1 2",
    );
}

#[test]
fn periods_weeks_and_military_time_are_read() {
    assert_reads(
        at_times(&["2024-01-01/2024-01-07", "2024-01-08/2024-01-14"]),
        json!({}),
        "W-MON | y 2024-01-01: 1 2",
    );
    assert_reads("week,y\n2024-12,1\n2024-13,2\n", json!({}), "W-MON | y 2024-03-18: 1 2");
    assert_reads(
        "Date,Time,y\n2024-01-01,30,1\n2024-01-01,45,2\n2024-01-01,100,3\n",
        json!({}),
        "15min | y 2024-01-01T00:30:00: 1 2 3",
    );
}

#[test]
fn what_only_seems_plain_is_refused() {
    assert_refused(
        "Datum\tUmsatz\n01.01.2024\t990\n02.01.2024\t1.008\n",
        json!({}),
        &["data.decimal"],
    );
    let short = at_times(&["240130", "240131", "240201"]);
    assert_refused(&short, json!({}), &["%y%m%d"]);
    assert_reads(&short, json!({"date_format": "%y%m%d"}), "D | y 2024-01-30: 1 2 3");
    assert_refused(at_times(&["Jan 01", "Jan 02", "Jan 03"]), json!({}), &["no year"]);
    assert_refused(at_times(&["2001-02", "2002-03", "2003-04"]), json!({}), &["fiscal"]);
}

#[test]
fn merged_cells_stand_for_each_of_their_rows() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["store", "date", "sales"]).unwrap();
    for (first, store) in [(1, "a"), (3, "b")] {
        sheet.merge_range(first, 0, first + 1, 0, store, &Default::default()).unwrap();
        sheet
            .write_column(first, 1, ["2024-01-01", "2024-01-02"])
            .unwrap()
            .write_column(first, 2, [first, first + 1])
            .unwrap();
    }
    assert_reads(
        workbook.save_to_buffer().unwrap(),
        json!({}),
        "D | a 2024-01-01: 1 2 | b 2024-01-01: 3 4",
    );
}

#[test]
fn an_id_keeps_the_zeros_that_its_format_shows() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let (sheet, padded) =
        (workbook.add_worksheet(), rust_xlsxwriter::Format::new().set_num_format("000"));
    sheet.write_row(0, 0, ["item_id", "date", "sales"]).unwrap();
    sheet
        .write_column_with_format(1, 0, [7, 7], &padded)
        .unwrap()
        .write_column(3, 0, [7, 7])
        .unwrap();
    sheet.write_column(1, 1, ["2024-01-01", "2024-01-02"].repeat(2)).unwrap();
    sheet.write_column_with_format(1, 2, [1.0, 2.5, 3.0, 4.0], &padded).unwrap();
    assert_reads(
        workbook.save_to_buffer().unwrap(),
        json!({}),
        "D | 007 2024-01-01: 1 2.5 | 7 2024-01-01: 3 4",
    );
}

#[test]
fn formulas_that_were_never_calculated_are_named() {
    let with_results = |results: [&str; 3]| {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet().set_formula_result_default("");
        sheet.write_row(0, 0, ["date", "sales"]).unwrap();
        for (row, result) in (1..).zip(results) {
            let formula = rust_xlsxwriter::Formula::new("=C1*2").set_result(result);
            sheet
                .write(row, 0, day(row as usize).to_string())
                .unwrap()
                .write(row, 1, formula)
                .unwrap();
        }
        workbook.save_to_buffer().unwrap()
    };
    let warnings =
        |results| read(with_results(results), json!({})).unwrap().reading().warnings.join("\n");
    assert_eq!(warnings(["0", "", "2"]), "");
    assert_mentions(&warnings(["0", "0", "0"]), &["3 formula(s)", "row 2"]);
    let panel = assert_reads(
        include_bytes!("../pandas/formulas.xlsx"),
        json!({}),
        "D | y 2024-01-01: 1 NaN 3",
    );
    assert_mentions(&panel.reading().warnings[0], &["1 formula(s)", "row 3"]);
    assert_refused(with_results([""; 3]), json!({}), &["never to have been calculated"]);
}

/// `tests/pandas/make_files.py` wrote these.
#[test]
fn the_types_that_pandas_and_gluonts_write_are_read() {
    let file = |name: &str| {
        std::fs::read(format!("{}/tests/pandas/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    for name in ["types.parquet", "types.arrow"] {
        let by = |id: &str, time: &str| {
            shown(&read(file(name), json!({"item_id": id, "timestamp": time})).unwrap())
        };
        assert_eq!(by("uuid", "months"), "MS | 00ff 2024-01-01: 1 2");
        assert_eq!(by("big", "weeks"), "W-SAT | 1000000000000000001 2023-12-30: 1 2");
        assert_eq!(by("big", "india"), "h | 1000000000000000001 2024-01-01T00:00:00+05:30: 1 2");
        let halves = json!({"item_id": "uuid", "timestamp": "months", "target": "half"});
        assert_reads(file(name), halves, "MS | 00ff 2024-01-01: 0.5 NaN");
        assert_refused(
            file(name),
            json!({"item_id": "struct", "timestamp": "months"}),
            &["row 1", "\"struct\""],
        );
    }
    for name in ["wide.parquet", "wide_bare.parquet", "wide.arrow"] {
        let expected = "D | 00000000-0000-0000-0000-00000000000a 2024-01-01: -12.5 3";
        assert_reads(file(name), json!({"item_id": "id"}), expected);
    }
    assert_reads(file("views.arrow"), json!({"item_id": "id"}), "D | north 2024-01-01: -12.5 3");
    assert_eq!(read(file("bare.parquet"), json!({})).unwrap().series()[0].values()[0], 0.5);
    let records = read(file("records.parquet"), json!({"freq": "D"})).unwrap();
    assert_eq!(
        records.reading().config.dynamic_real.as_ref().unwrap(),
        &["dynamic_feat_0", "dynamic_feat_1"]
    );
}
