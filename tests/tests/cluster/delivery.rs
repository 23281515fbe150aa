//! The life of a WasmPlugin.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, per_hour, route, route_policy};
use postern_tests::{Chart, Kubernetes, condition, eventually};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, POLICY, assert_no_writes, checks, config, items, key_count, running_shop};

/// An admission policy on WasmPlugins, and its binding. `kind` is Mutating or Validating.
pub(crate) fn admission(kind: &str, mut spec: Json) -> String {
    let version = if kind == "Mutating" {
        "admissionregistration.k8s.io/v1beta1"
    } else {
        "admissionregistration.k8s.io/v1"
    };
    let rule = json!({"apiGroups": ["extensions.istio.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["wasmplugins"]});
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    let binding = if kind == "Mutating" {
        json!({"policyName": "test"})
    } else {
        json!({"policyName": "test", "validationActions": ["Deny"]})
    };
    object(version, &format!("{kind}AdmissionPolicy"), "test", json!({"spec": spec}))
        + &object(version, &format!("{kind}AdmissionPolicyBinding"), "test", json!({"spec": binding}))
}

/// What admission makes of a plugin now.
pub(crate) fn try_plugin(cluster: &Kubernetes) -> postern_tests::Output {
    let probe = object(
        "extensions.istio.io/v1alpha1",
        "WasmPlugin",
        "b/probe",
        json!({"spec": {"url": "oci://registry.test/probe"}}),
    );
    cluster.kubectl("create --dry-run=server -o json -f -", &probe)
}

#[test]
fn a_plugin_is_restored_and_what_others_set_survives_without_a_write() {
    let (cluster, chart, controller) = running_shop(&["module.pullSecret=registry"]);
    let original = cluster.get(PLUGIN);
    let spec = &original["spec"];
    assert_eq!(
        json!([spec["phase"], spec["priority"], spec["failStrategy"], spec["imagePullSecret"]]),
        json!(["AUTHN", 1000, "FAIL_RELOAD", "registry"])
    );

    for tampering in [
        json!({"pluginConfig": {"plans": [{}]}}),
        json!({"pluginConfig": {"ignoreRouteNames": true}}),
        json!({"pluginConfig": null}),
        json!({"failStrategy": "FAIL_OPEN", "sha256": "0".repeat(64), "pluginName": "other"}),
    ] {
        cluster.patch(PLUGIN, &json!({"spec": tampering}));
        cluster.wait_for(PLUGIN, |plugin| plugin["spec"] == *spec);
    }
    cluster.kubectl("delete wasmplugin -n infra postern-gw", "").text();
    cluster.wait_for(PLUGIN, |plugin| plugin["spec"] == *spec);
    controller.settle(&cluster);

    let by_hand = json!({"priority": 5, "imagePullPolicy": "Always", "vmConfig": {"env": [{"name": "A", "value": "b"}]}});
    assert_no_writes(&cluster, || {
        cluster.patch(PLUGIN, &json!({"metadata": {"labels": {"team": "edge"}}, "spec": by_hand}));
        controller.settle(&cluster);
    });
    let patch =
        "Object{spec: Object.spec{url: 'oci://mirror.test/postern-filter:1', verificationKey: 'added'}}";
    let mutations = json!({"reinvocationPolicy": "Never", "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": patch}}]});
    cluster.apply(&admission("Mutating", mutations));
    eventually("the mutation", || try_plugin(&cluster).stdout.contains("mirror.test").then_some(()));

    cluster.apply(&api_key("a/bob", "another"));
    let plugin = cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 2);
    by_hand.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(plugin["spec"][name], *value));
    assert_eq!(
        json!([plugin["spec"]["url"], plugin["metadata"]["labels"]["team"]]),
        json!(["oci://mirror.test/postern-filter:1", "edge"])
    );
    controller.settle(&cluster);
    drop(controller);
    assert_no_writes(&cluster, || chart.start(&cluster).settle(&cluster));
}

