//! Decides whether a Gateway's proxies may have the Secrets of its policies' headers.
//!
//! A route's owner can read what its requests carry. So can whoever runs the proxies, and whoever delegates to the route.
//! With Istio's own kinds, anyone can become one of those two unasked: by a pod's labels, or by a root VirtualService.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use postern_api::Field;
use postern_shared::config::SecretHeader;

use crate::context::Context;
use crate::findings::{Findings, some_of};
use crate::model::Object;
use crate::model::policy::Content;
use crate::resolutions::Resolutions;
use crate::topology::{AttachedRule, Topology};

#[derive(Default)]
pub(super) struct SecretAccess<'s> {
    /// The secrets that the hub may give these proxies.
    pub(super) granted: HashSet<&'s str>,
    /// The paths on which a stranger could read a secret, each with the policy that has it.
    pub(super) closed: HashMap<usize, &'s Object>,
}

impl<'s> SecretAccess<'s> {
    pub(super) fn of(
        context: &Context<'s>,
        topology: &Topology<'s>,
        resolutions: &Resolutions<'s>,
        findings: &mut Findings<'s>,
    ) -> Self {
        let mut access = Self::default();
        let mut withheld: BTreeMap<(_, &Field, bool), (&Object, BTreeSet<&str>)> = BTreeMap::new();
        for (position, (path, resolution)) in topology.paths.iter().zip(&resolutions.of_paths).enumerate() {
            let policies = resolutions.distinct[*resolution].policies.iter();
            for merged in policies.filter(|merged| !merged.attached.policy.dry_run) {
                for rule in &merged.kept {
                    let Content::SecretHeader(header) = &rule.content else { continue };
                    let (policy, owner) = (merged.attached.object, path.object.key.namespace.as_str());
                    let readers = Readers { context, policy, header };
                    let (closes, namespace) = match readers.stranger_on(topology, path) {
                        _ if !readers.include(owner) => (false, owner),
                        Some(stranger) => {
                            access.closed.insert(position, policy);
                            (true, stranger)
                        }
                        None => {
                            access.granted.insert(&header.secret);
                            continue;
                        }
                    };
                    let entry = withheld.entry((&policy.key, &rule.field, closes));
                    entry.or_insert((policy, BTreeSet::new())).1.insert(namespace);
                }
            }
        }
        for ((_, field, closes), (policy, namespaces)) in withheld {
            let namespaces = some_of(namespaces.iter());
            let message = if closes {
                format!(
                    "routes answer 503 where {namespaces} runs the gateway or delegates to them, since it could read the Secret"
                )
            } else {
                format!("the routes of {namespaces} do not get the Secret")
            };
            let hint = "name the namespaces that may read it in the secretRef's `namespaces`";
            findings.add(policy, field.warning(message).hint(hint));
        }
        access
    }
}

/// The namespaces that may read one header.
struct Readers<'a, 's> {
    context: &'a Context<'s>,
    policy: &'s Object,
    header: &'s SecretHeader,
}

impl<'s> Readers<'_, 's> {
    fn include(&self, namespace: &str) -> bool {
        let home = &self.policy.key.namespace;
        namespace == home
            || self.context.tenants.are_together(namespace, home)
            || self.header.namespaces.iter().any(|named| named == namespace)
    }

    /// A namespace that could read the header on this path, though nobody who may read it has chosen that.
    fn stranger_on(&self, topology: &Topology<'s>, path: &AttachedRule<'s>) -> Option<&'s str> {
        let is_trusted =
            |namespace: &str| self.include(namespace) || namespace == self.context.options.istio_namespace;
        let root = path.root.map(|root| root.object.key.namespace.as_str());
        let (proxies, listener) =
            (topology.gateway.key.namespace.as_str(), topology.listeners[path.listener]);
        let are_proxies_chosen = listener.spec.server.is_none() || listener.owner.key.namespace == proxies;
        root.filter(|root| !is_trusted(root))
            .or((!are_proxies_chosen && !is_trusted(proxies)).then_some(proxies))
    }
}
