//! Requests that wait, in bursts, behind slow services and through reloads, cost their neighbours nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, Request};
use axum::routing::post;
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{GATEWAY, object, per_hour, route, route_policy};
use postern_tests::{Burst, Folder, Run, Server, eventually, fixture_jwks, fixture_token, free_port, get};
use serde_json::json;
use tokio::sync::watch;

use crate::{admitted, limited};

/// A service whose `/slow` answers only once it has been released.
struct Service {
    server: Server,
    is_released: Arc<watch::Sender<bool>>,
}

impl Service {
    fn start() -> Self {
        let is_released = Arc::new(watch::Sender::new(false));
        let gate = is_released.clone();
        let slow = async move || {
            gate.subscribe().wait_for(|is_released| *is_released).await.unwrap();
            JsonBody(json!({"active": true}))
        };
        let router = Router::new().route("/slow", post(slow)).fallback(JsonBody(json!({"active": true})));
        Self { server: Server::start(router), is_released }
    }

    fn calls(&self, path: &str) -> usize {
        self.server.received().iter().filter(|call| call.line.ends_with(path)).count()
    }

    fn wait_for_calls(&self, path: &str, count: usize) {
        eventually("the calls", || (self.calls(path) >= count).then_some(()));
    }

    /// A route whose tokens are introspected at `path`.
    fn introspecting(&self, route_path: &str, path: &str) -> String {
        let check = json!({"endpoint": format!("{}{path}", self.server.url), "credentialsRef": {"name": "client"}, "timeout": 10_000});
        let rule = json!({"oauth2Introspection": check, "cache": {"key": {"value": "x"}, "ttl": 600}});
        let (namespace, _) = route_path.split_once('/').unwrap();
        let client = json!({"stringData": {"clientID": "a", "clientSecret": "b"}});
        let spec = json!({"rules": {"authentication": {"users": rule}}});
        route(route_path)
            + &object("v1", "Secret", &format!("{namespace}/client"), client)
            + &route_policy("AuthPolicy", route_path, &spec.to_string())
    }

    /// An open route that calls `path` back with each request's `Authorization`.
    fn calling_back(&self, route_path: &str, path: &str) -> String {
        let call = json!({"url": format!("{}{path}", self.server.url), "method": "POST", "timeout": 10_000, "body": {"expression": "request.headers.authorization"}});
        let spec = json!({"rules": {"callbacks": {"audit": {"http": call}}}});
        route(route_path) + &route_policy("AuthPolicy", route_path, &spec.to_string())
    }
}

fn start(manifests: &[String], arguments: &[&str]) -> (Run, Folder) {
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("all.yaml", &manifests.concat())]);
    (Run::start(&[&["-f", folder.path()], arguments].concat()), folder)
}

/// Has another tenant's edit reach every replica.
fn edit_something_else(run: &Run, folder: &Folder) {
    run.reload(|| {
        folder
            .write("other.yaml", route("z/other") + &route_policy("RateLimitPolicy", "z/other", &per_hour(0)))
    });
    for port in &run.ports {
        eventually("the edit", || (get("/other").send(*port).status == 429).then_some(()));
    }
}

fn distinct_tokens(path: &str, count: usize, bytes: usize) -> Vec<(String, String)> {
    (0..count).map(|number| (path.to_owned(), format!("{number:0bytes$}"))).collect()
}

#[test]
fn a_burst_that_is_refused_all_at_once_does_not_trap_the_module() {
    let (run, _folder) = start(&[limited("toys", 10, "")], &[]);
    let statuses = Burst::send(run.ports[0], distinct_tokens("/toys", 2_000, 8)).statuses();
    assert_eq!(statuses, BTreeMap::from([(200, 10), (429, 1_990)]));
}

