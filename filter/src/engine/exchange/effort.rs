//! The costly work that one request makes, and its tenant's turns at such work.

use std::cell::Cell;

use super::Exchange;
use crate::engine::outside::NoAnswer;

/// So that no policy stalls a worker by having many rules and keys.
const MAX_VERIFICATIONS: u32 = 32;
/// About as much work as a signature is.
const COSTLY_STEPS: usize = 10_000;

#[derive(Default)]
pub(super) struct Effort {
    turn: Cell<Turn>,
    verifications: Cell<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Turn {
    #[default]
    NotNeeded,
    Since(u64),
    Awaited,
}

impl Exchange<'_> {
    /// Call this before costly work. The rest of the decision is then timed.
    pub(in crate::engine) fn take_turn(&self) -> Result<(), NoAnswer> {
        match self.effort.turn.get() {
            Turn::Since(_) => return Ok(()),
            Turn::Awaited => return Err(NoAnswer::Busy),
            Turn::NotNeeded => {}
        }
        let Some(now_us) = self.host.now_us() else { return Ok(()) };
        if self.turns.admits(self.owner(), self.has_waited, now_us) {
            self.effort.turn.set(Turn::Since(now_us));
            return Ok(());
        }
        if !self.is_dry_run() {
            self.effort.turn.set(Turn::Awaited);
        }
        Err(NoAnswer::Busy)
    }

    /// Call this before each signature is verified.
    pub(in crate::engine) fn begin_verification(&self) -> Result<(), NoAnswer> {
        if self.effort.verifications.get() == MAX_VERIFICATIONS {
            return Err(NoAnswer::Failed("the request needs over 32 signatures to be verified"));
        }
        self.effort.verifications.update(|count| count + 1);
        self.take_turn()
    }

    pub(in crate::engine) fn awaits_turn(&self) -> bool {
        self.effort.turn.get() == Turn::Awaited
    }

    pub(in crate::engine) fn had_costly_expressions(&self) -> bool {
        self.spent.iter().any(|steps| steps.get() > COSTLY_STEPS)
    }

    /// Charges the tenant for the time since [`Self::take_turn`].
    pub(in crate::engine) fn end_turn(&self) {
        if let Turn::Since(started_us) = self.effort.turn.take() {
            self.turns.charge(self.owner(), started_us, self.host.now_us().unwrap_or(started_us));
        }
    }
}
