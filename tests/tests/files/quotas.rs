//! Calendar windows, a caller's own limit, and what a client is told of its quota.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, route, route_policy};
use postern_tests::{Folder, Run, get, postern, postern_with_input};

use crate::suite::{assert_passes, only_problem, problems};

const USERS: &str = "rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}}}";

fn limited(name: &str, spec: &str) -> String {
    route(&format!("a/{name}")) + &route_policy("RateLimitPolicy", &format!("a/{name}"), spec)
}

fn shop(limit: &str) -> String {
    let limits = limited("orders", &format!("limits: {{all: {{{limit}}}}}"));
    [GATEWAY, &limits, &route_policy("AuthPolicy", "a/orders", USERS)].concat()
}

#[test]
fn a_month_ends_at_midnight_in_its_zone_although_the_clocks_have_changed() {
    let manifests = shop("rates: [{limit: 2, window: month}], timeZone: Europe/Paris");
    // Summer time starts on the 28th, so March ends at 22:00 in UTC.
    let suite = "start: 2027-03-27T22:00:00Z
cases:
  - {url: x/orders, claims: {}, repeat: 2, expect: {status: 200, responseHeaders: {x-ratelimit-reset: '345600'}}}
  - {url: x/orders, claims: {}, after: 95h59m59s, expect: {status: 429, reason: 2 per month, responseHeaders: {retry-after: '1'}}}
  - {url: x/orders, claims: {}, after: 1s, expect: {status: 200, responseHeaders: {x-ratelimit-reset: '2592000'}}}";
    let folder = Folder::with(&[("all.yaml", &manifests), ("suite.yaml", suite)]);
    let output = postern(&["test", "-f", &folder.file("all.yaml"), &folder.file("suite.yaml")]);
    assert!(output.stdout.ends_with(" 0 failed\n"), "{}{}", output.stdout, output.stderr);
}

#[test]
fn a_long_quota_is_warned_of_unless_there_is_a_store() {
    for window in ["day", "720h"] {
        let manifests = shop(&format!("rates: [{{limit: 2, window: {window}}}]"));
        only_problem(&manifests, "warning", "whenever the hub restarts");
        assert_eq!(postern_with_input(&["check", "--strict", "--with-store", "-f", "-"], &manifests).code, 0);
    }
    assert!(problems(&shop("rates: [{limit: 2, window: 24h}]")).is_empty());
}

#[test]
fn mistakes_in_a_quota_are_named() {
    for (limit, severity, message) in [
        ("rates: [{limit: 2, window: day}], timeZone: Europe/Pariss", "error", "unknown time zone"),
        ("rates: [{limit: 2, window: 1m}], timeZone: Europe/Paris", "warning", "has no effect"),
        (
            "rates: [{limit: 2, window: 1m}], counters: [{expression: response.code}]",
            "error",
            "a limit's own `when`",
        ),
        (
            "rates: [{limit: 2, window: 1m}], when: [{predicate: response.size > 0}]",
            "error",
            "only `response.code`",
        ),
        (
            "rates: [{limit: 2, window: 1m}], algorithm: Sliding, when: [{predicate: response.code == 401}]",
            "error",
            "cannot be strict",
        ),
        ("rates: [{limit: 2, window: monthly}]", "error", "is not a length of time"),
        (
            "rates: [{limit: 2, window: 1m, limitFrom: auth.identity.a}, {limit: 3, window: 60s}]",
            "error",
            "two rates",
        ),
        (
            "rates: [{limit: 2, window: 1m, limitFrom: auth.identity.a}], beforeAuth: true",
            "error",
            "reads `auth`",
        ),
        (
            "rates: [{limit: 2, window: 1m, limitFrom: 'request.headers.quota'}]",
            "warning",
            "choose its own limit",
        ),
    ] {
        only_problem(&shop(limit), severity, message);
    }
}

#[test]
fn a_change_of_plan_keeps_the_count_and_a_bad_value_falls_back() {
    let manifests = shop(
        "rates: [{limit: 1, limitFrom: auth.identity.quota, window: 1h}], counters: [{expression: auth.identity.sub}]",
    );
    assert_passes(
        &manifests,
        "[{url: x/orders, claims: {sub: ann, quota: 3}, repeat: 3, expect: {status: 200}},
          {url: x/orders, claims: {sub: ann, quota: 3}, expect: {status: 429}},
          {url: x/orders, claims: {sub: ann, quota: '5'}, expect: {status: 200, responseHeaders: {x-ratelimit-remaining: '1'}}},
          {url: x/orders, claims: {sub: ann, quota: 4}, expect: {status: 429}},
          {url: x/orders, claims: {sub: bob, quota: 0}, expect: {status: 429}}]",
    );
    let bad = ["null", "-1", "2.5", "many", "''", "'NaN'", "'inf'", "true", "[9]", "9007199254740992"];
    let cases = bad.iter().enumerate().map(|(user, quota)| {
        format!("{{url: x/orders, claims: {{sub: u{user}, quota: {quota}}}, expect: {{status: 200, responseHeaders: {{x-ratelimit-limit: '1'}}}}}}")
    });
    assert_passes(&manifests, &format!("[{}]", cases.collect::<Vec<_>>().join(",")));
}

