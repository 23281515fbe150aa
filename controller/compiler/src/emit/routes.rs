//! Writes the config's rules and route tables.

use std::collections::{BTreeSet, HashMap};

use postern_api::kinds;
use postern_shared::config::{self, Checks, Config, Cors, Index, ProxyKind, RouteTable, Rule, VirtualHost};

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
        virtual_service: path.virtual_service().is_some(),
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
            // A VirtualService may leave the port to Istio.
            let port = backend
                .port
                .map(|port| port.to_string())
                .or(path.virtual_service().map(|_| String::new()))?;
            destinations.insert(format!("{short}:{port}"));
        }
    }
    Some(destinations.into_iter().collect())
}

/// Tells of rules on one host to which Istio gives one name, where that can get a request refused.
pub(super) fn warn_of_namesakes<'s>(topology: &Topology<'s>, rules: &[Rule], findings: &mut Findings<'s>) {
    let tables = topology.tables.iter().filter(|_| topology.proxy != ProxyKind::EnvoyGateway);
    for entries in tables.flat_map(|table| table.hosts.values()) {
        let mut by_name: HashMap<String, BTreeSet<usize>> = HashMap::new();
        for entry in entries.iter().filter(|entry| !rules[entry.path].virtual_service) {
            by_name.entry(rules[entry.path].envoy_name()).or_default().insert(entry.path);
        }
        for (name, namesakes) in by_name {
            let objects = || namesakes.iter().map(|position| &topology.paths[*position].object.key);
            let namespaces: BTreeSet<&str> = objects().map(|key| key.namespace.as_str()).collect();
            let kinds: BTreeSet<_> = objects().map(|key| key.kind).collect();
            let has_several_routes = objects().collect::<BTreeSet<_>>().len() > 1;
            for path in namesakes.iter().map(|position| &topology.paths[*position]) {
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

/// Tells of a rule that two listeners give different policies, where Envoy does not say which listener a request is on.
pub(super) fn warn_of_rival_listeners<'s>(
    topology: &Topology<'s>,
    config: &Config,
    rule_of_path: &[Index],
    findings: &mut Findings<'s>,
) {
    let no_checks = Checks::default();
    let checks = |path: usize| {
        let plan = config.rules.get(rule_of_path[path] as usize).and_then(|rule| rule.plan);
        plan.map_or(&no_checks, |plan| &config.plans[plan as usize].enforce)
    };
    let mut first_paths = HashMap::new();
    for table in topology.all_tables() {
        for (host, entry) in table.groups.iter().flat_map(|(host, groups)| {
            groups.iter().flat_map(|group| &group.entries).map(move |entry| (host, entry))
        }) {
            let path = &topology.paths[entry.path];
            let Some(proven) =
                path.virtual_service().or((topology.proxy == ProxyKind::EnvoyGateway).then_some(path.object))
            else {
                continue;
            };
            let first = *first_paths
                .entry((table.proxy_port, host, &proven.key, &path.object.key, path.index))
                .or_insert(entry.path);
            if !checks(first).includes(checks(entry.path)) && !checks(entry.path).includes(checks(first)) {
                let [one, other] =
                    [first, entry.path].map(|path| topology.listeners[topology.paths[path].listener]);
                let message = format!(
                    "on {host}:{} this answers 503, because `{}` of {} and `{}` of {} give it different policies",
                    table.port, one.spec.name, one.owner.key, other.spec.name, other.owner.key
                );
                findings
                    .add(path.object, path.field().warning(message).hint("attach it to only one of them"));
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
    let mut entries = table.groups.values().flatten().flat_map(|group| &group.entries);
    let own_rule = entries
        .find(|entry| topology.paths[entry.path].is_a_services_own())
        .map(|entry| rule_of_path[entry.path]);
    let listener = |index: &usize| config::Listener {
        id: topology.listeners[*index].id(),
        hostname: topology.listeners[*index].spec.hostname.clone(),
        plan: listener_plans[*index],
        rule: own_rule.filter(|rule| *rule != LEFT_OUT),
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
                    virtual_service: group.virtual_service.map(|key| key.path()),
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
        service: table.service.clone(),
        listeners: table.listeners.iter().map(listener).collect(),
        hosts,
    }
}
