//! A Gateway's routes, how open each of their rules is, and why.

use postern_api::{ObjectKey, Severity};
use postern_compiler::merge::Merged;
use postern_compiler::model::policy::Content;
use postern_compiler::status::over_budget;
use postern_compiler::topology::AttachedRule;
use postern_compiler::{Compilation, CompiledGateway};
use postern_shared::config::Text;
use postern_tools::coverage::{ProtectionLevel, describe};

pub(crate) struct GatewayMap {
    pub(crate) key: ObjectKey,
    /// `namespace/name`.
    pub(crate) name: String,
    pub(crate) counts_usage: bool,
    pub(crate) listeners: Vec<String>,
    /// Those that need attention come first.
    pub(crate) routes: Vec<RouteEntry>,
}

/// A route under one listener.
pub(crate) struct RouteEntry {
    pub(crate) key: ObjectKey,
    pub(crate) listener: String,
    pub(crate) hostnames: Vec<String>,
    pub(crate) rules: Vec<RuleEntry>,
}

pub(crate) struct RuleEntry {
    pub(crate) name: String,
    pub(crate) matches: Vec<String>,
    pub(crate) level: ProtectionLevel,
    pub(crate) causes: Vec<String>,
    pub(crate) policies: Vec<PolicyEntry>,
    /// A request that is likely to come to it.
    pub(crate) example_url: String,
}

pub(crate) struct PolicyEntry {
    pub(crate) key: ObjectKey,
    pub(crate) rules: Vec<String>,
    pub(crate) is_dry_run: bool,
}

pub(crate) const LEVELS: [ProtectionLevel; 4] = [
    ProtectionLevel::Closed,
    ProtectionLevel::Public,
    ProtectionLevel::Conditional,
    ProtectionLevel::Protected,
];

pub(crate) fn level_name(level: ProtectionLevel) -> &'static str {
    if level == ProtectionLevel::Public { "unprotected" } else { level.name() }
}

impl GatewayMap {
    pub(crate) fn new(gateway: &CompiledGateway<'_>, compilation: &Compilation<'_>) -> Self {
        let topology = &gateway.topology;
        let mut by_route = std::collections::BTreeMap::new();
        for (position, path) in topology.paths.iter().enumerate() {
            let entry = by_route.entry((&path.object.key, path.listener)).or_insert_with(|| RouteEntry {
                key: path.object.key.clone(),
                listener: topology.listeners[path.listener].title(),
                hostnames: path.route.hostnames.iter().filter(|name| *name != "*").cloned().collect(),
                rules: Vec::new(),
            });
            entry.rules.push(rule_entry(gateway, compilation, position));
        }
        let mut routes: Vec<RouteEntry> = by_route.into_values().collect();
        routes.sort_by_key(|route| {
            LEVELS.iter().position(|level| route.rules.iter().any(|rule| rule.level == *level))
        });
        let listeners = topology
            .listeners
            .iter()
            .map(|it| format!("{}: {} {}:{}", it.title(), it.spec.protocol, it.spec.hostname, it.spec.port));
        Self {
            key: topology.gateway.key.clone(),
            name: topology.gateway.key.path(),
            counts_usage: gateway.config.reporting.usage,
            listeners: listeners.collect(),
            routes,
        }
    }
}

fn rule_entry(gateway: &CompiledGateway<'_>, compilation: &Compilation<'_>, position: usize) -> RuleEntry {
    let path = &gateway.topology.paths[position];
    let in_force: Vec<&Merged<'_>> =
        gateway.paths[position].1.policies.iter().filter(|merged| merged.is_in_force()).collect();
    let (level, mut causes) =
        match (gateway.switched_off.get(&position), ProtectionLevel::of_path(gateway, position)) {
            (Some(rival), _) => (ProtectionLevel::Public, vec![format!("{rival} switches Postern off here")]),
            (None, ProtectionLevel::Closed) => {
                (ProtectionLevel::Closed, why_closed(gateway, compilation, position, &in_force))
            }
            (None, ProtectionLevel::Protected) => (ProtectionLevel::Protected, Vec::new()),
            (None, level) => (level, vec![why_open(&in_force)]),
        };
    let route = &path.object.key;
    causes.extend(
        gateway.hostname_conflicts.get(route).into_iter().chain(gateway.foreign_backends.get(route)).cloned(),
    );
    let policy = |merged: &&Merged<'_>| PolicyEntry {
        key: merged.attached.object.key.clone(),
        rules: merged
            .kept
            .iter()
            .filter(|rule| rule.acts() && rule.content != Content::Broken)
            .map(|rule| rule.label())
            .collect(),
        is_dry_run: merged.attached.policy.dry_run,
    };
    RuleEntry {
        name: path.route.section_name(path.index),
        matches: path.rule().matches.iter().map(describe).collect(),
        level,
        causes,
        policies: in_force.iter().map(policy).collect(),
        example_url: example_url(gateway, path),
    }
}

