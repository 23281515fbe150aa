//! The CustomResourceDefinitions, generated from the types that read them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value as Json, json};

use crate::LabelSelector;
use crate::kinds::{self, Kind};
use crate::spec::{
    ApiKeySetSpec, AuthBody, DnsBody, IsolationBody, LimitBody, MAX_TARGETS, Mode, Strategy, TargetRef,
    TargetSelector, TenantSpec, TlsBody,
};

pub fn all() -> Vec<Json> {
    vec![
        policy::<AuthBody>(
            &kinds::AUTH_POLICY,
            "pauth",
            "has(self.rules)",
            "Who may call a route, and what its backend is told.",
        ),
        policy::<IsolationBody>(
            &kinds::ISOLATION_POLICY,
            "piso",
            "(has(self.identify) || has(self.allow))",
            "Keeps callers to the routes of their own tenant.",
        ),
        limit_policy(
            &kinds::RATE_LIMIT_POLICY,
            "plimit",
            &["usage", "reservation", "dataExtraction"],
            "How often a route may be called.",
        ),
        limit_policy(
            &kinds::TOKEN_POLICY,
            "ptoken",
            &["beforeAuth", "inFlight"],
            "How many of a language model's tokens a route's callers may use.",
        ),
        definition(
            &kinds::TENANT,
            "ptenant",
            "A group of namespaces.",
            schema::<TenantSpec>(),
            &["Accepted", "ListenersReady", "NetworkPoliciesReady"].map(condition_column),
        ),
        definition(
            &kinds::API_KEY_SET,
            "pkeys",
            "Digests of API keys. It holds no key, so it can be kept in git.",
            schema::<ApiKeySetSpec>(),
            &["Accepted", "Warning"].map(condition_column),
        ),
        gateway_policy::<TlsBody>(
            &kinds::TLS_POLICY,
            "ptls",
            "Has cert-manager keep a certificate for each of a Gateway's listeners.",
        ),
        gateway_policy::<DnsBody>(
            &kinds::DNS_POLICY,
            "pdns",
            "Has external-dns lead the hostnames of a Gateway's listeners to its addresses.",
        ),
    ]
}

/// The fields that this release knows, and that the `installed` definition would drop.
pub fn missing_fields(kind: &Kind, installed: &Json) -> Vec<String> {
    let Some(ours) = all().into_iter().find(|crd| crd["metadata"]["name"] == kind.resource_name()) else {
        return Vec::new();
    };
    let root = |crd: &Json| {
        let version = crd["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|version| version["name"] == kinds::VERSION);
        version.map_or(Json::Null, |version| version["schema"]["openAPIV3Schema"].clone())
    };
    let mut missing = BTreeSet::new();
    compare(&root(&ours), &root(installed), "", &mut missing);
    missing.into_iter().collect()
}

fn compare(ours: &Json, installed: &Json, path: &str, missing: &mut BTreeSet<String>) {
    if installed.is_null() {
        missing.insert(path.trim_start_matches('.').to_owned());
    } else if installed["x-kubernetes-preserve-unknown-fields"] != true {
        for (name, field) in ours["properties"].as_object().into_iter().flatten() {
            compare(field, &installed["properties"][name], &format!("{path}.{name}"), missing);
        }
        for container in
            ["items", "additionalProperties"].into_iter().filter(|container| ours[container].is_object())
        {
            compare(&ours[container], &installed[container], &format!("{path}.*"), missing);
        }
    }
}

fn policy<Body: JsonSchema>(kind: &Kind, short_name: &str, has_bare_body: &str, description: &str) -> Json {
    let form = |description: &str| {
        let mut form = schema::<Body>();
        (form["description"], form["properties"]["strategy"]) = (json!(description), schema::<Strategy>());
        form
    };
    let mut spec = schema::<Body>();
    spec["description"] = json!("The policy. Rules that stand directly here are atomic defaults.");

    spec["x-kubernetes-validations"] = json!([{
        "rule": format!("[has(self.defaults), has(self.overrides), {has_bare_body}].exists_one(present, present)"),
        "message": "a policy has its rules in exactly one place: under defaults, under overrides, or directly in spec",
    }]);
    let properties = &mut spec["properties"];

    properties["mode"] = schema::<Mode>();
    properties["allowPreflight"] =
        json!({"type": "boolean", "description": "The policy does not apply to CORS preflight requests."});
    properties["defaults"] = form("Rules that more specific policies may replace.");
    properties["overrides"] = form("Rules that more specific policies can neither replace nor weaken.");

    let mut crd = with_targets(kind, short_name, description, spec);
    crd["metadata"]["labels"] = json!({"gateway.networking.k8s.io/policy": "Inherited"});
    status_fields(&mut crd)["ancestors"] = ancestors();
    crd
}

fn gateway_policy<Body: JsonSchema>(kind: &Kind, short_name: &str, description: &str) -> Json {
    let mut spec = schema::<Body>();
    (spec["description"], spec["x-kubernetes-validations"]) = (json!("The policy."), json!([]));
    let mut crd = with_targets(kind, short_name, description, spec);
    crd["metadata"]["labels"] = json!({"gateway.networking.k8s.io/policy": "Direct"});
    crd
}

fn status_fields(crd: &mut Json) -> &mut Json {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
}

fn with_targets(kind: &Kind, short_name: &str, description: &str, mut spec: Json) -> Json {
    let list = |description: &str, items: Json| json!({"type": "array", "description": description, "maxItems": MAX_TARGETS, "items": items});
    let mut selector = schema::<TargetSelector>();
    for (name, field) in schema::<LabelSelector>()["properties"].as_object().into_iter().flatten() {
        selector["properties"][name] = field.clone();
    }
    spec["properties"]["targetRef"] = schema::<TargetRef>();
    spec["properties"]["targetRefs"] = list("Several targets.", schema::<TargetRef>());
    spec["properties"]["targetSelectors"] = list("Targets that are chosen by their labels.", selector);
    if let Json::Array(rules) = &mut spec["x-kubernetes-validations"] {
        rules.push(json!({
            "rule": "has(self.targetRef) || has(self.targetRefs) || has(self.targetSelectors)",
            "message": "a policy needs a targetRef, targetRefs or targetSelectors",
        }));
    }
    let text_column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let columns = [
        text_column("Kind", ".spec.targetRef.kind"),
        text_column("Target", ".spec.targetRef.name"),
        condition_column("Accepted"),
        condition_column("Enforced"),
        text_column("Warning", ".status.conditions[?(@.type==\"Warning\")].reason"),
    ];
    let mut crd = definition(kind, short_name, description, spec, &columns);
    status_fields(&mut crd)["targets"] = targets();
    crd
}

/// `foreign` names the fields, of a limit or of the policy, that only the other kind has.
fn limit_policy(kind: &Kind, short_name: &str, foreign: &[&str], description: &str) -> Json {
    let mut crd = policy::<LimitBody>(kind, short_name, "has(self.limits)", description);
    for form in ["", "/properties/defaults", "/properties/overrides"] {
        for part in ["", "/properties/limits/additionalProperties"] {
            let pointer =
                format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec{form}{part}/properties");
            if let Some(Json::Object(fields)) = crd.pointer_mut(&pointer) {
                fields.retain(|name, _| !foreign.contains(&name.as_str()));
            }
        }
    }
    crd
}

fn condition_column(name: &str) -> Json {
    json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[?(@.type==\"{name}\")].status")})
}

