//! Keeps a Gateway's config within the size that the API server stores, at the expense of whoever fills it.

use std::collections::{BTreeMap, BTreeSet};

use postern_shared::config::{ApiKeySet, Config, Index, KeyTable, PolicyRef};
use serde::Serialize;

use crate::api_keys::{Placement, PlannedKeys};

/// What is left out for a namespace that is past its share. Either way its routes answer 503.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// Its policies and API keys.
    Policies,
    /// Its routes as well, which the filter then refuses as unknown.
    Routes,
}

pub(crate) type OverBudget = BTreeMap<String, Dropped>;

/// As the API server stores it: Go writes `<`, `>` and `&` as six bytes each.
pub(crate) fn stored_size(value: &impl Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len() + 5 * json.iter().filter(|byte| b"<>&".contains(byte)).count()
}

/// What has been done so far to make a config fit.
#[derive(Default)]
pub(super) struct Cuts<'s> {
    pub(super) namespaces: OverBudget,
    pub(super) keys: Placement<'s>,
    /// Keys' names are left out where only the log would read them.
    pub(super) drops_key_names: bool,
}

/// Cuts the heaviest namespaces until `excess` bytes are saved, so a light one is never cut for a heavy
/// one's sake. If its API keys are enough for that, only they give way. False if nothing is left to cut.
pub(super) fn drop_more<'s>(
    (config, key_sets): (&Config, &[PlannedKeys<'s>]),
    budget: usize,
    mut excess: usize,
    hub_has_keys: bool,
    Cuts { namespaces: over_budget_namespaces, keys, drops_key_names }: &mut Cuts<'s>,
) -> bool {
    let home = namespace_of(&config.gateway);
    let mut weights: Vec<_> = weights(config, key_sets)
        .into_iter()
        .filter(|(name, _)| over_budget_namespaces.get(*name) != Some(&Dropped::Routes))
        .collect();
    // Cutting the Gateway's own namespace can close every route, so that comes last, unless nothing else could help.
    weights.sort_by_key(|(name, weight)| {
        (*name == home && weight.total() <= budget, std::cmp::Reverse(weight.total()))
    });
    // Moving keys to the hub refuses nobody, so it comes before any cut.
    let by_keys = weights.iter().max_by_key(|(_, weight)| weight.keys).filter(|(_, weight)| weight.keys > 0);
    if let Some((name, _)) = by_keys.filter(|(_, weight)| weight.keys >= excess.min(budget / 16))
        && hub_has_keys
        && keys.move_to_hub(key_sets, config, name)
    {
        return true;
    }
    // Neither does a log with no subjects. Usage is billed by them, so there they stay.
    if !hub_has_keys && !config.reporting.usage && !config.api_keys.is_empty() && !*drops_key_names {
        *drops_key_names = true;
        return true;
    }
    let heaviest = weights.iter().max_by_key(|(_, weight)| weight.total());
    if let Some((name, weight)) = heaviest.filter(|(_, weight)| 2 * weight.keys > weight.total()) {
        let own = weight.total();
        // The next heaviest gives way too, if this one would otherwise end up the lighter.
        let next = weights.iter().filter(|(other, _)| other != name).map(|(_, weight)| weight.total()).max();
        let step = (own - next.unwrap_or(0).max(budget / 2).min(own)).max(own / 4).min(excess);
        if keys.leave_out(key_sets, config, name, step, row_bytes) {
            return true;
        }
    }
    for (name, weight) in &weights {
        let is_mostly_routes = weight.routes > weight.policies || over_budget_namespaces.contains_key(*name);
        over_budget_namespaces
            .insert((*name).to_owned(), if is_mostly_routes { Dropped::Routes } else { Dropped::Policies });
        // Its routes may still outweigh the next namespace, so weigh again before going on.
        if !is_mostly_routes || weight.total() >= excess {
            break;
        }
        excess -= weight.total();
    }
    !weights.is_empty()
}

#[derive(Default)]
struct Weight {
    routes: usize,
    policies: usize,
    /// The part of `policies` that is API keys.
    keys: usize,
}

impl Weight {
    fn total(&self) -> usize {
        self.routes + self.policies
    }
}

fn namespace_of(path: &str) -> &str {
    path.split_once('/').map_or(path, |(namespace, _)| namespace)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Table {
    Auth,
    Isolation,
    Limits,
    SigningKeys,
    ApiKeys,
}

/// What one key adds to its set.
fn row_bytes(set: &ApiKeySet, row: usize) -> usize {
    let fields: usize = set.fields.iter().map(|(_, values)| stored_size(&values[row]) + 1).sum();
    let expiry = set.expiries.binary_search_by_key(&row, |(row, _)| *row as usize);
    let expiry = expiry.map_or(0, |position| stored_size(&set.expiries[position]) + 1);
    stored_size(&set.digests[row]) + 1 + fields + expiry
}

fn weights<'c>(config: &'c Config, key_sets: &[PlannedKeys<'c>]) -> BTreeMap<&'c str, Weight> {
    let mut weights: BTreeMap<&str, Weight> = BTreeMap::new();
    let (mut counted_plans, mut counted_cors) = (BTreeSet::new(), BTreeSet::new());
    for rule in &config.rules {
        let weight = weights.entry(rule.namespace()).or_default();
        weight.routes += stored_size(rule);
        weight.policies += rule
            .plan
            .filter(|plan| counted_plans.insert(*plan))
            .map_or(0, |plan| stored_size(&config.plans[plan as usize]));
        weight.policies += rule
            .cors
            .filter(|cors| counted_cors.insert(*cors))
            .map_or(0, |cors| stored_size(&config.cors[cors as usize]));
    }
    for host in config.tables.iter().flat_map(|table| &table.hosts) {
        let entries = || host.order.iter().chain(host.groups.iter().flat_map(|group| &group.order).flatten());
        let share = stored_size(host).div_ceil(entries().count().max(1));
        for (rule, _) in entries() {
            weights.entry(config.rules[*rule as usize].namespace()).or_default().routes += share;
        }
    }
    for service in &config.virtual_services {
        weights.entry(namespace_of(&service.name)).or_default().routes += stored_size(service);
    }
    for policy in &config.policies {
        weights.entry(namespace_of(policy)).or_default().policies += stored_size(policy);
    }
    for ((table, index), users) in users(config) {
        let position = index as usize;
        let size = match table {
            Table::Auth => {
                let programs: Vec<_> = config.auth[position]
                    .authorization
                    .iter()
                    .flat_map(|rule| &rule.precomputed)
                    .map(|precomputed| &precomputed.program)
                    .collect();
                let verdicts = config
                    .api_keys
                    .iter()
                    .filter(|_| !programs.is_empty())
                    .flat_map(|set| &set.verdicts)
                    .filter(|(name, _)| programs.contains(&name));
                stored_size(&config.auth[position]) + verdicts.map(stored_size).sum::<usize>()
            }
            Table::Isolation => stored_size(&config.isolation[position]),
            Table::Limits => stored_size(&config.limits[position]),
            Table::SigningKeys => stored_size(&config.signing_keys[position]),
            Table::ApiKeys => {
                let (set, planned) = (&config.api_keys[position], &key_sets[position]);
                let mut rest = stored_size(set);
                for (row, key) in planned.keys.iter().flatten().enumerate() {
                    let (bytes, payers) =
                        (row_bytes(set, row), planned.payers(key.source, namespace_of(&config.gateway)));
                    rest = rest.saturating_sub(bytes);
                    for payer in &payers {
                        let weight = weights.entry(payer).or_default();
                        weight.policies += bytes.div_ceil(payers.len());
                        weight.keys += bytes.div_ceil(payers.len());
                    }
                }
                rest.saturating_sub(stored_size(&set.verdicts))
            }
        };
        for user in users.iter() {
            weights.entry(user).or_default().policies += size.div_ceil(users.len());
        }
    }
    weights
}

/// The namespaces whose policies use each shared entry.
fn users(config: &Config) -> BTreeMap<(Table, Index), BTreeSet<&str>> {
    let mut users: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for checks in config.plans.iter().flat_map(|plan| [&plan.enforce, &plan.dry_run]) {
        for (table, layers) in [
            (Table::Auth, &checks.auth),
            (Table::Isolation, &checks.isolation),
            (Table::Limits, &checks.limits),
        ] {
            for PolicyRef(policy, layer) in layers {
                let rules = (table == Table::Auth)
                    .then(|| &config.auth[*layer as usize].authentication)
                    .into_iter()
                    .flatten();
                let key_sets = rules.filter_map(|rule| rule.method.key_table()).map(|keys| match keys {
                    KeyTable::ApiKeys(index) => (Table::ApiKeys, index),
                    KeyTable::SigningKeys(index) => (Table::SigningKeys, index),
                });
                for entry in key_sets.chain([(table, *layer)]) {
                    users.entry(entry).or_default().insert(namespace_of(&config.policies[*policy as usize]));
                }
            }
        }
    }
    users
}
