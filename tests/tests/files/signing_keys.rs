//! Keys that are fetched from an issuer, and the other calls to one.

use axum::routing::any;
use axum::{Json as JsonBody, Router};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_tests::manifest::{GATEWAY, object, route, route_policy};
use postern_tests::{Answer, Folder, Issuer, Run, Server, SigningKey, eventually, free_port, get, postern};
use serde_json::json;

fn protected(path: &str, jwt: &str) -> String {
    route(path)
        + &route_policy(
            "AuthPolicy",
            path,
            &format!("rules: {{authentication: {{users: {{jwt: {{{jwt}}}}}}}}}"),
        )
}

#[test]
fn discovery_sets_the_issuer_and_a_refresh_follows_a_rotation() {
    let (old, new) = (SigningKey::new("old"), SigningKey::new("new"));
    let issuer = Issuer::start(free_port(), Answer::Keys(vec![old.jwk()]));
    let folder = Folder::with(&[
        ("gateway.yaml", GATEWAY),
        ("discovered.yaml", &protected("a/discovered", &format!("issuerUrl: '{}/', ttl: 1", issuer.url))),
        ("direct.yaml", &protected("a/direct", &format!("jwksUrl: '{}/keys'", issuer.url))),
        (
            "kuadrant.yaml",
            &protected("a/kuadrant", &format!("issuerUrl: '{}'", issuer.url))
                .replace("postern.dev/v1alpha1", "kuadrant.io/v1"),
        ),
    ]);
    let run = Run::on(&folder);
    let (token, foreign) =
        (old.sign(json!({"iss": issuer.url})), old.sign(json!({"iss": "https://other.example.com"})));
    for (path, foreign_status) in [("/discovered", 401), ("/direct", 200), ("/kuadrant", 200)] {
        assert_eq!(
            [&token, &foreign].map(|token| run.status(&get(path).bearer(token))),
            [200, foreign_status],
            "{path}"
        );
    }
    let header = format!("authorization: Bearer {token}");
    assert_eq!(
        postern(&["explain", "-f", folder.path(), "-o", "json", "-H", &header, "http://x/discovered"]).json()
            ["status"],
        200
    );

    issuer.answer(Answer::Keys(vec![new.jwk()]));
    run.wait_for_status(&get("/discovered").bearer(&new.sign(json!({"iss": issuer.url}))), 200);
    // A token that was cached goes with its key, at the next refresh.
    run.wait_for_status(&get("/discovered").bearer(&token), 401);
}

#[test]
fn the_last_good_keys_outlast_an_outage_and_a_stat_shows_it() {
    const STALENESS: &str = "postern.signing_keys.stale_seconds";
    let key = SigningKey::new("k1");
    let issuer = Issuer::start(free_port(), Answer::Keys(vec![key.jwk()]));
    let folder = Folder::with(&[(
        "all.yaml",
        &[GATEWAY, &protected("a/orders", &format!("jwksUrl: '{}/keys', ttl: 1", issuer.url))].concat(),
    )]);
    let run = Run::on(&folder);
    for (outage, reason) in [
        (Answer::Unavailable, "answered 503"),
        (Answer::Keys(Vec::new()), "no signing key"),
        (Answer::Silence, "did not answer in time"),
    ] {
        issuer.answer(outage);
        run.process.wait_for_log(reason, 1);
        run.admin.wait_for_stat(STALENESS, |seconds| seconds > 0);
        assert_eq!(run.status(&get("/orders").bearer(&key.sign(json!({"sub": reason})))), 200, "{reason}");
        assert_eq!(run.status(&get("/orders")), 401);
    }
    issuer.answer(Answer::Keys(vec![key.jwk()]));
    run.admin.wait_for_stat(STALENESS, |seconds| seconds == 0);
}

#[test]
fn an_issuer_that_starts_late_troubles_only_its_own_routes() {
    let key = SigningKey::new("k1");
    let (late_port, healthy) = (free_port(), Issuer::start(free_port(), Answer::Keys(vec![key.jwk()])));
    let late = protected("a/late", &format!("jwksUrl: 'http://127.0.0.1:{late_port}/realm/keys'"));
    let folder = Folder::with(&[(
        "all.yaml",
        &[GATEWAY, &late, &protected("b/healthy", &format!("jwksUrl: '{}/keys'", healthy.url))].concat(),
    )]);
    let run = Run::on(&folder);
    let token = key.sign(json!({}));
    let refused = run.send(&get("/late").bearer(&token));
    assert_eq!(
        (refused.status, refused.reason().as_str()),
        (503, "the issuer's signing keys are unavailable")
    );
    assert_eq!(
        [get("/late"), get("/late").bearer("garbled"), get("/healthy").bearer(&token)]
            .map(|it| run.status(&it)),
        [401, 401, 200]
    );

    let late = Issuer::start(late_port, Answer::Keys(vec![key.jwk()]));
    eventually("a fetch", || (late.fetches() > 0).then_some(()));
    run.wait_for_status(&get("/late").bearer(&token), 200);
}

