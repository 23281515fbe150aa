//! What a policy must meet before it enters a config. Each is judged apart from the others, so one that
//! fails closes only the routes where it is in force, and the Gateway's config always loads.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};

use postern_api::{Field, Problem};
use postern_filter::engine::Engine;
use postern_shared::config::{
    ApiKeySet, AuthLayer, Config, IsolationCheck, LimitLayer, SigningKeySet, VERSION,
};

use super::conditions::Patterns;
use super::undefined_pattern;
use crate::api_keys::Search;
use crate::context::Context;
use crate::merge::Merged;
use crate::model::Object;
use crate::model::policy::weight::MAX_POLICY_BYTES;
use crate::model::policy::{AuthMethod, X509};

/// For all that one namespace's policies add to a Gateway's config, once it is loaded.
const MAX_NAMESPACE_BYTES: usize = 16 << 20;

/// Why a path is closed, and whose fault that is.
pub(super) struct Closure<'s> {
    pub(super) policy: &'s Object,
    /// Absent if the policy's status has it already.
    pub(super) problem: Option<Problem>,
}

impl<'s> Closure<'s> {
    fn new(culprit: &Merged<'s>, problem: Problem) -> Self {
        Self { policy: culprit.attached.object, problem: Some(problem) }
    }
}

/// Checks the policy at `position` before anything of it is expanded. Where two policies make a fault
/// together it is the more specific one's, since the other works on every other route.
pub(super) fn check_patterns<'s>(
    policies: &[&Merged<'s>],
    position: usize,
    patterns: &Patterns<'s>,
) -> Result<(), Closure<'s>> {
    let (merged, policy) = (policies[position], policies[position].attached.policy);
    if let Some((name, field)) =
        policy.inherited_patterns.iter().find(|(name, _)| patterns.get(name).is_none())
    {
        return Err(Closure::new(merged, undefined_pattern(name, field)));
    }
    for name in &policy.gate_weight.references {
        let Some(found) = patterns.get(name) else { continue };
        let Some(fault) = &found.pattern.fault_in_gate else { continue };
        let field = if found.owner > position { &found.rule.field } else { &policy.gate_field };
        let problem = field.invalid(format!("a top-level `when` uses the pattern `{name}`, but {fault}"));
        let culprit = policies[found.owner.max(position)];
        return Err(Closure::new(culprit, problem.hint("test the identity in an authorization rule")));
    }
    if patterns.expanded_bytes(merged) > MAX_POLICY_BYTES {
        let lowest = patterns.referred_to(merged).map(|found| found.owner).fold(position, usize::max);
        let message = format!(
            "with each `patternRef` replaced by its pattern, the rules take over {} MiB",
            MAX_POLICY_BYTES >> 20
        );
        let problem = Field::of("spec").invalid(message).hint("refer to a large pattern only once");
        return Err(Closure::new(policies[lowest], problem));
    }
    Ok(())
}

/// What the CAs of a policy's `x509` rules take, since each rule has its own copy.
pub(super) fn authority_bytes<'s>(context: &Context<'s>, merged: &Merged<'s>) -> Result<usize, Closure<'s>> {
    let mut bytes = 0;
    for rule in &merged.kept {
        if let Some(AuthMethod::X509(X509 { authorities: query, .. })) = rule.auth_method() {
            let search = Search::new(&context.tenants, merged.attached.object, query);
            bytes += context
                .secrets
                .authorities(&search)
                .iter()
                .map(|authority| authority.der.len())
                .sum::<usize>();
        }
        if bytes > MAX_POLICY_BYTES {
            let message = format!("the CAs that the policy selects take over {} MiB", MAX_POLICY_BYTES >> 20);
            return Err(Closure::new(merged, rule.field.invalid(message).hint("narrow the selectors")));
        }
    }
    Ok(bytes)
}

/// An entry of one of the config's tables of rules.
pub(super) trait Layer: Hash {
    /// A config that has this and nothing else.
    fn alone(&self) -> Config;
}

impl Layer for AuthLayer {
    fn alone(&self) -> Config {
        let mut layer = self.clone();
        for rule in &mut layer.authentication {
            if let Some(keys) = rule.method.key_index_mut() {
                *keys = 0;
            }
        }
        Config {
            auth: vec![layer],
            api_keys: vec![ApiKeySet::default()],
            signing_keys: vec![SigningKeySet::default()],
            ..Config::default()
        }
    }
}

impl Layer for LimitLayer {
    fn alone(&self) -> Config {
        Config { limits: vec![self.clone()], ..Config::default() }
    }
}

impl Layer for IsolationCheck {
    fn alone(&self) -> Config {
        Config { isolation: vec![self.clone()], ..Config::default() }
    }
}

/// The layers that one Gateway's config has taken so far.
#[derive(Default)]
pub(super) struct Admissions<'s> {
    hasher: RandomState,
    admitted: HashSet<u64>,
    bytes_by_namespace: HashMap<&'s str, usize>,
}

impl<'s> Admissions<'s> {
    /// Loads a new layer as the filter will. `payer` is the most specific policy on the path: those above
    /// it are planned first, so whatever is new here is its doing.
    pub(super) fn admit(
        &mut self,
        layer: &impl Layer,
        bytes: usize,
        owner: &'s Object,
        payer: &'s Object,
    ) -> Result<(), Closure<'s>> {
        let digest = self.hasher.hash_one(layer);
        if self.admitted.contains(&digest) {
            return Ok(());
        }
        let namespace = payer.key.namespace.as_str();
        let spent = self.bytes_by_namespace.entry(namespace).or_default();
        if *spent + bytes > MAX_NAMESPACE_BYTES {
            let message = format!(
                "the expressions and compiled regexes of the namespace {namespace} take over {} MiB of a Gateway's memory",
                MAX_NAMESPACE_BYTES >> 20
            );
            let problem =
                Field::of("spec").invalid(message).hint("use fewer or smaller regexes and patterns");
            return Err(Closure { policy: payer, problem: Some(problem) });
        }
        *spent += bytes;
        load(layer).map_err(|reason| Closure {
            policy: owner,
            problem: Some(Field::of("spec").invalid(format!("the filter cannot load it: {reason}"))),
        })?;
        self.admitted.insert(digest);
        Ok(())
    }
}

fn load(layer: &impl Layer) -> Result<(), String> {
    let json = serde_json::to_vec(&Config { version: VERSION, ..layer.alone() })
        .map_err(|error| error.to_string())?;
    Engine::from_json(&json).map(drop).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use postern_shared::config::{Limit, Precondition};
    use postern_shared::expr::Condition;

    use super::*;

    #[test]
    fn a_layer_is_refused_for_whatever_the_filter_would_refuse() {
        let layer = |condition| LimitLayer {
            gate: Precondition { when: vec![condition], ..Precondition::default() },
            limits: vec![Limit::default()],
            ..LimitLayer::default()
        };
        let cel = |text: &str| Condition::Cel(text.to_owned());
        let too_deep = (0..100).fold(cel("true"), |inner, _| Condition::All(vec![inner]));
        assert_eq!(load(&layer(cel("true"))), Ok(()));
        for condition in [cel("request.nothing"), Condition::Named("left".to_owned()), too_deep] {
            assert!(load(&layer(condition.clone())).is_err(), "{condition:?}");
        }
    }
}
