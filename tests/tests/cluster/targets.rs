//! Ingress gateways, waypoints, Envoy Gateway and TrafficExtensions: their plugins, their statuses, and `doctor`.

use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, ingress_service, istio_gateway, object, policy, route, virtual_service,
};
use postern_tests::{Chart, Crds, Kubernetes, condition};
use serde_json::{Value as Json, json};

use super::{ENFORCED, POLICY, config, key_count, shop};

const INGRESS_PLUGIN: &str = "wasmplugins/infra/postern-ingress";
const EXTENSION: &str = "envoyextensionpolicies/infra/postern-gw";
const ENVOY_GATEWAY: &str = "gateway.envoyproxy.io/v1alpha1";

fn proxy_pod(path: &str, role: &str, labels: Json) -> String {
    let spec =
        json!({"containers": [{"name": "istio-proxy", "image": "proxyv2:1.30.3", "args": ["proxy", role]}]});
    object("v1", "Pod", path, json!({"metadata": {"labels": labels}, "spec": spec}))
}

#[track_caller]
fn assert_doctor_says(cluster: &Kubernetes, expected: &[&str]) {
    let said = cluster.postern(&["doctor"]).stdout;
    for text in expected {
        assert!(said.contains(text), "{text}: {said}");
    }
}

#[test]
fn an_ingress_gateway_is_picked_up_piece_by_piece_with_no_gateway_api() {
    let cluster = Kubernetes::with_own_crds();
    let _controller = Chart::install(&cluster, &["hub.enabled=false"]).start(&cluster);
    cluster.apply(
        &(policy("AuthPolicy", "a/orders", "VirtualService/orders", NEEDS_KEY) + &api_key("a/alice", "key")),
    );
    cluster.wait_for_condition(POLICY, "Accepted=False/MissingDependency");
    cluster.install(Crds::IstioTraffic);
    cluster.install(Crds::Istio);
    cluster.apply(&virtual_service("a/orders", "orders"));
    cluster.wait_for_condition(POLICY, "Enforced=False/Unknown");
    cluster.apply(&istio_gateway("infra/public"));
    assert!(
        cluster
            .wait_for_condition(POLICY, "Enforced=False/NotAttached")
            .contains("no Service has the labels")
    );

    let labels = json!({"app": "ingress", "istio": "ingressgateway"});
    cluster.apply(&(proxy_pod("infra/app", "sidecar", labels.clone()) + &ingress_service("infra/ingress")));
    cluster.wait_for(POLICY, |policy| {
        condition(policy, "Enforced")["message"].to_string().contains("sidecar of Pod app")
    });
    assert_eq!(cluster.get("wasmplugins")["items"], json!([]));
    cluster.kubectl("delete pod -n infra app", "").text();
    cluster.wait_for_condition(POLICY, ENFORCED);
    assert_eq!(cluster.get(INGRESS_PLUGIN)["spec"]["selector"]["matchLabels"], labels);

    let theirs = json!({"type": "Reconciled", "status": "True"});
    cluster.patch("virtualservices/a/orders/status", &json!({"status": {"conditions": [theirs]}}));
    cluster.apply(&policy("AuthPolicy", "infra/all", "IstioGateway/public", NEEDS_KEY));
    for (path, others) in
        [("virtualservices/a/orders", 1), ("gateways/infra/public@networking.istio.io/v1", 0)]
    {
        let object = cluster.wait_for(path, |it| {
            condition(it, "postern.dev/AuthPolicyAffected")["message"].to_string().contains("infra/all")
        });
        assert_eq!(object["status"]["conditions"].as_array().unwrap().len(), 1 + others);
    }
    assert_eq!(cluster.postern(&["explain", "-o", "json", "shop.example.com/orders"]).json()["status"], 401);

    cluster.apply(
        &(proxy_pod("infra/ingress", "router", labels)
            + &proxy_pod("b/stray", "router", json!({"istio": "ingressgateway"}))),
    );
    assert_doctor_says(
        &cluster,
        &["a plugin attaches to each of its pods (1)", "also selects the pods [b/stray]"],
    );
    assert!(!cluster.postern(&["doctor"]).stdout.contains("is not installed"));

    // The plugin stays while its Service does, and follows revocations.
    cluster.kubectl("delete gateways.networking.istio.io -n infra public", "").text();
    cluster.wait_for(INGRESS_PLUGIN, |plugin| !plugin.is_null() && key_count(plugin) == 0);
}