#[test]
fn a_discovery_document_of_another_issuer_is_an_error_for_kuadrant_and_a_warning_for_postern() {
    const OTHER: &str = "https://login.example.com/any-tenant";
    let key = SigningKey::new("k1");
    let keys = Issuer::start(free_port(), Answer::Keys(vec![key.jwk()]));
    let document = json!({"issuer": OTHER, "jwks_uri": format!("{}/keys", keys.url)});
    let issuer = Server::start(Router::new().fallback(JsonBody(document)));
    let jwt = format!("issuerUrl: '{}'", issuer.url);
    let folder = Folder::with(&[
        ("gateway.yaml", GATEWAY),
        ("ours.yaml", &protected("a/ours", &jwt)),
        ("theirs.yaml", &protected("a/theirs", &jwt).replace("postern.dev/v1alpha1", "kuadrant.io/v1")),
    ]);
    let compiled = postern(&["compile", "-o", "config", "-f", folder.path()]);
    let lines: Vec<_> =
        compiled.stderr.lines().filter(|line| line.contains("names another issuer")).collect();
    assert!(
        matches!(lines[..], [ours, theirs] if ours.contains(": warning: ") && theirs.contains(": error: ")),
        "{compiled:?}"
    );

    let (run, token) = (Run::on(&folder), key.sign(json!({"iss": OTHER})));
    assert_eq!(["/ours", "/theirs"].map(|path| run.status(&get(path).bearer(&token))), [200, 503]);
}

#[test]
fn a_clients_id_and_secret_are_form_encoded_for_basic() {
    let provider =
        Server::start(Router::new().fallback(JsonBody(json!({"active": true, "access_token": "minted"}))));
    let rules = format!(
        "rules: {{
          authentication: {{users: {{oauth2Introspection: {{endpoint: '{0}/introspect', credentialsRef: {{name: client}}}}}}}},
          metadata: {{plan: {{http: {{url: '{0}/plan', oauth2: {{tokenUrl: '{0}/token', clientId: 'urn:gateway', clientSecretRef: {{name: client, key: clientSecret}}}}}}}}}},
          authorization: {{known: {{patternMatching: {{patterns: [{{predicate: auth.metadata.plan.active}}]}}}}}}}}",
        provider.url
    );
    let client = json!({"stringData": {"clientID": "urn:gateway", "clientSecret": "a+b%c d"}});
    let manifests = [
        GATEWAY,
        &object("v1", "Secret", "a/client", client),
        &route("a/api"),
        &route_policy("AuthPolicy", "a/api", &rules),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    assert_eq!(Run::on(&folder).status(&get("/api").bearer("opaque")), 200);
    for line in ["POST /introspect", "POST /token"] {
        let call = provider.received().into_iter().find(|call| call.line == line).unwrap();
        assert_eq!(
            call.headers["authorization"],
            format!("Basic {}", STANDARD.encode("urn%3Agateway:a%2Bb%25c+d"))
        );
    }
}

#[test]
fn user_info_about_another_subject_is_not_used() {
    let key = SigningKey::new("k1");
    let provider =
        Server::start(Router::new().route("/userinfo", any(JsonBody(json!({"sub": "ann", "admin": true})))));
    let rules = format!(
        "rules: {{
          authentication: {{users: {{jwt: {{jwks: {}}}}}}},
          metadata: {{profile: {{userInfo: {{userInfoUrl: '{}/userinfo'}}}}}},
          authorization: {{admins: {{patternMatching: {{patterns: [{{predicate: auth.metadata.profile.admin}}]}}}}}}}}",
        json!({"keys": [key.jwk()]}),
        provider.url
    );
    let folder = Folder::with(&[(
        "all.yaml",
        &[GATEWAY, &route("a/api"), &route_policy("AuthPolicy", "a/api", &rules)].concat(),
    )]);
    let run = Run::on(&folder);
    let claims =
        [json!({"sub": "ann"}), json!({"sub": "ann@example.com", "uid": "ann"}), json!({"sub": "bob"})];
    assert_eq!(claims.map(|claims| run.status(&get("/api").bearer(&key.sign(claims)))), [200, 200, 403]);
}
