//! Which routes attach to which listeners of a Gateway, by Gateway API's rules as Istio applies them.

mod istio_order;

use std::collections::{BTreeMap, HashMap};

use postern_api::kinds::{self, Kind};
use postern_api::{Field, Labels, ObjectKey};
use postern_shared::config::Match;
use postern_shared::hostname;

use crate::findings::Findings;
use crate::model::gateway::{FromNamespaces, Gateway, Listener, Namespaces, Reference};
use crate::model::route::{Route, RouteRule};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

pub(super) const GATEWAY_NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";

pub struct Topology<'s> {
    pub gateway: &'s Object,
    pub spec: &'s Gateway,
    /// Those that carry HTTP: the Gateway's own, then its ListenerSets'.
    pub listeners: Vec<AttachedListener<'s>>,
    pub paths: Vec<AttachedRule<'s>>,
    /// Those that Envoy is expected to have.
    pub tables: Vec<Table<'s>>,
    /// Those of listeners that Istio should not serve, and might all the same.
    pub spare_tables: Vec<Table<'s>>,
    /// The listeners of other Gateways on the same pods.
    pub(super) neighbours: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct AttachedListener<'s> {
    /// The Gateway or a ListenerSet.
    pub owner: &'s Object,
    pub spec: &'s Listener,
    /// False if it is faulty, or clashes with an earlier one. Its routes keep their policies even so.
    pub is_expected: bool,
}

impl AttachedListener<'_> {
    /// What the config calls it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.owner.key.path(), self.spec.name)
    }
}

/// A route's rule under one listener. Policies are merged for each.
#[derive(Clone, Copy)]
pub struct AttachedRule<'s> {
    pub listener: usize,
    pub object: &'s Object,
    pub route: &'s Route,
    pub index: usize,
}

impl<'s> AttachedRule<'s> {
    pub fn rule(&self) -> &'s RouteRule {
        &self.route.rules[self.index]
    }

    pub fn field(&self) -> Field {
        Field::of("spec.rules").index(self.index)
    }
}

/// One of Envoy's route tables: all plain listeners of a port, or one TLS listener.
pub struct Table<'s> {
    pub port: u16,
    /// Where the Gateway's Service sends that port.
    pub proxy_port: u16,
    pub listeners: Vec<usize>,
    /// Each virtual host's matches, in the order that Envoy is expected to try them.
    pub hosts: BTreeMap<&'s str, Vec<Entry>>,
    /// Each virtual host's groups, whether or not Envoy is expected to have them.
    pub groups: BTreeMap<&'s str, Vec<Group<'s>>>,
}

/// The matches of all routes that name one hostname on one listener, in Istio's order.
pub struct Group<'s> {
    pub listener: usize,
    /// As the routes state it.
    pub hostname: &'s str,
    pub entries: Vec<Entry>,
    pub(super) is_expected: bool,
    /// Istio gives the group this route's age and namespace.
    pub(super) oldest: &'s Object,
}

/// A path, and one of its rule's matches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub path: usize,
    pub position: usize,
}

/// A route's reference to a parent, and the reference's position.
pub(super) type Claim<'s> = (&'s Object, &'s Route, usize);

