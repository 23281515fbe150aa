//! Tenants in a cluster: pods' addresses, their own listeners, and NetworkPolicies.

use postern_tests::manifest::{GATEWAY, object, pod, policy, route, tenant};
use postern_tests::{Chart, Crds, Istio, Kubernetes, Registry, free_port, get, postern, upstream};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{ENFORCED, assert_no_writes, items};

const RED: &str = "tenants/red";
const SET: &str = "listenersets/infra/gw-red";
const READY: &str = "ListenersReady=True/Ready";

fn run_pod(cluster: &Kubernetes, path: &str, address: &str) {
    cluster.apply(&pod(path, address));
    cluster.patch(
        &format!("pods/{path}/status"),
        &json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}}),
    );
}

fn label(cluster: &Kubernetes, namespace: &str, tenant: &str) {
    cluster.patch(&format!("namespaces/{namespace}"), &json!({"metadata": {"labels": {"tenant": tenant}}}));
}

/// Just after its CRD has gained the field, the API server may still drop it.
fn allow_sets(cluster: &Kubernetes) {
    let allowed = json!({"namespaces": {"from": "Same"}});
    postern_tests::eventually("the field to be stored", || {
        cluster.patch("gateways/infra/gw", &json!({"spec": {"allowedListeners": allowed}}));
        (cluster.get("gateways/infra/gw")["spec"]["allowedListeners"] == allowed).then_some(())
    });
}

fn listening(name: &str, hostname: &str) -> String {
    let listener = format!(
        "{{gateway: {{namespace: infra, name: gw}}, hostname: {hostname}, port: 443, tls: {{certificateRefs: [{{name: {name}}}]}}}}"
    );
    tenant(
        name,
        &format!("{{namespaceSelector: {{matchLabels: {{tenant: {name}}}}}, listeners: [{listener}]}}"),
    )
}

fn selected(selector: &Json) -> &Json {
    &selector["matchExpressions"][0]["values"]
}

#[test]
fn pods_come_and_go_without_a_write_and_a_namespace_moves_without_a_restart() {
    let (mut cluster, registry) = (Kubernetes::complete(), Registry::start());
    let repository = format!("{}/postern-filter", registry.host);
    postern(&["image", "push", &format!("{repository}:1")]).text();
    let controller = Chart::install(&cluster, &[&format!("module.repository={repository}"), "module.tag=1"])
        .start(&cluster);
    let isolation = policy("IsolationPolicy", "infra/tenants", "Gateway/gw", "identify: [{podAddress: {}}]");
    let red = tenant("red", "{namespaces: [a], namespaceSelector: {matchLabels: {tenant: red}}}");
    cluster.apply(&[GATEWAY, &route("a/orders"), &isolation, &red].concat());
    run_pod(&cluster, "a/first", "127.0.0.2");
    let (from, address) = (|host| get("/orders").from(host), ([127, 0, 0, 1], free_port()).into());
    let mut istio = Istio::with_hub(&cluster, address, controller.hub_port);
    istio.wait_for_status(&from(9), 403);
    istio.wait_for_status(&from(2), 200);
    cluster
        .wait_for("isolationpolicies/infra/tenants", |it| it["status"].to_string().contains("Every proxy"));
    cluster.wait_for_condition("isolationpolicies/infra/tenants", ENFORCED);
    controller.settle(&cluster);

    assert_no_writes(&cluster, || {
        run_pod(&cluster, "a/second", "127.0.0.3");
        assert_eq!(istio.send(&from(3)).status, 200, "a new pod's first request");
        cluster.patch("pods/a/second/status", &json!({"status": {"phase": "Succeeded"}}));
        istio.wait_for_status(&from(3), 403);
        cluster.kubectl("delete pod -n a first", "").text();
        run_pod(&cluster, "b/successor", "127.0.0.2");
        postern_tests::eventually("the new owner", || {
            istio.send(&from(2)).reason().contains("another tenant").then_some(())
        });
    });
    let explained = cluster.postern(&["explain", "--from", "127.0.0.2", "shop.test/orders"]).text();
    assert!(explained.contains("127.0.0.2 is a pod in b"), "{explained}");
    label(&cluster, "b", "red");
    istio.wait_for_status(&from(2), 200);
    assert_eq!(
        cluster.postern(&["tenants", "-o", "json"]).json()["tenants"][0]["namespaces"],
        json!(["a", "b"])
    );

    cluster.patch(RED, &json!({"spec": {"hostnames": ["shop.example.com"]}}));
    label(&cluster, "b", "blue");
    cluster.apply(&route("b/grab"));
    cluster
        .wait_for("httproutes/b/grab", |it| it["status"].to_string().contains("postern.dev/HostnameRefused"));
    cluster.wait_for_warning(RED, "HTTPRoute b/grab");

    drop(istio);
    cluster.restart_server(|| {});
    controller.process.wait_for_log("\"source\":\"pods\",\"objects\":2", 1);
}

