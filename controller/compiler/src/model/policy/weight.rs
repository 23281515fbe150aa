//! What a rule takes in the filter's memory, worked out without copying it.

use postern_shared::expr::{Condition, Predicate, Scope};

/// For one policy on one route, with each `patternRef` replaced by its pattern.
pub const MAX_POLICY_BYTES: usize = 4 << 20;
/// What a parsed condition or value takes beside its text.
pub(super) const NODE_BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weight {
    /// Its text and its compiled regexes, without the patterns that it refers to.
    pub bytes: usize,
    /// The name in each of its `patternRef`s.
    pub references: Vec<String>,
}

/// Without what regexes compile to.
pub fn text_bytes(condition: &Condition) -> usize {
    NODE_BYTES
        + match condition {
            Condition::Cel(text) | Condition::Named(text) => text.len(),
            Condition::Compare(selector, _, expected) => selector.len() + expected.len(),
            Condition::All(members) | Condition::Any(members) => members.iter().map(text_bytes).sum(),
            Condition::Selected(_) => 0,
        }
}

/// Why a pattern cannot stand in a policy's top-level `when`, which is evaluated before authentication.
pub(super) fn fault_in_gate(pattern: &[Condition]) -> Option<String> {
    Predicate::parse(pattern, Scope::Request, &mut Vec::new()).err().map(|error| error.message)
}
