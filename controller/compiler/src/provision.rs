//! The objects that the controller keeps: Tenants' ListenerSets and NetworkPolicies, and policies' Certificates and
//! DNSEndpoints.

mod certificates;
mod hostnames;
mod listeners;
mod network;
mod records;

pub use listeners::listener_sets;
pub(super) use network::warn_of_shut_out;

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Generated, Labels, ObjectKey};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::condition::Condition;
use crate::findings::Findings;
use crate::model::Object;
use crate::model::targets::Target;
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;
use crate::topology::Topology;

/// An object as it should be.
pub struct Provision<'s> {
    pub manifest: Json,
    /// Some Tenants, or one policy.
    pub asked_by: Vec<&'s Object>,
    /// Their condition that says whether it is there.
    pub condition: &'static str,
}

#[derive(Default)]
pub struct Provisions<'s> {
    pub wanted: BTreeMap<ObjectKey, Provision<'s>>,
    /// What an invalid policy has made stays, so that a typing mistake takes no site off the air.
    pub kept: BTreeSet<ObjectKey>,
    /// By policy, whether each of its targets has what it should.
    pub(super) targets: BTreeMap<&'s ObjectKey, BTreeMap<Target, Condition>>,
    /// By Tenant.
    pub(super) conditions: BTreeMap<&'s ObjectKey, Vec<Condition>>,
}

/// Why something that is asked for will not work: a condition's reason, and a message.
type NotReady = (&'static str, String);

impl<'s> Provisions<'s> {
    pub(super) fn new(
        snapshot: &'s Snapshot,
        tenants: &Tenants<'s>,
        topologies: &[&Topology<'s>],
        findings: &mut Findings<'s>,
    ) -> Self {
        let mut provisions = Self::default();
        listeners::provide(snapshot, tenants, &mut provisions, findings);
        network::provide(snapshot, tenants, &mut provisions, findings);
        certificates::provide(snapshot, tenants, topologies, &mut provisions, findings);
        records::provide(snapshot, tenants, topologies, &mut provisions, findings);
        provisions
    }

    /// An object of that name that is a user's, or is wanted for something else, is left alone.
    fn add(&mut self, snapshot: &Snapshot, key: ObjectKey, provision: Provision<'s>) -> Result<(), NotReady> {
        if self.wanted.contains_key(&key)
            || snapshot.get(&key).is_some_and(|live| live.meta.generated.is_none())
        {
            let asker = provision.asked_by.first().map_or("", |object| object.key.kind.name);
            return Err(("Conflicted", format!("{key} exists, and is not this {asker}'s")));
        }
        self.wanted.insert(key, provision);
        Ok(())
    }

    fn conclude(&mut self, tenant: &'s Object, name: &'static str, obstacles: &[NotReady], success: String) {
        let condition = match obstacles.first() {
            None => Condition::new(name, true, "Ready", success),
            Some((reason, _)) => Condition::new(
                name,
                false,
                reason,
                obstacles.iter().map(|(_, message)| message.as_str()).collect::<Vec<_>>().join("; "),
            ),
        };
        self.conditions.entry(&tenant.key).or_default().push(condition);
    }
}

impl<'s> Provision<'s> {
    fn new(
        key: &ObjectKey,
        condition: &'static str,
        tenants: Vec<&'s Object>,
        annotations: &Labels,
        spec: Json,
    ) -> Self {
        let owners = tenants.iter().filter_map(|tenant| {
            Some(json!({"apiVersion": tenant.api_version, "kind": tenant.key.kind.name, "name": tenant.key.name, "uid": tenant.meta.uid.as_ref()?}))
        });
        let (owners, mut manifest): (Vec<_>, _) = (owners.collect(), key.skeleton());
        let metadata = &mut manifest["metadata"];
        metadata["labels"] = json!({"app.kubernetes.io/managed-by": "postern", Generated::LABEL: "true"});
        if !annotations.is_empty() {
            metadata["annotations"] = json!(annotations);
        }
        if !owners.is_empty() {
            metadata["ownerReferences"] = json!(owners);
        }
        manifest["spec"] = spec;
        Self { manifest, asked_by: tenants, condition }
    }

    /// It has no owner, so it lasts while one policy takes the place of another, and when Postern is removed.
    fn for_policy(key: &ObjectKey, policy: &'s Object, spec: Json) -> Self {
        let digest = Labels::from([(
            Generated::DIGEST.to_owned(),
            hex::encode(&Sha256::digest(spec.to_string())[..8]),
        )]);
        Self { asked_by: vec![policy], ..Self::new(key, Condition::ENFORCED, Vec::new(), &digest, spec) }
    }
}

/// By name, since a Tenant's own selector would also take the namespaces that an older one keeps.
fn namespace_selector<'a>(names: impl IntoIterator<Item = &'a str>) -> Json {
    let (label, names) = ("kubernetes.io/metadata.name", Vec::from_iter(names));
    let requirement = match names.is_empty() {
        true => json!({"key": label, "operator": "DoesNotExist"}),
        false => json!({"key": label, "operator": "In", "values": names}),
    };
    json!({"matchExpressions": [requirement]})
}
