//! TLSPolicy and DNSPolicy, with the real CRDs of cert-manager and external-dns. The tests write those programs' statuses.

use postern_tests::manifest::{
    NEEDS_KEY, api_key, object, per_hour, policy, route, route_policy, tenant, written,
};
use postern_tests::{Chart, Crds, Kubernetes, condition};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, assert_writes_end, items};

const TLS: &str = "tlspolicies/infra/tls";
const DNS: &str = "dnspolicies/infra/dns";
const CERTIFICATE: &str = "certificates/infra/gw-shop";
const RECORDS: &str = "dnsendpoints/infra/gw-shop";
const ISSUER: &str = "issuerRef: {kind: ClusterIssuer, name: acme}";

/// It has an HTTPS listener for `<name>.example.com` for each name.
fn gateway(names: &[&str]) -> String {
    let listener = |name: &&str| {
        json!({
            "name": name, "hostname": format!("{name}.example.com"), "port": 443, "protocol": "HTTPS",
            "tls": {"certificateRefs": [{"name": format!("{name}-tls")}]}, "allowedRoutes": {"namespaces": {"from": "All"}},
        })
    };
    let spec = json!({"gatewayClassName": "istio", "allowedListeners": {"namespaces": {"from": "Same"}}, "listeners": Vec::from_iter(names.iter().map(listener))});
    object("gateway.networking.k8s.io/v1", "Gateway", "infra/gw", json!({"spec": spec}))
}

fn give_address(cluster: &Kubernetes, address: &str) {
    cluster.patch(
        "gateways/infra/gw/status",
        &json!({"status": {"addresses": [{"type": "IPAddress", "value": address}]}}),
    );
}

fn issuer() -> String {
    written("cert-manager.io/v1", "ClusterIssuer", "acme", "spec: {selfSigned: {}}")
}

fn make_ready(cluster: &Kubernetes, object: &str) {
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    cluster.kubectl(&format!("patch {object} --subresource status --type merge -p {status}"), "").text();
}

fn tls(spec: &str) -> String {
    policy("TLSPolicy", "infra/tls", "Gateway/gw", &format!("{{{ISSUER}, {spec}}}"))
}

fn dns(spec: &str) -> String {
    policy("DNSPolicy", "infra/dns", "Gateway/gw", &format!("{{{spec}}}"))
}

fn with_both_crds() -> Kubernetes {
    let cluster = Kubernetes::complete();
    cluster.install_crds(&(Crds::CertManager.manifests() + &Crds::ExternalDns.manifests()));
    cluster
}

/// The API server has dropped no field of what the controller sent, so all are in the real schemas.
#[track_caller]
fn assert_stored_as_sent(cluster: &Kubernetes, path: &str) {
    let (stored, resource) = (cluster.get(path), path.split('/').next().unwrap());
    let is_it = |write: &&postern_tests::Write| {
        write.resource == resource && write.body["metadata"]["name"] == stored["metadata"]["name"]
    };
    assert_eq!(cluster.writes().iter().rfind(is_it).unwrap().body["spec"], stored["spec"]);
}

