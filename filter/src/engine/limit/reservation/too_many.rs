//! The 429.

use postern_shared::expr::Value;

use crate::engine::limit::Limit;
use crate::engine::verdict::{Outcome, Quota, Refusal};

/// For a longer `retry-after`, some clients of language models sleep that long and others try again at once.
const LONGEST_RETRY_SECONDS: u64 = 60;

pub(super) fn refusal(limit: &Limit, quota: Quota, reason: String) -> Refusal<'static> {
    let mut refusal = Refusal::new(Outcome::Limited, reason);
    refusal.body = Some("Too Many Requests\n".to_owned());
    if limit.llm_errors {
        let message = format!("{}; try again in {} s", refusal.reason, quota.reset_seconds);
        refusal.set_json_body(llm_error(&message));
    }
    add_retry_headers(limit, quota, &mut refusal);
    refusal
}

/// A header that the policy states itself stays as it is.
pub(super) fn add_retry_headers(limit: &Limit, quota: Quota, refusal: &mut Refusal<'_>) {
    let mut add = |name: &str, value: String| {
        if refusal.headers.iter().all(|(stated, _)| stated != name) {
            refusal.headers.push((name.to_owned(), value));
        }
    };
    add("retry-after", quota.reset_seconds.to_string());
    if limit.llm_errors || (limit.tokens.is_some() && quota.reset_seconds > LONGEST_RETRY_SECONDS) {
        add("x-should-retry", "false".to_owned());
    }
}

/// It has the fields that the clients of OpenAI, Anthropic and Gemini each look for.
fn llm_error(message: &str) -> String {
    let fields = [
        ("type", "rate_limit_error"),
        ("code", "rate_limit_exceeded"),
        ("status", "RESOURCE_EXHAUSTED"),
        ("message", message),
    ];
    let error = Value::map(fields.map(|(name, value)| (name.into(), value.into())));
    Value::map([("type".into(), "error".into()), ("error".into(), error)]).text().into_owned()
}
