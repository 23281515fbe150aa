//! Kuadrant's selectors: GJSON paths over the attributes, and text with such paths in braces.

mod modifier;

use modifier::Modifier;
use regex_lite::Regex;

use super::{
    Attribute, Environment, EvalError, ParseError, Read, Scope, Value, check_length, time, whole_regex,
};

const MAX_SEGMENTS: usize = 32;

/// Paths of Envoy's external auth request, which older policies use, and today's names for them.
const LEGACY_ROOTS: &[(&str, &str)] = &[
    ("context.request.http.", "request."),
    ("context.request.time", "request.time"),
    ("context.source.address.Address.SocketAddress.address", "source.ip"),
    ("context.source.address.socketAddress.address", "source.ip"),
    ("metadata.filter_metadata.envoy\\.filters\\.http\\.ext_authz.", "auth."),
];

#[derive(Debug)]
pub(super) struct Selector {
    root: Attribute,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    /// A map's key, or a list's index.
    Key(String),
    /// A key with `*` or `?`: the first that fits, in sorted order.
    Wildcard(Regex),
    /// `#` at the end: a list's length.
    Count,
    /// `#` before other steps: those steps, on each item.
    Each(Vec<Step>),
    /// `#(key=="text")`: the first item that fits.
    First(Query),
    /// `#(key=="text")#`: every item that fits.
    Filter(Query),
    Modify(Modifier),
}

#[derive(Debug)]
struct Query {
    path: Vec<Step>,
    equal: bool,
    text: String,
}

/// A part of a path as written, and whether a `|` rather than a `.` stands before it.
type Segment<'a> = (&'a str, bool);

impl Selector {
    pub(super) fn parse(text: &str, scope: Scope, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        check_length(text)?;
        let text = text.trim();
        let renamed =
            LEGACY_ROOTS.iter().find_map(|(old, new)| Some(format!("{new}{}", text.strip_prefix(old)?)));
        let segments = segments(renamed.as_deref().unwrap_or(text))?;
        let mut steps = steps(&segments)?;
        let keys: Vec<&str> = steps
            .iter()
            .map_while(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
            .collect();
        let (root, length) = Attribute::resolve(&keys, scope)?;
        let fields = keys.iter().skip(length).map(|key| (*key).to_owned()).collect();
        reads.push(Read { attribute: root.clone(), fields });
        Ok(Self { root, steps: steps.split_off(length) })
    }

    pub(super) fn evaluate(&self, environment: &dyn Environment) -> Result<Value, EvalError> {
        follow(environment.attribute(&self.root)?.unwrap_or_default(), &self.steps)
    }
}

fn segments(text: &str) -> Result<Vec<Segment<'_>>, ParseError> {
    let mut segments = Vec::new();
    let (mut start, mut piped) = (0, false);
    for (at, c) in unnested(text).filter(|(_, c)| matches!(c, '.' | '|')).chain([(text.len(), '.')]) {
        segments.push((text.get(start..at).unwrap_or_default(), piped));
        (start, piped) = (at + 1, c == '|');
    }
    if segments.len() > MAX_SEGMENTS {
        return Err(ParseError::new(format!("the selector has more than {MAX_SEGMENTS} parts")));
    }
    Ok(segments)
}

/// The characters that are not escaped, nor inside brackets or a string within brackets.
/// A closing bracket that has no opening one counts.
fn unnested(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    text.char_indices().filter(move |(_, c)| {
        let outside = depth == 0 && !escaped;
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' if depth > 0 => quoted = !quoted,
            '(' | '{' if !quoted => depth += 1,
            ')' | '}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        outside
    })
}

