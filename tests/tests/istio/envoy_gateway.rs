//! The controller's EnvoyExtensionPolicy, on real Envoy Gateway. `RECORD=1` keeps what that sent Envoy.
//!
//! Its standalone mode reads files, so the policy is copied there from the API server.

use postern_tests::envoy_gateway::{EnvoyGateway, PORTS, check_verdicts, manifests, recordings};
use postern_tests::manifest::object;
use postern_tests::{Chart, Crds, Kubernetes, Registry, base_manifests, eventually, get, postern};
use serde_json::json;

const API: &str = "gateway.envoyproxy.io/v1alpha1";

#[test]
fn it_gives_401_403_and_429_and_only_a_merging_policy_of_a_routes_own_keeps_postern() {
    let (cluster, registry) = (Kubernetes::with_own_crds(), Registry::start());
    postern(&["image", "push", &format!("{}/postern-filter:1", registry.host)]).text();
    cluster.install(Crds::GatewayApi("v1.6.1"));
    cluster.install_crds(&EnvoyGateway::extension_policy_crd());
    let repository = format!("module.repository={}/postern-filter", registry.host);
    let mut chart = Chart::render(&[&repository, "module.tag=1"]);
    chart.0 =
        chart.0.split_inclusive("---\n").filter(|object| !object.contains("kind: DestinationRule")).collect();
    cluster.apply(&[&chart.0, "\n", &base_manifests(), &manifests()].concat());
    let controller = chart.start(&cluster);
    cluster.wait_for_condition("isolationpolicies/infra/tenants", "Enforced=True/Enforced");
    controller.settle(&cluster);

    let spec = cluster.get("envoyextensionpolicies/infra/postern-gw")["spec"].take();
    let own = object(API, "EnvoyExtensionPolicy", "infra/postern-gw", json!({"spec": spec}));
    let mut gateway = EnvoyGateway::start(&own, ([127, 0, 0, 1], controller.hub_port).into());
    let answers = |path: &str, status: u16| {
        get(path).try_send(PORTS[0]).ok().filter(|response| response.status == status)
    };
    gateway
        .process
        .wait_until("the gateway", |_| answers("/orders", 401).and(get("/").try_send(PORTS[1]).ok()));
    check_verdicts(PORTS);
    eventually("the proxy's report", || {
        let message = cluster.wait_for_condition("ratelimitpolicies/red/reports", "Enforced=True/Enforced");
        message.contains("Every proxy").then_some(())
    });
    if std::env::var_os("RECORD").is_some() {
        gateway.record().write(&recordings().join(EnvoyGateway::version() + ".json"));
    }

    // Postern's report of a route's own policy must be what Envoy Gateway does with it.
    let script = "function envoy_on_response(handle) handle:headers():add('x-lua', 'ran') end";
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "shop"});
    let mut theirs = json!({"targetRefs": [target], "lua": [{"type": "Inline", "inline": script}]});
    for (merges, status, condition) in
        [(false, 200, "Enforced=False/SwitchedOff"), (true, 401, "Enforced=True/Enforced")]
    {
        if merges {
            theirs["mergeType"] = "StrategicMerge".into();
        }
        let manifest = object(API, "EnvoyExtensionPolicy", "red/own", json!({"spec": theirs}));
        cluster.apply(&manifest);
        gateway.set_extensions(&(own.clone() + &manifest));
        gateway.process.wait_until("the route's policy", |_| {
            answers("/orders", status).and(answers("/", 200)?.header("x-lua"))
        });
        cluster.wait_for_condition("authpolicies/red/orders", condition);
    }
}
