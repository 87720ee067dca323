//! A running `deepar serve`, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::*;

pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) address: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub(crate) fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

impl Server {
    pub(crate) fn start(mut command: Command) -> Self {
        command.args(["--port", "0"]);
        Self::start_as_it_is(command)
    }

    pub(crate) fn start_as_it_is(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = line.strip_prefix("listening on http://").unwrap().to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address }
    }

    /// Sends the head of a request whose body has `length` bytes.
    pub(crate) fn begin(&self, route: &str, headers: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{route} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n").unwrap();
        stream
    }

    pub(crate) fn send(&self, route: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = self.begin(route, headers, body.len());
        stream.write_all(body.as_bytes()).unwrap();
        answer(stream)
    }

    #[track_caller]
    pub(crate) fn invoke(&self, request: &Value) -> Value {
        let (status, body) = self.send("POST /invocations", "", &request.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["predictions"].take()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, body: impl ToString, status: u16, part: &str) {
        let (found, text) = self.send("POST /invocations", "", &body.to_string());
        assert_eq!(found, status, "{text}");
        assert_mentions(
            serde_json::from_str::<Value>(&text).unwrap()["message"].as_str().unwrap(),
            &[part],
        );
    }

    pub(crate) fn wait_for_metric(&self, line: &str) {
        let is_shown = || self.send("GET /metrics", "", "").1.contains(line);
        assert!((0..20_000).any(|_| is_shown()), "{line}");
    }
}

pub(crate) fn north() -> Value {
    json!({"start": "2024-01-01 00:00:00", "target": column(&sales_csv(), 2)[..60], "item_id": "north"})
}
