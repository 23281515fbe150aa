//! Passwords. Their hashes are slow, so the hub checks them, and a worker remembers its answers.

use postern_shared::expr::Value;
use postern_shared::hub::{CREDENTIAL_ARGUMENT, REVISION_ARGUMENT};

use super::AuthCaches;
use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::context::EvalContext;
use crate::engine::external::{Check, CheckResult, HubConnection};

/// The longest name and password that `htpasswd` takes, in base64.
const MAX_BYTES: usize = 700;
const WRONG: Failure = Failure::Invalid("the user name or the password is wrong");

/// The file's revision is a part of the question, so an edit of the file ends every answer about it.
pub(super) fn verify(
    check: &Check,
    credential: &str,
    eval: &EvalContext<'_>,
    caches: &AuthCaches,
    hub: HubConnection,
) -> Result<Value, Unidentified> {
    if credential.len() > MAX_BYTES {
        return Err(WRONG.into());
    }
    // `postern explain` makes the check itself, and keeps no answer.
    let revision = if eval.context.is_explained() { "".into() } else { caches.secrets.get(check.id())? };
    let given = [(CREDENTIAL_ARGUMENT, credential), (REVISION_ARGUMENT, &revision)];
    match check.evaluate_with(eval, &given, &caches.answers, hub) {
        CheckResult::Passed(identity) => Ok(identity),
        CheckResult::Refused => Err(WRONG.into()),
        CheckResult::NoAnswer(cause) => Err(Failure::NoAnswer(cause).into()),
        CheckResult::Pending(awaited) => Err(Unidentified::Paused(awaited)),
    }
}
