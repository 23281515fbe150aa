//! Works out which rules of the policies on a path are in force. It is the same for every kind.

use std::collections::{HashMap, HashSet};

use postern_shared::expr::Condition;

use crate::attach::Attached;
use crate::model::Object;
use crate::model::policy::Rule;

/// The policies on one path, least specific first, and what became of each.
#[derive(Default)]
pub struct Resolution<'s> {
    pub policies: Vec<Merged<'s>>,
}

pub struct Merged<'s> {
    pub attached: Attached<'s>,
    /// What each of its lists of `routeSelectors` comes to on this path; `None` if it does not pick it.
    pub(super) selected: Vec<Option<Condition>>,
    pub kept: Vec<&'s Rule>,
    pub lost: Vec<Overridden<'s>>,
}

/// A rule that another policy has displaced.
pub struct Overridden<'s> {
    pub rule: &'s Rule,
    pub winner: &'s Object,
}

impl<'s> Merged<'s> {
    pub fn is_in_force(&self) -> bool {
        self.kept.iter().any(|rule| rule.acts())
    }

    /// Gives up the rules for which `winner` names another policy.
    fn drop_overridden(&mut self, winner: impl Fn(&'s Rule) -> Option<&'s Object>) {
        for rule in std::mem::take(&mut self.kept) {
            match winner(rule) {
                Some(winner) => self.lost.push(Overridden { rule, winner }),
                None => self.kept.push(rule),
            }
        }
    }
}

/// Rules that agree in this are rivals.
fn place(rule: &Rule) -> (&str, &str) {
    (rule.section, &rule.name)
}

impl<'s> Resolution<'s> {
    /// How the same policies would merge if the dry run `promoted` were enforced.
    pub(super) fn with_promoted(&self, promoted: &Object) -> Self {
        let policies = self.policies.iter().map(|merged| (merged.attached, Vec::new()));
        merge(policies, |attached| attached.policy.dry_run && attached.object.key != promoted.key)
    }
}

pub(super) fn resolve<'s>(
    policies: impl Iterator<Item = (Attached<'s>, Vec<Option<Condition>>)>,
) -> Resolution<'s> {
    merge(policies, |attached| attached.policy.dry_run)
}

/// Walks from the most specific policy to the least, and lets each decide how it meets those below it.
/// Only policies of the same kind and mode meet, so a dry run never displaces what is enforced.
fn merge<'s>(
    policies: impl Iterator<Item = (Attached<'s>, Vec<Option<Condition>>)>,
    is_dry_run: impl Fn(Attached<'s>) -> bool,
) -> Resolution<'s> {
    let mut policies: Vec<_> = policies
        .map(|(attached, selected)| Merged {
            attached,
            selected,
            kept: attached.policy.rules.iter().collect(),
            lost: Vec::new(),
        })
        .collect();
    for position in (0..policies.len()).rev() {
        let Some((upper, below)) = policies[position..].split_first_mut() else { continue };
        let Attached { object, policy } = upper.attached;
        let dry_run = is_dry_run(upper.attached);
        let meets = |other: &&mut Merged<'s>| {
            other.attached.object.key.kind.merges_as() == object.key.kind.merges_as()
                && is_dry_run(other.attached) == dry_run
        };
        let below: Vec<_> = below.iter_mut().filter(meets).collect();

        match (policy.overrides, policy.merges) {
            (false, false) => {
                let winner =
                    below.iter().rfind(|lower| lower.is_in_force()).map(|lower| lower.attached.object);
                upper.drop_overridden(|_| winner);
            }
            (false, true) => {
                let mut holders = HashMap::new();
                for lower in &below {
                    holders.extend(lower.kept.iter().map(|rule| (place(rule), lower.attached.object)));
                }
                upper.drop_overridden(|ours| holders.get(&place(ours)).copied());
            }
            // An override whose limits are all broken has nothing to put in the others' place.
            (true, false) => {
                for lower in below {
                    lower.drop_overridden(|_| upper.is_in_force().then_some(object));
                }
            }
            (true, true) => {
                let is_conditional = !policy.gate.when.is_empty();
                let taken: HashSet<_> = upper.kept.iter().map(|rule| place(rule)).collect();
                let reserved: HashSet<_> =
                    upper.kept.iter().filter_map(|rule| rule.reserves(is_conditional)).collect();
                let beats = |theirs: &'s Rule| {
                    taken.contains(&place(theirs))
                        || theirs.slot().is_some_and(|slot| reserved.contains(&slot))
                };
                for lower in below {
                    lower.drop_overridden(|theirs| beats(theirs).then_some(object));
                }
            }
        }
    }
    Resolution { policies }
}
