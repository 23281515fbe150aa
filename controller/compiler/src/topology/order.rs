//! Puts each virtual host's matches in the order that the control plane gives them to Envoy.
//!
//! The config carries that order, so the filter need not know how a control plane sorts routes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::take;

use postern_api::{ObjectKey, kinds};
use postern_shared::config::{Accuracy, Match, ProxyKind, Text};
use postern_shared::hostname;

use crate::findings::Findings;
use crate::model::{Body, Object};
use crate::topology::{AttachedListener, AttachedRule, Entry, Group, Topology};

pub(super) fn fill_tables<'s>(topology: &mut Topology<'s>, findings: &mut Findings<'s>) {
    let mut by_listener = groups(topology);
    let (mut tables, mut spare_tables) = (take(&mut topology.tables), take(&mut topology.spare_tables));
    for table in tables.iter_mut().chain(&mut spare_tables) {
        for (host, group) in table.listeners.iter().flat_map(|position| take(&mut by_listener[*position])) {
            table.groups.entry(host).or_default().push(group);
        }
        for (host, groups) in &mut table.groups {
            groups.sort_by_key(|group| place_of(topology, group));
            let entries = match topology.proxy {
                ProxyKind::IstioGateway => expected_entries(topology, groups),
                ProxyKind::Waypoint | ProxyKind::EnvoyGateway => all_by_precedence(topology, groups),
            };
            warn_of_dropped(topology, host, &entries, findings);
            if !entries.is_empty() {
                table.hosts.insert(host, entries.into_iter().map(|(_, entry)| entry).collect());
            }
        }
    }
    (topology.tables, topology.spare_tables) = (tables, spare_tables);
}

/// Istio goes through the listeners by age and name, and through each one's groups in the same way, with
/// those of the Gateway's namespace first.
fn place_of<'s>(topology: &Topology<'s>, group: &Group<'s>) -> impl Ord + use<'s> {
    let created = |object: &Object| object.meta.created.unwrap_or(jiff::Timestamp::MAX);
    let AttachedListener { owner, spec, .. } = topology.listeners[group.listener];
    let is_a_guest = group.oldest.key.namespace != topology.gateway.key.namespace;
    let rank = match &group.oldest.body {
        Body::VirtualService(spec) if spec.is_public() => 2,
        _ => u8::from(is_a_guest),
    };
    // An Istio Gateway's servers keep the order in which they are written.
    let server = spec.server.as_ref().map(|server| (&owner.key.namespace, server.position));
    let name = if server.is_some() { owner.key.name.clone() } else { format!("{}~", owner.key.name) };
    let listener = (created(owner), name, server, &spec.name, &owner.key.namespace);
    let virtual_service = group.virtual_service.map(|key| (&key.name, &key.namespace));
    (listener, rank, created(group.oldest), virtual_service, group.hostname)
}

/// Envoy Gateway sorts all of a host's matches together. A waypoint's groups follow each other, and a Service's own
/// rule is there only if it has no route.
fn all_by_precedence(topology: &Topology<'_>, groups: &[Group<'_>]) -> Vec<(Tier, Entry)> {
    let expected = groups.iter().filter(|group| group.is_expected);
    let mut entries: Vec<Entry> = expected.flat_map(|group| group.entries.iter().copied()).collect();
    if topology.proxy == ProxyKind::EnvoyGateway {
        entries.sort_by_key(|entry| {
            (Reverse(precedence(topology, *entry)), topology.paths[entry.path].object.precedence())
        });
    } else if entries.len() > 1 {
        entries.retain(|entry| !topology.paths[entry.path].is_a_services_own());
    }
    entries.into_iter().map(|entry| (Tier::Specific, entry)).collect()
}

/// Groups that land on one host follow each other. Only their catch-alls are moved, to the end.
fn expected_entries(topology: &Topology<'_>, groups: &[Group<'_>]) -> Vec<(Tier, Entry)> {
    let mut entries = Vec::new();
    for group in groups.iter().filter(|group| group.is_expected) {
        let mut tier = Tier::Specific;
        for entry in &group.entries {
            tier = match tier {
                Tier::Specific if is_catch_all(topology.matched(*entry)) => Tier::CatchAll,
                Tier::Specific => Tier::Specific,
                _ => Tier::Dropped,
            };
            entries.push((tier, *entry));
        }
    }
    entries.sort_by_key(|(tier, _)| *tier);
    let mut seen = HashSet::new();
    entries.retain(|(_, entry)| seen.insert(*entry));
    entries
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Specific,
    CatchAll,
    /// Istio leaves out what follows a catch-all. It stays here, last, because it comes to life if Istio
    /// refuses the catch-all's route.
    Dropped,
}

