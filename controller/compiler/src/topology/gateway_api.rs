//! Which routes attach to which listeners of a Gateway, by Gateway API's rules as Istio applies them.

use std::collections::HashMap;

use postern_api::kinds::{self, Kind};
use postern_api::{Field, Labels, ObjectKey};
use postern_shared::hostname;

use super::{AttachedListener, AttachedRule, Topology};
use crate::findings::Findings;
use crate::model::gateway::{FromNamespaces, Gateway, Listener, Namespaces, Reference};
use crate::model::route::Route;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

/// A route's reference to a parent, and the reference's position.
pub(crate) type Claim<'s> = (&'s Object, &'s Route, usize);

/// Routes by the Gateway or ListenerSet that they name, oldest first.
pub(crate) fn routes_by_parent<'s>(
    snapshot: &'s Snapshot,
    findings: &mut Findings<'s>,
) -> HashMap<ObjectKey, Vec<Claim<'s>>> {
    let mut routes: Vec<_> = snapshot
        .all()
        .filter_map(|object| if let Body::Route(route) = &object.body { Some((object, route)) } else { None })
        .collect();
    routes.sort_by_key(|(object, _)| object.precedence());
    let mut by_parent: HashMap<_, Vec<_>> = HashMap::new();
    for (object, route) in routes {
        for (position, reference) in route.parents.iter().enumerate() {
            let Some(parent) = parent_key(reference, &object.key.namespace) else { continue };
            // A mesh's routes often name Services that are not among the files.
            if snapshot.get(&parent).is_none() && *parent.kind != kinds::SERVICE {
                findings.add(
                    object,
                    Field::of("spec.parentRefs").index(position).warning(format!("{parent} was not found")),
                );
            }
            by_parent.entry(parent).or_default().push((object, route, position));
        }
    }
    by_parent
}

/// `None` for a parent that is no Gateway, ListenerSet or Service.
pub fn parent_key(reference: &Reference, namespace: &str) -> Option<ObjectKey> {
    let name = reference.kind.as_deref().unwrap_or(kinds::GATEWAY.name);
    let is_it = |kind: &&Kind| {
        kind.name == name
            && reference
                .group
                .as_deref()
                .is_none_or(|group| group == kind.group || (group == "core" && kind.group.is_empty()))
    };
    let kind = [&kinds::GATEWAY, &kinds::LISTENER_SET, &kinds::X_LISTENER_SET, &kinds::SERVICE]
        .into_iter()
        .find(is_it)?;
    Some(ObjectKey::new(kind, reference.namespace.as_deref().unwrap_or(namespace), &reference.name))
}

/// A namespace's labels, with the one that Kubernetes gives every namespace.
pub(crate) fn namespace_labels(snapshot: &Snapshot, name: &str) -> Labels {
    let mut labels = snapshot
        .get(&ObjectKey::new(&kinds::NAMESPACE, "", name))
        .map(|namespace| namespace.meta.labels.clone())
        .unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
    labels
}

pub(super) fn admits(
    snapshot: &Snapshot,
    allowed: &Namespaces,
    default: FromNamespaces,
    owner: &Object,
    applicant: &str,
) -> bool {
    match allowed.from.unwrap_or(default) {
        FromNamespaces::All => true,
        FromNamespaces::None => false,
        FromNamespaces::Same => owner.key.namespace == applicant,
        FromNamespaces::Selector => match &allowed.selector {
            Some(selector) => selector.matches(&namespace_labels(snapshot, applicant)),
            // Without one, Istio admits every route, and no ListenerSet.
            None => default != FromNamespaces::None,
        },
    }
}

pub(crate) fn admits_sets_from(
    snapshot: &Snapshot,
    gateway: &Object,
    spec: &Gateway,
    namespace: &str,
) -> bool {
    admits(snapshot, &spec.allowed_listeners.namespaces, FromNamespaces::None, gateway, namespace)
}

