//! The dashboard's queries and the alerts, in a real Prometheus that scrapes Envoy and the controller.

use std::process::Command;

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, annotated_gateway, route, route_policy, tenant};
use postern_tests::{
    Admin, Folder, Istio, PlainEnvoy, Process, documents, eventually, free_port, get, http_client, postern,
    repository,
};
use serde_json::{Value as Json, json};

use crate::{Published, items, shop};

fn stated(file: &str) -> Json {
    documents(&std::fs::read_to_string(repository("deploy/monitoring").join(file)).unwrap()).remove(0)
}

#[test]
fn every_query_has_data_and_an_outage_raises_its_alerts() {
    let published = Published::start();
    let manifests = [
        shop().replace(GATEWAY, &annotated_gateway("usage", "on")),
        tenant("red-team", "{namespaces: [a], hostnames: [red.test]}"),
        route_policy(
            "TokenRateLimitPolicy",
            "a/orders",
            "limits: {money: {cost: usage.total * 2, rates: [{limit: 1000000000, window: 1h}]}}",
        ),
        route_policy(
            "RateLimitPolicy",
            "a/orders",
            "limits: {none: {when: [{predicate: \"request.query == 'more'\"}], rates: [{limit: 0, window: 1h}]}}",
        ),
    ];
    let mut controller = published.controller(&[], &manifests.concat());
    let mut proxy =
        Istio::with_hub(&published.cluster, ([127, 0, 0, 1], free_port()).into(), controller.hub_port);
    proxy.wait_for_status(&get("/orders"), 401);
    proxy.wait_for_status(&get("/orders").bearer("key"), 200);

    let target = |admin: &Admin| json!([{"targets": [format!("127.0.0.1:{}", admin.0)]}]);
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [repository("deploy/monitoring/alerts.yaml").canonicalize().unwrap()],
        "scrape_configs": [
            {"job_name": "controller", "static_configs": target(&controller.http)},
            {"job_name": "gateways", "static_configs": target(proxy.admin()), "metrics_path": "/stats/prometheus", "metric_relabel_configs": stated("relabel.yaml")},
        ],
    });
    let (folder, address) =
        (Folder::with(&[("prometheus.yml", &config.to_string())]), format!("127.0.0.1:{}", free_port()));
    let _prometheus = Process::spawn(
        Command::new("prometheus").current_dir(folder.path()).args(["--web.listen-address", &address]),
    );
    let wait_for = |query: &str| {
        let url =
            reqwest::Url::parse_with_params(&format!("http://{address}/api/v1/query"), [("query", query)])
                .unwrap();
        eventually(query, || {
            // A rate needs requests between two scrapes.
            for request in [get("/orders"), get("/orders").bearer("key"), get("/orders?more").bearer("key")] {
                proxy.send(&request);
            }
            let reply: Json = http_client().build().unwrap().get(url.clone()).send().ok()?.json().ok()?;
            items(&reply["data"]["result"]).next().cloned()
        })
    };

    for panel in items(&stated("dashboard.json")["panels"]) {
        let expectations: &[&str] = match panel["title"].as_str().unwrap() {
            "Requests by outcome" | "Refusals by policy" | "Requests by tenant" => &["> 0"],
            "Busiest subjects" | "Refusals by subject" | "Requests that limits refuse" => &["> 0"],
            "Tokens by model" | "Cost by subject" => &["> 0"],
            "Calls to the hub" => &["> 0", "== 0"],
            "Proxies by config revision" => &["== 1"],
            "Age of failing signing keys" | "Counters evicted" => &["== 0"],
            "Wasm memory of a worker" => &["> 1e6 < 16e6"],
            "Config size" => &["> 300 < 3000"],
            // Nothing is edited meanwhile, so the quantile has no samples.
            "Time to reconcile, p95" => &[""],
            other => panic!("nothing is expected of the panel {other}"),
        };
        assert_eq!(items(&panel["targets"]).count(), expectations.len());
        for (target, expectation) in items(&panel["targets"]).zip(expectations) {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
            wait_for(&format!("{query} {expectation}"));
        }
    }
    for rule in items(&stated("alerts.yaml")["groups"][0]["rules"]) {
        wait_for(rule["expr"].as_str().unwrap().rsplit_once(['<', '>']).unwrap().0);
    }
    for outcome in ["allowed", "unauthenticated"] {
        wait_for(&format!("postern_policy{{policy='a/orders', outcome='{outcome}'}} > 0"));
        wait_for(&format!("postern_tenant{{tenant='red_team', outcome='{outcome}'}} > 0"));
    }
    controller.process.stop(rustix::process::Signal::KILL);
    for name in ["PosternHubDown", "PosternHasNoLeader"] {
        wait_for(&format!("ALERTS{{alertname='{name}'}}"));
    }
}

#[test]
fn istios_tag_patterns_cut_nothing_out_of_a_policys_stat() {
    let namespaces = ["page-cache", "component", "shop"];
    let protected = |namespace| {
        let path = format!("{namespace}/{namespace}");
        route(&path) + &route_policy("AuthPolicy", &path, NEEDS_KEY)
    };
    let folder = Folder::with(&[("all.yaml", &(GATEWAY.to_owned() + &namespaces.map(protected).concat()))]);
    let port = free_port();
    let flags = ["--port", &port.to_string(), "--upstream", &format!("http://127.0.0.1:{}", free_port())];
    let mut bootstrap =
        postern(&[&["compile", "-o", "envoy", "-f", folder.path()], &flags[..]].concat()).json();
    let tags =
        ["cache", "component"].map(|tag| json!({"tag_name": tag, "regex": format!(r"({tag}\.(.+?)\.)")}));
    bootstrap["stats_config"] = json!({"use_all_default_tags": false, "stats_tags": tags});
    let envoy = PlainEnvoy::start(bootstrap);

    for namespace in namespaces {
        assert_eq!(get(format!("/{namespace}")).send(port).status, 401);
        let name =
            format!("postern_policy_unauthenticated_{namespace}_P_{namespace}{{}} 1").replace('-', "_");
        eventually(&name, || envoy.admin.try_get("/stats/prometheus")?.contains(&name).then_some(()));
    }
    assert_eq!(envoy.admin.stat(r"policy\.unauthenticated\.shop\.P\.shop"), 1);
}
