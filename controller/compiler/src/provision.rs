//! The objects that the controller keeps for Tenants: their ListenerSets and NetworkPolicies.

mod listeners;
mod network;

pub use listeners::listener_sets;
pub(super) use network::warn_of_shut_out;

use std::collections::BTreeMap;

use postern_api::{Generated, Labels, ObjectKey};
use serde_json::{Value as Json, json};

use crate::condition::Condition;
use crate::findings::Findings;
use crate::model::Object;
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;

/// An object as it should be.
pub struct Provision<'s> {
    pub manifest: Json,
    pub tenants: Vec<&'s Object>,
    /// The Tenants' condition that says whether it is there.
    pub condition: &'static str,
}

#[derive(Default)]
pub struct Provisions<'s> {
    pub wanted: BTreeMap<ObjectKey, Provision<'s>>,
    /// By Tenant.
    pub(super) conditions: BTreeMap<&'s ObjectKey, Vec<Condition>>,
}

/// Why something that a Tenant asks for will not work: a condition's reason, and a message.
type NotReady = (&'static str, String);

impl<'s> Provisions<'s> {
    pub(super) fn new(snapshot: &'s Snapshot, tenants: &Tenants<'s>, findings: &mut Findings<'s>) -> Self {
        let mut provisions = Self::default();
        listeners::provide(snapshot, tenants, &mut provisions, findings);
        network::provide(snapshot, tenants, &mut provisions, findings);
        provisions
    }

    /// An object of that name that is a user's, or is wanted for something else, is left alone.
    fn add(&mut self, snapshot: &Snapshot, key: ObjectKey, provision: Provision<'s>) -> Result<(), NotReady> {
        if self.wanted.contains_key(&key)
            || snapshot.get(&key).is_some_and(|live| live.meta.generated.is_none())
        {
            return Err(("Conflicted", format!("{key} exists, and is not this Tenant's")));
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
        Self { manifest, tenants, condition }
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
