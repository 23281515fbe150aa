//! A problem, with the place in a file where it is.

use std::fmt;
use std::sync::Arc;

use postern_api::{ObjectKey, Problem, Severity};
use serde_json::{Value as Json, json};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub(super) file: Arc<str>,
    pub(super) line: Option<u32>,
    pub(super) object: Option<ObjectKey>,
    pub(super) problem: Problem,
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.problem.severity < Severity::Warning
    }

    pub fn is_warning(&self) -> bool {
        self.problem.severity == Severity::Warning
    }

    /// This is a public format.
    pub fn json(&self) -> Json {
        let Problem { field, message, hint, .. } = &self.problem;
        let object = self.object.as_ref().map(|key| {
            json!({"kind": key.kind.name, "namespace": key.kind.namespaced.then_some(&key.namespace), "name": key.name})
        });
        json!({
            "severity": self.severity(),
            "file": &*self.file,
            "line": self.line,
            "object": object,
            "field": (!field.0.is_empty()).then(|| field.to_string()),
            "message": message,
            "hint": hint,
        })
    }

    fn severity(&self) -> &'static str {
        match self.problem.severity {
            Severity::Malformed | Severity::Invalid => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }
}

/// The line itself is not shown, because it may hold a secret.
impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { field, message, hint, .. } = &self.problem;
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{}{line}: {}: {message}", self.file, self.severity())?;
        let place = [
            self.object.as_ref().map(ObjectKey::to_string),
            (!field.0.is_empty()).then(|| field.to_string()),
        ];
        let place: Vec<String> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(formatter, "\n  in: {}", place.join(", "))?;
        }
        hint.iter().try_for_each(|hint| write!(formatter, "\n  hint: {hint}"))
    }
}
