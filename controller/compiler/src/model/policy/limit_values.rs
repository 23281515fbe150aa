//! Lowers a limit's counters and amounts, and says which of its parts may read the reply.

use postern_api::decode::{Unknown, decode};
use postern_api::spec::CounterSpec;
use postern_api::{Field, Problem};
use postern_shared::expr::{Attribute, Read, Scope, Source};
use serde_json::Value as Json;

use super::lowering::{Lowering, exactly_one, non_empty};

pub(super) fn reads_response(reads: &[Read]) -> bool {
    reads.iter().any(|read| read.attribute == Attribute::ResponseCode)
}

/// For what is worked out before there is a reply.
pub(super) fn refuse_reply(reads: &[Read], field: &Field) -> Result<(), Problem> {
    if reads_response(reads) {
        return Err(field.invalid("`response.code` can be read only by a limit's own `when`"));
    }
    refuse_usage(reads, field)
}

pub(super) fn refuse_usage(reads: &[Read], field: &Field) -> Result<(), Problem> {
    if reads.iter().any(|read| matches!(read.attribute, Attribute::Usage(_))) {
        return Err(field.invalid("`usage` can be read only by a token limit's `cost`"));
    }
    Ok(())
}

pub(super) fn counter(json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Source, Problem> {
    if lowering.is_v1beta2() && !json.is_object() {
        return lowering.source(
            Source::Selector(decode(json, field, Unknown::Refuse, &[])?),
            field,
            Scope::Limit,
        );
    }
    if json.is_string() {
        return Err(field.malformed("expected a mapping, found text").hint("write `- expression: …`"));
    }
    let spec: CounterSpec = decode(json, field, Unknown::Refuse, &[])?;
    match (non_empty(&spec.expression), non_empty(&spec.selector)) {
        (Some(text), None) => {
            lowering.source(Source::Cel(text.to_owned()), &field.key("expression"), Scope::Limit)
        }
        (None, Some(text)) => {
            lowering.source(Source::Selector(text.to_owned()), &field.key("selector"), Scope::Limit)
        }
        _ => Err(exactly_one(field, "expression, selector")),
    }
}

/// A whole number, or an expression.
pub(super) fn amount(json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Source, Problem> {
    let text = match json {
        Json::Object(_) => return counter(json, field, lowering),
        Json::Number(_) => decode::<u32>(json, field, Unknown::Refuse, &[])?.to_string(),
        _ => decode(json, field, Unknown::Refuse, &[])?,
    };
    lowering.source(Source::Cel(text), field, Scope::Limit)
}
