//! What a neighbour on the same worker sees while one tenant's routes are under a hostile load.
//!
//! The neighbour sends a request every 5 ms, each for a new bucket, so each waits for the hub. A latency counts
//! from when the request was due.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::routing::post;
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{GATEWAY, object, per_hour, route, route_policy};
use postern_tests::{Burst, Folder, Run, Server, fixture_jwks, fixture_token, get};
use serde_json::{Value as Json, json};

const LOAD_TIME: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_millis(5);
const SENDERS: u32 = 16;
const MAX_P99: Duration = Duration::from_millis(50);

struct Case {
    name: &'static str,
    policies: String,
    /// How many requests go at once, and the token of each.
    burst: usize,
    token: Box<dyn Fn(usize) -> String + Sync>,
    /// How many bursts may be unanswered. Past that the oldest is hung up on. With none, each is waited for.
    held_bursts: usize,
    reloads: bool,
}

fn cases(service: &Server) -> Vec<Case> {
    let auth = |rules: Json| route_policy("AuthPolicy", "b/blog", &json!({"rules": rules}).to_string());
    let limit = |spec: &str| route_policy("RateLimitPolicy", "b/blog", spec);
    let introspection = json!({"endpoint": format!("{}/slow", service.url), "credentialsRef": {"name": "client"}, "timeout": 10_000});
    let introspected = auth(json!({"authentication": {"users": {"oauth2Introspection": introspection}}}));
    let tokens = json!({"users": {"jwt": {"jwks": fixture_jwks()}}});
    let fetched_tokens = json!({"users": {"jwt": {"jwksUrl": format!("{}/keys", service.url)}}});
    let unfolding =
        format!("[{{request.headers.authorization: 0}}]{}", ".map(a, [a,a,a,a,a,a,a,a,a,a])".repeat(4));
    let selector = format!("request.headers{}", "|@tostr|@fromstr".repeat(14));
    let selectors = vec![json!({"selector": selector, "operator": "neq", "value": "x"}); 500];
    let good = fixture_token("ES384");
    let forged =
        good.replace(good.split('.').nth(1).unwrap(), fixture_token("editor").split('.').nth(1).unwrap());

    let case = |name, policies, burst, bytes: usize| Case {
        name,
        policies,
        burst,
        token: Box::new(move |number| format!("{number:0bytes$}")),
        held_bursts: 0,
        reloads: false,
    };
    let with = |token: String, case| Case { token: Box::new(move |_| token.clone()), ..case };
    vec![
        case("No load", String::new(), 0, 8),
        case("Bursts of 400 that a limit refuses", limit("limits: {all: {rates: [{limit: 10, window: 1h}], counters: [{expression: request.query}]}}"), 400, 8),
        Case { held_bursts: 60, ..case("12,000 tokens at a service that takes 9 s", introspected.clone(), 200, 8) },
        Case { held_bursts: 60, ..case("The same with tokens of 30 KB", introspected.clone(), 20, 30_000) },
        Case {
            held_bursts: 1,
            ..case("Clients that hang up, behind a `beforeAuth` limit", introspected + &limit("limits: {all: {rates: [{limit: 10, window: 1h}], beforeAuth: true}}"), 200, 8)
        },
        with(forged, case("Bad ES384 signatures, 100 at a time", auth(json!({"authentication": tokens})), 100, 0)),
        with(fixture_token("unknownKid").to_owned(), case("Unknown `kid`s, 100 at a time", auth(json!({"authentication": fetched_tokens})), 100, 0)),
        case(
            "A counter that unfolds a header of 58 KB",
            limit(&json!({"limits": {"all": {"rates": [{"limit": 5, "window": "1h"}], "counters": [{"expression": unfolding}]}}}).to_string()),
            20,
            58_000,
        ),
        case("Selectors that pass a million steps", auth(json!({"authorization": {"all": {"patternMatching": {"patterns": selectors}}}})), 20, 12_000),
        Case { reloads: true, ..case("A busy lease, with an edit after each burst", limit(&per_hour(1_000_000_000)), 100, 8) },
    ]
}

