//! An external-dns DNSEndpoint for each hostname of the listeners that have a DNSPolicy.

use std::collections::HashMap;
use std::net::IpAddr;

use postern_api::{ObjectKey, kinds};
use postern_shared::hostname;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::hostnames::{Site, sites};
use super::{NotReady, Provision, Provisions};
use crate::condition::not_installed;
use crate::findings::Findings;
use crate::model::dns::{Balancing, COUNTRY_PROPERTY, Dns};
use crate::model::gateway_policy::Settings;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;
use crate::topology::Topology;

/// These are Kuadrant's defaults.
const ADDRESS_SECONDS: u32 = 60;
const REGION_SECONDS: u32 = 300;

pub(super) fn provide<'s>(
    snapshot: &'s Snapshot,
    tenants: &Tenants<'s>,
    topologies: &[&Topology<'s>],
    provisions: &mut Provisions<'s>,
    findings: &mut Findings<'s>,
) {
    let (sites, mut outcomes) =
        sites(snapshot, [&kinds::DNS_POLICY, &kinds::KUADRANT_DNS_POLICY], topologies);
    let mut holders: HashMap<&str, Vec<&Site<'_, 's>>> = HashMap::new();
    for site in sites.iter().filter(|site| site.hostname() != hostname::ANY) {
        if let Err(obstacle) = site.check_hostname(tenants, provisions) {
            site.obstruct(obstacle, &mut outcomes, findings);
            continue;
        }
        let earlier = holders.entry(site.hostname()).or_default();
        // A Gateway often has a hostname on two ports.
        if let Some(twin) =
            earlier.iter().find(|other| other.topology.gateway.key == site.topology.gateway.key)
        {
            outcomes
                .of(site)
                .provided
                .extend(Some(key_of(twin)).filter(|key| provisions.wanted.contains_key(key)));
            continue;
        }
        if let Some(first) = earlier.first().filter(|first| !can_share(tenants, first, site)) {
            let message =
                format!("{} already has a record, for {}", site.hostname(), first.topology.gateway.key);
            site.obstruct(("Conflicted", message), &mut outcomes, findings);
            continue;
        }
        earlier.push(site);

        let Some(Settings::Dns(dns)) = site.settings else {
            provisions.kept.insert(key_of(site));
            continue;
        };
        let endpoints = endpoints(snapshot, site, dns);
        if endpoints.is_empty() {
            let message = format!("{} has no address yet, or all are excluded", site.topology.gateway.key);
            outcomes.of(site).obstacles.push(("NoAddress", message));
            continue;
        }
        match provide_one(snapshot, site, endpoints, provisions) {
            Ok(key) => outcomes.of(site).provided.push(key),
            Err(obstacle) => site.obstruct(obstacle, &mut outcomes, findings),
        }
    }
    outcomes.conclude(provisions, "its target has no listener with a hostname");
}

/// It is in the Gateway's namespace, where no tenant can point a name elsewhere.
fn key_of(site: &Site<'_, '_>) -> ObjectKey {
    let guest =
        if site.is_a_guest() { format!(".{}", site.listener.owner.key.namespace) } else { String::new() };
    ObjectKey::fitted(&kinds::DNS_ENDPOINT, &site.topology.gateway.key.namespace, site.object_name() + &guest)
}

fn can_share(tenants: &Tenants<'_>, one: &Site<'_, '_>, other: &Site<'_, '_>) -> bool {
    let balances =
        |site: &Site<'_, '_>| !matches!(site.settings, Some(Settings::Dns(Dns { balancing: None, .. })));
    balances(one)
        && balances(other)
        && tenants.are_together(&one.listener.owner.key.namespace, &other.listener.owner.key.namespace)
}

