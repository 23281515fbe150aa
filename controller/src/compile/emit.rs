//! Writes one Gateway's config.

mod routes;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{self, Config, Index, Rule, UnknownRoutes, VERSION};
use sha2::{Digest, Sha256};

use super::backends::ForeignBackends;
use super::budget::{self, Cut, Cuts};
use super::findings::{Findings, some_of};
use super::interner::Interner;
use super::merge::{self, Resolution};
use super::plan::Planner;
use super::topology::{Path, Topology};
use super::{CompiledGateway, Context, services, surroundings, trespass};
use crate::api::{Field, Object};
use crate::hub;
use crate::pods::PodTable;
use routes::{route_table, rule, warn_of_namesakes};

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
    let foreign = ForeignBackends::find(context, &topology, findings);
    loop {
        let Draft { config, paths, listeners, bare, key_owners } =
            draft(context, &topology, &foreign, &cuts, findings);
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
            foreign_backends: foreign.messages,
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
    foreign: &ForeignBackends<'s>,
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
        None => rule(context.snapshot, path, *plan, foreign, &mut cors),
        Some(_) => Rule {
            plan: Some(planner.over_budget()),
            ..rule(context.snapshot, path, None, foreign, &mut cors)
        },
    };
    let rules: Vec<_> = topology.paths.iter().zip(&paths).map(rule_of).collect();
    warn_of_namesakes(topology, &rules, findings);
    let other_filters = surroundings::other_filters(context, topology, &rules, findings);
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
        proxy_protocol: topology.spec.proxy_protocol,
        neighbours: topology.neighbours.clone(),
        virtual_services: surroundings::virtual_services(context, topology, foreign, cuts),
        other_filters,
        plan,
        tables: topology.all_tables().map(|table| route_table(topology, table, &listeners, &paths)).collect(),
        rules: distinct_rules.into_table(),
        cors: cors.into_table(),
        ..Config::default()
    };
    surroundings::drop_idle_filters(&mut config);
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

/// Every Gateway has them all, since a route on any can lead into a tenant's backend.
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
