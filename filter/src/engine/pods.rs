//! One worker's table of the namespace that each pod's address is in.
//!
//! It is not in shared memory, where any plugin on the proxy could write itself into a tenant.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::rc::Rc;

use postern_shared::config::{Config, PodAddresses};
use postern_shared::hub::{PODS_MAX_AGE_MS, PodsReply, PodsRequest};

/// After this an address may be asked about again, since a new pod may have it before the hub has told.
const ASKED_LASTS_MS: u64 = 60_000;
const MAX_ASKED: usize = 20_000;

pub(super) struct Pods {
    source: Source,
    table: RefCell<Table>,
}

#[derive(PartialEq)]
enum Source {
    Config,
    Hub,
    None,
}

#[derive(Default)]
struct Table {
    owners: HashMap<IpAddr, Rc<str>>,
    fingerprint: String,
    /// When it was last known to be right.
    confirmed_ms: Option<u64>,
    /// Addresses that asking did not identify, and when that was.
    asked: BTreeMap<IpAddr, u64>,
}

pub(super) enum Lookup {
    In(Rc<str>),
    Nobody,
    /// The table is missing, or too old to say.
    Stale,
}

impl Pods {
    pub(super) fn load(config: &Config) -> Self {
        let mut table = Table::default();
        if let Some(owners) = &config.pods {
            table.assign(owners);
        }
        let source = match (&config.pods, &config.hub) {
            (Some(_), _) => Source::Config,
            (None, Some(_)) if config.identifies_by_pod() => Source::Hub,
            (None, _) => Source::None,
        };
        Self { source, table: RefCell::new(table) }
    }

    pub(super) fn are_from_the_hub(&self) -> bool {
        self.source == Source::Hub
    }

    /// Absent before the first table has come.
    pub(super) fn age_ms(&self, now_ms: u64) -> Option<u64> {
        self.table.borrow().confirmed_ms.map(|time| now_ms.abs_diff(time))
    }

    pub(super) fn find(&self, address: IpAddr, now_ms: u64) -> Lookup {
        if self.source != Source::Config && self.age_ms(now_ms).is_none_or(|age| age >= PODS_MAX_AGE_MS) {
            return Lookup::Stale;
        }
        self.table.borrow().owners.get(&address).cloned().map_or(Lookup::Nobody, Lookup::In)
    }

    pub(super) fn is_worth_asking_about(&self, address: IpAddr, now_ms: u64) -> bool {
        self.are_from_the_hub()
            && !matches!(self.find(address, now_ms), Lookup::In(_))
            && self
                .table
                .borrow()
                .asked
                .get(&address)
                .is_none_or(|time| now_ms.abs_diff(*time) >= ASKED_LASTS_MS)
    }

    pub(super) fn fingerprint(&self) -> String {
        self.table.borrow().fingerprint.clone()
    }

    /// `reply` is absent if the call failed.
    pub(super) fn update(&self, request: &PodsRequest, reply: Option<PodsReply>, sent_ms: u64, now_ms: u64) {
        let mut table = self.table.borrow_mut();
        // The reply to another call may have come first, and these changes would be to a table that is gone.
        if let Some(reply) = reply.as_ref().filter(|_| table.fingerprint == request.have) {
            if reply.whole {
                table.owners =
                    HashMap::with_capacity(reply.owners.iter().map(|(_, addresses)| addresses.len()).sum());
            }
            table.assign(&reply.owners);
            table.fingerprint.clone_from(&reply.fingerprint);
            table.confirmed_ms = Some(sent_ms.saturating_sub(reply.age_ms));
        }
        if table.asked.len() > MAX_ASKED {
            table.asked.clear();
        }
        let usable = reply
            .as_ref()
            .filter(|reply| reply.age_ms.saturating_add(now_ms.abs_diff(sent_ms)) < PODS_MAX_AGE_MS);
        for address in usable.map_or(&request.ask, |reply| &reply.unknown) {
            table.asked.insert(*address, now_ms);
        }
    }
}

impl Table {
    fn assign(&mut self, owners: &PodAddresses) {
        for (namespace, addresses) in owners {
            let namespace: Rc<str> = namespace.as_str().into();
            for address in addresses {
                self.asked.remove(address);
                if namespace.is_empty() {
                    self.owners.remove(address);
                } else {
                    self.owners.insert(*address, namespace.clone());
                }
            }
        }
    }
}
