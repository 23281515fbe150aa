//! Finds a key or token in a request.

use std::borrow::Cow;

use postern_shared::config::Credential;

use super::failure::Failure;
use crate::engine::context::EvalContext;
use crate::engine::path::percent_decode;
use crate::engine::request::query_pairs;

/// Several times the largest tokens in use.
pub(super) const MAX_BYTES: usize = 32 * 1024;

pub(super) fn find<'a>(credential: &Credential, eval: &EvalContext<'a>) -> Result<Cow<'a, str>, Failure> {
    let request = eval.context.request;
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Failure::Invalid("the credential is not UTF-8"));
    let found: Cow<'a, str> = match credential {
        Credential::Prefix(prefix) => {
            let (scheme, rest) = text(only(request.values("authorization"))?)?
                .split_at_checked(prefix.len())
                .ok_or(Failure::Absent)?;
            let has_scheme = scheme.eq_ignore_ascii_case(prefix) && rest.starts_with(' ');
            has_scheme.then(|| rest.trim_start_matches(' ')).ok_or(Failure::Absent)?.into()
        }
        Credential::Header(name) => text(only(request.values(name))?)?.into(),
        Credential::Query(name) => {
            let pairs = query_pairs(eval.query().unwrap_or_default());
            let (_, value) = only(pairs.filter(|(key, _)| percent_decode(key) == *name))?;
            percent_decode(&value.replace('+', " ")).into_owned().into()
        }
        Credential::Cookie(name) => {
            let cookies = request.values("cookie").flat_map(|header| header.split(|byte| *byte == b';'));
            let mut values = cookies
                .filter_map(|cookie| cookie.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="));
            // Browsers repeat a cookie that is set for several paths, the most specific first.
            text(values.next().ok_or(Failure::Absent)?)?.into()
        }
    };
    match found.len() {
        0 => Err(Failure::Absent),
        1..=MAX_BYTES => Ok(found),
        _ => Err(Failure::Invalid("the credential is too long")),
    }
}

/// With two values, the backend might trust the one that was not checked.
pub(super) fn only<T>(mut values: impl Iterator<Item = T>) -> Result<T, Failure> {
    let first = values.next().ok_or(Failure::Absent)?;
    if values.next().is_some() { Err(Failure::Invalid("the credential is repeated")) } else { Ok(first) }
}

/// What `WWW-Authenticate` calls the credential.
pub(super) fn challenge_name(credential: &Credential) -> &str {
    let (Credential::Prefix(name)
    | Credential::Header(name)
    | Credential::Query(name)
    | Credential::Cookie(name)) = credential;
    name
}
