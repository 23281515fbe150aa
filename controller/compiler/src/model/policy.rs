//! The one model of a policy, whatever its kind and dialect: a target, a way to merge, and named rules.

mod addresses;
mod auth;
mod authentication;
mod credential;
mod external;
mod isolation;
mod limit;
mod limit_values;
mod lowering;
mod oidc_policy;
mod other_services;
mod plan;
mod protected_resource;
mod rates;
mod rego;
mod reply;
mod route_selectors;
mod time_zone;
mod usage;
pub mod weight;

pub use authentication::{AuthMethod, Authentication, Jwt, SecretQuery, SecretScope, SigningKeys, X509};
pub use lowering::without_ports;
pub(super) use rates::{rate, tightest};
pub use rego::Rego;
pub use route_selectors::RouteSelection;

use std::sync::Arc;

use postern_api::decode::{Input, Unknown, decode};
use postern_api::spec::{Mode, Pattern, Strategy};
use postern_api::{Field, ObjectKey, Problem, Severity};
use postern_shared::config::{self, Precondition};
use postern_shared::expr::{Attribute, Condition, Read, Scope, Source};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Body;
use super::targets::{self, Targets};
use crate::model::external::Definition;
use lowering::Lowering;
use weight::Weight;

#[derive(Debug, Default, PartialEq)]
pub struct Policy {
    pub dialect: Dialect,
    pub targets: Targets,
    pub dry_run: bool,
    pub overrides: bool,
    pub merges: bool,
    pub gate: Precondition,
    pub gate_weight: Weight,
    /// Where its `when` stands.
    pub gate_field: Field,
    pub gate_reads_body: bool,
    pub rules: Vec<Rule>,
    /// What all its expressions read.
    pub reads: Vec<Read>,
    /// The patterns that it uses but leaves to the policies that it merges with to define.
    pub inherited_patterns: Vec<(String, Field)>,
    /// What each `Condition::Selected` stands for.
    pub selections: Vec<RouteSelection>,
    /// The hub's side of each external check.
    pub services: Vec<Service>,
    /// Changes to the 429 of its limits.
    pub limited: Option<config::Reply>,
    /// A PlanPolicy's plans, in their order.
    pub tiers: Vec<config::Tier>,
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub id: String,
    pub field: Field,
    pub definition: Arc<Definition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Postern,
    KuadrantV1,
    KuadrantV1Beta2,
}

/// What merging keeps or drops as a whole. Two rules with the same section and name are rivals.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub section: &'static str,
    pub name: String,
    pub field: Field,
    pub content: Content,
    pub weight: Weight,
    /// Its own expressions, or its program, read the request's body.
    pub reads_body: bool,
    /// Which of `auth.metadata`, `auth.authorization` and `auth.response` it reads.
    pub results_read: Vec<Attribute>,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    /// Stands for all the rules of a policy that cannot be carried out, and refuses every request.
    Broken,
    Pattern(NamedPattern),
    Authentication(Box<Authentication>),
    /// The second part is its program, if that is inline.
    Authorization(Box<config::Authorization>, Option<Rego>),
    Metadata(Box<config::Callout>),
    Callback(Box<config::Callout>),
    Header(config::Export),
    /// Its namespaces are only those that the policy names.
    SecretHeader(Box<config::SecretHeader>),
    Filter(config::Export),
    Unauthenticated(config::Reply),
    Unauthorized(config::Reply),
    ProtectedResource(config::ProtectedResource),
    Subject(Source),
    Limit(Box<config::Limit>, LimitTiming),
    Identify(Vec<config::Identify>),
    Allow(config::Allow),
}

/// What rules of different names can both set.
#[derive(PartialEq, Eq, Hash)]
pub enum Slot {
    Authentication,
    Header(String),
    Filter(String),
    Allow,
}

#[derive(Debug, PartialEq)]
pub struct NamedPattern {
    pub all: Vec<Condition>,
    /// Why it cannot stand in a top-level `when`.
    pub fault_in_gate: Option<String>,
}

