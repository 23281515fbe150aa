//! What lowering any kind of policy needs: conditions and values, each checked where it stands.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::decode::Input;
use postern_api::spec::{Pattern, ValueSpec};
use postern_api::{Field, ObjectKey, Origin, Problem};
use postern_shared::expr::{Attribute, Condition, Expression, Predicate, Read, Scope, Source};
use postern_shared::suggest;

use super::weight::{MAX_POLICY_BYTES, NODE_BYTES, Weight, text_bytes};
use super::{Content, Dialect, Policy, Rule};

const MAX_NAME_BYTES: usize = 253;
const MAX_NESTING: usize = 16;
/// Each key of a body is compared with each pointer that leads that way.
const MAX_BODY_POINTERS: usize = 32;

pub(in crate::model) struct Lowering<'a> {
    pub(super) policy: Policy,
    pub(super) key: &'a ObjectKey,
    pub(super) problems: &'a mut Vec<Problem>,
    origin: Origin,
    /// Of the rule that is being lowered.
    pub(super) weight: Weight,
    /// Of all that has been parsed, so that a huge policy is given up early.
    parsed_bytes: usize,
    /// They are those of the first `counted_reads` reads, and of programs.
    body_pointers: BTreeSet<Box<[String]>>,
    counted_reads: usize,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(policy: Policy, input: &Input<'a>, problems: &'a mut Vec<Problem>) -> Self {
        Self {
            policy,
            key: input.key,
            problems,
            origin: input.origin,
            weight: Weight::default(),
            parsed_bytes: 0,
            body_pointers: BTreeSet::new(),
            counted_reads: 0,
        }
    }

    /// Adds the rule that `lower` gives, or else its problem, so that one mistake does not hide the next.
    pub(super) fn add(
        &mut self,
        section: &'static str,
        name: &str,
        field: Field,
        lower: impl FnOnce(&mut Self, &Field) -> Result<Content, Problem>,
    ) {
        // The rule that passed the limit has said so.
        if self.parsed_bytes > MAX_POLICY_BYTES {
            return;
        }
        self.weight = Weight { bytes: NODE_BYTES + name.len(), references: Vec::new() };
        let first_read = self.policy.reads.len();
        let content = if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            Err(field
                .invalid(format!("a name has at most {MAX_NAME_BYTES} bytes, and no control characters")))
        } else {
            lower(self, &field)
        };
        let rule = content.and_then(|content| {
            let of_program =
                if let Content::Authorization(_, Some(rego)) = &content { &rego.reads[..] } else { &[] };
            let reads =
                || self.policy.reads[first_read..].iter().chain(of_program).map(|read| &read.attribute);
            reads().try_for_each(|attribute| check_is_known_in(section, attribute, &field))?;
            let reads_body = reads().any(Attribute::is_of_body);
            let mut results_read = vec![Attribute::Metadata, Attribute::Authorization, Attribute::Responses];
            results_read.retain(|result| reads().any(|attribute| attribute == result));
            if reads_body {
                self.check_pointer_count(of_program, &field)?;
            }
            let weight = std::mem::take(&mut self.weight);
            Ok(Rule { section, name: name.to_owned(), field, content, weight, reads_body, results_read })
        });
        match rule {
            Ok(rule) => self.policy.rules.push(rule),
            Err(problem) => self.problems.push(problem),
        }
    }

    /// Counts the pointers into the body that the policy has so far, with those of `more`.
    pub(super) fn check_pointer_count(&mut self, more: &[Read], field: &Field) -> Result<(), Problem> {
        for read in self.policy.reads.iter().skip(self.counted_reads).chain(more) {
            if let Attribute::BodyJson(keys) = &read.attribute {
                self.body_pointers.insert(keys.clone());
            }
        }
        self.counted_reads = self.policy.reads.len();
        if self.body_pointers.len() > MAX_BODY_POINTERS {
            let problem =
                field.invalid(format!("a policy can read at most {MAX_BODY_POINTERS} parts of the body"));
            return Err(problem.hint("read an object once, as in requestBodyJSON('/options').size"));
        }
        Ok(())
    }

    pub(super) fn weigh(&mut self, bytes: usize, field: &Field) -> Result<(), Problem> {
        self.weight.bytes += bytes;
        self.parsed_bytes += bytes;
        if self.parsed_bytes > MAX_POLICY_BYTES {
            let message = format!(
                "the policy's expressions and compiled regexes pass {} MiB here, so no later rule is read",
                MAX_POLICY_BYTES >> 20
            );
            return Err(field
                .invalid(message)
                .hint("use fewer or smaller regexes, or compare with `in` and a list"));
        }
        Ok(())
    }

    /// Warns of what has been read, from `first_read` on, that no request can give a value.
    pub(super) fn warn_of_unset(&mut self, first_read: usize, field: &Field) {
        for read in &self.policy.reads[first_read..] {
            if let Attribute::Unset(name) = read.attribute {
                self.problems.push(unset_attribute(name, field));
            }
        }
    }

    /// A selector as this policy's dialect means it.
    fn selector(&mut self, text: &str, field: &Field) -> String {
        if let Some(index) = list_index(text) {
            let problem = field.warning(format!(
                "`[{index}]` is read as part of a key's name, so it finds nothing in a list"
            ));
            self.problems.push(problem.hint(format!("write `.{index}` for an item of a list")));
        }
        if self.is_v1beta2() { without_ports(text) } else { text.to_owned() }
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
        self.weigh(NODE_BYTES, field)?;
        patterns
            .iter()
            .enumerate()
            .map(|(position, pattern)| self.condition(pattern, &field.index(position), scope))
            .collect()
    }

    pub(super) fn condition(
        &mut self,
        pattern: &Pattern,
        field: &Field,
        scope: Scope,
    ) -> Result<Condition, Problem> {
        let stated = (
            non_empty(&pattern.predicate),
            non_empty(&pattern.selector),
            non_empty(&pattern.pattern_ref),
            &pattern.all,
            &pattern.any,
        );
        let compares = pattern.operator.is_some() || non_empty(&pattern.value).is_some();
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
                        self.selector(selector, &field.key("selector")),
                        operator,
                        pattern.value.clone().unwrap_or_default(),
                    ),
                    "selector",
                )
            }
            _ if compares => return Err(field.invalid("`operator` and `value` go with `selector` alone")),
            (Some(predicate), None, None, None, None) => (Condition::Cel(predicate.to_owned()), "predicate"),
            (None, None, Some(name), None, None) => {
                if name.len() > MAX_NAME_BYTES {
                    return Err(field
                        .key("patternRef")
                        .invalid(format!("a name has at most {MAX_NAME_BYTES} bytes")));
                }
                self.policy.inherited_patterns.push((name.to_owned(), field.key("patternRef")));
                self.weight.references.push(name.to_owned());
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
        let (field, first_read) = (field.key(key), self.policy.reads.len());
        let parsed = Predicate::parse(std::slice::from_ref(&condition), scope, &mut self.policy.reads)
            .map_err(|error| field.unparsable(error))?;
        self.warn_of_unset(first_read, &field);
        self.weigh(text_bytes(&condition) + parsed.regex_bytes(), &field)?;
        Ok(condition)
    }

    pub(super) fn source(&mut self, source: Source, field: &Field, scope: Scope) -> Result<Source, Problem> {
        let source = match source {
            Source::Selector(text) => Source::Selector(self.selector(&text, field)),
            other => other,
        };
        let first_read = self.policy.reads.len();
        let parsed = Expression::parse(&source, scope, &mut self.policy.reads)
            .map_err(|error| field.unparsable(error))?;
        let text_bytes = match &source {
            Source::Json(text) | Source::Selector(text) | Source::Cel(text) => {
                self.warn_of_unset(first_read, field);
                text.len()
            }
            Source::Object(_) => NODE_BYTES * (self.policy.reads.len() - first_read),
        };
        self.weigh(NODE_BYTES + text_bytes + parsed.regex_bytes(), field)?;
        Ok(source)
    }

    pub(super) fn value(&mut self, value: &ValueSpec, field: &Field) -> Result<Source, Problem> {
        let (source, key) = match (non_empty(&value.expression), non_empty(&value.selector), &value.value) {
            (Some(expression), ..) => (Source::Cel(expression.to_owned()), "expression"),
            (_, Some(selector), _) => (Source::Selector(selector.to_owned()), "selector"),
            (.., Some(constant)) => (Source::Json(constant.to_string()), "value"),
            // The API server drops a field that is null.
            _ if self.origin == Origin::Cluster => (Source::Json("null".to_owned()), "value"),
            _ => return Err(exactly_one(field, "value, selector, expression")),
        };
        let scope = if self.key.kind.is_limit() { Scope::Limit } else { Scope::Auth };
        self.source(source, &field.key(key), scope)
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
        let mut defined: Vec<&str> = patterns.map(|rule| rule.name.as_str()).collect();
        defined.sort_unstable();
        self.policy.inherited_patterns.retain(|(name, _)| defined.binary_search(&name.as_str()).is_err());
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

/// Refuses an attribute that gets its value only after the rules of `section` have run.
fn check_is_known_in(section: &str, attribute: &Attribute, field: &Field) -> Result<(), Problem> {
    let (readers, message): (&[&str], _) = match attribute {
        Attribute::Responses => (
            &["header", "filter", "callback"],
            "only success headers, filters and callbacks can read `auth.response`",
        ),
        Attribute::Callbacks => (&["callback"], "only a callback can read `auth.callbacks`"),
        Attribute::ResponseCode => {
            (&["callback", "limit"], "only a callback or a limit's `when` can read `response.code`")
        }
        _ => return Ok(()),
    };
    if readers.contains(&section) { Ok(()) } else { Err(field.invalid(message)) }
}

pub(super) fn unset_attribute(name: &str, field: &Field) -> Problem {
    field
        .warning(format!("`{name}` never has a value in Postern"))
        .hint("tell callers apart by `source.principal`, `source.ip` or `auth.identity`")
}

/// The `0` of a selector such as `levels[0]`. A query or a modifier's argument may hold any bracket.
fn list_index(selector: &str) -> Option<&str> {
    let path = selector.split(['(', '"']).next()?;
    let (before, after) = path.split_once('[')?;
    let (index, _) = after.split_once(']')?;
    let is_in_a_path = !selector.contains('{') || before.matches('{').count() > before.matches('}').count();
    (is_in_a_path && !before.ends_with('\\')).then_some(index)
}

/// In v1beta2 an address has no port, since Authorino had it from Istio's external authorization.
pub fn without_ports(selector: &str) -> String {
    let mut selector = selector.to_owned();
    for peer in ["source", "destination"] {
        if let Some(rest) = selector.trim_start().strip_prefix(&format!("{peer}.address")) {
            selector = format!("{peer}.ip{rest}");
        }
        selector = selector.replace(&format!("{{{peer}.address"), &format!("{{{peer}.ip"));
    }
    selector
}

/// Go programs write an absent text as an empty one.
pub(super) fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub(super) fn exactly_one(field: &Field, of: &str) -> Problem {
    field.invalid("exactly one kind of entry is needed here").hint(format!("give one of: {of}"))
}
