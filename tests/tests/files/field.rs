//! What real Kuadrant files have in them.

use postern_tests::manifest::{GATEWAY, api_key, object, route, route_policy};
use postern_tests::{Output, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, in_kuadrant, only_problem, problems, run};

const USERS: &str = "authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}}";

fn shop(rules: &str) -> String {
    [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", &format!("rules: {{{rules}}}"))]
        .concat()
}

fn migrate(manifests: &str) -> Output {
    postern_with_input(&["migrate", "-f", "-"], manifests)
}

#[test]
fn other_projects_policies_get_a_warning_or_a_note_and_close_nothing() {
    for (version, kind, severity) in [
        ("kuadrant.io/v1alpha1", "DNSRecord", "warning"),
        ("authorino.kuadrant.io/v1beta3", "AuthConfig", "warning"),
        ("security.istio.io/v1", "AuthorizationPolicy", "note"),
        ("security.istio.io/v1", "RequestAuthentication", "note"),
        ("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "note"),
    ] {
        let manifests =
            [GATEWAY, &route("a/orders"), &object(version, kind, "a/theirs", json!({"spec": {}}))].concat();
        only_problem(&manifests, severity, &format!("{kind} theirs"));
        assert_passes(&manifests, "[{url: x/orders, expect: {status: 200}}]");
        assert!(migrate(&manifests).stderr.contains(&format!("{severity}: ")), "{kind}");
        let strict = postern_with_input(&["check", "--strict", "-f", "-"], &manifests);
        assert_eq!(strict.code, i32::from(severity == "warning"), "{kind}");
    }
}

#[test]
fn auth_and_request_are_values_and_claims_have_a_second_name() {
    let auth = shop(&format!(
        "{USERS}, response: {{success: {{
            headers: {{x-auth: {{plain: {{selector: 'auth|@keys'}}}}, x-request: {{plain: {{expression: '[request].map(r, r.method)'}}}},
                x-none: {{plain: {{value: null}}}}}},
            filters: {{identity: {{json: {{properties: {{who: {{value: someone}}}}}}}}}}}}}}"
    ));
    let limit = "limits: {staff: {when: [{predicate: \"request.auth.claims['sub'] == 'ann' && 'identity' in auth\"}], rates: [{limit: 0, window: 1m}]}}";
    assert_passes(
        &(auth + &route_policy("RateLimitPolicy", "a/orders", limit)),
        "[{url: x/orders, claims: {sub: ann}, expect: {status: 429}},
          {url: x/orders, claims: {sub: bob}, headers: {x-none: mine},
           expect: {status: 200, requestHeaders: {x-auth: 'authorization,identity,metadata', x-request: GET, x-none: null}}}]",
    );
}

#[test]
fn what_can_never_be_found_is_accepted_with_a_warning() {
    for (selector, warning) in [
        ("auth.identity.roles[1]", "`[1]` is read as part of a key"),
        ("source.labels.app", "never has a value"),
    ] {
        let manifests = shop(&format!(
            "{USERS}, response: {{success: {{headers: {{x-role: {{plain: {{selector: '{selector}'}}}}}}}}}}"
        ));
        only_problem(&manifests, "warning", warning);
        assert_passes(&manifests, "[{url: x/orders, claims: {roles: [a, b]}, expect: {status: 200}}]");
    }
}

#[test]
fn of_two_places_for_a_credential_kuadrants_first_is_used() {
    let own = shop(
        "authentication: {keys: {apiKey: {selector: {}, allNamespaces: true}, credentials: {cookie: {name: c}, customHeader: {name: k}}}}",
    ) + &api_key("a/ann", "key");
    only_problem(&own, "error", "exactly one");
    let theirs = in_kuadrant("v1", &own);
    only_problem(&theirs, "warning", "beside `customHeader`");
    for manifests in [migrate(&theirs).text(), theirs] {
        assert_passes(
            &manifests,
            "[{url: x/orders, headers: {k: key}, expect: {status: 200}}, {url: x/orders, headers: {cookie: c=key}, expect: {status: 401}}]",
        );
    }
}

