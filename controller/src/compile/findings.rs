//! Collects the problems that compiling finds.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Object, ObjectKey, Problem};

/// A problem that is found on many paths is kept once.
#[derive(Default)]
pub(crate) struct Findings<'s> {
    problems: BTreeMap<&'s ObjectKey, BTreeSet<Problem>>,
    /// The policies for which planning has closed some route.
    closing: BTreeSet<&'s ObjectKey>,
}

impl<'s> Findings<'s> {
    pub(super) fn add(&mut self, object: &'s Object, problem: Problem) {
        self.problems.entry(&object.key).or_default().insert(problem);
    }

    pub(super) fn add_closing(&mut self, policy: &'s Object, problem: Problem) {
        self.add(policy, problem);
        self.closing.insert(&policy.key);
    }

    pub(super) fn is_closing(&self, policy: &ObjectKey) -> bool {
        self.closing.contains(policy)
    }

    pub(crate) fn of(&self, key: &ObjectKey) -> impl Iterator<Item = &Problem> + use<'_> {
        self.problems.get(key).into_iter().flatten()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Problem)> {
        self.problems.iter().flat_map(|(key, problems)| problems.iter().map(|problem| (*key, problem)))
    }
}

/// Names the first few of `items`, so that a message stays short however many there are.
pub(crate) fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let hidden = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if hidden > 0 { format!("{shown} and {hidden} more") } else { shown }
}
