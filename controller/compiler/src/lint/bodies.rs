//! What a policy that reads bodies cannot keep from the backend.

use postern_api::Field;

use crate::findings::Findings;
use crate::model::Object;
use crate::model::policy::{AuthMethod, Policy};

pub(super) fn check<'s>(object: &'s Object, policy: &Policy, findings: &mut Findings<'s>) {
    let signed = policy.rules.iter().find(|rule| matches!(rule.auth_method(), Some(AuthMethod::Hmac(_))));
    if let Some(rule) = signed.filter(|_| !policy.dry_run) {
        let message = "under Istio and Envoy Gateway the backend gets the headers before the signature is verified, and so none that a policy sets";
        findings.add(object, rule.field.note(message).hint("it gets the body only if the signature is good"));
    }
    let rule = policy.rules.iter().find(|rule| rule.reads_body).map(|rule| &rule.field);
    let field: Option<&Field> = policy.gate_reads_body.then_some(&policy.gate_field).or(rule);
    if let Some(field) = field.filter(|_| !policy.dry_run) {
        let message = "under Istio and Envoy Gateway the backend gets the headers before this reads the body; it gets none of a refused body";
        findings.add(object, field.note(message).hint("docs/bodies.md says how to hold the headers too"));
    }
}
