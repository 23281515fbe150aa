//! Finds a key or token in a request.

use std::borrow::Cow;

use postern_shared::config::Credential;

use super::failure::Failure;
use crate::engine::path::percent_decode;
use crate::engine::request::{Request, query_pairs};

/// Several times the largest tokens in use.
pub(super) const MAX_BYTES: usize = 32 * 1024;
pub(super) const SUBPROTOCOL_HEADER: &str = "sec-websocket-protocol";

#[inline(never)]
pub(super) fn find<'a>(credential: &Credential, request: &Request<'a>) -> Result<Cow<'a, str>, Failure> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Failure::Invalid("the credential is not UTF-8"));
    let found: Cow<'a, str> = match credential {
        Credential::Prefix(prefix) => {
            let (scheme, rest) = text(only(request.values("authorization"))?)?
                .split_at_checked(prefix.len())
                .ok_or(Failure::Absent)?;
            let has_scheme = scheme.eq_ignore_ascii_case(prefix) && rest.starts_with(' ');
            // This runs for every new token, and takes far less code than `trim_start_matches`.
            let spaces = rest.bytes().take_while(|byte| *byte == b' ').count();
            rest.get(spaces..).filter(|_| has_scheme).ok_or(Failure::Absent)?.into()
        }
        Credential::Header(name) => text(only(request.values(name))?)?.into(),
        Credential::Query(name) => {
            let pairs = query_pairs(request.query().unwrap_or_default());
            let (_, value) = only(pairs.filter(|(key, _)| percent_decode(key) == *name))?;
            if value.contains('+') {
                percent_decode(&value.replace('+', " ")).into_owned().into()
            } else {
                percent_decode(value)
            }
        }
        Credential::Cookie(name) => {
            let mut values = request
                .cookies()
                .into_iter()
                .filter_map(|cookie| cookie.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
            // Browsers repeat a cookie that is set for several paths, the most specific first.
            text(values.next().ok_or(Failure::Absent)?)?.into()
        }
        Credential::Subprotocol(prefix) => {
            text(only(subprotocols(request).filter_map(|entry| entry.strip_prefix(prefix.as_bytes())))?)?
                .into()
        }
    };
    match found.len() {
        0 => Err(Failure::Absent),
        1..=MAX_BYTES => Ok(found),
        _ => Err(Failure::Invalid("the credential is too long")),
    }
}

pub(super) fn subprotocols<'a>(request: &Request<'a>) -> impl Iterator<Item = &'a [u8]> {
    request
        .values(SUBPROTOCOL_HEADER)
        .flat_map(|header| header.split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// All that [`find`] goes by, and cheaper to get: a header's value is not checked to be text.
pub(in crate::engine) fn as_sent<'a>(
    credential: &Credential,
    request: &Request<'a>,
) -> Option<Cow<'a, [u8]>> {
    if let Some(name) = own_header(credential) {
        return request.sole_value(name).map(Cow::Borrowed);
    }
    Some(match find(credential, request).ok()? {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    })
}

/// With two values, the backend might trust the one that was not checked.
#[inline(always)]
pub(super) fn only<T>(mut values: impl Iterator<Item = T>) -> Result<T, Failure> {
    let first = values.next().ok_or(Failure::Absent)?;
    if values.next().is_some() { Err(Failure::Invalid("the credential is repeated")) } else { Ok(first) }
}

/// What `WWW-Authenticate` calls the credential.
pub(super) fn challenge_name(credential: &Credential) -> &str {
    let (Credential::Prefix(name)
    | Credential::Header(name)
    | Credential::Query(name)
    | Credential::Cookie(name)
    | Credential::Subprotocol(name)) = credential;
    name
}

/// The header that has the credential.
#[inline(always)]
pub(in crate::engine) fn header_of(place: &Credential) -> &str {
    match place {
        Credential::Prefix(_) => "authorization",
        Credential::Header(name) => name,
        Credential::Query(_) => ":path",
        Credential::Cookie(_) => "cookie",
        Credential::Subprotocol(_) => SUBPROTOCOL_HEADER,
    }
}

/// The header that has the credential, if it has nothing else.
#[inline(always)]
pub(in crate::engine) fn own_header(place: &Credential) -> Option<&str> {
    matches!(place, Credential::Prefix(_) | Credential::Header(_)).then_some(header_of(place))
}