/// Each of the neighbour's latencies, and how many of its requests failed.
fn watch_neighbour(port: u16, is_over: &AtomicBool) -> (Vec<Duration>, usize) {
    let (started, errors) = (Instant::now(), &AtomicUsize::new(0));
    let send_every = move |first: u32| {
        let (stream, mut latencies) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
        for number in (first..).step_by(SENDERS as usize).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let due = started + PERIOD * (number + 1);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let response = get(format!("/shop?{number}")).send_on(stream.try_clone().unwrap());
            errors.fetch_add(usize::from(!response.is_ok_and(|it| it.status == 200)), Ordering::Relaxed);
            latencies.push(due.elapsed());
        }
        latencies
    };
    let mut latencies: Vec<Duration> = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|first| scope.spawn(move || send_every(first))).collect();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    latencies.sort();
    (latencies, errors.load(Ordering::Relaxed))
}

/// Returns how many requests it sent.
fn load(case: &Case, run: &Run, folder: &Folder) -> usize {
    let (started, mut held, mut sent) = (Instant::now(), BTreeMap::new(), 0);
    for round in (0_usize..).take_while(|_| started.elapsed() < LOAD_TIME) {
        let requests = (sent..sent + case.burst).map(|number| {
            let query = if case.reloads { 0 } else { round };
            (format!("/blog?{query}"), (case.token)(number))
        });
        let burst = Burst::send(run.ports[0], requests);
        sent += case.burst;
        if case.held_bursts > 0 || case.burst == 0 {
            held.insert(round, burst);
            held.retain(|other, _| other + case.held_bursts > round);
            // The pace of a client that does not wait for answers.
            std::thread::sleep(Duration::from_millis(100));
        } else {
            burst.statuses();
        }
        if case.reloads {
            let edit =
                route("z/other") + &route_policy("RateLimitPolicy", "z/other", &per_hour(round as i64));
            run.reload(|| folder.write("other.yaml", edit));
        }
    }
    sent
}

fn main() {
    let slow = async || {
        tokio::time::sleep(Duration::from_secs(9)).await;
        JsonBody(json!({"active": true}))
    };
    let service = Server::start(Router::new().route("/slow", post(slow)).fallback(JsonBody(fixture_jwks())));
    let limit =
        "limits: {each: {rates: [{limit: 1000, window: 1h}], counters: [{expression: request.query}]}}";
    let client =
        object("v1", "Secret", "b/client", json!({"stringData": {"clientID": "a", "clientSecret": "b"}}));
    let base = [
        GATEWAY,
        &route("a/shop"),
        &route_policy("RateLimitPolicy", "a/shop", limit),
        &route("b/blog"),
        &client,
    ]
    .concat();

    println!("| The other tenant's load | Its requests | Errors | p50 | p99 |\n|---|---|---|---|---|");
    let mut missed = Vec::new();
    for case in cases(&service) {
        let folder = Folder::with(&[("all.yaml", &[&*base, &case.policies].concat())]);
        let (run, is_over) = (Run::on(&folder), AtomicBool::new(false));
        run.wait_for_status(&get("/shop"), 200);
        let port = run.ports[0];
        let ((latencies, errors), sent) = std::thread::scope(|scope| {
            let neighbour = scope.spawn(|| watch_neighbour(port, &is_over));
            let sent = load(&case, &run, &folder);
            is_over.store(true, Ordering::Relaxed);
            (neighbour.join().unwrap(), sent)
        });
        let [p50, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
        println!("| {} | {sent} | {errors} | {p50:.1?} | {p99:.1?} |", case.name);
        if errors > 0 || p99 > MAX_P99 {
            missed.push(case.name);
        }
    }
    assert!(missed.is_empty(), "the neighbour was hurt by: {missed:?}");
}
