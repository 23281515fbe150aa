//! Which pods a Gateway's plugin names, and what the status says when it reaches none.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, route, route_policy, tenant};
use postern_tests::{Chart, Folder, Kubernetes, condition, documents, postern};
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, POLICY, assert_no_writes, key_count, running_shop, shop};

const NOT_ATTACHED: &str = "Enforced=False/NotAttached";

/// [`GATEWAY`], deployed by hand behind these hostnames.
pub(crate) fn manual_gateway(hostnames: &[&str]) -> String {
    let addresses: Json = hostnames.iter().map(|name| json!({"type": "Hostname", "value": name})).collect();
    format!("---\n{GATEWAY}  addresses: {addresses}\n")
}

pub(crate) fn service(path: &str, selector: Json) -> String {
    object("v1", "Service", path, json!({"spec": {"selector": selector, "ports": [{"port": 80}]}}))
}

/// `role` is `router` or `sidecar`.
pub(crate) fn proxy_pod(path: &str, labels: Json, role: &str) -> String {
    let proxy =
        json!({"name": "istio-proxy", "image": "registry.test/proxyv2:1.30.3", "args": ["proxy", role]});
    object("v1", "Pod", path, json!({"metadata": {"labels": labels}, "spec": {"containers": [proxy]}}))
}

fn selects(plugin: &Json, labels: &Json) -> bool {
    plugin["spec"]["selector"]["matchLabels"] == *labels && plugin["spec"]["targetRefs"].is_null()
}

#[test]
fn a_plugin_follows_its_gateway_between_target_refs_and_the_services_selector() {
    let (cluster, chart, controller) = running_shop(&[]);
    let original = cluster.get(PLUGIN);
    // Another owner of the field, as after a restore from a backup.
    let shared = json!({"spec": {"targetRefs": original["spec"]["targetRefs"]}});
    cluster.apply(&object("extensions.istio.io/v1alpha1", "WasmPlugin", "infra/postern-gw", shared));

    let labels = json!({"istio": "ingressgateway", "app": "edge"});
    cluster
        .apply(&(service("infra/edge", labels.clone()) + &manual_gateway(&["edge.infra.svc.cluster.local"])));
    cluster.wait_for(PLUGIN, |plugin| selects(plugin, &labels));
    cluster.wait_for_condition(POLICY, ENFORCED);

    cluster.patch(PLUGIN, &json!({"spec": {"selector": {"matchLabels": {"nobody": "has-this"}}}}));
    cluster.wait_for(PLUGIN, |plugin| selects(plugin, &labels));
    let labels = json!({"istio": "edge"});
    cluster.apply(&service("infra/edge", labels.clone()));
    cluster.wait_for(PLUGIN, |plugin| selects(plugin, &labels));
    controller.settle(&cluster);
    drop(controller);
    let _controller = assert_no_writes(&cluster, || {
        let restarted = chart.start(&cluster);
        restarted.settle(&cluster);
        restarted
    });

    cluster.apply(GATEWAY);
    let plugin = cluster.wait_for(PLUGIN, |plugin| plugin["spec"] == original["spec"]);
    assert_eq!(plugin["metadata"]["uid"], original["metadata"]["uid"]);
}

