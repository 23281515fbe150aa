//! Istio's RequestAuthentications and AuthorizationPolicies on gateways.
//!
//! They select pods and not routes, and each one's effect depends on the others. So all of a gateway's become one
//! AuthPolicy, which overrides, since no route's owner could switch them off either.

mod authentication;
mod authorization;
mod scope;

use std::collections::BTreeSet;

use postern_api::{Field, ObjectKey, Problem, kinds};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{GatewayPods, Options, gateway_pods};
use serde_json::{Value as Json, json};

use super::conditions::{Condition, Matcher, PATH, header_is, text_is};
use super::plan::{Document, Plan, no_equal};
use super::tokens::{Provider, Requirement, Tokens};
use authorization::{Action, Policy, Surroundings};
use scope::Scope;

const GROUP: &str = "security.istio.io";

/// A policy of Istio's that is on some gateway.
struct Applied<'a, T> {
    document: Document<'a>,
    /// Its gateways' positions.
    gateways: Vec<usize>,
    /// It is on sidecars too, so Istio must go on enforcing it.
    stays: bool,
    content: T,
}

pub(super) fn plan(plan: &mut Plan<'_>, snapshot: &Snapshot, options: &Options) {
    let mut gateways = gateway_pods(snapshot, options);
    add_pod_labels(plan, &mut gateways);
    let names_proxies = plan.mentions(
        &["ConfigMap", "Deployment", "Gateway", "IstioOperator", "ProxyConfig"],
        "numTrustedProxies",
    );
    let authentications = applied(plan, "RequestAuthentication", (&gateways, options), |document, _| {
        authentication::providers(document).map(Some)
    });
    let word_claims =
        authentications.iter().flat_map(|it| authentication::word_claims(it.document)).collect();
    let authorizations = applied(plan, "AuthorizationPolicy", (&gateways, options), |document, on| {
        if on.iter().any(|gateway| gateway.has_other_protocols) {
            return Err(no_equal(&Field::of("spec"), "it also guards a listener that carries no HTTP"));
        }
        let hops = || on.iter().map(|gateway| gateway.trusted_hops);
        let surroundings = Surroundings {
            knows_peer: !names_proxies && hops().all(|hops| hops == 0),
            knows_client: !names_proxies || hops().all(|hops| hops > 0),
            word_claims: &word_claims,
        };
        authorization::read_policy(document, &surroundings)
    });

    let routes_by_claims = plan.mentions(&["VirtualService"], "@request.auth.claims");
    let mut needed = BTreeSet::new();
    for (position, gateway) in gateways.iter().enumerate() {
        let (authentications, authorizations) =
            (on(&authentications, position), on(&authorizations, position));
        let mut documents =
            authentications.iter().map(|it| it.document).chain(authorizations.iter().map(|it| it.document));
        let Some(first) = documents.next() else { continue };
        // What stays with Istio would refuse a token of an issuer that it no longer knows, or see no claims.
        let istio_needs_tokens = routes_by_claims
            || authentications.iter().any(|it| it.stays)
            || authorizations.iter().any(|it| it.stays && it.content.reads_tokens);
        needed.extend(authentications.iter().filter(|_| istio_needs_tokens).map(|it| it.document.position));

        let providers = authentications.iter().flat_map(|it| &it.content);
        let providers: Vec<_> =
            providers.map(|it| Provider { strips: it.strips && !istio_needs_tokens, ..it.clone() }).collect();
        match rules(&providers, &authorizations) {
            Ok(rules) => {
                if rules.to_string().contains(PATH) {
                    let note = "a path that a backend may read in several ways, such as /admin;x, must now pass in each";
                    plan.tell(first, Field::of("spec").note(note));
                }
                add_policies(plan, first, gateway, &rules);
            }
            Err(problem) => plan.tell(first, problem),
        }
        let allows =
            |stays| authorizations.iter().any(|it| it.content.action == Action::Allow && it.stays == stays);
        if allows(true) && allows(false) && !plan.is_dry_run {
            add_allow_all(plan, first, gateway, &options.istio_namespace);
        }
    }

    let all = authentications
        .iter()
        .map(|it| (it.document, it.stays))
        .chain(authorizations.iter().map(|it| (it.document, it.stays)));
    for (document, stays) in all {
        match (stays, needed.contains(&document.position)) {
            (true, _) => {
                plan.tell(document, Field::of("spec").note("it stays too, since it is also on sidecars"))
            }
            (_, true) => plan.tell(
                document,
                Field::of("spec").note("it stays too, since what remains of Istio's reads its tokens"),
            ),
            _ => plan.replace(document, None),
        }
    }
}

/// The pods that Istio makes for a Gateway have that Gateway's labels, unless its `infrastructure` has others.
fn add_pod_labels(plan: &Plan<'_>, gateways: &mut [GatewayPods<'_>]) {
    for document in plan.of_kind(kinds::GATEWAY_API, kinds::GATEWAY.name) {
        let stated = [&document.spec()["infrastructure"]["labels"], &document.json["metadata"]["labels"]]
            .into_iter()
            .find_map(Json::as_object);
        let pods = gateways.iter_mut().filter(|pods| *pods.targets[0] == document.namesake(&kinds::GATEWAY));
        for labels in pods
            .flat_map(|pods| &mut pods.labels)
            .filter(|labels| labels.keys().any(|name| name.ends_with("/gateway-name")))
        {
            labels.extend(
                stated
                    .into_iter()
                    .flatten()
                    .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))),
            );
        }
    }
}

