//! The conditions that a policy gets from compiling.

use postern_compiler::compile;
use postern_compiler::model::Object;

use crate::{ON_GATEWAY, ON_ROUTE, options, policy, shop};

const PUBLIC: &str = "rules: {authentication: {all: {anonymous: {}}}}";

/// Returns the conditions of the policy `subject`, each as `type=status/reason`.
fn conditions(policies: impl IntoIterator<Item = Object>) -> Vec<String> {
    let snapshot = shop(policies);
    let compilation = compile(&snapshot, &options());
    let status = compilation.statuses.values().find(|status| status.object.key.name == "subject").unwrap();
    status
        .conditions
        .iter()
        .map(|condition| format!("{}={}/{}", condition.name, condition.holds, condition.reason))
        .collect()
}

fn subject(spec: &str) -> Object {
    policy("AuthPolicy", "shop/subject", spec)
}

#[test]
fn a_lone_policy_is_told_whether_it_is_enforced_and_why_not() {
    let accepted = "Accepted=true/Accepted";
    let no_keys = "rules: {authentication: {keys: {apiKey: {selector: {}}}}}";
    for (spec, expected) in [
        (format!("{ON_ROUTE}, {PUBLIC}"), &[accepted, "Enforced=true/Enforced"][..]),
        (format!("{ON_ROUTE}, {PUBLIC}, mode: DryRun"), &[accepted, "Enforced=false/DryRun"]),
        (
            format!("{ON_ROUTE}, {no_keys}"),
            &[accepted, "Enforced=true/Enforced", "Warning=true/NeedsAttention"],
        ),
        (format!("{ON_ROUTE}, rules: {{}}"), &["Accepted=false/Invalid"]),
        (format!("targetRef: {{kind: HTTPRoute, name: gone}}, {PUBLIC}"), &["Accepted=false/TargetNotFound"]),
    ] {
        assert_eq!(conditions([subject(&spec)]), expected, "{spec}");
    }
}

#[test]
fn a_policy_that_loses_every_rule_is_overridden() {
    let winner = policy("AuthPolicy", "shop/winner", &format!("{ON_GATEWAY}, overrides: {{{PUBLIC}}}"));
    assert_eq!(
        conditions([subject(&format!("{ON_ROUTE}, {PUBLIC}")), winner]),
        ["Accepted=true/Accepted", "Enforced=false/Overridden"]
    );
}
