//! `explain --as` and `--at`, and logins in the commands that call no service.

use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, key_entry, key_set, object, policy, route, route_policy, written,
};
use postern_tests::{Output, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem, problems};

const ADMINS: &str = "authorization: {admins: {patternMatching: {patterns: [{predicate: \"'admins' in auth.identity.?groups.orValue([])\"}]}}}";
const LOGIN: &str =
    "authentication: {staff: {oidc: {issuerUrl: 'https://id.test', clientRef: {name: client}}}}";

fn shop(rules: &str) -> String {
    let entries = json!({"clientID": "shop", "clientSecret": "secret", ".htpasswd": "ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="});
    let secret = object("v1", "Secret", "a/client", json!({"stringData": entries}));
    [
        GATEWAY,
        &route("a/orders"),
        &secret,
        &route_policy("AuthPolicy", "a/orders", &format!("rules: {{{rules}}}")),
    ]
    .concat()
}

fn explain(manifests: &str, flags: &[&str]) -> Output {
    postern_with_input(
        &[&["explain", "-f", "-", "-o", "json", "shop.test/orders"], flags].concat(),
        manifests,
    )
}

#[track_caller]
fn verdict(manifests: &str, flags: &[&str]) -> Json {
    let explanation = explain(manifests, flags).json();
    json!([explanation["status"], explanation["subject"]])
}

#[test]
fn a_keys_holder_is_explained_without_the_key_and_at_another_time() {
    let (mut old, mut new) = (key_entry("acme", "old"), key_entry("acme", "new"));
    (old["expires"], new["expires"]) = (json!("2030-01-01"), json!("2031-01-01"));
    let hours =
        "authorization: {hours: {patternMatching: {patterns: [{predicate: request.time.getHours() != 14}]}}}";
    let rules = NEEDS_KEY.replace("rules: {", &format!("rules: {{{hours}, "));
    let keys =
        [key_set("a/keys", &[old, new]), api_key("a/alice", "key"), api_key("b/stranger", "other")].concat();
    let manifests =
        [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", &rules), &keys].concat();
    let at = |subject, time| verdict(&manifests, &["--as", subject, "--at", time]);

    assert_eq!(at("alice", "2030-06-01T13:59:00Z"), json!([200, "alice"]));
    assert_eq!(at("alice", "2030-06-01T16:02:00+02:00"), json!([403, "alice"]));
    assert_eq!(at("acme", "2030-06-01T10:00:00Z"), json!([200, "acme"]));
    assert_eq!(at("acme", "2031-06-01T10:00:00Z"), json!([401, null]));
    assert_eq!(at("stranger", "2030-06-01T10:00:00Z"), json!([401, null]));
    let unknown = explain(&manifests, &["--as", "nobody"]);
    assert!(
        unknown.code == 1 && unknown.stderr.contains("no API key has the subject `nobody`"),
        "{unknown:?}"
    );
    assert_eq!(
        ["14:02", "2030-06-01 14:02", "soon"].map(|time| explain(&manifests, &["--at", time]).code),
        [0, 0, 2]
    );

    let by_label = manifests.replace(
        "\"rules\":{",
        "\"rules\":{\"subject\":{\"selector\":\"auth.identity.metadata.labels.app\"},",
    );
    assert_eq!(verdict(&by_label, &["--as", "shop", "--at", "2030-06-01T10:00:00Z"]), json!([200, "shop"]));
}

#[test]
fn a_user_is_explained_by_claims_whichever_way_the_route_knows_users() {
    let jwt = format!(
        "authentication: {{users: {{jwt: {{jwks: {}, issuer: id, audiences: [shop]}}, credentials: {{queryString: {{name: t}}}}}}}}",
        postern_tests::fixture_jwks()
    );
    let introspection = "authentication: {users: {oauth2Introspection: {endpoint: 'https://id.test/x', credentialsRef: {name: client}}}}";
    for method in [jwt.as_str(), LOGIN, introspection] {
        let manifests = shop(&format!("{method}, {ADMINS}"));
        assert_eq!(verdict(&manifests, &["--as", "ann"]), json!([403, "ann"]), "{method}");
        assert_eq!(
            verdict(&manifests, &["--as", "ann", "--claims", r#"{"groups": ["admins"]}"#]),
            json!([200, "ann"]),
            "{method}"
        );
    }
    assert_eq!(
        verdict(&shop("authentication: {users: {basic: {htpasswdRef: {name: client}}}}"), &["--as", "ann"]),
        json!([200, "ann"])
    );
}

#[test]
fn a_login_is_tested_by_claims_and_merges_and_runs_dry_as_any_rule() {
    let redirected = "{url: x/orders, headers: {accept: text/html}, expect: {status: 302}}";
    let manifests = shop(&format!("{LOGIN}, {ADMINS}"));
    let cases = format!(
        "[{redirected}, {{url: x/orders, expect: {{status: 401}}}}, {{url: x/orders, claims: {{sub: ann}}, expect: {{status: 403}}}},
          {{url: x/orders, claims: {{sub: ann, groups: [admins]}}, expect: {{status: 200}}}}, {{url: x/oauth2/callback, expect: {{status: 401}}}}]"
    );
    assert_passes(&manifests, &cases);
    only_problem(&manifests, "warning", "is plain HTTP");

    let open = shop("authentication: {anyone: {anonymous: {}}}")
        + &written("v1", "Secret", "infra/client", "stringData: {clientID: shop}");
    let on_gateway = |spec: &str| open.clone() + &policy("AuthPolicy", "infra/login", "Gateway/gw", spec);
    assert_passes(&on_gateway(&format!("overrides: {{rules: {{{LOGIN}}}}}")), &format!("[{redirected}]"));
    for spec in [
        format!("defaults: {{rules: {{{LOGIN}}}}}"),
        format!("{{mode: DryRun, overrides: {{rules: {{{LOGIN}}}}}}}"),
    ] {
        assert_passes(&on_gateway(&spec), &format!("[{}]", redirected.replace("302", "200")));
    }
}

#[test]
fn check_says_where_a_callback_needs_a_route() {
    let class = written(
        "gateway.networking.k8s.io/v1",
        "GatewayClass",
        "istio",
        "spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}",
    );
    let lacks =
        |manifests: &str| json!(problems(manifests)).to_string().contains("/oauth2/callback needs a route");

    let manifests = shop(LOGIN) + &class;

    assert_eq!(
        [shop(LOGIN), manifests.clone(), manifests + &route("a/oauth2")].map(|it| lacks(&it)),
        [false, true, false]
    );
}
