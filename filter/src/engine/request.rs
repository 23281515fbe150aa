//! A request's headers, as the bytes that the client sent.

use std::borrow::Cow;

use postern_shared::expr::Value;

/// Header names are in lower case, and `:method`, `:authority`, `:path` and `:scheme` are among them.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    /// One of these is empty. A `Cow` would keep the request's lifetime from being shortened.
    owned: Vec<(&'a [u8], &'a [u8])>,
    borrowed: &'a [(&'a [u8], &'a [u8])],
    is_unfinished: bool,
}

impl<'a> Request<'a> {
    pub fn new(headers: Vec<(&'a [u8], &'a [u8])>) -> Self {
        Self { owned: headers, borrowed: &[], is_unfinished: false }
    }

    pub fn borrowing(headers: &'a [(&'a [u8], &'a [u8])]) -> Self {
        Self { owned: Vec::new(), borrowed: headers, is_unfinished: false }
    }

    /// Says whether the stream goes on after the headers. A body then need not have a `content-length`.
    pub fn unfinished(self, is_unfinished: bool) -> Self {
        Self { is_unfinished, ..self }
    }

    pub(super) fn content_length(&self) -> Option<u64> {
        str::from_utf8(self.values("content-length").next()?).ok()?.parse().ok()
    }

    /// What follows the headers of a WebSocket's handshake is no body.
    pub(super) fn has_body(&self) -> bool {
        let is_handshake =
            || self.pseudo(":method") == Some("GET") && self.values("upgrade").next().is_some();
        self.content_length().map_or_else(|| self.is_unfinished && !is_handshake(), |length| length > 0)
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        if self.owned.is_empty() { self.borrowed } else { &self.owned }.iter().copied()
    }

    pub(super) fn bytes(&self) -> usize {
        self.headers().map(|(name, value)| name.len() + value.len()).sum()
    }

    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.headers()
            .filter(move |(key, _)| key.len() == name.len() && are_equal(key, name.as_bytes()))
            .map(|(_, value)| value)
    }

    /// Absent if the header is repeated.
    #[inline(always)]
    pub(super) fn sole_value(&self, name: &str) -> Option<&'a [u8]> {
        let mut found = None;
        for (key, value) in self.headers() {
            if key.len() == name.len() && are_equal(key, name.as_bytes()) && found.replace(value).is_some() {
                return None;
            }
        }
        found
    }

    /// The first `:authority` and the first `:path`. Envoy puts them near the start, so one short pass finds both.
    #[inline(always)]
    pub(super) fn authority_and_target(&self) -> Option<(&'a [u8], &'a [u8])> {
        let (mut authority, mut target) = (None, None);
        for (name, value) in self.headers() {
            if name == b":authority" {
                authority = authority.or(Some(value));
            } else if name == b":path" {
                target = target.or(Some(value));
            }
            if let (Some(authority), Some(target)) = (authority, target) {
                return Some((authority, target));
            }
        }
        None
    }

    /// A repeated header's values are joined by commas, as Envoy joins them to match a route.
    pub(super) fn header(&self, name: &str) -> Option<Cow<'a, [u8]>> {
        self.values(name).map(Cow::Borrowed).reduce(|mut joined, value| {
            joined.to_mut().push(b',');
            joined.to_mut().extend_from_slice(&value);
            joined
        })
    }

    /// Each cookie, as `name=value`.
    pub(super) fn cookies(&self) -> Vec<&'a [u8]> {
        let cookies = self.values("cookie").flat_map(|header| header.split(|byte| *byte == b';'));
        cookies.map(<[u8]>::trim_ascii).filter(|cookie| !cookie.is_empty()).collect()
    }

    /// A pseudo-header: empty if it is absent, `None` if it is not UTF-8.
    pub(super) fn pseudo(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.values(name).next().unwrap_or_default()).ok()
    }

    pub(super) fn query(&self) -> Option<&'a str> {
        split_target(self.pseudo(":path")?).1
    }

    /// The first value of a query parameter, undecoded, which is what Envoy matches a route on.
    pub(super) fn query_parameter(&self, name: &str) -> Option<&'a str> {
        query_pairs(self.query()?).find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(super) fn is_preflight(&self) -> bool {
        let has = |name| self.values(name).any(|value| !value.is_empty());
        self.pseudo(":method") == Some("OPTIONS") && has("origin") && has("access-control-request-method")
    }

    pub fn is_grpc(&self) -> bool {
        let kind =
            self.values("content-type").next().and_then(|value| value.strip_prefix(b"application/grpc"));
        matches!(kind, Some([] | [b'+', ..]))
    }

    /// The request as the backend would get it.
    pub(super) fn edited(&self, edits: &'a [(String, Option<String>)]) -> Self {
        let kept =
            self.headers().filter(|(name, _)| edits.iter().all(|(edited, _)| edited.as_bytes() != *name));
        let set =
            edits.iter().filter_map(|(name, value)| Some((name.as_bytes(), value.as_ref()?.as_bytes())));
        Self::new(kept.chain(set).collect())
    }
}