impl<'s> Topology<'s> {
    /// Takes the Gateway's routes out of `claims`.
    pub(crate) fn attach_routes(
        &mut self,
        snapshot: &'s Snapshot,
        claims: &mut HashMap<ObjectKey, Vec<Claim<'s>>>,
        findings: &mut Findings<'s>,
    ) {
        let mut attached = Vec::<Vec<(&Object, &Route)>>::new();
        for (owner, listeners) in self.owners(snapshot, findings) {
            let first = self.listeners.len();
            self.add_listeners(owner, listeners, findings);
            attached.resize(self.listeners.len(), Vec::new());
            for (object, route, position) in claims.remove(&owner.key).unwrap_or_default() {
                match accepting(snapshot, &self.listeners[first..], object, route, &route.parents[position]) {
                    Ok(listeners) => {
                        for listener in listeners {
                            attached[first + listener].push((object, route));
                        }
                    }
                    Err(reason) => {
                        let message = format!("the route is not served by {}: {reason}", owner.key);
                        findings.add(object, Field::of("spec.parentRefs").index(position).warning(message));
                    }
                }
            }
        }
        for (listener, mut routes) in attached.into_iter().enumerate() {
            routes.dedup_by_key(|(object, _)| &object.key);
            let paths = routes.into_iter().flat_map(|(object, route)| {
                (0..route.rules.len()).map(move |index| AttachedRule::new(listener, object, route, index))
            });
            self.paths.extend(paths);
        }
    }

    /// The Gateway, then the ListenerSets that it admits, oldest first.
    fn owners(
        &self,
        snapshot: &'s Snapshot,
        findings: &mut Findings<'s>,
    ) -> Vec<(&'s Object, &'s [Listener])> {
        let mut owners = Vec::new();
        for object in snapshot.of_kind(&kinds::LISTENER_SET).chain(snapshot.of_kind(&kinds::X_LISTENER_SET)) {
            let Body::ListenerSet(set) = &object.body else { continue };
            if parent_key(&set.parent_ref, &object.key.namespace).as_ref() != Some(&self.gateway.key) {
                continue;
            }
            if admits_sets_from(snapshot, self.gateway, self.spec, &object.key.namespace) {
                owners.push((object, set.listeners.as_slice()));
            } else if object.meta.generated.is_none() {
                let problem = Field::of("spec.parentRef")
                    .warning(format!("{} does not admit this set", self.gateway.key));
                findings.add(object, problem.hint("see its `spec.allowedListeners`"));
            }
        }
        owners.sort_by_key(|(object, _)| object.precedence());
        owners.insert(0, (self.gateway, &self.spec.listeners));
        owners
    }
}

/// The positions of the listeners that take a route, or why none does.
fn accepting(
    snapshot: &Snapshot,
    listeners: &[AttachedListener<'_>],
    object: &Object,
    route: &Route,
    parent: &Reference,
) -> Result<Vec<usize>, &'static str> {
    let mut left: Vec<usize> = (0..listeners.len()).collect();
    let mut keep = |test: &dyn Fn(&AttachedListener<'_>) -> bool, reason| {
        left.retain(|position| test(&listeners[*position]));
        if left.is_empty() { Err(reason) } else { Ok(()) }
    };
    keep(
        &|listener| {
            parent.section_name.as_ref().is_none_or(|name| *name == listener.spec.name)
                && parent.port.is_none_or(|port| port == listener.spec.port)
        },
        "it has no HTTP or HTTPS listener with that name and port",
    )?;
    keep(
        &|listener| {
            admits(
                snapshot,
                &listener.spec.allowed_routes.namespaces,
                FromNamespaces::Same,
                listener.owner,
                &object.key.namespace,
            )
        },
        "its `allowedRoutes` do not admit the route's namespace",
    )?;
    keep(
        &|listener| {
            let kinds = &listener.spec.allowed_routes.kinds;
            kinds.is_empty() || kinds.iter().any(|kind| kind.kind.as_deref() == Some(object.key.kind.name))
        },
        "its `allowedRoutes` do not admit the route's kind",
    )?;
    keep(
        &|listener| {
            route.hostnames.iter().any(|name| hostname::intersection(&listener.spec.hostname, name).is_some())
        },
        "no hostname of the route fits a listener's",
    )?;
    Ok(left)
}
