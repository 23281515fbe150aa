//! Checks that the hub makes with another service, and Rego.

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get as on_get, post};
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{GATEWAY, api_key, object, route, route_policy};
use postern_tests::{Folder, Hub, Run, Server, eventually, get, postern, postern_with_input};
use serde_json::json;

/// An identity provider, and a service of plans.
fn services() -> Server {
    let introspect = async |body: String| match body.split('&').next().unwrap() {
        "token=slow" => std::future::pending().await,
        "token=fault" => Err(StatusCode::INTERNAL_SERVER_ERROR),
        token => Ok(JsonBody(
            json!({"active": token != "token=revoked", "sub": token.trim_start_matches("token=")}),
        )),
    };
    let user_info =
        async |headers: HeaderMap| JsonBody(json!({"verified": headers["authorization"] != "Bearer new"}));
    Server::start(
        Router::new()
            .route("/introspect", post(introspect))
            .route("/userinfo", on_get(user_info))
            .route("/token", post(JsonBody(json!({"access_token": "minted", "expires_in": 3600}))))
            .route("/plans/ann", on_get(JsonBody(json!({"name": "gold"}))))
            .route("/program", on_get("allow { input.request.method == \"GET\" }"))
            .fallback(JsonBody(json!({}))),
    )
}

/// Each policy is a route's name and its rules, in which `$URL` is the services'.
fn manifests(services: &Server, policies: &[(&str, &str)]) -> String {
    let client = |path| {
        object(
            "v1",
            "Secret",
            path,
            json!({"stringData": {"clientID": "gateway", "clientSecret": "hunter2\n"}}),
        )
    };
    let routes = policies.iter().map(|(name, rules)| {
        let path = format!("a/{name}");
        route(&path)
            + &route_policy(
                "AuthPolicy",
                &path,
                &format!("rules: {{{}}}", rules.replace("$URL", &services.url)),
            )
    });
    [GATEWAY.to_owned(), client("a/client"), client("b/theirs")].into_iter().chain(routes).collect()
}

fn start(services: &Server, policies: &[(&str, &str)]) -> (Run, Folder) {
    let folder = Folder::with(&[("all.yaml", &manifests(services, policies))]);
    (Run::on(&folder), folder)
}

const INTROSPECTED: &str = "authentication: {users: {oauth2Introspection: {endpoint: '$URL/introspect', credentialsRef: {name: client}}, cache: {key: {value: x}, ttl: 600}}}";

#[test]
fn introspection_is_cached_and_a_failure_or_timeout_refuses() {
    let services = services();
    let hasty = INTROSPECTED.replace("credentialsRef", "timeout: 200, credentialsRef");
    let (run, folder) = start(
        &services,
        &[("api", INTROSPECTED), ("hasty", &hasty), ("foreign", &INTROSPECTED.replace("client}", "theirs}"))],
    );
    let status = |path: &str, token: &str| run.status(&get(path).bearer(token));
    assert_eq!(
        ["ann", "ann", "revoked", "revoked", "ann"].map(|token| status("/api", token)),
        [200, 200, 401, 401, 200]
    );
    assert_eq!(run.status(&get("/api")), 401);
    let calls = services.received();
    assert_eq!(
        (calls.len(), calls[0].headers["authorization"].to_str().unwrap()),
        (2, "Basic Z2F0ZXdheTpodW50ZXIy")
    );

    assert_eq!(status("/foreign", "ann"), 503, "the Secret is another namespace's");
    assert_eq!(services.received().len(), 2);
    assert_eq!([status("/api", "fault"), status("/hasty", "slow")], [503, 503]);
    let visible = postern(&["compile", "-o", "config", "-f", folder.path()]).text() + &run.process.log();
    assert!(
        !visible.contains("hunter2") && !visible.contains("revoked") && !visible.contains("/introspect"),
        "{visible}"
    );
}

