//! Collects the problems that compiling finds.

use std::collections::{BTreeMap, BTreeSet};

use postern_shared::config::STALE_KEYS_LAST_SECONDS;

use crate::api::policy::{Content, Keys};
use crate::api::{Object, ObjectKey, Problem};
use crate::snapshot::Snapshot;

/// A problem that is found on many paths is kept once.
#[derive(Default)]
pub(crate) struct Findings<'s>(BTreeMap<&'s ObjectKey, BTreeSet<Problem>>);

impl<'s> Findings<'s> {
    pub(super) fn add(&mut self, object: &'s Object, problem: Problem) {
        self.0.entry(&object.key).or_default().insert(problem);
    }

    pub(crate) fn of(&self, key: &ObjectKey) -> impl Iterator<Item = &Problem> + use<'_> {
        self.0.get(key).into_iter().flatten()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Problem)> {
        self.0.iter().flat_map(|(key, problems)| problems.iter().map(|problem| (*key, problem)))
    }

    pub(super) fn check_signing_keys(&mut self, snapshot: &'s Snapshot) {
        for (object, rule) in snapshot
            .policies()
            .flat_map(|(object, policy)| policy.rules.iter().map(move |rule| (object, rule)))
        {
            let Content::Authentication(_, Some(Keys::Fetched { origin, .. })) = &rule.content else {
                continue;
            };
            let Some(state) = snapshot.signing_keys.get(origin) else { continue };
            let field = rule.field.key("jwt");
            state.set.skipped.iter().for_each(|reason| self.add(object, field.warning(reason)));
            if let Some(failure) = &state.failure {
                let consequence = match state.set.keys.is_empty() {
                    true => "tokens get 503 until they can".to_owned(),
                    false => {
                        format!("the last good keys serve for up to {} hours", STALE_KEYS_LAST_SECONDS / 3600)
                    }
                };
                self.add(
                    object,
                    field.warning(format!("the signing keys cannot be fetched: {failure}; {consequence}")),
                );
            }
        }
    }
}

/// Names the first few of `items`, so that a message stays short however many there are.
pub(super) fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let hidden = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if hidden > 0 { format!("{shown} and {hidden} more") } else { shown }
}