#[test]
fn a_plugin_that_attaches_to_nothing_is_never_called_enforced() {
    let cluster = Kubernetes::complete();
    let _controller = Chart::install(&cluster, &["hub.enabled=false"]).start(&cluster);
    let expect = |wanted: &str, cause: &str| {
        cluster
            .wait_for(POLICY, |policy| condition(policy, "Enforced")["message"].to_string().contains(cause));
        cluster.wait_for_condition(POLICY, wanted);
        let status = cluster.get(POLICY)["status"].take();
        assert_eq!(status["ancestors"][0]["conditions"][1]["reason"], status["conditions"][1]["reason"]);
    };
    let labels = json!({"istio": "ingressgateway"});
    cluster.apply(
        &(shop().replace(GATEWAY, &manual_gateway(&["edge.b.svc"])) + &service("b/edge", labels.clone())),
    );
    expect(NOT_ATTACHED, "name a Service in its namespace");
    cluster.apply(&manual_gateway(&["edge"]));
    expect(NOT_ATTACHED, "Service infra/edge, which was not found");
    cluster.apply(&service("infra/edge", json!({})));
    expect(NOT_ATTACHED, "which has no selector");

    cluster
        .apply(&(proxy_pod("infra/app", labels.clone(), "sidecar") + &service("infra/edge", labels.clone())));
    expect(NOT_ATTACHED, "the sidecar of Pod app");
    let sent = cluster.writes();
    assert!(sent.iter().all(|write| write.body["spec"]["selector"].is_null()), "{sent:#?}");
    let claims = |write: &&postern_tests::Write| condition(&write.body, "Enforced")["status"] == "True";
    assert_eq!(sent.iter().filter(claims).count(), 0);
    cluster.apply(
        &(proxy_pod("infra/app", json!({}), "sidecar") + &proxy_pod("infra/edge", labels.clone(), "router")),
    );
    cluster.wait_for_condition(POLICY, ENFORCED);

    // Neither a later sidecar nor the loss of the Service takes the plugin from the pods, or stops a revocation.
    cluster.apply(&proxy_pod("infra/app", labels.clone(), "sidecar"));
    cluster.delete(&service("infra/edge", labels.clone()));
    expect(NOT_ATTACHED, "which was not found");
    cluster.delete(&api_key("a/alice", "key"));
    cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 0 && selects(plugin, &labels));
    cluster.apply(&service("infra/edge", labels.clone()));
    cluster.wait_for_condition(POLICY, ENFORCED);

    let own = |mut spec: Json| {
        (spec["url"], spec["pluginName"]) = (json!("oci://registry.test/mine"), json!("postern"));
        let rest = json!({"metadata": {"annotations": {"postern.dev/gateway": "gw"}}, "spec": spec});
        object("extensions.istio.io/v1alpha1", "WasmPlugin", "infra/mine", rest)
    };
    cluster.apply(&own(
        json!({"targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gw"}]}),
    ));
    expect(NOT_ATTACHED, "WasmPlugin infra/mine has `targetRefs`");
    cluster.apply(&own(json!({"selector": {"matchLabels": {"istio": "another"}}})));
    expect(NOT_ATTACHED, "does not select all the pods");
    cluster.apply(&own(json!({"selector": {"matchLabels": labels}})));
    cluster.wait_for_condition(POLICY, ENFORCED);

    let class = json!({"spec": {"controllerName": "example.com/other"}});
    cluster.apply(&object("gateway.networking.k8s.io/v1", "GatewayClass", "other", class));
    for (class, cause) in [
        ("istio-east-west", "is an east-west gateway"),
        ("other", "is run by example.com/other"),
        ("absent", "was not found"),
    ] {
        cluster.patch("gateways/infra/gw", &json!({"spec": {"gatewayClassName": class}}));
        expect("Enforced=False/UnsupportedGatewayClass", cause);
    }
}

#[test]
fn each_set_of_pods_gets_a_plugin_and_gateways_that_share_pods_keep_their_own() {
    const SECOND: &str = "wasmplugins/infra/postern-gw.inner";
    let (cluster, _, _controller) = running_shop(&[]);
    let (outer, inner) = (json!({"istio": "outer"}), json!({"istio": "inner"}));
    let neighbour = manual_gateway(&["outer"]).replace("name: gw", "name: next")
        + &route("b/news").replace("\"gw\"", "\"next\"")
        + &route_policy("AuthPolicy", "b/news", NEEDS_KEY);
    cluster.apply(
        &[
            service("infra/outer", outer.clone()),
            service("infra/inner", inner.clone()),
            service("infra/canary", json!({"istio": "outer", "track": "canary"})),
            manual_gateway(&["outer", "inner", "canary"]),
            neighbour,
        ]
        .concat(),
    );
    for (path, labels) in [(PLUGIN, &outer), (SECOND, &inner), ("wasmplugins/infra/postern-next", &outer)] {
        cluster.wait_for(path, |plugin| selects(plugin, labels));
    }
    cluster.delete(&api_key("a/alice", "key"));
    cluster.wait_for(SECOND, |plugin| key_count(plugin) == 0);
    assert_eq!(crate::items(&cluster.get("wasmplugins")["items"]).count(), 3, "a canary would run two");

    cluster.apply(&manual_gateway(&["outer"]));
    cluster.wait_for(SECOND, Json::is_null);
}

#[test]
fn compile_selects_a_manual_gateways_pods_or_says_why_it_cannot() {
    let labels = json!({"istio": "ingressgateway"});
    let red = "{namespaces: [a], networkPolicy: {sharedNamespaces: [infra]},
        listeners: [{gateway: {namespace: infra, name: gw}, hostname: red.test, port: 8080}]}";
    let folder = Folder::with(&[(
        "shop.yaml",
        &(shop().replace(GATEWAY, &manual_gateway(&["edge"])) + &tenant("red", red)),
    )]);
    let lost = postern(&["compile", "-f", folder.path()]);
    assert!(lost.code == 1 && lost.stderr.contains("Service infra/edge, which was not found"), "{lost:?}");

    folder.write("service.yaml", service("infra/edge", labels.clone()));
    let plugin = documents(&postern(&["compile", "-f", folder.path()]).text()).remove(0);
    assert!(selects(&plugin, &labels));
    assert_eq!(plugin["metadata"]["annotations"], json!({"postern.dev/gateway": "gw"}));
    let tenancy = documents(&postern(&["compile", "-o", "tenancy", "-f", folder.path()]).text());
    let ports = tenancy.iter().find(|object| object["metadata"]["name"] == "postern-ports-gw").unwrap();
    assert_eq!(ports["spec"]["podSelector"]["matchLabels"], labels);
}
