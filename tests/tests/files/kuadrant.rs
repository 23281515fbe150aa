//! Each of Kuadrant's example policies, as it is and migrated, on a Gateway and routes made for it.

use std::collections::BTreeSet;
use std::fs;

use postern_tests::manifest::{GATEWAY, api_key, object, policy, route, route_policy};
use postern_tests::{Authority, Folder, documents, entries, postern, upstream};
use serde::Deserialize;
use serde_json::{Value as Json, json};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    policies: Vec<usize>,
    /// The label by which the policy selects its keys.
    app: Option<String>,
    beside: Option<Beside>,
    #[serde(default)]
    cases: Vec<Json>,
    /// The field that the error must name.
    error: Option<String>,
}

/// Another AuthPolicy, for an example that counts on one.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Beside {
    Users,
    Keys,
    Open,
}

/// The Gateway's and the route's, one of which is the example's target.
fn names(target: &Json) -> (&str, &str) {
    let name = target["name"].as_str().unwrap();
    if target["kind"] == "Gateway" { (name, "app") } else { ("gw", name) }
}

fn routing(namespace: &str, target: &Json) -> String {
    let (kind, (gateway, route)) = (target["kind"].as_str().unwrap(), names(target));
    let exact = |name: &str, method: &str, path: &str| json!({"name": name, "matches": [{"method": method, "path": {"type": "Exact", "value": path}}]});
    let prefix = |name: &str, path: &str| json!({"name": name, "matches": [{"path": {"type": "PathPrefix", "value": path}}]});
    let (kind, rules) = match kind {
        "GRPCRoute" => (
            kind,
            json!([{"name": "unary-methods", "matches": [{"method": {"service": "grpcbin.GRPCBin", "method": "DummyUnary"}}]}, {}]),
        ),
        _ => (
            "HTTPRoute",
            json!([
                exact("get-toy", "GET", "/toy"),
                exact("get-toys", "GET", "/toys"),
                exact("create-toy", "POST", "/toys"),
                exact("post-admin", "POST", "/admin/toy"),
                exact("delete-admin", "DELETE", "/admin/toy"),
                prefix("public", "/public"),
                prefix("admins", "/admin"),
                prefix("open", "/open"),
                prefix("rest", "/"),
            ]),
        ),
    };
    let listeners = [("external", 80), ("local", 8080)]
        .map(|(name, port)| json!({"name": name, "port": port, "protocol": "HTTP"}));
    let trust = json!({"annotations": {"postern.dev/trusted-certificate-headers": "client-cert"}});
    object(
        GATEWAY_API,
        "Gateway",
        &format!("{namespace}/{gateway}"),
        json!({"metadata": trust, "spec": {"listeners": listeners}}),
    ) + &object(
        GATEWAY_API,
        kind,
        &format!("{namespace}/{route}"),
        json!({"spec": {"parentRefs": [{"name": gateway}], "rules": rules}}),
    )
}

fn secrets(namespace: &str, app: &str, authority: &Authority) -> String {
    let secret = |name: &str, metadata: Json, data: Json| {
        object(
            "v1",
            "Secret",
            &format!("{namespace}/{name}"),
            json!({"metadata": metadata, "stringData": data}),
        )
    };
    let key = |(name, group, labels): (&str, &str, Json)| {
        let annotations =
            json!({"kuadrant.io/groups": format!("beta,{group}"), "app-id": format!("app-{name}")});
        secret(name, json!({"labels": labels, "annotations": annotations}), json!({"api_key": name}))
    };
    let keys = [
        ("free", "free", json!({"app": app})),
        ("gold", "gold", json!({"app": app})),
        ("admin", "admins", json!({"app": app, "role": "admin", "admin": "yes"})),
        ("stranger", "gold", json!({"app": "another"})),
    ];
    let labels = json!({"app.kubernetes.io/name": "trusted-client", "tier": "trusted-upstream"});
    keys.map(key).concat() + &secret("ca", json!({"labels": labels}), json!({"tls.crt": authority.pem()}))
}

fn neighbour(beside: Beside, namespace: &str, target: &Json) -> String {
    let (gateway, route) = names(target);
    let (path, on_gateway) = (format!("{namespace}/beside"), format!("Gateway/{gateway}"));
    match beside {
        Beside::Users => policy("AuthPolicy", &path, &on_gateway, "rules:
            authentication: {users: {jwt: {issuerUrl: 'https://issuer.test'}}}
            response: {success: {filters: {username: {plain: {selector: auth.identity.username}}, admin: {plain: {selector: auth.identity.admin}}}}}"),
        Beside::Keys => policy("AuthPolicy", &path, &on_gateway, "defaults: {strategy: merge, rules: {authentication: {keys: {
            apiKey: {selector: {}, kuadrantNamespace: true}, credentials: {authorizationHeader: {prefix: APIKEY}}}}}}"),
        Beside::Open => policy("AuthPolicy", &path, &format!("HTTPRoute/{route}#open"), "rules: {authentication: {all: {anonymous: {}}}}"),
    }
}