/// The pairs of a query string, undecoded.
pub(super) fn query_pairs(query: &str) -> impl Iterator<Item = (&str, &str)> {
    query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

/// Splits `:path` at its query.
pub(super) fn split_target(target: &str) -> (&str, Option<&str>) {
    let (path, rest) = target.split_at_checked(path_of(target.as_bytes()).len()).unwrap_or((target, ""));
    (path, rest.strip_prefix('?').map(|query| query.split_once('#').map_or(query, |(before, _)| before)))
}

/// The part of `:path` before its query or its fragment.
fn path_of(target: &[u8]) -> &[u8] {
    target.split(|byte| matches!(byte, b'?' | b'#')).next().unwrap_or(target)
}

/// Makes `text` safe as a header's value, or gives up on it.
pub(super) fn header_value(text: Cow<'_, str>) -> Option<String> {
    const MAX_BYTES: usize = 32 * 1024;
    let is_safe =
        text.len() <= MAX_BYTES && !text.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t');
    is_safe.then(|| text.into_owned())
}

/// A list of plain values is joined by commas; anything with more structure is JSON.
pub(super) fn header_text(value: &Value) -> Option<String> {
    let is_plain =
        |item: &Value| !matches!(item, Value::List(_) | Value::Map(_)) && !item.text().contains(',');
    header_value(match value {
        Value::List(items) if items.iter().all(is_plain) => {
            items.iter().map(Value::text).collect::<Vec<_>>().join(",").into()
        }
        other => other.text(),
    })
}

/// In Wasm, `==` compares one byte at a time. It also stops at the first that differs, which a client could time.
#[inline(never)]
pub(crate) fn are_equal(one: &[u8], other: &[u8]) -> bool {
    let differences = |a: &[u8; 8], b: &[u8; 8]| u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
    let words = one.as_chunks().0.iter().zip(other.as_chunks().0);
    one.len() == other.len()
        && words.fold(last_word(one) ^ last_word(other), |all, (a, b)| all | differences(a, b)) == 0
}

/// A number with the last eight bytes of a text, or with all of a shorter one's. Its parts overlap, which saves a loop.
#[inline(always)]
pub(super) fn last_word(text: &[u8]) -> u64 {
    if let Some(last) = text.last_chunk() {
        return u64::from_le_bytes(*last);
    }
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last));
    }
    match (text.first(), text.get(text.len() / 2), text.last()) {
        (Some(first), Some(middle), Some(last)) => u32::from_le_bytes([*first, *middle, *last, 0]).into(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::*;

    #[test]
    fn texts_of_any_length_differ_by_any_one_byte() {
        for length in 0..40 {
            let text = vec![7; length];
            assert!(are_equal(&text, &text) && !are_equal(&text, &vec![7; length + 1]));
            for position in 0..length {
                let mut other = text.clone();
                other[position] = 6;
                assert!(!are_equal(&text, &other), "{position} of {length}");
            }
        }
    }
}
