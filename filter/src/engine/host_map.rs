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

    /// The value for exactly this pattern, which starts as the default.
    pub(super) fn entry(&mut self, pattern: &str) -> &mut T
    where
        T: Default,
    {
        match pattern.strip_prefix('*') {
            Some("") => self.any.get_or_insert_default(),
            Some(suffix) => self.wildcard.entry(suffix.to_owned()).or_default(),
            None => self.exact.entry(pattern.to_owned()).or_default(),
        }
    }

    /// `name` is in lower case, and has no port.
    pub(super) fn find(&self, name: &str) -> Option<&T> {
        self.covering(name).next()
    }

    /// Envoy files a wildcard server name under what follows its `*`, and tries that as an exact name too.
    pub(super) fn find_server_name(&self, name: &str) -> Option<&T> {
        self.wildcard.get(name).or_else(|| self.find(name))
    }

    /// The value of each pattern that covers `name`, narrowest first.
    pub(super) fn covering(&self, name: &str) -> impl Iterator<Item = &T> {
        let earliest = name.len().saturating_sub(MAX_NAME_BYTES).max(1);
        let end = if self.wildcard.is_empty() { 0 } else { name.len() };
        let dots = (earliest..end).filter(|position| name.as_bytes().get(*position) == Some(&b'.'));
        let by_suffix = dots.filter_map(|position| self.wildcard.get(name.get(position..)?));
        self.exact.get(name).into_iter().chain(by_suffix).chain(&self.any)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wildcard.is_empty() && self.any.is_none()
    }
}

pub(super) fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