fn why_closed(
    gateway: &CompiledGateway<'_>,
    compilation: &Compilation<'_>,
    position: usize,
    in_force: &[&Merged<'_>],
) -> Vec<String> {
    let (config, topology) = (&gateway.config, &gateway.topology);
    let policies = in_force.iter().map(|merged| merged.attached.object);
    let mut owners =
        policies.clone().chain([topology.paths[position].object]).map(|object| &object.key.namespace);
    if let Some(namespace) = owners.find(|namespace| gateway.over_budget_namespaces.contains_key(*namespace))
    {
        return vec![over_budget(&topology.gateway.key, namespace)];
    }
    let plan = config.rules.get(gateway.paths[position].0 as usize).and_then(|rule| rule.plan);
    let closer = plan
        .and_then(|plan| config.plans[plan as usize].enforce.closed_by)
        .map(|index| &config.policies[index as usize]);
    let problems: Vec<_> = policies
        .filter(|object| Some(&object.key.path()) == closer)
        .flat_map(|object| {
            object
                .problems
                .iter()
                .chain(compilation.findings.of(&object.key))
                .map(move |problem| (object, problem))
        })
        .collect();
    // A route that must not get a policy's secret is closed with only a warning.
    let has_errors = problems.iter().any(|(_, problem)| problem.severity < Severity::Warning);
    let causes = problems.iter().filter(|(_, problem)| !has_errors || problem.severity < Severity::Warning);
    causes
        .map(|(object, problem)| {
            format!("{} cannot be enforced, so every request gets 503: {problem}", object.key)
        })
        .collect()
}

fn why_open(in_force: &[&Merged<'_>]) -> String {
    let guards = || in_force.iter().filter(|merged| !merged.attached.object.key.kind.is_limit());
    let enforced = || guards().filter(|merged| !merged.attached.policy.dry_run);
    for merged in enforced() {
        let mut methods = merged.kept.iter().filter_map(|rule| Some((rule, rule.auth_method()?)));
        if let Some((rule, _)) = methods.find(|(_, method)| method.is_unverified()) {
            return format!(
                "{} of {} lets callers in with no credential",
                rule.label(),
                merged.attached.object.key
            );
        }
    }
    match (
        enforced().find(|merged| !merged.attached.policy.gate.when.is_empty()),
        enforced().next(),
        guards().next(),
    ) {
        (Some(gated), ..) => format!("{} applies only where its `when` holds", gated.attached.object.key),
        (_, Some(policy), _) => format!("{} authenticates nobody", policy.attached.object.key),
        (.., Some(dry_run)) => format!("{} is only a dry run", dry_run.attached.object.key),
        _ => "no AuthPolicy or IsolationPolicy covers it".to_owned(),
    }
}

fn example_url(gateway: &CompiledGateway<'_>, path: &AttachedRule<'_>) -> String {
    let listener = gateway.topology.listeners[path.listener].spec;
    let mut hosts = path
        .route
        .hostnames
        .iter()
        .filter_map(|name| postern_shared::hostname::intersection(&listener.hostname, name));
    let host = hosts
        .next()
        .filter(|host| *host != "*")
        .map_or("localhost".to_owned(), |host| host.replace('*', "www"));
    let target = match path.rule().matches.first().and_then(|stated| stated.path.as_ref()) {
        Some(Text::Exact(path) | Text::Prefix(path) | Text::StartsWith(path)) if !path.is_empty() => path,
        _ => "/",
    };
    let port = if listener.port == if listener.is_tls() { 443 } else { 80 } {
        String::new()
    } else {
        format!(":{}", listener.port)
    };
    format!("{}://{host}{port}{target}", if listener.is_tls() { "https" } else { "http" })
}
