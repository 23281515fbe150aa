//! A policy's own 401 and 403 replies.

use postern_shared::config;
use postern_shared::expr::{Expression, ParseError};

use super::header_text;
use crate::engine::context::EvalContext;
use crate::engine::parser::Parser;
use crate::engine::verdict::Refusal;

/// Where Kuadrant's clients look for the reason.
const KUADRANT_REASON_HEADER: &str = "x-ext-auth-reason";

pub(super) struct Reply {
    status: Option<u16>,
    message: Option<Expression>,
    headers: Vec<(String, Expression)>,
    body: Option<Expression>,
}

impl Reply {
    pub(super) fn load(reply: &config::Reply, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            status: reply.status.filter(|status| (300..600).contains(status)),
            message: parser.optional(reply.message.as_ref())?,
            headers: parser.named(&reply.headers)?,
            body: parser.optional(reply.body.as_ref())?,
        })
    }
}

/// Applies `reply` to the default refusal. A part that cannot be evaluated is left out.
pub(super) fn finish<'e>(
    mut refusal: Refusal<'e>,
    mut kuadrant_reason: String,
    reply: Option<&Reply>,
    eval: &EvalContext<'_>,
) -> Refusal<'e> {
    if let Some(reply) = reply {
        let value = |expression: &Expression| expression.evaluate(eval).ok().filter(|value| !value.is_null());
        let text = |expression: &Expression| header_text(&value(expression)?);
        refusal.status = reply.status.unwrap_or(refusal.status);
        if let Some(message) = reply.message.as_ref().and_then(text) {
            kuadrant_reason.clone_from(&message);
            refusal.own_reason = Some(std::mem::replace(&mut refusal.reason, message.into()));
        }
        if !reply.headers.is_empty() {
            refusal.headers =
                reply.headers.iter().filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect();
        }
        refusal.body = reply.body.as_ref().and_then(value).map(|body| body.text().into_owned());
    }
    refusal.headers.push((KUADRANT_REASON_HEADER.to_owned(), kuadrant_reason));
    refusal
}
