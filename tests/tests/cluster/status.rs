//! What statuses say, and what they leave alone.

use postern_tests::manifest::{
    NEEDS_KEY, api_key, object, per_hour, policy, route, route_policy, route_with, tenant,
};
use postern_tests::{Crds, condition, eventually};
use serde_json::{Value as Json, json};

use crate::delivery::{admission, try_plugin};
use crate::{ENFORCED, PLUGIN, POLICY, assert_no_writes, checks, items, key_count, running_shop};

#[test]
fn status_claims_only_what_is_so_at_the_current_generation() {
    let (cluster, _, _controller) = running_shop(&[]);
    assert!(
        cluster
            .wait_for_condition(POLICY, ENFORCED)
            .contains("whether every proxy has loaded it is not known")
    );
    let resources: Vec<_> = cluster
        .writes()
        .into_iter()
        .filter(|write| write.resource == "wasmplugins" || write.body.to_string().contains("successfully"))
        .collect();
    assert_eq!(resources[0].resource, "wasmplugins", "the status came before the config");
    let status = &cluster.get(POLICY)["status"];
    assert_eq!(
        json!([status["observedGeneration"], status["ancestors"][0]["ancestorRef"]["name"]]),
        json!([1, "gw"])
    );
    assert_eq!(status["ancestors"][0]["conditions"], status["conditions"]);
    let table = cluster.kubectl("get pauth -n a", "").text();
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().take(5).collect::<Vec<_>>(),
        ["orders", "HTTPRoute", "orders", "True", "True"]
    );

    // A write that is refused: the new policy is not enforced, and the old one still is.
    let refusal =
        admission("Validating", json!({"validations": [{"expression": "false", "message": "frozen"}]}));
    cluster.apply(&refusal);
    eventually("the refusal", || try_plugin(&cluster).stderr.contains("frozen").then_some(()));
    cluster.apply(&route_policy("RateLimitPolicy", "a/orders", &per_hour(1)));
    cluster.wait_for_condition("ratelimitpolicies/a/orders", "Enforced=False/Reconciling");
    cluster.wait_for_warning(POLICY, "frozen");
    cluster.wait_for_condition(POLICY, ENFORCED);
    cluster.delete(&refusal);
    cluster.wait_for_condition("ratelimitpolicies/a/orders", ENFORCED);

    cluster.patch(POLICY, &json!({"spec": {"targetRef": {"name": "gone"}}}));
    assert_eq!(
        cluster.wait_for_condition(POLICY, "Accepted=False/TargetNotFound"),
        "HTTPRoute a/gone was not found"
    );
    let edited = cluster.get(POLICY);
    assert_eq!(
        json!([
            edited["status"]["observedGeneration"],
            condition(&edited, "Enforced"),
            edited["status"]["ancestors"]
        ]),
        json!([2, null, null])
    );
    cluster.wait_for("events", |events| {
        let of_policy = |reason: &str, kind: &str| {
            items(&events["items"]).any(|it| {
                it["involvedObject"]["kind"] == "AuthPolicy" && it["reason"] == reason && it["type"] == kind
            })
        };
        of_policy("Enforced", "Normal") && of_policy("TargetNotFound", "Warning")
    });
}

