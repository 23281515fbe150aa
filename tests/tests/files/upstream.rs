//! Other projects' own test data: Gateway API's routing cases, and Kuadrant's manifests out of order.

use std::collections::BTreeMap;
use std::fs;

use postern_tests::manifest::api_key;
use postern_tests::{Folder, Run, entries, get, postern, upstream};
use serde::Deserialize;
use serde_json::json;

#[derive(Debug, Deserialize)]
struct RoutingCase {
    gateway: String,
    port: u16,
    host: String,
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    backend: Option<String>,
    route: Option<String>,
    rule: Option<u32>,
}

/// A policy on each rule that tells the backend which rule the filter took the request for.
fn tell_tales(manifests: &str) -> String {
    let routes = postern_tests::documents(manifests)
        .into_iter()
        .filter(|object| object["kind"].as_str().unwrap().ends_with("Route"));
    let policies = routes.flat_map(|route| {
        let (namespace, name) = (route["metadata"]["namespace"].as_str().unwrap(), route["metadata"]["name"].as_str().unwrap());
        let policy = |(index, rule): (usize, &serde_json::Value)| {
            let section = rule.get("name").cloned().unwrap_or(json!(format!("rule-{}", index + 1)));
            let spec = json!({
                "targetRef": {"kind": route["kind"], "name": name, "sectionName": section},
                "rules": {"response": {"success": {"headers": {"x-rule": {"plain": {"value": format!("{namespace}/{name} {index}")}}}}}},
            });
            postern_tests::manifest::object("postern.dev/v1alpha1", "AuthPolicy", &format!("{namespace}/{name}-{index}"), json!({"spec": spec}))
        };
        route["spec"]["rules"].as_array().unwrap().iter().enumerate().map(policy).collect::<Vec<_>>()
    });
    policies.collect()
}

#[test]
fn conformance_cases_pick_the_right_rule_in_explain_and_in_envoy() {
    let Some(upstream) = upstream("Gateway API's routing cases") else { return };
    let mut checked = 0;
    for folder in entries(&upstream.join("routing")) {
        let manifests = folder.join("manifests.yaml").to_str().unwrap().to_owned();
        let policies =
            Folder::with(&[("policies.yaml", &tell_tales(&fs::read_to_string(&manifests).unwrap()))]);
        let cases: Vec<RoutingCase> =
            serde_json::from_slice(&fs::read(folder.join("cases.json")).unwrap()).unwrap();
        let mut runs = BTreeMap::new();
        for case in &cases {
            let input = ["-f", &manifests, "--gateway", &case.gateway];
            let headers = case
                .headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}"))
                .chain([format!("host: {}", case.host)]);
            let headers: Vec<String> = headers.flat_map(|header| ["-H".to_owned(), header]).collect();
            let url = format!("http://gateway.test:{}{}", case.port, case.path);
            let arguments = ["explain", "-o", "json", "-X", &case.method, &url]
                .into_iter()
                .chain(input)
                .chain(headers.iter().map(String::as_str));
            let explained = postern(&arguments.collect::<Vec<_>>()).json();
            let expected = json!([case.route, case.rule, if case.route.is_some() { 200 } else { 404 }]);
            assert_eq!(
                json!([explained["route"], explained["rule"], explained["status"]]),
                expected,
                "{case:?}"
            );

            let run = runs
                .entry(&case.gateway)
                .or_insert_with(|| Run::start(&[&input[..], &["-f", policies.path()]].concat()));
            let request = case
                .headers
                .iter()
                .fold(get(&case.path).method(&case.method).host(&case.host), |it, (name, value)| {
                    it.header(name, value)
                });
            let response = request.send(run.port_of(case.port));
            // Envoy tells a gRPC client that it has no route by UNIMPLEMENTED.
            let status = if response.header("grpc-status").is_some_and(|it| it == "12") {
                404
            } else {
                response.status
            };
            assert_eq!(status, explained["status"], "{case:?}");
            if let (Some(route), Some(rule), false) = (&case.route, case.rule, case.method == "HEAD") {
                let echo = response.echo();
                assert_eq!(
                    json!([echo["backend"], echo["headers"]["x-rule"]]),
                    json!([case.backend, format!("{route} {rule}")]),
                    "{case:?}"
                );
            }
            checked += 1;
        }
    }
    assert!(checked >= 168, "only {checked} cases were found");
}

#[test]
fn v1beta2_policies_given_before_their_targets_are_enforced() {
    let Some(upstream) = upstream("the out-of-order case") else { return };
    let key = Folder::with(&[(
        "key.yaml",
        &api_key("clients/alice", "secret").replace("\"shop\"", "\"toystore\""),
    )]);
    let run = Run::start(&["-f", upstream.join("../cases/out-of-order").to_str().unwrap(), "-f", key.path()]);
    let toy = get("/toy").host("api.toystore.io");
    assert_eq!(run.status(&toy), 401);
    assert_eq!(run.status(&toy.clone().header("authorization", "TOYSTORE secret")), 200);
    assert_eq!(
        run.status(&toy.header("authorization", "APIKEY secret")),
        401,
        "the route's policy replaces the Gateway's"
    );
}
