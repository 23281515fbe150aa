//! Regular expressions, within limits of size and of cost.

use regex_lite::{Regex, RegexBuilder};

use super::{Environment, EvalError, ParseError, check_length};

/// What a compiled regex may take. It is tried in each, since the library does not tell its size.
const SIZES: [usize; 5] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];
/// A match may visit every state, of about 32 bytes, for each byte of text. Eight visits are a step.
const BYTES_PER_STEP: usize = 32 * 8;

/// Matching keeps two places for each group in each state, so groups multiply a regex's memory.
const MAX_MATCH_BYTES: usize = 4 << 20;

/// A regex in a policy, which pays for its matches.
#[derive(Debug)]
pub(super) struct Pattern {
    regex: Regex,
    /// The smallest of [`SIZES`] that it fits in.
    size: usize,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, ParseError> {
        check_length(pattern)?;
        let build =
            |size| RegexBuilder::new(pattern).size_limit(size).build().map(|regex| Self { regex, size });
        let [smaller @ .., largest] = SIZES;
        let built = smaller.into_iter().find_map(|size| build(size).ok()).map_or_else(|| build(largest), Ok);
        let built = built.map_err(|error| {
            ParseError::new(format!("invalid regular expression: {error}"))
                .with_hint("the syntax is RE2's, without Unicode classes such as \\p{L}")
        })?;
        if built.match_bytes() > MAX_MATCH_BYTES {
            let message =
                format!("the regular expression's groups need over {} MiB to match", MAX_MATCH_BYTES >> 20);
            return Err(ParseError::new(message).with_hint("write (?:…) for a group that captures nothing"));
        }
        Ok(built)
    }

    /// Matches only the whole of a text.
    pub(super) fn whole(pattern: &str) -> Result<Self, ParseError> {
        // Alone first, so that a stray parenthesis cannot close the group that anchors it.
        Self::new(pattern)?;
        Self::new(&format!("^(?:{pattern})$"))
    }

    fn match_bytes(&self) -> usize {
        (self.size / 2).saturating_mul(self.regex.captures_len())
    }

    /// The most memory that it takes, once it has been used.
    pub(super) fn bytes(&self) -> usize {
        self.size + self.match_bytes()
    }

    pub(super) fn is_match(&self, text: &str, environment: &dyn Environment) -> Result<bool, EvalError> {
        environment.spend(text.len().max(1).saturating_mul(self.size / BYTES_PER_STEP))?;
        Ok(self.regex.is_match(text))
    }
}

/// Compiles a regex within the size limits. It matches anywhere unless it is anchored.
pub fn regex(pattern: &str) -> Result<Regex, ParseError> {
    Pattern::new(pattern).map(|pattern| pattern.regex)
}

/// Compiles a regex that must match the whole text, as Envoy's route matchers do.
pub fn whole_regex(pattern: &str) -> Result<Regex, ParseError> {
    Pattern::whole(pattern).map(|pattern| pattern.regex)
}
