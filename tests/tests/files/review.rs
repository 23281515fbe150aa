//! The commands for a user's CI: `test`, `diff` and `topology`.

use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, per_hour, policy, route, route_policy, route_with, rule,
};
use postern_tests::{Folder, Output, postern, postern_with_input};
use serde_json::{Value as Json, json};

fn auth(spec: &str) -> String {
    route_policy("AuthPolicy", "a/orders", spec)
}

fn shop(more: &[&str]) -> String {
    [
        GATEWAY,
        &route("a/orders"),
        &route_with("a/home", &[rule("/", "home")]),
        &api_key("a/ann", "key"),
        &more.concat(),
    ]
    .concat()
}

fn test(manifests: &str, suite: &str) -> (Output, String) {
    let folder = Folder::with(&[("all.yaml", manifests), ("suite.yaml", suite)]);
    let output = postern(&[
        "test",
        "-f",
        folder.path(),
        "--junit",
        &folder.file("out.xml"),
        &folder.file("suite.yaml"),
    ]);
    (output, std::fs::read_to_string(folder.file("out.xml")).unwrap_or_default())
}

#[test]
fn a_suite_has_a_clock_and_reports_each_failure_as_text_and_as_junit() {
    let manifests = shop(&[
        &auth("rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test/realm'}}}}"),
        &route_policy("RateLimitPolicy", "a/orders", &per_hour(2)),
    ]);
    let (output, junit) = test(&manifests, "
start: 2030-01-01T00:00:00Z
cases:
  - {url: x/orders, claims: {iss: 'https://other.test'}, expect: {status: 401, refusedBy: a/orders}}
  - {url: x/orders, claims: &ann {sub: ann, exp: 1893463200}, repeat: 2, expect: {status: 200, route: a/orders}}
  - {url: x/orders, claims: *ann, after: 59m, expect: {status: 429, responseHeaders: {Retry-After: '60'}}}
  - {url: x/orders, claims: *ann, after: 1m, repeat: 3, expect: {status: 200}, name: '<three> & \"more\"'}
  - {url: x/orders, claims: *ann, after: 2h, expect: {status: 401, reason: expired}}
");
    assert!(output.code == 1 && output.stdout.ends_with("4 passed, 1 failed\n"), "{output:?}");
    assert!(junit.contains("tests=\"5\" failures=\"1\""), "{junit}");
    assert!(junit.contains("name=\"&lt;three&gt; &amp; &quot;more&quot;\"><failure message=\"request 3 of 3: the status is 429, not 200\">"), "{junit}");
}

#[test]
fn a_suite_cannot_pass_by_a_mistake_in_it() {
    let manifests = shop(&[&auth("rules: {authentication: {pods: {kubernetesTokenReview: {}}}}")]);
    for (cases, message) in [
        ("[{url: x/, expect: {status: 200, rout: a/b}}]", "did you mean `route`?"),
        ("[{url: x/, expect: {route: a/home}}]", "status"),
        ("[{url: x/, after: soon, expect: {status: 200}}]", "write `after` as in"),
        ("[{url: x/orders, headers: {authorization: Bearer t}, expect: {status: 503}}]", "say in `answers`"),
        ("[{url: x/, answers: {pod: true}, expect: {status: 200}}]", "no rule called pod"),
        ("[]", "no cases"),
    ] {
        let (output, _) = test(&manifests, &format!("cases: {cases}"));
        assert!(output.code == 1 && (output.stdout.clone() + &output.stderr).contains(message), "{output:?}");
    }
}

#[test]
fn diff_fails_whenever_protected_traffic_becomes_public() {
    let (keys, deny_all) =
        (auth(NEEDS_KEY), auth("rules: {authorization: {all: {opa: {rego: allow = false}}}}"));
    let (protected, limit) = (shop(&[&keys]), route_policy("RateLimitPolicy", "a/orders", &per_hour(5)));
    let reads = auth(
        "rules: {authorization: {all: {patternMatching: {patterns: [{predicate: \"request.method == 'GET'\"}]}}}}",
    );
    let anonymous = policy(
        "AuthPolicy",
        "a/open",
        "HTTPRoute/orders#rule-1",
        "rules: {authentication: {all: {anonymous: {}}}}",
    );
    let on = |change: &str| json!([[change, "/orders/*"]]);
    for (what, before, after, expected, code) in [
        ("nothing", protected.clone(), protected.clone(), json!([]), 0),
        ("a new policy", shop(&[]), protected.clone(), on("gains"), 0),
        ("a new limit", protected.clone(), shop(&[&keys, &limit]), on("changes"), 0),
        ("a new key", protected.clone(), shop(&[&keys, &api_key("a/bob", "other")]), on("changes"), 0),
        ("a broken policy", protected.clone(), shop(&[&auth("rules: {}")]), on("closes"), 0),
        ("no policy", protected.clone(), shop(&[&limit]), on("loses"), 1),
        (
            "a dry run",
            protected.clone(),
            shop(&[&auth(&format!("mode: DryRun\n{NEEDS_KEY}"))]),
            on("loses"),
            1,
        ),
        (
            "a condition",
            protected.clone(),
            shop(&[&auth(&format!("when: [{{predicate: \"request.method != 'PUT'\"}}]\n{NEEDS_KEY}"))]),
            on("loses"),
            1,
        ),
        ("an exception", protected.clone(), shop(&[&keys, &anonymous]), on("loses"), 1),
        ("a laxer rule", shop(&[&deny_all]), shop(&[&reads]), on("loses"), 1),
        (
            "a route that falls to another",
            protected.clone(),
            protected.replace(&route("a/orders"), ""),
            on("loses"),
            1,
        ),
        (
            "a route that takes a part",
            protected.clone(),
            shop(&[&keys, &route_with("b/thief", &[rule("/orders/x", "x")])]),
            json!([["loses", "/orders/x/*"]]),
            1,
        ),
    ] {
        let folder = Folder::with(&[("before.yaml", &before), ("after.yaml", &after)]);
        let output =
            postern(&["diff", "-o", "json", &folder.file("before.yaml"), &folder.file("after.yaml")]);
        let changes: Vec<Json> = serde_json::from_str(&output.stdout).unwrap();
        let found: Json = changes.iter().map(|it| json!([it["change"], it["match"]])).collect();
        assert_eq!((found, output.code), (expected, code), "{what}");
    }
}

#[test]
fn topology_marks_what_is_unprotected_and_keeps_names_as_text() {
    let manifests = shop(&[&auth(&NEEDS_KEY.replace("keys", "'k\"]<'"))]);
    let draw = |format| postern_with_input(&["topology", "-f", "-", "-o", format], &manifests).text();
    let text = draw("text");
    assert!(
        text.contains("rule-1: /*  [UNPROTECTED]") && text.contains("rule-1: /orders/*  [protected]\n"),
        "{text}"
    );
    assert!(text.lines().last().unwrap().contains("AuthPolicy a/orders"), "{text}");
    let (dot, mermaid) = (draw("dot"), draw("mermaid"));
    assert!(dot.matches("color=red").count() == 1 && dot.contains("k\\\"]<"), "{dot}");
    assert!(mermaid.matches(":::unprotected").count() == 1 && mermaid.contains("k#34;]#60;"), "{mermaid}");
}