fn on<'l, 'a, T>(all: &'l [Applied<'a, T>], gateway: usize) -> Vec<&'l Applied<'a, T>> {
    all.iter().filter(|it| it.gateways.contains(&gateway)).collect()
}

/// `read` gives `None` for a policy that has no part in any verdict.
fn applied<'a, T>(
    plan: &mut Plan<'a>,
    kind: &str,
    (gateways, options): (&[GatewayPods<'_>], &Options),
    read: impl Fn(Document<'a>, &[&GatewayPods<'_>]) -> Result<Option<T>, Problem>,
) -> Vec<Applied<'a, T>> {
    let mut all = Vec::new();
    for document in plan.of_kind(GROUP, kind) {
        let result = Scope::of(document, gateways, &options.istio_namespace).and_then(
            |Scope { gateways: on, is_wider }| {
                if on.is_empty() {
                    return Err(Field::of("spec")
                        .note("it is on no gateway of the input, so it stays Istio's to enforce"));
                }
                let content =
                    read(document, &on.iter().map(|position| &gateways[*position]).collect::<Vec<_>>())?;
                let content = content
                    .ok_or_else(|| Field::of("spec").note("it refuses nothing, so it stays as it is"))?;
                Ok(Applied { document, gateways: on, stays: is_wider, content })
            },
        );
        match result {
            Ok(applied) => all.push(applied),
            Err(problem) => plan.tell(document, problem),
        }
    }
    all
}

/// Istio's JWT filter lets a CORS preflight pass without looking at its token.
fn is_preflight() -> Condition {
    let headers =
        ["origin", "access-control-request-method"].map(|name| header_is(name, &[Matcher::NotEmpty]));
    Condition::all(
        [text_is("request.method", &[Matcher::Exact("OPTIONS".to_owned())])].into_iter().chain(headers),
    )
}

/// Any DENY refuses. Then, if there is an ALLOW at all, one of them must match.
fn rules(providers: &[Provider], authorizations: &[&Applied<'_, Policy>]) -> Result<Json, Problem> {
    let mut rules = json!({});
    if providers.is_empty() {
        rules["authentication"] = json!({"anyone": {"anonymous": {}}});
    } else {
        Tokens {
            providers,
            requirement: Requirement::ValidOrNone,
            exempt: Some(is_preflight()),
            marks_providers: false,
        }
        .write(&mut rules)?;
    }
    let with_action = |action| authorizations.iter().filter(move |it| it.content.action == action);
    for Applied { document, content, .. } in
        with_action(Action::Deny).filter(|it| !it.content.rules.is_empty())
    {
        let name = format!("deny-{}-{}", document.namespace(), document.name());
        rules["authorization"][name] =
            Condition::any(content.rules.clone()).gating(Condition::any([]).required());
    }
    if with_action(Action::Allow).next().is_some() {
        rules["authorization"]["allow"] =
            Condition::any(with_action(Action::Allow).flat_map(|it| it.content.rules.clone())).required();
    }
    Ok(rules)
}

fn add_policies(plan: &mut Plan<'_>, source: Document<'_>, gateway: &GatewayPods<'_>, rules: &Json) {
    if gateway.namespace.is_none() {
        let problem = Field::of("spec").warning("the input lacks the Service of its gateway, so the new policies cover only the input's own Gateways");
        plan.tell(source, problem.hint("add that Service, and one policy covers all that its pods serve"));
    }
    for target in &gateway.targets {
        let key =
            ObjectKey::fitted(&kinds::AUTH_POLICY, &target.namespace, format!("{}-from-istio", target.name));
        let reference = json!({"group": target.kind.group, "kind": target.kind.name, "name": target.name});
        plan.add_policy(
            source,
            &key,
            json!({"targetRef": reference, "overrides": {"strategy": "merge", "rules": rules}}),
        );
    }
}

/// With the gateway's own ALLOWs gone, those that stay for sidecars would refuse what they had let in.
fn add_allow_all(plan: &mut Plan<'_>, source: Document<'_>, gateway: &GatewayPods<'_>, root: &str) {
    for (position, labels) in gateway.labels.iter().enumerate().filter(|(_, labels)| !labels.is_empty()) {
        let name = format!("{}-left-to-postern-{}", gateway.targets[0].name, position + 1);
        let metadata = json!({"name": name, "namespace": gateway.namespace.unwrap_or(root)});
        let spec = json!({"selector": {"matchLabels": labels}, "action": "ALLOW", "rules": [{}]});
        plan.add(source, json!({"apiVersion": format!("{GROUP}/v1"), "kind": "AuthorizationPolicy", "metadata": metadata, "spec": spec}));
        plan.tell(
            source,
            Field::of("spec").warning(format!(
                "the new AuthorizationPolicy {name} leaves the gateway's ALLOWs to Postern, so apply it last"
            )),
        );
    }
}
