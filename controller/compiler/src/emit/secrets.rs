//! Decides whether a Gateway's proxies may have the Secrets of its policies' headers and authentication rules.
//!
//! A route's owner can read what its requests carry. So can whoever runs the proxies, and whoever delegates to the route.
//! With Istio's own kinds, anyone can become one of those two unasked: by a pod's labels, or by a root VirtualService.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use postern_api::Field;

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Withheld {
    FromRoutes,
    ClosingRoutes,
    FromProxies,
}

impl<'s> SecretAccess<'s> {
    pub(super) fn of(
        context: &Context<'s>,
        topology: &Topology<'s>,
        resolutions: &Resolutions<'s>,
        findings: &mut Findings<'s>,
    ) -> Self {
        let mut access = Self::default();
        let mut withheld: BTreeMap<(_, &Field, Withheld), (&Object, BTreeSet<&str>)> = BTreeMap::new();
        for (position, (path, resolution)) in topology.paths.iter().zip(&resolutions.of_paths).enumerate() {
            let policies = resolutions.distinct[*resolution].policies.iter();
            for merged in policies {
                let (policy, owner) = (merged.attached.object, path.object.key.namespace.as_str());
                for rule in &merged.kept {
                    let (secrets, withholding) = match &rule.content {
                        Content::SecretHeader(header) if !merged.attached.policy.dry_run => {
                            let readers = Readers { context, policy, named: &header.namespaces };
                            let stranger = readers
                                .stranger_delegating_to(path)
                                .or(readers.stranger_running(topology, path));
                            let withholding = match stranger {
                                _ if !readers.include(owner) => Some((Withheld::FromRoutes, owner)),
                                stranger => stranger.map(|stranger| (Withheld::ClosingRoutes, stranger)),
                            };
                            (std::slice::from_ref(&header.secret), withholding)
                        }
                        // No request carries these, so only whoever runs the proxies could read them.
                        Content::Authentication(stated)
                            if !stated.method.secrets_for_proxies().is_empty() =>
                        {
                            let stranger =
                                Readers { context, policy, named: &[] }.stranger_running(topology, path);
                            (
                                stated.method.secrets_for_proxies(),
                                stranger.map(|stranger| (Withheld::FromProxies, stranger)),
                            )
                        }
                        // Whoever runs the proxies could have any claims signed.
                        Content::Header(export) | Content::Filter(export)
                            if let Some(check) = &export.wristband =>
                        {
                            let stranger =
                                Readers { context, policy, named: &[] }.stranger_running(topology, path);
                            (
                                std::slice::from_ref(&check.id),
                                stranger.map(|stranger| (Withheld::FromProxies, stranger)),
                            )
                        }
                        _ => continue,
                    };
                    let Some((how, namespace)) = withholding else {
                        access.granted.extend(secrets.iter().map(String::as_str));
                        continue;
                    };
                    if how != Withheld::FromRoutes && !merged.attached.policy.dry_run {
                        access.closed.insert(position, policy);
                    }
                    let entry = withheld.entry((&policy.key, &rule.field, how));
                    entry.or_insert((policy, BTreeSet::new())).1.insert(namespace);
                }
            }
        }
        for ((_, field, how), (policy, namespaces)) in withheld {
            let namespaces = some_of(namespaces.iter());
            let naming = "name the namespaces that may read it in the secretRef's `namespaces`";
            let (message, hint) = match how {
                Withheld::FromRoutes => (format!("the routes of {namespaces} do not get the Secret"), naming),
                Withheld::ClosingRoutes => (
                    format!(
                        "routes answer 503 where {namespaces} runs the gateway or delegates to them, since it could read the Secret"
                    ),
                    naming,
                ),
                Withheld::FromProxies => (
                    format!(
                        "routes answer 503 where {namespaces} runs the gateway, since it could read the Secret"
                    ),
                    "bind the route to an Istio Gateway in the namespace of the proxies",
                ),
            };
            findings.add(policy, field.warning(message).hint(hint));
        }
        access
    }
}

/// The namespaces that may read one secret.
struct Readers<'a, 's> {
    context: &'a Context<'s>,
    policy: &'s Object,
    named: &'s [String],
}

impl<'s> Readers<'_, 's> {
    fn include(&self, namespace: &str) -> bool {
        let home = &self.policy.key.namespace;
        namespace == home
            || self.context.tenants.are_together(namespace, home)
            || self.named.iter().any(|named| named == namespace)
    }

    fn trust(&self, namespace: &str) -> bool {
        self.include(namespace) || namespace == self.context.options.istio_namespace
    }

    /// The namespace of the path's root VirtualService, if that may not read the secret.
    fn stranger_delegating_to(&self, path: &AttachedRule<'s>) -> Option<&'s str> {
        path.root.map(|root| root.object.key.namespace.as_str()).filter(|root| !self.trust(root))
    }

    /// The namespace of the proxies, if nobody who may read the secret has chosen them.
    fn stranger_running(&self, topology: &Topology<'s>, path: &AttachedRule<'s>) -> Option<&'s str> {
        let (proxies, listener) =
            (topology.gateway.key.namespace.as_str(), topology.listeners[path.listener]);
        let are_proxies_chosen = listener.spec.server.is_none() || listener.owner.key.namespace == proxies;
        (!are_proxies_chosen && !self.trust(proxies)).then_some(proxies)
    }
}
