//! Replaces what a condition refers to by what that means on one path.

use std::collections::HashMap;

use postern_shared::expr::Condition;

use crate::merge::Merged;
use crate::model::policy::weight::Weight;
use crate::model::policy::{Content, NamedPattern, Rule};

/// The named patterns that survived merging.
pub(super) struct Patterns<'s>(HashMap<&'s str, Definition<'s>>);

#[derive(Clone, Copy)]
pub(super) struct Definition<'s> {
    /// Its policy's position on the path.
    pub(super) owner: usize,
    pub(super) rule: &'s Rule,
    pub(super) pattern: &'s NamedPattern,
}

pub(super) fn never() -> Condition {
    Condition::Any(Vec::new())
}

impl<'s> Patterns<'s> {
    pub(super) fn new(policies: &[&Merged<'s>]) -> Self {
        let mut patterns = HashMap::new();
        for (owner, merged) in policies.iter().enumerate() {
            for rule in &merged.kept {
                if let Content::Pattern(pattern) = &rule.content {
                    patterns.insert(rule.name.as_str(), Definition { owner, rule, pattern });
                }
            }
        }
        Self(patterns)
    }

    pub(super) fn get(&self, name: &str) -> Option<Definition<'s>> {
        self.0.get(name).copied()
    }

    /// What a policy's rules would take once they were expanded. Nothing is copied to find out.
    pub(super) fn expanded_bytes(&self, merged: &Merged<'_>) -> usize {
        let weights = weights(merged);
        let referred = self.referred_to(merged).map(|definition| definition.rule.weight.bytes);
        weights.map(|weight| weight.bytes).chain(referred).fold(0, usize::saturating_add)
    }

    /// Once for each reference.
    pub(super) fn referred_to(&self, merged: &Merged<'_>) -> impl Iterator<Item = Definition<'s>> {
        weights(merged).flat_map(|weight| &weight.references).filter_map(|name| self.get(name))
    }

    pub(super) fn expand(&self, conditions: &[Condition], owner: &Merged<'_>) -> Vec<Condition> {
        let expand = |condition: &Condition| match condition {
            Condition::Named(name) => self
                .get(name)
                .map_or_else(|| condition.clone(), |found| Condition::All(found.pattern.all.clone())),
            Condition::Selected(position) => owner.selected[*position].clone().unwrap_or_else(never),
            Condition::All(members) => Condition::All(self.expand(members, owner)),
            Condition::Any(members) => Condition::Any(self.expand(members, owner)),
            plain => plain.clone(),
        };
        conditions.iter().map(expand).collect()
    }
}

fn weights<'a>(merged: &'a Merged<'_>) -> impl Iterator<Item = &'a Weight> {
    let rules = merged.kept.iter().filter(|rule| rule.acts()).map(|rule| &rule.weight);
    rules.chain([&merged.attached.policy.gate_weight])
}
