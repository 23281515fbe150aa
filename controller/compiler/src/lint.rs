//! What `postern check` warns of: policies that are valid, and are unlikely to do what their author meant.
//! It changes no verdict, and the controller does not spend time on it.

mod absent;
mod addresses;
mod bodies;
mod keys;
mod promotion;
mod ways_round;

use std::collections::HashSet;
use std::rc::Rc;

use postern_api::Field;
use postern_shared::expr::{Condition, Outline, Scope};

pub use ways_round::ways_round;

use crate::api_keys::{Key, Search, Secrets};
use crate::budget::stored_size;
use crate::findings::Findings;
use crate::merge::{Merged, Resolution};
use crate::model::Object;
use crate::model::policy::{AuthMethod, Content, Rule};
use crate::snapshot::Snapshot;
use crate::{Compilation, Options};

/// They are in the order of their digests, so these are a fair sample of a larger set.
const MAX_KEYS_LINTED: usize = 100_000;

pub fn lint<'s>(snapshot: &'s Snapshot, compilation: &Compilation<'s>, options: &Options) -> Findings<'s> {
    let mut findings = Findings::default();
    for (object, policy) in snapshot.policies() {
        addresses::check(object, policy, &mut findings);
        if !options.holds_headers {
            bodies::check(object, policy, &mut findings);
        }
    }
    ways_round::check(compilation, &mut findings);
    let secrets = Secrets::new(
        snapshot,
        &compilation.tenants,
        &Options { hub: None, ..options.clone() },
        &mut Findings::default(),
    );
    let mut seen = HashSet::new();
    for (_, resolution) in compilation.gateways.values().flat_map(|gateway| &gateway.paths) {
        let is_closed = resolution
            .policies
            .iter()
            .any(|merged| compilation.findings.is_closing(&merged.attached.object.key));
        if is_closed || !seen.insert(Rc::as_ptr(resolution)) {
            continue;
        }
        promotion::check(resolution, &mut findings);
        for dry_run in [false, true] {
            let Some(path) = Path::new(resolution, dry_run, &secrets, compilation) else { continue };
            absent::check(&path, &mut findings);
            keys::check(&path, &mut findings);
        }
    }
    findings
}

/// Warns of each config that a cluster would not take whole.
pub fn over_budget<'s>(compilation: &Compilation<'s>, budget_kib: usize) -> Findings<'s> {
    let mut findings = Findings::default();
    for gateway in
        compilation.gateways.values().filter(|gateway| gateway.size > budget_kib.saturating_mul(1024))
    {
        let keys: usize = gateway.config.api_keys.iter().map(|set| set.digests.len()).sum();
        if gateway.size - stored_size(&gateway.config.api_keys) <= budget_kib.saturating_mul(1024) {
            let message = format!(
                "with its {keys} API keys the config is past a cluster's size budget of {budget_kib} KiB, so there the hub must serve them"
            );
            findings.add(gateway.topology.gateway, Field::of("metadata.name").note(message));
            continue;
        }
        let message = format!(
            "the config takes {} KiB, with {keys} API keys, and a cluster's size budget is {budget_kib} KiB; there the heaviest namespaces' routes would answer 503",
            gateway.size.div_ceil(1024)
        );
        let hint =
            "read fewer of the keys' labels and annotations, or spread the routes over several Gateways";
        findings.add(gateway.topology.gateway, Field::of("metadata.name").warning(message).hint(hint));
    }
    findings
}

/// The policies of one mode that are in force on a path.
struct Path<'a, 's> {
    policies: Vec<&'a Merged<'s>>,
    /// Those that say who the caller is. A dry run with no auth of its own has the enforced ones.
    auth: Vec<&'a Merged<'s>>,
    key_rules: Vec<KeyRule<'s>>,
}

/// An `apiKey` rule, and the keys that it accepts.
struct KeyRule<'s> {
    rule: &'s Rule,
    keys: Vec<Key<'s>>,
}

impl<'a, 's> Path<'a, 's> {
    /// `None` if there is nothing to warn of, since there is no policy or a broken one.
    fn new(
        resolution: &'a Resolution<'s>,
        dry_run: bool,
        secrets: &Secrets<'s>,
        compilation: &Compilation<'s>,
    ) -> Option<Self> {
        let of_mode = |dry_run| {
            resolution
                .policies
                .iter()
                .filter(move |merged| merged.attached.policy.dry_run == dry_run && !merged.kept.is_empty())
        };
        let policies: Vec<_> = of_mode(dry_run).collect();
        if policies.is_empty() || rules(&policies).any(|rule| rule.content == Content::Broken) {
            return None;
        }
        let authenticates = |rule: &Rule| matches!(rule.content, Content::Authentication(..));
        let auth = of_mode(dry_run && rules(&policies).any(authenticates));
        let auth: Vec<_> =
            auth.filter(|merged| merged.attached.object.key.kind.merges_as() == "AuthPolicy").collect();
        let mut key_rules = Vec::new();
        for merged in &auth {
            for rule in &merged.kept {
                if let Some(query) = rule.auth_method().and_then(AuthMethod::key_secrets) {
                    let search = Search::new(&compilation.tenants, merged.attached.object, query);
                    let keys = secrets.selected(&search).unwrap_or_default().iter().take(MAX_KEYS_LINTED);
                    key_rules.push(KeyRule { rule, keys: keys.copied().collect() });
                }
            }
        }
        Some(Self { policies, auth, key_rules })
    }

    /// Outlines the conditions, and the named patterns that they refer to.
    fn outline(&self, conditions: &[Condition], scope: Scope) -> Outline {
        let (mut outline, mut names) = (Outline::default(), HashSet::new());
        let mut left: Vec<&Condition> = conditions.iter().collect();
        while let Some(condition) = left.pop() {
            match condition {
                Condition::All(members) | Condition::Any(members) => left.extend(members),
                Condition::Named(name) if names.insert(name) => {
                    for rule in rules(&self.policies).filter(|rule| rule.name == *name) {
                        if let Content::Pattern(pattern) = &rule.content {
                            left.extend(&pattern.all);
                        }
                    }
                }
                plain => outline.add_condition(plain, scope),
            }
        }
        outline
    }
}

fn rules<'a, 's>(policies: &'a [&'a Merged<'s>]) -> impl Iterator<Item = &'s Rule> + 'a {
    policies.iter().flat_map(|merged| merged.kept.iter().copied())
}

fn scope_of(policy: &Object) -> Scope {
    if policy.key.kind.is_limit() { Scope::Limit } else { Scope::Auth }
}

/// A rule's `when`.
fn when(rule: &Rule) -> &[Condition] {
    match &rule.content {
        Content::Authentication(rule) => &rule.when,
        Content::Authorization(rule, _) => &rule.when,
        Content::Metadata(call) | Content::Callback(call) => &call.when,
        Content::Header(export) | Content::Filter(export) => &export.when,
        Content::SecretHeader(header) => &header.when,
        Content::Limit(limit, _) => &limit.when,
        Content::Broken
        | Content::Pattern(_)
        | Content::Unauthenticated(_)
        | Content::Unauthorized(_)
        | Content::Subject(_)
        | Content::ProtectedResource(_)
        | Content::Identify(_)
        | Content::Allow(_) => &[],
    }
}

/// Every condition of a rule.
fn conditions(rule: &Rule) -> impl Iterator<Item = &Condition> {
    let required = match &rule.content {
        Content::Authorization(rule, _) => rule.require.as_slice(),
        Content::Pattern(pattern) => &pattern.all,
        _ => &[],
    };
    when(rule).iter().chain(required)
}
