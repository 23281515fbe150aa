//! Kuadrant's selectors: GJSON paths over the attributes, and text with such paths in braces.

mod modifier;

use modifier::Modifier;

use super::attribute::{Context, Root};
use super::budget::{BYTES_PER_STEP, Budget};
use super::eval::Outcome;
use super::pattern::Pattern;
use super::{Attribute, Environment, EvalError, ParseError, Read, Value, check_length, time};

const MAX_SEGMENTS: usize = 32;

/// Paths of Envoy's external auth request, which older policies use, and today's names for them.
const LEGACY_ROOTS: &[(&str, &str)] = &[
    ("context.request.http", "request"),
    ("context.request.time", "request.time"),
    ("context.source.address.Address.SocketAddress.address", "source.ip"),
    ("context.source.address.socketAddress.address", "source.ip"),
    ("context.source.principal", "source.principal"),
    ("metadata.filter_metadata.envoy\\.filters\\.http\\.ext_authz.", "auth."),
];

#[derive(Debug)]
pub(super) struct Selector {
    root: Root,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    /// A map's key, or a list's index.
    Key(String),
    /// A key with `*` or `?`: the first that fits, in sorted order.
    Wildcard(Pattern),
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
    pub(super) fn parse(text: &str, context: Context, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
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
        let (root, length) = Root::resolve(&keys, context, reads)?;
        Ok(Self { root, steps: steps.split_off(length) })
    }

    pub(super) fn is_the_host(&self) -> bool {
        self.steps.is_empty() && matches!(self.root, Root::One(Attribute::Host | Attribute::Authority))
    }

    pub(super) fn regex_bytes(&self) -> usize {
        regex_bytes(&self.steps)
    }

    pub(super) fn evaluate(&self, environment: &dyn Environment) -> Outcome {
        Budget::run(environment, |budget| self.find(environment, budget))
    }

    fn find(&self, environment: &dyn Environment, budget: &mut Budget) -> Outcome {
        let start = match &self.root {
            Root::One(attribute) => environment.attribute(attribute)?.unwrap_or_default(),
            Root::Group(group) => group.value(environment)?,
        };
        let found = Walk { environment, budget }.follow(start, &self.steps)?;
        budget.weigh(&found).map(|()| found)
    }
}

fn regex_bytes(steps: &[Step]) -> usize {
    let of_step = |step: &Step| match step {
        Step::Wildcard(pattern) => pattern.bytes(),
        Step::Each(steps) => regex_bytes(steps),
        Step::First(query) | Step::Filter(query) => regex_bytes(&query.path),
        Step::Key(_) | Step::Count | Step::Modify(_) => 0,
    };
    steps.iter().map(of_step).sum()
}

fn segments(text: &str) -> Result<Vec<Segment<'_>>, ParseError> {
    let mut segments = Vec::new();
    let (mut start, mut piped) = (0, false);
    for (position, c) in unnested(text).filter(|(_, c)| matches!(c, '.' | '|')).chain([(text.len(), '.')]) {
        segments.push((text.get(start..position).unwrap_or_default(), piped));
        (start, piped) = (position + 1, c == '|');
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
            // As in GJSON, a bracket is part of the key unless the key starts with it.
            '[' | '{' | '(' | ' ' if c != '[' || pattern.is_empty() => {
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
        Pattern::whole(&pattern).map(Step::Wildcard)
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
        let value: Value =
            serde_json::from_slice(right.trim_start_matches('=').as_bytes()).map_err(|_| unsupported())?;
        let path = if path.trim().is_empty() { Vec::new() } else { steps(&segments(path.trim())?)? };
        Ok(Self { path, equal, text: value.text().into_owned() })
    }
}

/// Follows steps through a value, and pays for each.
struct Walk<'a> {
    environment: &'a dyn Environment,
    budget: &'a mut Budget,
}

