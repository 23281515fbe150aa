//! How one step of the pipeline ends: the request continues, gets a response, or is paused.

use super::verdict::{Outcome, Refusal};
use super::wait::Awaited;

/// With `Ok`, the request continues to the next step.
pub(super) type StepResult<'e, T = ()> = Result<T, Stop<'e>>;

/// Why a request does not continue.
pub(super) enum Stop<'e> {
    /// The client gets this in place of the backend's reply.
    Respond(Refusal<'e>),
    /// The request is paused until `awaited` arrives. If it cannot wait that long, the client gets `fallback`.
    Pause { awaited: Box<Awaited>, fallback: Refusal<'e> },
}

impl<'e> From<Refusal<'e>> for Stop<'e> {
    fn from(refusal: Refusal<'e>) -> Self {
        Self::Respond(refusal)
    }
}

impl<'e> Stop<'e> {
    /// Pauses a request that cannot be judged at all without `awaited`.
    pub(super) fn until(awaited: Awaited) -> Self {
        let fallback = Refusal::new(Outcome::Closed, awaited.timeout_reason());
        Self::Pause { awaited: Box::new(awaited), fallback }
    }

    /// Refuses the request, unless `awaited` is present and changes that.
    pub(super) fn refuse_unless(awaited: Option<Awaited>, refusal: Refusal<'e>) -> Self {
        match awaited {
            Some(awaited) => Self::Pause { awaited: Box::new(awaited), fallback: refusal },
            None => Self::Respond(refusal),
        }
    }

    /// Returns what the client gets if the request does not wait.
    pub(super) fn refusal(&self) -> &Refusal<'e> {
        match self {
            Self::Respond(refusal) | Self::Pause { fallback: refusal, .. } => refusal,
        }
    }

    pub(super) fn refusal_mut(&mut self) -> &mut Refusal<'e> {
        match self {
            Self::Respond(refusal) | Self::Pause { fallback: refusal, .. } => refusal,
        }
    }

    /// Names the policy, and its rule or limit, that stopped the request.
    pub(super) fn by(self, policy: &'e str, check: Option<&'e str>) -> Self {
        match self {
            Self::Respond(refusal) => Self::Respond(refusal.by(policy, check)),
            Self::Pause { awaited, fallback } => {
                Self::Pause { awaited, fallback: fallback.by(policy, check) }
            }
        }
    }
}