#[test]
fn targets_say_which_policies_affect_them_beside_other_controllers_entries() {
    const AFFECTED: &str = "postern.dev/AuthPolicyAffected";
    let (cluster, _, controller) = running_shop(&[]);
    let theirs = json!({"type": "Programmed", "status": "False", "reason": "Pending", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let parent = json!({"controllerName": "istio.io/gateway-controller", "conditions": [theirs], "parentRef": cluster.get("httproutes/a/orders")["spec"]["parentRefs"][0]});
    cluster.patch("gateways/infra/gw/status", &json!({"status": {"conditions": [theirs]}}));
    cluster.patch("httproutes/a/orders/status", &json!({"status": {"parents": [parent]}}));

    let default = policy("AuthPolicy", "infra/default", "Gateway/gw", NEEDS_KEY);
    cluster.apply(&default);
    let gateway = cluster.wait_for("gateways/infra/gw", |gateway| {
        condition(gateway, AFFECTED)["message"] == "Object affected by AuthPolicy [infra/default]"
    });
    assert_eq!(*condition(&gateway, "Programmed"), theirs);
    let message = "Object affected by AuthPolicy [a/orders, infra/default]";
    let route = cluster.wait_for("httproutes/a/orders", |route| {
        route["status"]["parents"][1]["conditions"][0]["message"] == message
    });
    assert_eq!(route["status"]["parents"][0], parent);
    assert!(
        cluster
            .wait_for_condition("authpolicies/infra/default", "Enforced=False/Overridden")
            .contains("by a/orders")
    );

    controller.settle(&cluster);
    assert_no_writes(&cluster, || {
        let reordered: Vec<_> = route["status"]["parents"].as_array().unwrap().iter().rev().collect();
        cluster.patch("httproutes/a/orders/status", &json!({"status": {"parents": reordered}}));
        controller.settle(&cluster);
    });
    cluster.delete(&(default + &route_policy("AuthPolicy", "a/orders", NEEDS_KEY)));
    cluster.wait_for("gateways/infra/gw", |gateway| gateway["status"]["conditions"] == json!([theirs]));
    cluster.wait_for("httproutes/a/orders", |route| route["status"]["parents"] == json!([parent]));
}

#[test]
fn tenants_follow_labels_and_secrets_can_be_limited_to_named_namespaces() {
    let (cluster, _, controller) = running_shop(&["secretNamespaces={a}"]);
    let tenant = object(
        "postern.dev/v1alpha1",
        "Tenant",
        "red",
        json!({"spec": {"namespaceSelector": {"matchLabels": {"tenant": "red"}}}}),
    );
    let class = object(
        "gateway.networking.k8s.io/v1",
        "GatewayClass",
        "istio",
        json!({"spec": {"controllerName": "example.com/other"}}),
    );
    cluster.apply(
        &[tenant, class, route_policy("IsolationPolicy", "a/orders", "identify: [{mtls: {}}]")].concat(),
    );
    cluster.wait_for_condition("tenants/red", "Accepted=True/Accepted");
    cluster.wait_for_warning(POLICY, "is run by example.com/other");
    cluster.patch("namespaces/b", &json!({"metadata": {"labels": {"tenant": "red"}}}));
    cluster.wait_for(PLUGIN, |plugin| {
        crate::config(plugin)["tenants"] == json!([{"name": "red", "namespaces": ["b"]}])
    });

    cluster.apply(
        &[route("b/news"), route_policy("AuthPolicy", "b/news", NEEDS_KEY), api_key("b/bob", "unseen")]
            .concat(),
    );
    cluster.wait_for_warning("authpolicies/b/news", "no Secret in the namespace b");
    controller.settle(&cluster);
    let plugin = cluster.get(PLUGIN);
    assert!(key_count(&plugin) == 1 && !checks(&plugin, "b/news")["auth"].is_null());
    for (request, answer) in
        [("list secrets -n a", "yes\n"), ("list secrets -n b", "no\n"), ("patch gateways -n infra", "no\n")]
    {
        assert_eq!(
            cluster
                .kubectl(
                    &format!("auth can-i {request} --as=system:serviceaccount:postern-system:postern"),
                    ""
                )
                .stdout,
            answer
        );
    }
}

fn our_entries(route: &Json) -> Vec<&Json> {
    items(&route["status"]["parents"])
        .filter(|entry| entry["controllerName"] == "postern.dev/controller")
        .collect()
}

#[test]
fn a_routes_entries_are_accepted_and_leave_room_for_istios() {
    const ROUTE: &str = "httproutes/a/orders";
    let (cluster, _, controller) = running_shop(&[]);
    let accepted = |route: &Json| {
        our_entries(route)
            .first()
            .map(|entry| condition(&json!({"status": entry}), "Accepted")["status"].clone())
    };
    let istios = |reference: &Json, status: &str| {
        let accepted = json!({"type": "Accepted", "status": status, "reason": "Any", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        json!({"controllerName": "istio.io/gateway-controller", "parentRef": reference, "conditions": [accepted]})
    };
    let route = cluster.wait_for(ROUTE, |route| accepted(route) == Some(json!("True")));
    let refusal = istios(&route["spec"]["parentRefs"][0], "False");
    cluster.patch("httproutes/a/orders/status", &json!({"status": {"parents": [refusal]}}));
    cluster.wait_for(ROUTE, |route| accepted(route) == Some(json!("False")));

    let names: Vec<_> = (0..20).map(|n| format!("l{n}")).collect();
    let listeners: Json = (8000..)
        .zip(&names)
        .map(|(port, name)| json!({"name": name, "port": port, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}}))
        .collect();
    let parents: Json =
        names.iter().map(|name| json!({"name": "gw", "namespace": "infra", "sectionName": name})).collect();
    cluster.patch("httproutes/a/orders/status", &json!({"status": {"parents": []}}));
    cluster.patch("gateways/infra/gw", &json!({"spec": {"listeners": listeners}}));
    cluster.patch(ROUTE, &json!({"spec": {"parentRefs": parents}}));
    let route = cluster.wait_for(ROUTE, |route| our_entries(route).len() == 12);
    controller.settle(&cluster);
    assert_no_writes(&cluster, || {
        let theirs = items(&route["spec"]["parentRefs"]).map(|reference| istios(reference, "True"));
        let all: Json = theirs.chain(our_entries(&route).into_iter().cloned()).collect();
        cluster.patch("httproutes/a/orders/status", &json!({"status": {"parents": all}}));
        controller.settle(&cluster);
    });
}

#[test]
fn a_route_or_virtual_service_that_leads_to_another_tenants_backend_is_told_so() {
    const REFUSED: &str = "postern.dev/BackendRefused";
    const LEGACY: &str = "virtualservices/a/legacy";
    let (cluster, _, controller) = running_shop(&[]);
    cluster.install(Crds::IstioTraffic);
    let leading_to = |host: &str, gateway: &str| {
        let backend = json!({"group": "networking.istio.io", "kind": "Hostname", "name": host, "port": 80});
        let spec = json!({"hosts": ["legacy.test"], "gateways": [gateway], "http": [{"route": [{"destination": {"host": host}}]}]});
        route_with("a/news", &[json!({"backendRefs": [backend]})])
            + &object("networking.istio.io/v1", "VirtualService", "a/legacy", json!({"spec": spec}))
    };
    let servers = json!([{"hosts": ["*"], "port": {"number": 80, "name": "http", "protocol": "HTTP"}}]);
    let edge =
        json!({"spec": {"selector": {"gateway.networking.k8s.io/gateway-name": "gw"}, "servers": servers}});
    let (own, foreign) = ("app.a.svc.cluster.local", "app.b.svc.cluster.local");
    cluster.apply(
        &[
            tenant("red", "namespaces: [b]"),
            object("networking.istio.io/v1", "Gateway", "a/edge", edge),
            leading_to(own, "edge"),
        ]
        .concat(),
    );
    let theirs = json!({"type": "PassedAnalysis", "status": "True"});
    cluster.patch(&format!("{LEGACY}/status"), &json!({"status": {"conditions": [theirs]}}));

    // It is mended by another backend, or by leaving the gateway.
    for mended in [leading_to(own, "edge"), leading_to(own, "mesh")] {
        cluster.apply(&leading_to(foreign, "edge"));
        cluster.wait_for_condition(LEGACY, &format!("{REFUSED}=True/OwnedByAnotherTenant"));
        cluster.wait_for("httproutes/a/news", |route| {
            our_entries(route).iter().any(|entry| {
                condition(&json!({"status": entry}), REFUSED)["reason"] == "OwnedByAnotherTenant"
            })
        });
        controller.settle(&cluster);
        assert_no_writes(&cluster, || {
            let mut ours = condition(&cluster.get(LEGACY), REFUSED).clone();
            ours["observedGeneration"] = json!(ours["observedGeneration"].to_string());
            cluster.patch(&format!("{LEGACY}/status"), &json!({"status": {"conditions": [ours, theirs]}}));
            controller.settle(&cluster);
        });
        cluster.apply(&mended);
        cluster.wait_for(LEGACY, |service| service["status"]["conditions"] == json!([theirs]));
        cluster.wait_for("httproutes/a/news", |route| !route["status"].to_string().contains(REFUSED));
    }
}
