//! The costly work that one request makes, and its tenant's turns at such work.

use std::cell::Cell;

use super::RequestContext;
use crate::engine::wait::Awaited;

/// So that no policy stalls a worker by having many rules and keys.
const MAX_VERIFICATIONS: u32 = 32;
/// About as much work as a signature is.
const COSTLY_STEPS: usize = 10_000;

#[derive(Default)]
pub(super) struct Effort {
    /// When the request's turn began, if it has needed one.
    turn_since_us: Cell<Option<u64>>,
    verifications: Cell<u32>,
}

/// Why a signature may not be verified now.
pub(in crate::engine) enum VerificationError {
    TooMany,
    Paused(Awaited),
}

impl RequestContext<'_> {
    /// Call this before costly work. The rest of the decision is then timed. The error is what to wait for first.
    #[inline(always)]
    pub(in crate::engine) fn take_turn(&self) -> Result<(), Awaited> {
        if self.effort.turn_since_us.get().is_some() {
            return Ok(());
        }
        let now_us = if self.now_ms.get().is_some() {
            self.host.now_us()
        } else {
            let (now_ms, now_us) = self.host.now_ms_and_us();
            self.now_ms.get_or_init(|| now_ms);
            now_us
        };
        let Some(now_us) = now_us else { return Ok(()) };
        if !self.turns.admits(self.owner(), self.has_waited, now_us) {
            return Err(Awaited::turn(self.source_ip()));
        }
        self.effort.turn_since_us.set(Some(now_us));
        Ok(())
    }

    /// Call this before each signature is verified.
    #[inline(always)]
    pub(in crate::engine) fn begin_verification(&self) -> Result<(), VerificationError> {
        if self.effort.verifications.get() == MAX_VERIFICATIONS {
            return Err(VerificationError::TooMany);
        }
        self.effort.verifications.update(|count| count + 1);
        self.take_turn().map_err(VerificationError::Paused)
    }

    pub(in crate::engine) fn had_costly_expressions(&self) -> bool {
        self.spent.iter().any(|steps| steps.get() > COSTLY_STEPS)
    }

    /// Charges the tenant for the time since [`Self::take_turn`].
    #[inline(always)]
    pub(in crate::engine) fn end_turn(&self) {
        if let Some(started_us) = self.effort.turn_since_us.take() {
            self.turns.charge(self.owner(), started_us, self.host.now_us().unwrap_or(started_us));
        }
    }
}
