//! What the chart and the controller write so that the hub can be reached under the mesh's settings.

use postern_tests::manifest::{GATEWAY, object, tenant};
use postern_tests::{
    Chart, Crds, Folder, Kubernetes, Server, condition, documents, eventually, http_client, postern,
};
use serde_json::{Value as Json, json};

use crate::{PLUGIN, POLICY, assert_writes_end, config, items, running_shop, shop};

const HUB: &str = "postern-hub.postern-system.svc.cluster.local";
const FILTER: &str = "envoyfilters/infra/postern-hub";
const SERVICES: &str = "envoyfilter.istio.io/referenced-services";

#[test]
fn an_envoy_filter_refers_to_the_hub_or_the_status_names_the_setting() {
    let (cluster, _, controller) = running_shop(&[]);
    let programmed = json!({"type": "Programmed", "status": "True", "reason": "Programmed", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    cluster.patch("gateways/infra/gw/status", &json!({"status": {"conditions": [programmed]}}));
    let message = cluster.wait_for_condition(POLICY, "Enforced=Unknown/NoProxyReporting");
    for setting in ["discoverySelectors", "hub.networkPolicy.from", "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG"] {
        assert!(message.contains(setting), "{message}");
    }
    let wait_for_message = |holds: fn(&str) -> bool| {
        cluster.wait_for(POLICY, |policy| holds(condition(policy, "Enforced")["message"].as_str().unwrap()))
    };

    cluster.install(Crds::IstioTraffic);
    let refers = |filter: &Json| filter["metadata"]["annotations"][SERVICES] == HUB;
    let filter = cluster.wait_for(FILTER, refers);
    assert_eq!(json!([filter["spec"], filter["metadata"]["ownerReferences"][0]["name"]]), json!([{}, "gw"]));
    wait_for_message(|message| !message.contains("PILOT_FILTER"));
    cluster.patch(FILTER, &json!({"metadata": {"annotations": {SERVICES: "other"}}}));
    cluster.wait_for(FILTER, refers);
    assert_writes_end(&cluster, &controller);
    let other =
        "auth can-i create envoyfilters/other -n infra --as=system:serviceaccount:postern-system:postern";
    assert_eq!(cluster.kubectl(other, "").stdout, "no\n");

    cluster.delete(GATEWAY);
    cluster.wait_for(FILTER, Json::is_null);
    cluster.apply(&object(
        "networking.istio.io/v1alpha3",
        "EnvoyFilter",
        "infra/postern-hub",
        json!({"spec": {"priority": 1}}),
    ));
    let theirs = cluster.get(FILTER);
    cluster.apply(GATEWAY);
    cluster.patch("gateways/infra/gw/status", &json!({"status": {"conditions": [programmed]}}));
    cluster.wait_for_condition(POLICY, "Enforced=Unknown/NoProxyReporting");
    wait_for_message(|message| message.contains("exists, and is not Postern's"));
    assert_eq!(cluster.get(FILTER), theirs);
}

#[test]
fn the_chart_exports_the_hub_and_opens_the_ports_of_sidecars_and_ambient_mode() {
    let chart = documents(&Chart::render(&["hub.meshTls=true", "istioNamespace=mesh"]).0);
    let find = |kind: &str, name: &str| {
        chart.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
    };
    assert_eq!(
        find("Service", "postern-hub")["metadata"]["annotations"]["networking.istio.io/exportTo"],
        "*"
    );
    assert_eq!(find("DestinationRule", "postern")["spec"]["exportTo"], json!(["*"]));
    assert_eq!(find("Service", "postern-peers")["spec"]["clusterIP"], "None");
    assert_eq!(
        find("DestinationRule", "postern-peers")["spec"]["trafficPolicy"]["tls"]["mode"],
        "ISTIO_MUTUAL"
    );
    let rules = items(&find("NetworkPolicy", "postern")["spec"]["ingress"]).map(|rule| {
        json!([items(&rule["ports"]).map(|it| it["port"].clone()).collect::<Json>(), rule["from"].is_null()])
    });
    assert_eq!(
        rules.collect::<Json>(),
        json!([[[8081, 15020, 15021, 15090], true], [[9443], true], [[8082, 8083, 15008], false]])
    );
    let container = &find("Deployment", "postern")["spec"]["template"]["spec"]["containers"][0];
    assert!(items(&container["args"]).any(|it| it == "--istio-namespace=mesh"));
}

#[test]
fn a_follower_asks_the_leader_by_the_name_of_the_headless_service() {
    let (cluster, leader) = (Kubernetes::complete(), Server::backend());
    let chart = Chart::install(&cluster, &[]);
    let mut first = chart.start(&cluster);
    cluster.apply(&shop());
    let plugin = cluster.wait_for(PLUGIN, |plugin| !plugin.is_null());
    first.process.stop(rustix::process::Signal::TERM);
    let holder = format!("other@{}", leader.url.trim_start_matches("http://"));
    cluster.patch(
        "leases/postern-system/postern",
        &json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600}}),
    );

    let follower = chart.start(&cluster);
    eventually("a forwarded call", || {
        let call =
            http_client().build().unwrap().post(format!("http://127.0.0.1:{}/v1/sync", follower.hub_port));
        call.bearer_auth(config(&plugin)["hub"]["token"].as_str().unwrap())
            .send()
            .ok()?
            .error_for_status()
            .ok()
    });
    assert_eq!(leader.received()[0].headers["host"], "postern-peers.postern-system.svc.cluster.local:8082");
}

#[test]
fn a_tenants_ambient_namespace_admits_the_kubelets_probes() {
    let ambient = json!({"metadata": {"labels": {"istio.io/dataplane-mode": "ambient"}}});
    let red = tenant("red", "{namespaces: [a, b], networkPolicy: {sharedNamespaces: [infra]}}");
    let folder = Folder::with(&[("all.yaml", &(shop() + &red + &object("v1", "Namespace", "a", ambient)))]);
    let policies = documents(&postern(&["compile", "-o", "tenancy", "-f", folder.path()]).text());
    let probes: Json = policies
        .iter()
        .map(|it| {
            json!([it["metadata"]["namespace"], it["spec"]["ingress"][1]["from"][0]["ipBlock"]["cidr"]])
        })
        .collect();
    assert_eq!(probes, json!([["a", "169.254.7.127/32"], ["b", null]]));
}
