//! Installs that are not the plainest: a gateway deployed by hand, a strict mesh, and a wrong image.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, annotated_gateway, api_key, route, route_policy};
use postern_tests::{
    GatewayPod, Mesh, MeshSettings, Proxy, condition, documents, eventually, get, manifests_in,
};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

const POLICY: &str = "authpolicies/a/orders";
const PLUGIN: &str = "wasmplugins/infra/postern-gw";

/// The route `a/orders`, which needs the key `key`.
fn orders() -> String {
    route("a/orders") + &route_policy("AuthPolicy", "a/orders", NEEDS_KEY) + &api_key("a/alice", "key")
}

fn wait_until_served(mesh: &Mesh) {
    mesh.cluster.wait_for(POLICY, |policy| {
        let enforced = condition(policy, "Enforced");
        enforced["status"] == "True" && enforced["message"].to_string().contains("Every proxy")
    });
}

fn assert_enforced(proxy: &Proxy) {
    proxy.wait_for_status(&get("/orders"), 401);
    assert_eq!(proxy.wait_for_status(&get("/orders").bearer("key"), 200).echo()["backend"], "a/orders");
}

fn wait_for_hub_cluster(proxy: &Proxy, is_there: bool) {
    eventually("the hub's cluster to come or go", || {
        (proxy.admin.try_get("/clusters")?.contains("outbound|8082||postern-hub.") == is_there).then_some(())
    });
}

/// Fails unless `doctor` exits with `code`, and has a finding of that status with each of `texts`.
#[track_caller]
fn assert_doctor(mesh: &Mesh, code: i32, status: &str, texts: &[&str]) {
    let output = mesh.cluster.postern(&["doctor", "-o", "json"]);
    assert_eq!(output.code, code, "{}{}", output.stdout, output.stderr);
    let report: Json = serde_json::from_str(&output.stdout).unwrap();
    for text in texts {
        let is_it = |finding: &Json| finding["status"] == status && finding.to_string().contains(text);
        assert!(
            report["findings"].as_array().unwrap().iter().any(is_it),
            "no {status} with {text} in {report:#}"
        );
    }
}

#[test]
fn a_manually_deployed_gateway_is_enforced_with_no_plugin_of_the_users() {
    let mesh = Mesh::start();
    let cluster = &mesh.cluster;
    let _controller = mesh.install_postern(&[]);
    let addresses = json!([{"type": "Hostname", "value": "edge.infra.svc.cluster.local"}]);
    cluster.apply(&format!("{GATEWAY}  addresses: {addresses}\n{}", orders()));
    cluster.wait_for_condition(POLICY, "Enforced=False/NotAttached");
    assert_doctor(&mesh, 1, "error", &["Service infra/edge, which was not found"]);

    let labels = json!({"istio": "ingressgateway"});
    let proxy =
        mesh.start_gateway(&GatewayPod { service: "infra/edge".to_owned(), labels, ..GatewayPod::default() });
    assert_enforced(&proxy);
    wait_until_served(&mesh);
    assert_doctor(
        &mesh,
        0,
        "ok",
        &["attaches to each of its pods", "the digest that is pinned", "proxies reach the hub"],
    );

    // Knative needs this of every entry.
    cluster.wait_for("httproutes/a/orders", |route| {
        let entries = route["status"]["parents"].as_array().into_iter().flatten();
        entries
            .map(|entry| condition(&json!({"status": entry}), "Accepted")["status"].clone())
            .eq(["True", "True"])
    });
}