fn steps(mut segments: &[Segment<'_>]) -> Result<Vec<Step>, ParseError> {
    let mut parsed = Vec::new();
    while let [(segment, _), rest @ ..] = segments {
        segments = rest;
        let maps_items = *segment == "#" || (segment.starts_with("#(") && segment.ends_with('#'));
        if *segment != "#" {
            parsed.push(step(segment)?);
        }
        if maps_items {
            // The steps up to the next `|` apply to each item, and later ones to the whole list.
            let length = rest.iter().take_while(|(_, piped)| !piped).count();
            let (each, later) = rest.split_at(length);
            segments = later;
            match (each, *segment) {
                ([], "#") => parsed.push(Step::Count),
                ([], _) => {}
                _ => parsed.push(Step::Each(steps(each)?)),
            }
        }
    }
    Ok(parsed)
}

fn step(segment: &str) -> Result<Step, ParseError> {
    if let Some(modifier) = segment.strip_prefix('@') {
        return Modifier::parse(modifier).map(Step::Modify);
    }
    if let Some(query) = segment.strip_prefix("#(") {
        return match (query.strip_suffix(")#"), query.strip_suffix(')')) {
            (Some(query), _) => Query::parse(query).map(Step::Filter),
            (_, Some(query)) => Query::parse(query).map(Step::First),
            _ => Err(ParseError::new(format!("the query `{segment}` is not closed"))),
        };
    }
    let (mut key, mut pattern, mut is_wildcard) = (String::new(), String::new(), false);
    let mut characters = segment.chars();
    while let Some(c) = characters.next() {
        match c {
            '*' | '?' => {
                is_wildcard = true;
                pattern.push_str(if c == '*' { ".*" } else { "." });
            }
            '[' | '{' | '(' | ' ' => {
                return Err(ParseError::new(format!("`{c}` in a selector's key is not supported"))
                    .with_hint(
                        "put a backslash before it if it is part of the key; for CEL use `expression`",
                    ));
            }
            c => {
                let literal = String::from_iter(if c == '\\' { characters.next() } else { Some(c) });
                pattern.push_str(&regex_lite::escape(&literal));
                key.push_str(&literal);
            }
        }
    }
    if is_wildcard {
        whole_regex(&pattern).map(Step::Wildcard)
    } else if key.is_empty() {
        Err(ParseError::new("the selector has an empty part"))
    } else {
        Ok(Step::Key(key))
    }
}

impl Query {
    fn parse(text: &str) -> Result<Self, ParseError> {
        let unsupported = || {
            ParseError::new(format!("the query `{text}` is not supported"))
                .with_hint("a query compares with == or !=, as in #(name==\"admin\")")
        };
        let (left, right) = text.split_once('=').ok_or_else(unsupported)?;
        if left.contains(['<', '>', '%', '#']) {
            return Err(unsupported());
        }
        let (path, equal) = left.strip_suffix('!').map_or((left, true), |path| (path, false));
        let value: Value = serde_json::from_str(right.trim_start_matches('=')).map_err(|_| unsupported())?;
        let path = if path.trim().is_empty() { Vec::new() } else { steps(&segments(path.trim())?)? };
        Ok(Self { path, equal, text: value.text().into_owned() })
    }

    fn fits(&self, item: &Value) -> bool {
        follow(item.clone(), &self.path)
            .is_ok_and(|found| !found.is_null() && (found.text() == self.text) == self.equal)
    }
}

fn follow(start: Value, steps: &[Step]) -> Result<Value, EvalError> {
    steps.iter().try_fold(start, |value, step| {
        let found = match (step, &value) {
            (_, Value::Null) => None,
            (Step::Modify(modifier), _) => Some(modifier.apply(&value)?),
            (Step::Key(key), Value::List(items)) => {
                key.parse().ok().and_then(|at: usize| items.get(at)).cloned()
            }
            (Step::Key(key), Value::Timestamp(nanos)) => time::field(*nanos, key),
            (Step::Key(key), _) => value.get(key).cloned(),
            (Step::Wildcard(pattern), Value::Map(map)) => {
                map.iter().find(|(key, _)| pattern.is_match(key)).map(|(_, found)| found.clone())
            }
            (Step::Count, Value::List(items)) => Some(Value::Int(items.len() as i64)),
            (Step::Each(steps), Value::List(items)) => {
                let found = items.iter().map(|item| follow(item.clone(), steps));
                Some(Value::List(
                    found.filter(|item| !matches!(item, Ok(Value::Null))).collect::<Result<_, _>>()?,
                ))
            }
            (Step::First(query), Value::List(items)) => items.iter().find(|item| query.fits(item)).cloned(),
            (Step::Filter(query), Value::List(items)) => {
                Some(Value::List(items.iter().filter(|item| query.fits(item)).cloned().collect()))
            }
            _ => None,
        };
        Ok(found.unwrap_or_default())
    })
}

/// A selector where a value is expected.
#[derive(Debug)]
pub(super) enum Template {
    Whole(Selector),
    /// Each selector with the text before it, and the text after the last.
    Text(Vec<(String, Selector)>, String),
}

impl Template {
    pub(super) fn parse(text: &str, scope: Scope, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        check_length(text)?;
        if !has_placeholder(text) {
            return Selector::parse(text, scope, reads).map(Self::Whole);
        }
        let (mut parts, mut literal) = (Vec::new(), String::new());
        let mut characters = text.chars();
        while let Some(c) = characters.next() {
            match c {
                '\\' => literal.extend(characters.next()),
                '{' => {
                    let rest = characters.as_str();
                    let end = unnested(rest).find(|(_, c)| *c == '}').map(|(at, _)| at);
                    let (path, after) =
                        end.and_then(|end| rest.get(..end).zip(rest.get(end + 1..))).ok_or_else(|| {
                            ParseError::new("a `{` is not closed").with_hint("write \\{ for a brace")
                        })?;
                    parts.push((std::mem::take(&mut literal), Selector::parse(path, scope, reads)?));
                    characters = after.chars();
                }
                c => literal.push(c),
            }
        }
        if parts.len() > MAX_SEGMENTS {
            return Err(ParseError::new(format!("the text has more than {MAX_SEGMENTS} selectors")));
        }
        Ok(Self::Text(parts, literal))
    }

    pub(super) fn evaluate(&self, environment: &dyn Environment) -> Result<Value, EvalError> {
        match self {
            Self::Whole(selector) => selector.evaluate(environment),
            Self::Text(parts, end) => {
                let mut text = String::new();
                for (before, selector) in parts {
                    text.push_str(before);
                    text.push_str(&selector.evaluate(environment)?.text());
                }
                Ok((text + end).into())
            }
        }
    }
}

/// Whether some `{` is not the start of a modifier's argument.
fn has_placeholder(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| {
        let before = text.get(..at).unwrap_or_default().strip_suffix(':');
        !before.is_some_and(|before| before.trim_end_matches(char::is_alphanumeric).ends_with('@'))
    })
}
