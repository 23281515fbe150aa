//! Labels, and the selectors that choose objects by them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Field, Problem};

pub type Labels = BTreeMap<String, String>;

/// Selects objects by their labels. An empty selector selects all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all be present, with these values.
    #[serde(default)]
    pub match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(default)]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
struct Requirement {
    /// The label's name.
    key: String,
    /// How the label relates to the values.
    operator: Relation,
    /// For `In` and `NotIn`.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
enum Relation {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|Requirement { key, operator, values }| match operator {
                Relation::In => labels.get(key).is_some_and(|value| values.contains(value)),
                Relation::NotIn => labels.get(key).is_none_or(|value| !values.contains(value)),
                Relation::Exists => labels.contains_key(key),
                Relation::DoesNotExist => !labels.contains_key(key),
            })
    }

    pub fn check(&self, field: &Field) -> Result<(), Problem> {
        let is_wrong = |requirement: &Requirement| {
            matches!(requirement.operator, Relation::In | Relation::NotIn) == requirement.values.is_empty()
        };
        self.match_expressions.iter().position(is_wrong).map_or(Ok(()), |offset| {
            Err(field
                .key("matchExpressions")
                .index(offset)
                .invalid("`In` and `NotIn` need `values`, and the other operators take none"))
        })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|requirement| {
            format!("{} {:?} {}", requirement.key, requirement.operator, requirement.values.join("|"))
        });
        write!(formatter, "{{{}}}", labels.chain(expressions).collect::<Vec<_>>().join(", "))
    }
}
