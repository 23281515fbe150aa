//! Finds the most specific hostname pattern for a name, as Envoy does.

use std::borrow::Cow;
use std::collections::HashMap;

/// No hostname is longer, so a huge `Host` costs no more look-ups than an ordinary one.
const MAX_NAME_BYTES: usize = 253;

pub(super) struct HostMap<T> {
    exact: HashMap<String, T>,
    /// By what follows the `*`.
    wildcard: HashMap<String, T>,
    any: Option<T>,
}

impl<T> Default for HostMap<T> {
    fn default() -> Self {
        Self { exact: HashMap::new(), wildcard: HashMap::new(), any: None }
    }
}

impl<T> HostMap<T> {
    /// The first value for a pattern stays.
    pub(super) fn insert(&mut self, pattern: String, value: T) {
        match pattern.strip_prefix('*') {
            Some("") => self.any.get_or_insert(value),
            Some(suffix) => self.wildcard.entry(suffix.to_owned()).or_insert(value),
            None => self.exact.entry(pattern).or_insert(value),
        };
    }

    /// `name` is in lower case, and has no port.
    pub(super) fn find(&self, name: &str) -> Option<&T> {
        let by_suffix = || {
            let earliest = name.len().saturating_sub(MAX_NAME_BYTES).max(1);
            let mut dots = name.match_indices('.').filter(|(at, _)| *at >= earliest);
            dots.find_map(|(at, _)| self.wildcard.get(name.get(at..)?))
        };
        self.exact.get(name).or_else(by_suffix).or(self.any.as_ref())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wildcard.is_empty() && self.any.is_none()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.exact.values().chain(self.wildcard.values()).chain(&self.any)
    }
}

pub(super) fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
