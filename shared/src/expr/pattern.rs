//! Regular expressions, within limits of size and of cost.

use regex_lite::{Regex, RegexBuilder};

use super::{Environment, EvalError, ParseError, check_length};

/// What a compiled regex may take. It is tried in each, since the library does not tell its size.
const SIZES: [usize; 5] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];
/// A match may visit every state, of about 32 bytes, for each byte of text. Eight visits are a step.
const BYTES_PER_STEP: usize = 32 * 8;

/// A regex in a policy, which pays for its matches.
#[derive(Debug)]
pub(super) struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, ParseError> {
        check_length(pattern)?;
        let build = |size| {
            let regex = RegexBuilder::new(pattern).size_limit(size).build();
            regex.map(|regex| Self { regex, steps_per_byte: size / BYTES_PER_STEP })
        };
        let [smaller @ .., largest] = SIZES;
        smaller.into_iter().find_map(|size| build(size).ok()).map_or_else(|| build(largest), Ok).map_err(
            |error| {
                ParseError::new(format!("invalid regular expression: {error}"))
                    .with_hint("the syntax is RE2's, without Unicode classes such as \\p{L}")
            },
        )
    }

    pub(super) fn is_match(&self, text: &str, environment: &dyn Environment) -> Result<bool, EvalError> {
        environment.spend(text.len().saturating_mul(self.steps_per_byte))?;
        Ok(self.regex.is_match(text))
    }
}

/// Compiles a regex within the size limits. It matches anywhere unless it is anchored.
pub fn regex(pattern: &str) -> Result<Regex, ParseError> {
    Pattern::new(pattern).map(|pattern| pattern.regex)
}

/// Compiles a regex that must match the whole text, as Envoy's route matchers do.
pub fn whole_regex(pattern: &str) -> Result<Regex, ParseError> {
    // Alone first, so that a stray parenthesis cannot close the group that anchors it.
    regex(pattern)?;
    regex(&format!("^(?:{pattern})$"))
}
