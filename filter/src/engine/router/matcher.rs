//! One match of a route's rule, with Envoy's meaning.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use postern_shared::config::{Accuracy, Index, Match, QUERY_MARK, Text};
use postern_shared::expr::{ParseError, whole_regex};
use regex_lite::{Regex, RegexBuilder};
use smallvec::SmallVec;

use crate::engine::request::{Request, are_equal};

/// What a list of changed inputs calls the path.
pub(super) const PATH: &str = ":path";

/// What one request may spend on routes' regexes, so that no tenant's route can stall a worker.
const MAX_STEPS: usize = 2_000_000;
/// What a compiled regex may take. The library does not tell its size, so each is tried.
const REGEX_SIZES: [usize; 5] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];
/// A match may visit every state, of about 32 bytes, for each byte of text. Eight visits are a step.
const REGEX_BYTES_PER_STEP: usize = 32 * 8;

/// A binding that took more matches than this is not worth remembering.
const MAX_TRIED: usize = 4;

/// A rule, and the position of one of its matches.
pub(super) type Entry = (Index, Index);

/// Whether Envoy would find that a request fits a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Fit {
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
    tried: RefCell<Trials>,
}

impl<'a> Matching<'a> {
    pub(in crate::engine) fn new(request: &'a Request<'a>, path: &'a str) -> Self {
        Self { request, path, steps: Cell::new(0), tried: RefCell::default() }
    }

    pub(in crate::engine) fn probe(&self) -> Probe<'_> {
        Probe {
            request: self.request,
            path: self.path.as_bytes(),
            unknown: &[],
            steps: &self.steps,
            tried: Some(&self.tried),
        }
    }

    /// Absent if there were too many.
    pub(in crate::engine) fn tried(&self) -> Option<TriedMatches> {
        let tried = self.tried.take().0;
        (tried.len() <= MAX_TRIED).then(|| TriedMatches(tried.into_boxed_slice()))
    }
}

/// The matches that a request has been tried on so far, with their answers.
#[derive(Default)]
pub(super) struct Trials(SmallVec<[(Rc<Matcher>, Fit); MAX_TRIED + 1]>);

impl Trials {
    pub(super) fn add(&mut self, matcher: &Rc<Matcher>, fit: Fit) {
        if self.0.len() <= MAX_TRIED {
            self.0.push((matcher.clone(), fit));
        }
    }
}

/// All the matches that a request was tried on, with their answers.
pub(in crate::engine) struct TriedMatches(Box<[(Rc<Matcher>, Fit)]>);

impl TriedMatches {
    /// Whether each match gives the same answer for this request.
    #[inline(never)]
    pub(in crate::engine) fn fit_as_before(&self, request: &Request<'_>, path: &[u8]) -> bool {
        let probe = Probe { request, path, unknown: &[], steps: &Cell::new(0), tried: None };
        self.0.iter().all(|(matcher, fit)| matcher.fit(probe) == *fit)
    }

    /// Present if the request fitted the only match, which tests nothing but this prefix of the path. Most rules are
    /// like that.
    pub(in crate::engine) fn sole_prefix(&self) -> Option<&[u8]> {
        let [(matcher, Fit::Yes)] = &*self.0 else { return None };
        let Some(TextMatcher::Prefix(prefix)) = &matcher.path else { return None };
        (matcher.method.is_none() && matcher.named.is_empty() && !matcher.is_partial()).then_some(prefix)
    }
}

/// A prefix is made of whole segments.
#[inline(always)]
pub(in crate::engine) fn has_prefix(path: &[u8], prefix: &[u8]) -> bool {
    matches!(path.split_at_checked(prefix.len()), Some((start, [] | [b'/', ..])) if are_equal(start, prefix))
}

/// One form of a request, to try matches on.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Probe<'a> {
    pub(super) request: &'a Request<'a>,
    /// It stands in for the request's own.
    pub(super) path: &'a [u8],
    /// The headers and query parameters that may have any value, or none.
    pub(super) unknown: &'a [&'a str],
    pub(super) steps: &'a Cell<usize>,
    pub(super) tried: Option<&'a RefCell<Trials>>,
}

pub(in crate::engine) struct Matcher {
    path: Option<TextMatcher>,
    method: Option<String>,
    /// Headers, and query parameters with their mark.
    named: Vec<Named>,
    accuracy: Accuracy,
}

struct Named {
    name: String,
    expected: TextMatcher,
    /// The match fits if this test fails.
    is_inverted: bool,
}

enum TextMatcher {
    Exact(Box<[u8]>),
    Prefix(Box<[u8]>),
    StartsWith(Box<[u8]>),
    IgnoringCase { text: Box<[u8]>, is_whole: bool },
    Present,
    Regex { regex: Regex, steps_per_byte: usize },
}