#[test]
fn certificates_and_records_follow_the_listeners_through_missing_crds_edits_and_mistakes() {
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let mut controller = chart.start(&cluster);
    let every_field = "commonName: shop, duration: 2160h, renewBefore: 360h, usages: [server auth], revisionHistoryLimit: 2,
        privateKey: {algorithm: ECDSA, encoding: PKCS8, size: 256, rotationPolicy: Always}";
    let balanced = "loadBalancing: {weight: 50, geo: GEO-EU, defaultGeo: true}, healthCheck: {path: /health}";
    let red = "{namespaces: [a], hostnames: [red.test], listeners: [{name: web, gateway: {namespace: infra, name: gw}, hostname: red.test, port: 443, tls: {certificateRefs: [{name: red-tls}]}}]}";
    cluster.apply(&[tls(every_field), dns(balanced), gateway(&["shop", "old"]), tenant("red", red)].concat());
    cluster.wait_for_condition(TLS, "Enforced=False/MissingDependency");
    cluster.wait_for_condition(DNS, "Enforced=False/NoAddress");

    cluster.install_crds(&(Crds::CertManager.manifests() + &Crds::ExternalDns.manifests()));
    cluster.wait_for_condition(TLS, "Enforced=False/IssuerNotFound");
    cluster.apply(&issuer());
    assert!(
        cluster.wait_for_condition(TLS, "Enforced=False/IssuerNotReady").contains("no Ready condition yet")
    );
    make_ready(&cluster, "clusterissuer acme");
    cluster.wait_for_condition(TLS, "Enforced=False/CertificateNotReady");
    for name in ["gw-shop", "gw-old", "gw-red-web"] {
        make_ready(&cluster, &format!("-n infra certificate {name}"));
    }
    cluster.wait_for_condition(TLS, ENFORCED);
    assert_ne!(condition(&cluster.get("gateways/infra/gw"), "Programmed")["status"], "True");
    assert_eq!(cluster.get("certificates/infra/gw-red-web")["spec"]["dnsNames"], json!(["red.test"]));

    give_address(&cluster, "192.0.2.1");
    cluster.wait_for_condition(DNS, ENFORCED);
    cluster.wait_for_warning(DNS, "checks no health");
    for path in [CERTIFICATE, RECORDS] {
        assert_stored_as_sent(&cluster, path);
    }

    cluster.patch(
        CERTIFICATE,
        &json!({"spec": {"secretTemplate": {"labels": {"copy": "yes"}}, "dnsNames": ["other.test"]}}),
    );
    cluster.apply(&(tls("duration: 720h") + &gateway(&["shop"])));
    give_address(&cluster, "192.0.2.2");
    let edited = cluster.wait_for(CERTIFICATE, |it| {
        it["spec"]["duration"] == "720h" && it["spec"]["dnsNames"] == json!(["shop.example.com"])
    });
    assert_eq!(
        (&edited["spec"]["privateKey"], &edited["spec"]["secretTemplate"]["labels"]["copy"]),
        (&Json::Null, &json!("yes"))
    );
    cluster.wait_for(RECORDS, |it| it["spec"]["endpoints"][0]["targets"] == json!(["192.0.2.2"]));
    for path in ["certificates/infra/gw-old", "dnsendpoints/infra/gw-old"] {
        cluster.wait_for(path, Json::is_null);
    }
    assert_writes_end(&cluster, &controller);

    // Neither a restart nor a typing mistake takes a site off the air.
    let before = [CERTIFICATE, RECORDS].map(|path| cluster.get(path));
    controller.process.stop(Signal::TERM);
    cluster.apply(&(tls("duration: 90d") + &dns("excludeAddresses: [10.0.0.0/99]")));
    controller = chart.start(&cluster);
    for path in [TLS, DNS] {
        cluster.wait_for_condition(path, "Accepted=False/Invalid");
    }
    controller.settle(&cluster);
    assert_eq!([CERTIFICATE, RECORDS].map(|path| cluster.get(path)), before);

    cluster.delete(&(tls("") + &dns("")));
    for path in [CERTIFICATE, RECORDS] {
        cluster.wait_for(path, Json::is_null);
    }
}

#[test]
fn kuadrants_own_objects_are_left_alone_until_they_go_and_its_policies_work_unchanged() {
    let cluster = with_both_crds();
    cluster.install(Crds::KuadrantListeners);
    cluster.install(Crds::KuadrantExtensions);
    let theirs = written(
        "cert-manager.io/v1",
        "Certificate",
        "infra/gw-shop",
        "spec: {secretName: shop-tls, dnsNames: [shop.example.com], issuerRef: {name: old}}",
    ) + &written(
        "kuadrant.io/v1alpha1",
        "DNSRecord",
        "infra/gw-shop",
        "spec: {rootHost: shop.example.com}",
    );
    let labels = "spec: {targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw}, metrics: {default: {labels: {verb: request.method}}}}";
    let policies =
        (tls("") + &dns("providerRefs: [{name: aws}]")).replace("postern.dev/v1alpha1", "kuadrant.io/v1");
    cluster.apply(
        &[
            theirs.clone(),
            policies,
            issuer(),
            gateway(&["shop"]),
            written("extensions.kuadrant.io/v1alpha1", "TelemetryPolicy", "infra/labels", labels),
        ]
        .concat(),
    );
    cluster.apply(&policy("RateLimitPolicy", "infra/all", "Gateway/gw", &per_hour(5)));
    give_address(&cluster, "192.0.2.1");
    let controller = Chart::install(&cluster, &["kuadrant.enabled=true"]).start(&cluster);
    let [tls, dns] = [TLS, DNS].map(|path| format!("{path}@kuadrant.io/v1"));

    for path in [&tls, &dns] {
        assert!(cluster.wait_for_condition(path, "Enforced=False/Conflicted").contains("once it is deleted"));
    }
    cluster.wait_for_condition("telemetrypolicies/infra/labels@extensions.kuadrant.io/v1alpha1", ENFORCED);
    cluster.wait_for(PLUGIN, |plugin| crate::config(plugin)["reporting"]["labels"][0][0] == "verb");
    controller.settle(&cluster);
    assert!(
        cluster
            .writes()
            .iter()
            .all(|write| !["certificates", "dnsendpoints"].contains(&write.resource.as_str()))
    );

    cluster.delete(&theirs);
    cluster.wait_for(CERTIFICATE, |it| it["spec"]["issuerRef"]["name"] == "acme");
    cluster.wait_for_condition(&dns, ENFORCED);
}

