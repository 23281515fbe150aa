//! Tokens that another service verifies: by OAuth's introspection, or by Kubernetes' TokenReview.

use postern_shared::expr::Value;

use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::context::EvalContext;
use crate::engine::external::{Answers, Check, CheckResult, HubConnection};

/// Returns the identity that the service gives.
pub(super) fn verify(
    check: &Check,
    token: &str,
    eval: &EvalContext<'_>,
    answers: &Answers,
    hub: HubConnection,
) -> Result<Value, Unidentified> {
    match check.evaluate(eval, Some(token), answers, hub) {
        CheckResult::Passed(identity) => Ok(identity),
        CheckResult::Refused => {
            Err(Failure::Invalid("the token is not accepted by the service that checks it").into())
        }
        CheckResult::NoAnswer(cause) => Err(Failure::NoAnswer(cause).into()),
        CheckResult::Pending(awaited) => Err(Unidentified::Paused(awaited)),
    }
}