/// Spells out the fixture's short forms.
fn suite(cases: &[Json]) -> String {
    let spell_out = |case: &Json| {
        let mut fields = case.as_object().unwrap().clone();
        let [key, tokens, fits] = ["key", "tokens", "fits"].map(|name| fields.remove(name));
        let mut case = Json::from(fields);
        case["url"] = json!(format!("http://toys.test{}", case["url"].as_str().unwrap()));
        key.inspect(|key| {
            case["headers"]["authorization"] = json!(format!("APIKEY {}", key.as_str().unwrap()))
        });
        tokens.inspect(|tokens| case["reply"]["body"]["usage"]["total_tokens"] = tokens.clone());
        if case["expect"].is_number() {
            case["expect"] = json!({"status": case["expect"]});
        }
        let Some(count) = fits else { return vec![case] };
        let mut one_more = case.clone();
        (case["repeat"], case["expect"]) = (count, json!({"status": 200}));
        (one_more["after"], one_more["expect"]) = (json!("0s"), json!({"status": 429}));
        vec![case, one_more]
    };
    json!({"cases": cases.iter().flat_map(spell_out).collect::<Vec<_>>()}).to_string()
}

#[test]
fn each_example_allows_and_refuses_what_it_should_and_so_does_its_migrated_form() {
    let Some(upstream) = upstream("Kuadrant's policies") else { return };
    let mut files = entries(&upstream.join("kuadrant-policies"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    let (authority, folder) = (Authority::new("clients"), Folder::with(&[]));
    let mut fixture = include_str!("../../fixtures/kuadrant-cases.yaml").to_owned();
    for (name, issuer, organization) in [
        ("member", &authority, "Kuadrant"),
        ("outsider", &authority, "Other"),
        ("stranger", &Authority::new("clients"), "Kuadrant"),
    ] {
        let identity = issuer.issue_to("ann", organization);
        folder.write(&format!("{name}.pem"), &identity.certificate);
        fixture = fixture.replace(&format!("${name}"), &identity.base64());
    }
    let groups: Vec<Group> = serde_json::from_value(documents(&fixture).remove(0)).unwrap();
    let covered: BTreeSet<usize> = groups.iter().flat_map(|group| group.policies.clone()).collect();
    assert_eq!(covered, (1..=files.len()).collect());

    let mut failures = Vec::new();
    for (group, number) in
        groups.iter().flat_map(|group| group.policies.iter().map(move |number| (group, number)))
    {
        let file = files[number - 1].to_str().unwrap();
        if let Some(field) = &group.error {
            let output = postern(&["check", "-f", file]);
            failures.extend(
                (output.code != 1 || !output.stderr.contains(field)).then(|| format!("{file}: {output:?}")),
            );
            continue;
        }
        let example = documents(&fs::read_to_string(file).unwrap()).remove(0);
        let (namespace, target) =
            (example["metadata"]["namespace"].as_str().unwrap_or("default"), &example["spec"]["targetRef"]);
        let home = if example["apiVersion"] == "kuadrant.io/v1beta2" { namespace } else { "kuadrant-system" };
        let world = routing(namespace, target)
            + &secrets(home, group.app.as_deref().unwrap_or("toystore"), &authority)
            + &group.beside.map(|beside| neighbour(beside, namespace, target)).unwrap_or_default();
        let (world, suite) =
            (folder.write("world.yaml", world), folder.write("suite.json", suite(&group.cases)));
        let migrated = postern(&["migrate", "-f", file, "-f", &world]).stdout;
        assert!(!migrated.contains("apiVersion: kuadrant.io"), "{migrated}");
        for input in [&["-f", file, "-f", &world][..], &["-f", &folder.write("migrated.yaml", migrated)]] {
            let output = postern(&[&["test", &suite], input].concat());
            failures
                .extend((output.code != 0).then(|| format!("{input:?}\n{}{}", output.stdout, output.stderr)));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn migrate_says_where_postern_differs_and_changes_no_protection() {
    let auth = "{routeSelectors: [{hostnames: [a.test], matches: [{path: {value: /orders}}]}], rules: {authentication: {keys: {apiKey: {selector: {}}}}}}";
    let limit = "limits: {each: {rates: [{limit: 5, duration: 2, unit: hour}], counters: [request.host]}}";
    let policies =
        route_policy("AuthPolicy", "a/orders", auth) + &route_policy("RateLimitPolicy", "a/orders", limit);
    let manifests = [
        GATEWAY,
        &route("a/orders"),
        &api_key("a/ann", "key"),
        &policies.replace("postern.dev/v1alpha1", "kuadrant.io/v1beta2"),
    ];
    let folder = Folder::with(&[("before.yaml", &manifests.concat())]);
    let output = postern(&["migrate", "-f", &folder.file("before.yaml")]);
    assert!(
        output.stderr.contains("note: requests that lack a counter's value")
            && output.stderr.contains("spec.limits.each"),
        "{output:?}"
    );
    let after = folder.write("after.yaml", output.text());
    assert_eq!(
        postern(&["diff", &folder.file("before.yaml"), &after]).text(),
        "no route's protection changes\n"
    );
    let statuses = ["A.test.:80", "b.test"].map(|host| {
        postern(&["explain", "-f", &after, "-o", "json", "-H", &format!("host: {host}"), "x/orders"])
                .json()["status"]
                .take()
    });
    assert_eq!(statuses, [401, 200]);
}