/// Without what differs between two creations of one object.
fn timeless(json: Json) -> Json {
    let varies = |name: &str| {
        name.ends_with("Time")
            || [
                "creationTimestamp",
                "uid",
                "resourceVersion",
                "generation",
                "observedGeneration",
                "managedFields",
            ]
            .contains(&name)
    };
    match json {
        Json::Object(fields) => fields
            .into_iter()
            .filter(|(name, _)| !varies(name))
            .map(|(name, value)| (name, timeless(value)))
            .collect(),
        Json::Array(list) => {
            let mut list: Vec<Json> = list.into_iter().map(timeless).collect();
            list.sort_by_key(|item| item["type"].to_string());
            list.into()
        }
        other => other,
    }
}

#[test]
fn any_order_of_the_four_policies_their_gateway_and_their_route_ends_in_the_same_objects_and_statuses() {
    let cluster = with_both_crds();
    cluster.apply(&(issuer() + &api_key("a/alice", "key")));
    make_ready(&cluster, "clusterissuer acme");
    let controller = Chart::install(&cluster, &["hub.enabled=false"]).start(&cluster);
    let several = "spec: {targetSelectors: [{kind: HTTPRoute, matchLabels: {}}], limits: {all: {rates: [{limit: 5, window: 1m}]}}}";
    let mut manifests = [
        gateway(&["shop"]),
        route("a/orders"),
        route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
        written("postern.dev/v1alpha1", "RateLimitPolicy", "a/orders", several),
        tls(""),
        dns("loadBalancing: {weight: 50, geo: IE}"),
    ];
    let paths = [
        CERTIFICATE,
        RECORDS,
        PLUGIN,
        TLS,
        DNS,
        crate::POLICY,
        "ratelimitpolicies/a/orders",
        "gateways/infra/gw",
        "httproutes/a/orders",
    ];
    let mut first: Option<[Json; 9]> = None;

    for seed in 0..8 {
        fastrand::Rng::with_seed(seed).shuffle(&mut manifests);
        for manifest in &manifests {
            cluster.apply(manifest);
            if manifest.contains("gatewayClassName") {
                give_address(&cluster, "192.0.2.1");
            }
        }
        cluster.wait_for_condition(TLS, "Enforced=False/CertificateNotReady");
        for path in [DNS, crate::POLICY, "ratelimitpolicies/a/orders"] {
            cluster.wait_for_condition(path, ENFORCED);
        }
        assert_writes_end(&cluster, &controller);
        let outcome = paths.map(|path| timeless(cluster.get(path)));
        assert_eq!(&outcome, first.get_or_insert_with(|| outcome.clone()), "seed {seed}");

        cluster.delete(&manifests.concat());
        for path in [CERTIFICATE, RECORDS] {
            cluster.wait_for(path, Json::is_null);
        }
    }
    let limit = &first.unwrap()[6];
    assert_eq!(
        Vec::from_iter(items(&limit["status"]["targets"]).map(|entry| &entry["targetRef"]["name"])),
        ["orders"]
    );
}
