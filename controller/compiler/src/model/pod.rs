//! Pods, of which only the addresses are kept.

use std::net::IpAddr;

use jiff::Timestamp;
use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, Problem};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::Body;

/// A pod's claim to its addresses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// None if it shares its node's, or has finished.
    pub addresses: Vec<IpAddr>,
    /// Of two pods with one address, the greater has it: one that is not being deleted, and then the later.
    pub rank: (bool, Option<Timestamp>),
}

/// The few fields that matter, so that a watch need not build the rest.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodManifest {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    host_network: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Address>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: String,
}

impl PodManifest {
    fn stated_addresses(&self) -> impl Iterator<Item = &String> {
        self.status
            .pod_ips
            .iter()
            .map(|address| &address.ip)
            .chain([&self.status.pod_ip])
            .filter(|text| !text.is_empty())
    }

    pub fn claim(&self) -> Pod {
        let has_its_own =
            !self.spec.host_network && !["Succeeded", "Failed"].contains(&self.status.phase.as_str());
        let parsed = self.stated_addresses().filter(|_| has_its_own).filter_map(|text| text.parse().ok());
        let mut addresses: Vec<IpAddr> = parsed.map(|address: IpAddr| address.to_canonical()).collect();
        addresses.sort();
        addresses.dedup();
        let rank = (
            self.metadata.deletion_timestamp.is_none(),
            self.status.start_time.or(self.metadata.creation_timestamp),
        );
        Pod { addresses, rank }
    }
}

/// A Pod that has not been run, as in a chart's tests, may even lack a name.
pub fn has_address(json: &Json) -> bool {
    !json["status"]["podIP"].is_null() || !json["status"]["podIPs"].is_null()
}

pub(super) fn read(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let manifest: PodManifest = decode(input.json, &Field::default(), Unknown::Ignore, &[])?;
    let unreadable = manifest.stated_addresses().filter(|text| text.parse::<IpAddr>().is_err());
    problems.extend(unreadable.map(|text| {
        Field::of("status.podIP").warning(format!("`{text}` is not an address, so it identifies nobody"))
    }));
    Ok(Body::Pod(manifest.claim()))
}
