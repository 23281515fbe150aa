//! A policy's own wording of a refusal.

use postern_shared::config;
use postern_shared::expr::{Expression, ParseError, Value};

use super::context::EvalContext;
use super::parser::Parser;
use super::request::header_text;
use super::verdict::Refusal;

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

    /// Changes a default refusal. A part that cannot be evaluated is left out.
    pub(super) fn apply(&self, refusal: &mut Refusal<'_>, eval: &EvalContext<'_>) {
        // The request is refused whatever its body has, so the wording does not wait for that.
        let asks = eval.context.body_asks();
        let value = |expression: &Expression| expression.evaluate(eval).ok().filter(|value| !value.is_null());
        let text = |expression: &Expression| header_text(&value(expression)?);
        refusal.status = self.status.unwrap_or(refusal.status);
        if let Some(message) = self.message.as_ref().and_then(text) {
            refusal.own_reason = Some(std::mem::replace(&mut refusal.reason, message.into()));
        }
        if !self.headers.is_empty() {
            refusal.headers.clear();
        }
        for (name, expression) in &self.headers {
            let texts: Vec<String> = match value(expression) {
                // Cookies cannot be joined by commas.
                Some(Value::List(cookies)) if name == "set-cookie" => {
                    cookies.iter().filter_map(header_text).collect()
                }
                other => other.as_ref().and_then(header_text).into_iter().collect(),
            };
            refusal.headers.extend(texts.into_iter().map(|text| (name.clone(), text)));
        }
        if let Some(body) = self.body.as_ref().and_then(value) {
            (refusal.body, refusal.has_final_body) = (Some(body.text().into_owned()), true);
        }
        eval.context.restore_body_asks(asks);
    }
}
