//! Each Tenant's members, and who may call whom.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use postern_compiler::CompiledGateway;
use postern_compiler::tenants::{ResolvedTenant, Tenants};
use postern_shared::config::{Config, PolicyRef, Rule};
use serde::Serialize;

/// As JSON, this is a public format.
#[derive(Serialize)]
pub struct TenantReport {
    pub tenants: Vec<Entry>,
    pub calls: BTreeSet<Call>,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub namespaces: Vec<String>,
    pub hostnames: Vec<String>,
    pub rates: Vec<String>,
}

/// Whoever is in no row is refused.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Call {
    pub to: String,
    /// Absent: wherever there is isolation.
    pub gateway: Option<String>,
    pub from: String,
    pub because: String,
}

impl TenantReport {
    pub fn new(tenants: &Tenants<'_>, gateways: &[&CompiledGateway<'_>]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let entry = |tenancy: &ResolvedTenant<'_>| Entry {
            name: tenancy.object.key.name.clone(),
            namespaces: owned(&tenancy.members),
            hostnames: owned(&tenancy.hostnames),
            rates: tenancy.spec.rates.iter().map(ToString::to_string).collect(),
        };
        let mut calls = BTreeSet::new();
        for tenancy in tenants.all() {
            let to = &tenancy.object.key.name;
            let allowed =
                tenancy.spec.allow_from.iter().filter(|name| *name != to && tenants.get(name).is_some());
            let callers = allowed.map(|name| (name, "allowFrom")).chain([(to, "same tenant")]);
            calls.extend(callers.map(|(from, because)| Call {
                to: to.clone(),
                gateway: None,
                from: from.clone(),
                because: because.to_owned(),
            }));
        }
        for gateway in gateways.iter() {
            calls.extend(exceptions(tenants, &gateway.config));
        }
        Self { tenants: tenants.all().map(entry).collect(), calls }
    }
}

/// Those whom a Gateway's policies let past isolation, or that meet none.
fn exceptions(tenants: &Tenants<'_>, config: &Config) -> Vec<Call> {
    let mut by_tenant: BTreeMap<String, Vec<&Rule>> = BTreeMap::new();
    for rule in &config.rules {
        let tenant = tenants.of_namespace(rule.namespace()).map(|tenancy| tenancy.object.key.name.clone());
        by_tenant
            .entry(tenant.unwrap_or_else(|| format!("namespace {}", rule.namespace())))
            .or_default()
            .push(rule);
    }
    let mut calls = Vec::new();
    for (to, rules) in by_tenant {
        let mut counts: BTreeMap<(String, String), usize> = BTreeMap::new();
        for exception in rules.iter().flat_map(|rule| admitted(config, rule)) {
            *counts.entry(exception).or_default() += 1;
        }
        calls.extend(counts.into_iter().map(|((from, because), count)| {
            let extent = if count < rules.len() {
                format!(", on {count} of {} rules", rules.len())
            } else {
                String::new()
            };
            Call { to: to.clone(), gateway: Some(config.gateway.clone()), from, because: because + &extent }
        }));
    }
    calls
}

/// Each caller, with the reason.
fn admitted(config: &Config, rule: &Rule) -> BTreeSet<(String, String)> {
    let checks = rule.plan.map(|plan| &config.plans[plan as usize].enforce);
    let Some(PolicyRef(policy, check)) = checks.and_then(|checks| checks.isolation.first()) else {
        let is_open = checks.is_none_or(|checks| checks.closed_by.is_none());
        return is_open.then(|| ("anyone".to_owned(), "no IsolationPolicy".to_owned())).into_iter().collect();
    };
    let (policy, check) = (&config.policies[*policy as usize], &config.isolation[*check as usize]);
    let namespaces = check.allow.namespaces.iter().map(|name| format!("namespace {name}"));
    let allowed = check.allow.tenants.iter().chain(&check.allow.cidrs).cloned().chain(namespaces);
    let because =
        format!("`allow` with {policy}{}", if check.allow.when.is_empty() { "" } else { ", under a `when`" });
    let ungated = (check.gate != Default::default())
        .then(|| ("anyone".to_owned(), format!("{policy} does not apply to every request")));
    allowed.map(|from| (from, because.clone())).chain(ungated).collect()
}

fn table<const N: usize>(
    out: &mut fmt::Formatter<'_>,
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let non_empty = rows.map(|row| row.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }));
    let rows: Vec<_> = [head.map(str::to_owned)].into_iter().chain(non_empty).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())
    })
}

impl fmt::Display for TenantReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenants = self.tenants.iter().map(|tenant| {
            [
                tenant.name.clone(),
                tenant.namespaces.join(","),
                tenant.hostnames.join(","),
                tenant.rates.join(", "),
            ]
        });
        table(out, ["TENANT", "NAMESPACES", "HOSTNAMES", "SHARE"], tenants)?;
        writeln!(out)?;
        let calls = self.calls.iter().map(|call| {
            [
                call.from.clone(),
                call.to.clone(),
                call.gateway.clone().unwrap_or_else(|| "any".to_owned()),
                call.because.clone(),
            ]
        });
        table(out, ["CALLER", "MAY CALL", "GATEWAY", "BECAUSE"], calls)
    }
}
