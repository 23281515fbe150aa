//! A TelemetryPolicy's labels.

use postern_api::spec::TelemetryBody;
use postern_api::{Field, Problem};
use postern_shared::expr::{Attribute, Expression, Read, Scope, Source};

pub const MAX_LABELS: usize = 16;
const MAX_NAME_BYTES: usize = 64;
/// The hub's metrics have these already.
const OWN_LABELS: [&str; 4] = ["gateway", "outcome", "route", "rule"];
/// The ways to ask for the language model's name, which is all of a body that a label can have.
const MODEL: [&str; 3] = ["responseBodyJSON('/model')", "requestBodyJSON('/model')", "llm.model"];

#[derive(Debug, PartialEq)]
pub struct Telemetry {
    pub labels: Vec<Label>,
}

#[derive(Debug, PartialEq)]
pub struct Label {
    pub name: String,
    pub field: Field,
    /// This is absent for the model's name.
    pub source: Option<Source>,
    pub reads: Vec<Read>,
}

/// Whether Prometheus takes it, and the hub's metrics have room for it.
pub fn is_label_name(name: &str) -> bool {
    let is_well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with("__");
    is_well_formed && name.len() <= MAX_NAME_BYTES && !OWN_LABELS.contains(&name)
}

/// A label that cannot be had is left out with a warning, as Kuadrant leaves out one that cannot be evaluated.
pub(super) fn lower(body: TelemetryBody, problems: &mut Vec<Problem>) -> Result<Telemetry, Problem> {
    let (stated, field) = (body.metrics.default.labels, Field::of("spec.metrics.default.labels"));
    if stated.len() > MAX_LABELS {
        return Err(field.invalid(format!("a policy has at most {MAX_LABELS} labels")));
    }
    let mut labels = Vec::new();
    for (name, expression) in stated {
        let field = field.key(&name);
        let absent = field.warning(format!("the label `{name}` will not exist"));
        match label(name, &expression, field) {
            Ok(label) => labels.push(label),
            Err(cause) => problems.push(absent.hint(cause)),
        }
    }
    Ok(Telemetry { labels })
}

fn label(name: String, expression: &str, field: Field) -> Result<Label, String> {
    if !is_label_name(&name) {
        return Err(format!("a name has letters, digits and `_`, and is none of {}", OWN_LABELS.join(", ")));
    }
    if MODEL.contains(&expression.replace('"', "'").replace(char::is_whitespace, "").as_str()) {
        return Ok(Label { name, field, source: None, reads: Vec::new() });
    }
    let (source, mut reads) = (Source::Cel(expression.to_owned()), Vec::new());
    Expression::parse(&source, Scope::Limit, &mut reads).map_err(|error| error.message)?;
    if reads.iter().any(|read| read.attribute.is_of_body() || read.attribute == Attribute::ResponseCode) {
        return Err("of a body or a response, a label can have only `llm.model`".to_owned());
    }
    Ok(Label { name, field, source: Some(source), reads })
}
