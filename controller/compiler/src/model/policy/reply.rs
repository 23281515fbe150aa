//! Lowers a policy's own 401, 403 or 429.

use postern_api::spec::ReplySpec;
use postern_api::{Field, Problem};
use postern_shared::config;

use super::credential::header_name;
use super::lowering::Lowering;

pub(super) fn reply(
    spec: &ReplySpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<config::Reply, Problem> {
    if spec.code.is_some_and(|code| !(300..600).contains(&code)) {
        return Err(field
            .key("code")
            .invalid("a refusal cannot have this status")
            .hint("choose one from 300 to 599"));
    }
    let headers = lowering.values(&spec.headers, &field.key("headers"))?.into_iter();
    let mut value =
        |spec: &Option<_>, key| spec.as_ref().map(|spec| lowering.value(spec, &field.key(key))).transpose();
    Ok(config::Reply {
        status: spec.code,
        message: value(&spec.message, "message")?,
        body: value(&spec.body, "body")?,
        headers: headers
            .map(|(name, value)| Ok((header_name(&name, &field.key("headers").key(&name))?, value)))
            .collect::<Result<_, _>>()?,
    })
}
