//! What reading a body costs Envoy, by its size and its shape, and how soon a stream's first event arrives.

use std::convert::Infallible;
use std::io::Read;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::routing::post;
use futures::StreamExt as _;
use postern_tests::manifest::{GATEWAY, per_hour, route, route_policy};
use postern_tests::{Folder, PlainEnvoy, cpu_time, free_port, http_client, postern};
use reqwest::blocking::{Client, Response};
use serde_json::json;

use crate::report::Report;
use crate::rounds::Spread;

const ROUNDS: usize = 21;
/// Each side of a round gets this much.
const ROUND_MEBIBYTES: usize = 16;
const FIRST_EVENT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
const STREAM_PAUSE: Duration = Duration::from_millis(50);
const SENTENCE: &str =
    "Caf\u{e9} owners say that the \"gateway\" reads each line of a long prompt, and keeps none.\n";

/// It reads the whole request. A stream pauses after its first event.
fn start_backend() -> (tokio::runtime::Runtime, u16) {
    let whole = async |request: Request| request.into_body().into_data_stream().count().await.to_string();
    let stream = async |_body: String| {
        let rest = futures::stream::once(async {
            tokio::time::sleep(STREAM_PAUSE).await;
            "data: {\"choices\":[],\"usage\":{\"total_tokens\":9}}\n\n"
        });
        let events = futures::stream::iter([FIRST_EVENT]).chain(rest);
        ([("content-type", "text/event-stream")], Body::from_stream(events.map(Ok::<_, Infallible>)))
    };
    let router = Router::new().route("/{route}/completions", post(stream)).fallback(whole);
    let (runtime, port) = (tokio::runtime::Runtime::new().unwrap(), free_port());
    let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
    runtime.spawn(axum::serve(listener, router).into_future());
    (runtime, port)
}

struct Gateway {
    envoy: PlainEnvoy,
    port: u16,
    client: Client,
}

impl Gateway {
    fn start(backend_port: u16) -> Self {
        let rule = "rules: {authorization: {models: {patternMatching: {patterns: [{predicate: \"llm.model == 'small'\"}]}}}}";
        let manifests = [
            GATEWAY,
            &route("a/open"),
            &route("a/read"),
            &route("a/metered"),
            &route_policy("AuthPolicy", "a/read", rule),
            &route_policy("TokenRateLimitPolicy", "a/metered", &per_hour(1 << 40)),
        ];
        let (folder, port) = (Folder::with(&[("all.yaml", &manifests.concat())]), free_port());
        let flags = [format!("--port={port}"), format!("--upstream=http://127.0.0.1:{backend_port}")];
        let bootstrap =
            postern(&["compile", "-o", "envoy", "-f", folder.path(), &flags[0], &flags[1]]).json();
        Self { envoy: PlainEnvoy::start(bootstrap), port, client: http_client().build().unwrap() }
    }

    fn send(&self, path: &str, body: &str) -> Response {
        let request = self.client.post(format!("http://127.0.0.1:{}{path}", self.port));
        let response =
            request.header("content-type", "application/json").body(body.to_owned()).send().unwrap();
        assert_eq!(response.status(), 200);
        response
    }

    fn milliseconds_per_mebibyte(&self, path: &str, body: &str) -> f64 {
        let (before, count) =
            (cpu_time(self.envoy.process.id()), ((ROUND_MEBIBYTES << 20) / body.len()).max(1));
        for _ in 0..count {
            self.send(path, body).bytes().unwrap();
        }
        (cpu_time(self.envoy.process.id()) - before).as_secs_f64() * 1e3 / (count * body.len()) as f64
            * f64::from(1 << 20)
    }

    fn milliseconds_to_first_event(&self, route: &str) -> f64 {
        let started = Instant::now();
        let mut response = self.send(&format!("/{route}/completions"), r#"{"model":"small","stream":true}"#);
        response.read_exact(&mut [0; FIRST_EVENT.len()]).unwrap();
        let elapsed = started.elapsed();
        response.bytes().unwrap();
        elapsed.as_secs_f64() * 1e3
    }
}

/// Makes about that many bytes of messages.
type Shape = fn(usize) -> serde_json::Value;

pub(crate) fn measure(report: &mut Report) {
    let (_backend, backend_port) = start_backend();
    let gateway = Gateway::start(backend_port);
    let shapes: [(&str, Shape); 3] = [
        ("an image", |bytes| json!([{"role": "user", "content": "QUJD".repeat(bytes / 4)}])),
        ("prose", |bytes| json!([{"role": "user", "content": SENTENCE.repeat(bytes / SENTENCE.len())}])),
        ("one-line messages", |bytes| json!(vec![json!({"role": "user", "content": SENTENCE}); bytes / 120])),
    ];
    for (name, messages) in shapes {
        for mebibytes in [1, 4, 16] {
            let body = json!({"messages": messages(mebibytes << 20), "model": "small"}).to_string();
            let cost = |path| gateway.milliseconds_per_mebibyte(path, &body);
            let added = Spread::of((0..ROUNDS).map(|_| cost("/read") - cost("/open")));
            report.figure(&format!("A rule on {mebibytes} MiB of {name}, ms for each MiB"), &added.text(2));
        }
    }
    for (route, title) in [("open", "no policy"), ("metered", "a token limit")] {
        let delay = Spread::of((0..ROUNDS).map(|_| gateway.milliseconds_to_first_event(route)));
        report.figure(&format!("A stream's first event with {title}, ms"), &delay.text(2));
    }
}
