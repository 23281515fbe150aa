//! Token limits on a backend that streams, counted in each replica and across replicas.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::routing::get as on_get;
use futures::StreamExt as _;
use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{Folder, Run, Server, get, http_client};
use tokio::sync::Semaphore;

const FIRST: &str = "data: {\"choices\": [{\"delta\": {\"content\": \"\\\"total_tokens\\\": 1\"}}]}\n\n";
const REST: [&str; 3] = ["data: {\"usage\": {\"tot", "al_tokens\": 6", "0}}\n\ndata: [DONE]\n\n"];

struct Llm {
    run: Run,
    backend: Server,
    /// A stream stops after its first event, until it gets a permit.
    go_on: Arc<Semaphore>,
    _folder: Folder,
}

impl Llm {
    /// Each query may use 100 tokens. `more` is for the limit.
    fn start(replicas: &str, more: &str) -> Self {
        let go_on = Arc::new(Semaphore::new(0));
        let permits = go_on.clone();
        let stream = async move || {
            let rest = futures::stream::once(async move {
                permits.acquire().await.unwrap().forget();
                futures::stream::iter(REST)
            });
            let chunks = futures::stream::iter([FIRST]).chain(rest.flatten());
            ([("content-type", "text/event-stream")], Body::from_stream(chunks.map(Ok::<_, Infallible>)))
        };
        let long = format!(r#"{{"text": "{}", "usage": {{"total_tokens": 60}}}}"#, "x".repeat(3 << 20));
        let backend = Server::start(
            Router::new()
                .route("/llm/stream", on_get(stream))
                .route(
                    "/llm/json",
                    on_get(r#"{"usage": {"total_tokens": 60, "input_tokens": 10, "output_tokens": 24}}"#),
                )
                .route("/llm/long", on_get(long))
                .route("/llm/silent", on_get("{}"))
                .route(
                    "/llm/zipped",
                    on_get(([("content-encoding", "gzip")], r#"{"usage": {"total_tokens": 1}}"#)),
                )
                .route("/llm/broken", on_get(StatusCode::BAD_GATEWAY)),
        );
        let spec = format!(
            "limits: {{each: {{rates: [{{limit: 100, window: 1h}}], counters: [{{expression: request.query}}], {more}}}}}"
        );
        let folder = Folder::with(&[(
            "all.yaml",
            &[GATEWAY, &route("a/llm"), &route_policy("TokenRateLimitPolicy", "a/llm", &spec)].concat(),
        )]);
        let run = Run::start(&["-f", folder.path(), "--upstream", &backend.url, "--replicas", replicas]);
        Self { run, backend, go_on, _folder: folder }
    }

    fn statuses<const N: usize>(&self, target: &str) -> [u16; N] {
        [(); N].map(|()| self.run.status(&get(target).header("accept-encoding", "gzip")))
    }

    /// Returns once the first event has come, while the backend holds back the rest.
    fn open_stream(&self, user: &str) -> impl Read {
        let url = format!("http://127.0.0.1:{}/llm/stream?{user}", self.run.ports[0]);
        let mut reply = http_client().build().unwrap().get(url).send().unwrap();
        let mut first = [0; FIRST.len()];
        reply.read_exact(&mut first).unwrap();
        assert_eq!(first, FIRST.as_bytes());
        reply
    }

    fn stream(&self, user: &str) {
        let reply = self.open_stream(user);
        self.go_on.add_permits(1);
        assert_eq!(std::io::read_to_string(reply).unwrap(), REST.concat());
    }
}

#[test]
fn usage_is_charged_from_json_and_from_a_stream_that_is_not_held_back() {
    let llm = Llm::start("1", "scope: Replica");
    assert_eq!(llm.statuses("/llm/json?ann"), [200, 200, 429]);
    assert_eq!(llm.statuses("/llm/long?bob"), [200, 200, 429]);
    assert!(llm.backend.received().iter().all(|request| request.headers["accept-encoding"] == "identity"));
    llm.stream("cy");
    llm.stream("cy");
    assert_eq!(llm.statuses("/llm/json?cy"), [429]);
}

#[test]
fn a_reply_whose_usage_is_never_seen_is_not_free() {
    let llm = Llm::start("1", "scope: Replica");
    assert_eq!(llm.statuses("/llm/silent?ann"), [200, 429]);
    assert_eq!(llm.statuses("/llm/zipped?bob"), [200, 429]);
    assert_eq!(llm.statuses("/llm/broken?cy"), [502; 5], "a failure costs nothing");
    drop(llm.open_stream("dee"));
    llm.run.admin.wait_for_stat("downstream_rq_rx_reset", |resets| resets > 0);
    assert_eq!(llm.statuses("/llm/broken?dee"), [429]);
}

#[test]
fn other_pointers_are_added_up() {
    let llm =
        Llm::start("1", "scope: Replica, usage: {pointers: [/usage/input_tokens, /usage/output_tokens]}");
    assert_eq!(llm.statuses("/llm/json?ann"), [200, 200, 200, 429]);
}

#[test]
fn tokens_used_at_one_replica_count_at_another() {
    let llm = Llm::start("2", "");
    llm.stream("ann");
    llm.stream("ann");
    llm.run.wait_for_status(&get("/llm/broken?ann"), 429);
    assert_eq!(
        ["ann", "bob"].map(|user| get(format!("/llm/json?{user}")).send(llm.run.ports[1]).status),
        [429, 200]
    );
    assert!(llm.backend.received().len() < 20, "the refusal came from admissions, and not from usage");
}