#[test]
fn metadata_reaches_rules_and_headers_and_callbacks_are_made_whatever_the_verdict() {
    let services = services();
    let rules = format!(
        "{INTROSPECTED},
        metadata: {{
          profile: {{userInfo: {{userInfoUrl: '$URL/userinfo'}}}},
          plan: {{http: {{url: '$URL/plans/{{auth.identity.sub}}', oauth2: {{tokenUrl: '$URL/token', clientId: gateway, clientSecretRef: {{name: client, key: clientSecret}}}}}}}}}},
        authorization: {{paying: {{patternMatching: {{patterns: [{{predicate: \"auth.metadata.profile.verified && auth.metadata.plan.name == 'gold'\"}}]}}}}}},
        response: {{success: {{headers: {{x-plan: {{plain: {{selector: auth.metadata.plan.name}}}}}}}}}},
        callbacks: {{audit: {{http: {{url: '$URL/audit', method: POST, contentType: application/json, bodyParameters: {{user: {{selector: auth.identity.sub}}}}}}}}}}"
    );
    let (run, _folder) = start(&services, &[("api", &rules)]);
    assert_eq!(run.send(&get("/api").bearer("ann")).echo()["headers"]["x-plan"], "gold");
    assert_eq!(["bob", "new", ".."].map(|user| run.status(&get("/api").bearer(user))), [403; 3]);

    let to = |start: &str| {
        services.received().into_iter().filter(|call| call.line.starts_with(start)).collect::<Vec<_>>()
    };
    let audited = eventually("the callbacks", || Some(to("POST /audit")).filter(|calls| calls.len() >= 4));
    let mut bodies: Vec<_> = audited.into_iter().map(|call| call.body).collect();
    bodies.sort();
    assert_eq!(bodies, ["..", "ann", "bob", "new"].map(|user| json!({"user": user}).to_string()));
    assert_eq!(
        (to("POST /token").len(), to("GET /plans/ann")[0].headers["authorization"].to_str().unwrap()),
        (1, "Bearer minted")
    );
    assert!(services.received().iter().all(|call| call.line != "GET /"), "a user's name led out of /plans/");
}

#[test]
fn rego_needs_the_hub_only_if_it_reads_the_request_and_has_a_time_limit() {
    let services = services();
    let opa = |program: &str| format!("authorization: {{rule: {{opa: {{rego: {}}}}}}}", json!(program));
    let by_key = "authentication: {keys: {apiKey: {selector: {}}}}, ".to_owned()
        + &opa("allow { input.auth.identity.metadata.name == \"ann\" }");
    let endless = |start: &str| {
        opa(&format!("allow {{ {start}; r := numbers.range(1, 2000); r[_] + r[_] + r[_] < 0 }}"))
    };
    let policies = [
        ("keys", by_key.as_str()),
        ("never", &opa("allow = false")),
        ("reads", &opa("allow { input.request.headers[\"x-team\"] == \"red\" }")),
        ("fetched", "authorization: {rule: {opa: {externalPolicy: {url: '$URL/program'}}}}"),
        ("endless", &endless("input.request.method")),
    ];
    let (run, folder) = start(&services, &policies);
    run.reload(|| folder.write("keys.yaml", api_key("a/ann", "ann") + &api_key("a/bob", "bob")));
    run.wait_for_status(&get("/keys").bearer("ann"), 200);
    assert_eq!([get("/keys").bearer("bob"), get("/never")].map(|request| run.status(&request)), [403, 403]);
    let config = postern(&["compile", "-o", "config", "-f", folder.path()]).text();
    assert_eq!(config.matches("\"outside\"").count(), 3, "{config}");

    assert_eq!(run.status(&get("/endless")), 503);
    assert_eq!(["red", "blue"].map(|team| run.status(&get("/reads").header("x-team", team))), [200, 403]);
    assert_eq!(["GET", "PUT"].map(|method| run.status(&get("/fetched").method(method))), [200, 403]);

    for (rules, message) in [(endless("true"), "it takes over 1 s"), (opa("\nallow {"), "line 2")] {
        let output = postern_with_input(&["check", "-f", "-"], manifests(&services, &[("api", &rules)]));
        assert!(
            output.code == 1 && output.stderr.contains(message) && output.stderr.contains("rule.opa.rego"),
            "{output:?}"
        );
    }
}

#[test]
fn a_hub_that_runs_alone_makes_the_checks_of_its_own_manifests() {
    let services = services();
    let rules = "metadata: {plan: {http: {url: '$URL/plans/ann', sharedSecretRef: {name: client, key: clientSecret}, credentials: {customHeader: {name: x-key}}}}},
        authorization: {
          first: {opa: {version: v1, allValues: true, rego: \"plan := input.auth.metadata.plan.name\\nallow if plan == \\\"gold\\\"\"}}},
        response: {success: {headers: {x-plan: {plain: {selector: auth.authorization.first.plan}}}}}";
    let folder = Folder::with(&[("all.yaml", &manifests(&services, &[("api", rules)]))]);
    let statuses = [Hub::start(None), Hub::with(&["-f", folder.path()])].map(|hub| {
        let run = Run::start(&["-f", folder.path(), "--hub", &hub.url, "--secret-file", &hub.secret_file()]);
        let response = run.send(&get("/api"));
        (response.status, response.body.contains(r#""x-plan":"gold""#))
    });
    assert_eq!(statuses, [(503, false), (200, true)]);
    let explained = postern(&["explain", "-f", folder.path(), "-o", "json", "x/api"]).json();
    assert_eq!(explained["requestHeaders"], json!([["x-plan", "gold"]]));
    assert_eq!(
        services.received().iter().map(|call| call.headers["x-key"].as_bytes()).collect::<Vec<_>>(),
        [b"hunter2"; 2]
    );
}
