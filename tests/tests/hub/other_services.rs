//! Wristbands, SpiceDB, UMA, and what rules know of each other's results.

use std::process::Command;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get as on_get, post as on_post};
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{GATEWAY, api_key, object, route, route_policy};
use postern_tests::{Folder, Process, Run, Server, eventually, finish, free_port, get, python};
use serde_json::{Value as Json, json};

const KEYS: &str = "authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}";

fn shop(rules: &str, secrets: &[(&str, Json)], flags: &[&str]) -> (Run, Folder) {
    let mut manifests =
        [GATEWAY, &route("a/orders"), &api_key("a/alice", "alices"), &api_key("a/bob", "bobs")].concat();
    manifests += &route_policy("AuthPolicy", "a/orders", &format!("rules: {{{KEYS}, {rules}}}"));
    manifests.extend(
        secrets.iter().map(|(name, entries)| {
            object("v1", "Secret", &format!("a/{name}"), json!({"stringData": entries}))
        }),
    );
    let folder = Folder::with(&[("all.yaml", &manifests)]);
    (Run::start(&[&["-f", folder.path()], flags].concat()), folder)
}

#[test]
fn pyjwt_verifies_a_wristband_from_the_published_keys() {
    let kinds = [
        ("ES256", "ecparam -name prime256v1 -genkey"),
        ("ES384", "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384"),
        ("ES512", "ecparam -name secp521r1 -genkey -noout"),
        ("RS256", "genrsa -traditional 2048"),
        ("RS512", "genrsa 2048"),
    ];
    let key = |arguments: &str| json!({"key.pem": finish(Command::new("openssl").args(arguments.split(' ')), "").text()});
    let names = kinds.map(|(algorithm, _)| algorithm.to_lowercase());
    let headers = kinds.iter().zip(&names).map(|((algorithm, _), name)| {
        format!(
            "x-{name}: {{wristband: {{issuer: 'https://shop.test', tokenDuration: 120, customClaims: {{user: {{selector: auth.identity.metadata.name}}}},
              signingKeyRefs: [{{name: {name}, algorithm: {algorithm}}}, {{name: rs512, algorithm: RS512}}]}}}}"
        )
    });
    let secrets: Vec<_> =
        names.iter().zip(kinds).map(|(name, (_, arguments))| (name.as_str(), key(arguments))).collect();
    let (run, _folder) = shop(
        &format!("response: {{success: {{headers: {{{}}}}}}}", headers.collect::<Vec<_>>().join(", ")),
        &secrets,
        &[],
    );
    let base = run.printed("wristband keys: ").split("/a/orders/").next().unwrap().to_owned();

    let [alice, bob] = ["alices", "bobs"]
        .map(|key| run.send(&get("/orders").bearer(key).header("x-es256", "forged")).echo());

    let verify = |echo: &Json, algorithm: &str| {
        let header = format!("x-{}", algorithm.to_lowercase());
        let keys = format!("{base}/a/orders/{header}/.well-known/openid-connect/certs");
        finish(
            python("wristband.py").args([
                &keys,
                "https://shop.test",
                algorithm,
                echo["headers"][&header].as_str().unwrap(),
            ]),
            "",
        )
        .json()
    };
    for (algorithm, _) in kinds {
        let claims = verify(&alice, algorithm);
        assert_eq!(
            (&claims["user"], claims["exp"].as_u64()),
            (&json!("alice"), claims["iat"].as_u64().map(|time| time + 120))
        );
    }
    assert_ne!(verify(&alice, "ES256")["sub"], verify(&bob, "ES256")["sub"]);
}

#[test]
fn spicedb_decides_by_its_own_protocol_and_a_failure_closes() {
    let port = free_port();
    let server = Process::spawn(python("spicedb_server.py").arg(port.to_string()));
    server.wait_for_log("ready", 1);
    let rules = format!(
        "authorization: {{viewers: {{spicedb: {{endpoint: '127.0.0.1:{port}', insecure: true, sharedSecretRef: {{name: spicedb, key: key}},
          subject: {{kind: {{value: user}}, name: {{selector: auth.identity.metadata.name}}}},
          resource: {{kind: {{value: document}}, name: {{expression: request.query}}}}, permission: {{value: view}}}}}}}}"
    );
    let (run, _folder) = shop(&rules, &[("spicedb", json!({"key": "preshared"}))], &[]);

    let asked = [("alices", "plan"), ("bobs", "plan"), ("alices", "budget"), ("alices", "broken")];
    assert_eq!(
        asked.map(|(key, document)| run.status(&get(format!("/orders?{document}")).bearer(key))),
        [200, 403, 403, 503]
    );
}