#[test]
fn a_tenants_listeners_follow_it_through_edits_and_the_controllers_death() {
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let mut controller = chart.start(&cluster);
    label(&cluster, "a", "red");
    cluster.apply(&[GATEWAY, &listening("red", "old.test"), &listening("blue", "blue.test")].concat());
    allow_sets(&cluster);
    let annotations =
        json!({"cert-manager.io/cluster-issuer": "acme", "external-dns.alpha.kubernetes.io/ttl": "60"});
    cluster.patch(RED, &json!({"metadata": {"annotations": annotations}}));
    cluster.patch(RED, &json!({"metadata": {"annotations": {"example.com/note": "private"}}}));
    assert!(cluster.wait_for_condition(RED, READY).contains("ListenerSet infra/gw-red"));
    let set = cluster.wait_for(SET, |set| set["metadata"]["annotations"] == annotations);
    let listener = &set["spec"]["listeners"][0];
    assert_eq!(set["metadata"]["ownerReferences"][0]["uid"], cluster.get(RED)["metadata"]["uid"]);
    assert_eq!(
        json!([
            listener["protocol"],
            listener["tls"]["certificateRefs"][0]["name"],
            selected(&listener["allowedRoutes"]["namespaces"]["selector"])
        ]),
        json!(["HTTPS", "red", ["a"]])
    );
    let gateway = cluster.get("gateways/infra/gw")["metadata"]["generation"].clone();

    let hostnames =
        |set: &Json| items(&set["spec"]["listeners"]).map(|it| it["hostname"].clone()).collect::<Json>();
    let stray = json!({"name": "stray", "port": 80, "protocol": "HTTP", "hostname": "stray.test"});
    cluster.patch(SET, &json!({"spec": {"listeners": [listener, stray]}}));
    cluster.apply(&listening("red", "new.test"));
    cluster.wait_for(SET, |set| hostnames(set) == json!(["new.test"]));

    // More than one reconcile writes, so that it is killed with some made and some not.
    let crowd: String =
        (0..60).map(|number| listening(&format!("t{number}"), &format!("t{number}.test"))).collect();
    cluster.apply(&crowd);
    cluster.wait_for("listenersets", |list| items(&list["items"]).count() > 2);
    controller.process.stop(Signal::KILL);
    cluster.kubectl("delete tenants --all --wait=false", "").text();
    cluster.apply(&listening("red", "reborn.test"));
    let theirs = json!({"spec": {"parentRef": {"name": "gw"}, "listeners": [stray]}});
    cluster.apply(
        &(object("gateway.networking.k8s.io/v1", "ListenerSet", "infra/gw-green", theirs)
            + &listening("green", "green.test")),
    );

    let controller = chart.start(&cluster);
    cluster.wait_for_condition(RED, READY);
    cluster.wait_for_condition("tenants/green", "ListenersReady=False/Conflicted");
    let left = cluster.wait_for("listenersets", |list| items(&list["items"]).count() == 2);
    assert_eq!(
        items(&left["items"]).map(hostnames).collect::<Json>(),
        json!([["stray.test"], ["reborn.test"]])
    );
    let owners: Json =
        items(&left["items"][1]["metadata"]["ownerReferences"]).map(|owner| owner["uid"].clone()).collect();
    assert_eq!(owners, json!([cluster.get(RED)["metadata"]["uid"]]));
    assert_eq!(cluster.get("gateways/infra/gw")["metadata"]["generation"], gateway);
    controller.settle(&cluster);
    assert_no_writes(&cluster, || controller.settle(&cluster));
}

