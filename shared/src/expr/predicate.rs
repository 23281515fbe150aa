//! Conditions: CEL predicates, selector comparisons, and their combinations.

use serde::{Deserialize, Serialize};

use super::attribute::Context;
use super::eval::{self, Node};
use super::pattern::Pattern;
use super::selector::Selector;
use super::{Environment, EvalError, ParseError, Read, Scope, Value, asking_for_body, host, lower};

/// A condition as a policy states it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Condition {
    Cel(String),
    /// A selector, and the text that its value is compared with.
    Compare(String, Operator, String),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// A named pattern. The controller replaces it, so it never stands in a config.
    #[serde(skip)]
    Named(String),
    /// One of a policy's lists of `routeSelectors`. The controller replaces it too.
    #[serde(skip)]
    Selected(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    Eq,
    Neq,
    Incl,
    Excl,
    Matches,
    StartsWith,
    EndsWith,
}

/// Parsed conditions that must all hold.
#[derive(Debug)]
pub struct Predicate(Vec<Test>);

#[derive(Debug)]
enum Test {
    Cel(Node),
    Compare(Selector, Comparison),
    All(Vec<Test>),
    Any(Vec<Test>),
}

#[derive(Debug)]
enum Comparison {
    Text(fn(&Value, &str) -> bool, String),
    Regex(Pattern),
}

impl Predicate {
    /// Parses `conditions`, and adds what they read to `reads`.
    pub fn parse(conditions: &[Condition], scope: Scope, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        conditions
            .iter()
            .map(|condition| Test::parse(condition, scope, reads))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The most memory that its compiled regexes take.
    pub fn regex_bytes(&self) -> usize {
        self.0.iter().map(Test::regex_bytes).sum()
    }

    /// An error means that the answer is unknown: no condition was false, but one could not be evaluated.
    pub fn evaluate(&self, environment: &dyn Environment) -> Result<bool, EvalError> {
        asking_for_body(junction(&self.0, false, environment), environment)
    }
}

impl Test {
    fn parse(condition: &Condition, scope: Scope, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        let context = Context { scope, keeps_port: false };
        Ok(match condition {
            Condition::Cel(text) => Self::Cel(lower::parse(text, context, reads)?),
            Condition::Compare(selector, operator, expected) => {
                let is_search =
                    matches!(operator, Operator::Matches | Operator::StartsWith | Operator::EndsWith);
                let keeps_port = is_search && host::mentions_port(expected);
                let selector = Selector::parse(selector, Context { keeps_port, ..context }, reads)?;
                let comparison = match operator {
                    _ if !selector.is_the_host() => Comparison::new(*operator, expected),
                    Operator::Matches => Comparison::new(*operator, expected),
                    _ if is_search => Comparison::new(*operator, &expected.to_ascii_lowercase()),
                    _ => Comparison::new(*operator, &host::canonical_host(expected)),
                };
                Self::Compare(selector, comparison?)
            }
            Condition::All(members) => Self::All(Predicate::parse(members, scope, reads)?.0),
            Condition::Any(members) => Self::Any(Predicate::parse(members, scope, reads)?.0),
            Condition::Selected(_) => return Err(ParseError::new("`routeSelectors` have not been resolved")),
            Condition::Named(name) => return Err(ParseError::new(format!("unknown pattern `{name}`"))),
        })
    }

    fn regex_bytes(&self) -> usize {
        match self {
            Self::Cel(node) => node.regex_bytes(),
            Self::Compare(selector, Comparison::Regex(pattern)) => selector.regex_bytes() + pattern.bytes(),
            Self::Compare(selector, Comparison::Text(..)) => selector.regex_bytes(),
            Self::All(members) | Self::Any(members) => members.iter().map(Self::regex_bytes).sum(),
        }
    }

    fn evaluate(&self, environment: &dyn Environment) -> Result<bool, EvalError> {
        match self {
            Self::Cel(node) => match eval::evaluate(node, environment)? {
                Value::Bool(holds) => Ok(holds),
                _ => Err(EvalError::WrongType),
            },
            Self::Compare(selector, comparison) => {
                let found = selector.evaluate(environment)?;
                Ok(match comparison {
                    Comparison::Text(holds, expected) => holds(&found, expected),
                    Comparison::Regex(regex) => regex.is_match(&found.text(), environment)?,
                })
            }
            Self::All(members) => environment.spend(1).and_then(|()| junction(members, false, environment)),
            Self::Any(members) => environment.spend(1).and_then(|()| junction(members, true, environment)),
        }
    }
}

/// `decisive` as soon as one test gives it, even if another could not be evaluated. An error that the body may end
/// is never hidden by another.
fn junction(tests: &[Test], decisive: bool, environment: &dyn Environment) -> Result<bool, EvalError> {
    let mut outcome = Ok(!decisive);
    for test in tests {
        match test.evaluate(environment) {
            Ok(holds) if holds == decisive => return Ok(decisive),
            Ok(_) => {}
            Err(_) if outcome == Err(EvalError::NoBodyYet) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

impl Comparison {
    fn new(operator: Operator, expected: &str) -> Result<Self, ParseError> {
        let holds: fn(&Value, &str) -> bool = match operator {
            Operator::Eq => |found, expected| found.text() == expected,
            Operator::Neq => |found, expected| found.text() != expected,
            Operator::Incl => includes,
            Operator::Excl => |found, expected| !includes(found, expected),
            Operator::StartsWith => |found, expected| found.text().starts_with(expected),
            Operator::EndsWith => |found, expected| found.text().ends_with(expected),
            Operator::Matches => return Pattern::new(expected).map(Self::Regex),
        };
        Ok(Self::Text(holds, expected.to_owned()))
    }
}

/// A scalar counts as a list of one. This is never a test for a substring.
fn includes(found: &Value, expected: &str) -> bool {
    match found {
        Value::Null => false,
        Value::List(items) => items.iter().any(|item| item.text() == expected),
        scalar => scalar.text() == expected,
    }
}
