//! The expression language: CEL, Kuadrant's selectors, and the conditions and values made of them.
//!
//! ```text
//! Source, Condition (text, in the config) ─► Expression, Predicate (parsed once) ─► Value
//!                                                   Environment (one request) ──┘
//! ```
//!
//! The `cel` crate parses. Evaluation is done here, because that crate has no step budget, compiles a
//! regex on each call of `matches`, and cannot report an unknown name before a request arrives.

mod addresses;
mod attribute;
mod body;
mod budget;
mod eval;
mod functions;
mod host;
mod lower;
mod operators;
mod outline;
mod pattern;
mod predicate;
mod selector;
mod strings;
#[cfg(test)]
mod tests;
mod time;
mod value;

pub use attribute::{Attribute, Read, Scope, UsagePart};
pub use body::{BODY_FUNCTION, MAX_POINTER_DEPTH, MAX_POINTER_KEY_BYTES, parse_pointer};
pub use host::canonical_host;
pub use outline::{Equality, Outline};
pub use pattern::{regex, whole_regex};
pub use predicate::{Condition, Operator, Predicate};
pub use time::parse_duration;
pub use value::Value;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use attribute::Context;
use eval::Node;
use selector::Template;

/// The longest expression, selector or regex, in bytes.
pub const MAX_TEXT_BYTES: usize = 8 * 1024;

/// Why an expression was refused before any request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    pub message: String,
    pub hint: Option<String>,
}

impl ParseError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Why an expression has no value for one request. It never quotes what the request sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("`{0}` is absent")]
    Absent(Rc<str>),
    #[error("a key or index is absent")]
    NoSuchKey,
    #[error("an operand has the wrong type")]
    WrongType,
    #[error("a value is out of range")]
    OutOfRange,
    #[error("a header is not UTF-8")]
    NotText,
    #[error("the expression takes too many steps")]
    TooCostly,
    #[error("there is no response yet")]
    NoResponseYet,
    #[error("the body has not arrived yet")]
    NoBodyYet,
    #[error("the body cannot be read")]
    UnreadableBody,
}

/// The request that an expression is evaluated for.
pub trait Environment {
    /// `None` if the request has no such thing.
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError>;

    /// Charges a budget that all of the request's expressions share, if there is one.
    fn spend(&self, _steps: usize) -> Result<(), EvalError> {
        Ok(())
    }

    /// This is called when a whole condition or value has no result without the request's body.
    fn ask_for_body(&self) {}
}

#[inline]
fn asking_for_body<T>(result: Result<T, EvalError>, environment: &dyn Environment) -> Result<T, EvalError> {
    if let Err(EvalError::NoBodyYet) = result {
        environment.ask_for_body();
    }
    result
}

/// A value as a policy states it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// JSON as text, because Istio passes numbers in the config as doubles.
    Json(String),
    /// A selector, or text with selectors in braces.
    Selector(String),
    Cel(String),
    Object(Vec<(String, Source)>),
}

/// A parsed [`Source`].
#[derive(Debug)]
pub struct Expression(Form);

#[derive(Debug)]
enum Form {
    Cel(Node),
    Selector(Template),
    Object(Vec<(Rc<str>, Expression)>),
}

impl Expression {
    /// Parses `source`, and adds what it reads to `reads`.
    pub fn parse(source: &Source, scope: Scope, reads: &mut Vec<Read>) -> Result<Self, ParseError> {
        // A value that goes into a header or a URL needs the host's port. A counter must not split by it.
        let context = Context { scope, keeps_port: scope != Scope::Limit };
        Ok(Self(match source {
            Source::Json(text) => Form::Cel(Node::Literal(
                serde_json::from_slice(text.as_bytes())
                    .map_err(|error| ParseError::new(format!("not JSON: {error}")))?,
            )),
            Source::Selector(text) => Form::Selector(Template::parse(text, context, reads)?),
            Source::Cel(text) => Form::Cel(lower::parse(text, context, reads)?),
            Source::Object(properties) => Form::Object(
                properties
                    .iter()
                    .map(|(name, source)| Ok((name.as_str().into(), Self::parse(source, scope, reads)?)))
                    .collect::<Result<_, ParseError>>()?,
            ),
        }))
    }

    /// The most memory that its compiled regexes take.
    pub fn regex_bytes(&self) -> usize {
        match &self.0 {
            Form::Cel(node) => node.regex_bytes(),
            Form::Selector(template) => template.regex_bytes(),
            Form::Object(properties) => properties.iter().map(|(_, value)| value.regex_bytes()).sum(),
        }
    }

    /// A selector that finds nothing gives null. An object leaves out a property that has no value.
    pub fn evaluate(&self, environment: &dyn Environment) -> Result<Value, EvalError> {
        let result = match &self.0 {
            Form::Cel(node) => eval::evaluate(node, environment).map(Value::without_optional),
            Form::Selector(template) => template.evaluate(environment),
            Form::Object(properties) => {
                let mut entries = Vec::new();
                for (name, expression) in properties {
                    match expression.evaluate(environment) {
                        Ok(value) if !value.is_null() => entries.push((name.clone(), value)),
                        // To leave this out would let a caller hide a claim by padding it.
                        Err(error @ (EvalError::TooCostly | EvalError::NoBodyYet)) => return Err(error),
                        Ok(_) | Err(_) => {}
                    }
                }
                let object = Value::map(entries);
                budget::Budget::run(environment, |budget| budget.weigh(&object))?;
                Ok(object)
            }
        };
        asking_for_body(result, environment)
    }
}

fn check_length(text: &str) -> Result<(), ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ParseError::new(format!("{} bytes long; the limit is {MAX_TEXT_BYTES}", text.len())));
    }
    Ok(())
}
