//! Writes one Gateway's config.

mod routes;
mod secrets;
mod virtual_services;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use postern_api::Field;
use postern_shared::config::{self, Config, Index, ProxyKind, Rule, UnknownRoutes, VERSION};
use postern_shared::hub::STATIC_CLUSTER;
use sha2::{Digest, Sha256};

use crate::api_keys::{KeyTable, PlannedKeys};
use crate::backends::ForeignBackends;
use crate::budget::{self, Cuts, Dropped, OverBudget};
use crate::context::Context;
use crate::findings::{Findings, some_of};
use crate::interner::Interner;
use crate::model::Object;
use crate::model::external::Entry;
use crate::options::HubAddress;
use crate::plan::Planner;
use crate::pods::PodTable;
use crate::resolutions::Resolutions;
use crate::topology::{AttachedRule, Topology};
use crate::{services, surroundings, telemetry};
use routes::{route_table, rule, warn_of_namesakes, warn_of_rival_listeners};
use secrets::SecretAccess;

/// Stands for the rule of a path that the config leaves out.
const LEFT_OUT: Index = Index::MAX;

/// The share of the budget past which a Gateway's policies get a warning.
const WARNING_PERCENT: usize = 80;

/// A config, and what is known of it. It borrows nothing, so that it can outlive its snapshot.
#[derive(Clone)]
pub(super) struct Emitted {
    pub(super) config: Arc<Config>,
    /// This has the config's rule for each of the topology's paths.
    pub(super) rules: Vec<Index>,
    pub(super) size: usize,
    pub(super) over_budget_namespaces: OverBudget,
    pub(super) services: Vec<(String, Entry)>,
    pub(super) key_tables: Vec<Arc<KeyTable>>,
}

pub(super) fn gateway<'s>(
    context: &Context<'s>,
    topology: &Topology<'s>,
    resolutions: &Resolutions<'s>,
    foreign: &ForeignBackends<'s>,
    findings: &mut Findings<'s>,
) -> Emitted {
    let mut cuts = Cuts::default();
    let secrets = SecretAccess::of(context, topology, resolutions, findings);
    loop {
        let Draft { config, rules, key_sets } =
            draft(context, topology, resolutions, foreign, &secrets, &cuts, findings);
        let (size, budget) =
            (budget::stored_size(&config), context.options.size_budget.unwrap_or(usize::MAX));
        if size > budget
            && budget::drop_more(
                (&config, &key_sets),
                budget,
                size - budget,
                context.options.hub_has_keys(),
                &mut cuts,
            )
        {
            continue;
        }
        let Cuts { namespaces: over_budget_namespaces, keys, .. } = cuts;
        let sources = (context.snapshot, &context.secrets);
        let key_tables =
            keys.finish(&key_sets, &config, sources, &mut context.key_tables.borrow_mut(), findings);
        // With no figures, so that the statuses that repeat it are not rewritten at every change.
        let warn = |message: &str| {
            Field::default().warning(message).hint("the metric postern_config_bytes has its size")
        };
        if !over_budget_namespaces.is_empty() {
            let message = format!(
                "the config is past its size budget, so the routes and API keys of {} are refused",
                some_of(over_budget_namespaces.keys())
            );
            findings.add(topology.gateway, warn(&message));
        } else if size > budget / 100 * WARNING_PERCENT {
            findings.add(
                topology.gateway,
                warn(&format!("the config has used over {WARNING_PERCENT}% of its size budget")),
            );
        }
        let services = services::of_gateway(
            context,
            &config,
            &secrets.granted,
            resolutions.distinct.iter().map(Rc::as_ref),
            findings,
        );
        return Emitted {
            config: Arc::new(config),
            rules,
            size,
            over_budget_namespaces,
            services,
            key_tables,
        };
    }
}

struct Draft<'s> {
    config: Config,
    rules: Vec<Index>,
    key_sets: Vec<PlannedKeys<'s>>,
}

