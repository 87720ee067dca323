//! How `deepar serve` treats its clients, SageMaker among them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::*;
use crate::support::*;

fn ping(mut stream: &TcpStream) -> String {
    stream.write_all(b"GET /ping HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
    BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}

#[test]
fn it_takes_what_the_file_reader_takes() {
    let desk = Desk::new();
    for (freq, start, next) in [
        ("W", "2024-01-01/2024-01-07", "2024-01-22"),
        ("Q", "2024Q1", "2024-10-01"),
        ("Y", "2021", "2024-01-01"),
    ] {
        let record = |target: &str| {
            format!(r#"{{"item_id": "a", "start": "{start}", "target": [{target}]}}"#)
        };
        desk.write("x.jsonl", record(&["3, 1, 4"; 9].join(",")));
        desk.ok(&format!(
            "train --data x.jsonl --set data.freq={freq} --prediction-length 2 {BRIEFLY}"
        ));
        let (plans, configuration) = (
            [record("1, NaN, 3"), record("1, NaN, 30")],
            json!({"output_types": ["times", "mean"]}),
        );
        let body =
            format!(r#"{{"instances": [{}], "configuration": {configuration}}}"#, plans.join(","));
        let (status, text) =
            Server::start(desk.command("serve")).send("POST /invocations", "", &body);
        assert_eq!(status, 200, "{text}");
        let found = &serde_json::from_str::<Value>(&text).unwrap()["predictions"];
        assert_eq!([&found[1]["item_id"], &found[1]["times"][0]], ["a", next]);
        assert_ne!(found[0]["mean"], found[1]["mean"]);
    }
}

#[test]
fn it_gives_running_totals_over_a_shorter_horizon() {
    let desk = Desk::with_model();
    let expected = desk.ok("predict --data sales.csv --cumulative --prediction-length 3").stdout;
    let server = Server::start(desk.command("serve"));
    let request = |steps| json!({"instances": [north()], "configuration": {"cumulative": true, "prediction_length": steps}});
    assert_eq!(server.invoke(&request(3))[0]["quantiles"]["0.9"], json!(column(&expected, 5)[..3]));
    server.refuses(request(6), 400, "prediction_length is 6");
}

#[test]
fn refusals_reach_a_client_that_is_still_sending_or_has_yet_to() {
    let desk = Desk::with_model();
    let mut command = desk.command("serve");
    command.env("DEEPAR_TOKEN", "right");
    let (server, token) = (Server::start(command), "Authorization: Bearer right\r\n");
    for (route, headers, megabytes, status) in
        [("/invocations", "", 5, 401), ("/invocations", token, 20, 413), ("/other", token, 5, 404)]
    {
        assert_eq!(
            server.send(&format!("POST {route}"), headers, &" ".repeat(megabytes << 20)).0,
            status
        );
    }
    let stream =
        server.begin("POST /invocations", &format!("{token}Expect: 100-continue\r\n"), 1 << 30);
    assert_mentions(&BufReader::new(stream).lines().next().unwrap().unwrap(), &["413"]);
    let metrics = server.send("GET /metrics", token, "").1;
    assert_mentions(
        &metrics,
        &[r#"{route="/invocations",status="413"} 2"#, r#"{route="other",status="404"} 1"#],
    );
}

#[test]
fn an_idle_connection_has_a_time_out_of_its_own() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve --timeout 1"));
    let [kept, mut silent] = [(); 2].map(|()| TcpStream::connect(&server.address).unwrap());
    assert_mentions(&ping(&kept), &["200"]);
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    std::thread::sleep(Duration::from_millis(500));
    assert_mentions(&ping(&kept), &["200"]);
}

#[cfg(unix)]
#[test]
fn ping_gets_in_when_idle_connections_take_every_descriptor() {
    let desk = Desk::with_model();
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "ulimit -n 64; exec \"$0\" serve --timeout 600 \"$@\""])
        .arg(desk.command("").get_program());
    command.current_dir(desk.path("")).stdout(std::process::Stdio::piped());
    let server = Server::start(command);
    let all = [(); 101].map(|()| TcpStream::connect(&server.address).unwrap());
    all[100].set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert_mentions(&ping(&all[100]), &["200"]);
}

/// A tree of JSON values takes about a hundred times the size of such bodies.
#[test]
#[cfg(target_os = "linux")]
fn the_largest_requests_are_parsed_within_200_mb() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve"));
    let bodies = [
        ("\"target\":[1,2],\"notes\"", "{\"\":1},", 200),
        ("\"target\"", "1,", 200),
        ("\"target\"", "[[]],", 400),
        ("\"target\":[1,2],\"notes\"", "[\"a\"],", 200),
    ];
    for (key, item, status) in bodies {
        let items = item.repeat(5_900_000 / item.len());
        let body = format!(r#"{{"instances":[{{"start":"1900-01-01",{key}:[{items}1]}}]}}"#);
        let (found, text) = server.send("POST /invocations", "", &body);
        assert_eq!(found, status, "{item} {text:.300}");
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() < 200_000, "{peak}");
}

#[test]
fn work_for_a_client_that_has_gone_is_dropped() {
    let desk = Desk::with_model();
    let server = Server::start(desk.command("serve --max-draws 100000000000"));
    let configuration = json!({"num_samples": 50_000, "output_types": ["mean"]});
    let body =
        json!({"instances": vec![north(); 10_000], "configuration": configuration}).to_string();
    let mut stream = server.begin("POST /invocations", "", body.len());
    stream.write_all(body.as_bytes()).unwrap();
    server.wait_for_metric("deepar_queue_length 1\n");
    drop(stream);
    server.wait_for_metric("deepar_queue_length 0\n");
    server.wait_for_metric("deepar_forecasts_total 0\n");
}

/// The image's variables, but for the model's folder and the host, which a test must keep to itself.
#[test]
fn it_starts_as_sagemaker_starts_the_image_and_takes_a_batch_transform() {
    let (desk, dockerfile) = (Desk::with_model(), include_str!("../../Dockerfile"));
    assert_mentions(
        dockerfile,
        &["DEEPAR_HOST=0.0.0.0", "DEEPAR_MODEL=/opt/ml/model", "ENTRYPOINT [\"deepar\"]"],
    );
    std::fs::rename(desk.path("model"), desk.path("mounted")).unwrap();
    let variables = dockerfile
        .lines()
        .filter_map(|line| line.strip_prefix("ENV "))
        .flat_map(str::split_whitespace);
    let mut command = desk.command("serve");
    command.envs(variables.map(|pair| pair.split_once('=').unwrap()));
    command.envs([
        ("DEEPAR_MODEL", "mounted"),
        ("DEEPAR_HOST", "127.0.0.1"),
        ("SAGEMAKER_BIND_TO_PORT", "0"),
    ]);
    let server = Server::start_as_it_is(command);
    assert!(!server.address.ends_with(":8080"));
    let parameters: Value =
        serde_json::from_str(&server.send("GET /execution-parameters", "", "").1).unwrap();
    assert_eq!(
        (&parameters["BatchStrategy"], &parameters["MaxPayloadInMB"]),
        (&json!("MULTI_RECORD"), &json!(6))
    );

    // These are more draws than one object may ask for, and a longer answer than is held back.
    let lines = format!("{:<511}\n", north().to_string()).repeat((6 << 20) / 512);
    let mut stream = TcpStream::connect(&server.address).unwrap();
    write!(stream, "POST /invocations HTTP/1.0\r\nContent-Length: {}\r\n\r\n{lines}", lines.len())
        .unwrap();
    let (status, text) = answer(stream);
    assert_eq!((status, text.lines().count()), (200, lines.lines().count()));
    let alone = &server.invoke(&json!({"instances": [north()]}))[0];
    assert_eq!(&serde_json::from_str::<Value>(text.lines().nth(12_000).unwrap()).unwrap(), alone);
}

#[test]
fn warnings_about_json_lines_are_logged() {
    let desk = Desk::new();
    let record = |category: usize| json!({"start": "2024-01-01", "target": [1, 2, 3, 4, 5, 6], "cat": [category]});
    desk.write("x.jsonl", format!("{}\n{}", record(0), record(1)));
    desk.ok(&format!("train --data x.jsonl --set data.freq=D --prediction-length 2 {BRIEFLY}"));
    let mut server = Server::start(desk.command("serve"));
    assert_eq!(server.send("POST /invocations", "", &record(99).to_string()).0, 200);
    server.child.kill().unwrap();
    assert_mentions(
        &std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap(),
        &["warning", "99"],
    );
}