#[test]
fn a_slow_service_holds_only_its_tenants_share_of_memory_and_stops_nobody_else() {
    let service = Service::start();
    let manifests = [
        service.introspecting("b/blog", "/slow"),
        service.introspecting("c/news", "/fast"),
        limited("toys", 10, ""),
    ];
    let (run, _folder) = start(&manifests, &[]);
    let flood = Burst::send(run.ports[0], distinct_tokens("/blog", 1_500, 30_000));
    run.admin.wait_for_stat("postern.requests.closed$", |refused| refused >= 1_200);

    for number in 0..50 {
        assert_eq!(run.status(&get(format!("/toys?{number}"))), 200);
        assert_eq!(run.status(&get("/news").bearer(&format!("{number:030000}"))), 200);
    }
    run.admin.wait_for_stat("postern.hub.checks.delayed_seconds", |seconds| seconds > 0);
    service.is_released.send_replace(true);
    let statuses = flood.statuses();
    assert!(statuses.keys().eq(&[200, 503]) && statuses[&200] > 200, "{statuses:?}");
    let memory = run.admin.stat("postern.memory_bytes");
    assert!(memory < 32 << 20, "{memory}");
}

#[test]
fn a_limit_before_auth_bounds_the_calls_of_clients_that_hang_up_and_of_a_burst() {
    let service = Service::start();
    let limit = "limits: {all: {rates: [{limit: 10, window: 1h}], beforeAuth: true}}";
    let manifests =
        [service.introspecting("b/blog", "/slow"), route_policy("RateLimitPolicy", "b/blog", limit)];
    let (run, _folder) = start(&manifests, &[]);
    let impatient = Burst::send(run.ports[0], distinct_tokens("/blog", 6, 8));
    service.wait_for_calls("/slow", 6);
    drop(impatient);

    let burst = Burst::send(run.ports[0], distinct_tokens("/blog", 200, 9));
    run.admin.wait_for_stat("postern.requests.limited$", |refused| refused >= 196);
    service.is_released.send_replace(true);
    assert_eq!((burst.statuses(), service.calls("/slow")), (BTreeMap::from([(200, 4), (429, 196)]), 10));
}

#[test]
fn a_later_limits_refusal_does_not_refund_a_request_that_called_a_service() {
    let service = Service::start();
    let limits = "limits: {calls: {rates: [{limit: 5, window: 1h}], beforeAuth: true}, plan: {rates: [{limit: 1, window: 1h}]}}";
    let manifests =
        [service.introspecting("b/blog", "/fast"), route_policy("RateLimitPolicy", "b/blog", limits)];
    let (run, _folder) = start(&manifests, &[]);
    for number in 0..20 {
        assert_eq!(
            run.status(&get("/blog").bearer(&number.to_string())),
            if number == 0 { 200 } else { 429 }
        );
    }
    assert_eq!(service.calls("/fast"), 5);
}

#[test]
fn a_lease_is_handed_back_after_a_reload() {
    let (run, folder) = start(&[limited("toys", 3_000, "")], &["--replicas", "2"]);
    assert_eq!(admitted(&run.ports[..1], "/toys", 1_000), 1_000);
    edit_something_else(&run, &folder);
    let mut left = 2_000;
    eventually("the rest of the quota", || {
        left -= admitted(&run.ports[1..], "/toys", left);
        (left == 0).then_some(())
    });
    assert_eq!(admitted(&run.ports, "/toys", 20), 0);
}

#[test]
fn answers_and_queued_callbacks_outlive_a_reload() {
    let service = Service::start();
    let (run, folder) =
        start(&[service.introspecting("c/news", "/fast"), service.calling_back("b/blog", "/slow")], &[]);
    assert_eq!(run.status(&get("/news").bearer("ann")), 200);
    assert_eq!(Burst::send(run.ports[0], distinct_tokens("/blog", 300, 8)).statuses()[&200], 300);
    service.wait_for_calls("/slow", 64);
    edit_something_else(&run, &folder);

    service.is_released.send_replace(true);
    service.wait_for_calls("/slow", 300);
    assert_eq!(run.status(&get("/news").bearer("ann")), 200);
    assert_eq!([service.calls("/fast"), service.calls("/slow")], [1, 300]);
}