fn draft<'s>(
    context: &Context<'s>,
    topology: &Topology<'s>,
    resolutions: &Resolutions<'s>,
    foreign: &ForeignBackends<'s>,
    secrets: &SecretAccess<'s>,
    Cuts { namespaces: over_budget_namespaces, keys, drops_key_names }: &Cuts<'s>,
    findings: &mut Findings<'s>,
) -> Draft<'s> {
    let gateway = topology.gateway;
    let (reporting, reported) = telemetry::reporting(context.snapshot, topology, !drops_key_names);
    let mut planner = Planner::new(context, &gateway.key, over_budget_namespaces, keys, &reported);
    let plans: Vec<_> =
        resolutions.distinct.iter().map(|resolution| planner.plan(resolution, findings)).collect();
    let listener_plans: Vec<_> = resolutions.of_listeners.iter().map(|position| plans[*position]).collect();

    let dropped_of =
        |path: &AttachedRule<'_>| over_budget_namespaces.get(&path.object.key.namespace).copied();
    let mut cors = Interner::default();
    let rule_of =
        |(position, (path, resolution)): (usize, (&AttachedRule<'_>, &usize))| match dropped_of(path) {
            None => {
                let closed = secrets.closed.get(&position).map(|policy| planner.closed_by(policy.key.path()));
                rule(context.snapshot, path, closed.or(plans[*resolution]), foreign, &mut cors)
            }
            Some(_) => Rule {
                plan: Some(planner.over_budget()),
                ..rule(context.snapshot, path, None, foreign, &mut cors)
            },
        };
    let rules: Vec<_> = topology.paths.iter().zip(&resolutions.of_paths).enumerate().map(rule_of).collect();
    warn_of_namesakes(topology, &rules, findings);
    let other_filters = surroundings::other_filters(context, topology, &rules, findings);
    let mut distinct_rules = Interner::default();
    let indexes = topology.paths.iter().zip(rules).map(|(path, rule)| {
        if dropped_of(path) == Some(Dropped::Routes) { LEFT_OUT } else { distinct_rules.add(rule) }
    });
    let indexes: Vec<Index> = indexes.collect();
    let is_complete = !indexes.contains(&LEFT_OUT);

    let mut config = Config {
        version: VERSION,
        gateway: gateway.key.path(),
        salt: salt(gateway),
        proxy: topology.proxy,
        unknown_routes: if is_complete { topology.spec.unknown_routes } else { UnknownRoutes::Deny },
        ignore_route_names: topology.spec.ignore_route_names,
        trusted_hops: topology.spec.trusted_hops,
        trusted_certificate_headers: topology.spec.trusted_certificate_headers.clone(),
        proxy_protocol: topology.spec.proxy_protocol,
        holds_headers: context.options.holds_headers,
        neighbours: topology.neighbours.clone(),
        virtual_services: virtual_services::virtual_services(
            context,
            topology,
            foreign,
            over_budget_namespaces,
        ),
        other_filters,
        reporting,
        plan: plans[resolutions.of_gateway],
        tables: topology
            .all_tables()
            .map(|table| route_table(topology, table, &listener_plans, &indexes))
            .collect(),
        rules: distinct_rules.into_table(),
        cors: cors.into_table(),
        ..Config::default()
    };
    surroundings::drop_idle_filters(&mut config);
    let key_sets = planner.finish(&mut config);
    warn_of_rival_listeners(topology, &config, &indexes, findings);
    attach_tenants(&mut config, context, topology);
    if let Some(address) = &context.options.hub {
        attach_hub(&mut config, address, topology.spec.hub_token_in_environment);
    }
    Draft { config, rules: indexes, key_sets }
}

/// Every Gateway has them all, since a route on any can lead into a tenant's backend.
fn attach_tenants(config: &mut Config, context: &Context<'_>, topology: &Topology<'_>) {
    // On a waypoint `Host` leads nowhere, so no tenant's hostname can be taken.
    let listeners = topology.listeners.iter().filter(|_| topology.proxy != ProxyKind::Waypoint);
    let mut tenants =
        context.tenants.table(&listeners.map(|listener| listener.spec.hostname.as_str()).collect());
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

fn attach_hub(config: &mut Config, address: &HubAddress, token_in_environment: bool) {
    let tokens = address.tokens.as_ref().filter(|_| !token_in_environment);
    let (cluster, is_private) = match (config.proxy, &address.mtls_cluster) {
        // Envoy Gateway has no cluster for a Service, so its bootstrap must add one, which is outside any mesh.
        (ProxyKind::EnvoyGateway, _) => {
            (STATIC_CLUSTER, address.confidential && address.cluster == STATIC_CLUSTER)
        }
        (_, Some(cluster)) => (cluster.as_str(), true),
        (_, None) => (address.cluster.as_str(), address.confidential),
    };
    let needs_privacy = config.external_checks().next().is_some() || config.secrets().next().is_some();
    let hub = config::Hub {
        cluster: cluster.to_owned(),
        authority: address.authority.clone(),
        token: tokens.map(|token_of| token_of(&config.gateway)),
        public_key: address.public_key.clone(),
        revision: String::new(),
        confidential: is_private && needs_privacy,
    };
    let revision =
        hex::encode(&Sha256::digest(serde_json::to_vec(&(&config, &hub)).unwrap_or_default())[..8]);
    config.hub = Some(config::Hub { revision, ..hub });
}

/// Differs between Gateways, so that one table of digests serves against no other, and never changes.
fn salt(gateway: &Object) -> String {
    hex::encode(&Sha256::digest(format!("postern {}", gateway.key.path()))[..8])
}
