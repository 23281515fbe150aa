//! What cannot depend on a request's body.

use postern_shared::expr::{Attribute, Read};

use super::admission::Closure;
use super::conditions::Patterns;
use crate::merge::Merged;
use crate::model::policy::weight::Weight;
use crate::model::policy::{Content, Rule};

const HINT: &str = "under Istio and Envoy Gateway a request's headers go on before its body is read; for a plain Envoy, pass --holds-headers";

/// Isolation comes before anything that waits for a body. Unless the proxy holds headers, so does all that sets them.
pub(super) fn check<'s>(
    policies: &[&Merged<'s>],
    patterns: &Patterns<'s>,
    holds_headers: bool,
) -> Result<(), Closure<'s>> {
    let is_of_body = |read: &Read| read.attribute.is_of_body();
    let refers_to_body = |weight: &Weight| {
        weight.references.iter().filter_map(|name| patterns.get(name)).any(|found| found.rule.reads_body)
    };
    let reads_body = |rule: &Rule| rule.reads_body || refers_to_body(&rule.weight);
    let gate_reads_body = |merged: &Merged<'_>| {
        let policy = merged.attached.policy;
        policy.gate_reads_body || refers_to_body(&policy.gate_weight)
    };
    if !policies.iter().any(|merged| {
        merged.attached.policy.reads.iter().any(is_of_body) || merged.kept.iter().any(|rule| rule.reads_body)
    }) {
        return Ok(());
    }
    // The results of a kind are known together, so one that waits for the body keeps all from a header.
    let waits = |attribute: &Attribute| {
        let is_of_kind = |rule: &Rule| match rule.content {
            Content::Metadata(_) => *attribute == Attribute::Metadata,
            Content::Authorization(..) => *attribute == Attribute::Authorization,
            Content::Header(_) | Content::Filter(_) => *attribute == Attribute::Responses,
            _ => false,
        };
        policies.iter().any(|merged| {
            merged.kept.iter().any(|rule| is_of_kind(rule) && (gate_reads_body(merged) || reads_body(rule)))
        })
    };
    for merged in policies {
        for rule in &merged.kept {
            let what = match rule.content {
                Content::Identify(_) | Content::Allow(_) => "isolation",
                _ if holds_headers || merged.attached.policy.dry_run => continue,
                Content::Authentication(_) => "authentication",
                Content::Header(_) | Content::SecretHeader(_) => "a header for the backend",
                _ => continue,
            };
            let field = if reads_body(rule) || rule.results_read.iter().any(waits) {
                &rule.field
            } else if gate_reads_body(merged) {
                &merged.attached.policy.gate_field
            } else {
                continue;
            };
            let problem = field.invalid(format!("{what} cannot depend on the request's body here"));
            let problem = if what == "isolation" { problem } else { problem.hint(HINT) };
            return Err(Closure { policy: merged.attached.object, problem: Some(problem) });
        }
    }
    Ok(())
}