#[test]
fn the_hub_is_reached_though_clusters_are_filtered_and_services_are_private() {
    let mesh = Mesh::with(&MeshSettings {
        mesh: vec![("defaultServiceExportTo", json!(["."]))],
        environment: vec![("PILOT_FILTER_GATEWAY_CLUSTER_CONFIG", "true")],
        ..MeshSettings::default()
    });
    let cluster = &mesh.cluster;
    let export = |service: &str, to: Json| {
        cluster.patch(service, &json!({"metadata": {"annotations": {"networking.istio.io/exportTo": to}}}));
    };
    export("services/a/orders", json!("*"));
    let mut controller = mesh.install_postern(&[]);
    cluster.apply(&(GATEWAY.to_owned() + &orders()));
    let proxy = mesh.start_gateway(&GatewayPod::default());
    assert_enforced(&proxy);
    wait_until_served(&mesh);

    // Each of the two is needed.
    export("services/postern-system/postern-hub", Json::Null);
    wait_for_hub_cluster(&proxy, false);
    assert_doctor(&mesh, 1, "error", &["defaultServiceExportTo"]);
    export("services/postern-system/postern-hub", json!("*"));
    wait_for_hub_cluster(&proxy, true);
    controller.process.stop(Signal::TERM);
    cluster.kubectl("delete envoyfilter -n infra postern-hub", "").text();
    wait_for_hub_cluster(&proxy, false);
    let _controller = mesh.install_postern(&[]);
    wait_for_hub_cluster(&proxy, true);
}

#[test]
fn a_wrong_image_does_not_take_a_working_gateway_down() {
    let mesh = Mesh::start();
    let (cluster, alice) = (&mesh.cluster, get("/orders").bearer("key"));
    let wrong = format!("module.tag=2@sha256:{}", "1".repeat(64));
    cluster.apply(&(GATEWAY.to_owned() + &orders()));
    let proxy = mesh.start_gateway(&GatewayPod::default());

    // With no plugin yet, closed is better than open.
    let mut controller = mesh.install_postern(&[&wrong]);
    cluster.wait_for_warning(POLICY, "no such manifest");
    proxy.wait_for_status(&alice, 403);
    assert_doctor(&mesh, 1, "error", &["no such manifest"]);
    controller.process.stop(Signal::TERM);
    let mut controller = mesh.install_postern(&[]);
    assert_enforced(&proxy);
    controller.process.stop(Signal::TERM);

    let working = cluster.get(PLUGIN)["spec"]["url"].take();
    let _controller = mesh.install_postern(&[&wrong]);
    cluster.wait_for_warning(POLICY, "keeps its earlier module");
    cluster.apply(&api_key("a/bob", "another"));
    cluster.delete(&api_key("a/alice", "key"));
    proxy.wait_for_status(&alice, 401);
    proxy.wait_for_status(&get("/orders").bearer("another"), 200);
    assert_eq!(cluster.get(PLUGIN)["spec"]["url"], working);
}

#[test]
fn the_manuals_access_log_has_subjects_and_usage_reaches_the_controllers_metrics() {
    let guide = documents(&manifests_in("docs/usage.md"));
    let providers = guide.iter().find_map(|it| it.pointer("/meshConfig/extensionProviders")).unwrap();
    let telemetry = guide.iter().find(|it| it["kind"] == "Telemetry").unwrap();
    let mesh = Mesh::with(&MeshSettings {
        mesh: vec![("extensionProviders", providers.clone())],
        ..MeshSettings::default()
    });
    let controller = mesh.install_postern(&[]);
    let limit = route_policy(
        "RateLimitPolicy",
        "a/orders",
        "limits: {none: {when: [{predicate: \"request.query != ''\"}], rates: [{limit: 0, window: 1h}]}}",
    );
    mesh.cluster
        .apply(&[annotated_gateway("usage", "on"), orders(), limit, format!("---\n{telemetry}\n")].concat());
    let proxy = mesh.start_gateway(&GatewayPod::default());
    assert_enforced(&proxy);

    proxy.wait_for_status(&get("/orders/refused?key=secret").bearer("key"), 429);

    let entries = || {
        Vec::from_iter(proxy.agent.log().lines().filter_map(|line| serde_json::from_str::<Json>(line).ok()))
    };
    let entry = eventually("the log", || entries().into_iter().find(|entry| entry["status"] == 429));
    assert_eq!(
        ["path", "verdict", "subject", "policy", "rule"].map(|name| &entry[name]),
        ["/orders/refused", "limited", "alice", "a/orders", "none"]
    );
    assert!(entries().iter().all(|entry| entry["status"] != 200));
    let counted = "usage_requests_total{gateway=\"infra/gw\",outcome=\"limited\"";
    eventually("the usage", || (controller.metric(counted) >= 1.0).then_some(()));
}
