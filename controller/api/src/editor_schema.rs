//! JSON Schemas of Postern's resources, for editors. They are made from the CRDs, so they cannot differ from them.

use serde_json::{Value as Json, json};

use crate::{crds, kinds};

const DIALECT: &str = "http://json-schema.org/draft-07/schema#";

/// Returns the names of the kinds that have a schema.
pub fn kind_names() -> Vec<String> {
    crds::all().iter().map(|crd| kind_name(crd).to_owned()).collect()
}

/// Returns the schema of one kind, whose name may be in any case.
pub fn of_kind(name: &str) -> Option<Json> {
    let crd = crds::all().into_iter().find(|crd| kind_name(crd).eq_ignore_ascii_case(name))?;
    let mut schema = resource(&crd);
    schema["$schema"] = json!(DIALECT);
    Some(schema)
}

/// Returns a schema that checks each of Postern's kinds, and lets other projects' kinds in the same file pass.
pub fn of_all_kinds() -> Json {
    let mut branches = Vec::new();
    for crd in crds::all() {
        branches.push(json!({
            "if": {
                "required": ["apiVersion", "kind"],
                "properties": {"apiVersion": {"const": api_version()}, "kind": {"const": kind_name(&crd)}},
            },
            "then": resource(&crd),
        }));
    }
    json!({"$schema": DIALECT, "title": "Postern's resources", "allOf": branches})
}

fn api_version() -> String {
    format!("{}/{}", kinds::GROUP, kinds::VERSION)
}

fn kind_name(crd: &Json) -> &str {
    crd["spec"]["names"]["kind"].as_str().unwrap_or_default()
}

fn resource(crd: &Json) -> Json {
    let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    schema["title"] = json!(kind_name(crd));
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    schema["properties"]["apiVersion"] = json!({"const": api_version()});
    schema["properties"]["kind"] = json!({"const": kind_name(crd)});
    schema["properties"]["metadata"] = json!({"type": "object"});
    to_json_schema(&mut schema);
    schema
}

/// Rewrites what Kubernetes implies, or says with keywords of its own, in the keywords of JSON Schema.
fn to_json_schema(schema: &mut Json) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("type".to_owned(), json!(["integer", "string"]));
    }
    if keywords.contains_key("properties") && !keywords.contains_key("x-kubernetes-preserve-unknown-fields") {
        keywords.entry("additionalProperties").or_insert(json!(false));
    }
    keywords.retain(|keyword, _| !keyword.starts_with("x-kubernetes-"));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Json::Object(fields)) => fields.values_mut().for_each(to_json_schema),
            ("items" | "additionalProperties", inner) => to_json_schema(inner),
            _ => {}
        }
    }
}