/// What decides whether a limit of Kuadrant's runs before auth, which depends on the limits beside it.
#[derive(Debug, PartialEq)]
pub struct LimitTiming {
    pub as_kuadrant: bool,
    /// Its own expressions, and its policy's `when`.
    pub reads: Vec<Read>,
}

impl Policy {
    pub fn identifies_by_pod(&self) -> bool {
        let by_pod = |rule: &Rule| matches!(&rule.content, Content::Identify(sources) if sources.contains(&config::Identify::PodAddress));
        self.rules.iter().any(by_pod)
    }
}

impl Rule {
    fn broken(policy: &ObjectKey) -> Self {
        Self {
            section: "broken",
            name: policy.path(),
            field: Field::of("spec"),
            content: Content::Broken,
            weight: Weight::default(),
            reads_body: false,
            results_read: Vec::new(),
        }
    }

    /// What lower policies may not use while this rule is in an override, since it would be a way round it.
    pub fn reserves(&self, is_conditional: bool) -> Option<Slot> {
        match &self.content {
            // Under a `when`, the filter decides this for each request.
            Content::Authentication(..) if is_conditional => None,
            Content::Identify(_) => Some(Slot::Allow),
            Content::Allow(_) => None,
            _ => self.slot(),
        }
    }

    pub fn slot(&self) -> Option<Slot> {
        match &self.content {
            Content::Authentication(_) => Some(Slot::Authentication),
            Content::Header(export) => Some(Slot::Header(export.key.replace('_', "-"))),
            Content::SecretHeader(header) => Some(Slot::Header(header.key.replace('_', "-"))),
            Content::Filter(export) => Some(Slot::Filter(export.key.replace('_', "-"))),
            Content::Allow(_) => Some(Slot::Allow),
            Content::Broken
            | Content::Pattern(_)
            | Content::Authorization(..)
            | Content::Metadata(_)
            | Content::Callback(_)
            | Content::Unauthenticated(_)
            | Content::Unauthorized(_)
            | Content::Subject(_)
            | Content::ProtectedResource(_)
            | Content::Limit(..)
            | Content::Identify(_) => None,
        }
    }

    pub fn auth_method(&self) -> Option<&AuthMethod> {
        if let Content::Authentication(rule) = &self.content { Some(&rule.method) } else { None }
    }

    pub fn rego(&self) -> Option<&Rego> {
        if let Content::Authorization(_, rego) = &self.content { rego.as_ref() } else { None }
    }

    /// Whether it does anything by itself.
    pub fn acts(&self) -> bool {
        !matches!(self.content, Content::Pattern(_))
    }

    pub fn label(&self) -> String {
        if self.name.is_empty() {
            self.section.to_owned()
        } else {
            format!("{} \"{}\"", self.section, self.name)
        }
    }
}

/// What stands in a policy's `spec`, or under its `defaults` or `overrides`.
pub(super) trait PolicyBody: DeserializeOwned {
    /// Whether an error closes the policy's routes, rather than dropping the rule that has it.
    const FAILS_CLOSED: bool;
    /// Whether it is an override, although its rules stand directly in `spec`.
    const OVERRIDES: bool = false;
    const WHEN_SCOPE: Scope;

    fn when(&self) -> &[Pattern];

    /// Adds the rules to `lowering.policy`.
    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem>;
}

const ENVELOPE: &[&str] =
    &["targetRef", "targetRefs", "targetSelectors", "mode", "allowPreflight", "defaults", "overrides"];

