//! Rewrites Kuadrant's policies in Postern's group. What a dialect implies is spelt out, so both compile to the same config.

mod differences;

use std::collections::{BTreeSet, HashMap};

use postern_api::kinds::{self, Kind};
use postern_api::{Field, ObjectKey, Problem};
use postern_compiler::model::policy::{Content, Dialect, without_ports};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Compilation, kuadrant_limits_come_first};
use serde_json::{Value as Json, json};

use super::plan::Plan;

/// What the API server or Kuadrant has added. The time of creation stays, since it orders policies.
const STORED_METADATA: [&str; 7] =
    ["uid", "resourceVersion", "generation", "managedFields", "finalizers", "selfLink", "ownerReferences"];

pub struct Migration<'s> {
    /// Those of other kinds are as they were.
    pub documents: Vec<Json>,
    pub notes: Vec<(&'s ObjectKey, Problem)>,
}

type Notes<'s> = Vec<(&'s ObjectKey, Problem)>;

pub fn migrate<'s>(
    documents: Vec<Json>,
    snapshot: &'s Snapshot,
    compilation: &Compilation<'s>,
) -> Migration<'s> {
    let mut plan = Plan::new(&documents, false);
    let notes = self::plan(&mut plan, snapshot, compilation);
    Migration { documents: plan.into_documents(), notes }
}

pub(super) fn plan<'s>(
    plan: &mut Plan<'_>,
    snapshot: &'s Snapshot,
    compilation: &Compilation<'s>,
) -> Notes<'s> {
    let (orders, mut notes) = (limit_orders(compilation), Notes::new());
    for document in plan.all() {
        let Some(object) = kuadrant_object(document.json, snapshot) else { continue };
        let (mut json, spec) = (document.json.clone(), Field::of("spec"));
        let mut note = |problem| notes.push((&object.key, problem));
        let accepted = compilation.statuses.get(&object.key).and_then(|status| status.conditions.first());
        match &object.body {
            _ if object.key.kind.group != kinds::KUADRANT => {
                note(spec.note("it stays as it is, so keep its CRD and the chart's kuadrant.enabled"));
                continue;
            }
            Body::GatewayPolicy(_) if plan.is_dry_run => {
                note(spec.note("it has no dry run, so it stays Kuadrant's for now"));
                continue;
            }
            Body::GatewayPolicy(_) => {
                if *object.key.kind == kinds::KUADRANT_DNS_POLICY {
                    note(spec.note(
                        "external-dns writes the records, and a listener gets one before it has a route",
                    ));
                }
                rewrite_gateway_policy(&mut json);
            }
            Body::Policy(_) if accepted.is_some_and(|condition| condition.reason == "Conflicted") => {
                note(
                    spec.key("targetRef").note(
                        "it is left out: it has no effect as it is, and would merge once it is migrated",
                    ),
                );
                plan.replace(document, None);
                continue;
            }
            Body::Policy(policy) => {
                let on_its_own = || BTreeSet::from([kuadrant_limits_come_first(policy.rules.iter())]);
                let order = orders.get(&object.key).cloned().unwrap_or_else(on_its_own);
                if order.len() > 1 {
                    note(spec.note("its limits run before auth on some routes and after it on others; now they always run after it"));
                }
                differences::of(object, policy, snapshot).into_iter().for_each(note);
                rewrite(
                    &mut json,
                    policy.dialect,
                    !order.contains(&false) && !object.key.kind.counts_tokens(),
                );
            }
            _ => continue,
        }
        if plan.is_dry_run {
            json["spec"]["mode"] = json!("DryRun");
        }
        plan.replace(document, None);
        plan.add(document, json);
    }
    notes
}

fn kuadrant_object<'s>(document: &Json, snapshot: &'s Snapshot) -> Option<&'s Object> {
    let kind = Kind::find(document["apiVersion"].as_str()?, document["kind"].as_str()?).ok()??;
    let (key, _) = postern_api::read_metadata(kind, document, postern_api::Origin::File).ok()?;
    snapshot.get(&key).filter(|_| kind.is_kuadrants())
}

/// For each v1 policy that has limits in force: whether they run before auth, on each of its paths.
fn limit_orders<'s>(compilation: &Compilation<'s>) -> HashMap<&'s ObjectKey, BTreeSet<bool>> {
    let mut orders: HashMap<_, BTreeSet<bool>> = HashMap::new();
    for (_, resolution) in compilation.gateways.values().flat_map(|gateway| &gateway.paths) {
        for merged in &resolution.policies {
            if merged
                .kept
                .iter()
                .any(|rule| matches!(&rule.content, Content::Limit(_, timing) if timing.as_kuadrant))
            {
                let peers = resolution
                    .policies
                    .iter()
                    .filter(|other| other.attached.policy.dry_run == merged.attached.policy.dry_run);
                orders
                    .entry(&merged.attached.object.key)
                    .or_default()
                    .insert(kuadrant_limits_come_first(peers.flat_map(|other| other.kept.iter().copied())));
            }
        }
    }
    orders
}

fn remove(parent: Option<&mut Json>, key: &str) -> Option<Json> {
    parent?.as_object_mut()?.remove(key)
}

/// The values of the mapping, or the items of the list, at `pointer`.
fn members<'a>(json: &'a mut Json, pointer: &str) -> Vec<&'a mut Json> {
    match json.pointer_mut(pointer) {
        Some(Json::Object(entries)) => entries.values_mut().collect(),
        Some(Json::Array(items)) => items.iter_mut().collect(),
        _ => Vec::new(),
    }
}