#[test]
fn a_sliding_window_lets_no_second_burst_through_at_its_edge() {
    let request = "url: x/orders, claims: {}";
    assert_passes(
        &shop("rates: [{limit: 10, window: 160s}], algorithm: Sliding"),
        &format!(
            "[{{{request}, expect: {{status: 200}}}},
              {{{request}, after: 150s, repeat: 9, expect: {{status: 200}}}},
              {{{request}, after: 9s, expect: {{status: 429}}}},
              {{{request}, after: 11s, expect: {{status: 200, responseHeaders: {{x-ratelimit-remaining: '0'}}}}}},
              {{{request}, after: 139s, expect: {{status: 429}}}},
              {{{request}, after: 11s, repeat: 9, expect: {{status: 200}}}},
              {{{request}, expect: {{status: 429}}}}]"
        ),
    );
}

#[test]
fn a_limit_on_replies_counts_only_those_that_it_names() {
    let when = "request.method == 'POST' && response.code < 400 && auth.identity.sub == 'ann'";
    assert_passes(
        &shop(&format!("rates: [{{limit: 2, window: 1h}}], when: [{{predicate: \"{when}\"}}]")),
        "[{url: x/orders, method: POST, claims: {sub: ann}, reply: {status: 500}, repeat: 3, expect: {status: 200}},
          {url: x/orders, method: POST, claims: {sub: ann}, repeat: 2, expect: {status: 200}},
          {url: x/orders, method: POST, claims: {sub: ann}, expect: {status: 429}},
          {url: x/orders, claims: {sub: ann}, expect: {status: 200}},
          {url: x/orders, method: POST, claims: {sub: bob}, expect: {status: 200}}]",
    );
}

#[test]
fn a_limit_on_failures_counts_posterns_own_and_then_refuses_a_right_guess_too() {
    for when in ["{predicate: response.code == 401}", "{selector: response.code, operator: eq, value: '401'}"]
    {
        assert_passes(
            &shop(&format!(
                "rates: [{{limit: 2, window: 1h}}], when: [{when}], counters: [{{expression: source.ip}}]"
            )),
            "[{url: x/orders, claims: {}, repeat: 3, expect: {status: 200}},
              {url: x/orders, expect: {status: 401}},
              {url: x/orders, claims: {}, reply: {status: 401}, expect: {status: 200}},
              {url: x/orders, claims: {}, expect: {status: 429}},
              {url: x/orders, claims: {}, from: 10.0.0.2, expect: {status: 200}}]",
        );
    }
}

#[test]
fn a_mistake_in_the_wording_of_a_429_lifts_no_limit() {
    let spec = "{limits: {all: {rates: [{limit: 0, window: 1m}]}}, response: {limited: {body: {expression: '1 +'}}}}";
    let said = assert_passes(
        &(GATEWAY.to_owned() + &limited("orders", spec)),
        "[{url: x/orders, expect: {status: 429, body: Too Many Requests}}]",
    );
    assert!(said.contains("spec.response.limited.body.expression"), "{said}");
}

#[test]
fn envoy_sends_each_style_of_quota_headers_and_a_policys_own_429() {
    let limits = "limits: {plan: {rates: [{limit: 2, window: 1h}, {limit: 50, window: year}]}}";
    let own = "{limited: {body: {selector: '{auth.identity.metadata.name} is over'}, headers: {content-type: {value: text/markdown}}}}";
    let manifests = [
        GATEWAY,
        &limited("all", &format!("{{{limits}, response: {{quotaHeaders: All}}}}")),
        &limited("ietf", &format!("{{{limits}, response: {{quotaHeaders: Standard}}}}")),
        &limited("own", &format!("{{{limits}, response: {own}}}")),
        &["a/all", "a/ietf", "a/own"].map(|path| route_policy("AuthPolicy", path, NEEDS_KEY)).concat(),
        &api_key("a/ann", "key"),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    let run = Run::on(&folder);
    let thrice = |path| [(); 3].map(|()| get(path).bearer("key").send(run.ports[0]));

    let [_, second, refused] = thrice("/all");
    let names = ["remaining", "remaining-hour", "limit-year", "remaining-year"];
    assert_eq!(names.map(|name| second.number(&format!("x-ratelimit-{name}"))), [0, 0, 50, 48]);
    assert_eq!((refused.status, refused.number("x-ratelimit-limit-hour")), (429, 2));

    let [_, second, refused] = thrice("/ietf");
    assert_eq!(second.header("ratelimit-policy").unwrap(), r#""plan-hour";q=2;w=3600, "plan-year";q=50"#);
    assert!(second.header("ratelimit").unwrap().contains(r#", "plan-year";r=48;t="#), "{second:?}");
    assert!(refused.header("ratelimit").unwrap().starts_with(r#""plan-hour";r=0;t="#), "{refused:?}");
    assert_eq!([second, refused].map(|response| response.header("x-ratelimit-limit")), [None, None]);

    let [_, _, refused] = thrice("/own");
    assert_eq!((refused.status, refused.body.as_str()), (429, "ann is over"));
    assert_eq!(refused.header("content-type").unwrap(), "text/markdown");
    assert_eq!(refused.number("retry-after"), refused.number("x-ratelimit-reset"));
}
