//! `postern doctor`.

use postern_tests::manifest::{GATEWAY, object, route_policy};
use postern_tests::{Chart, Crds, Kubernetes, Output, Registry};
use serde_json::{Value as Json, json};

use crate::attachment::{manual_gateway, proxy_pod, service};
use crate::{PLUGIN, POLICY, Published, config, items, running_shop, shop};

struct Diagnosis {
    code: i32,
    report: Json,
}

impl Diagnosis {
    #[track_caller]
    fn from(output: Output) -> Self {
        let report: Json = serde_json::from_str(&output.stdout).expect(&output.stderr);
        for finding in items(&report["findings"]) {
            assert_eq!(
                finding["remedy"].as_str().is_none_or(str::is_empty),
                finding["status"] == "ok",
                "{finding}"
            );
        }
        Self { code: output.code, report }
    }

    fn of(cluster: &Kubernetes) -> Self {
        Self::from(cluster.postern(&["doctor", "-o", "json"]))
    }

    /// Each is `status check`, and some text of such a finding.
    #[track_caller]
    fn assert_has(&self, wanted: &[(&str, &str)]) {
        for (kind, text) in wanted {
            let is_it = |it: &Json| {
                format!("{} {}", it["status"], it["check"]).replace('"', "") == *kind
                    && it.to_string().contains(text)
            };
            assert!(items(&self.report["findings"]).any(is_it), "no {kind} with {text} in {:#}", self.report);
        }
    }
}

fn istiod(version: &str, environment: Json, mesh: Json) -> String {
    let labels = json!({"app": "istiod"});
    let container =
        json!({"name": "discovery", "image": format!("registry.test/pilot:{version}"), "env": environment});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
    object("v1", "Namespace", "istio-system", json!({}))
        + &object(
            "apps/v1",
            "Deployment",
            "istio-system/istiod",
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
        + &object("v1", "ConfigMap", "istio-system/istio", json!({"data": {"mesh": mesh.to_string()}}))
}

/// What Kubernetes and Istio would make for the hub and the Gateway.
fn workloads() -> String {
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "postern-hub"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"]}],
    });
    object("discovery.k8s.io/v1", "EndpointSlice", "postern-system/hub", slice)
        + &proxy_pod("infra/gw-1", json!({"gateway.networking.k8s.io/gateway-name": "gw"}), "router")
}

#[test]
fn a_sound_install_passes_and_each_setting_that_defeats_a_policy_is_found() {
    let published = Published::start();
    let cluster = &published.cluster;
    cluster.install(Crds::IstioTraffic);
    // No istiod runs here to sign the hub's certificate.
    let mut controller = published.controller(
        &["hub.mtls.enabled=false"],
        &(shop() + &workloads() + &istiod("1.30.3", json!([]), json!({}))),
    );
    let sound = Diagnosis::of(cluster);
    assert_eq!(
        json!([sound.code, sound.report["errors"], sound.report["warnings"]]),
        json!([0, 0, 0]),
        "{:#}",
        sound.report
    );
    sound.assert_has(&[
        ("ok versions", "runs Istio 1.30.3"),
        ("ok crds", "installed"),
        ("ok controller", "is held by"),
        ("ok plugin", "attaches to each of its pods"),
        ("ok image", "with the digest that is pinned"),
        ("ok hub", "ready endpoints"),
        ("skipped config", "no proxy tells the hub"),
    ]);
    let strict = cluster.postern(&["doctor", "--strict"]);
    assert!(strict.code == 1 && strict.stdout.contains("remedy: turn the hub on"), "{strict:?}");

    cluster.apply(&route_policy(
        "IsolationPolicy",
        "a/orders",
        "{identify: [{podAddress: {}}], allow: {cidrs: [192.0.2.0/24]}}",
    ));
    cluster.wait_for(PLUGIN, |plugin| !config(plugin)["isolation"].is_null());
    controller.process.stop(rustix::process::Signal::KILL);
    let mesh = json!({
        "pathNormalization": {"normalization": "NONE"},
        "defaultConfig": {"gatewayTopology": {"numTrustedProxies": 1}},
        "defaultServiceExportTo": ["."],
        "discoverySelectors": [{"matchLabels": {"mesh": "yes"}}],
    });
    let extension =
        |kind, path, spec| object("extensions.istio.io/v1alpha1", kind, path, json!({"spec": spec}));
    let patching = |context| json!({"spec": {"configPatches": [{"applyTo": "HTTP_FILTER", "match": {"context": context}}]}});
    cluster.apply(
        &[
            istiod("1.26.4", json!([{"name": "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG", "value": "true"}]), mesh),
            extension("WasmPlugin", "istio-system/waf", json!({"url": "oci://registry.test/waf"})),
            extension(
                "WasmPlugin",
                "infra/elsewhere",
                json!({"url": "oci://registry.test/waf", "selector": {"matchLabels": {"app": "x"}}}),
            ),
            extension("TrafficExtension", "infra/script", json!({"lua": {"inlineCode": "-- nothing"}})),
            object("networking.istio.io/v1alpha3", "EnvoyFilter", "infra/edit", patching("GATEWAY")),
            object(
                "networking.istio.io/v1alpha3",
                "EnvoyFilter",
                "istio-system/elsewhere",
                patching("SIDECAR_INBOUND"),
            ),
            object(
                "security.istio.io/v1",
                "AuthorizationPolicy",
                "infra/ask",
                json!({"spec": {"action": "CUSTOM"}}),
            ),
            object(
                "security.istio.io/v1",
                "AuthorizationPolicy",
                "infra/elsewhere",
                json!({"spec": {"action": "DENY"}}),
            ),
        ]
        .concat(),
    );
    cluster.kubectl("delete envoyfilter -n infra postern-hub", "").text();
    cluster.kubectl("delete crd tenants.postern.dev", "").text();
    let annotate =
        |path, annotations| cluster.patch(path, &json!({"metadata": {"annotations": annotations}}));
    annotate("services/postern-system/postern-hub", json!({"networking.istio.io/exportTo": null}));
    annotate("pods/infra/gw-1", json!({"proxy.istio.io/config": "gatewayTopology:\n  proxyProtocol: {}"}));
    annotate(
        "gateways/infra/gw",
        json!({"postern.dev/route-names": "ignore", "postern.dev/wasm-plugin": "disabled", "postern.dev/unknown-routes": "inherit", "postern.dev/trusted-hops": "2"}),
    );
    cluster.patch(PLUGIN, &json!({"spec": {"failStrategy": "FAIL_OPEN", "phase": "STATS", "match": [{"ports": [{"number": 80}]}], "sha256": "1".repeat(64)}}));
    cluster.patch(
        "networkpolicies/postern-system/postern",
        &json!({"spec": {"ingress": [{"ports": [{"port": 8081}]}]}}),
    );

    let broken = Diagnosis::of(cluster);
    assert_eq!(broken.code, 1);
    broken.assert_has(&[
        ("error versions", "1.26.4, which is too old"),
        ("error crds", "tenants.postern.dev"),
        ("error controller", "no replica renews it"),
        ("error plugin", "discoverySelectors"),
        ("error image", "its digest is"),
        ("error hub", "discoverySelectors"),
        ("error hub", "defaultServiceExportTo"),
        ("error hub", "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG"),
        ("error hub", "hub.networkPolicy.from"),
        ("error settings", "FAIL_OPEN"),
        ("error settings", "has `match`"),
        ("error settings", "phase AUTHN"),
        ("error settings", "route-names: ignore"),
        ("error settings", "wasm-plugin: disabled"),
        ("warning settings", "unknown-routes: inherit"),
        ("warning settings", "normalisation NONE"),
        ("error settings", "`podAddress` cannot tell who calls"),
        ("warning settings", "PROXY protocol, so whoever can connect to its pods chooses the `source.ip`"),
        ("error settings", "`numTrustedProxies` is 1"),
        ("warning settings", "WasmPlugin istio-system/waf"),
        ("warning settings", "TrafficExtension infra/script"),
        ("warning settings", "EnvoyFilter infra/edit"),
        ("warning settings", "AuthorizationPolicy infra/ask"),
        ("warning settings", "postern.dev/changed-headers"),
    ]);
    assert!(!broken.report.to_string().contains("elsewhere"), "{:#}", broken.report);

    annotate("gateways/infra/gw", json!({"postern.dev/changed-headers": "x-tier"}));
    Diagnosis::of(cluster).assert_has(&[("ok settings", "EnvoyFilter infra/edit")]);
}

