//! Replaces what a condition refers to by what that means on one path.

use std::collections::HashMap;

use postern_shared::expr::Condition;

use crate::compile::merge::Merged;

/// The named patterns that survived merging.
pub(super) struct Patterns<'s>(pub(super) HashMap<&'s str, &'s Vec<Condition>>);

pub(super) fn never() -> Condition {
    Condition::Any(Vec::new())
}

impl Patterns<'_> {
    pub(super) fn expand(&self, conditions: &[Condition], owner: &Merged<'_>) -> Vec<Condition> {
        let expand = |condition: &Condition| match condition {
            Condition::Named(name) => self
                .0
                .get(name.as_str())
                .map_or_else(|| condition.clone(), |all| Condition::All((*all).clone())),
            Condition::Selected(at) => owner.selected[*at].clone().unwrap_or_else(never),
            Condition::All(members) => Condition::All(self.expand(members, owner)),
            Condition::Any(members) => Condition::Any(self.expand(members, owner)),
            plain => plain.clone(),
        };
        conditions.iter().map(expand).collect()
    }
}