impl Matcher {
    pub(super) fn new(stated: Match) -> Result<Self, ParseError> {
        let query = stated.query.into_iter().map(|(name, text)| (format!("{QUERY_MARK}{name}"), text));
        let required = stated.headers.into_iter().chain(query).map(|test| (test, false));
        let mut named = Vec::new();
        for ((name, text), is_inverted) in
            required.chain(stated.without_headers.into_iter().map(|test| (test, true)))
        {
            // Envoy keeps the two as one header.
            let name = if name == "host" { ":authority".to_owned() } else { name };
            let expected = if text.means_present() { TextMatcher::Present } else { TextMatcher::new(text)? };
            named.push(Named { name, expected, is_inverted });
        }
        let path = |text| match (text, stated.ignore_case) {
            (Text::Exact(text), true) => {
                Ok(TextMatcher::IgnoringCase { text: text.as_bytes().into(), is_whole: true })
            }
            (Text::StartsWith(text), true) => {
                Ok(TextMatcher::IgnoringCase { text: text.as_bytes().into(), is_whole: false })
            }
            (text, _) => TextMatcher::new(text),
        };
        Ok(Self {
            path: stated.path.map(path).transpose()?,
            method: stated.method,
            named,
            accuracy: stated.accuracy,
        })
    }

    /// The headers and query parameters that it tests.
    pub(super) fn tested(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|test| test.name.as_str())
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

    /// What follows the segments that the match fixes, if `path` starts with them.
    pub(super) fn rest_of<'p>(&self, path: &'p str) -> Option<&'p str> {
        let prefix: &[u8] = match &self.path {
            Some(
                TextMatcher::Prefix(text)
                | TextMatcher::Exact(text)
                | TextMatcher::StartsWith(text)
                | TextMatcher::IgnoringCase { text, .. },
            ) => text,
            _ => return Some(path),
        };
        let (_, rest) = path
            .split_at_checked(prefix.len())
            .filter(|(start, _)| start.as_bytes().eq_ignore_ascii_case(prefix))?;
        // A prefix that ends within a segment fixes that one too.
        if prefix.ends_with(b"/") { Some(rest) } else { rest.get(rest.find('/')?..) }
    }

    #[inline(always)]
    pub(super) fn fit(&self, probe: Probe<'_>) -> Fit {
        let sent = || probe.request.values(":method").next().unwrap_or_default();
        if self.method.as_ref().is_some_and(|method| sent() != method.as_bytes()) {
            return Fit::No;
        }
        let mut fit = if self.is_partial() { Fit::Maybe } else { Fit::Yes };
        if let Some(expected) = &self.path {
            fit = fit.min(expected.fit(probe.path, self.accuracy, probe.steps));
        }
        if self.named.is_empty() { fit } else { self.fit_named(fit, probe) }
    }

    #[inline(never)]
    fn fit_named(&self, mut fit: Fit, probe: Probe<'_>) -> Fit {
        for Named { name, expected, is_inverted } in &self.named {
            if fit == Fit::No {
                break;
            }
            let fit_of = |value: &[u8]| expected.fit(value, self.accuracy, probe.steps);
            let of_test = match name.strip_prefix(QUERY_MARK) {
                _ if probe.unknown.contains(&name.as_str()) => Fit::Maybe,
                Some(name) => probe
                    .request
                    .query_parameter(name)
                    .map_or(Fit::No, |parameter| fit_of(parameter.as_bytes())),
                None => match probe.request.header(name) {
                    Some(value) => fit_of(&value),
                    None if *is_inverted && !matches!(expected, TextMatcher::Present) => fit_of(b""),
                    None => Fit::No,
                },
            };
            fit = fit.min(match of_test {
                Fit::Yes | Fit::No if *is_inverted => Fit::from(of_test == Fit::No),
                _ => of_test,
            });
        }
        fit
    }
}

impl TextMatcher {
    fn new(text: Text) -> Result<Self, ParseError> {
        Ok(match text {
            Text::Exact(text) => Self::Exact(text.as_bytes().into()),
            Text::Prefix(prefix) => Self::Prefix(prefix.as_bytes().into()),
            Text::StartsWith(start) => Self::StartsWith(start.as_bytes().into()),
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

    #[inline(always)]
    fn fit(&self, text: &[u8], accuracy: Accuracy, steps: &Cell<usize>) -> Fit {
        match self {
            Self::Exact(expected) => Fit::from(are_equal(text, expected)),
            Self::Prefix(prefix) => Fit::from(has_prefix(text, prefix)),
            Self::StartsWith(start) => {
                Fit::from(text.get(..start.len()).is_some_and(|sent| are_equal(sent, start)))
            }
            Self::IgnoringCase { text: expected, is_whole } => fit_ignoring_case(text, expected, *is_whole),
            Self::Present => Fit::Yes,
            Self::Regex { regex, steps_per_byte } => fit_regex(regex, *steps_per_byte, text, accuracy, steps),
        }
    }
}

#[inline(never)]
fn fit_ignoring_case(text: &[u8], expected: &[u8], is_whole: bool) -> Fit {
    let compared = if is_whole { Some(text) } else { text.get(..expected.len()) };
    Fit::from(compared.is_some_and(|text| text.eq_ignore_ascii_case(expected)))
}

#[inline(never)]
fn fit_regex(
    regex: &Regex,
    steps_per_byte: usize,
    text: &[u8],
    accuracy: Accuracy,
    steps: &Cell<usize>,
) -> Fit {
    let spent = steps.get().saturating_add(text.len().saturating_mul(steps_per_byte));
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