/// Routes by the Gateway or ListenerSet that they name, oldest first.
pub(super) fn routes_by_parent<'s>(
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
            if snapshot.get(&parent).is_none() {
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

/// `None` for a parent that is no gateway, such as a Service in a mesh.
pub fn parent_key(reference: &Reference, namespace: &str) -> Option<ObjectKey> {
    let name = reference.kind.as_deref().unwrap_or(kinds::GATEWAY.name);
    let is_it = |kind: &&Kind| {
        kind.name == name && reference.group.as_deref().is_none_or(|group| group == kind.group)
    };
    let kind = [&kinds::GATEWAY, &kinds::LISTENER_SET, &kinds::X_LISTENER_SET].into_iter().find(is_it)?;
    Some(ObjectKey::new(kind, reference.namespace.as_deref().unwrap_or(namespace), &reference.name))
}

/// A namespace's labels, with the one that Kubernetes gives every namespace.
pub(super) fn namespace_labels(snapshot: &Snapshot, name: &str) -> Labels {
    let mut labels = snapshot
        .get(&ObjectKey::new(&kinds::NAMESPACE, "", name))
        .map(|namespace| namespace.meta.labels.clone())
        .unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
    labels
}

fn admits(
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

pub(super) fn admits_sets_from(
    snapshot: &Snapshot,
    gateway: &Object,
    spec: &Gateway,
    namespace: &str,
) -> bool {
    admits(snapshot, &spec.allowed_listeners.namespaces, FromNamespaces::None, gateway, namespace)
}

impl<'s> Topology<'s> {
    /// Takes the Gateway's routes out of `claims`. `None` if the Gateway could not be read.
    pub(super) fn new(
        snapshot: &'s Snapshot,
        gateway: &'s Object,
        claims: &mut HashMap<ObjectKey, Vec<Claim<'s>>>,
        findings: &mut Findings<'s>,
    ) -> Option<Self> {
        let Body::Gateway(spec) = &gateway.body else { return None };
        let mut topology = Self {
            gateway,
            spec,
            listeners: Vec::new(),
            paths: Vec::new(),
            tables: Vec::new(),
            spare_tables: Vec::new(),
            neighbours: Vec::new(),
        };
        let (mut attached, mut accepted) = (Vec::<Vec<(&Object, &Route)>>::new(), Vec::new());
        for (owner, listeners) in topology.owners(snapshot, findings) {
            let first = topology.listeners.len();
            topology.add_listeners(owner, listeners, &mut accepted, findings);
            attached.resize(topology.listeners.len(), Vec::new());
            for (object, route, position) in claims.remove(&owner.key).unwrap_or_default() {
                match accepting(
                    snapshot,
                    &topology.listeners[first..],
                    object,
                    route,
                    &route.parents[position],
                ) {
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
                (0..route.rules.len()).map(move |index| AttachedRule { listener, object, route, index })
            });
            topology.paths.extend(paths);
        }
        topology.add_tables(snapshot, findings);
        istio_order::fill_tables(&mut topology, findings);
        Some(topology)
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

    /// `accepted` also has the listeners that carry no HTTP, which can take a port all the same.
    fn add_listeners(
        &mut self,
        owner: &'s Object,
        listeners: &'s [Listener],
        accepted: &mut Vec<AttachedListener<'s>>,
        findings: &mut Findings<'s>,
    ) {
        for (position, spec) in listeners.iter().enumerate().filter(|(_, spec)| spec.protocol != "UDP") {
            let clashes = |earlier: &&AttachedListener<'_>| {
                earlier.spec.port == spec.port
                    && (earlier.spec.transport() != spec.transport()
                        || earlier.spec.hostname == spec.hostname)
            };
            let clash = accepted.iter().find(clashes).filter(|_| !spec.is_faulty);
            if let Some(earlier) = clash {
                let message = format!(
                    "the listener `{}` should not be served: it clashes with `{}` of {}",
                    spec.name, earlier.spec.name, earlier.owner.key
                );
                let hint = "Istio up to 1.30.3 can serve both, so its routes keep their policies";
                findings.add(owner, Field::of("spec.listeners").index(position).warning(message).hint(hint));
            }
            let listener = AttachedListener { owner, spec, is_expected: clash.is_none() && !spec.is_faulty };
            if listener.is_expected {
                accepted.push(listener);
            }
            if spec.carries_http() {
                self.listeners.push(listener);
            }
        }
    }

    fn add_tables(&mut self, snapshot: &'s Snapshot, findings: &mut Findings<'s>) {
        let (expected, spare): (Vec<usize>, Vec<usize>) =
            (0..self.listeners.len()).partition(|position| self.listeners[*position].is_expected);
        let mut proxy_ports = HashMap::new();
        for position in expected.into_iter().chain(spare) {
            let AttachedListener { spec, is_expected, .. } = self.listeners[position];
            let is_shared = |table: &&mut Table<'_>| {
                table.port == spec.port && !spec.is_tls() && !self.listeners[table.listeners[0]].spec.is_tls()
            };
            if let Some(table) = self.tables.iter_mut().chain(&mut self.spare_tables).find(is_shared) {
                table.listeners.push(position);
                continue;
            }
            let table = Table {
                port: spec.port,
                proxy_port: *proxy_ports
                    .entry(spec.port)
                    .or_insert_with(|| proxy_port(snapshot, self.gateway, self.spec, spec.port, findings)),
                listeners: vec![position],
                hosts: BTreeMap::new(),
                groups: BTreeMap::new(),
            };
            if is_expected { &mut self.tables } else { &mut self.spare_tables }.push(table);
        }
    }

    pub fn all_tables(&self) -> impl Iterator<Item = &Table<'s>> {
        self.tables.iter().chain(&self.spare_tables)
    }

    pub fn matched(&self, entry: Entry) -> &'s Match {
        &self.paths[entry.path].rule().matches[entry.position]
    }

    /// The listener of a table that needs TLS.
    pub fn tls_listener(&self, table: &Table<'_>) -> Option<AttachedListener<'s>> {
        table
            .listeners
            .first()
            .map(|position| self.listeners[*position])
            .filter(|listener| listener.spec.is_tls())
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

/// The Gateway's Service is the one that its addresses name, or else the one that Istio made for it.
pub(super) fn proxy_port<'s>(
    snapshot: &Snapshot,
    gateway: &'s Object,
    spec: &Gateway,
    port: u16,
    findings: &mut Findings<'s>,
) -> u16 {
    let ObjectKey { namespace, name, .. } = &gateway.key;
    let addressed = spec.addresses.iter().filter_map(|address| {
        let mut labels = address.value.split('.');
        let (name, namespace) = (labels.next()?, labels.next().unwrap_or(namespace));
        snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name))
    });
    let labelled = snapshot
        .in_namespace(&kinds::SERVICE, namespace)
        .filter(|service| service.meta.labels.get(GATEWAY_NAME_LABEL) == Some(name));
    let conventional = snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, &format!("{name}-istio")));
    let target = addressed.chain(labelled).chain(conventional).find_map(|object| {
        let Body::Service(service) = &object.body else { return None };
        let entry = service
            .ports
            .iter()
            .find(|entry| entry.port == port && entry.protocol.as_deref().is_none_or(|name| name == "TCP"))?;
        Some((object, entry.target_port.as_deref()?))
    });
    target.map_or(port, |(service, target)| {
        target.parse().unwrap_or_else(|_| {
            let message = format!(
                "{} sends port {port} to the named port `{target}`, which is taken to be {port}",
                service.key
            );
            findings.add(
                gateway,
                Field::of("spec.listeners").warning(message).hint("give `targetPort` as a number"),
            );
            port
        })
    })
}