#[test]
fn status_says_what_stands_in_a_listeners_way() {
    let cluster = Kubernetes::with_own_crds();
    cluster.install(Crds::GatewayApi("v1.1.0"));
    let _controller = Chart::install(&cluster, &[]).start(&cluster);
    cluster.apply(&[GATEWAY, &listening("red", "red.test")].concat());
    assert!(
        cluster.wait_for_condition(RED, "ListenersReady=False/MissingDependency").contains("listenersets")
    );
    cluster.install(Crds::GatewayApi("v1.6.1"));
    cluster.wait_for_condition(RED, "ListenersReady=False/NotAllowed");
    allow_sets(&cluster);
    cluster.apply(&object(
        "gateway.networking.k8s.io/v1",
        "GatewayClass",
        "istio",
        json!({"spec": {"controllerName": "istio.io/gateway-controller"}}),
    ));
    for (feature, condition) in [("HTTPRoute", "ListenersReady=False/Unsupported"), ("ListenerSet", READY)] {
        let status = json!({"status": {"supportedFeatures": [{"name": feature}]}});
        cluster
            .kubectl(&format!("patch gatewayclass istio --subresource=status --type=merge -p {status}"), "")
            .text();
        cluster.wait_for_condition(RED, condition);
    }
}

#[test]
fn a_field_that_is_set_just_after_its_crd_has_gained_it_is_not_missed() {
    const CRD: &str = "customresourcedefinitions/gateways.gateway.networking.k8s.io";
    // Only the real CRD has a schema to take the field out of.
    let Some(_) = upstream("the case of a CRD that gains a field") else { return };
    let cluster = Kubernetes::complete();
    let versions = cluster.get(CRD)["spec"]["versions"].take();
    let mut older = versions.clone();
    for version in older.as_array_mut().unwrap() {
        let fields = version.pointer_mut("/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        fields.as_object_mut().unwrap().remove("allowedListeners").unwrap();
    }
    cluster.patch(CRD, &json!({"spec": {"versions": older}}));
    let _controller = Chart::install(&cluster, &[]).start(&cluster);
    cluster.apply(&[GATEWAY, &listening("red", "red.test")].concat());
    cluster.wait_for_condition(RED, "ListenersReady=False/NotAllowed");

    cluster.patch(CRD, &json!({"spec": {"versions": versions}}));
    allow_sets(&cluster);
    cluster.wait_for_condition(RED, READY);
}

#[test]
fn network_policies_close_a_tenants_namespaces_and_its_port_when_it_asks() {
    const PORTS: &str = "networkpolicies/infra/postern-ports-gw";
    let cluster = Kubernetes::complete();
    let controller = Chart::install(&cluster, &[]).start(&cluster);
    let listeners = [80, 8080]
        .map(|port| format!("{{gateway: {{namespace: infra, name: gw}}, hostname: red.test, port: {port}}}"))
        .join(",");
    let red = format!(
        "{{namespaces: [a, absent], allowFrom: [ops], listeners: [{listeners}], networkPolicy: {{sharedNamespaces: [infra]}}}}"
    );
    cluster.apply(&[GATEWAY, &tenant("ops", "namespaces: [b]"), &tenant("red", &red)].concat());
    assert!(
        cluster
            .wait_for_condition(RED, "NetworkPoliciesReady=True/Ready")
            .ends_with("[port 8080 of Gateway infra/gw, a]")
    );
    assert!(cluster.get("networkpolicies/b/postern-tenant").is_null(), "ops has not asked");
    let callers = json!(["a", "absent", "b", "infra"]);
    let own = cluster.get("networkpolicies/a/postern-tenant");
    assert_eq!(*selected(&own["spec"]["ingress"][0]["from"][0]["namespaceSelector"]), callers);
    let ingress = cluster.get(PORTS)["spec"]["ingress"].take();
    assert_eq!(
        json!([ingress[0]["ports"][0]["port"], selected(&ingress[0]["from"][0]["namespaceSelector"])]),
        json!([8080, callers])
    );
    let open: Json =
        items(&ingress[1]["ports"]).map(|it| json!([it["port"], it["endPort"]])).take(2).collect();
    assert_eq!(open, json!([[1, 8079], [8081, 65535]]));
    controller.settle(&cluster);
    assert_no_writes(&cluster, || controller.settle(&cluster));

    cluster.patch("networkpolicies/a/postern-tenant", &json!({"spec": {"ingress": [{}]}}));
    cluster.wait_for("networkpolicies/a/postern-tenant", |it| it["spec"] == own["spec"]);
    cluster.apply(&object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "infra/closed",
        json!({"spec": {"podSelector": {}}}),
    ));
    cluster.wait_for(PORTS, |it| items(&it["spec"]["ingress"]).count() == 1);
    cluster.patch(RED, &json!({"spec": {"networkPolicy": null}}));
    cluster.wait_for("networkpolicies", |list| {
        items(&list["items"]).map(|it| &it["metadata"]["name"]).eq([&json!("closed"), &json!("postern")])
    });
}
