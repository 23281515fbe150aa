//! Finds the rules on which Envoy Gateway does not run Postern, because another's EnvoyExtensionPolicy has them.

use std::collections::BTreeMap;

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::config::ProxyKind;

use crate::findings::Findings;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::Topology;

/// The policy that takes Postern's place, by the position of each such path.
pub(crate) type SwitchedOff<'s> = BTreeMap<usize, &'s ObjectKey>;

pub(super) fn find<'s>(
    snapshot: &'s Snapshot,
    topology: &Topology<'s>,
    findings: &mut Findings<'s>,
) -> SwitchedOff<'s> {
    let mut found = SwitchedOff::new();
    for object in
        snapshot.of_kind(&kinds::EXTENSION_POLICY).filter(|_| topology.proxy == ProxyKind::EnvoyGateway)
    {
        let Body::ExtensionPolicy(policy) = &object.body else { continue };
        for (position, path) in topology.paths.iter().enumerate() {
            let listener = topology.listeners[path.listener];
            let targets = [
                (path.object, path.rule().name.as_deref()),
                (listener.owner, Some(listener.spec.name.as_str())),
                (topology.gateway, None),
            ];
            let replaces = |(target, section): &(&Object, Option<&str>)| {
                policy.replaces_postern_on(&object.key.namespace, target, *section)
            };
            let Some((target, _)) = targets.into_iter().find(replaces) else { continue };
            found.insert(position, &object.key);
            let hint = if target.key == path.object.key {
                "give it a `mergeType` and no `wasm`, or delete it"
            } else {
                "move its entries to the Gateway's one policy, beside a `wasm` entry called postern"
            };
            let message = format!("this switches Postern off on {}, so no policy holds there", target.key);
            findings.add(object, Field::of("spec").invalid(message).hint(hint));
        }
    }
    found
}