impl Walk<'_> {
    fn follow(&mut self, start: Value, steps: &[Step]) -> Outcome {
        steps.iter().try_fold(start, |value, step| self.take(step, &value))
    }

    fn take(&mut self, step: &Step, value: &Value) -> Outcome {
        self.budget.spend(1 + if let Step::Key(key) = step { key.len() / BYTES_PER_STEP } else { 0 })?;
        let found = match (step, value) {
            (_, Value::Null) => None,
            (Step::Modify(modifier), _) => {
                self.budget.weigh(value)?;
                let changed = modifier.apply(value)?;
                self.budget.weigh(&changed)?;
                Some(changed)
            }
            (Step::Key(key), Value::List(items)) => {
                key.parse().ok().and_then(|position: usize| items.get(position)).cloned()
            }
            (Step::Key(key), Value::Timestamp(nanos)) => time::field(*nanos, key),
            (Step::Key(key), _) => value.get(key).cloned(),
            (Step::Wildcard(pattern), Value::Map(map)) => {
                for (key, found) in map.iter() {
                    if pattern.is_match(key, self.environment)? {
                        return Ok(found.clone());
                    }
                }
                None
            }
            (Step::Count, Value::List(items)) => Some(Value::Int(items.len() as i64)),
            (Step::Each(steps), Value::List(items)) => {
                let found = items.iter().map(|item| self.follow(item.clone(), steps));
                Some(Value::List(
                    found.filter(|item| !matches!(item, Ok(Value::Null))).collect::<Result<_, _>>()?,
                ))
            }
            (Step::First(query), Value::List(items)) => self.fitting(query, items, 1)?.pop(),
            (Step::Filter(query), Value::List(items)) => {
                Some(Value::List(self.fitting(query, items, usize::MAX)?.into()))
            }
            _ => None,
        };
        Ok(found.unwrap_or_default())
    }

    fn fitting(&mut self, query: &Query, items: &[Value], most: usize) -> Result<Vec<Value>, EvalError> {
        let mut fitting = Vec::new();
        for item in items {
            let found = self.follow(item.clone(), &query.path)?;
            self.budget.weigh(&found)?;
            if !found.is_null() && (found.text() == query.text) == query.equal {
                fitting.push(item.clone());
            }
            if fitting.len() == most {
                break;
            }
        }
        Ok(fitting)
    }
}

/// A selector where a value is expected.
#[derive(Debug)]
pub(super) enum Template {
    Whole(Selector),
    /// Each selector with the text before it, and the text after the last.
    Text(Vec<(String, Selector)>, String),
}

impl Template {
    pub(super) fn parse(text: &str, context: Context, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        check_length(text)?;
        if !has_placeholder(text) {
            return Selector::parse(text, context, reads).map(Self::Whole);
        }
        let (mut parts, mut literal) = (Vec::new(), String::new());
        let mut characters = text.chars();
        while let Some(c) = characters.next() {
            match c {
                '\\' => literal.extend(characters.next()),
                '{' => {
                    let rest = characters.as_str();
                    let end = unnested(rest).find(|(_, c)| *c == '}').map(|(position, _)| position);
                    let (path, after) =
                        end.and_then(|end| rest.get(..end).zip(rest.get(end + 1..))).ok_or_else(|| {
                            ParseError::new("a `{` is not closed").with_hint("write \\{ for a brace")
                        })?;
                    parts.push((std::mem::take(&mut literal), Selector::parse(path, context, reads)?));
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

    pub(super) fn regex_bytes(&self) -> usize {
        match self {
            Self::Whole(selector) => selector.regex_bytes(),
            Self::Text(parts, _) => parts.iter().map(|(_, selector)| selector.regex_bytes()).sum(),
        }
    }

    pub(super) fn evaluate(&self, environment: &dyn Environment) -> Outcome {
        match self {
            Self::Whole(selector) => selector.evaluate(environment),
            Self::Text(parts, end) => Budget::run(environment, |budget| {
                let mut text = String::new();
                for (before, selector) in parts {
                    text.push_str(before);
                    text.push_str(&selector.find(environment, budget)?.text());
                }
                Ok((text + end).into())
            }),
        }
    }
}

/// Whether some `{` is not the start of a modifier's argument.
fn has_placeholder(text: &str) -> bool {
    text.match_indices('{').any(|(position, _)| {
        let before = text.get(..position).unwrap_or_default().strip_suffix(':');
        !before.is_some_and(|before| before.trim_end_matches(char::is_alphanumeric).ends_with('@'))
    })
}
