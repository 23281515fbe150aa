//! Writes the config's rules and route tables.

use std::collections::{BTreeSet, HashMap};

use postern_api::kinds;
use postern_shared::config::{self, Cors, Index, RouteTable, Rule, VirtualHost};

use super::LEFT_OUT;
use crate::backends::{ForeignBackends, aliases};
use crate::findings::Findings;
use crate::interner::Interner;
use crate::snapshot::Snapshot;
use crate::topology::{AttachedRule, Entry, Table, Topology};

pub(super) fn rule(
    snapshot: &Snapshot,
    path: &AttachedRule<'_>,
    plan: Option<Index>,
    foreign: &ForeignBackends<'_>,
    cors: &mut Interner<Cors>,
) -> Rule {
    let stated = path.rule();
    Rule {
        route: path.object.key.path(),
        grpc: *path.object.key.kind == kinds::GRPC_ROUTE,
        index: path.index as u32,
        name: stated.name.clone(),
        matches: stated.matches_for_the_filter.clone(),
        plan,
        cors: stated.cors().filter(|_| plan.is_some()).map(|filter| {
            cors.add(Cors {
                origins: filter.allow_origins.clone(),
                credentials: filter.allow_credentials,
                expose: filter.expose_headers.clone(),
            })
        }),
        backends: Vec::new(),
        to: destinations(snapshot, path),
        doubtful: path.route.is_doubtful,
        foreign_backend: foreign.has_rule(path),
    }
}

/// Every cluster that Envoy may choose for the rule. `None` if a backend's kind does not say.
fn destinations(snapshot: &Snapshot, path: &AttachedRule<'_>) -> Option<Vec<String>> {
    let namespace = &path.object.key.namespace;
    let at_home = format!(".{namespace}.svc");
    let mut destinations = BTreeSet::new();
    for backend in &path.rule().backends {
        for host in aliases(snapshot, backend.host(namespace)?) {
            let short = match host.strip_suffix(&at_home) {
                Some(name) if name.contains('.') => &host,
                Some(name) if name == path.object.key.name => "",
                Some(name) => name,
                None => &host,
            };
            destinations.insert(format!("{short}:{}", backend.port?));
        }
    }
    Some(destinations.into_iter().collect())
}

/// Tells of rules on one host to which Istio gives one name, where that can get a request refused.
pub(super) fn warn_of_namesakes<'s>(topology: &Topology<'s>, rules: &[Rule], findings: &mut Findings<'s>) {
    for entries in topology.tables.iter().flat_map(|table| table.hosts.values()) {
        let mut by_name: HashMap<String, BTreeSet<usize>> = HashMap::new();
        for entry in entries {
            by_name.entry(rules[entry.path].envoy_name()).or_default().insert(entry.path);
        }
        for (name, namesakes) in by_name {
            let objects = || namesakes.iter().map(|position| &topology.paths[*position].object.key);
            let namespaces: BTreeSet<&str> = objects().map(|key| key.namespace.as_str()).collect();
            let kinds: BTreeSet<_> = objects().map(|key| key.kind).collect();
            let has_several_routes = objects().collect::<BTreeSet<_>>().len() > 1;
            for path in namesakes.iter().map(|position| topology.paths[*position]) {
                let (field, other) = match &path.rule().name {
                    Some(_) if namespaces.len() > 1 => {
                        (path.field().key("name"), "a rule of another namespace")
                    }
                    _ if kinds.len() > 1 => (path.field(), "a rule of another kind of route"),
                    Some(_) if has_several_routes && path.route.is_doubtful => {
                        (path.field().key("name"), "a rule of another route")
                    }
                    _ => continue,
                };
                let problem = field.warning(format!("{other} on the same host is also called `{name}`"));
                let hint = "rename it; a request that fits both is refused unless their backends differ";
                findings.add(path.object, problem.hint(hint));
            }
        }
    }
}

pub(super) fn route_table(
    topology: &Topology<'_>,
    table: &Table<'_>,
    listener_plans: &[Option<Index>],
    rule_of_path: &[Index],
) -> RouteTable {
    let tls = topology.tls_listener(table).map(|listener| listener.spec);
    let listener = |index: &usize| config::Listener {
        id: topology.listeners[*index].id(),
        hostname: topology.listeners[*index].spec.hostname.clone(),
        plan: listener_plans[*index],
    };
    let order_of = |entries: &[Entry]| -> Vec<(Index, Index)> {
        let pairs = entries.iter().map(|entry| (rule_of_path[entry.path], entry.position as Index));
        pairs.filter(|(rule, _)| *rule != LEFT_OUT).collect()
    };
    let mut hosts = Vec::new();
    for (host, stated_groups) in &table.groups {
        let order = table.hosts.get(host).map(|entries| order_of(entries)).unwrap_or_default();
        let mut groups = Vec::new();
        for group in stated_groups {
            let own_order = order_of(&group.entries);
            if !own_order.is_empty() {
                groups.push(config::Group {
                    listener: table.listeners.iter().position(|index| *index == group.listener).unwrap_or(0)
                        as Index,
                    hostname: (group.hostname != *host).then(|| group.hostname.to_owned()),
                    order: (own_order != order).then_some(own_order),
                });
            }
        }
        if !groups.is_empty() {
            if groups == [config::Group::default()] {
                groups.clear();
            }
            hosts.push(VirtualHost { host: (*host).to_owned(), order, groups });
        }
    }
    RouteTable {
        port: table.proxy_port,
        sni: tls.map(|listener| listener.hostname.clone()),
        unverified_clients: tls
            .and_then(|listener| topology.spec.client_validation(listener))
            .is_some_and(|validation| validation.admits_unverified()),
        spare: !topology.listeners[table.listeners[0]].is_expected,
        listeners: table.listeners.iter().map(listener).collect(),
        hosts,
    }
}
