//! Says what the filter would do with a request, by running the filter's own engine on it.

mod assumed;
mod simulator;
mod time;
pub(crate) mod token;

pub use assumed::Caller;
pub use simulator::{SimulatedRequest, Simulator, answer_now, request_url};
pub use time::parse_time;

use std::fmt;

use postern_compiler::CompiledGateway;
use postern_compiler::merge::{Merged, Overridden};
use postern_compiler::topology::AttachedRule;
use postern_filter::engine::{Decision, Outcome, Refusal};
use serde::Serialize;

/// As JSON, this is a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub status: u16,
    pub outcome: &'static str,
    pub reason: Option<String>,
    /// The policy that refused.
    pub refused_by: Option<String>,
    /// Who the caller is, if a credential has shown that.
    pub subject: Option<String>,
    gateway: String,
    pub listener: Option<String>,
    pub route: Option<String>,
    route_kind: Option<&'static str>,
    rule: Option<usize>,
    pub section_name: Option<String>,
    pub policies: Vec<PolicyAccount>,
    pub steps: Vec<Step>,
    /// What the backend would get: null for a header that is removed.
    pub request_headers: Vec<(String, Option<String>)>,
    pub response_headers: Vec<(String, String)>,
    pub dry_run: Vec<DryRun>,
    /// Among the topology's paths.
    #[serde(skip)]
    pub path: Option<usize>,
    /// A refusal's, if it is not the reason, or the backend's as the client gets it.
    #[serde(skip)]
    pub body: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyAccount {
    pub kind: &'static str,
    pub name: String,
    pub target: String,
    /// `defaults` or `overrides`.
    pub form: &'static str,
    pub strategy: &'static str,
    pub dry_run: bool,
    pub applies: Vec<String>,
    pub lost: Vec<Loss>,
}

