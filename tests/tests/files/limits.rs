//! Limits under concurrency, across reloads and over time.

use std::net::TcpStream;
use std::sync::Barrier;

use postern_tests::manifest::{GATEWAY, per_hour, policy, route, route_policy};
use postern_tests::{Folder, Request, Run, eventually, get, http_client};

fn limited(spec: &str) -> Folder {
    Folder::with(&[
        ("routes.yaml", &[GATEWAY, &route("a/toys")].concat()),
        ("limit.yaml", &route_policy("RateLimitPolicy", "a/toys", spec)),
    ])
}

/// Opens a connection for each request, and then sends them all at once.
fn at_once(port: u16, requests: &[Request]) -> Vec<u16> {
    let barrier = &Barrier::new(requests.len());
    std::thread::scope(|scope| {
        let connected: Vec<_> = requests
            .iter()
            .map(|request| (request, TcpStream::connect(("127.0.0.1", port)).unwrap()))
            .collect();
        let threads = connected.into_iter().map(|(request, stream)| {
            scope.spawn(move || {
                barrier.wait();
                request.send_on(stream).unwrap().status
            })
        });
        threads.collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn count(statuses: &[u16], status: u16) -> usize {
    statuses.iter().filter(|it| **it == status).count()
}

#[test]
fn four_workers_admit_exactly_100_of_500_concurrent_requests() {
    let folder = limited(
        "limits: {all: {rates: [{limit: 100, window: 1h}], counters: [{expression: request.query}]}}",
    );
    let run = Run::start(&["-f", folder.path(), "--workers", "4"]);
    for round in 0..3 {
        let statuses = at_once(run.ports[0], &vec![get(format!("/toys?{round}")); 500]);
        assert_eq!((count(&statuses, 200), count(&statuses, 429)), (100, 400));
    }
    for worker in 0..4 {
        assert!(
            run.admin.stat(&format!("worker_{worker}.downstream_cx_total")) > 0,
            "worker {worker} took no part"
        );
    }
    run.admin.wait_for_stat("postern.requests.allowed", |count| count == 300);
    assert_eq!(run.admin.stat("postern.requests.limited"), 1200);
}

#[test]
fn four_workers_that_hold_slices_of_a_busy_bucket_admit_exactly_its_limit() {
    const LIMIT: usize = 6_000;
    const CLIENTS: usize = 12;
    let folder = limited(&per_hour(LIMIT as i64));
    let run = Run::start(&["-f", folder.path(), "--workers", "4"]);
    let (port, client) = (run.ports[0], &http_client().build().unwrap());
    let status =
        move || client.get(format!("http://127.0.0.1:{port}/toys")).send().unwrap().status().as_u16();
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(move || [(); LIMIT / CLIENTS].map(|()| status())));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert_eq!((count(&statuses, 200), status()), (LIMIT, 429));
}

#[test]
fn a_request_that_one_limit_refuses_is_charged_to_no_other() {
    let folder = limited(
        "limits: {all: {rates: [{limit: 1000, window: 1h}]}, user: {rates: [{limit: 20, window: 1h}], when: [{predicate: request.query == 'ann'}]}}",
    );
    let run = Run::start(&["-f", folder.path(), "--workers", "4"]);
    assert_eq!(count(&at_once(run.ports[0], &vec![get("/toys?ann"); 200]), 200), 20);
    assert_eq!(run.send(&get("/toys")).number("x-ratelimit-remaining"), 1000 - 20 - 1);
}

#[test]
fn counts_survive_reloads_and_an_edit_of_the_maximum() {
    let folder = limited(&per_hour(2));
    let run = Run::on(&folder);
    assert_eq!([(); 3].map(|()| run.status(&get("/toys"))), [200, 200, 429]);
    folder.write("more.yaml", route("a/news"));
    run.wait_for_status(&get("/news"), 200);
    assert_eq!(run.status(&get("/toys")), 429);
    folder.write("limit.yaml", route_policy("RateLimitPolicy", "a/toys", &per_hour(3)));
    assert_eq!(run.wait_for_status(&get("/toys"), 200).number("x-ratelimit-remaining"), 0);
}

#[test]
fn a_429_says_when_to_retry_by_the_window_that_ends_last() {
    let folder = limited(
        "limits: {burst: {rates: [{limit: 2, window: 5m}]}, steady: {rates: [{limit: 2, window: 1h}]}}",
    );
    let run = Run::on(&folder);
    let [.., refused] = [(); 3].map(|()| run.send(&get("/toys")));
    assert_eq!(
        (refused.status, refused.number("x-ratelimit-limit"), refused.number("x-ratelimit-remaining")),
        (429, 2, 0)
    );
    assert!((3000..=3600).contains(&refused.number("retry-after")), "{refused:?}");
    assert_eq!(refused.number("x-ratelimit-reset"), refused.number("retry-after"));
}

#[test]
fn a_window_ends() {
    let folder = limited("limits: {all: {rates: [{limit: 1, window: 500ms}]}}");
    let run = Run::on(&folder);
    assert_eq!(run.wait_for_status(&get("/toys"), 429).number("retry-after"), 1);
    run.wait_for_status(&get("/toys"), 200);
}

#[test]
fn dry_runs_are_counted_and_logged_by_name_and_refuse_nothing() {
    let folder = limited(&per_hour(5));
    let trials = [
        ("RateLimitPolicy", "a/tighter", per_hour(2)),
        ("AuthPolicy", "a/keys", postern_tests::manifest::NEEDS_KEY.to_owned()),
    ];
    let trial = |(kind, path, spec): &(&str, &str, String)| {
        policy(kind, path, "HTTPRoute/toys", &format!("mode: DryRun\n{spec}"))
    };
    let isolation = route("b/news")
        + &route_policy("IsolationPolicy", "b/news", "{mode: DryRun, identify: [{mtls: {}}]}");
    folder.write("trials.yaml", trials.iter().map(trial).collect::<String>() + &isolation);
    let run = Run::on(&folder);
    assert_eq!([(); 6].map(|()| run.status(&get("/toys"))), [200, 200, 200, 200, 200, 429]);
    assert_eq!(run.status(&get("/news")), 200);
    let stats = ["limited.a.tighter.all", "unauthenticated.a.keys.keys", "isolated.b.news"];
    assert_eq!(stats.map(|name| run.admin.stat(&format!("postern.dry_run.{name}"))), [3, 6, 1]);
    run.process.wait_for_log("dry run: a/tighter would refuse with 429 (limited), by \"all\"", 1);
}

/// The engine's own tests take the table past its capacity; this shows that reloads leave nothing behind.
#[test]
fn new_users_and_reloads_leave_envoys_memory_level() {
    let spec = |limit| {
        format!(
            "limits: {{user: {{rates: [{{limit: {limit}, window: 1s}}], counters: [{{expression: request.query}}]}}}}"
        )
    };
    let folder = limited(&spec(1));
    let run = Run::on(&folder);
    let mut readings = Vec::new();
    for round in 2..18 {
        folder.write("limit.yaml", route_policy("RateLimitPolicy", "a/toys", &spec(round)));
        eventually("the new limit", || {
            (run.send(&get("/toys")).number("x-ratelimit-limit") == round).then_some(())
        });
        (0..200).for_each(|user| assert_eq!(run.status(&get(format!("/toys?{round}-{user}"))), 200));
        let memory: serde_json::Value = serde_json::from_str(&run.admin.try_get("/memory").unwrap()).unwrap();
        readings.push((
            memory["allocated"].as_str().unwrap().parse::<u64>().unwrap(),
            run.admin.stat("wasm.*v8.active"),
        ));
    }
    let ((early_bytes, early_vms), (late_bytes, late_vms)) = (readings[3], readings[readings.len() - 1]);
    assert!(late_bytes < early_bytes + (4 << 20) && late_vms <= early_vms, "{readings:?}");
}
