//! Lists the VirtualServices that a Gateway's filter must know of.

use std::collections::{BTreeMap, BTreeSet};

use postern_shared::config::{self, Foreign};

use crate::backends::ForeignBackends;
use crate::budget::OverBudget;
use crate::context::Context;
use crate::surroundings::virtual_services_on;
use crate::topology::Topology;

/// A namespace that is past its share of the config has one entry for all.
pub(super) fn virtual_services(
    context: &Context<'_>,
    topology: &Topology<'_>,
    foreign: &ForeignBackends<'_>,
    over_budget_namespaces: &OverBudget,
) -> Vec<config::VirtualService> {
    let own_hosts: BTreeSet<&str> =
        topology.all_tables().flat_map(|table| table.groups.keys().copied()).collect();
    let (mut listed, mut hosts_over_budget) = (Vec::new(), BTreeMap::<&str, BTreeSet<&str>>::new());
    for reach in virtual_services_on(context.snapshot, topology) {
        let (key, usage) = (&reach.object.key, foreign.virtual_services.get(&reach.object.key));
        let mut entry = config::VirtualService {
            name: key.path(),
            foreign: usage.and_then(|usage| usage.foreign),
            granted: usage.iter().flat_map(|usage| usage.granted.iter().cloned()).collect(),
            ..config::VirtualService::default()
        };
        let tests: BTreeSet<&String> = reach.routes.iter().flat_map(|(_, route)| &route.tested).collect();
        let hosts = reach.hosts.iter().copied().filter(|_| !tests.is_empty() && !reach.is_attached);
        if over_budget_namespaces.contains_key(&key.namespace) {
            hosts_over_budget
                .entry(&key.namespace)
                .or_default()
                .extend(hosts.filter(|host| own_hosts.contains(host)));
            continue;
        }
        let matters = |host: &&str| entry.foreign.is_some() || own_hosts.contains(host);
        entry.hosts = hosts.filter(matters).map(str::to_owned).collect();
        if !entry.hosts.is_empty() {
            entry.tests = tests.into_iter().cloned().collect();
        }
        if entry.foreign.is_some() || !entry.granted.is_empty() || !entry.hosts.is_empty() {
            listed.push(entry);
        }
    }
    listed.extend(hosts_over_budget.into_iter().map(|(namespace, hosts)| config::VirtualService {
        name: format!("{namespace}/*"),
        foreign: Some(Foreign::Mirror),
        granted: Vec::new(),
        tests: vec!["*".to_owned()],
        hosts: hosts.into_iter().map(str::to_owned).collect(),
    }));
    listed
}