#[test]
fn a_slow_callback_loses_only_its_own_tenants_calls_and_they_are_counted() {
    let service = Service::start();
    let (run, _folder) =
        start(&[service.calling_back("b/blog", "/slow"), service.calling_back("c/news", "/fast")], &[]);
    assert_eq!(Burst::send(run.ports[0], distinct_tokens("/blog", 400, 30_000)).statuses()[&200], 400);
    let dropped = run.admin.stat("postern.hub.calls.dropped");
    assert_eq!(Burst::send(run.ports[0], distinct_tokens("/news", 50, 30_000)).statuses()[&200], 50);
    service.wait_for_calls("/fast", 50);
    assert!(dropped > 0 && run.admin.stat("postern.hub.calls.dropped") == dropped, "{dropped}");
}

#[test]
fn requests_that_take_turns_at_costly_signatures_all_get_their_verdicts() {
    let auth = format!(
        "rules: {{authentication: {{users: {{jwt: {{jwks: {}}}}}, guests: {{anonymous: {{}}}}}}, authorization: {{known: {{patternMatching: {{patterns: [{{predicate: has(auth.identity.sub)}}]}}}}}}}}",
        fixture_jwks()
    );
    let (run, _folder) = start(&[route("b/blog"), route_policy("AuthPolicy", "b/blog", &auth)], &[]);
    let (good, other_claims) = (fixture_token("ES384"), fixture_token("editor").split('.').nth(1).unwrap());
    let forged = good.replace(good.split('.').nth(1).unwrap(), other_claims);
    let tokens = std::iter::repeat_n(forged, 150).chain([good.to_owned()]);
    let statuses = Burst::send(run.ports[0], tokens.map(|token| ("/blog".to_owned(), token))).statuses();
    assert_eq!(
        statuses,
        BTreeMap::from([(200, 1), (403, 150)]),
        "a caller that must wait is not taken for a guest"
    );
}

#[test]
fn a_body_and_trailers_that_arrive_during_a_wait_reach_the_backend() {
    let (service, runtime) = (Service::start(), tokio::runtime::Runtime::new().unwrap());
    let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", free_port()))).unwrap();
    let upstream = format!("http://{}", listener.local_addr().unwrap());
    let backend = runtime.spawn(async move {
        let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        let (request, _reply) = connection.accept().await.unwrap().unwrap();
        tokio::spawn(async move { while connection.accept().await.is_some() {} });
        let mut body = request.into_body();
        (body.data().await.unwrap().unwrap(), body.trailers().await.unwrap().unwrap())
    });
    let port = json!({"spec": {"ports": [{"port": 80, "appProtocol": "kubernetes.io/h2c"}]}});
    let manifests = [service.introspecting("b/blog", "/slow"), object("v1", "Service", "b/blog", port)];
    let (run, _folder) = start(&manifests, &["--upstream", &upstream]);

    let stream = runtime.block_on(tokio::net::TcpStream::connect(("127.0.0.1", run.ports[0]))).unwrap();
    let (mut client, connection) = runtime.block_on(h2::client::handshake(stream)).unwrap();
    let request = Request::post("http://shop.example.com/blog").header("authorization", "Bearer ann");
    let (_response, mut body) = client.send_request(request.body(()).unwrap(), false).unwrap();
    let trailers = HeaderMap::from_iter([("x-checksum".parse().unwrap(), "42".parse().unwrap())]);
    body.send_data(Bytes::from("text"), false).unwrap();
    body.send_trailers(trailers.clone()).unwrap();
    runtime.spawn(connection);
    service.wait_for_calls("/slow", 1);
    assert!(!backend.is_finished());

    service.is_released.send_replace(true);
    assert_eq!(runtime.block_on(backend).unwrap(), (Bytes::from("text"), trailers));
}