fn set_default(parent: Option<&mut Json>, key: &str, value: Json) {
    if let Some(Json::Object(fields)) = parent
        && fields.get(key).is_none_or(Json::is_null)
    {
        fields.insert(key.to_owned(), value);
    }
}

fn move_to_own_group(document: &mut Json) {
    document["apiVersion"] = json!(kinds::AUTH_POLICY.api_version(kinds::VERSION));
    remove(Some(document), "status");
    for key in STORED_METADATA.iter() {
        remove(document.get_mut("metadata"), key);
    }
    remove(document.pointer_mut("/metadata/annotations"), "kubectl.kubernetes.io/last-applied-configuration");
    // Another namespace is an error, which must stay one.
    let (stated, own) = (&document["spec"]["targetRef"]["namespace"], &document["metadata"]["namespace"]);
    if stated == own || (own.is_null() && stated == "default") {
        remove(document.pointer_mut("/spec/targetRef"), "namespace");
    }
}

/// What only Kuadrant's v1alpha1 has is dropped, and a warning has said so.
fn rewrite_gateway_policy(document: &mut Json) {
    move_to_own_group(document);
    remove(document.get_mut("spec"), "routingStrategy");
    let balancing = &document["spec"]["loadBalancing"];
    if balancing["weighted"].is_object() || balancing["geo"].is_object() {
        remove(document.get_mut("spec"), "loadBalancing");
    }
}

fn rewrite(document: &mut Json, dialect: Dialect, limits_come_first: bool) {
    move_to_own_group(document);
    let form = ["/spec/overrides", "/spec/defaults"]
        .into_iter()
        .find(|form| document.pointer(form).is_some_and(Json::is_object));
    // Kuadrant ignores a limit policy's `when` there.
    if form.is_some() && document["kind"] != kinds::AUTH_POLICY.name {
        remove(document.get_mut("spec"), "when");
    }
    let Some(body) = document.pointer_mut(form.unwrap_or("/spec")) else { return };
    for auth_rule in members(body, "/rules/authentication") {
        if auth_rule["jwt"]["issuerUrl"].is_string() {
            set_default(auth_rule.get_mut("jwt"), "anyIssuer", json!(true));
        }
        if ["jwt", "kubernetesTokenReview", "oauth2Introspection"]
            .iter()
            .any(|method| auth_rule[method].is_object())
        {
            set_default(Some(auth_rule), "bareChallenge", json!(true));
        }
        keep_first_place(auth_rule.get_mut("credentials"));
        for method in ["apiKey", "x509"].into_iter().filter(|_| dialect == Dialect::KuadrantV1) {
            let secrets = auth_rule.get_mut(method).filter(|spec| spec["allNamespaces"] != true);
            set_default(secrets, "kuadrantNamespace", json!(true));
        }
    }
    for (rules, request) in
        [("metadata", "/http"), ("callbacks", "/http"), ("authorization", "/opa/externalPolicy")]
    {
        for rule in members(body, &format!("/rules/{rules}")) {
            keep_first_place(rule.pointer_mut(&format!("{request}/credentials")));
        }
    }
    for exports in ["headers", "filters"].into_iter().filter(|_| dialect == Dialect::KuadrantV1) {
        for export in members(body, &format!("/rules/response/success/{exports}")) {
            set_default(export.get_mut("wristband"), "kuadrantNamespace", json!(true));
        }
    }
    if dialect == Dialect::KuadrantV1Beta2 {
        rewrite_v1beta2(body);
        drop_ports(body);
    } else if limits_come_first {
        for limit in members(body, "/limits") {
            set_default(Some(limit), "beforeAuth", json!(true));
        }
    }
}

/// Of several places for a credential, Kuadrant uses one.
fn keep_first_place(credentials: Option<&mut Json>) {
    let Some(Json::Object(places)) = credentials else { return };
    let order = ["authorizationHeader", "customHeader", "queryString", "cookie"];
    if let Some(first) = order.into_iter().find(|name| places.get(*name).is_some_and(Json::is_object)) {
        places.retain(|name, _| name == first);
    }
}

/// Names the attributes that have what v1beta2 means by an address.
fn drop_ports(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_ports),
        Json::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "value") {
                match (name.as_str(), value) {
                    ("selector" | "url", Json::String(text)) => *text = without_ports(text),
                    ("rego", Json::String(text)) => {
                        *text = text
                            .replace("input.source.address", "input.source.ip")
                            .replace("input.destination.address", "input.destination.ip");
                    }
                    (_, other) => drop_ports(other),
                }
            }
        }
        _ => {}
    }
}

fn rewrite_v1beta2(body: &mut Json) {
    for pattern in members(body, "/patterns") {
        *pattern = json!({"allOf": pattern.take()});
    }
    if let Some(success) = body.pointer_mut("/rules/response/success")
        && let Some(Json::Object(exports)) = remove(Some(success), "dynamicMetadata")
    {
        for (name, export) in exports {
            success["filters"][name] = export;
        }
    }
    for limit in members(body, "/limits") {
        set_default(Some(limit), "sharedBy", json!("Policy"));
        for counter in members(limit, "/counters").into_iter().filter(|counter| counter.is_string()) {
            *counter = json!({"selector": counter.take()});
        }
        for rate in members(limit, "/rates") {
            if let (Some(count), Some(Json::String(unit))) =
                (remove(Some(rate), "duration"), remove(Some(rate), "unit"))
            {
                rate["window"] = json!(format!("{}{unit:.1}", count.to_string().trim_matches(['"', ' '])));
            }
        }
    }
}
