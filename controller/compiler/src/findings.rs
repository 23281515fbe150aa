//! Collects the problems that compiling finds.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{ObjectKey, Problem};

use crate::model::Object;
use crate::snapshot::Snapshot;

/// A problem that is found on many paths is kept once.
#[derive(Default)]
pub struct Findings<'s> {
    problems: BTreeMap<&'s ObjectKey, BTreeSet<Problem>>,
    /// The policies for which planning has closed some route.
    closing: BTreeSet<&'s ObjectKey>,
    /// The ApiKeySets that have a key which another namespace had first.
    copiers: BTreeSet<&'s ObjectKey>,
}

/// What was found of one object.
pub(super) struct Detached {
    object: ObjectKey,
    problems: BTreeSet<Problem>,
    is_closing: bool,
    is_copier: bool,
}

impl<'s> Findings<'s> {
    pub(super) fn add(&mut self, object: &'s Object, problem: Problem) {
        self.problems.entry(&object.key).or_default().insert(problem);
    }

    pub(super) fn add_closing(&mut self, policy: &'s Object, problem: Problem) {
        self.add(policy, problem);
        self.closing.insert(&policy.key);
    }

    /// Returns the findings in a form that outlives their snapshot.
    pub(super) fn detach(self) -> Vec<Detached> {
        let detach = |(key, problems): (&ObjectKey, _)| Detached {
            object: key.clone(),
            problems,
            is_closing: self.closing.contains(key),
            is_copier: self.copiers.contains(key),
        };
        self.problems.into_iter().map(detach).collect()
    }

    pub(super) fn restore(&mut self, snapshot: &'s Snapshot, findings: &[Detached]) {
        for finding in findings {
            let Some(object) = snapshot.get(&finding.object) else { continue };
            self.problems.entry(&object.key).or_default().extend(finding.problems.iter().cloned());
            if finding.is_closing {
                self.closing.insert(&object.key);
            }
            if finding.is_copier {
                self.mark_copier(object);
            }
        }
    }

    pub(super) fn mark_copier(&mut self, set: &'s Object) {
        self.copiers.insert(&set.key);
    }

    pub(super) fn is_copier(&self, set: &ObjectKey) -> bool {
        self.copiers.contains(set)
    }

    pub(super) fn is_closing(&self, policy: &ObjectKey) -> bool {
        self.closing.contains(policy)
    }

    pub fn of(&self, key: &ObjectKey) -> impl Iterator<Item = &Problem> + use<'_> {
        self.problems.get(key).into_iter().flatten()
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Problem)> {
        self.problems.iter().flat_map(|(key, problems)| problems.iter().map(|problem| (*key, problem)))
    }
}

/// Names the first few of `items`, so that a message stays short however many there are.
pub fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let hidden = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if hidden > 0 { format!("{shown} and {hidden} more") } else { shown }
}
