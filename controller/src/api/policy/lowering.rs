//! What lowering any kind of policy needs: conditions and values, each checked where it stands.

use std::collections::BTreeMap;

use postern_shared::expr::{Condition, Expression, Predicate, Scope, Source};
use postern_shared::suggest;

use super::{Content, Dialect, Policy, Rule};
use crate::api::spec::{Pattern, ValueSpec};
use crate::api::{Field, ObjectKey, Problem};

const MAX_NAME_BYTES: usize = 253;
const MAX_NESTING: usize = 16;

pub(in crate::api) struct Lowering<'a> {
    pub(super) policy: Policy,
    pub(super) key: &'a ObjectKey,
    pub(super) problems: &'a mut Vec<Problem>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(policy: Policy, key: &'a ObjectKey, problems: &'a mut Vec<Problem>) -> Self {
        Self { policy, key, problems }
    }

    /// Adds the rule that `lower` gives, or else its problem, so that one mistake does not hide the next.
    pub(super) fn add(
        &mut self,
        section: &'static str,
        name: &str,
        field: Field,
        lower: impl FnOnce(&mut Self, &Field) -> Result<Content, Problem>,
    ) {
        let content = if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            Err(field
                .invalid(format!("a name has at most {MAX_NAME_BYTES} bytes, and no control characters")))
        } else {
            lower(self, &field)
        };
        match content {
            Ok(content) => self.policy.rules.push(Rule { section, name: name.to_owned(), field, content }),
            Err(problem) => self.problems.push(problem),
        }
    }

    pub(super) fn is_v1beta2(&self) -> bool {
        self.policy.dialect == Dialect::KuadrantV1Beta2
    }

    pub(super) fn conditions(
        &mut self,
        patterns: &[Pattern],
        field: &Field,
        scope: Scope,
    ) -> Result<Vec<Condition>, Problem> {
        if field.0.len() > 2 * MAX_NESTING {
            return Err(field.invalid("the conditions are nested too deeply"));
        }
        patterns
            .iter()
            .enumerate()
            .map(|(at, pattern)| self.condition(pattern, &field.index(at), scope))
            .collect()
    }

    fn condition(&mut self, pattern: &Pattern, field: &Field, scope: Scope) -> Result<Condition, Problem> {
        let stated = (
            filled(&pattern.predicate),
            filled(&pattern.selector),
            filled(&pattern.pattern_ref),
            &pattern.all,
            &pattern.any,
        );
        let compares = pattern.operator.is_some() || filled(&pattern.value).is_some();
        let (condition, key) = match stated {
            (None, Some(selector), None, None, None) => {
                let missing = || {
                    field
                        .key("operator")
                        .invalid("`operator` is missing")
                        .hint("expected one of: eq, neq, incl, excl, matches")
                };
                let operator = pattern.operator.ok_or_else(missing)?;
                (
                    Condition::Compare(
                        selector.to_owned(),
                        operator,
                        pattern.value.clone().unwrap_or_default(),
                    ),
                    "selector",
                )
            }
            _ if compares => return Err(field.invalid("`operator` and `value` go with `selector` alone")),
            (Some(predicate), None, None, None, None) => (Condition::Cel(predicate.to_owned()), "predicate"),
            (None, None, Some(name), None, None) => {
                self.policy.inherited_patterns.push((name.to_owned(), field.key("patternRef")));
                return Ok(Condition::Named(name.to_owned()));
            }
            (None, None, None, Some(all), None) => {
                return self.conditions(all, &field.key("all"), scope).map(Condition::All);
            }
            (None, None, None, None, Some(any)) if !any.is_empty() => {
                return self.conditions(any, &field.key("any"), scope).map(Condition::Any);
            }
            _ => return Err(exactly_one(field, "predicate, selector, patternRef, all, any")),
        };
        Predicate::parse(std::slice::from_ref(&condition), scope, &mut self.policy.reads)
            .map_err(|error| field.key(key).unparsable(error))?;
        Ok(condition)
    }

    pub(super) fn source(&mut self, source: Source, field: &Field, scope: Scope) -> Result<Source, Problem> {
        Expression::parse(&source, scope, &mut self.policy.reads).map_err(|error| field.unparsable(error))?;
        Ok(source)
    }

    pub(super) fn value(&mut self, value: &ValueSpec, field: &Field) -> Result<Source, Problem> {
        let (source, key) = match (filled(&value.expression), filled(&value.selector), &value.value) {
            (Some(expression), ..) => (Source::Cel(expression.to_owned()), "expression"),
            (_, Some(selector), _) => (Source::Selector(selector.to_owned()), "selector"),
            (.., Some(constant)) => (Source::Json(constant.to_string()), "value"),
            _ => return Err(exactly_one(field, "value, selector, expression")),
        };
        self.source(source, &field.key(key), Scope::Auth)
    }

    pub(super) fn values(
        &mut self,
        values: &BTreeMap<String, ValueSpec>,
        field: &Field,
    ) -> Result<Vec<(String, Source)>, Problem> {
        values.iter().map(|(name, value)| Ok((name.clone(), self.value(value, &field.key(name))?))).collect()
    }

    /// Leaves in `inherited_patterns` those that the policy does not define. An override must define
    /// them all, or a lower policy would decide what it means.
    pub(super) fn check_pattern_references(&mut self) -> Result<(), Problem> {
        let patterns = self.policy.rules.iter().filter(|rule| !rule.acts());
        let defined: Vec<&str> = patterns.map(|rule| rule.name.as_str()).collect();
        self.policy.inherited_patterns.retain(|(name, _)| !defined.contains(&name.as_str()));
        let may_inherit =
            !self.policy.overrides && self.policy.rules.iter().all(|rule| rule.inherits_patterns());
        match self.policy.inherited_patterns.first() {
            Some((name, field))
                if !may_inherit || suggest::closest(name, defined.iter().copied()).is_some() =>
            {
                Err(field.invalid(format!("unknown pattern `{name}`")).hint(match defined.as_slice() {
                    [] => "an AuthPolicy defines its patterns under `patterns`".to_owned(),
                    defined => suggest::hint(name, defined),
                }))
            }
            _ => Ok(()),
        }
    }
}

impl Rule {
    /// Only AuthPolicies have patterns.
    fn inherits_patterns(&self) -> bool {
        !matches!(self.content, Content::Limit(..) | Content::Identify(_) | Content::Allow(_))
    }
}

/// Go programs write an absent text as an empty one.
pub(super) fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub(super) fn exactly_one(field: &Field, of: &str) -> Problem {
    field.invalid("exactly one kind of entry is needed here").hint(format!("give one of: {of}"))
}
