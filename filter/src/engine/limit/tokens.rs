//! What a token limit charges: when it admits a request, and for what the reply has used.

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::config::Usage;
use postern_shared::expr::{Attribute, Expression, ParseError, UsagePart, Value};

use super::rate::whole_number;
use super::saved_request::{Answered, SavedRequest};
use crate::engine::context::EvalContext;
use crate::engine::fault;
use crate::engine::parser::Parser;

pub(super) struct TokenRules {
    pub(super) usage: Rc<Usage>,
    /// With what it reads.
    cost: Option<(Rc<Expression>, Vec<Attribute>)>,
    reservation: Option<Expression>,
}

/// What one reply has used. `input` includes `cached`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tokens {
    pub(super) input: u64,
    pub(super) output: u64,
    pub(super) cached: u64,
    pub(super) total: u64,
}

/// A limit's `cost`, for one request.
pub(super) struct Price {
    cost: Rc<Expression>,
    request: SavedRequest,
}

impl std::fmt::Debug for Price {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Price")
    }
}

impl TokenRules {
    pub(super) fn load(usage: &Usage, parser: &mut Parser) -> Result<Self, ParseError> {
        let first_read = parser.reads().len();
        let cost = parser.optional(usage.cost.as_ref())?;
        let attributes = SavedRequest::attributes(parser.reads().get(first_read..).unwrap_or_default());
        Ok(Self {
            usage: Rc::new(usage.clone()),
            cost: cost.map(|cost| (Rc::new(cost), attributes)),
            reservation: parser.optional(usage.reservation.as_ref())?,
        })
    }

    /// What a request holds until its reply ends. With nothing held, an empty budget would admit it.
    pub(super) fn reservation(&self, eval: &EvalContext<'_>) -> u64 {
        let Some(amount) = &self.reservation else { return 1 };
        amount.evaluate(eval).ok().as_ref().and_then(whole_number).unwrap_or(self.usage.when_missing).max(1)
    }

    /// A request that has no price, such as one for a model that `cost` does not know, is refused.
    pub(super) fn price(&self, eval: &EvalContext<'_>) -> Option<Rc<Price>> {
        let (cost, attributes) = self.cost.as_ref()?;
        let request = eval.context.unless_body_is_awaited(|| SavedRequest::new(attributes, eval))?;
        let price = Price { cost: cost.clone(), request };
        if price.of(Tokens { input: 1, output: 1, cached: 0, total: 2 }).is_none() {
            eval.context.fail(fault::NO_COST);
        }
        Some(Rc::new(price))
    }
}

impl Price {
    pub(super) fn of(&self, tokens: Tokens) -> Option<u64> {
        let response = |attribute: &Attribute| {
            let count = match attribute {
                Attribute::Usage(UsagePart::Input) => tokens.input,
                Attribute::Usage(UsagePart::Output) => tokens.output,
                Attribute::Usage(UsagePart::Cached) => tokens.cached,
                Attribute::Usage(UsagePart::Total) => tokens.total,
                _ => return None,
            };
            Some(Value::Int(count.try_into().unwrap_or(i64::MAX)))
        };
        let answered = Answered { request: &self.request, response: &response, steps: &Cell::new(0) };
        whole_number(&self.cost.evaluate(&answered).ok()?)
    }
}
