//! Each stated limit, at its edge and just past it, in a process that has 1 GiB.

use axum::Router;
use axum::http::Uri;
use postern_tests::manifest::{GATEWAY, api_key, route, route_policy};
use postern_tests::{Folder, Server, SigningKey, postern, postern_within};
use serde_json::json;

const MEMORY_KIB: u32 = 1 << 20;

/// The largest size that is taken, the message for the next, and the manifest of a size.
type Limit<'a> = (usize, &'a str, &'a dyn Fn(usize) -> String);

fn auth(rules: &str) -> String {
    route_policy("AuthPolicy", "a/orders", &format!("rules: {{{rules}}}"))
}

fn requires(pattern: serde_json::Value) -> String {
    auth(&format!("authorization: {{a: {{patternMatching: {{patterns: [{pattern}]}}}}}}"))
}

#[test]
fn what_a_manifest_may_hold() {
    let cel = |text: String| requires(json!({"predicate": text}));
    let key = SigningKey::new("k").jwk();
    let limits: [Limit<'_>; 10] = [
        (1000, "too large", &|uses| {
            format!(
                "apiVersion: x/v1\nkind: Other\na: &a [{}]\nb: [{}]",
                "1,".repeat(998),
                "*a,".repeat(uses)
            )
        }),
        (127, "depth", &|depth| {
            format!("apiVersion: x/v1\nkind: Other\nspec: {}{}", "[".repeat(depth), "]".repeat(depth))
        }),
        (8192, "the limit is 8192", &|bytes| cel(format!("'{}'==''", "a".repeat(bytes - 6)))),
        (997, "1000 names", &|count| cel(format!("[{}]==''", "1,".repeat(count)))),
        (99, "more than 100 deep", &|depth| {
            cel(format!("{}true", "true && (".repeat(depth)) + &")".repeat(depth))
        }),
        (8, "regular expression", &|thousands| {
            cel(format!("request.path.matches('(?:a{{1000}}){{{thousands}}}')"))
        }),
        (32, "32 parts", &|parts| {
            requires(
                json!({"selector": format!("auth.identity{}", ".a".repeat(parts - 2)), "operator": "eq", "value": ""}),
            )
        }),
        (100, "the limit is 100", &|count| {
            auth(&format!(
                "authentication: {{a: {{jwt: {{jwks: {}}}}}}}",
                json!(json!({"keys": vec![&key; count]}).to_string())
            ))
        }),
        (65536, "the limit is 65536", &|bytes| {
            auth(&format!(
                "authorization: {{a: {{opa: {{rego: 'allow = true #{}'}}}}}}",
                "a".repeat(bytes - 14)
            ))
        }),
        (8, "at most 8 pointers", &|count| {
            let usage = json!({"pointers": (0..count).map(|at| format!("/{at}")).collect::<Vec<_>>()});
            route_policy(
                "TokenRateLimitPolicy",
                "a/orders",
                &format!("limits: {{a: {{rates: [{{limit: 1, window: 1s}}], usage: {usage}}}}}"),
            )
        }),
    ];
    let folder = Folder::with(&[]);
    let mut wrong = Vec::new();
    for (edge, message, manifest) in limits {
        let [within, past] = [edge, edge + 1].map(|size| {
            postern_within(MEMORY_KIB, &["check", "-f", &folder.write("a.yaml", manifest(size))])
        });
        wrong.extend(
            (within.code != 0 || past.code != 1 || !past.stderr.contains(message))
                .then(|| format!("{edge}: {within:?} {past:?}")),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_file_of_over_256_mib_is_refused() {
    let folder = Folder::with(&[]);
    std::fs::File::create(folder.file("a.yaml")).unwrap().set_len((256 << 20) + 1).unwrap();
    let output = postern_within(MEMORY_KIB, &["check", "-f", folder.path()]);
    assert!(output.code == 1 && output.stderr.contains("larger than 256 MiB"), "{output:?}");
}

#[test]
fn a_credential_of_over_32_kib_is_refused() {
    let key = "k".repeat(32 << 10);
    let manifests = [
        GATEWAY,
        &route("a/orders"),
        &auth("authentication: {a: {apiKey: {selector: {}}}}"),
        &api_key("a/ann", &key),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    let reasons = ["", "k"].map(|more| {
        let header = format!("authorization: Bearer {key}{more}");
        postern(&["explain", "-f", folder.path(), "-o", "json", "-H", &header, "x/orders"]).json()["reason"]
            .take()
    });
    assert_eq!(reasons, [json!(null), json!("the credential is too long")]);
}

#[test]
fn what_another_service_may_send() {
    let keys = json!({"keys": [SigningKey::new("k").jwk()]}).to_string();
    let server = Server::start(Router::new().fallback(async move |uri: Uri| {
        let (kind, bytes) = uri.path()[1..].split_once('/').unwrap();
        let start = if kind == "keys" { keys.as_str() } else { "" };
        start.to_owned() + &" ".repeat(bytes.parse::<usize>().unwrap() - start.len())
    }));
    for (edge, message, rules) in [
        (1 << 20, "larger than 1024 KiB", "authentication: {a: {jwt: {jwksUrl: '$URL/keys/$SIZE'}}}"),
        // As JSON it also has two quotes.
        (
            (256 << 10) - 2,
            "over 256 KiB",
            "authentication: {a: {anonymous: {}}}, metadata: {a: {http: {url: '$URL/text/$SIZE'}}}",
        ),
    ] {
        let are_refused = [edge, edge + 1].map(|size: usize| {
            let policy = auth(&rules.replace("$URL", &server.url).replace("$SIZE", &size.to_string()));
            let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route("a/orders"), &policy].concat())]);
            let output = postern_within(MEMORY_KIB, &["explain", "-f", folder.path(), "x/orders"]);
            (output.stderr.clone() + &output.text()).contains(message)
        });
        assert_eq!(are_refused, [false, true], "{message}");
    }
}
