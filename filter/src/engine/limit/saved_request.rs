//! What an expression reads of a request, kept because the request is gone when its response comes.

use std::cell::Cell;

use postern_shared::expr::{Attribute, Environment, EvalError, Read, Value};

use crate::engine::context::EvalContext;

/// For all that is evaluated at one time. Past it there is no result.
const MAX_STEPS: usize = 50_000;

pub(super) struct SavedRequest(Vec<(Attribute, Result<Option<Value>, EvalError>)>);

/// The values may hold a credential.
impl std::fmt::Debug for SavedRequest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SavedRequest")
    }
}

/// The request, and what is known of its response.
pub(super) struct Answered<'a> {
    pub(super) request: &'a SavedRequest,
    pub(super) response: &'a dyn Fn(&Attribute) -> Option<Value>,
    pub(super) steps: &'a Cell<usize>,
}

impl SavedRequest {
    pub(super) fn attributes(reads: &[Read]) -> Vec<Attribute> {
        let mut attributes: Vec<_> = reads.iter().flat_map(|read| read.attribute.forms()).collect();
        attributes.dedup();
        attributes
    }

    pub(super) fn new(attributes: &[Attribute], eval: &EvalContext<'_>) -> Self {
        let values: Vec<_> =
            attributes.iter().map(|attribute| (attribute.clone(), eval.attribute(attribute))).collect();
        if values.iter().any(|(_, value)| matches!(value, Err(EvalError::NoBodyYet))) {
            eval.ask_for_body();
        }
        Self(values)
    }
}

impl Environment for Answered<'_> {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        if let Some(value) = (self.response)(attribute) {
            return Ok(Some(value));
        }
        self.spend(self.request.0.len())?;
        let saved = self.request.0.iter().find(|(saved, _)| saved == attribute);
        saved.map_or(Err(EvalError::NoSuchKey), |(_, value)| value.clone())
    }

    fn spend(&self, steps: usize) -> Result<(), EvalError> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS { Err(EvalError::TooCostly) } else { Ok(()) }
    }
}
