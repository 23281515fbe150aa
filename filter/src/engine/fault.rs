//! What can be wrong with a request, so that policies cannot judge it.

use super::verdict::{Outcome, Refusal};

pub(super) type Fault = &'static Description;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Description {
    outcome: Outcome,
    status: u16,
    pub(super) reason: &'static str,
}

const fn malformed(status: u16, reason: &'static str) -> Description {
    Description { outcome: Outcome::Malformed, status, reason }
}

const fn closed(reason: &'static str) -> Description {
    Description { outcome: Outcome::Closed, status: 503, reason }
}

pub(super) const HEADER_NOT_TEXT: Fault = &malformed(400, "a header that the policy reads is not UTF-8");
pub(super) const NOT_JSON: Fault = &malformed(400, "the body is not one JSON document in UTF-8");
pub(super) const AMBIGUOUS: Fault =
    &malformed(400, "the body repeats a key that the policy reads, or spells it another way");
pub(super) const NOT_AN_OBJECT: Fault = &malformed(400, "the body must be one JSON object, and not a batch");
pub(super) const NOT_A_NAME: Fault = &malformed(400, "the body's model, method or tool is not a string");
pub(super) const TWO_MODELS: Fault = &malformed(400, "the path and the body name different models");
pub(super) const TWO_CALLS: Fault = &malformed(400, "Mcp-Method or Mcp-Name differs from the body");
pub(super) const TOO_COMPLEX: Fault =
    &malformed(400, "the body is nested too deeply, or has too many keys or too long a key");
pub(super) const UPGRADE: Fault = &malformed(400, "an upgrade cannot have a body that the policy reads");
pub(super) const TRAILERS: Fault = &malformed(400, "a body that the policy reads cannot have trailers");
pub(super) const TOO_SLOW: Fault = &malformed(408, "the body did not arrive within 2 minutes");
pub(super) const TOO_LARGE: Fault = &malformed(413, "the body is over 32 MiB");
pub(super) const READ_TOO_LARGE: Fault =
    &malformed(413, "the parts of the body that the policy reads are over 256 KiB");
pub(super) const OTHER_TYPE: Fault = &malformed(415, "the body's content type must be JSON, in UTF-8");
pub(super) const ENCODED: Fault = &malformed(415, "the body must not have a content encoding");
pub(super) const NO_ROOM: Fault = &closed("the gateway holds too many bodies of this client or tenant");
pub(super) const NO_CALLBACK: Fault = &closed("a policy reads the body, and this copy of the module cannot");
pub(super) const HEADERS_GO_FIRST: Fault =
    &closed("the request's headers depend on its body, and this proxy cannot hold them");
pub(super) const EARLY_REPLY: Fault = &closed("the backend replied before the body could be judged");
pub(super) const ROUTE_CHANGED: Fault = &closed("the route changed while the body was read");
pub(super) const NO_COST: Fault = &Description {
    outcome: Outcome::Unauthorized,
    status: 403,
    reason: "the budget has no cost for this request; is its model known?",
};

impl Description {
    #[cold]
    #[inline(never)]
    pub(super) fn refusal(&self) -> Refusal<'static> {
        Refusal { status: self.status, ..Refusal::new(self.outcome, self.reason) }
    }
}
