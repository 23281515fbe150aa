//! `request.host`. Routing ignores a host's case and port, so a condition must too, or a client could
//! reach a route under a spelling that its policy does not know.

use super::eval::Node;
use super::{Attribute, Value};
use crate::hostname;

/// The one spelling of all the authorities that are routed alike.
pub fn canonical_host(authority: &str) -> String {
    hostname::without_port(authority).trim_end_matches('.').to_ascii_lowercase()
}

/// Whether a text or a regex that is looked for in the host can only be about its port.
pub(super) fn mentions_port(text: &str) -> bool {
    ["(?:", "(?i:", "[:", ":]"]
        .iter()
        .fold(text.to_owned(), |text, syntax| text.replace(syntax, ""))
        .contains(':')
}

fn canonical_value(value: &Value) -> Value {
    match value {
        Value::String(text) => canonical_host(text).into(),
        Value::List(items) => Value::List(items.iter().map(canonical_value).collect()),
        other => other.clone(),
    }
}

/// Spells the host and the constant that it is compared with in the same way.
pub(super) fn align_equality(operands: &mut [Node]) {
    if let [Node::Attribute(host @ (Attribute::Host | Attribute::Authority), ..), Node::Literal(constant)]
    | [Node::Literal(constant), Node::Attribute(host @ (Attribute::Host | Attribute::Authority), ..)] =
        operands
    {
        *host = Attribute::Host;
        *constant = canonical_value(constant);
    }
}

/// Lets a search for `part` in the host see the port, if that is what it looks for.
pub(super) fn align_search(subject: &mut Node, part: &str) -> bool {
    let Node::Attribute(host @ (Attribute::Host | Attribute::Authority), ..) = subject else { return false };
    *host = if mentions_port(part) { Attribute::Authority } else { Attribute::Host };
    true
}

/// As [`align_search`], for a constant part that is no regex, and so can be put in lower case.
pub(super) fn align_part(operands: &mut [Node]) {
    if let [subject, Node::Literal(Value::String(part))] = operands
        && align_search(subject, part)
    {
        *part = part.to_ascii_lowercase().into();
    }
}
