//! Puts each virtual host's matches in the order that Istio gives them to Envoy.
//!
//! The config carries that order, so the filter need not know how a control plane sorts routes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::take;

use postern_api::kinds;
use postern_shared::config::{Accuracy, Match, Text};
use postern_shared::hostname;

use crate::findings::Findings;
use crate::model::Object;
use crate::topology::{AttachedListener, Entry, Group, Topology};

pub(super) fn fill_tables<'s>(topology: &mut Topology<'s>, findings: &mut Findings<'s>) {
    let mut by_listener = groups(topology);
    let (mut tables, mut spare_tables) = (take(&mut topology.tables), take(&mut topology.spare_tables));
    for table in tables.iter_mut().chain(&mut spare_tables) {
        for (host, group) in table.listeners.iter().flat_map(|position| take(&mut by_listener[*position])) {
            table.groups.entry(host).or_default().push(group);
        }
        for (host, groups) in &mut table.groups {
            groups.sort_by_key(|group| place_of(topology, group));
            let entries = expected_entries(topology, groups);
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
    let listener = (created(owner), format!("{}~", owner.key.name), &spec.name, &owner.key.namespace);
    (listener, is_a_guest, created(group.oldest), group.hostname)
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

/// For each listener, its groups with their virtual hosts.
fn groups<'s>(topology: &Topology<'s>) -> Vec<Vec<(&'s str, Group<'s>)>> {
    let mut by_listener: Vec<BTreeMap<&str, (&str, Group<'s>)>> =
        topology.listeners.iter().map(|_| BTreeMap::new()).collect();
    // A listener's paths start with those of its oldest route.
    for (index, path) in topology.paths.iter().enumerate() {
        let listener = topology.listeners[path.listener];
        for name in path.route.hostnames.iter().collect::<BTreeSet<_>>() {
            let Some(host) = hostname::intersection(&listener.spec.hostname, name) else { continue };
            let (_, group) = by_listener[path.listener].entry(name).or_insert_with(|| {
                let is_expected = listener.is_expected && !is_left_to_a_sibling(topology, listener, name);
                let (entries, oldest) = (Vec::new(), path.object);
                (host, Group { listener: path.listener, hostname: name, entries, is_expected, oldest })
            });
            group
                .entries
                .extend((0..path.rule().matches.len()).map(|position| Entry { path: index, position }));
        }
    }
    for (_, group) in by_listener.iter_mut().flat_map(BTreeMap::values_mut) {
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
    let path = stated.path.as_ref().map(|path| match path {
        Text::Exact(text) => (3, text.len()),
        Text::Prefix(text) => (2, text.len() + usize::from(is_grpc)),
        Text::Regex(text) => (1, text.len()),
    });
    (path, stated.method.is_some(), stated.headers.len(), stated.query.len())
}

fn is_catch_all(stated: &Match) -> bool {
    let takes_any_path = match &stated.path {
        None => true,
        Some(Text::Prefix(prefix)) => prefix.is_empty(),
        Some(Text::Regex(pattern)) => pattern == ".*",
        Some(Text::Exact(_)) => false,
    };
    takes_any_path
        && stated.accuracy == Accuracy::Exact
        && stated.method.is_none()
        && stated.headers.is_empty()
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
        let (path, winner) = (topology.paths[entry.path], topology.paths[catch_all.path]);
        let message = format!(
            "on {host} this match is never used: Istio tries the `/` prefix of {} first",
            winner.object.key
        );
        findings.add(
            path.object,
            path.field()
                .key("matches")
                .index(entry.position)
                .warning(message)
                .hint("use a prefix or an exact path"),
        );
    }
}