#[test]
fn a_plugin_that_misses_its_pods_or_reaches_others_is_found() {
    let cluster = Kubernetes::complete();
    let _controller = Chart::install(&cluster, &["istioNamespace=infra"]).start(&cluster);
    cluster.apply(&shop().replace(GATEWAY, &manual_gateway(&["edge"])));
    cluster.wait_for_condition(POLICY, "Enforced=False/NotAttached");
    Diagnosis::of(&cluster).assert_has(&[("error plugin", "Service infra/edge, which was not found")]);

    let (labels, registry) = (json!({"istio": "edge"}), Registry::start());
    let pods =
        proxy_pod("infra/edge", labels.clone(), "router") + &proxy_pod("b/app", labels.clone(), "sidecar");
    cluster.apply(&(pods + &service("infra/edge", labels)));
    cluster.wait_for_condition(POLICY, crate::ENFORCED);
    cluster.patch(PLUGIN, &json!({"spec": {"url": format!("oci://{}/mirror:1", registry.host)}}));
    Diagnosis::of(&cluster).assert_has(&[
        ("ok plugin", "attaches to each of its pods"),
        ("error plugin", "pods that are not the gateway's: [b/app]"),
        ("skipped image", "not in the controller's registry"),
        ("warning hub", "proxies call it in plain text"),
    ]);
    Diagnosis::from(cluster.postern(&["doctor", "-o", "json", "--registry", &registry.host]))
        .assert_has(&[("error image", "no such manifest")]);
}

#[test]
fn a_user_with_few_rights_is_told_what_was_not_checked() {
    let (cluster, _, _controller) = running_shop(&[]);
    cluster.apply(&route_policy("AuthPolicy", "a/lost", postern_tests::manifest::NEEDS_KEY));
    cluster.wait_for_condition("authpolicies/a/lost", "Accepted=False/TargetNotFound");
    let nothing = Diagnosis::from(cluster.postern_as("tenant", &["doctor", "-o", "json"]));
    assert_eq!(json!([nothing.code, nothing.report["errors"]]), json!([0, 0]), "{:#}", nothing.report);
    nothing.assert_has(&[
        ("skipped crds", "you may not get them"),
        ("skipped controller", "leases.coordination.k8s.io in postern-system"),
        ("skipped plugin", "name your namespaces with -n"),
    ]);

    cluster.kubectl("create role reader -n a --verb=list --resource=authpolicies.postern.dev", "").text();
    cluster.kubectl("create rolebinding reader -n a --role=reader --user=tenant", "").text();
    let own = postern_tests::eventually("the permission", || {
        Some(Diagnosis::from(cluster.postern_as("tenant", &["doctor", "-o", "json", "-n", "a"])))
            .filter(|it| it.code == 1)
    });
    own.assert_has(&[
        ("error config", "HTTPRoute a/lost was not found"),
        ("skipped plugin", "gateways.gateway.networking.k8s.io in infra"),
    ]);
}