#[test]
fn uma_gives_the_resources_of_the_requests_path() {
    let port = free_port();
    let url = format!("http://127.0.0.1:{port}");
    let discovery = json!({"issuer": url, "token_endpoint": format!("{url}/token"), "resource_registration_endpoint": format!("{url}/resources")});
    let router = Router::new()
        .route("/.well-known/uma2-configuration", on_get(JsonBody(discovery)))
        .route(
            "/token",
            on_post(JsonBody(
                json!({"access_token": "protection", "token_type": "Bearer", "expires_in": 300}),
            )),
        )
        .route("/resources", on_get(JsonBody(json!(["one"]))))
        .route(
            "/resources/{id}",
            on_get(async |Path(id): Path<String>| JsonBody(json!({"_id": id, "owner": "alice"}))),
        );
    let server = Server::on(port, router);
    let rules = format!(
        "metadata: {{resources: {{uma: {{endpoint: '{url}', credentialsRef: {{name: client}}}}}}}},
         authorization: {{owner: {{patternMatching: {{patterns: [{{predicate: 'auth.metadata.resources[0].owner == auth.identity.metadata.name'}}]}}}}}}"
    );
    let (run, _folder) =
        shop(&rules, &[("client", json!({"clientID": "shop", "clientSecret": "secret"}))], &[]);

    assert_eq!(["alices", "bobs"].map(|key| run.status(&get("/orders/7").bearer(key))), [200, 403]);

    let search = server.received().into_iter().find(|call| call.line.starts_with("GET /resources?")).unwrap();
    assert_eq!(
        (search.line.as_str(), search.headers["authorization"].to_str().unwrap()),
        ("GET /resources?uri=%2Forders%2F7", "Bearer protection")
    );
}

#[test]
fn a_cache_key_says_which_requests_share_an_answer_and_calls_carry_the_trace() {
    let server = Server::start(Router::new().fallback(JsonBody(json!({}))));
    let rules = format!(
        "metadata: {{account: {{http: {{urlExpression: \"'{}/account?' + request.query\"}}, cache: {{key: {{selector: auth.identity.metadata.name}}, ttl: 600}}}}}}",
        server.url
    );
    let (run, _folder) = shop(&rules, &[], &[]);
    let trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    for (key, query) in [("alices", 1), ("alices", 2), ("bobs", 3)] {
        assert_eq!(
            run.status(
                &get(format!("/orders?{query}"))
                    .bearer(key)
                    .header("traceparent", trace)
                    .header("x-private", "no")
            ),
            200
        );
    }

    let calls = server.received();
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| call.line.as_str())),
        ["GET /account?1", "GET /account?3"]
    );
    assert!(
        calls
            .iter()
            .all(|call| call.headers["traceparent"] == trace && !call.headers.contains_key("x-private"))
    );
}

#[test]
fn a_callback_sees_the_final_status_and_what_the_response_rules_gave() {
    let (audit, backend) =
        (Server::backend(), Server::start(Router::new().fallback(StatusCode::IM_A_TEAPOT)));
    let rules = format!(
        "response: {{success: {{headers: {{
            x-user: {{plain: {{selector: auth.identity.metadata.name}}}},
            x-again: {{priority: 1, plain: {{expression: \"auth.response['x-user'] + '!'\"}}}}}}}}}},
         callbacks: {{audit: {{http: {{urlExpression: \"'{}/' + string(response.code) + '/' + auth.?response[?'x-again'].orValue('nobody') + string(size(auth.callbacks))\"}}}}}}",
        audit.url
    );
    let (run, _folder) = shop(&rules, &[], &["--upstream", &backend.url]);

    assert_eq!(["alices", "wrong"].map(|key| run.status(&get("/orders").bearer(key))), [418, 401]);

    assert_eq!(backend.received()[0].headers["x-again"], "alice!");
    let mut lines = eventually("both callbacks", || {
        Some(Vec::from_iter(audit.received().into_iter().map(|call| call.line)))
            .filter(|lines| lines.len() == 2)
    });
    lines.sort();
    assert_eq!(lines, ["GET /401/nobody0", "GET /418/alice!0"]);
}
