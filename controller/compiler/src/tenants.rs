//! Which namespaces and hostnames each Tenant has. What two claim stays with the older.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::{config, hostname};

use crate::findings::{Findings, some_of};
use crate::model::policy::Content;
use crate::model::tenant::Tenant;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::namespace_labels;

pub struct Tenants<'s> {
    by_name: BTreeMap<&'s str, ResolvedTenant<'s>>,
    /// This includes the namespaces of a Tenant with an invalid selector, which no younger one may take.
    by_namespace: HashMap<&'s str, &'s Object>,
    by_hostname: BTreeMap<&'s str, &'s Object>,
}

/// A Tenant, with what it has been left of its claims.
pub struct ResolvedTenant<'s> {
    pub object: &'s Object,
    pub spec: &'s Tenant,
    pub members: Vec<&'s str>,
    pub hostnames: Vec<&'s str>,
}

impl<'s> Tenants<'s> {
    pub(super) fn new(snapshot: &'s Snapshot, findings: &mut Findings<'s>) -> Self {
        let mut objects: Vec<&Object> =
            snapshot.of_kind(&kinds::TENANT).filter(|object| !object.meta.deleting).collect();
        objects.sort_by_key(|object| object.precedence());
        let known = if objects.is_empty() { BTreeSet::new() } else { namespaces(snapshot) };
        let labelled: Vec<_> =
            known.into_iter().map(|name| (name, namespace_labels(snapshot, name))).collect();
        let mut tenants =
            Self { by_name: BTreeMap::new(), by_namespace: HashMap::new(), by_hostname: BTreeMap::new() };
        for object in objects {
            let Body::Tenant(spec) = &object.body else { continue };
            let selector = spec.selector.iter().filter(|_| !spec.has_invalid_selector);
            let selected =
                selector.flat_map(|selector| labelled.iter().filter(|(_, labels)| selector.matches(labels)));
            let claimed = spec.namespaces.iter().map(String::as_str).chain(selected.map(|(name, _)| *name));
            let members =
                settle(object, claimed.collect(), |name| tenants.by_namespace.get(name).copied(), findings);
            let hostnames = tenants.claim_hostnames(object, spec, findings);
            tenants.by_namespace.extend(members.iter().map(|name| (*name, object)));
            let members = if spec.has_invalid_selector { Vec::new() } else { members };
            tenants.by_name.insert(&object.key.name, ResolvedTenant { object, spec, members, hostnames });
            warn_of_unknown(snapshot, object, &Field::of("spec.allowFrom"), &spec.allow_from, findings);
        }
        for (object, policy) in snapshot.policies() {
            for rule in &policy.rules {
                if let Content::Allow(allow) = &rule.content {
                    warn_of_unknown(snapshot, object, &rule.field.key("tenants"), &allow.tenants, findings);
                }
            }
        }
        tenants
    }

