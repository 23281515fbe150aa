//! Rewrites a route's regex, which Envoy reads with RE2, so that the filter's library reads it alike.

use std::fmt::Write as _;

use postern_shared::config::Accuracy;
use regex_syntax::hir::{Class, HirKind};

pub(super) struct Translation {
    pub(super) pattern: String,
    pub(super) accuracy: Accuracy,
}

/// What is wrong in RE2 stays wrong, so the result has yet to be compiled.
pub(super) fn translate(pattern: &str) -> Translation {
    let mut translator = Translator { rest: pattern, output: String::new(), is_ascii_only: false };
    let mut folds_case = false;
    while let Some(next) = translator.take() {
        match next {
            '\\' => drop(translator.escape(false)),
            '[' => translator.class(),
            '{' if !starts_a_count(translator.rest) => translator.output.push_str(r"\{"),
            other => {
                let flags = translator.rest.strip_prefix('?').filter(|_| other == '(');
                folds_case |= flags.is_some_and(|flags| {
                    flags.chars().take_while(|flag| flag.is_ascii_lowercase()).any(|flag| flag == 'i')
                });
                translator.output.push(other);
            }
        }
    }
    // RE2 folds by Unicode's rules, in which the Kelvin sign is a `k`.
    let folds_beyond_ascii = folds_case && (!pattern.is_ascii() || pattern.contains(r"\x{"));
    // Where Envoy reads Latin-1, such a count is of the character's last byte only.
    let counts_a_wide_character =
        pattern.as_bytes().windows(2).any(|pair| !pair[0].is_ascii() && b"?*{".contains(&pair[1]));
    let accuracy = if folds_beyond_ascii || counts_a_wide_character {
        Accuracy::Partial
    } else if folds_case || translator.is_ascii_only || !pattern.is_ascii() {
        Accuracy::Ascii
    } else {
        Accuracy::Exact
    };
    Translation { pattern: translator.output, accuracy }
}

/// To RE2, a brace that starts no count is a brace.
fn starts_a_count(after_brace: &str) -> bool {
    let Some((count, _)) = after_brace.split_once('}') else { return false };
    let (least, most) = count.split_once(',').unwrap_or((count, ""));
    !least.is_empty() && least.chars().chain(most.chars()).all(|digit| digit.is_ascii_digit())
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    is_ascii_only: bool,
}