#[test]
fn a_gateway_that_joins_an_ingress_gateways_pods_takes_over_its_one_plugin() {
    let cluster = Kubernetes::complete();
    cluster.install(Crds::IstioTraffic);
    let _controller = Chart::install(&cluster, &["hub.enabled=false"]).start(&cluster);
    let guard = policy("AuthPolicy", "a/orders", "VirtualService/orders", NEEDS_KEY);
    cluster.apply(
        &[
            istio_gateway("infra/public"),
            ingress_service("infra/ingress"),
            virtual_service("a/orders", "orders"),
            guard,
        ]
        .concat(),
    );
    cluster.wait_for(INGRESS_PLUGIN, |plugin| !plugin.is_null());

    let manual = GATEWAY.replace(
        "  listeners:",
        "  addresses: [{type: Hostname, value: ingress.infra.svc.cluster.local}]\n  listeners:",
    );
    cluster.apply(&(manual + &route("b/help")));
    cluster.wait_for(INGRESS_PLUGIN, Json::is_null);
    let plugin = cluster.get("wasmplugins/infra/postern-gw");
    assert!(
        config(&plugin)["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["route"] == "a/orders" && !rule["plan"].is_null())
    );

    cluster.kubectl("delete gateways.gateway.networking.k8s.io -n infra gw", "").text();
    cluster.wait_for(INGRESS_PLUGIN, |plugin| config(plugin)["policies"] == json!(["a/orders"]));
}

#[test]
fn a_waypoint_gets_a_plugin_and_a_filter_of_its_own_for_the_hub() {
    let cluster = Kubernetes::complete();
    cluster.install(Crds::IstioTraffic);
    let _controller = Chart::install(&cluster, &[]).start(&cluster);
    let spec = json!({"gatewayClassName": "istio-waypoint", "listeners": [{"name": "mesh", "port": 15008, "protocol": "HBONE"}]});
    let service = json!({"spec": {"ports": [{"name": "http", "port": 80}, {"name": "tcp", "port": 5432}]}});
    cluster.apply(
        &[
            object("gateway.networking.k8s.io/v1", "Gateway", "a/waypoint", json!({"spec": spec})),
            object("v1", "Service", "a/orders", service),
            policy("AuthPolicy", "a/orders", "Service/orders", NEEDS_KEY),
        ]
        .concat(),
    );
    assert!(
        cluster.wait_for_condition(POLICY, "Accepted=False/Invalid").contains("does not run in sidecars")
    );

    cluster.patch("namespaces/a", &json!({"metadata": {"labels": {"istio.io/use-waypoint": "waypoint"}}}));
    cluster.wait_for_condition(POLICY, ENFORCED);
    let target = json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "waypoint"}]);
    assert_eq!(cluster.get("wasmplugins/a/postern-waypoint")["spec"]["targetRefs"], target);
    cluster.wait_for("envoyfilters/a/postern-hub-waypoints", |filter| filter["spec"]["targetRefs"] == target);
    assert_doctor_says(&cluster, &["calls to its pods' own addresses", "carry no HTTP: 5432"]);
}

fn extension(path: &str, kind: &str, name: &str, mut spec: Json) -> String {
    spec["targetRefs"] = json!([{"group": "gateway.networking.k8s.io", "kind": kind, "name": name}]);
    object(ENVOY_GATEWAY, "EnvoyExtensionPolicy", path, json!({"spec": spec}))
}

