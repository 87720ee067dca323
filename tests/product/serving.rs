//! `deepar serve`, over loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::server::*;
use crate::support::*;

#[test]
fn an_invocation_equals_predict_as_json_and_as_lines() {
    let desk = Desk::with_model();
    let (server, expected) =
        (Server::start(desk.command("serve")), desk.ok("predict --data sales.csv").stdout);
    let plain = server.invoke(
        &json!({"instances": [north(), {"start": "2024-01-01", "target": [1, null, "NaN", 4]}]}),
    );
    assert_eq!(plain[0]["mean"], json!(column(&expected, 2)[..5]));
    assert_eq!(plain[0]["quantiles"]["0.9"], json!(column(&expected, 5)[..5]));
    assert!(plain[1]["quantiles"]["0.2"][4].is_f64() && plain[1].get("samples").is_none());

    let configuration =
        json!({"num_samples": 3, "output_types": ["samples", "quantiles"], "quantiles": ["0.50"]});
    let chosen =
        &server.invoke(&json!({"instances": [north()], "configuration": configuration}))[0];
    assert!(chosen["samples"][2][4].is_f64() && chosen["samples"][3].is_null());
    assert!(chosen["quantiles"]["0.50"].is_array() && chosen.get("mean").is_none());

    let lines = server.send(
        "POST /endpoints/any/invocations",
        "Content-Type: application/jsonlines\r\n",
        &format!("{0}\n{0}\n", north()),
    );
    assert_eq!(lines, (200, format!("{0}\n{0}\n", plain[0])));
    assert_mentions(
        &server.send("GET /model", "", "").1,
        &["\"prediction_length\":5", "\"freq\":\"D\""],
    );
    server.wait_for_metric("deepar_forecasts_total 5\n");
}

#[test]
fn periods_and_chances_equal_predict() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve"));
    let expected = desk.ok("predict --data sales.csv --per W --reduce max --above 62").stdout;
    let ask =
        |configuration: Value| json!({"instances": [north()], "configuration": configuration});
    let (_, body) = server.send(
        "POST /invocations",
        "",
        &ask(json!({"per": "W", "reduce": "max", "above": [62]})).to_string(),
    );
    let found = &serde_json::from_str::<Value>(&body).unwrap()["predictions"][0];
    assert_eq!(
        [&found["mean"], &found["above"]["62"]],
        [2, 6].map(|index| json!(column(&expected, index)[..1])).each_ref()
    );
    assert_eq!(found["times"], json!(["2024-02-26"]));
    assert_mentions(&body, &["2024-03-04, so that is left out"]);
    server.refuses(ask(json!({"per": "h"})), 400, "whole steps");
    server.refuses(ask(json!({"reduce": "max"})), 400, "give per");
}

#[test]
fn covariates_go_by_place_or_by_name() {
    let desk = crate::covariates::shop();
    let expected = desk
        .ok(&format!("forecast --config x.toml --future future.csv --model model {BRIEFLY}"))
        .stdout;
    let (history, future) = (desk.read("history.csv"), desk.read("future.csv"));
    let rows: Vec<Vec<&str>> = history
        .lines()
        .chain(future.lines())
        .filter(|row| row.starts_with("p0,"))
        .map(|row| row.split(',').collect())
        .collect();
    let promo: Vec<u8> = rows.iter().map(|row| u8::from(["true", "1"].contains(&row[4]))).collect();
    let sky: Vec<&str> = rows.iter().map(|row| row[5]).collect();
    let request = |covariates: Value| {
        let mut instance =
            json!({"start": "2024-01-01", "target": column(&history, 2)[..120], "item_id": "p0"});
        instance.as_object_mut().unwrap().extend(covariates.as_object().unwrap().clone());
        json!({"instances": [instance]})
    };

    let server = Server::start(desk.command("serve"));
    let by_place =
        json!({"cat": ["small", "p0"], "dynamic_feat": [promo], "feat_dynamic_cat": [sky]});
    let by_name = json!({"features": {"size": "small", "promo": promo, "sky": sky}});
    for covariates in [by_place, by_name] {
        assert_eq!(
            server.invoke(&request(covariates))[0]["mean"],
            json!(column(&expected, 2)[..4])
        );
    }
    let launch =
        json!({"target": [], "features": {"size": "large", "promo": promo[..4], "sky": sky[..4]}});
    assert!(server.invoke(&request(launch))[0]["mean"][0].as_f64().unwrap() > 2000.0);
    server.refuses(request(json!({"cat": [0]})), 400, "instances[0].cat is an array of 1");
    server.refuses(request(json!({"features": {"prize": 1}})), 400, "\"prize\"");
    let short = json!({"cat": [0, 0], "dynamic_feat": [promo[..120]], "feat_dynamic_cat": [sky]});
    server.refuses(
        request(short),
        400,
        "instances[0].dynamic_feat[0] is an array of 120; it must be an array of 124",
    );
}

