//! Whom a request is put down to, in logs and in usage.

use postern_shared::config::{self, Reporting};
use postern_shared::expr::{Expression, ParseError, Scope, Value};
use postern_shared::hub::usage::MAX_TEXT_BYTES;

use super::context::EvalContext;
use super::parser::Parser;

/// None of it can be a credential, or have a control character.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Attribution {
    /// Who the caller is, if a credential has shown that.
    pub subject: Option<String>,
    pub(super) plan: String,
    /// The language model that the request names, if a policy has read that.
    pub(super) model: String,
    pub(super) labels: Vec<(String, String)>,
    /// The hub's name for the bucket that has refused the request, and in how many seconds that has room.
    pub(super) full_bucket: Option<(String, u64)>,
}

/// A parsed [`config::Reporting`].
pub(super) struct Reports {
    pub(super) logs_allowed: bool,
    pub(super) usage: bool,
    pub(super) labels: Vec<(String, Option<Expression>)>,
    /// Something is done with an allowed request's attribution.
    pub(super) attributes_all: bool,
}

impl Reports {
    pub(super) fn load(stated: &config::Reporting) -> Result<Self, ParseError> {
        let (mut parser, mut labels) = (Parser::new(Scope::Limit), Vec::new());
        for (name, source) in &stated.labels {
            labels.push((name.clone(), parser.optional(source.as_ref())?));
        }
        let Reporting { logs_allowed, usage, .. } = *stated;
        Ok(Self { logs_allowed, usage, attributes_all: logs_allowed || usage || !labels.is_empty(), labels })
    }

    /// A label that cannot be evaluated is left out, and refuses nothing.
    pub(super) fn labels(&self, eval: &EvalContext<'_>) -> Vec<(String, String)> {
        let mut labels = Vec::new();
        for (name, expression) in &self.labels {
            let value = expression.as_ref().and_then(|it| eval.context.as_dry_run(|| it.evaluate(eval).ok()));
            labels.extend(value.as_ref().and_then(name_in).map(|text| (name.clone(), text)));
        }
        labels
    }
}

/// The value as one short line, unless it is empty or has a structure.
pub(super) fn name_in(value: &Value) -> Option<String> {
    if matches!(value, Value::Null | Value::List(_) | Value::Map(_)) {
        return None;
    }
    Some(short_line(&value.text())).filter(|name| !name.is_empty())
}

pub(super) fn short_line(text: &str) -> String {
    text.get(..text.floor_char_boundary(MAX_TEXT_BYTES)).unwrap_or_default().replace(char::is_control, "?")
}

/// The first of `paths` at which `value` has a name.
pub(super) fn first_name(value: &Value, paths: &[&[&str]]) -> Option<String> {
    paths.iter().find_map(|path| name_in(path.iter().try_fold(value, |value, key| value.get(key))?))
}
