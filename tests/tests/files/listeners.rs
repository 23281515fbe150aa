//! What TLSPolicies and DNSPolicies ask for, and what a TelemetryPolicy is told.

use postern_tests::manifest::{GATEWAY, policy, route, tenant, written};
use postern_tests::{documents, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{in_kuadrant, only_problem, problems};

const ISSUER: &str = "issuerRef: {kind: ClusterIssuer, name: acme}";

/// Each listener is `name hostname secret`, where the Secret may have a namespace.
fn listeners(stated: &[&str]) -> Json {
    let listener = |text: &&str| {
        let [name, hostname, secret] = text.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let reference = secret.split_once('/').map_or(
            json!({"name": secret}),
            |(namespace, name)| json!({"name": name, "namespace": namespace}),
        );
        json!({"name": name, "hostname": hostname, "port": 443 + name.len(), "protocol": "HTTPS", "tls": {"certificateRefs": [reference]}, "allowedRoutes": {"namespaces": {"from": "All"}}})
    };
    stated.iter().map(listener).collect()
}

fn gateway(path: &str, stated: &[&str], addresses: &[&str]) -> String {
    let spec = json!({"gatewayClassName": "istio", "allowedListeners": {"namespaces": {"from": "All"}}, "listeners": listeners(stated)});
    let status = json!({"addresses": Vec::from_iter(addresses.iter().map(|value| json!({"value": value})))});
    written(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        path,
        &json!({"spec": spec, "status": status}).to_string(),
    )
}

fn set(path: &str, stated: &[&str]) -> String {
    let spec = json!({"parentRef": {"name": "gw", "namespace": "infra"}, "listeners": listeners(stated)});
    written("gateway.networking.k8s.io/v1", "ListenerSet", path, &json!({"spec": spec}).to_string())
}

fn both_policies(namespace: &str) -> String {
    policy("TLSPolicy", &format!("{namespace}/tls"), "Gateway/gw", ISSUER)
        + &policy("DNSPolicy", &format!("{namespace}/dns"), "Gateway/gw", "{}")
}

fn made(manifests: &str, kind: &str) -> Vec<Json> {
    let all = documents(&postern_with_input(&["compile", "-o", "listeners", "-f", "-"], manifests).text());
    all.into_iter().filter(|it| it["kind"] == kind).collect()
}

/// Each as `namespace/secret: hostnames`.
fn certificates(manifests: &str) -> Vec<String> {
    let describe = |it: Json| {
        format!("{}/{}: {}", it["metadata"]["namespace"], it["spec"]["secretName"], it["spec"]["dnsNames"])
            .replace(['"', '[', ']'], "")
    };
    made(manifests, "Certificate").into_iter().map(describe).collect()
}

/// Each as `name type targets properties`.
fn records(manifests: &str) -> Vec<String> {
    let endpoints = made(manifests, "DNSEndpoint")
        .into_iter()
        .flat_map(|it| it["spec"]["endpoints"].as_array().unwrap().clone());
    let describe = |it: Json| {
        let properties = it["providerSpecific"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| format!(" {}={}", it["name"], it["value"]));
        format!("{} {} {}{}", it["dnsName"], it["recordType"], it["targets"], properties.collect::<String>())
            .replace(['"', '[', ']'], "")
    };
    endpoints.map(describe).collect()
}

#[test]
fn listeners_that_share_a_secret_share_a_certificate_and_the_most_specific_policy_has_a_listener() {
    let manifests = gateway("infra/gw", &["a a.test one", "bb b.test one", "ccc *.c.test two"], &[])
        + &in_kuadrant("v1", &policy("TLSPolicy", "infra/all", "Gateway/gw", ISSUER))
        + &policy(
            "TLSPolicy",
            "infra/wildcard",
            "Gateway/gw#ccc",
            "{issuerRef: {name: dns}, duration: 2160h, privateKey: {algorithm: ECDSA}}",
        );

    assert_eq!(certificates(&manifests), ["infra/one: a.test,b.test", "infra/two: *.c.test"]);
    let expected = json!({
        "issuerRef": {"name": "dns"}, "duration": "2160h", "privateKey": {"algorithm": "ECDSA"},
        "usages": ["digital signature", "key encipherment"], "secretName": "two", "dnsNames": ["*.c.test"],
    });
    assert_eq!(made(&manifests, "Certificate")[1]["spec"], expected);
    assert!(
        json!(problems(&manifests.replace("2160h", "90d"))).to_string().contains("`90d` is not a duration")
    );
}

#[test]
fn nobody_gets_a_certificate_or_a_record_for_anothers_hostname_or_writes_to_anothers_secret() {
    let tenants = tenant(
        "red",
        "{namespaces: [red], hostnames: [red.shop.test], listeners: [{name: web, gateway: {namespace: infra, name: gw}, hostname: red.shop.test, port: 443, tls: {certificateRefs: [{name: tls, namespace: red}]}}]}",
    ) + &tenant("blue", "{namespaces: [blue], hostnames: [blue.shop.test]}");
    let grant = "spec: {from: [{group: gateway.networking.k8s.io, kind: ListenerSet, namespace: blue}], to: [{group: '', kind: Secret}]}";
    let manifests = [
        tenants,
        gateway("infra/gw", &["www www.test own"], &["192.0.2.1"]),
        both_policies("infra"),
        written("gateway.networking.k8s.io/v1", "ReferenceGrant", "infra/read", grant),
        set(
            "blue/set",
            &[
                "a blue.shop.test a",
                "bb red.shop.test b",
                "cccc *.shop.test c",
                "ddddd www.test d",
                "eeeeee free.test infra/shared",
            ],
        ),
        gateway("nobodys/gw", &["a red.shop.test a", "bb new.test infra/own"], &["203.0.113.9"]),
        both_policies("nobodys"),
    ]
    .concat();

    assert_eq!(
        certificates(&manifests),
        ["blue/a: blue.shop.test", "infra/own: www.test", "red/tls: red.shop.test"]
    );
    let mut records = records(&manifests);
    records.sort();
    let on_the_gateway = ["*.shop.test", "blue.shop.test", "free.test", "red.shop.test", "www.test"]
        .map(|name| format!("{name} A 192.0.2.1"));
    assert_eq!(records.extract_if(.., |it| it.starts_with("new.test")).count(), 1);
    assert_eq!(records, on_the_gateway);
    assert!(json!(problems(&manifests)).to_string().contains("belongs to Tenant red"));
}

#[test]
fn addresses_become_records_with_weights_and_regions_where_external_dns_has_them() {
    let with = |addresses: &[&str], spec: &str| {
        gateway("infra/gw", &["a a.test s", "bb a.test s"], addresses)
            + &in_kuadrant("v1", &policy("DNSPolicy", "infra/dns", "Gateway/gw", spec))
    };
    let addresses = ["192.0.2.2", "192.0.2.1", "2001:db8::1", "10.0.0.1", "lb.test"];
    assert_eq!(
        records(&with(&addresses, "excludeAddresses: [10.0.0.0/8]")),
        ["a.test A 192.0.2.1,192.0.2.2", "a.test AAAA 2001:db8::1"]
    );
    assert_eq!(records(&with(&["lb.test"], "{}")), ["a.test CNAME lb.test"]);
    assert!(records(&with(&["lb.test"], "excludeAddresses: [lb.test]")).is_empty());

    let balanced = |geo: &str| {
        with(&["192.0.2.1"], &format!("loadBalancing: {{weight: 50, geo: {geo}, defaultGeo: true}}"))
    };
    let in_europe = [
        "geo-eu.lb.a.test A 192.0.2.1 aws/weight=50",
        "a.test CNAME geo-eu.lb.a.test aws/geolocation-continent-code=EU",
        "a.test CNAME geo-eu.lb.a.test aws/geolocation-country-code=*",
    ];
    assert_eq!(records(&balanced("GEO-EU")), in_europe);
    assert_eq!(records(&balanced("IE"))[1], "a.test CNAME ie.lb.a.test aws/geolocation-country-code=IE");
    assert_eq!(records(&balanced("us-east1")), ["a.test A 192.0.2.1 aws/weight=50"]);
    only_problem(&balanced("us-east1"), "warning", "cannot express the region");
}

#[test]
fn migrate_moves_both_kinds_and_names_what_is_not_carried_over() {
    let dns = "{healthCheck: {path: /health, failureThreshold: 3}, providerRefs: [{name: aws}]}";
    let policies = policy("TLSPolicy", "infra/tls", "Gateway/gw", ISSUER)
        + &policy("DNSPolicy", "infra/dns", "Gateway/gw", dns);
    for version in ["v1", "v1alpha1"] {
        let manifests =
            gateway("infra/gw", &["a a.test s"], &["192.0.2.1"]) + &in_kuadrant(version, &policies);

        let output = postern_with_input(&["migrate", "-f", "-"], &manifests);

        assert!(
            output.stderr.contains("spec.healthCheck") && output.stderr.contains("spec.providerRefs"),
            "{}",
            output.stderr
        );
        let migrated = output.text();
        assert!(!migrated.contains("kuadrant.io"));
        for kind in ["Certificate", "DNSEndpoint"] {
            assert_eq!((made(&migrated, kind).len(), made(&migrated, kind)), (1, made(&manifests, kind)));
        }
    }
}

#[test]
fn a_telemetry_label_that_will_not_exist_gets_a_warning() {
    let with = |labels: &str| {
        let spec = format!(
            "spec: {{targetRef: {{kind: Gateway, name: gw}}, metrics: {{default: {{labels: {{{labels}}}}}}}}}"
        );
        let limit =
            policy("RateLimitPolicy", "infra/all", "Gateway/gw", &postern_tests::manifest::per_hour(1));
        [
            GATEWAY,
            &route("a/orders"),
            &limit,
            &written("extensions.kuadrant.io/v1alpha1", "TelemetryPolicy", "infra/labels", &spec),
        ]
        .concat()
    };
    assert!(problems(&with("verb: request.method, model: \"responseBodyJSON('/model')\"")).is_empty());
    for labels in [
        "caller: auth.identity.sub",
        "id: \"responseBodyJSON('/id')\"",
        "route: request.path",
        "a-b: request.path",
    ] {
        only_problem(&with(labels), "warning", "will not exist");
    }
}
