//! The places in a policy where Postern does not do what Kuadrant does. docs/kuadrant.md has them all.

use postern_api::{Field, Problem};
use postern_compiler::model::Object;
use postern_compiler::model::policy::{AuthMethod, Content, Dialect, Policy, Rule, SecretScope, SigningKeys};
use postern_compiler::snapshot::Snapshot;
use postern_shared::config::Authorization;

const CACHED: &str =
    "the hub makes this call, and its answer is reused for the same arguments, for 10 s or `cache.ttl`";

pub(super) fn of(object: &Object, policy: &Policy, snapshot: &Snapshot) -> Vec<Problem> {
    let has_sibling = snapshot.policies().any(|(other, theirs)| {
        other.key != object.key && other.key.kind == object.key.kind && theirs.targets == policy.targets
    });
    let general = [
        (
            !policy.gate.when.is_empty(),
            "its `when` gates only its own rules, and if that cannot be evaluated they apply",
        ),
        (
            policy.overrides && policy.merges,
            "a lower policy can no longer add a way in beside this override's, or switch it off",
        ),
        (
            has_sibling && policy.dialect != Dialect::KuadrantV1Beta2,
            "policies on one target merge by age, so create them in their present order",
        ),
    ];
    let general =
        general.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| Field::of("spec").note(text));
    general
        .chain(
            policy
                .rules
                .iter()
                .flat_map(|rule| of_rule(rule, policy).into_iter().map(|text| rule.field.note(text))),
        )
        .collect()
}

/// Whether a Rego program is given an address, which it may reach in a way that cannot be rewritten.
fn reads_address(rule: &Authorization) -> bool {
    let input = rule.outside.iter().flat_map(|check| &check.arguments).find(|(name, _)| name == "input");
    input.is_some_and(|(_, input)| serde_json::json!(input).to_string().contains(".ip\""))
}

fn of_method(method: &AuthMethod) -> Vec<&'static str> {
    let mut notes = Vec::new();
    match method.secrets().map(|query| &query.within) {
        Some(SecretScope::Kuadrant) => notes.push("its Secrets stay in Kuadrant's namespace; to keep them beside the policy, drop `kuadrantNamespace`"),
        Some(SecretScope::Cluster) => notes.push("in a Tenant's namespace, `allNamespaces` reaches only that Tenant's Secrets"),
        Some(SecretScope::Namespace(_)) | None => {}
    }
    match method {
        AuthMethod::Jwt(jwt) => {
            notes.push("`exp` and `nbf` get 60 s of leeway, and keys are refreshed even without a `ttl`");
            if matches!(jwt.keys, SigningKeys::Fetched { .. }) {
                notes.push("an issuer inside the cluster needs the controller's --allow-fetch, unless it is the tenant's own Service");
            }
        }
        AuthMethod::X509(_) => notes.push(
            "the header counts only if it has the connection's own certificate, or the Gateway trusts it",
        ),
        AuthMethod::External(_) => notes.push(CACHED),
        AuthMethod::Anonymous => notes.push("at equal priority, a good credential now always wins over this"),
        AuthMethod::Oidc(_) => {
            notes.push("the session is an encrypted cookie of Postern's own, so users log in once more")
        }
        AuthMethod::ApiKey(_) | AuthMethod::Plain(_) | AuthMethod::Basic(_) | AuthMethod::Hmac(_) => {}
    }
    notes
}

fn of_rule(rule: &Rule, policy: &Policy) -> Vec<&'static str> {
    let candidates = match &rule.content {
        Content::Authentication(rule) => return of_method(&rule.method),
        Content::Authorization(check, rego) => vec![
            (
                !check.when.is_empty(),
                "if its `when` cannot be evaluated, the rule applies, where Kuadrant skips it",
            ),
            (rego.is_some(), "regorus runs the program, within 1 s, in the controller or the hub"),
            (
                policy.dialect == Dialect::KuadrantV1Beta2 && reads_address(check),
                "`source.address` and `destination.address` get their ports; `source.ip` and `destination.ip` have none",
            ),
            (check.outside.is_some() && rego.is_none(), CACHED),
        ],
        Content::Metadata(_) => vec![(true, CACHED)],
        Content::Callback(_) => vec![(true, "the request does not wait for the callback")],
        Content::Header(export) | Content::Filter(export) if export.wristband.is_some() => {
            vec![(true, "the hub signs the wristband and publishes its keys, so point `issuer` at the hub")]
        }
        Content::Header(_) | Content::SecretHeader(_) => {
            vec![(true, "the client's own copy of the header is removed, even when there is no value")]
        }
        Content::Limit(limit, _) => vec![
            (
                !limit.counters.is_empty(),
                "requests that lack a counter's value share one bucket, where Kuadrant lets them past every limit",
            ),
            (
                !limit.when.is_empty(),
                "if its `when` cannot be evaluated, the limit applies, where Kuadrant skips every limit",
            ),
            (
                limit.usage.is_some(),
                "a reply whose usage cannot be read costs an estimate, and the limit is checked after auth",
            ),
            (
                limit.usage.as_ref().is_some_and(|usage| usage.asks_in_streams),
                "a stream of completions is made to ask for its usage, and an error costs nothing",
            ),
            (true, "replies get X-RateLimit headers, and a 429 gets Retry-After"),
        ],
        _ => Vec::new(),
    };
    candidates.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text).collect()
}
