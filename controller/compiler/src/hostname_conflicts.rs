//! Finds the routes that Envoy would give a Tenant's hostnames to, and that are not that Tenant's.
//! The filter refuses those requests; this is so that both owners are told.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Field, ObjectKey};
use postern_shared::hostname;

use crate::findings::Findings;
use crate::model::Object;
use crate::tenants::Tenants;
use crate::topology::Topology;

/// A route with no hostname meets every Tenant, so only this many are named on either side.
const NAMED: usize = 3;

/// Each such route, and what it is told.
pub(crate) type HostnameConflicts<'s> = BTreeMap<&'s ObjectKey, String>;

pub(super) fn find<'s>(
    tenants: &Tenants<'s>,
    topology: &Topology<'s>,
    findings: &mut Findings<'s>,
) -> HostnameConflicts<'s> {
    let mut by_route: BTreeMap<&ObjectKey, (&Object, BTreeSet<String>)> = BTreeMap::new();
    let mut by_tenant: BTreeMap<&ObjectKey, (&Object, BTreeSet<String>)> = BTreeMap::new();
    for table in topology
        .tables
        .iter()
        .filter(|table| table.service.is_none() && !tenants.owned_hostnames().is_empty())
    {
        let mut owned_by_host: BTreeMap<&str, BTreeMap<&str, &Object>> =
            table.hosts.keys().map(|host| (*host, tenants.owner_of(host).into_iter().collect())).collect();
        // A wider virtual host gets the names that no narrower one takes.
        if table.hosts.keys().any(|host| host.starts_with('*')) {
            for (pattern, owner) in tenants.owned_hostnames() {
                let host = hostname::covering(pattern).find(|wider| table.hosts.contains_key(wider.as_str()));
                host.and_then(|host| owned_by_host.get_mut(host.as_str()))
                    .map(|owned| owned.insert(pattern, owner));
            }
        }
        for (host, owned) in owned_by_host {
            let objects = table.hosts[host].iter().map(|entry| topology.paths[entry.path].object);
            let routes: BTreeMap<&ObjectKey, &Object> = objects.map(|route| (&route.key, route)).collect();
            let is_outside = |route: &Object, owner: &Object| {
                tenants
                    .of_namespace(&route.key.namespace)
                    .is_none_or(|tenancy| tenancy.object.key != owner.key)
            };
            for route in routes.values() {
                for (pattern, owner) in
                    owned.iter().filter(|(_, owner)| is_outside(route, owner)).take(NAMED + 1)
                {
                    by_route
                        .entry(&route.key)
                        .or_insert((route, BTreeSet::new()))
                        .1
                        .insert(format!("{pattern} ({})", owner.key));
                }
            }
            for owner in owned.values() {
                for route in routes.values().filter(|route| is_outside(route, owner)).take(NAMED + 1) {
                    by_tenant
                        .entry(&owner.key)
                        .or_insert((owner, BTreeSet::new()))
                        .1
                        .insert(route.key.to_string());
                }
            }
        }
    }
    let (field, gateway) = (Field::of("spec.hostnames"), &topology.gateway.key);
    for (tenant, routes) in by_tenant.into_values() {
        let message = format!(
            "on {gateway}, requests for these that go to {} get 403, as they are not this Tenant's routes",
            first_of(&routes)
        );
        findings.add(tenant, field.warning(message));
    }
    let told = by_route.into_iter().map(|(key, (route, patterns))| {
        let message = format!(
            "on {gateway}, this route answers 403 for other tenants' hostnames: {}",
            first_of(&patterns)
        );
        let field = Field::of(if *key.kind == postern_api::kinds::VIRTUAL_SERVICE {
            "spec.hosts"
        } else {
            "spec.hostnames"
        });
        findings.add(
            route,
            field.warning(&message).hint("give it hostnames of its own tenant's, or of nobody's"),
        );
        (key, message)
    });
    told.collect()
}

/// This gives no count, so that a status is not rewritten whenever there is one more.
fn first_of(names: &BTreeSet<String>) -> String {
    let shown = names.iter().take(NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    if names.len() > NAMED { shown + " and others" } else { shown }
}
