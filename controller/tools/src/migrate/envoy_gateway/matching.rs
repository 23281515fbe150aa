//! The matches that both of Envoy Gateway's kinds have.

use serde::Deserialize;

use crate::migrate::conditions::{Condition, Matcher, PATH, TARGET, text_is};

#[derive(Deserialize)]
pub(super) struct PathMatch {
    #[serde(default)]
    r#type: PathType,
    value: String,
    #[serde(default)]
    invert: bool,
}

#[derive(Default, Deserialize)]
enum PathType {
    Exact,
    #[default]
    PathPrefix,
    RegularExpression,
}

impl PathMatch {
    pub(super) fn condition(&self) -> Condition {
        // Envoy Gateway ends a path at a semicolon too.
        let condition = match self.r#type {
            PathType::Exact => text_is(
                PATH,
                &[Matcher::Exact(self.value.clone()), Matcher::Prefix(format!("{};", self.value))],
            ),
            PathType::PathPrefix => {
                let prefix = self.value.trim_end_matches('/');
                let [whole, below, with_parameters] = ["", "/", ";"].map(|end| [prefix, end].concat());
                text_is(
                    PATH,
                    &[Matcher::Exact(whole), Matcher::Prefix(below), Matcher::Prefix(with_parameters)],
                )
            }
            // It is matched against the query as well.
            PathType::RegularExpression => text_is(TARGET, &[Matcher::Regex(self.value.clone())]),
        };
        condition.negated_if(self.invert)
    }
}

pub(super) fn exactly(values: &[String]) -> Vec<Matcher> {
    values.iter().cloned().map(Matcher::Exact).collect()
}
