//! What reaches the backend and the client while a verdict waits for a body, whether or not Envoy holds the headers.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{GATEWAY, api_key, route, route_policy};
use postern_tests::{
    ByteBackend, Folder, Headers, Hub, PLUGIN_IN_BOOTSTRAP as PLUGIN, PlainEnvoy, Request, Response, Server,
    free_port, get, http_client, post, postern,
};
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

const SMALL_ONLY: &str = "rules:
  authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}
  authorization: {models: {patternMatching: {patterns: [{predicate: \"llm.model == 'small'\"}]}}}
  response: {success: {headers: {x-user: {plain: {expression: auth.identity.metadata.name}}}}}";

struct Gateway {
    headers: Headers,
    port: u16,
    backend: ByteBackend,
    envoy: PlainEnvoy,
    _hub: Hub,
    _folder: Folder,
}

impl Gateway {
    /// The policies are on the route `/llm`. `/open` has none.
    fn start(headers: Headers, policies: &[(&str, &str)], change: impl FnOnce(&mut Json)) -> Self {
        let policies: String =
            policies.iter().map(|(kind, spec)| route_policy(kind, "a/llm", spec)).collect();
        let manifests =
            [GATEWAY, &route("a/llm"), &route("a/open"), &api_key("a/ann", "key"), &policies].concat();
        let (folder, port, backend) =
            (Folder::with(&[("all.yaml", &manifests)]), free_port(), ByteBackend::start());
        let hub = Hub::with(&["-f", folder.path()]);
        let mut bootstrap = hub.bootstrap(&folder, headers, port, &backend.url);
        change(&mut bootstrap);
        Self { headers, port, backend, envoy: PlainEnvoy::start(bootstrap), _hub: hub, _folder: folder }
    }

    fn each(policies: &[(&str, &str)]) -> impl Iterator<Item = Self> {
        Headers::ALL.into_iter().map(|headers| Self::start(headers, policies, |_| {}))
    }

    #[track_caller]
    fn send(&self, request: &Request) -> Response {
        request.send(self.port)
    }

    /// A later request shows that nothing more is on its way.
    #[track_caller]
    fn assert_backend_got_no_body(&self) {
        assert_eq!(self.send(&get("/open")).status, 200);
        let received = self.backend.take();
        assert!(!received.contains('{') && !received.contains("xxx"), "{received:.900}");
        assert!(self.headers == Headers::GoFirst || !received.contains("/llm"), "{received:.900}");
    }
}

/// The model comes after that many bytes.
fn prompt(bytes: usize, model: &str) -> String {
    format!(r#"{{"input":"{}","model":"{model}"}}"#, "x".repeat(bytes))
}

fn call(body: &str) -> Request {
    post("/llm", body).bearer("key")
}

fn chunked() -> Request {
    get("/llm")
        .method("POST")
        .bearer("key")
        .header("content-type", "application/json")
        .header("transfer-encoding", "chunked")
}

#[test]
fn an_allowed_body_arrives_whole_and_no_byte_of_a_refused_one_does() {
    for gateway in Gateway::each(&[("AuthPolicy", SMALL_ONLY)]) {
        // The last is far past Envoy's buffer limit.
        for bytes in [3, 100_000, 20 << 20] {
            let body = prompt(bytes, "small");
            assert_eq!(gateway.send(&call(&body).header("x-user", "root")).status, 200);
            let received = gateway.backend.take();
            assert!(
                received.ends_with(&body)
                    && received.contains("x-user: ann\r\n")
                    && !received.contains("root")
            );

            assert_eq!(gateway.send(&call(&prompt(bytes, "large"))).status, 403);
            gateway.assert_backend_got_no_body();
        }
        let in_parts =
            |end| chunked().open(gateway.port).chunk(r#"{"mod"#).chunk(end).chunk("").response().status;
        assert_eq!(in_parts(r#"el":"large"}"#), 403);
        assert_eq!(in_parts(r#"el":"small","model":"large"}"#), 400);
        let trailers = chunked().open(gateway.port).chunk(r#"{"model":"large"}"#).write("0\r\nx: y\r\n\r\n");
        assert_eq!(trailers.response().status, 403, "Envoy drops the trailers of HTTP/1.1");
        gateway.assert_backend_got_no_body();
        assert_eq!(in_parts(r#"el":"small"}"#), 200);

        let client = http_client().http2_prior_knowledge().build().unwrap();
        for (model, status) in [("small", 200), ("large", 403)] {
            let request = client.post(format!("http://127.0.0.1:{}/llm", gateway.port)).bearer_auth("key");
            let body = reqwest::blocking::Body::new(std::io::Cursor::new(prompt(3 << 20, model)));
            assert_eq!(
                request.header("content-type", "application/json").body(body).send().unwrap().status(),
                status
            );
        }
    }
}

#[test]
fn what_the_headers_decide_is_answered_without_the_body_and_never_reaches_the_backend() {
    for gateway in Gateway::each(&[("AuthPolicy", SMALL_ONLY)]) {
        let head = |length: usize| get("/llm").method("POST").header("content-length", length.to_string());
        let json = |length| head(length).header("content-type", "application/json");
        for (request, status) in [
            (json(10), 401),
            (json(0).bearer("key"), 403),
            (get("/llm").bearer("key"), 403),
            (json((32 << 20) + 1).bearer("key"), 413),
            (head(10).bearer("key"), 415),
            (json(10).bearer("key").header("content-encoding", "gzip"), 415),
        ] {
            assert_eq!(request.open(gateway.port).response().status, status);
        }
        assert_eq!(gateway.backend.take(), "");

        let mut endless = chunked().open(gateway.port).chunk(r#"{"input":""#);
        for _ in 0..32 {
            endless = endless.chunk(&"x".repeat(1 << 20));
        }
        assert_eq!(endless.response().status, 413);
        gateway.assert_backend_got_no_body();
    }
}

#[test]
fn trailers_do_not_carry_a_held_body_past_its_rule() {
    for gateway in Gateway::each(&[("AuthPolicy", SMALL_ONLY)]) {
        let exchange = async {
            let stream = tokio::net::TcpStream::connect(("127.0.0.1", gateway.port)).await.unwrap();
            let (mut client, connection) = h2::client::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            let head = axum::http::Request::post("http://shop.example.com/llm")
                .header("authorization", "Bearer key");
            let head = head.header("content-type", "application/json").body(()).unwrap();
            let (response, mut body) = client.send_request(head, false).unwrap();
            body.send_data(prompt(3, "large").into(), false).unwrap();
            body.send_trailers(
                [("x".parse().unwrap(), 1.into())].into_iter().collect::<axum::http::HeaderMap>(),
            )
            .unwrap();
            response.await.unwrap().status()
        };
        assert_eq!(tokio::runtime::Runtime::new().unwrap().block_on(exchange), 400);
        gateway.assert_backend_got_no_body();
    }
}

#[test]
fn a_reply_to_the_headers_alone_is_not_passed_on() {
    let gateway = Gateway::start(Headers::GoFirst, &[("AuthPolicy", SMALL_ONLY)], |bootstrap| {
        let routes =
            PLUGIN.replace("http_filters/0/typed_config/config", "route_config/virtual_hosts/0/routes");
        let routes = bootstrap.pointer_mut(&routes).unwrap().as_array_mut().unwrap();
        let mut direct = routes.iter().find(|route| route.to_string().contains("/llm")).unwrap().clone();
        direct.as_object_mut().unwrap().remove("route");
        direct["match"]["headers"] = json!([{"name": "x-direct", "present_match": true}]);
        direct["direct_response"] = json!({"status": 200, "body": {"inline_string": "secret"}});
        routes.insert(0, direct);
    });
    let upload = chunked().header("x-reply", "early").open(gateway.port);
    gateway.envoy.admin.wait_for_stat("upstream_rq_200", |replies| replies > 0);
    let early = upload.chunk(&prompt(3, "large")).chunk("").response();
    assert!([403, 503].contains(&early.status) && !early.body.contains("secret"), "{early:?}");
    let refused = chunked().method("PUT").header("x-reply", "early").open(gateway.port).response();
    assert!(refused.status == 405 && !refused.body.contains("secret"), "{refused:?}");
    let direct = chunked().header("x-direct", "1").open(gateway.port).response();
    assert_eq!(
        (direct.status, direct.reason().as_str()),
        (503, "the gateway answered before the body could be judged")
    );
    gateway.assert_backend_got_no_body();
}

/// A service that says which models are allowed. It answers once for each permit.
fn catalogue() -> (Server, Arc<Semaphore>, String) {
    let permits = Arc::new(Semaphore::new(0));
    let gate = permits.clone();
    let server = Server::start(Router::new().fallback(async move |model: String| {
        gate.acquire().await.unwrap().forget();
        JsonBody(json!({"allowed": model.contains("small")}))
    }));
    let call =
        json!({"url": server.url, "method": "POST", "timeout": 10_000, "body": {"expression": "llm.model"}});
    let spec = json!({"rules": {
        "metadata": {"model": {"http": call}},
        "authorization": {"known": {"patternMatching": {"patterns": [{"predicate": "auth.metadata.model.allowed"}]}}},
    }});
    (server, permits, spec.to_string())
}

#[test]
fn a_body_and_an_early_reply_wait_for_a_service_that_judges_the_body() {
    let (service, permits, spec) = catalogue();
    for gateway in Gateway::each(&[("AuthPolicy", &spec)]) {
        for (model, status) in [("small", 200), ("large", 403)] {
            for reply in ["late", "early"] {
                let (body, calls) = (prompt(9, &format!("{model}-{reply}")), service.received().len());
                let upload = call(&body).header("x-reply", reply).open(gateway.port);
                postern_tests::eventually("the call", || (service.received().len() > calls).then_some(()));
                if gateway.headers == Headers::GoFirst {
                    gateway.backend.wait_for(&format!("x-reply: {reply}"));
                }
                gateway.assert_backend_got_no_body();
                permits.add_permits(1);
                let response = upload.response();
                assert_eq!(
                    (response.status, response.body == "secret"),
                    (status, status == 200),
                    "{response:?}"
                );
                if status == 200 && reply == "late" {
                    assert!(gateway.backend.take().ends_with(&body));
                } else if status == 403 {
                    gateway.assert_backend_got_no_body();
                }
                gateway.backend.take();
            }
        }
        // This is the one case where Envoy's own buffer limit counts.
        permits.add_permits(1);
        let expected = if gateway.headers == Headers::Held { 200 } else { 413 };
        assert_eq!(gateway.send(&call(&prompt(2 << 20, "small-but-long"))).status, expected);
        assert_eq!(gateway.send(&get("/open")).status, 200);
    }
}

#[test]
fn a_global_limit_counts_by_the_body_and_its_waits_lose_nothing() {
    let limits = "limits:
      models: {rates: [{limit: 2, window: 1h}], counters: [{expression: \"requestBodyJSON('/model')\"}], when: [{predicate: \"request.path == '/llm'\"}]}
      all: {rates: [{limit: 4, window: 1h}]}";
    for gateway in Gateway::each(&[("RateLimitPolicy", limits)]) {
        let upload = "x".repeat(3 << 20);
        let not_json = get("/llm/files").method("POST").header("content-type", "audio/wav").body(&upload);
        assert_eq!(gateway.send(&not_json).status, 200, "no rule reads this body");
        assert!(gateway.backend.take().ends_with(&upload));
        for (model, status) in [("a", 200), ("a", 200), ("a", 429), ("b", 200), ("c", 429)] {
            let body = prompt(3 << 20, model);
            assert_eq!(gateway.send(&call(&body)).status, status, "{model}");
            if status == 200 {
                assert!(gateway.backend.take().ends_with(&body));
            } else {
                gateway.assert_backend_got_no_body();
            }
        }
        assert_eq!(gateway.envoy.admin.stat("postern.hub.calls.failed"), 0);
    }
}

/// Has Envoy try each request that fails twice more.
fn add_retries(config: &mut Json) {
    match config {
        Json::Object(fields) if fields.contains_key("match") && fields.contains_key("route") => {
            fields["route"]["retry_policy"] = json!({"retry_on": "5xx", "num_retries": 2});
        }
        Json::Object(fields) => fields.values_mut().for_each(add_retries),
        Json::Array(items) => items.iter_mut().for_each(add_retries),
        _ => {}
    }
}

#[test]
fn a_body_that_may_wait_for_quota_behind_its_headers_is_not_retried() {
    let limit = "limits: {models: {rates: [{limit: 9, window: 1h}], counters: [{expression: llm.model}]}}";
    let manifests =
        [GATEWAY, &route("a/llm"), &route("a/open"), &route_policy("RateLimitPolicy", "a/llm", limit)]
            .concat();
    let folder = Folder::with(&[("all.yaml", &manifests)]);
    let hub = Hub::with(&["-f", folder.path()]);
    for headers in Headers::ALL {
        let (port, backend) = (free_port(), Server::start(Router::new().fallback(StatusCode::BAD_GATEWAY)));
        let mut bootstrap = hub.bootstrap(&folder, headers, port, &backend.url);
        add_retries(&mut bootstrap);
        let _envoy = PlainEnvoy::start(bootstrap);

        for path in ["/llm", "/open"] {
            assert_eq!(post(path, &prompt(3, "small")).send(port).status, 502);
        }

        let tries = |path| backend.received().iter().filter(|call| call.line.ends_with(path)).count();
        assert_eq!([tries("/llm"), tries("/open")], [if headers == Headers::GoFirst { 1 } else { 3 }, 3]);
    }
}

#[test]
fn a_stream_is_made_to_ask_for_its_usage_with_a_length_where_headers_are_held() {
    for gateway in Gateway::each(&[("TokenRateLimitPolicy", &postern_tests::manifest::per_hour(10_000))]) {
        assert_eq!(gateway.send(&post("/llm/v1/chat/completions", r#"{"stream":true}"#)).status, 200);
        let (received, edited) =
            (gateway.backend.take(), r#"{"stream":true,"stream_options":{"include_usage":true}}"#);
        let framing = match gateway.headers {
            Headers::Held => format!("content-length: {}\r\n", edited.len()),
            Headers::GoFirst => "transfer-encoding: chunked\r\n".to_owned(),
        };
        assert!(received.contains(edited) && received.contains(&framing), "{received}");
    }
}

#[test]
fn a_dry_run_reports_on_a_body_and_holds_none_of_it() {
    for gateway in Gateway::each(&[("AuthPolicy", &format!("mode: DryRun\n{SMALL_ONLY}"))]) {
        let upload = chunked().open(gateway.port).chunk(r#"{"model":"#);
        gateway.backend.wait_for(r#"{"model":"#);
        assert_eq!(upload.chunk(r#""large"}"#).chunk("").response().status, 200);
        assert_eq!(
            [prompt(3, "small"), "{".to_owned()].map(|body| gateway.send(&call(&body)).status),
            [200; 2]
        );
        let stat = |name| gateway.envoy.admin.stat(&format!("postern.dry_run.{name}"));
        assert_eq!(["unauthorized", "malformed"].map(stat), [1, 1]);
    }
}

#[test]
fn a_client_that_holds_many_bodies_is_refused_and_others_are_not() {
    let gateway = Gateway::start(Headers::Held, &[("AuthPolicy", SMALL_ONLY)], |_| {});
    let start = format!(r#"{{"input":"{}"#, "x".repeat(25 << 20));
    let held = [(); 2].map(|()| chunked().open(gateway.port).chunk(&start));
    gateway.envoy.admin.wait_for_stat("gateway.downstream_cx_rx_bytes_total", |bytes| bytes > 50 << 20);
    assert_eq!(chunked().open(gateway.port).chunk(&start).response().status, 503);
    assert_eq!(gateway.send(&call(&prompt(25 << 20, "small")).from(2)).status, 200);
    drop(held);
    gateway.envoy.admin.wait_for_stat("gateway.downstream_rq_active", |active| active == 0);
    assert_eq!(gateway.send(&call(&prompt(25 << 20, "small"))).status, 200);
}

#[test]
fn a_module_that_cannot_see_bodies_closes_only_the_routes_that_read_them() {
    let folder = Folder::with(&[]);
    postern(&["module", "--no-request-bodies", "-o", &folder.file("postern.wasm")]).text();
    let gateway = Gateway::start(Headers::GoFirst, &[("AuthPolicy", SMALL_ONLY)], |bootstrap| {
        bootstrap.pointer_mut(PLUGIN).unwrap()["vm_config"]["code"]["local"] =
            json!({"filename": folder.file("postern.wasm")});
    });
    let response = gateway.send(&call(&prompt(3, "small")));
    assert!(response.status == 503 && response.reason().contains("this copy of the module"), "{response:?}");
    assert_eq!(gateway.backend.take(), "");
    assert_eq!(gateway.send(&post("/open", "{}")).status, 200);
}
