//! Tells whether a Gateway's proxies have a policy's current generation, from the revisions that they report.

use std::collections::{BTreeMap, HashMap, VecDeque};

use postern_api::ObjectKey;
use postern_compiler::Compilation;
use postern_compiler::status::Condition;

use crate::delivery::{Delivery, State};
use crate::desired::{Report, Subject};
use crate::hub::ProxyRevisions;

/// A proxy that is further behind than this is taken to lack every change since the controller started.
const REMEMBERED_REVISIONS: usize = 1_000;

/// How far a policy has got on one Gateway, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RolloutState {
    Lagging,
    /// No proxy reports, although the Gateway is Programmed.
    Silent,
    /// No proxy reports, and none is expected to.
    Written,
    Loaded,
}

pub(super) struct Rollout {
    pub(super) state: RolloutState,
    /// If this is false, what the status says of this generation stands.
    pub(super) is_sure: bool,
}

#[derive(Default)]
pub(super) struct Rollouts(HashMap<ObjectKey, History>);

#[derive(Default)]
struct History {
    /// Each published revision with its number, the latest last.
    revisions: VecDeque<(String, u64)>,
    /// The UID and generation of each policy in force, and the first revision that had that.
    policies: HashMap<ObjectKey, (Subject, u64)>,
    /// The oldest revision that a proxy serves: 0 if it is from before this controller; `None` if none reports.
    oldest_served: Option<u64>,
    is_known: bool,
    is_programmed: bool,
}

impl Rollouts {
    pub(super) fn update(
        &mut self,
        compilation: &Compilation<'_>,
        deliveries: &BTreeMap<&ObjectKey, Delivery>,
        proxy_revisions: &ProxyRevisions,
    ) {
        self.0.retain(|gateway, _| compilation.gateways.contains_key(gateway));
        for (key, gateway) in &compilation.gateways {
            let Some(Delivery { revision: Some(revision), state, .. }) = deliveries.get(key) else {
                continue;
            };
            let history = self.0.entry((*key).clone()).or_default();
            if *state == State::Written {
                history.publish(revision, key, compilation);
            }
            let number = |served: &String| {
                history
                    .revisions
                    .iter()
                    .rfind(|(revision, _)| revision == served)
                    .map_or(0, |(_, number)| *number)
            };
            history.oldest_served = proxy_revisions.get(*key).into_iter().flatten().map(number).min();
            history.is_known = proxy_revisions.contains_key(*key) && history.oldest_served != Some(0);
            history.is_programmed = gateway.topology.expects_proxies;
        }
    }

    pub(super) fn rollout(&self, gateway: &ObjectKey, policy: &ObjectKey) -> Rollout {
        let Some(history) = self.0.get(gateway) else {
            return Rollout { state: RolloutState::Written, is_sure: true };
        };
        let state = match (history.oldest_served, history.policies.get(policy)) {
            (None, _) if history.is_programmed => RolloutState::Silent,
            (None, _) => RolloutState::Written,
            (Some(served), Some((_, since))) if served >= *since => RolloutState::Loaded,
            (Some(_), _) => RolloutState::Lagging,
        };
        Rollout { state, is_sure: history.is_known }
    }
}

impl History {
    fn publish(&mut self, revision: &str, gateway: &ObjectKey, compilation: &Compilation<'_>) {
        let mut number = self.revisions.back().map_or(0, |(_, number)| *number);
        if self.revisions.back().is_none_or(|(latest, _)| latest != revision) {
            number += 1;
            self.revisions.push_back((revision.to_owned(), number));
            self.revisions.drain(..self.revisions.len().saturating_sub(REMEMBERED_REVISIONS));
        }
        let is_in_force = |conditions: &Vec<Condition>| {
            conditions.iter().any(|condition| condition.name == Condition::ENFORCED && condition.holds)
        };
        let mut earlier = std::mem::take(&mut self.policies);
        for (key, status) in compilation
            .statuses
            .iter()
            .filter(|(_, status)| status.ancestors.get(gateway).is_some_and(is_in_force))
        {
            let subject = Report::subject_of(status.object);
            let entry = earlier.remove_entry(*key).filter(|(_, (known, _))| *known == subject);
            self.policies.extend([entry.unwrap_or_else(|| ((*key).clone(), (subject, number)))]);
        }
    }
}
