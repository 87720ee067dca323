//! `--plot` and `--report`.

use crate::support::*;

#[test]
fn a_plot_has_dates_bands_and_the_truth_where_it_is_known() {
    let desk = Desk::with_model();
    desk.ok("predict --data sales.csv --plot out/fans.svg");
    let fans = desk.read("out/fans.svg");
    assert_mentions(&fans, &["<svg", "north", "007", "2024-02-", "median", "90%"]);
    assert_eq!((fans.matches("<polygon").count(), fans.contains("actual")), (4, false));
    assert!(fans.find("north") < fans.find("\n007"), "the largest comes first");

    let flags = "--prediction-length 5 --windows 3 --plot fans.svg --plot-items 007";
    desk.ok(&format!("backtest --data sales.csv {flags} {BRIEFLY}"));
    let fans = desk.read("fans.svg");
    assert_eq!(
        (fans.matches("<polygon").count(), fans.contains("actual"), fans.contains("north")),
        (6, true, false)
    );

    desk.write("later.csv", format!("{}north,{},70\n007,{},40\n", sales_csv(), day(60), day(60)));
    desk.ok("evaluate --data later.csv --plot scored.svg");
    assert_mentions(&desk.read("scored.svg"), &["actual", "north", "median"]);

    let forecast = "forecast --data sales.csv --prediction-length 5";
    desk.refuses(&format!("{forecast} --plot fans.svg --plot-items north,south"), &["\"south\""]);
    desk.refuses(&format!("{forecast} --plot fans.png"), &[".svg"]);
    desk.refuses(&format!("{forecast} --report sales.csv/page.html"), &["cannot write"]);
}

#[test]
fn a_report_shows_what_its_command_has_and_users_text_stays_text() {
    let desk = Desk::new();
    desk.write(
        "sales.csv",
        sales_csv().replace("north", "<script>&\u{1b}").replace("store", "<img src=x>"),
    );
    let report = |command: &str| {
        desk.ok(&format!("{command} --data sales.csv --prediction-length 5 --report page.html"));
        let page = desk.read("page.html");
        assert!(
            !["<script", "<img", "\u{1b}", "href", "url("].iter().any(|text| page.contains(text)),
            "{page}"
        );
        assert_mentions(
            &page,
            &["&lt;img src=x&gt;", "model.hidden_size", "trainer.batch_size", "because"],
        );
        ["Loss by epoch", "&lt;script&gt;&amp;", "Calibration"].map(|part| page.contains(part))
    };
    assert_eq!(report(&format!("train {BRIEFLY}")), [true, false, false]);
    assert_eq!(report("predict"), [false, true, false]);
    assert_eq!(report(&format!("backtest {BRIEFLY}")), [true, true, true]);
}

#[test]
fn a_report_on_thousands_of_series_stays_small() {
    let desk = Desk::new();
    let rows: String = (0..3000 * 12)
        .map(|row| format!("{:0>200},{},{}\n", row / 12, day(row % 12), row % 17))
        .collect();
    desk.write("many.csv", format!("item_id,ds,y\n{rows}"));
    desk.ok(&format!("backtest --data many.csv --prediction-length 2 --num-samples 8 --set output.report=page.html {BRIEFLY}"));
    assert_mentions(&desk.read("page.html"), &["The largest series", "The worst series"]);
    assert!(desk.bytes("page.html").len() < 200_000);
}

#[test]
fn a_report_names_its_target_sums_only_what_adds_up_and_carries_the_terminals_caveats() {
    let desk = Desk::new();
    let page = |target: &str, flags: &str| {
        let rows = sales_csv()
            .replace("sales", &format!("{target},luck"))
            .replace("007,2024-02-09,", "007,2024-02-09,9");
        let rows = rows.lines().enumerate().map(|(place, row)| {
            if place == 0 { format!("{row}\n") } else { format!("{row},{}\n", place * place % 13) }
        });
        desk.write("x.csv", rows.collect::<String>());
        let roles =
            format!("--set data.target={target} --set data.past_real=luck --set trainer.epochs=0");
        let said = desk
            .ok(&format!(
                "forecast --data x.csv --prediction-length 9 {roles} --report page.html {flags}"
            ))
            .stderr;
        let page = desk.read("page.html").replace("&quot;", "\"");
        let caveats = Vec::from_iter(
            said.lines()
                .filter_map(|line| line.strip_prefix("warning: ").or(line.strip_prefix("note: "))),
        );
        assert!(caveats.len() >= 2, "{said}");
        assert_mentions(&page, &caveats);
        assert_mentions(
            &page,
            &[
                &format!("<h1>Forecast of {target}</h1>"),
                "was off by",
                "smoothing",
                "<th>luck</th>",
            ],
        );
        page
    };
    assert_mentions(
        &page("sales", "--per W"),
        &["The total of sales over all 2 series", "left out"],
    );
    let prices = page("sales_price", "");
    assert!(prices.contains("The average of sales_price for ") && !prices.contains("The total"));
    assert_mentions(&page("y", "--group-by total"), &["The average of y over all 2 series"]);
}