fn definition(kind: &Kind, short_name: &str, description: &str, spec: Json, columns: &[Json]) -> Json {
    let status = json!({
        "type": "object",
        "description": "What the controller has made of the object.",
        "properties": {"observedGeneration": generation(), "conditions": conditions()},
    });
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource_name()},
        "spec": {
            "group": kind.group,
            "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind.name,
                "plural": kind.plural(),
                "singular": kind.name.to_lowercase(),
                "shortNames": [short_name],
                "categories": ["postern"],
            },
            "versions": [{
                "name": kinds::VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.iter().chain([&age]).collect::<Vec<_>>(),
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": description,
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

fn text(description: &str) -> Json {
    json!({"type": "string", "description": description})
}

fn generation() -> Json {
    json!({"type": "integer", "format": "int64", "description": "The generation of the object that this is about."})
}

fn conditions() -> Json {
    json!({
        "type": "array",
        "description": "Whether the object is accepted and in force, and what needs attention.",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": text("The condition's name."),
                "status": text("True, False or Unknown."),
                "reason": text("The cause, in one word."),
                "message": text("The cause, for people."),
                "observedGeneration": generation(),
                "lastTransitionTime": {"type": "string", "format": "date-time", "description": "When the status last changed."},
            },
        },
    })
}

fn targets() -> Json {
    let reference = json!({
        "type": "object",
        "description": "The target.",
        "properties": {"group": text("Its group."), "kind": text("Its kind."), "name": text("Its name."), "sectionName": text("Its section.")},
    });
    json!({
        "type": "array",
        "description": "The conditions for each of `targetRefs` and `targetSelectors`. Of over 100, those that need attention come first.",
        "items": {
            "type": "object",
            "properties": {"targetRef": reference, "controllerName": text("Who wrote this entry."), "conditions": conditions()},
        },
    })
}

fn ancestors() -> Json {
    let reference = json!({
        "type": "object",
        "description": "The Gateway.",
        "properties": {"group": text("Its group."), "kind": text("Its kind."), "namespace": text("Its namespace."), "name": text("Its name.")},
    });
    json!({
        "type": "array",
        "description": "The conditions for each Gateway that the policy reaches.",
        "maxItems": 16,
        "items": {
            "type": "object",
            "properties": {"ancestorRef": reference, "controllerName": text("Who wrote this entry."), "conditions": conditions()},
        },
    })
}

fn schema<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Kubernetes wants one type for each field. Defaults are dropped, so that objects are stored as written.
fn make_structural(schema: &mut Json) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Json::Array(alternatives)) = keywords.remove("anyOf") {
        let present = alternatives
            .iter()
            .filter(|alternative| alternative["type"] != "null")
            .filter_map(Json::as_object);
        for (keyword, value) in present.flatten() {
            keywords.entry(keyword).or_insert_with(|| value.clone());
        }
    }
    keywords.retain(|keyword, _| !["$schema", "title", "default", "format"].contains(&keyword.as_str()));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("type", types @ Json::Array(_)) => *types = types[0].clone(),
            ("enum", Json::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Json::Object(fields)) => fields.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", inner) => make_structural(inner),
            _ => {}
        }
    }
}