#[test]
fn a_plugin_comes_with_the_first_policy_and_stays_unless_it_is_turned_off_or_replaced() {
    let cluster = Kubernetes::complete();
    let controller = Chart::install(&cluster, &[]).start(&cluster);
    assert_no_writes(&cluster, || {
        cluster.apply(&[GATEWAY, &route("a/orders")].concat());
        controller.settle(&cluster);
    });
    let auth = route_policy("AuthPolicy", "a/orders", NEEDS_KEY);
    cluster.apply(&auth);
    let uid = cluster.wait_for(PLUGIN, |plugin| !plugin.is_null())["metadata"]["uid"].clone();
    cluster.delete(&auth);
    assert_eq!(
        cluster.wait_for(PLUGIN, |plugin| checks(plugin, "a/orders").is_null())["metadata"]["uid"],
        uid
    );

    cluster.apply(&auth);
    let switch = |value: Json| {
        cluster.patch(
            "gateways/infra/gw",
            &json!({"metadata": {"annotations": {"postern.dev/wasm-plugin": value}}}),
        )
    };
    switch(json!("disabled"));
    cluster.wait_for_condition(POLICY, "Enforced=False/Disabled");
    assert!(cluster.get(PLUGIN).is_null());
    switch(Json::Null);
    cluster.wait_for_condition(POLICY, ENFORCED);

    let target = json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gw"}]);
    let spec = json!({"url": "oci://registry.test/mine", "pluginName": "postern", "targetRefs": target});
    let plugin = |path, rest| object("extensions.istio.io/v1alpha1", "WasmPlugin", path, rest);
    let outsider = json!({"metadata": {"annotations": {"postern.dev/gateway": "infra/gw"}}, "spec": spec});
    cluster.apply(&(plugin("b/outsider", outsider) + &plugin("infra/mine", json!({"spec": spec}))));
    cluster.wait_for(PLUGIN, Json::is_null);
    assert!(!checks(&cluster.get("wasmplugins/infra/mine"), "a/orders")["auth"].is_null());
    controller.settle(&cluster);
    assert!(
        config(&cluster.get("wasmplugins/b/outsider")).is_null(),
        "another namespace's plugin was adopted"
    );
}

#[test]
fn the_module_is_pinned_to_the_controllers_release_and_the_config_has_a_version() {
    let (cluster, _, mut controller) = running_shop(&[]);
    let layout = postern_tests::Folder::with(&[]);
    let digest = postern_tests::postern(&["image", "build", "-o", layout.path()]).text();
    let before = cluster.get(PLUGIN);
    assert_eq!(format!("sha256:{}\n", before["spec"]["sha256"].as_str().unwrap()), digest);
    assert_eq!(config(&before)["version"], 1);

    controller.process.stop(Signal::TERM);
    let next = "1".repeat(64);
    let _upgraded = Chart::install(&cluster, &[&format!("module.tag=2@sha256:{next}")]).start(&cluster);
    let after = cluster.wait_for(PLUGIN, |plugin| plugin["spec"]["sha256"] == *next);
    assert!(after["spec"]["url"].as_str().unwrap().contains(":2@"));
    assert_eq!((config(&after), &after["metadata"]["uid"]), (config(&before), &before["metadata"]["uid"]));
}

#[test]
fn cases_29_and_30_deleting_in_any_order_leaves_nothing_and_needs_no_controller() {
    let mut cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let bystander = object(
        "extensions.istio.io/v1alpha1",
        "WasmPlugin",
        "infra/bystander",
        json!({"spec": {"url": "oci://registry.test/other"}}),
    );
    cluster.apply(&bystander);
    let untouched = cluster.get("wasmplugins/infra/bystander");
    let objects =
        [GATEWAY.to_owned(), route("a/orders"), route_policy("RateLimitPolicy", "a/orders", &per_hour(1))];
    let create = |cluster: &Kubernetes| {
        cluster.apply(&objects.concat());
        cluster.wait_for(PLUGIN, |plugin| !checks(plugin, "a/orders").is_null());
    };

    let mut controller = chart.start(&cluster);
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        create(&cluster);
        for at in order {
            cluster.delete(&objects[at]);
            cluster.wait_for(PLUGIN, |plugin| config(plugin)["limits"].is_null());
        }
        cluster.wait_for(PLUGIN, Json::is_null);
    }
    create(&cluster);
    controller.process.stop(Signal::TERM);
    cluster.delete(&objects.concat());
    controller = chart.start(&cluster);
    cluster.wait_for(PLUGIN, Json::is_null);

    create(&cluster);
    cluster.wait_for("gateways/infra/gw", |gateway| {
        condition(gateway, "postern.dev/RateLimitPolicyAffected").is_null()
    });
    drop(controller);
    for path in ["gateways/infra/gw", "httproutes/a/orders", "ratelimitpolicies/a/orders"] {
        let metadata = &cluster.get(path)["metadata"];
        assert_eq!(json!([metadata["finalizers"], metadata["annotations"]]), json!([null, null]), "{path}");
    }
    cluster.start_collector();
    cluster.delete(GATEWAY);
    cluster.wait_for(PLUGIN, Json::is_null);
    assert_eq!(cluster.get("wasmplugins/infra/bystander"), untouched);
    assert_eq!(items(&cluster.get("wasmplugins")["items"]).count(), 1);
    cluster.kubectl("delete crd wasmplugins.extensions.istio.io", "").text();
    cluster.kubectl("delete namespace a --timeout=90s", "").text();
}
