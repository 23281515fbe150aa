//! API keys that do not fit the policies that accept them.

use std::collections::HashMap;

use postern_api::Field;
use postern_shared::config::{Credential, Limit};
use postern_shared::expr::{
    Attribute, Condition, Environment, EvalError, Expression, Outline, Predicate, Read, Scope, Source, Value,
};

use super::{KeyRule, Path, conditions, rules, scope_of};
use crate::api_keys::{Key, Section};
use crate::findings::{Findings, some_of};
use crate::model::Body;
use crate::model::core::API_KEY_ENTRY;
use crate::model::policy::Content;

/// A plan that reaches limits through a filter is known only by its name.
const PLAN_NAMES: [&str; 3] = ["plan", "tier", "groups"];
/// Past this many keys with one fault, more warnings would only hide the other faults.
const MAX_KEYS_NAMED: usize = 20;

pub(super) fn check<'s>(path: &Path<'_, 's>, findings: &mut Findings<'s>) {
    for key_rule in &path.key_rules {
        check_prefix(key_rule, findings);
        check_timestamps(path, key_rule, findings);
        check_plans(path, key_rule, findings);
    }
}

fn check_prefix<'s>(key_rule: &KeyRule<'s>, findings: &mut Findings<'s>) {
    let Content::Authentication(stated) = &key_rule.rule.content else { return };
    let Credential::Prefix(prefix) = &stated.credential else { return };
    let has_prefix = |key: &&Key<'_>| {
        let Body::Secret(secret) = &key.source.body else { return false };
        let scheme = secret.entries.0.get(API_KEY_ENTRY).and_then(|key| key.trim().split_once(' '));
        scheme.is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case(prefix))
    };
    for key in key_rule.keys.iter().filter(has_prefix).take(MAX_KEYS_NAMED) {
        let message =
            format!("the key starts with the prefix `{prefix} `, which is cut from requests, so it gets 401");
        findings.add(
            key.source,
            Field::of("metadata.name").warning(message).hint("store the key without the prefix"),
        );
    }
}

/// A label or an annotation of a key's.
#[derive(PartialEq)]
struct Entry {
    section: Section,
    name: String,
}

impl Entry {
    fn of(read: &Read) -> Option<Self> {
        let (Attribute::Auth(_), [root, section, name]) = (&read.attribute, read.fields.as_slice()) else {
            return None;
        };
        let section = Section::named(section).filter(|section| section.is_a_map() && root == "metadata")?;
        Some(Self { section, name: name.clone() })
    }

    fn value<'s>(&self, key: Key<'s>) -> Option<&'s str> {
        key.get(self.section, &self.name)
    }

    fn field(&self, key: Key<'_>) -> Field {
        key.field().key(self.section.name()).key(&self.name)
    }
}

fn check_timestamps<'s>(path: &Path<'_, 's>, key_rule: &KeyRule<'s>, findings: &mut Findings<'s>) {
    let mut outline = Outline::default();
    for merged in &path.policies {
        let of_rules = merged.kept.iter().flat_map(|rule| conditions(rule));
        for condition in of_rules.chain(&merged.attached.policy.gate.when) {
            outline.add_condition(condition, scope_of(merged.attached.object));
        }
    }
    let entries: Vec<Entry> = outline.timestamps.iter().filter_map(Entry::of).collect();
    let Some(conversion) = parse(&Source::Cel("timestamp(auth.identity)".to_owned())) else { return };
    let is_unreadable = |text: &str| {
        let holder = KeyHolder { identity: text.into(), filters: HashMap::new() };
        conversion.evaluate(&holder).is_err()
    };
    for entry in &entries {
        let faulty = key_rule.keys.iter().filter(|key| entry.value(**key).is_some_and(is_unreadable));
        for key in faulty.take(MAX_KEYS_NAMED) {
            let message = "a policy reads this as a timestamp, and it is out of range or malformed, so that condition is an error";
            let hint = "a timestamp looks like 2030-01-01T00:00:00Z, and lies between 1678 and 2262";
            findings.add(key.source, entry.field(*key).warning(message).hint(hint));
        }
    }
}

fn parse(source: &Source) -> Option<Expression> {
    Expression::parse(source, Scope::Auth, &mut Vec::new()).ok()
}