#[test]
fn in_v1beta2_an_address_has_no_port() {
    for rule in [
        "patternMatching: {patterns: [{selector: source.address, operator: neq, value: 192.0.2.1}]}",
        "opa: {rego: 'allow { input.source.address != \"192.0.2.1\" }'}",
    ] {
        let theirs = in_kuadrant("v1beta2", &shop(&format!("authorization: {{banned: {{{rule}}}}}")));
        for manifests in [migrate(&theirs).text(), theirs] {
            assert_passes(
                &manifests,
                "[{url: x/orders, from: 192.0.2.1, expect: {status: 403}}, {url: x/orders, from: 192.0.2.2, expect: {status: 200}}]",
            );
        }
    }
}

#[test]
fn a_refused_token_is_called_invalid_except_in_kuadrants_dialects() {
    let cases = |error: &str| {
        let challenge = |error| json!({"status": 401, "responseHeaders": {"www-authenticate": format!("Bearer realm=\"users\"{error}")}});
        json!([{"url": "x/orders", "expect": challenge("")}, {"url": "x/orders", "claims": {"exp": 1}, "expect": challenge(error)}]).to_string()
    };
    assert_passes(&shop(USERS), &cases(", error=\"invalid_token\""));
    let theirs = in_kuadrant("v1", &shop(USERS));
    assert_passes(&theirs, &cases(""));
    assert_passes(&migrate(&theirs).text(), &cases(""));
}

#[test]
fn a_suite_sees_a_callback_which_reads_the_identity_beside_a_filter_of_that_name() {
    let manifests = shop(&format!(
        "{USERS}, response: {{success: {{filters: {{identity: {{json: {{properties: {{who: {{value: someone}}}}}}}}}}}}}},
        callbacks: {{audit: {{http: {{url: 'https://audit.test/in', method: POST, body: {{expression: \"{{'by': auth.identity.sub}}\"}}}}}}}}"
    ));
    let signed_in = |call: &str| {
        format!("{{url: x/orders, claims: {{sub: ann}}, expect: {{status: 200, callbacks: {call}}}}}")
    };
    let made = signed_in("{audit: {url: 'https://audit.test/in', body: {by: ann}}}");
    assert_passes(
        &manifests,
        &format!("[{made}, {{url: x/orders, expect: {{status: 401, callbacks: {{audit: null}}}}}}]"),
    );
    for (call, failure) in [
        ("{audit: {body: {by: bob}}}", r#"body is {"by":"ann"}, not {"by":"bob"}"#),
        ("{audit: null}", "the callback audit is made"),
        ("{adit: null}", "no policy has a callback called adit"),
    ] {
        let output = run(&manifests, &format!("[{}]", signed_in(call)));
        assert!(output.code == 1 && output.stdout.contains(failure), "{}", output.stdout);
    }
}

#[test]
fn an_invalid_policy_is_blamed_and_not_the_suites_claims() {
    let manifests = shop(&format!(
        "{USERS}, authorization: {{a: {{patternMatching: {{patterns: [{{predicate: '('}}]}}}}}}"
    ));
    let output = run(&manifests, "[{url: x/orders, claims: {sub: ann}, expect: {status: 200}}]");
    assert!(
        output.stdout.contains("the status is 503, not 200") && !output.stdout.contains("`claims`"),
        "{}",
        output.stdout
    );
}

#[test]
fn each_limit_on_a_file_is_named() {
    let other = |spec: String| format!("apiVersion: x/v1\nkind: Other\nspec: {spec}");
    for (spec, limit) in [
        (format!("[{}]", "1,".repeat(20_000_001)), "20000000 values"),
        ("[".repeat(200) + &"]".repeat(200), "128 levels"),
        ("[".repeat(100_000), "128 levels"),
    ] {
        let found: Vec<Json> = problems(&other(spec));
        assert!(found[0]["message"].as_str().unwrap().contains(limit), "{found:?}");
    }
}
