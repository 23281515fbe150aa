//! What is wrong with an object, and where in it.

use std::fmt;

use postern_shared::expr::ParseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It does not have the shape of its kind, so what its author meant is unknown.
    Malformed,
    /// It has the right shape, but cannot be carried out.
    Invalid,
    Warning,
    /// Nothing is wrong, but Postern does it differently from Kuadrant.
    Note,
}

/// Its text never quotes a Secret's data.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub severity: Severity,
    pub field: Field,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// One line, for a status.
impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.0.is_empty() {
            write!(formatter, "{}: ", self.field)?;
        }
        formatter.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(formatter, " ({hint})"))
    }
}

/// A path from an object's root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl Field {
    /// From keys with dots between them.
    pub fn of(path: &str) -> Self {
        Self(path.split('.').map(|key| Segment::Key(key.to_owned())).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.child(Segment::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.child(Segment::Index(index))
    }

    fn child(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    fn problem(&self, severity: Severity, message: impl Into<String>) -> Problem {
        Problem { severity, field: self.clone(), message: message.into(), hint: None }
    }

    pub fn malformed(&self, message: impl Into<String>) -> Problem {
        self.problem(Severity::Malformed, message)
    }

    pub fn invalid(&self, message: impl Into<String>) -> Problem {
        self.problem(Severity::Invalid, message)
    }

    pub fn warning(&self, message: impl Into<String>) -> Problem {
        self.problem(Severity::Warning, message)
    }

    pub fn note(&self, message: impl Into<String>) -> Problem {
        self.problem(Severity::Note, message)
    }

    pub fn unparsable(&self, error: ParseError) -> Problem {
        Problem { hint: error.hint, ..self.invalid(error.message) }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Key(key) if key.contains(|c: char| c == '.' || c.is_control()) => {
                write!(formatter, "[{key:?}]")
            }
            Segment::Key(key) if position == 0 => formatter.write_str(key),
            Segment::Key(key) => write!(formatter, ".{key}"),
            Segment::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}
