//! Puts each virtual host's matches in the order that Istio gives them to Envoy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use postern_shared::config::{Match, Text};
use postern_shared::hostname;

use super::findings::Findings;
use super::topology::{Entry, Topology};

pub(super) fn fill_tables<'s>(topology: &mut Topology<'s>, findings: &mut Findings<'s>) {
    let mut groups = groups(topology);
    for table in 0..topology.tables.len() {
        // Groups that land on one host follow each other and are not sorted again.
        let mut of_table: Vec<_> =
            topology.tables[table].listeners.iter().flat_map(|at| std::mem::take(&mut groups[*at])).collect();
        of_table.sort_by_key(|group| {
            let oldest = topology.paths[group.entries[0].path].object;
            (oldest.key.namespace != topology.gateway.key.namespace, oldest.seniority())
        });

        let mut hosts: BTreeMap<&str, Vec<(Tier, Entry)>> = BTreeMap::new();
        for Group { host, mut entries } in of_table {
            entries.sort_by_key(|entry| Reverse(precedence(topology.matched(*entry))));
            let mut tier = Tier::Specific;
            hosts.entry(host).or_default().extend(entries.into_iter().map(|entry| {
                tier = match tier {
                    Tier::Specific if is_catch_all(topology.matched(entry)) => Tier::CatchAll,
                    Tier::Specific => Tier::Specific,
                    _ => Tier::Dropped,
                };
                (tier, entry)
            }));
        }
        for (host, mut entries) in hosts {
            entries.sort_by_key(|(tier, _)| *tier);
            let mut seen = HashSet::new();
            entries.retain(|(_, entry)| seen.insert(*entry));
            warn_of_dropped(topology, host, &entries, findings);
            topology.tables[table].hosts.insert(host, entries.into_iter().map(|(_, entry)| entry).collect());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Specific,
    CatchAll,
    /// Istio leaves out what follows a catch-all. It stays here, last, because it comes to life if Istio
    /// refuses the catch-all's route.
    Dropped,
}

/// The matches of all routes that name one hostname on one listener, oldest route first.
struct Group<'s> {
    host: &'s str,
    entries: Vec<Entry>,
}

/// By listener.
fn groups<'s>(topology: &Topology<'s>) -> Vec<Vec<Group<'s>>> {
    let mut groups: Vec<BTreeMap<&str, Group<'s>>> =
        topology.listeners.iter().map(|_| BTreeMap::new()).collect();
    for (at, path) in topology.paths.iter().enumerate() {
        for name in &path.route.hostnames {
            let Some(host) = served_host(topology, path.listener, name) else { continue };
            let group =
                groups[path.listener].entry(name).or_insert_with(|| Group { host, entries: Vec::new() });
            group.entries.extend((0..path.rule().matches.len()).map(|position| Entry { path: at, position }));
        }
    }
    groups.into_iter().map(|groups| groups.into_values().collect()).collect()
}

/// A wildcard listener leaves a hostname to a more specific listener on its port.
fn served_host<'s>(topology: &Topology<'s>, listener: usize, route_host: &'s str) -> Option<&'s str> {
    let own = topology.listeners[listener].spec;
    let is_taken = || {
        let siblings = topology
            .listeners
            .iter()
            .map(|it| it.spec)
            .filter(|it| it.port == own.port && it.hostname != own.hostname);
        siblings
            .into_iter()
            .any(|it| it.hostname.len() >= own.hostname.len() && hostname::covers(&it.hostname, route_host))
    };
    hostname::intersection(&own.hostname, route_host)
        .filter(|_| !(own.hostname.starts_with('*') && is_taken()))
}

/// Greater goes first.
fn precedence(stated: &Match) -> impl Ord + use<> {
    let path = stated.path.as_ref().map(|path| match path {
        Text::Exact(text) => (3, text.len()),
        Text::Prefix(text) => (2, text.len()),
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
    takes_any_path && stated.method.is_none() && stated.headers.is_empty() && stated.query.is_empty()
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
