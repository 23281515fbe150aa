//! Writes one Gateway's config.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{
    self, Config, Cors, Index, RouteTable, Rule, UnknownRoutes, VERSION, VirtualHost,
};
use sha2::{Digest, Sha256};

use super::budget::{self, Cut, Cuts};
use super::findings::{Findings, some_of};
use super::interner::Interner;
use super::merge::{self, Resolution};
use super::plan::Planner;
use super::topology::{Path, Table, Topology};
use super::{CompiledGateway, Context, services, trespass};
use crate::api::{Field, Object, kinds};
use crate::hub;
use crate::pods::PodTable;

type Resolved<'s> = (Option<Index>, Rc<Resolution<'s>>);

/// Stands for the rule of a path that the config leaves out.
const LEFT_OUT: Index = Index::MAX;

/// The share of the budget past which a Gateway's policies get a warning.
const WARNING_PERCENT: usize = 80;

pub(super) fn gateway<'s>(
    context: &Context<'s>,
    topology: Topology<'s>,
    findings: &mut Findings<'s>,
) -> CompiledGateway<'s> {
    let mut cuts = Cuts::new();
    loop {
        let Draft { config, paths, listeners, bare, key_owners } = draft(context, &topology, &cuts, findings);
        let (size, budget) =
            (budget::stored_size(&config), context.options.size_budget.unwrap_or(usize::MAX));
        if size > budget && budget::cut_more(&config, &key_owners, budget, size - budget, &mut cuts) {
            continue;
        }
        // With no figures, so that the statuses that repeat it are not rewritten at every change.
        let warn = |message: &str| {
            Field::default().warning(message).hint("the metric postern_config_bytes has its size")
        };
        if !cuts.is_empty() {
            let message = format!(
                "the config is past its size budget, so the routes and API keys of {} are refused",
                some_of(cuts.keys())
            );
            findings.add(topology.gateway, warn(&message));
        } else if size > budget / 100 * WARNING_PERCENT {
            findings.add(
                topology.gateway,
                warn(&format!("the config has used over {WARNING_PERCENT}% of its size budget")),
            );
        }
        let resolutions = listeners
            .iter()
            .chain(paths.iter().map(|(_, resolution)| resolution))
            .chain([&bare])
            .map(Rc::as_ref);
        let services = services::of_gateway(context, &config, resolutions, findings);
        let trespasses = trespass::find(&context.tenants, &topology, findings);
        return CompiledGateway {
            topology,
            config,
            paths,
            listeners,
            size,
            cuts,
            services,
            trespasses,
            foreign_backends: Default::default(),
        };
    }
}

struct Draft<'s> {
    config: Config,
    paths: Vec<(Index, Rc<Resolution<'s>>)>,
    listeners: Vec<Rc<Resolution<'s>>>,
    /// The Gateway's own policies, for a request that reaches no listener.
    bare: Rc<Resolution<'s>>,
    key_owners: Vec<Vec<&'s str>>,
}