impl<'a> Translator<'a> {
    fn take(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Takes `end` too, and returns what is before it.
    fn take_until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    /// RE2 has no operations on classes, and no class inside another.
    fn class(&mut self) {
        self.output.push('[');
        for opening in ["^", "]"] {
            if let Some(rest) = self.rest.strip_prefix(opening) {
                self.output.push_str(if opening == "]" { r"\]" } else { opening });
                self.rest = rest;
            }
        }
        let mut follows_a_set = false;
        while let Some(next) = self.take() {
            let is_literal_dash = next == '-' && std::mem::take(&mut follows_a_set);
            follows_a_set = false;
            match next {
                ']' => return self.output.push(']'),
                '\\' => follows_a_set = self.escape(true),
                '[' if self.rest.starts_with(':') && self.rest.contains(":]") => {
                    let name = self.take_until(":]");
                    self.output.extend(["[", name, ":]"]);
                    follows_a_set = true;
                }
                '[' | '&' | '~' => self.output.extend(['\\', next]),
                _ if is_literal_dash => self.output.push_str(r"\-"),
                _ => self.output.push(next),
            }
        }
    }

    /// Returns whether the escape stands for a set of characters.
    fn escape(&mut self, is_in_class: bool) -> bool {
        let Some(next) = self.take() else {
            self.output.push('\\');
            return false;
        };
        match next {
            'Q' if !is_in_class => {
                let literal = self.take_until(r"\E");
                self.output.push_str(&regex_lite::escape(literal));
            }
            'C' if !is_in_class => {
                self.is_ascii_only = true;
                self.output.push_str("(?s:.)");
            }
            'p' | 'P' => self.unicode_class(next == 'P', is_in_class),
            'x' if self.rest.starts_with('{') => {
                let digits = self.take_until("}");
                self.output.extend([r"\x", digits, "}"]);
            }
            '0'..='7' if next == '0' || self.rest.starts_with(|digit: char| digit.is_digit(8)) => {
                let mut code = next.to_digit(8).unwrap_or(0);
                for _ in 0..2 {
                    let Some(digit) = self.rest.chars().next().and_then(|digit| digit.to_digit(8)) else {
                        break;
                    };
                    code = code * 8 + digit;
                    self.take();
                }
                write!(self.output, r"\x{{{code:X}}}").ok();
            }
            // The filter's library takes these for the start and the end of a word.
            '<' | '>' => self.output.push(next),
            _ => self.output.extend(['\\', next]),
        }
        "dDsSwWpP".contains(next)
    }

    /// Writes the class's ASCII part, since the filter has no tables of Unicode.
    fn unicode_class(&mut self, is_negated: bool, is_in_class: bool) {
        let name = match self.take() {
            Some('{') => self.take_until("}").to_owned(),
            letter => String::from_iter(letter),
        };
        let (name, is_negated) =
            name.strip_prefix('^').map_or((&*name, is_negated), |name| (name, !is_negated));
        let stated = format!(r"\{}{{{name}}}", if is_negated { 'P' } else { 'p' });
        // The class gets a second member, or one with a single character would be parsed to a literal.
        let parsed = regex_syntax::parse(&format!(r"[{stated}\x{{80}}\x{{81}}]"));
        let Some(HirKind::Class(Class::Unicode(class))) = parsed.as_ref().ok().map(|hir| hir.kind()) else {
            return self.output.push_str(&stated);
        };
        self.is_ascii_only = true;
        let mut members = String::from(r"\x{80}");
        for range in class.ranges().iter().filter(|range| range.start().is_ascii()) {
            let (start, end) = (u32::from(range.start()), u32::from(range.end()).min(0x7F));
            write!(members, r"\x{start:02X}-\x{end:02X}").ok();
        }
        self.output.push_str(&if is_in_class { members } else { format!("[{members}]") });
    }
}

#[cfg(test)]
mod tests {
    use postern_shared::expr::whole_regex;

    use super::*;

    #[test]
    fn a_translated_regex_matches_what_re2_does() {
        for (pattern, matching, other) in [
            (r"/\pL+", "/abcZ", "/ab1"),
            (r"/\p{Lu}\P{Lu}\p{^L}", "/Aa1", "/AA1"),
            (r"[\p{Nd}\p{Greek}-]+", "12-3", "1a"),
            (r"\Q/a.b(\E.*", "/a.b(x", "/axb(x"),
            (r"/a\C", "/ab", "/a"),
            (r"\101\060", "A0", "101"),
            (r"\<a\>", "<a>", "a"),
            (r"/{id}/a{2}", "/{id}/aa", "/1/aa"),
            (r"a{,2}", "a{,2}", "aa"),
            (r"[\w-.]+", "a-b.c", "a/b"),
            (r"[a&&b]", "&", "c"),
            (r"[][a]+", "][a", "b"),
            (r"[[:digit:]-x]+", "1-x", "a"),
            (r"\x{41}{2}", "AA", "A{2}"),
        ] {
            let regex =
                whole_regex(&translate(pattern).pattern).unwrap_or_else(|error| panic!("{pattern}: {error}"));
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern} became {regex}");
        }
    }

    #[test]
    fn only_what_unicode_bears_on_is_less_than_exact() {
        for (pattern, accuracy) in [
            (r"/[a-z]+/\d{1,3}(?:x|y)", Accuracy::Exact),
            (r"/\pL", Accuracy::Ascii),
            (r"(?i)/admin", Accuracy::Ascii),
            ("café|tea", Accuracy::Ascii),
            ("café?", Accuracy::Partial),
            ("(?i)/\u{212A}", Accuracy::Partial),
        ] {
            assert_eq!(translate(pattern).accuracy, accuracy, "{pattern}");
        }
    }
}