fn provide_one<'s>(
    snapshot: &Snapshot,
    site: &Site<'_, 's>,
    endpoints: Vec<Json>,
    provisions: &mut Provisions<'s>,
) -> Result<ObjectKey, NotReady> {
    if snapshot.missing_kinds.contains(&kinds::DNS_ENDPOINT) {
        return Err(("MissingDependency", not_installed(&kinds::DNS_ENDPOINT)));
    }
    let key = key_of(site);
    let is_a_rival =
        |object: &&Object| matches!(&object.body, Body::DnsRecord(host) if host == site.hostname());
    if let Some(rival) = snapshot.in_namespace(&kinds::KUADRANT_DNS_RECORD, &key.namespace).find(is_a_rival) {
        let message = format!(
            "Kuadrant's {} has {}; once it is deleted, Postern makes its own",
            rival.key,
            site.hostname()
        );
        return Err(("Conflicted", message));
    }
    provisions.add(
        snapshot,
        key.clone(),
        Provision::for_policy(&key, site.policy, json!({"endpoints": endpoints})),
    )?;
    Ok(key)
}

fn record(name: &str, kind: &str, seconds: u32, targets: &[&str]) -> Json {
    json!({"dnsName": name, "recordType": kind, "recordTTL": seconds, "targets": targets})
}

/// Makes a record one of several for its name.
fn in_set(mut record: Json, identifier: &str, properties: &[(&str, String)]) -> Json {
    record["setIdentifier"] = json!(identifier);
    record["providerSpecific"] =
        properties.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    record
}

/// A name cannot have both addresses and a CNAME, nor two of those.
fn address_records(name: &str, site: &Site<'_, '_>, dns: &Dns) -> Vec<Json> {
    let mut addresses = Vec::from_iter(site.topology.spec.reported_addresses.iter().map(String::as_str));
    addresses.retain(|address| !dns.excludes(address));
    addresses.sort_unstable();
    addresses.dedup();
    let mut records = Vec::new();
    for (kind, is_ipv4) in [("A", true), ("AAAA", false)] {
        let is_of_kind =
            |text: &&str| text.parse::<IpAddr>().is_ok_and(|address| address.is_ipv4() == is_ipv4);
        let targets = Vec::from_iter(addresses.iter().copied().filter(is_of_kind));
        records.extend((!targets.is_empty()).then(|| record(name, kind, ADDRESS_SECONDS, &targets)));
    }
    let alias = addresses.first().filter(|_| records.is_empty());
    records.extend(alias.map(|target| record(name, "CNAME", ADDRESS_SECONDS, &[target])));
    records
}

/// One record cannot be chosen by both region and weight. So the hostname leads to a name for the region, which has
/// the weights.
fn endpoints(snapshot: &Snapshot, site: &Site<'_, '_>, dns: &Dns) -> Vec<Json> {
    let host = site.hostname();
    let Some(Balancing { weight, region }) = &dns.balancing else { return address_records(host, site, dns) };
    let weighted_name = match (region, host.strip_prefix("*.")) {
        (None, _) => host.to_owned(),
        (Some(region), None) => format!("{}.lb.{host}", region.name),
        (Some(region), Some(domain)) => format!("{}.lb-any.{domain}", region.name),
    };
    // Other clusters have Gateways of the same name.
    let cluster = snapshot
        .get(&ObjectKey::new(&kinds::NAMESPACE, "", "kube-system"))
        .and_then(|it| it.meta.uid.as_deref());
    let gateway =
        hex::encode(&Sha256::digest(json!([cluster, site.topology.gateway.key.path()]).to_string())[..6]);
    let weighted = address_records(&weighted_name, site, dns).into_iter();
    let mut records: Vec<Json> =
        weighted.map(|it| in_set(it, &gateway, &[("aws/weight", weight.to_string())])).collect();
    if let Some(region) = region.as_ref().filter(|_| !records.is_empty()) {
        let alias = record(host, "CNAME", REGION_SECONDS, &[&weighted_name]);
        records.push(in_set(alias.clone(), &region.name, &region.properties));
        records.extend(
            region.is_default.then(|| in_set(alias, "default", &[(COUNTRY_PROPERTY, "*".to_owned())])),
        );
    }
    records
}
