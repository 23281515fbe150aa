//! Works out which rules of the policies on a path are in force. It is the same for every kind.

use postern_shared::expr::Condition;

use super::attach::Attached;
use crate::api::Object;
use crate::api::policy::Rule;

/// The policies on one path, least specific first, and what became of each.
#[derive(Default)]
pub(crate) struct Resolution<'s> {
    pub(crate) policies: Vec<Merged<'s>>,
}

pub(crate) struct Merged<'s> {
    pub(crate) attached: Attached<'s>,
    /// What each of its lists of `routeSelectors` comes to on this path; `None` if it does not pick it.
    pub(super) selected: Vec<Option<Condition>>,
    pub(crate) kept: Vec<&'s Rule>,
    /// Each with the policy that it lost to.
    pub(crate) lost: Vec<(&'s Rule, &'s Object)>,
}

impl<'s> Merged<'s> {
    pub(crate) fn is_in_force(&self) -> bool {
        self.kept.iter().any(|rule| rule.acts())
    }

    /// Gives up the rules for which `winner` names another policy.
    fn concede(&mut self, winner: impl Fn(&Rule) -> Option<&'s Object>) {
        self.kept.retain(|rule| winner(rule).inspect(|winner| self.lost.push((rule, winner))).is_none());
    }
}

fn are_rivals(one: &Rule, other: &Rule) -> bool {
    one.section == other.section && one.name == other.name
}

/// Walks from the most specific policy to the least, and lets each decide how it meets those below it.
/// Only policies of the same kind and mode meet, so a dry run never displaces what is enforced.
pub(super) fn resolve<'s>(
    policies: impl Iterator<Item = (Attached<'s>, Vec<Option<Condition>>)>,
) -> Resolution<'s> {
    let mut policies: Vec<_> = policies
        .map(|(attached, selected)| Merged {
            attached,
            selected,
            kept: attached.policy.rules.iter().collect(),
            lost: Vec::new(),
        })
        .collect();
    for at in (0..policies.len()).rev() {
        let Some((upper, below)) = policies[at..].split_first_mut() else { continue };
        let Attached { object, policy } = upper.attached;
        let meets = |it: &&mut Merged<'_>| {
            it.attached.object.key.kind.name == object.key.kind.name
                && it.attached.policy.dry_run == policy.dry_run
        };
        let below: Vec<_> = below.iter_mut().filter(meets).collect();
        let holder = |test: &dyn Fn(&Rule) -> bool| {
            below.iter().rfind(|it| it.kept.iter().any(|rule| test(rule))).map(|it| it.attached.object)
        };

        match (policy.overrides, policy.merges) {
            (false, false) => {
                let winner = holder(&Rule::acts);
                upper.concede(|_| winner);
            }
            (false, true) => upper.concede(|ours| holder(&|theirs| are_rivals(ours, theirs))),
            // An override whose limits are all broken has nothing to put in the others' place.
            (true, false) => {
                below.into_iter().for_each(|lower| lower.concede(|_| upper.is_in_force().then_some(object)))
            }
            (true, true) => {
                let is_conditional = !policy.gate.when.is_empty();
                let beats = |theirs: &Rule| {
                    upper
                        .kept
                        .iter()
                        .any(|ours| are_rivals(ours, theirs) || ours.shuts_out(theirs, is_conditional))
                };
                below.into_iter().for_each(|lower| lower.concede(|theirs| beats(theirs).then_some(object)));
            }
        }
    }
    Resolution { policies }
}