#[test]
fn envoy_gateway_gets_an_extension_policy_and_a_routes_own_is_reported_and_refused() {
    let cluster = Kubernetes::with_own_crds();
    cluster.install(Crds::GatewayApi("v1.6.1"));
    let controller = Chart::install(&cluster, &["hub.enabled=false"]).start(&cluster);
    let class = json!({"spec": {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}});
    cluster.apply(
        &(shop().replace("gatewayClassName: istio", "gatewayClassName: eg")
            + &object("gateway.networking.k8s.io/v1", "GatewayClass", "eg", class)),
    );
    assert!(
        cluster
            .wait_for_condition(POLICY, "Enforced=False/MissingDependency")
            .contains("envoyextensionpolicies")
    );
    cluster.install(Crds::EnvoyGateway);
    cluster.wait_for_condition(POLICY, ENFORCED);
    assert_eq!(cluster.get(EXTENSION)["spec"]["wasm"][0]["config"]["proxy"], "envoyGateway");
    super::assert_writes_end(&cluster, &controller);

    let replacing = extension("a/own", "HTTPRoute", "orders", json!({"lua": []}));
    cluster.apply(&replacing);
    assert!(
        cluster
            .wait_for_condition(POLICY, "Enforced=False/SwitchedOff")
            .contains("EnvoyExtensionPolicy a/own")
    );
    cluster.wait_for("httproutes/a/orders", |route| {
        route["status"].to_string().contains("postern.dev/SwitchedOff")
    });
    assert_doctor_says(
        &cluster,
        &["switches Postern off on HTTPRoute a/orders", "envoyGateway.admissionPolicy"],
    );
    cluster.delete(&replacing);
    cluster.wait_for_condition(POLICY, ENFORCED);

    Chart::install(&cluster, &["hub.enabled=false", "envoyGateway.admissionPolicy=true"]);
    let is_admitted = |manifest: &str| {
        cluster.kubectl("create --dry-run=server -f -", &format!("# Not JSON.\n{manifest}")).code == 0
    };
    postern_tests::eventually("the admission policy", || (!is_admitted(&replacing)).then_some(()));
    assert!(!is_admitted(&extension(
        "a/own",
        "HTTPRoute",
        "orders",
        json!({"mergeType": "JSONMerge", "wasm": []})
    )));
    assert!(!is_admitted(&extension("a/own", "HTTPRoute", "orders", json!({"wasm": [{"name": "postern"}]}))));
    assert!(is_admitted(&extension(
        "a/own",
        "HTTPRoute",
        "orders",
        json!({"mergeType": "JSONMerge", "lua": []})
    )));

    // A Gateway can have only one, so a user who needs more puts Postern's entry in their own.
    let entries = json!([{"name": "theirs", "config": {"keep": true}}, {"name": "postern"}]);
    cluster.apply(&extension("infra/own", "Gateway", "gw", json!({"wasm": entries})));
    cluster.wait_for(EXTENSION, Json::is_null);
    let own = cluster.get("envoyextensionpolicies/infra/own");
    assert_eq!(
        (&own["spec"]["wasm"][0], &own["spec"]["wasm"][1]["config"]["gateway"]),
        (&entries[0], &json!("infra/gw"))
    );
    cluster.wait_for_condition(POLICY, ENFORCED);
}

#[test]
fn a_wasm_plugin_stays_and_gets_revocations_until_proxies_are_known_to_have_its_successor() {
    let (cluster, _, controller) = super::running_shop(&["hub.enabled=false"]);
    drop(controller);
    let controller =
        Chart::install(&cluster, &["hub.enabled=false", "delivery=TrafficExtension"]).start(&cluster);
    let successor = "trafficextensions/infra/postern-gw";
    let keys = |extension: &Json| {
        extension["spec"]["wasm"]["pluginConfig"]["apiKeys"][0]["digests"].as_array().map_or(0, Vec::len)
    };
    assert_eq!(cluster.wait_for(successor, |it| keys(it) == 1)["spec"]["phase"], "AUTHN");
    cluster.wait_for_warning(POLICY, "WasmPlugin infra/postern-gw is kept");
    controller.settle(&cluster);
    super::assert_no_writes(&cluster, || controller.settle(&cluster));

    cluster.kubectl("delete secret -n a alice", "").text();
    cluster.wait_for(super::PLUGIN, |plugin| !plugin.is_null() && key_count(plugin) == 0);
    cluster.wait_for(successor, |it| keys(it) == 0);
    cluster.kubectl("delete wasmplugin -n infra postern-gw", "").text();
    cluster.wait_for(POLICY, |policy| !condition(policy, "Warning").to_string().contains("is kept"));
    assert!(cluster.get(super::PLUGIN).is_null());
}
