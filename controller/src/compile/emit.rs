//! Writes one Gateway's config.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{self, Config, Cors, Index, RouteTable, Rule, VERSION, VirtualHost};
use sha2::{Digest, Sha256};

use super::findings::Findings;
use super::interner::Interner;
use super::merge::{self, Resolution};
use super::plan::Planner;
use super::topology::{Path, Table, Topology};
use super::{CompiledGateway, Context};
use crate::api::{Object, kinds};

type Resolved<'s> = (Option<Index>, Rc<Resolution<'s>>);

pub(super) fn gateway<'s>(
    context: &Context<'s>,
    topology: Topology<'s>,
    findings: &mut Findings<'s>,
) -> CompiledGateway<'s> {
    let (gateway, attachments) = (topology.gateway, &context.attachments);
    let mut planner = Planner::new(context);
    // Most paths have the same policies as many others.
    let mut known: HashMap<Vec<usize>, Resolved<'s>> = HashMap::new();
    let mut resolve = |policies: Vec<usize>| {
        let entry = known.entry(policies).or_insert_with_key(|policies| {
            let resolution = merge::resolve(policies.iter().map(|at| attachments.policies[*at]));
            (planner.plan(&resolution, findings), Rc::new(resolution))
        });
        entry.clone()
    };
    let (plan, _) = resolve(attachments.of_gateway(gateway));
    let inherited: Vec<_> =
        topology.listeners.iter().map(|listener| attachments.of_listener(gateway, *listener)).collect();
    let listeners: Vec<_> = inherited.iter().map(|policies| resolve(policies.clone())).collect();
    let paths: Vec<_> = topology
        .paths
        .iter()
        .map(|path| resolve([&inherited[path.listener][..], &attachments.of_path(path)].concat()))
        .collect();

    let mut cors = Interner::default();
    let mut rules: Vec<_> =
        topology.paths.iter().zip(&paths).map(|(path, (plan, _))| rule(path, *plan, &mut cors)).collect();
    mark_namesakes(&topology, &mut rules, findings);
    let mut distinct_rules = Interner::default();
    let paths: Vec<_> = rules
        .into_iter()
        .zip(paths)
        .map(|(rule, (_, resolution))| (distinct_rules.add(rule), resolution))
        .collect();

    let mut config = Config {
        version: VERSION,
        gateway: gateway.key.path(),
        salt: salt(gateway),
        unknown_routes: topology.spec.unknown_routes,
        ignore_route_names: topology.spec.ignore_route_names,
        trusted_hops: topology.spec.trusted_hops,
        plan,
        tables: topology
            .tables
            .iter()
            .map(|table| route_table(&topology, table, &listeners, &paths))
            .collect(),
        rules: distinct_rules.into_table(),
        cors: cors.into_table(),
        ..Config::default()
    };
    planner.finish(&mut config);
    CompiledGateway {
        topology,
        config,
        paths,
        listeners: listeners.into_iter().map(|(_, resolution)| resolution).collect(),
    }
}

/// Differs between Gateways, so that one table of digests serves against no other, and never changes.
fn salt(gateway: &Object) -> String {
    crate::hex(&Sha256::digest(format!("postern {}", gateway.key.path()))[..8])
}

fn rule(path: &Path<'_>, plan: Option<Index>, cors: &mut Interner<Cors>) -> Rule {
    let stated = path.rule();
    Rule {
        route: path.object.key.path(),
        grpc: *path.object.key.kind == kinds::GRPC_ROUTE,
        index: path.index as u32,
        name: stated.name.clone(),
        matches: stated.matches.clone(),
        plan,
        cors: stated.cors().filter(|_| plan.is_some()).map(|it| {
            cors.add(Cors {
                origins: it.allow_origins.clone(),
                credentials: it.allow_credentials,
                expose: it.expose_headers.clone(),
            })
        }),
        backends: Vec::new(),
    }
}

/// Lists the backends of rules that share a host and an Envoy name across namespaces.
fn mark_namesakes<'s>(topology: &Topology<'s>, rules: &mut [Rule], findings: &mut Findings<'s>) {
    for entries in topology.tables.iter().flat_map(|table| table.hosts.values()) {
        let mut by_name: HashMap<String, BTreeSet<usize>> = HashMap::new();
        for entry in entries {
            by_name.entry(rules[entry.path].envoy_name()).or_default().insert(entry.path);
        }
        for (name, namesakes) in by_name {
            let namespaces: BTreeSet<&str> =
                namesakes.iter().map(|at| topology.paths[*at].object.key.namespace.as_str()).collect();
            for at in namesakes.into_iter().filter(|_| namespaces.len() > 1) {
                let path = topology.paths[at];
                let backend = |it: &crate::api::route::Backend| {
                    format!("{}.{}", it.name, it.namespace(&path.object.key.namespace))
                };
                rules[at].backends = path.rule().backends.iter().map(backend).collect();
                if path.rule().name.is_some() {
                    let message =
                        format!("a rule of another namespace on the same host is also called `{name}`");
                    let hint = "rename it; a request that fits both is refused unless their backends differ";
                    findings.add(path.object, path.field().key("name").warning(message).hint(hint));
                }
            }
        }
    }
}

fn route_table(
    topology: &Topology<'_>,
    table: &Table<'_>,
    listeners: &[Resolved<'_>],
    paths: &[(Index, Rc<Resolution<'_>>)],
) -> RouteTable {
    let tls = topology.tls_listener(table).map(|listener| listener.spec);
    let listener = |at: &usize| config::Listener {
        hostname: topology.listeners[*at].spec.hostname.clone(),
        plan: listeners[*at].0,
    };
    let hosts = table.hosts.iter().map(|(host, entries)| VirtualHost {
        host: (*host).to_owned(),
        order: entries.iter().map(|entry| (paths[entry.path].0, entry.position as Index)).collect(),
    });
    RouteTable {
        port: table.proxy_port,
        sni: tls.map(|listener| listener.hostname.clone()),
        unverified_clients: tls
            .and_then(|listener| topology.spec.client_validation(listener))
            .is_some_and(|it| it.admits_unverified()),
        listeners: table.listeners.iter().map(listener).collect(),
        hosts: hosts.collect(),
    }
}
