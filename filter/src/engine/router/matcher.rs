//! One match of a route's rule, with Envoy's meaning.

use postern_shared::config::{Match, Text};
use postern_shared::expr::{ParseError, whole_regex};
use regex_lite::Regex;

use crate::engine::Request;
use crate::engine::request::{query_pairs, split_target};

pub(super) struct Matcher {
    path: Option<TextMatcher>,
    method: Option<String>,
    headers: Vec<(String, TextMatcher)>,
    query: Vec<(String, TextMatcher)>,
}

enum TextMatcher {
    Exact(String),
    Prefix(String),
    Regex(Regex),
}

impl Matcher {
    pub(super) fn new(stated: Match) -> Result<Self, ParseError> {
        let named = |texts: Vec<(String, Text)>| -> Result<Vec<_>, ParseError> {
            texts.into_iter().map(|(name, text)| Ok((name, TextMatcher::new(text)?))).collect()
        };
        Ok(Self {
            path: stated.path.map(TextMatcher::new).transpose()?,
            method: stated.method,
            headers: named(stated.headers)?,
            query: named(stated.query)?,
        })
    }

    pub(super) fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().map(|(name, _)| name.as_str())
    }

    /// `path` stands in for the request's own.
    pub(super) fn fits(&self, request: &Request<'_>, path: &str) -> bool {
        self.path.as_ref().is_none_or(|expected| expected.fits(path))
            && self.method.as_deref().is_none_or(|method| request.pseudo(":method") == Some(method))
            && self.headers.iter().all(|(name, expected)| {
                request.header(name).is_some_and(|value| expected.fits(&String::from_utf8_lossy(&value)))
            })
            && self.query.iter().all(|(name, expected)| {
                let query = request.pseudo(":path").and_then(|target| split_target(target).1);
                let first = query.and_then(|query| query_pairs(query).find(|(key, _)| key == name));
                first.is_some_and(|(_, value)| expected.fits(value))
            })
    }
}

impl TextMatcher {
    fn new(text: Text) -> Result<Self, ParseError> {
        Ok(match text {
            Text::Exact(text) => Self::Exact(text),
            Text::Prefix(prefix) => Self::Prefix(prefix),
            Text::Regex(pattern) => Self::Regex(whole_regex(&pattern)?),
        })
    }

    fn fits(&self, text: &str) -> bool {
        match self {
            Self::Exact(expected) => text == expected,
            Self::Prefix(prefix) => {
                text.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}