#[test]
fn bad_requests_name_their_field() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve --max-body-mb 1"));
    let one = |instance: Value| json!({"instances": [north(), instance]});
    let configured =
        |configuration: Value| json!({"instances": [north()], "configuration": configuration});
    server.refuses("{\"instances\": [", 400, "not valid JSON");
    server.refuses("[".repeat(10_000), 400, "not valid JSON");
    server.refuses("", 400, "instances is missing");
    server.refuses(one(json!(7)), 400, "instances[1] is 7");
    server.refuses(one(json!({"target": [1]})), 400, "instances[1].start is missing");
    server.refuses(
        one(json!({"start": "2024-01-01", "target": [1, "inf"]})),
        400,
        "instances[1].target[1]",
    );
    server.refuses(one(json!({"start": "2024-01-01", "target": [null]})), 400, "instances[1]: ");
    server.refuses(configured(json!({"num_samples": 0})), 400, "configuration.num_samples");
    server.refuses(configured(json!({"quantiles": ["90"]})), 400, "configuration.quantiles[0]");
    server.refuses(
        configured(json!({"output_types": ["median"]})),
        400,
        "configuration.output_types",
    );
    server.refuses(configured(json!({"num_samples": 2_000_000})), 413, "configuration.num_samples");
    server.refuses(" ".repeat(3 << 20), 413, "1 MB");
    assert_eq!(
        (server.send("GET /invocations", "", "").0, server.send("GET /", "", "").0),
        (405, 404)
    );
}

#[test]
fn a_token_guards_all_but_ping() {
    let desk = Desk::with_model();
    desk.refuses("serve --token-env NO_SUCH_VARIABLE", &["NO_SUCH_VARIABLE"]);
    let mut command = desk.command("serve");
    command.env("DEEPAR_TOKEN", "sesame");
    let server = Server::start(command);
    let status = |route, token: &str| {
        server.send(route, &format!("Authorization: Bearer {token}\r\n"), "").0
    };
    assert_eq!([status("GET /model", "sesame"), status("GET /ping", "")], [200, 200]);
    assert_eq!(
        [
            status("GET /model", "sesam"),
            status("GET /metrics", ""),
            status("POST /invocations", "x")
        ],
        [401; 3]
    );
}

#[test]
fn slow_clients_time_out() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve --timeout 1"));
    let (mut silent, stalled) =
        (TcpStream::connect(&server.address).unwrap(), server.begin("POST /invocations", "", 100));
    assert_eq!(answer(stalled).0, 408);
    assert!(silent.read_to_end(&mut Vec::new()).is_ok());
}

#[test]
fn a_full_queue_is_refused_while_ping_answers() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve --max-queue 1 --threads 1"));
    let heavy =
        json!({"instances": [north()], "configuration": {"num_samples": 1_000_000}}).to_string();
    let mut running = server.begin("POST /invocations", "", heavy.len());
    running.write_all(heavy.as_bytes()).unwrap();
    server.wait_for_metric("deepar_queue_length 1\n");
    server.refuses(json!({"instances": [north()]}), 503, "queue");
    assert_eq!(server.send("GET /ping", "", "").0, 200);
}

#[cfg(unix)]
#[test]
fn signals_reload_a_good_model_and_finish_what_is_in_flight() {
    let desk = Desk::with_model();
    let (mut server, request) =
        (Server::start(desk.command("serve")), json!({"instances": [north()]}));
    let old = server.invoke(&request);
    desk.write("model/weights.safetensors", "broken");
    signal(&server.child, "HUP");
    server.wait_for_metric("outcome=\"failed\"} 1");
    assert_eq!(server.invoke(&request), old);
    desk.ok(&format!("train --data sales.csv --prediction-length 2 {BRIEFLY}"));
    signal(&server.child, "HUP");
    server.wait_for_metric("outcome=\"done\"} 1");
    assert_eq!(server.invoke(&request)[0]["mean"].as_array().unwrap().len(), 2);

    let body = request.to_string();
    let mut in_flight = server.begin("POST /invocations", "Expect: 100-continue\r\n", body.len());
    in_flight.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    signal(&server.child, "TERM");
    let mut log = BufReader::new(server.child.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("in flight")));
    in_flight.write_all(body.as_bytes()).unwrap();
    assert_eq!((answer(in_flight).0, server.child.wait().unwrap().code()), (200, Some(0)));
}

#[test]
fn past_covariates_availability_and_holidays_give_what_predict_does() {
    let desk = Desk::new();
    let (sales, visits): (Vec<_>, Vec<_>) = (0..60).map(|t| (20 + t % 7, t % 5)).unzip();
    let open: Vec<bool> = (0..62).map(|t| t % 20 != 1).collect();
    let row = |t: usize| {
        let known = |values: &[usize]| values.get(t).map_or(String::new(), usize::to_string);
        format!("a,{},{},{},{},GB\n", day(t), known(&sales), known(&visits), open[t])
    };
    desk.write(
        "x.csv",
        "item_id,ds,y,visits,open,land\n".to_owned() + &(0..62).map(row).collect::<String>(),
    );
    let roles = "--set data.past_real=visits --set data.available=open --set data.holidays=land";
    let forecast =
        format!("forecast --data x.csv --prediction-length 3 --model model {roles} {BRIEFLY}");
    let expected = column(&desk.ok(&forecast).stdout, 2);
    let request = |open: Value, land: Value| {
        let features = json!({"open": open, "land": land});
        json!({"instances": [{"item_id": "a", "start": "2024-01-01", "target": sales, "past_feat_dynamic_real": [visits], "features": features}]})
    };
    let server = Server::start(desk.command("serve"));
    assert_eq!(server.invoke(&request(json!(open), json!("GB")))[0]["mean"], json!(expected));
    assert!(expected[1] == 0.0 && expected[2] > 10.0);
    server.refuses(request(json!(vec![2; 60]), json!("GB")), 400, "features.open");
    server.refuses(request(json!(open), Value::Null), 400, "no country");
}