/// What the routes of one group on a listener have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum GroupKey<'s> {
    Hostname(&'s str),
    /// A VirtualService, and its virtual host.
    VirtualService(&'s ObjectKey, &'s str),
    /// On a waypoint: the routes' namespace, and whether they name a port.
    Namespace(&'s str, bool),
    Service,
}

impl<'s> GroupKey<'s> {
    fn of(topology: &Topology<'s>, path: &AttachedRule<'s>, (stated, host): (&'s str, &'s str)) -> Self {
        match path.virtual_service() {
            Some(object) => Self::VirtualService(&object.key, host),
            None if path.is_a_services_own() => Self::Service,
            None if topology.proxy == ProxyKind::Waypoint => {
                let names_a_port = path.route.parents.iter().any(|parent| parent.port.is_some());
                Self::Namespace(&path.object.key.namespace, names_a_port)
            }
            None => Self::Hostname(stated),
        }
    }
}

/// For each listener, its groups with their virtual hosts.
fn groups<'s>(topology: &Topology<'s>) -> Vec<Vec<(&'s str, Group<'s>)>> {
    let mut by_listener: Vec<BTreeMap<GroupKey<'s>, (&str, Group<'s>)>> =
        topology.listeners.iter().map(|_| BTreeMap::new()).collect();
    // A listener's paths start with those of its oldest route.
    for (index, path) in topology.paths.iter().enumerate() {
        let listener = topology.listeners[path.listener];
        let names: BTreeSet<&str> = match topology.proxy {
            ProxyKind::Waypoint => [hostname::ANY].into(),
            _ => path.hostnames().iter().map(String::as_str).collect(),
        };
        for name in names {
            let Some(host) = hostname::intersection(&listener.spec.hostname, name) else { continue };
            let key = GroupKey::of(topology, path, (name, host));
            let is_by_hostname = matches!(key, GroupKey::Hostname(_));
            let (_, group) = by_listener[path.listener].entry(key).or_insert_with(|| {
                let group = Group {
                    listener: path.listener,
                    hostname: if path.virtual_service().is_some() { host } else { name },
                    virtual_service: path.virtual_service().map(|object| &object.key),
                    entries: Vec::new(),
                    is_expected: listener.is_expected
                        && !(is_by_hostname && is_left_to_a_sibling(topology, listener, name)),
                    oldest: path.virtual_service().unwrap_or(path.object),
                };
                (host, group)
            });
            // Two hosts of a VirtualService can come to one virtual host.
            if group.entries.last().is_none_or(|last| last.path != index) {
                group
                    .entries
                    .extend((0..path.rule().matches.len()).map(|position| Entry { path: index, position }));
            }
        }
    }
    let all = by_listener.iter_mut().flat_map(BTreeMap::values_mut);
    for (_, group) in all.filter(|(_, group)| group.virtual_service.is_none()) {
        group.entries.sort_by_key(|entry| Reverse(precedence(topology, *entry)));
    }
    by_listener.into_iter().map(|groups| groups.into_values().collect()).collect()
}

/// A wildcard listener leaves a hostname to a more specific listener on its port. Istio compares only the
/// listeners of one Gateway, or of one ListenerSet.
fn is_left_to_a_sibling(topology: &Topology<'_>, listener: AttachedListener<'_>, route_host: &str) -> bool {
    let own = listener.spec;
    let takes_it = |other: &AttachedListener<'_>| {
        let sibling = other.spec;
        other.owner.key == listener.owner.key
            && !sibling.is_faulty
            && (sibling.port, &sibling.protocol) == (own.port, &own.protocol)
            && sibling.hostname != own.hostname
            && sibling.hostname.len() >= own.hostname.len()
            && hostname::covers(&sibling.hostname, route_host)
    };
    own.hostname.starts_with('*') && topology.listeners.iter().any(takes_it)
}

/// Greater goes first.
fn precedence(topology: &Topology<'_>, entry: Entry) -> impl Ord + use<> {
    let stated = topology.matched(entry);
    // Istio counts the slash after a gRPC service's name.
    let is_grpc = *topology.paths[entry.path].object.key.kind == kinds::GRPC_ROUTE;
    let is_envoy_gateway = topology.proxy == ProxyKind::EnvoyGateway;
    let path = stated.path.as_ref().map(|path| match path {
        Text::Exact(text) => (4, text.len()),
        Text::Prefix(text) | Text::StartsWith(text) => (2, text.len() + usize::from(is_grpc)),
        Text::Regex(text) => (if is_envoy_gateway { 3 } else { 1 }, text.len()),
    });
    let (has_method, [headers, query]) =
        (usize::from(stated.method.is_some()), [&stated.headers, &stated.query]);
    let exact =
        |tests: &[(String, Text)]| tests.iter().filter(|(_, text)| matches!(text, Text::Exact(_))).count();
    // Envoy Gateway counts a method as one more header.
    let counts = if is_envoy_gateway {
        [headers.len() + has_method, exact(headers) + has_method, query.len(), exact(query)]
    } else {
        [has_method, headers.len(), query.len(), 0]
    };
    (path, counts)
}

fn is_catch_all(stated: &Match) -> bool {
    let takes_any_path = match &stated.path {
        None => true,
        Some(Text::Prefix(prefix) | Text::StartsWith(prefix)) => prefix.is_empty(),
        Some(Text::Regex(pattern)) => pattern == ".*",
        Some(Text::Exact(_)) => false,
    };
    takes_any_path
        && stated.accuracy == Accuracy::Exact
        && stated.method.is_none()
        && stated.headers.is_empty()
        && stated.without_headers.is_empty()
        && stated.query.is_empty()
}

/// A policy on such a rule protects nothing, which its author would not guess.
fn warn_of_dropped<'s>(
    topology: &Topology<'s>,
    host: &str,
    entries: &[(Tier, Entry)],
    findings: &mut Findings<'s>,
) {
    let Some((_, catch_all)) = entries.iter().find(|(tier, _)| *tier == Tier::CatchAll) else { return };
    let dropped = entries
        .iter()
        .filter(|(tier, entry)| *tier == Tier::Dropped && !is_catch_all(topology.matched(*entry)));
    for (_, entry) in dropped {
        let (path, winner) = (&topology.paths[entry.path], &topology.paths[catch_all.path]);
        let message = format!(
            "on {host} this match is never used: Istio tries the `/` prefix of {} first",
            winner.object.key
        );
        let hint = match path.virtual_service() {
            Some(_) => "put it before the route that takes everything",
            None => "use a prefix or an exact path",
        };
        findings.add(path.object, path.field_of_match(entry.position).warning(message).hint(hint));
    }
}
