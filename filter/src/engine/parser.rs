//! Parses a layer's expressions when a config is loaded.

use postern_shared::config;
use postern_shared::expr::{Condition, EvalError, Expression, ParseError, Predicate, Read, Scope, Source};

use super::context::EvalContext;

/// Parses the expressions of one layer, and remembers what they read.
pub(super) struct Parser {
    scope: Scope,
    reads: Vec<Read>,
}

impl Parser {
    pub(super) fn new(scope: Scope) -> Self {
        Self { scope, reads: Vec::new() }
    }

    pub(super) fn gate(&mut self, gate: &config::Precondition) -> Result<Precondition, ParseError> {
        Ok(Precondition { when: self.predicate(&gate.when)?, allow_preflight: gate.allow_preflight })
    }

    pub(super) fn predicate(&mut self, conditions: &[Condition]) -> Result<Predicate, ParseError> {
        Predicate::parse(conditions, self.scope, &mut self.reads)
    }

    pub(super) fn expression(&mut self, source: &Source) -> Result<Expression, ParseError> {
        Expression::parse(source, self.scope, &mut self.reads)
    }

    pub(super) fn optional(&mut self, source: Option<&Source>) -> Result<Option<Expression>, ParseError> {
        source.map(|source| self.expression(source)).transpose()
    }

    pub(super) fn named(
        &mut self,
        sources: &[(String, Source)],
    ) -> Result<Vec<(String, Expression)>, ParseError> {
        sources.iter().map(|(name, source)| Ok((name.clone(), self.expression(source)?))).collect()
    }

    pub(super) fn reads(&self) -> &[Read] {
        &self.reads
    }

    pub(super) fn read_the_path(&self) -> bool {
        self.reads.iter().any(|read| read.attribute.is_of_path())
    }
}

/// A parsed [`config::Precondition`].
pub(super) struct Precondition {
    when: Predicate,
    allow_preflight: bool,
}

impl Precondition {
    /// An error never means that the policy is skipped.
    pub(super) fn applies(&self, eval: &EvalContext<'_>) -> Result<bool, EvalError> {
        if self.allow_preflight {
            eval.context.mark_request_read();
            if eval.context.request.is_preflight() {
                return Ok(false);
            }
        }
        self.when.evaluate(eval)
    }
}