/// The label or annotation that a limit's `when` chooses keys by.
fn plan_entry(path: &Path<'_, '_>, read: &Read) -> Option<Entry> {
    if let Some(entry) = Entry::of(read) {
        return Some(entry);
    }
    let (Attribute::Auth(key), [property]) = (&read.attribute, read.fields.as_slice()) else { return None };
    let source = rules(&path.auth).find_map(|rule| match &rule.content {
        Content::Filter(export) if export.key == **key => match &export.value {
            Source::Object(properties) => properties.iter().find(|(name, _)| name == property),
            _ => None,
        },
        _ => None,
    });
    let mut outline = Outline::default();
    outline.add_source(&source.filter(|(name, _)| PLAN_NAMES.contains(&name.as_str()))?.1, Scope::Auth);
    outline.required.iter().find_map(Entry::of)
}

fn counts_each_caller(limit: &Limit) -> bool {
    let mut outline = Outline::default();
    for counter in &limit.counters {
        outline.add_source(counter, Scope::Limit);
    }
    outline.required.iter().any(|read| matches!(read.attribute, Attribute::Auth(_)))
}

fn check_plans<'s>(path: &Path<'_, 's>, key_rule: &KeyRule<'s>, findings: &mut Findings<'s>) {
    let (mut entries, mut plans, mut limits) = (Vec::new(), Vec::new(), Vec::new());
    for merged in &path.policies {
        for rule in &merged.kept {
            let Content::Limit(limit, _) = &rule.content else { continue };
            let stated = merged.attached.policy.gate.when.iter().chain(&limit.when);
            let stated: Vec<_> =
                stated.filter(|condition| !matches!(condition, Condition::Selected(_))).cloned().collect();
            let mut is_for_a_plan = false;
            for equality in path.outline(&stated, Scope::Limit).equalities {
                let Some(entry) = plan_entry(path, &equality.read) else { continue };
                is_for_a_plan = true;
                plans.push(equality.text);
                if !entries.contains(&entry) {
                    entries.push(entry);
                }
            }
            // A limit on all callers together, or on their addresses, is no key's plan.
            if is_for_a_plan || counts_each_caller(limit) {
                limits.extend(Predicate::parse(&stated, Scope::Limit, &mut Vec::new()));
            }
        }
    }
    let Some(first) = entries.first() else { return };
    plans.sort();
    plans.dedup();
    let filters = rules(&path.auth).filter_map(|rule| match &rule.content {
        Content::Filter(export) => Some((export.key.as_str(), parse(&export.value)?)),
        _ => None,
    });
    let filters: Vec<_> = filters.collect();
    let is_unlimited = |key: &&Key<'_>| {
        let holder = KeyHolder::new(**key, &filters);
        limits.iter().all(|limit| limit.evaluate(&holder) == Ok(false))
    };
    for key in key_rule.keys.iter().filter(is_unlimited).take(MAX_KEYS_NAMED) {
        let entry = entries.iter().find(|entry| entry.value(*key).is_some()).unwrap_or(first);
        let message = format!(
            "this key's `{}` matches no limit, so on some routes it has no limit of its own",
            entry.name
        );
        let hint = format!("the limits are for {}; correct it, or add a limit for it", some_of(plans.iter()));
        findings.add(key.source, entry.field(*key).warning(message).hint(hint));
    }
}

/// A request of which only the caller is known.
struct KeyHolder<'a> {
    identity: Value,
    filters: HashMap<&'a str, Value>,
}

impl<'a> KeyHolder<'a> {
    fn new(key: Key<'_>, filters: &[(&'a str, Expression)]) -> Self {
        let map = |section| Value::map(key.pairs(section).map(|(name, value)| (name.into(), value.into())));
        let metadata = Value::map([
            ("name".into(), key.name().into()),
            ("namespace".into(), key.namespace().into()),
            ("labels".into(), map(Section::Labels)),
            ("annotations".into(), map(Section::Annotations)),
        ]);
        let plain = Self { identity: Value::map([("metadata".into(), metadata)]), filters: HashMap::new() };
        let filters =
            filters.iter().filter_map(|(key, value)| Some((*key, value.evaluate(&plain).ok()?))).collect();
        Self { filters, ..plain }
    }
}

impl Environment for KeyHolder<'_> {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        match attribute {
            Attribute::Auth(name) => {
                Ok(self.filters.get(&**name).or((&**name == "identity").then_some(&self.identity)).cloned())
            }
            // An error leaves a condition undecided, as the rest of the request does.
            _ => Err(EvalError::NoSuchKey),
        }
    }
}
