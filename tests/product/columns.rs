//! Which columns hold the ids, the times and the values, found with no config.

use serde_json::json;

use crate::reading::{assert_reads, assert_refused, at_times, days, read};
use crate::support::*;

#[test]
fn several_ids_and_both_wide_layouts_are_detected() {
    let long = "store,sku,date,qty,remark\nA,1,2024-01,1,\nA,2,2024-01,2,\nB,1,2024-01,3,late\n\
                A,1,2024-02,4,\nA,2,2024-02,5,\nB,1,2024-02,6,\n";
    let expected = "MS | A/1 2024-01-01: 1 4 | A/2 2024-01-01: 2 5 | B/1 2024-01-01: 3 6";
    assert_eq!(assert_reads(long, json!({}), expected).reading().unused_columns, ["remark"]);
    assert_reads("store,sku,2024-01,2024-02\nA,1,1,4\nA,2,2,5\nB,1,3,6\n", json!({}), expected);
    let wide = "month,east,west,empty\n2024-01,1,,\n2024-02,2,5,\n2024-03,3,6,\n";
    let panel = assert_reads(wide, json!({}), "MS | east 2024-01-01: 1 2 3 | west 2024-02-01: 5 6");
    assert_eq!(panel.reading().unused_columns, ["empty"]);
    assert_mentions(&panel.reading().warnings[0], &["\"east\", \"west\""]);
}

#[test]
fn the_usual_conventions_need_no_config() {
    for header in [
        "item_id,timestamp,target",
        "unique_id,ds,y",
        " Item ID , TimeStamp ,TARGET",
        "shop,when,sold",
    ] {
        assert_reads(
            format!(
                "{header}\n007,2024-01-02,2\n7,2024-01-02,5\n007,2024-01-01,1\n7,2024-01-03,6\n007,2024-01-04,4\n"
            ),
            json!({}),
            "D | 007 2024-01-01: 1 2 NaN 4 | 7 2024-01-02: 5 6",
        );
    }
}

#[test]
fn without_times_each_row_is_one_step() {
    for end in ["", "\n", "\r\n\r\n"] {
        assert_reads(format!("sales\n5\n\n7{end}"), json!({}), "step | sales 1: 5 NaN 7");
    }
    let panel = assert_reads(
        "a,b\n5,1\nNA,NA\n,\n7,3\n,\n",
        json!({}),
        "step | a 1: 5 NaN 7 | b 1: 1 NaN 3",
    );
    assert_mentions(&panel.reading().notes.join("\n"), &["1 row(s) are blank"]);
}

#[test]
fn numbers_in_a_header_are_names_or_times() {
    assert_reads(
        "year,101,102\n2021,5,9\n2022,7,4\n2023,6,8\n",
        json!({}),
        "YS | 101 2021-01-01: 5 7 6 | 102 2021-01-01: 9 4 8",
    );
    let expected = "YS | A 2021-01-01: 5 7 6 | B 2021-01-01: 9 4 8";
    assert_reads(
        "Country,2021,2022,2023\nA,5,7,6\nCountry,2021,2022,2023\nB,9,4,8\n",
        json!({}),
        expected,
    );
    assert_reads(
        "Country,2021 [YR2021],2022 [YR2022],2023 [YR2023]\nA,5,7,6\nB,9,4,8\n",
        json!({}),
        expected,
    );
}

#[test]
fn the_time_is_found_beside_columns_that_resemble_it() {
    let cases = [
        ("Jahr;Monat;y\n2023;12;1\n2024;1;2\n", "MS | y 2023-12-01"),
        ("Monat;y\n12.2023;1\n01.2024;2\n", "MS | y 2023-12-01"),
        ("Year,DateKey,y\n2024,20240130,1\n2024,20240131,2\n", "D | y 2024-01-30"),
        ("LAST UPDATE,TIME_PERIOD,y\n2024-03-12,2021,1\n2024-03-12,2022,2\n", "YS | y 2021-01-01"),
        ("KW,y\n2024/01,1\n2024/02,2\n", "W-MON | y 2024-01-01"),
        ("Date,Time,y\n2024-01-01,11 AM,1\n2024-01-01,12 PM,2\n", "h | y 2024-01-01T11:00:00"),
    ];
    for (text, expected) in cases {
        assert_reads(text, json!({}), &format!("{expected}: 1 2"));
    }
    assert_refused(at_times(&["30012024", "31012024", "01022024"]), json!({}), &["%d%m%Y"]);
}

#[test]
fn a_column_is_an_id_only_where_it_tells_series_apart() {
    let count = |text: String| read(text, json!({})).unwrap().series().len();
    assert_eq!(
        count(days("date,day_name,sales", |index| format!(
            "{},{},1",
            day(index),
            day(index).strftime("%A")
        ))),
        1
    );
    let late_store = |index| {
        format!(
            "A,x,{0},1\n{1}",
            day(index),
            if index > 35 { format!("B,x,{},2", day(index)) } else { String::new() }
        )
    };
    assert_eq!(count(days("store,item_id,date,sales", late_store)), 2);
    assert_eq!(
        count(days(",date,sales", |index| format!("{},{},1", index * 7 % 40, day(index)))),
        1
    );
}

#[test]
fn ids_are_found_in_large_files_as_in_small_ones() {
    let events = (0..120_000).map(|sale| {
        format!("{},{},1\n", 1_704_067_200 + 60 * sale + sale * sale % 59, 1000 + sale * 7 % 200)
    });
    let summed = json!({"freq": "D", "duplicates": "sum"});
    let panel =
        read(format!("time,product_id,qty\n{}", events.collect::<String>()), summed).unwrap();
    assert_eq!(panel.series().len(), 200);

    let rows = |store: &'static str, first| {
        (first..1500).flat_map(move |index| {
            (0..100).map(move |item| format!("{},{store},i{item},1\n", day(index)))
        })
    };
    let text: String = rows("old", 0).chain(rows("new", 60)).collect();
    assert_eq!(
        read(format!("date,branch,item,sales\n{text}"), json!({})).unwrap().series().len(),
        200
    );
}

#[test]
fn series_that_never_share_a_time_are_told_apart_or_named() {
    let in_turns = |name: &str| {
        read(
            days(&format!("date,{name},sales"), |index| format!("{},s{},1", day(index), index % 2)),
            json!({}),
        )
        .unwrap()
    };
    assert_eq!(
        (in_turns("store").series().len(), in_turns("store").freq().to_string()),
        (2, "2D".to_owned())
    );
    let in_sequence = days("date,meter,kwh", |index| format!("{},m{},1", day(index), index / 20));
    for (panel, name) in
        [(in_turns("firm"), "firm"), (read(in_sequence, json!({})).unwrap(), "meter")]
    {
        assert_eq!(panel.series().len(), 1);
        assert_mentions(&panel.reading().warnings.join("\n"), &[name, "data.item_id"]);
    }
    assert!(in_turns("shift_name").reading().warnings.is_empty());
}