/// Never fails: a policy that cannot be read still closes whatever it seems to be about.
pub(super) fn read<B: PolicyBody>(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let spec = &input.json["spec"];
    let dialect = match (input.key.kind.is_kuadrants(), input.version) {
        (true, "v1beta2") => Dialect::KuadrantV1Beta2,
        (true, _) => Dialect::KuadrantV1,
        (false, _) => Dialect::Postern,
    };
    let policy = Policy {
        dialect,
        targets: Targets::apparent(spec, &input.key.namespace),
        dry_run: spec["mode"] == "DryRun",
        // Until the form is known, assume the one that no other policy can displace.
        overrides: true,
        ..Policy::default()
    };
    let mut lowering = Lowering::new(policy, input, problems);
    let whole = lower::<B>(spec, &mut lowering).map_err(|problem| lowering.problems.push(problem));
    let mut policy = lowering.policy;
    if B::FAILS_CLOSED && problems.iter().any(|problem| problem.severity != Severity::Warning) {
        policy = Policy {
            gate: Precondition::default(),
            gate_weight: Weight::default(),
            gate_reads_body: false,
            merges: policy.merges && !B::OVERRIDES,
            rules: vec![Rule::broken(input.key)],
            reads: Vec::new(),
            inherited_patterns: Vec::new(),
            selections: Vec::new(),
            services: Vec::new(),
            ..policy
        };
    } else if whole.is_err() {
        policy.rules.clear();
    }
    Ok(Body::Policy(policy))
}

fn lower<B: PolicyBody>(spec: &Json, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
    let root = Field::of("spec");
    let bare: Result<B, Problem> = decode(spec, &root, Unknown::Refuse, ENVELOPE);
    // A stray key at this level may be a misspelt `overrides`; a fault further in cannot be.
    let bare = match bare {
        Err(problem) if problem.field.0.len() <= 2 => return Err(problem),
        bare => bare,
    };
    let (body, field) = match ["overrides", "defaults"].into_iter().find(|form| !spec[form].is_null()) {
        None => {
            lowering.policy.overrides = B::OVERRIDES;
            (bare?, root.clone())
        }
        Some(form) => {
            lowering.policy.overrides = form == "overrides";
            check_single_form::<B>(spec, form, lowering)?;
            let field = root.key(form);
            lowering.policy.merges =
                optional::<Strategy>(&spec[form], &field, "strategy")? == Strategy::Merge;
            (decode(&spec[form], &field, Unknown::Refuse, &["strategy"])?, field)
        }
    };
    targets::check(spec, &lowering.key.namespace)?;
    optional::<Mode>(spec, &root, "mode")?;
    lowering.policy.gate = Precondition {
        allow_preflight: optional(spec, &root, "allowPreflight")?,
        when: lowering.conditions(body.when(), &field.key("when"), B::WHEN_SCOPE)?,
    };
    lowering.policy.gate_weight = std::mem::take(&mut lowering.weight);
    lowering.policy.gate_field = field.key("when");
    lowering.policy.gate_reads_body = lowering.policy.reads.iter().any(|read| read.attribute.is_of_body());
    lowering.check_pointer_count(&[], &field.key("when"))?;
    body.lower(&field, lowering)?;
    lowering.check_pattern_references()
}

fn optional<T: DeserializeOwned + Default>(parent: &Json, field: &Field, key: &str) -> Result<T, Problem> {
    decode::<Option<T>>(&parent[key], &field.key(key), Unknown::Refuse, &[]).map(Option::unwrap_or_default)
}

fn check_single_form<B: PolicyBody>(
    spec: &Json,
    form: &str,
    lowering: &mut Lowering<'_>,
) -> Result<(), Problem> {
    let is_rival = |key: &str| key != form && (key == "defaults" || !ENVELOPE.contains(&key));
    let is_empty = |value: &Json| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    for (key, _) in
        spec.as_object().into_iter().flatten().filter(|(key, value)| is_rival(key) && !is_empty(value))
    {
        let field = Field::of("spec").key(key);
        if key == "when" && !B::FAILS_CLOSED && lowering.policy.dialect != Dialect::Postern {
            lowering.problems.push(
                field
                    .warning(format!("beside `{form}`, this has no effect"))
                    .hint(format!("move it under `{form}`")),
            );
        } else {
            let hint = "a policy has its rules under `defaults`, under `overrides`, or directly in `spec`";
            return Err(field.malformed(format!("`{key}` cannot stand beside `{form}`")).hint(hint));
        }
    }
    Ok(())
}