#[derive(Serialize)]
pub struct Loss {
    pub rule: String,
    pub to: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub stage: &'static str,
    pub text: String,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct DryRun {
    pub policy: Option<String>,
    pub status: u16,
    pub reason: String,
}

fn account(merged: &Merged<'_>) -> PolicyAccount {
    let (object, policy) = (merged.attached.object, merged.attached.policy);
    let named = policy.targets.named.iter().map(|(_, target)| {
        target
            .section
            .iter()
            .fold(target.object.to_string(), |object, section| format!("{object} ({section})"))
    });
    let selected = policy
        .targets
        .selectors
        .iter()
        .map(|(_, kind, selector)| format!("each {} with {selector}", kind.name));
    PolicyAccount {
        kind: object.key.kind.name,
        name: object.key.path(),
        target: named.chain(selected).collect::<Vec<_>>().join(", "),
        form: if policy.overrides { "overrides" } else { "defaults" },
        strategy: if policy.merges { "merge" } else { "atomic" },
        dry_run: policy.dry_run,
        applies: merged.kept.iter().map(|rule| rule.label()).collect(),
        lost: merged
            .lost
            .iter()
            .map(|Overridden { rule, winner }| Loss { rule: rule.label(), to: winner.key.path() })
            .collect(),
    }
}

impl Explanation {
    /// `at` is the request's place among the topology's paths.
    fn new(
        gateway: &CompiledGateway<'_>,
        position: Option<usize>,
        decision: &Decision<'_>,
        steps: Vec<postern_filter::engine::Step>,
    ) -> Self {
        let (refusal, outcome) = (decision.refusal.as_ref(), decision.outcome());
        let path: Option<&AttachedRule<'_>> = position.map(|position| &gateway.topology.paths[position]);
        let quota = decision
            .quota
            .iter()
            .flat_map(|quota| quota.headers())
            .map(|(name, value)| (name.to_owned(), value.to_string()));
        let dry_run = |refusal: &Refusal<'_>| DryRun {
            policy: refusal.policy.map(str::to_owned),
            status: refusal.status,
            reason: refusal.reason.to_string(),
        };
        Self {
            status: refusal.map_or(outcome.status(), |refusal| refusal.status),
            outcome: outcome.name(),
            reason: refusal
                .map(|refusal| refusal.reason.to_string())
                .or((outcome == Outcome::NoRoute).then(|| "no route fits".to_owned())),
            refused_by: refusal.and_then(|refusal| refusal.policy).map(str::to_owned),
            subject: decision.subject().map(str::to_owned),
            gateway: gateway.topology.gateway.key.path(),
            listener: path.map(|path| gateway.topology.listeners[path.listener].title()),
            route: path.map(|path| path.object.key.path()),
            route_kind: path.map(|path| path.object.key.kind.name),
            rule: path.map(|path| path.index),
            section_name: path.map(|path| path.route.section_name(path.index)),
            policies: position
                .iter()
                .flat_map(|position| &gateway.paths[*position].1.policies)
                .map(account)
                .collect(),
            steps: steps
                .into_iter()
                .map(|step| Step { stage: step.stage, text: step.text, dry_run: step.dry_run })
                .collect(),
            request_headers: decision.edits.clone(),
            response_headers: refusal
                .iter()
                .flat_map(|refusal| refusal.headers.clone())
                .chain(quota)
                .chain(decision.listed_quotas.clone())
                .chain(decision.cookies.clone())
                .collect(),
            dry_run: decision.dry_run.iter().map(dry_run).collect(),
            path: position,
            body: refusal.and_then(|refusal| refusal.body.clone()),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dry = |dry_run| if dry_run { " (dry run)" } else { "" };
        writeln!(
            out,
            "Gateway   {}{}",
            self.gateway,
            self.listener.iter().map(|name| format!(", listener {name}")).collect::<String>()
        )?;
        if let (Some(kind), Some(route), Some(rule), Some(name)) =
            (self.route_kind, &self.route, self.rule, &self.section_name)
        {
            writeln!(out, "Route     {kind} {route}, rule {rule} (sectionName: {name})")?;
            writeln!(
                out,
                "\nPolicies, least specific first{}",
                if self.policies.is_empty() { ": none" } else { "" }
            )?;
        }
        for policy in &self.policies {
            let PolicyAccount { kind, name, target, form, strategy, .. } = policy;
            writeln!(out, "  {kind} {name}: {strategy} {form} on {target}{}", dry(policy.dry_run))?;
            policy.applies.iter().try_for_each(|rule| writeln!(out, "    applies  {rule}"))?;
            policy
                .lost
                .iter()
                .try_for_each(|Loss { rule, to }| writeln!(out, "    lost     {rule}, to {to}"))?;
        }
        if !self.steps.is_empty() {
            writeln!(out, "\nSteps")?;
        }
        self.steps
            .iter()
            .try_for_each(|step| writeln!(out, "  {:<13}{}{}", step.stage, step.text, dry(step.dry_run)))?;
        if self.steps.iter().any(|step| step.stage == "limit") {
            writeln!(
                out,
                "  {:<13}counters start empty here; without a hub, limits are per replica",
                "note"
            )?;
        }

        write!(out, "\nVerdict   {} {}", self.status, self.outcome)?;
        self.reason.iter().try_for_each(|reason| write!(out, ": {reason}"))?;
        self.refused_by.iter().try_for_each(|policy| write!(out, " (by {policy})"))?;
        self.subject.iter().try_for_each(|subject| write!(out, "\n  subject: {subject}"))?;
        for DryRun { policy, status, reason } in &self.dry_run {
            write!(
                out,
                "\n  dry run: {} would refuse with {status}: {reason}",
                policy.as_deref().unwrap_or("a policy")
            )?;
        }
        for (name, value) in &self.request_headers {
            write!(
                out,
                "\n  to the backend: {name}{}",
                value.as_ref().map_or(" is removed".to_owned(), |value| format!(": {value}"))
            )?;
        }
        self.response_headers
            .iter()
            .try_for_each(|(name, value)| write!(out, "\n  to the client: {name}: {value}"))
    }
}