    /// A pattern inside an older Tenant's is lost. One around it stands for the names that are left.
    fn claim_hostnames(
        &mut self,
        object: &'s Object,
        spec: &'s Tenant,
        findings: &mut Findings<'s>,
    ) -> Vec<&'s str> {
        let claimed = spec.hostnames.iter().map(String::as_str).collect();
        let kept =
            settle(object, claimed, |pattern| self.owner_of(pattern).map(|(_, owner)| owner), findings);
        let wildcards: Vec<&str> = kept.iter().copied().filter(|pattern| pattern.starts_with('*')).collect();
        let enclosed = wildcards.iter().flat_map(|outer| {
            self.by_hostname.keys().copied().filter(|inner| hostname::covers(outer, inner))
        });
        settle(object, enclosed.collect(), |pattern| self.by_hostname.get(pattern).copied(), findings);
        self.by_hostname.extend(kept.iter().map(|pattern| (*pattern, object)));
        kept
    }

    pub fn all(&self) -> impl Iterator<Item = &ResolvedTenant<'s>> {
        self.by_name.values()
    }

    pub fn get(&self, name: &str) -> Option<&ResolvedTenant<'s>> {
        self.by_name.get(name)
    }

    pub fn of_namespace(&self, namespace: &str) -> Option<&ResolvedTenant<'s>> {
        self.get(&self.by_namespace.get(namespace)?.key.name)
            .filter(|tenancy| !tenancy.spec.has_invalid_selector)
    }

    /// The namespaces that `namespace` is one tenant with, itself included; `None` if no Tenant claims it.
    pub(super) fn peer_namespaces(&self, namespace: &'s str) -> Option<Vec<&'s str>> {
        let alone = || self.by_namespace.contains_key(namespace).then(|| vec![namespace]);
        self.of_namespace(namespace).map(|tenancy| tenancy.members.clone()).or_else(alone)
    }

    /// The Tenant that has claimed a namespace, even if that Tenant's selector is invalid.
    pub(super) fn claimant_of(&self, namespace: &str) -> Option<&ResolvedTenant<'s>> {
        self.get(&self.by_namespace.get(namespace)?.key.name)
    }

    /// Whether two namespaces are one, or are in one Tenant.
    pub(super) fn are_together(&self, one: &str, other: &str) -> bool {
        one == other
            || self.of_namespace(one).is_some_and(|tenancy| tenancy.members.binary_search(&other).is_ok())
    }

    /// The narrowest owned pattern that covers all of `pattern`, and its Tenant.
    pub(super) fn owner_of(&self, pattern: &str) -> Option<(&'s str, &'s Object)> {
        hostname::covering(pattern)
            .find_map(|wider| self.by_hostname.get_key_value(wider.as_str()))
            .map(|(owned, owner)| (*owned, *owner))
    }

    pub(super) fn owned_hostnames(&self) -> &BTreeMap<&'s str, &'s Object> {
        &self.by_hostname
    }

    /// Lists the tenants, with only the hostnames that a Gateway with these listeners could serve.
    pub(super) fn table(&self, listeners: &BTreeSet<&str>) -> Vec<config::Tenant> {
        let around_listeners: BTreeSet<String> =
            listeners.iter().flat_map(|name| hostname::covering(name)).collect();
        let is_served = |pattern: &&&str| {
            around_listeners.contains(**pattern)
                || hostname::covering(pattern).any(|wider| listeners.contains(wider.as_str()))
        };
        let row = |tenancy: &ResolvedTenant<'_>| config::Tenant {
            name: tenancy.object.key.name.clone(),
            namespaces: tenancy.members.iter().map(|name| (*name).to_owned()).collect(),
            allow_from: tenancy.spec.allow_from.clone(),
            hostnames: tenancy.hostnames.iter().filter(is_served).map(|name| (*name).to_owned()).collect(),
            rates: tenancy.spec.rates.clone(),
        };
        self.all().map(row).collect()
    }
}

/// Those of `claimed` that no older Tenant holds. Both Tenants are told of the others.
fn settle<'s>(
    claimant: &'s Object,
    claimed: BTreeSet<&'s str>,
    holder: impl Fn(&str) -> Option<&'s Object>,
    findings: &mut Findings<'s>,
) -> Vec<&'s str> {
    let (mut kept, mut lost) = (Vec::new(), BTreeMap::<&ObjectKey, (&Object, Vec<&str>)>::new());
    for name in claimed {
        match holder(name) {
            None => kept.push(name),
            Some(owner) => lost.entry(&owner.key).or_insert((owner, Vec::new())).1.push(name),
        }
    }
    for (owner, names) in lost.into_values() {
        let message = format!(
            "{} and {} both claim {}; the former is older, and keeps them",
            owner.key,
            claimant.key,
            some_of(names.iter())
        );
        for tenant in [owner, claimant] {
            findings.add(tenant, Field::of("spec").warning(&message));
        }
    }
    kept
}

/// Every namespace that is declared, or that has an object.
fn namespaces(snapshot: &Snapshot) -> BTreeSet<&str> {
    let names = snapshot
        .objects
        .keys()
        .map(|key| if *key.kind == kinds::NAMESPACE { &key.name } else { &key.namespace });
    names.map(String::as_str).filter(|name| !name.is_empty()).collect()
}

/// Such a name does not stand for the namespace of that name, or whoever could create one would get in.
fn warn_of_unknown<'s>(
    snapshot: &Snapshot,
    object: &'s Object,
    field: &Field,
    names: &[String],
    findings: &mut Findings<'s>,
) {
    for (position, name) in names.iter().enumerate() {
        if snapshot.get(&ObjectKey::new(&kinds::TENANT, "", name)).is_none() {
            let problem =
                field.index(position).warning(format!("Tenant {name} was not found, so this allows nobody"));
            findings.add(object, problem.hint("name a Tenant here, not a namespace"));
        }
    }
}