fn draft<'s>(
    context: &Context<'s>,
    topology: &Topology<'s>,
    cuts: &Cuts,
    findings: &mut Findings<'s>,
) -> Draft<'s> {
    let (gateway, attachments) = (topology.gateway, &context.attachments);
    let mut planner = Planner::new(context, &gateway.key, cuts);
    // Most paths have the same policies as many others.
    let mut known: HashMap<Vec<(usize, Vec<_>)>, Resolved<'s>> = HashMap::new();
    let mut resolve = |policies: Vec<usize>, path: Option<&Path<'_>>| {
        let selected = |at: usize| {
            attachments.policies[at]
                .policy
                .selections
                .iter()
                .map(|it| path.and_then(|path| it.condition(path.route, path.index)))
                .collect()
        };
        let entry = known
            .entry(policies.into_iter().map(|at| (at, selected(at))).collect())
            .or_insert_with_key(|policies| {
                let resolution = merge::resolve(
                    policies.iter().map(|(at, selected)| (attachments.policies[*at], selected.clone())),
                );
                (planner.plan(&resolution, findings), Rc::new(resolution))
            });
        entry.clone()
    };
    let (plan, bare) = resolve(attachments.of_gateway(gateway), None);
    let inherited: Vec<_> =
        topology.listeners.iter().map(|listener| attachments.of_listener(gateway, *listener)).collect();
    let listeners: Vec<_> = inherited.iter().map(|policies| resolve(policies.clone(), None)).collect();
    let paths: Vec<_> = topology
        .paths
        .iter()
        .map(|path| resolve([&inherited[path.listener][..], &attachments.of_path(path)].concat(), Some(path)))
        .collect();

    let cut_of = |path: &Path<'_>| cuts.get(&path.object.key.namespace).copied();
    let mut cors = Interner::default();
    let rule_of = |(path, (plan, _)): (&Path<'_>, &Resolved<'_>)| match cut_of(path) {
        None => rule(path, *plan, &mut cors),
        Some(_) => Rule { plan: Some(planner.over_budget()), ..rule(path, None, &mut cors) },
    };
    let mut rules: Vec<_> = topology.paths.iter().zip(&paths).map(rule_of).collect();
    mark_namesakes(topology, &mut rules, findings);
    let mut distinct_rules = Interner::default();
    let indexes = topology.paths.iter().zip(rules).map(|(path, rule)| {
        if cut_of(path) == Some(Cut::Routes) { LEFT_OUT } else { distinct_rules.add(rule) }
    });
    let paths: Vec<_> = indexes.zip(paths).map(|(index, (_, resolution))| (index, resolution)).collect();
    let is_complete = paths.iter().all(|(index, _)| *index != LEFT_OUT);

    let mut config = Config {
        version: VERSION,
        gateway: gateway.key.path(),
        salt: salt(gateway),
        unknown_routes: if is_complete { topology.spec.unknown_routes } else { UnknownRoutes::Deny },
        ignore_route_names: topology.spec.ignore_route_names,
        trusted_hops: topology.spec.trusted_hops,
        trusted_certificate_headers: topology.spec.trusted_certificate_headers.clone(),
        plan,
        tables: topology
            .tables
            .iter()
            .map(|table| route_table(topology, table, &listeners, &paths))
            .collect(),
        rules: distinct_rules.into_table(),
        cors: cors.into_table(),
        ..Config::default()
    };
    let key_owners = planner.finish(&mut config);
    attach_tenants(&mut config, context, topology);
    if let Some(address) = &context.options.hub {
        attach_hub(&mut config, address, topology.spec.hub_token_in_environment);
    }
    Draft {
        config,
        paths,
        listeners: listeners.into_iter().map(|(_, resolution)| resolution).collect(),
        bare,
        key_owners,
    }
}

/// Limits need them too, to keep one tenant's counters from pushing out another's.
fn attach_tenants(config: &mut Config, context: &Context<'_>, topology: &Topology<'_>) {
    let mut tenants = context
        .tenants
        .table(&topology.listeners.iter().map(|listener| listener.spec.hostname.as_str()).collect());
    let routed: BTreeSet<&str> = config.rules.iter().map(Rule::namespace).collect();
    for tenant in tenants
        .iter_mut()
        .filter(|tenant| !tenant.namespaces.iter().any(|name| routed.contains(name.as_str())))
    {
        tenant.rates.clear();
    }
    let is_needed = !config.isolation.is_empty() || !config.limits.is_empty();
    tenants.retain(|tenant| is_needed || !tenant.hostnames.is_empty() || !tenant.rates.is_empty());
    config.tenants = tenants;
    if config.identifies_by_pod() && !context.options.hub_has_pods {
        config.pods = Some(PodTable::of(context.snapshot).whole());
    }
}

fn attach_hub(config: &mut Config, address: &hub::Address, token_in_environment: bool) {
    let needs_token = !address.token_in_environment && !token_in_environment;
    let hub = config::Hub {
        cluster: address.cluster.clone(),
        authority: address.authority.clone(),
        token: needs_token.then(|| address.credentials.token(Some(&config.gateway))),
        public_key: address.credentials.public_key(),
        revision: String::new(),
        confidential: address.confidential && config.outside_checks().next().is_some(),
    };
    let revision = crate::hex(&Sha256::digest(serde_json::to_vec(&(&config, &hub)).unwrap_or_default())[..8]);
    config.hub = Some(config::Hub { revision, ..hub });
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
        order: entries
            .iter()
            .map(|entry| (paths[entry.path].0, entry.position as Index))
            .filter(|(rule, _)| *rule != LEFT_OUT)
            .collect(),
    });
    RouteTable {
        port: table.proxy_port,
        sni: tls.map(|listener| listener.hostname.clone()),
        unverified_clients: tls
            .and_then(|listener| topology.spec.client_validation(listener))
            .is_some_and(|it| it.admits_unverified()),
        listeners: table.listeners.iter().map(listener).collect(),
        hosts: hosts.filter(|host| !host.order.is_empty()).collect(),
    }
}
