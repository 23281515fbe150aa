//! Decides whose a key is when several hold it, and reports the keys that are not accepted.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Field, ObjectKey, Problem};

use super::key::Key;
use crate::findings::{Findings, some_of};
use crate::model::key_set::Standing;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

/// With more names for one object, a set of copies would take as much memory as a set of keys.
const MAX_NAMED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// Nothing says which of its holders it belongs to, so it is refused.
    Clash,
    /// An earlier holder in the same namespace has it.
    Repeated,
    /// An earlier holder in another namespace has it.
    Copied,
    OverBudget,
}

/// The keys that are not accepted, each by its cause and its source. It borrows nothing, so a table can keep it.
#[derive(Clone, Default)]
pub(super) struct Losses(BTreeMap<(Cause, ObjectKey), Lost>);

#[derive(Clone, Default)]
struct Lost {
    count: usize,
    /// The first few.
    titles: BTreeSet<String>,
}

/// Of two holders of a key, the lower has it. To write a Secret takes the key itself, and not only its digest.
pub(super) fn seniority(source: &Object) -> (Standing, jiff::Timestamp, bool) {
    let created = source.meta.created.unwrap_or(jiff::Timestamp::MAX);
    match &source.body {
        Body::KeySet(set) => (set.standing, created, true),
        _ => (Standing::Settled, created, false),
    }
}

/// `holders` all have one digest. It returns the position of the one that keeps the key.
pub(super) fn settle(holders: &[Key<'_>], losses: &mut Losses) -> Option<usize> {
    if holders.len() == 1 {
        return Some(0);
    }
    let (position, first) = holders
        .iter()
        .enumerate()
        .min_by_key(|(_, key)| (seniority(key.source), &key.source.key, key.position))?;
    let is_a_rival = |other: &&Key<'_>| {
        let is_a_neighbour = other.namespace() == first.namespace();
        let are_secrets = first.in_set.is_none() && other.in_set.is_none();
        other.source.key != first.source.key
            && if is_a_neighbour { are_secrets } else { seniority(other.source) == seniority(first.source) }
    };
    if holders.iter().any(|other| is_a_rival(&other)) {
        for key in holders {
            losses.add(Cause::Clash, *key);
        }
        return None;
    }
    for (_, key) in holders.iter().enumerate().filter(|(other, _)| *other != position) {
        losses.add(if key.namespace() == first.namespace() { Cause::Repeated } else { Cause::Copied }, *key);
    }
    Some(position)
}

impl Losses {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, cause: Cause, key: Key<'_>) {
        self.add_many(cause, key, 1);
    }

    /// `first` stands for them all.
    pub(super) fn add_many(&mut self, cause: Cause, first: Key<'_>, count: usize) {
        let lost = self.0.entry((cause, first.source.key.clone())).or_default();
        lost.count += count;
        if lost.titles.len() < MAX_NAMED {
            lost.titles.insert(first.title());
        }
    }

    pub(super) fn extend(&mut self, other: &Self) {
        for (source, more) in &other.0 {
            let lost = self.0.entry(source.clone()).or_default();
            lost.count += more.count;
            lost.titles.extend(more.titles.iter().take(MAX_NAMED.saturating_sub(lost.titles.len())).cloned());
        }
    }

    /// For each policy that selects these keys.
    pub(super) fn warnings(&self) -> Vec<Problem> {
        let mut by_cause: BTreeMap<Cause, Lost> = BTreeMap::new();
        for ((cause, _), lost) in &self.0 {
            let all = by_cause.entry(*cause).or_default();
            all.count += lost.count;
            all.titles.extend(lost.titles.iter().cloned());
        }
        by_cause.iter().map(|(cause, lost)| lost.warning(*cause, Field::default())).collect()
    }

    /// Tells each ApiKeySet of its own. A Secret has no status.
    pub(super) fn report_to_sets<'s>(&self, snapshot: &'s Snapshot, findings: &mut Findings<'s>) {
        for ((cause, source), lost) in &self.0 {
            if let Some(set @ Object { body: Body::KeySet(_), .. }) = snapshot.get(source) {
                findings.add(set, lost.warning(*cause, Field::of("spec.keys")));
                if *cause == Cause::Copied {
                    findings.mark_copier(set);
                }
            }
        }
    }
}

impl Lost {
    fn warning(&self, cause: Cause, field: Field) -> Problem {
        let (count, titles) = (self.count, some_of(self.titles.iter()));
        let (message, hint) = match cause {
            Cause::Clash => (
                format!("the Secrets or keys {titles} clash: a key that two of them hold is refused"),
                "give each client a key of its own",
            ),
            Cause::Repeated => (
                format!(
                    "{titles}: an earlier entry in the namespace has the same key, and only that one counts"
                ),
                "remove one of the two; the key works until both are gone",
            ),
            Cause::Copied => (
                format!("{titles}: another namespace had the same key first, and it stays theirs"),
                "remove the copy",
            ),
            Cause::OverBudget => (
                format!(
                    "the newest API keys are past the size budget, and are refused: {count} in all, such as {titles}"
                ),
                "remove keys, or read fewer of their labels and annotations",
            ),
        };
        field.warning(message).hint(hint)
    }
}
