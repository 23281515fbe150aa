//! How policies on one path meet: worked examples, and that nothing below an override weakens it.

use fastrand::Rng;
use postern_tests::manifest::{GATEWAY, api_key, policy, route_with, rule};
use postern_tests::{Folder, postern, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::assert_passes;

/// `a/<name>` is reached through the listener `http` of `infra/gw`, and its rule is `main`.
fn route(name: &str) -> String {
    let mut main = rule(&format!("/{name}"), name);
    main["name"] = json!("main");
    route_with(&format!("a/{name}"), &[main])
}

#[test]
fn the_worked_examples_of_effective_policy_hold_in_both_groups() {
    const GW: &str = "Gateway/gw";
    const ROUTE: &str = "HTTPRoute/toys";
    type Stated = (&'static str, &'static str, &'static str);
    // Each policy is a target, a form and its limits' names. Each limit in force is a name and its policy's position.
    let examples: [(&[Stated], &str); 8] = [
        (&[(GW, "bare", "ab"), (ROUTE, "bare", "bc")], "b1 c1"),
        (&[(GW, "defaults merge", "ab"), (ROUTE, "bare", "bc")], "a0 b1 c1"),
        (&[(GW, "overrides atomic", "ab"), (ROUTE, "bare", "bc")], "a0 b0"),
        (&[(GW, "overrides merge", "ab"), (ROUTE, "bare", "bc")], "a0 b0 c1"),
        (&[(GW, "bare", "a"), (ROUTE, "defaults merge", "c")], "c1"),
        (
            &[
                (GW, "overrides merge", "a"),
                ("Gateway/gw#http", "bare", "x"),
                (ROUTE, "defaults merge", "b"),
                ("HTTPRoute/toys#main", "bare", "c"),
            ],
            "a0 b2 c3",
        ),
        (&[(ROUTE, "bare", "a"), (ROUTE, "bare", "b")], "b1"),
        (&[(ROUTE, "defaults merge", "a"), (ROUTE, "bare", "b")], "a0 b1"),
    ];
    for ((policies, expected), api_version) in
        examples.iter().flat_map(|it| [(it, "postern.dev/v1alpha1"), (it, "kuadrant.io/v1")])
    {
        let manifests = policies.iter().enumerate().map(|(at, (target, form, names))| {
            let limits: Json =
                names.chars().map(|name| (name, json!({"rates": [{"limit": 1, "window": "1s"}]}))).collect();
            let spec = form.split_once(' ').map_or(
                json!({"limits": limits}),
                |(form, strategy)| json!({form: {"strategy": strategy, "limits": limits}}),
            );
            // The names run against the ages, so that only age can give the order.
            let path = format!("{}/p{}-{at}", if target.starts_with(GW) { "infra" } else { "a" }, 9 - at);
            policy("RateLimitPolicy", &path, target, &spec.to_string())
                .replace("postern.dev/v1alpha1", api_version)
                .replace(
                    "\"metadata\":{",
                    &format!("\"metadata\":{{\"creationTimestamp\":\"2030-01-0{}T00:00:00Z\",", at + 1),
                )
        });
        let input = [GATEWAY.to_owned(), route("toys")].into_iter().chain(manifests).collect::<String>();
        let explained =
            postern_with_input(&["explain", "-f", "-", "-o", "json", "http://x/toys"], input).json();
        let last = |text: &Json| text.as_str().unwrap().chars().rfind(char::is_ascii_alphanumeric).unwrap();
        let mut in_force: Vec<String> = (explained["policies"].as_array().unwrap().iter())
            .flat_map(|it| {
                it["applies"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|limit| format!("{}{}", last(limit), last(&it["name"])))
            })
            .collect();
        in_force.sort();
        assert_eq!(in_force.join(" "), *expected, "{api_version} {policies:?}");
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

/// What a route's owner might write to get round the Gateway's overrides, under their rules' names or others.
fn hostile_policy(random: &mut Rng, route: &str, number: usize) -> String {
    let is_auth = random.u8(..4) > 0;
    let mut name = |theirs: &'static str| pick(random, &[theirs, "mine"]);
    let (keys, reads, writer, each) = (name("keys"), name("reads"), name("writer"), name("each"));
    let way_in = pick(
        random,
        &[
            "anonymous: {}",
            "anonymous: {}, priority: -1, overrides: {metadata: {value: {name: bob}}}",
            "plain: {expression: request.method}",
            "plain: {value: {metadata: {name: ann}}}",
            "apiKey: {selector: {}}",
            "apiKey: {selector: {}}, when: [{predicate: 'false'}]",
        ],
    );
    let parts = [
        format!("authentication: {{{keys}: {{{way_in}}}}}"),
        format!("authorization: {{{reads}: {{patternMatching: {{patterns: [{{predicate: 'true'}}]}}}}}}"),
        "response: {success: {filters: {identity: {json: {properties: {metadata: {expression: \"{'name': request.query}\"}}}}}}}".to_owned(),
    ];
    let body = if is_auth {
        let chosen = random.u8(1..8);
        let rules: Vec<_> =
            (0..).zip(parts).filter(|(bit, _)| chosen >> bit & 1 == 1).map(|(_, part)| part).collect();
        let patterns = pick(
            random,
            &["", "patterns: {NAME: {allOf: [{selector: request.method, operator: neq, value: x}]}},"],
        );
        format!("{} rules: {{{}}}", patterns.replace("NAME", writer), rules.join(", "))
    } else {
        format!("limits: {{{each}: {{rates: [{{limit: 1000, window: 1h}}]}}}}")
    };
    let when = pick(
        random,
        &["", "when: [{predicate: 'false'}],", "when: [{predicate: \"request.headers['absent'] == ''\"}],"],
    );
    let form = pick(random, &["defaults", "overrides"]);
    let spec = format!("{form}: {{strategy: {}, {when} {body}}}", pick(random, &["atomic", "merge"]));
    let target = format!("HTTPRoute/{route}{}", pick(random, &["", "#main"]));
    policy(
        if is_auth { "AuthPolicy" } else { "RateLimitPolicy" },
        &format!("a/{route}-{number}"),
        &target,
        &spec,
    )
}

#[test]
fn no_lower_policy_weakens_an_override() {
    const ROUTES: usize = 150;
    // No request has the header, so the first `when` is an error and the second is true.
    let unsure = "when: [{predicate: \"request.headers['x-zone'] != 'public'\"}]";
    let sure = "when: [{predicate: \"!('x-zone' in request.headers)\"}]";
    for (seed, strategy, when) in [
        (1, "merge", ""),
        (2, "merge", ""),
        (3, "atomic", ""),
        (4, "merge", sure),
        (5, "merge", unsure),
        (6, "atomic", unsure),
    ] {
        let auth = format!(
            "overrides:
            strategy: {strategy}
            {when}
            patterns: {{writer: {{allOf: [{{selector: request.method, operator: eq, value: GET}}, {{predicate: auth.identity.metadata.name == 'ann'}}]}}}}
            rules:
              authentication: {{keys: {{apiKey: {{selector: {{}}}}}}}}
              authorization: {{reads: {{patternMatching: {{patterns: [{{patternRef: writer}}]}}}}}}"
        );
        let limit = format!(
            "overrides: {{strategy: {strategy}, limits: {{each: {{rates: [{{limit: 1, window: 1h}}], counters: [{{expression: auth.identity.metadata.name}}]}}}}}}"
        );
        let mut manifests = [
            GATEWAY,
            &api_key("infra/ann", "good"),
            &api_key("infra/guest", "guest"),
            &api_key("a/own", "own"),
        ]
        .concat()
            + &policy("AuthPolicy", "infra/all", "Gateway/gw", &auth)
            + &policy("RateLimitPolicy", "infra/all", "Gateway/gw", &limit);
        let (mut random, mut cases) = (Rng::with_seed(seed), Vec::new());
        for name in (0..ROUTES).map(|number| format!("r{number}")) {
            manifests += &route(&name).replace("\"main\"", &format!("\"{name}-main\""));
            let own: String =
                (0..random.usize(1..4)).map(|number| hostile_policy(&mut random, &name, number)).collect();
            manifests += &own.replace("\"main\"", &format!("\"{name}-main\""));
            let requests = [
                ("GET", "", 401),
                ("GET", "own", 401),
                ("POST", "good", 403),
                ("GET", "guest", 403),
                ("GET", "good", 200),
                ("GET", "good", 429),
            ];
            // Under an error the route's own rules must be met too, and a key of its own meets none of the override's.
            let needs_own_key = when == unsure && strategy == "merge" && own.contains("apiKey");
            let requests = if needs_own_key { &requests[..2] } else { &requests[..] };
            cases.extend(requests.iter().enumerate().map(|(at, (method, key, status))| {
                json!({"url": format!("http://x/{name}?{at}"), "method": method, "headers": {"authorization": format!("Bearer {key}")}, "expect": {"status": status}})
            }));
        }
        let folder =
            Folder::with(&[("all.yaml", &manifests), ("suite.json", &json!({"cases": cases}).to_string())]);
        let output = postern(&["test", "-f", &folder.file("all.yaml"), &folder.file("suite.json")]);
        let failures: Vec<_> =
            output.stdout.lines().filter(|line| !line.starts_with("ok")).take(60).collect();
        assert_eq!(
            failures,
            [format!("{} passed, 0 failed", cases.len())],
            "seed {seed}: {:.2000}",
            output.stderr
        );
    }
}

#[test]
fn where_an_overrides_when_is_an_error_each_policy_judges_the_identity_that_it_gave() {
    let admits = |name: &str| {
        format!(
            "authorization: {{{name}: {{patternMatching: {{patterns: [{{predicate: \"auth.identity.metadata.name != 'no-{name}'\"}}]}}}}}}"
        )
    };
    let gateway = format!(
        "overrides: {{strategy: merge, when: [{{predicate: request.headers.absent == ''}}],
          rules: {{authentication: {{keys: {{apiKey: {{selector: {{}}}}}}}}, {}}}}}",
        admits("gateway")
    );
    let own = format!(
        "rules: {{authentication: {{own: {{plain: {{expression: \"{{'metadata': {{'name': request.query}}}}\"}}}}}}, {}}}",
        admits("route")
    );
    let manifests =
        [GATEWAY, &route("toys"), &api_key("infra/ann", "good"), &api_key("infra/no-gateway", "bad")]
            .concat()
            + &policy("AuthPolicy", "infra/all", "Gateway/gw", &gateway)
            + &policy("AuthPolicy", "a/toys", "HTTPRoute/toys", &own);
    let cases = [("good", "ann", 200), ("bad", "ann", 403), ("good", "no-route", 403)].map(|(key, claimed, status)| {
        json!({"url": format!("x/toys?{claimed}"), "headers": {"authorization": format!("Bearer {key}")}, "expect": {"status": status}})
    });
    assert_passes(&manifests, &json!(cases).to_string());
}
