//! The table from an address to its pod's namespace, and the changes that have led to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use postern_api::kinds;
use postern_shared::config::PodAddresses;
use sha2::{Digest, Sha256};

use crate::model::Body;
use crate::model::pod::Pod;
use crate::snapshot::Snapshot;

/// A worker that is further behind than this gets the whole table.
const REMEMBERED_CHANGES: usize = 20_000;

/// A namespace and a name.
pub type PodName = Arc<(Box<str>, Box<str>)>;

pub fn pod_name(namespace: &str, name: &str) -> PodName {
    Arc::new((namespace.into(), name.into()))
}

#[derive(Default)]
pub struct PodTable {
    pods: HashMap<PodName, Pod>,
    claimants: HashMap<IpAddr, Vec<PodName>>,
    /// The sum of the entries' digests, so it depends on neither their order nor how they came about.
    fingerprint: u128,
    /// Each address that has changed hands, with the fingerprint before that.
    changes: VecDeque<(u128, IpAddr)>,
}

pub fn in_snapshot(snapshot: &Snapshot) -> HashMap<PodName, Pod> {
    let pods = snapshot.of_kind(&kinds::POD).filter_map(|object| {
        let Body::Pod(pod) = &object.body else { return None };
        Some((pod_name(&object.key.namespace, &object.key.name), pod.clone()))
    });
    pods.collect()
}

impl PodTable {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut table = Self::default();
        table.replace(in_snapshot(snapshot));
        table
    }

    /// Nobody, if pods of two namespaces have an equal claim.
    pub fn owner(&self, address: &IpAddr) -> Option<&str> {
        let claims = self.claimants.get(address)?.iter().map(|name| (self.pods[name].rank, &*name.0));
        let (best, namespace) = claims.clone().max()?;
        claims.into_iter().all(|(rank, other)| rank < best || other == namespace).then_some(namespace)
    }

    fn digest(&self, address: &IpAddr) -> u128 {
        let digest = self.owner(address).map(|namespace| Sha256::digest(format!("{address} {namespace}")));
        digest.and_then(|digest| digest.first_chunk().copied()).map_or(0, u128::from_le_bytes)
    }

    /// A pod that has gone has no addresses.
    pub fn put(&mut self, name: PodName, pod: Pod) {
        let old = self.pods.get(&name).cloned().unwrap_or_default();
        if old == pod {
            return;
        }
        let touched: BTreeMap<IpAddr, u128> = old
            .addresses
            .iter()
            .chain(&pod.addresses)
            .map(|address| (*address, self.digest(address)))
            .collect();
        for address in touched.keys() {
            let claimants = self.claimants.entry(*address).or_insert_with(|| Vec::with_capacity(1));
            claimants.retain(|claimant| *claimant != name);
            if pod.addresses.contains(address) {
                claimants.push(name.clone());
            }
            if claimants.is_empty() {
                self.claimants.remove(address);
            }
        }
        if pod.addresses.is_empty() {
            self.pods.remove(&name);
        } else {
            self.pods.insert(name, pod);
        }
        for (address, before) in touched {
            let after = self.digest(&address);
            if after != before {
                self.changes.push_back((self.fingerprint, address));
                self.fingerprint = self.fingerprint.wrapping_sub(before).wrapping_add(after);
            }
        }
        self.changes.drain(..self.changes.len().saturating_sub(REMEMBERED_CHANGES));
    }

    pub fn replace(&mut self, pods: HashMap<PodName, Pod>) {
        let gone: Vec<PodName> = self.pods.keys().filter(|name| !pods.contains_key(*name)).cloned().collect();
        for (name, pod) in gone.into_iter().map(|name| (name, Pod::default())).chain(pods) {
            self.put(name, pod);
        }
    }

    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    pub fn whole(&self) -> PodAddresses {
        self.grouped(self.claimants.keys().filter(|address| self.owner(address).is_some()))
    }

    /// What turns the table with that fingerprint into this one; `None` if this never was that table.
    pub fn changes_since(&self, fingerprint: u128) -> Option<PodAddresses> {
        let first = if fingerprint == self.fingerprint {
            self.changes.len()
        } else {
            self.changes.iter().rposition(|(before, _)| *before == fingerprint)?
        };
        Some(self.grouped(self.changes.range(first..).map(|(_, address)| address)))
    }

    fn grouped<'a>(&self, addresses: impl Iterator<Item = &'a IpAddr>) -> PodAddresses {
        let mut groups: BTreeMap<&str, BTreeSet<IpAddr>> = BTreeMap::new();
        for address in addresses {
            groups.entry(self.owner(address).unwrap_or_default()).or_default().insert(*address);
        }
        groups
            .into_iter()
            .map(|(namespace, addresses)| (namespace.to_owned(), addresses.into_iter().collect()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(address: u8, second: i64) -> Pod {
        Pod {
            addresses: vec![[10, 0, 0, address].into()],
            rank: (true, jiff::Timestamp::from_second(second).ok()),
        }
    }

    fn listed(owners: &[(&str, u8)]) -> PodAddresses {
        owners
            .iter()
            .map(|(namespace, address)| ((*namespace).to_owned(), pod(*address, 0).addresses))
            .collect()
    }

    #[test]
    fn a_reused_address_is_the_later_pods_whichever_event_comes_first() {
        let mut table = PodTable::default();
        table.put(pod_name("blue", "new"), pod(1, 2));
        table.put(pod_name("red", "old"), pod(1, 1));
        assert_eq!(table.whole(), listed(&[("blue", 1)]));
        table.put(pod_name("red", "old"), Pod::default());
        assert_eq!(table.whole(), listed(&[("blue", 1)]));
        table.put(pod_name("green", "twin"), pod(1, 2));
        assert_eq!(table.whole(), listed(&[]));
    }

    #[test]
    fn a_fingerprint_from_one_hub_gets_the_changes_from_another() {
        let (mut one, mut other) = (PodTable::default(), PodTable::default());
        let pods = [(pod_name("red", "a"), pod(1, 0)), (pod_name("blue", "b"), pod(2, 0))];
        for (name, pod) in pods.iter().cloned() {
            one.put(name, pod);
        }
        for (name, pod) in pods.iter().rev().cloned() {
            other.put(name, pod);
        }
        assert_eq!(other.changes_since(one.fingerprint()), Some(Vec::new()));
        other.replace([(pod_name("red", "a"), pod(1, 0)), (pod_name("green", "c"), pod(3, 0))].into());
        assert_eq!(other.changes_since(one.fingerprint()), Some(listed(&[("", 2), ("green", 3)])));
        assert_eq!(one.changes_since(other.fingerprint()), None);
    }
}
