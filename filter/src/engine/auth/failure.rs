//! Why an authentication method does not name the caller.

use postern_shared::config::Index;

use crate::engine::context::VerificationError;
use crate::engine::external::NoAnswer;
use crate::engine::secrets::Unavailable;
use crate::engine::wait::Awaited;

/// The variants go from the least informative to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    Skipped,
    Absent,
    /// The token names a key that is not in this set, and that the hub could be asked for.
    UnknownKey(Option<Index>),
    Invalid(&'static str),
    /// The credential is good, but not for this route, and the rule answers that with 403.
    Forbidden(&'static str),
    /// The fault is the gateway's, and the credential may be good.
    Unverifiable(&'static str),
    NoAnswer(NoAnswer),
}

impl Failure {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Skipped => "no authentication rule applies to this request",
            Self::Absent => "credential not found",
            Self::UnknownKey(_) => "the token's key is not one of the issuer's",
            Self::Invalid(reason) | Self::Forbidden(reason) | Self::Unverifiable(reason) => reason,
            Self::NoAnswer(cause) => cause.reason(),
        }
    }
}

pub(super) enum Unidentified {
    Failed(Failure),
    /// The method cannot tell until this arrives.
    Paused(Awaited),
}

impl From<Failure> for Unidentified {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Unavailable> for Unidentified {
    fn from(unavailable: Unavailable) -> Self {
        match unavailable {
            Unavailable::Pending(id) => Self::Paused(Awaited::Secret(id)),
            Unavailable::Failed(reason) => Self::Failed(Failure::Unverifiable(reason)),
        }
    }
}

impl From<VerificationError> for Unidentified {
    fn from(error: VerificationError) -> Self {
        match error {
            VerificationError::TooMany => Self::Failed(Failure::NoAnswer(NoAnswer::Failed(
                "the request needs over 32 signatures to be verified",
            ))),
            VerificationError::Paused(awaited) => Self::Paused(awaited),
        }
    }
}
