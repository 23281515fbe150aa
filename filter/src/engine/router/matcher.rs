//! One match of a route's rule, with Envoy's meaning.

use std::cell::Cell;

use postern_shared::config::{Accuracy, Match, QUERY_MARK, Text};
use postern_shared::expr::{ParseError, whole_regex};
use regex_lite::{Regex, RegexBuilder};

use crate::engine::request::Request;

/// What a list of changed inputs calls the path.
pub(super) const PATH: &str = ":path";

/// What one request may spend on routes' regexes, so that no tenant's route can stall a worker.
const MAX_STEPS: usize = 2_000_000;
/// What a compiled regex may take. The library does not tell its size, so each is tried.
const REGEX_SIZES: [usize; 5] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];
/// A match may visit every state, of about 32 bytes, for each byte of text. Eight visits are a step.
const REGEX_BYTES_PER_STEP: usize = 32 * 8;

/// Whether Envoy would find that a request fits a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// Postern cannot tell, so it must be safe either way.
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

/// A request, and what matching it has cost so far.
pub(in crate::engine) struct Matching<'a> {
    request: &'a Request<'a>,
    path: &'a str,
    steps: Cell<usize>,
}

impl<'a> Matching<'a> {
    pub(in crate::engine) fn new(request: &'a Request<'a>, path: &'a str) -> Self {
        Self { request, path, steps: Cell::new(0) }
    }

    pub(in crate::engine) fn probe(&self) -> Probe<'_> {
        Probe { request: self.request, path: self.path, unknown: &[], steps: &self.steps }
    }
}

/// One form of a request, to try matches on.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Probe<'a> {
    pub(super) request: &'a Request<'a>,
    /// It stands in for the request's own.
    pub(super) path: &'a str,
    /// The headers and query parameters that may have any value, or none.
    pub(super) unknown: &'a [&'a str],
    pub(super) steps: &'a Cell<usize>,
}

pub(super) struct Matcher {
    path: Option<TextMatcher>,
    method: Option<String>,
    /// Headers, and query parameters with their mark.
    named: Vec<(String, TextMatcher)>,
    accuracy: Accuracy,
}

enum TextMatcher {
    Exact(String),
    Prefix(String),
    Present,
    Regex { regex: Regex, steps_per_byte: usize },
}

impl Matcher {
    pub(super) fn new(stated: Match) -> Result<Self, ParseError> {
        let query = stated.query.into_iter().map(|(name, text)| (format!("{QUERY_MARK}{name}"), text));
        let mut named = Vec::new();
        for (name, text) in stated.headers.into_iter().chain(query) {
            // Envoy keeps the two as one header.
            let name = if name == "host" { ":authority".to_owned() } else { name };
            named.push((
                name,
                if text.means_present() { TextMatcher::Present } else { TextMatcher::new(text)? },
            ));
        }
        Ok(Self {
            path: stated.path.map(TextMatcher::new).transpose()?,
            method: stated.method,
            named,
            accuracy: stated.accuracy,
        })
    }

    /// The headers and query parameters that it tests.
    pub(super) fn tested(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(name, _)| name.as_str())
    }

    /// Whether its answer can depend on any of these inputs.
    pub(super) fn tests_any(&self, names: &[&str]) -> bool {
        self.accuracy == Accuracy::Partial
            || names.contains(&PATH)
            || self.tested().any(|name| names.contains(&name))
    }

    /// Whether Postern could not read all that it tests.
    pub(super) fn is_partial(&self) -> bool {
        self.accuracy == Accuracy::Partial
    }

    /// The part of every fitting path that the match fixes.
    pub(super) fn prefix(&self) -> &str {
        match &self.path {
            Some(TextMatcher::Exact(text) | TextMatcher::Prefix(text)) => text,
            _ => "",
        }
    }

    pub(super) fn fit(&self, probe: Probe<'_>) -> Fit {
        if self.method.as_deref().is_some_and(|method| probe.request.pseudo(":method") != Some(method)) {
            return Fit::No;
        }
        let mut fit = if self.is_partial() { Fit::Maybe } else { Fit::Yes };
        if let Some(expected) = &self.path {
            fit = fit.min(expected.fit(probe.path.as_bytes(), self.accuracy, probe.steps));
        }
        for (name, expected) in &self.named {
            if fit == Fit::No {
                break;
            }
            let fit_of = |value: &[u8]| expected.fit(value, self.accuracy, probe.steps);
            fit = fit.min(match name.strip_prefix(QUERY_MARK) {
                _ if probe.unknown.contains(&name.as_str()) => Fit::Maybe,
                Some(name) => probe
                    .request
                    .query_parameter(name)
                    .map_or(Fit::No, |parameter| fit_of(parameter.as_bytes())),
                None => probe.request.header(name).map_or(Fit::No, |value| fit_of(&value)),
            });
        }
        fit
    }
}

impl TextMatcher {
    fn new(text: Text) -> Result<Self, ParseError> {
        Ok(match text {
            Text::Exact(text) => Self::Exact(text),
            Text::Prefix(prefix) => Self::Prefix(prefix),
            Text::Regex(pattern) => {
                let regex = whole_regex(&pattern)?;
                let [smaller @ .., largest] = REGEX_SIZES;
                let fits_in =
                    |size: &usize| RegexBuilder::new(regex.as_str()).size_limit(*size).build().is_ok();
                let size = smaller.into_iter().find(fits_in).unwrap_or(largest);
                Self::Regex { regex, steps_per_byte: size / REGEX_BYTES_PER_STEP }
            }
        })
    }

    fn fit(&self, text: &[u8], accuracy: Accuracy, steps: &Cell<usize>) -> Fit {
        match self {
            Self::Exact(expected) => Fit::from(text == expected.as_bytes()),
            Self::Prefix(prefix) => {
                Fit::from(matches!(text.strip_prefix(prefix.as_bytes()), Some([] | [b'/', ..])))
            }
            Self::Present => Fit::Yes,
            Self::Regex { regex, steps_per_byte } => {
                let spent = steps.get().saturating_add(text.len().saturating_mul(*steps_per_byte));
                match str::from_utf8(text) {
                    Ok(text) if spent <= MAX_STEPS && (accuracy == Accuracy::Exact || text.is_ascii()) => {
                        steps.set(spent);
                        let is_match = regex.is_match(text);
                        // Some releases of Envoy read the text as UTF-8, and others as Latin-1.
                        let as_latin_1 = || text.bytes().map(char::from).collect::<String>();
                        if text.is_ascii() || regex.is_match(&as_latin_1()) == is_match {
                            Fit::from(is_match)
                        } else {
                            Fit::Maybe
                        }
                    }
                    _ => Fit::Maybe,
                }
            }
        }
    }
}
