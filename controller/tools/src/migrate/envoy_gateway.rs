//! Envoy Gateway's SecurityPolicies, and the limits of its BackendTrafficPolicies.
//!
//! The most specific policy of a kind takes the place of the others, as atomic defaults do. So each becomes one
//! policy of Postern's, with the same name and targets.

mod authorization;
mod credentials;
mod limits;
mod matching;
mod security;

use std::collections::HashMap;

use postern_api::kinds::{self, Kind};
use postern_api::{Field, ObjectKey, Problem};
use postern_compiler::model::Body;
use postern_compiler::model::targets::{self, Target, Targets};
use postern_compiler::snapshot::Snapshot;
use serde_json::{Map, Value as Json, json};

use super::plan::{Document, Plan, items, no_equal};

const GROUP: &str = "gateway.envoyproxy.io";

/// The bodies of the new policies, each with what its name ends in.
type Bodies = Vec<(&'static str, Json)>;

/// What is particular to one of the two kinds.
struct Translation {
    kind: &'static str,
    new_kind: &'static Kind,
    /// The keys of `spec` that Postern takes over. The rest stay Envoy Gateway's.
    keys: &'static [&'static str],
    bodies: fn(Document<'_>, &mut Plan<'_>) -> Result<Bodies, Problem>,
    /// The body of a policy that only keeps a higher one's rules from its target.
    idle_body: fn() -> Json,
}

const TRANSLATIONS: [Translation; 2] = [
    Translation {
        kind: "SecurityPolicy",
        new_kind: &kinds::AUTH_POLICY,
        keys: &security::KEYS,
        bodies: security::bodies,
        idle_body: || json!({"rules": {"authentication": {"anyone": {"anonymous": {}}}}}),
    },
    Translation {
        kind: "BackendTrafficPolicy",
        new_kind: &kinds::RATE_LIMIT_POLICY,
        keys: &["rateLimit"],
        bodies: limits::bodies,
        idle_body: || json!({"limits": {"none": {"rates": []}}}),
    },
];

pub(super) fn plan(plan: &mut Plan<'_>, snapshot: &Snapshot) {
    for translation in &TRANSLATIONS {
        let documents = plan.of_kind(GROUP, translation.kind);
        let has_rules =
            |document: &Document<'_>| translation.keys.iter().any(|key| !document.spec()[key].is_null());
        if !documents.iter().any(has_rules) {
            continue;
        }
        let is_of_the_rest = |key: &str| {
            !translation.keys.contains(&key) && !targets::KEYS.contains(&key) && key != "mergeType"
        };
        let has_a_rest = |document: &Document<'_>| {
            document.spec().as_object().is_some_and(|spec| spec.keys().any(|key| is_of_the_rest(key)))
        };
        // A policy with nothing left must stay where it keeps a higher one's rest from its target.
        let keeps_all = documents.iter().any(|document| has_a_rest(document) && is_inherited(*document));
        let inherits_rules = documents.iter().any(|document| has_rules(document) && is_inherited(*document));

        let mut holders = HashMap::new();
        for document in documents {
            let result = claim_targets(document, snapshot, &mut holders).and_then(|()| {
                match (has_rules(&document), merges(document)) {
                    (true, true) if inherits_rules => Err(no_equal(
                        &Field::of("spec.mergeType"),
                        "a lower policy cannot choose to merge; write the merged policy out",
                    )),
                    (true, _) => check_addresses(plan, document, snapshot)
                        .and_then(|()| (translation.bodies)(document, plan)),
                    (false, false) if inherits_rules => {
                        plan.tell(
                            document,
                            Field::of("spec").warning(
                                "it keeps any higher policy's rules from its target, and so does the new one",
                            ),
                        );
                        Ok(vec![("", (translation.idle_body)())])
                    }
                    (false, _) => Ok(Vec::new()),
                }
            });
            for (suffix, mut spec) in
                result.map_err(|problem| plan.tell(document, problem)).unwrap_or_default()
            {
                for key in targets::KEYS.into_iter().filter(|key| !document.spec()[key].is_null()) {
                    spec[key] = document.spec()[key].clone();
                }
                let key = ObjectKey::fitted(
                    translation.new_kind,
                    document.namespace(),
                    [document.name(), suffix].concat(),
                );
                plan.add_policy(document, &key, spec);
            }
            if has_rules(&document) {
                let mut rest = document.json.clone();
                rest["spec"]
                    .as_object_mut()
                    .unwrap_or(&mut Map::new())
                    .retain(|key, _| !translation.keys.contains(&key.as_str()));
                plan.replace(document, (has_a_rest(&document) || keeps_all).then_some(rest));
            }
        }
    }
}

fn merges(document: Document<'_>) -> bool {
    !document.spec()["mergeType"].is_null()
}

/// Whether another policy's target can be below this one's.
fn is_inherited(document: Document<'_>) -> bool {
    let targets = Targets::apparent(document.spec(), document.namespace());
    let is_a_route = |kind| [&kinds::HTTP_ROUTE, &kinds::GRPC_ROUTE].contains(&kind);
    !targets.kinds().all(is_a_route)
}

/// Of two policies on one target Envoy Gateway takes the older alone, and Postern's defaults yield to the newer.
fn claim_targets<'a>(
    document: Document<'a>,
    snapshot: &Snapshot,
    holders: &mut HashMap<Target, &'a str>,
) -> Result<(), Problem> {
    let spec = Field::of("spec");
    for (selector, field) in items(document.spec(), &spec, "targetSelectors")? {
        if !selector["namespaces"].is_null() {
            return Err(no_equal(&field.key("namespaces"), "a policy's targets are in its own namespace"));
        }
    }
    targets::check(document.spec(), document.namespace())?;
    let targets = Targets::apparent(document.spec(), document.namespace());
    for (field, target) in snapshot.resolve(&targets, document.namespace()) {
        let object = target.object.clone();
        if let Some(other) = holders.insert(target, document.name()) {
            return Err(no_equal(
                field,
                &format!("{other} is on {object} too, and Envoy Gateway ignores the newer of the two"),
            )
            .hint("remove that one"));
        }
    }
    Ok(())
}

fn check_addresses(plan: &Plan<'_>, document: Document<'_>, snapshot: &Snapshot) -> Result<(), Problem> {
    let text = document.spec().to_string();
    let reads_addresses = text.contains("\"clientCIDRs\"") || text.contains("\"sourceCIDR\"");
    let is_told = snapshot
        .all()
        .any(|object| matches!(&object.body, Body::Gateway(gateway) if gateway.trusted_hops > 0));
    if reads_addresses && !is_told && plan.mentions(&["ClientTrafficPolicy"], "clientIPDetection") {
        let problem = no_equal(
            &Field::of("spec"),
            "a ClientTrafficPolicy takes the client's address from a header that Postern has not been told of",
        );
        return Err(
            problem.hint("for X-Forwarded-For, give the Gateway the annotation postern.dev/trusted-hops")
        );
    }
    Ok(())
}
