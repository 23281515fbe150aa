//! Which namespaces each Tenant has.

use std::collections::{BTreeMap, BTreeSet};

use postern_shared::config::Tenant;

use super::findings::{Findings, some_of};
use super::topology::namespace_labels;
use crate::api::policy::Content;
use crate::api::{Body, Field, Object, ObjectKey, kinds};
use crate::snapshot::Snapshot;

pub(super) struct Tenants<'s> {
    /// By name. An invalid Tenant is left out, so that its namespaces stand alone.
    valid: BTreeMap<&'s str, Tenant>,
}

impl<'s> Tenants<'s> {
    pub(super) fn new(snapshot: &'s Snapshot, findings: &mut Findings<'s>) -> Self {
        let mut objects: Vec<&Object> =
            snapshot.of_kind(&kinds::TENANT).filter(|object| !object.meta.deleting).collect();
        objects.sort_by_key(|object| object.seniority());
        let labelled: Vec<_> = match objects.is_empty() {
            true => Vec::new(),
            false => namespaces(snapshot)
                .into_iter()
                .map(|name| (name, namespace_labels(snapshot, name)))
                .collect(),
        };

        let mut owners: BTreeMap<&str, &Object> = BTreeMap::new();
        let mut valid = BTreeMap::new();
        for object in objects {
            let Body::Tenant(spec) = &object.body else { continue };
            let selected = spec
                .namespace_selector
                .iter()
                .flat_map(|it| labelled.iter().filter(|(_, labels)| it.matches(labels)));
            let claimed: BTreeSet<&str> =
                spec.namespaces.iter().map(String::as_str).chain(selected.map(|(name, _)| *name)).collect();
            let mut members = Vec::new();
            let mut lost: BTreeMap<&ObjectKey, (&Object, Vec<&str>)> = BTreeMap::new();
            for name in claimed {
                match *owners.entry(name).or_insert(object) {
                    owner if owner.key == object.key => members.push(name.to_owned()),
                    owner => lost.entry(&owner.key).or_insert((owner, Vec::new())).1.push(name),
                }
            }
            for (owner, names) in lost.into_values() {
                let message = format!(
                    "{} and {} both claim {}; the former is older, and keeps them",
                    owner.key,
                    object.key,
                    some_of(names.iter())
                );
                [owner, object]
                    .into_iter()
                    .for_each(|tenant| findings.add(tenant, Field::of("spec").warning(&message)));
            }
            warn_of_unknown(snapshot, object, &Field::of("spec.allowFrom"), &spec.allow_from, findings);
            if !object.has_errors() {
                let tenant = Tenant {
                    name: object.key.name.clone(),
                    namespaces: members,
                    allow_from: spec.allow_from.clone(),
                };
                valid.insert(object.key.name.as_str(), tenant);
            }
        }
        for (object, policy) in snapshot.policies() {
            for rule in &policy.rules {
                if let Content::Allow(allow) = &rule.content {
                    warn_of_unknown(snapshot, object, &rule.field.key("tenants"), &allow.tenants, findings);
                }
            }
        }
        Self { valid }
    }

    /// Whether two namespaces are one, or are in one Tenant.
    pub(super) fn are_together(&self, one: &str, other: &str) -> bool {
        let has = |tenant: &Tenant, name: &str| tenant.namespaces.iter().any(|member| member == name);
        one == other || self.valid.values().any(|tenant| has(tenant, one) && has(tenant, other))
    }

    pub(super) fn table(&self) -> Vec<Tenant> {
        self.valid.values().cloned().collect()
    }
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
    for (at, name) in names.iter().enumerate() {
        if snapshot.get(&ObjectKey::new(&kinds::TENANT, "", name)).is_none() {
            let problem =
                field.index(at).warning(format!("Tenant {name} was not found, so this allows nobody"));
            findings.add(object, problem.hint("name a Tenant here, not a namespace"));
        }
    }
}
