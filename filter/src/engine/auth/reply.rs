//! The 401 and the 403 as a client gets them.

use crate::engine::context::EvalContext;
use crate::engine::reply::Reply;
use crate::engine::verdict::Refusal;

/// Where Kuadrant's clients look for the reason.
const KUADRANT_REASON_HEADER: &str = "x-ext-auth-reason";

/// Applies `reply` to the default refusal.
pub(super) fn finish<'e>(
    mut refusal: Refusal<'e>,
    kuadrant_reason: String,
    reply: Option<&Reply>,
    eval: &EvalContext<'_>,
) -> Refusal<'e> {
    if let Some(reply) = reply {
        reply.apply(&mut refusal, eval);
    }
    let reason = if refusal.own_reason.is_some() { refusal.reason.to_string() } else { kuadrant_reason };
    refusal.headers.push((KUADRANT_REASON_HEADER.to_owned(), reason));
    refusal
}
