//! Envoy Gateway's EnvoyExtensionPolicies. A route gets only the most specific, so another's can replace Postern's.

use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, LabelSelector, Problem, kinds};
use serde::Deserialize;
use serde_json::Value as Json;

use super::gateway::Reference;
use super::{Body, Object};

/// The name of Postern's entry under `wasm`.
const ENTRY_NAME: &str = "postern";

#[derive(Debug, PartialEq)]
pub struct ExtensionPolicy {
    targets: Vec<Reference>,
    selectors: Vec<Selector>,
    /// It is merged into its Gateway's policy, and has no `wasm` list to replace that one's with.
    keeps_inherited_modules: bool,
    is_posterns: bool,
}

#[derive(Debug, PartialEq)]
struct Selector {
    kind: String,
    labels: LabelSelector,
    /// It may select in other namespaces than its own.
    is_wide: bool,
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// The position of Postern's entry under `wasm`, if the policy has one and is for whole Gateways.
pub fn posterns_entry(spec: &Json) -> Option<usize> {
    let mut targets =
        items(&spec["targetRefs"]).chain([&spec["targetRef"]]).filter(|target| !target.is_null());
    let is_for_gateways = items(&spec["targetSelectors"]).next().is_none()
        && targets.all(|target| target["kind"] == kinds::GATEWAY.name && target["sectionName"].is_null());
    items(&spec["wasm"]).position(|entry| entry["name"] == ENTRY_NAME).filter(|_| is_for_gateways)
}

pub(super) fn read(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let spec = &input.json["spec"];
    let selector = |json: &Json| Selector {
        kind: json["kind"].as_str().unwrap_or_default().to_owned(),
        // One that cannot be read is taken to select everything.
        labels: decode(json, &Field::default(), Unknown::Ignore, &[]).unwrap_or_default(),
        is_wide: json["namespaces"]["from"].as_str().is_some_and(|from| from != "Same"),
    };
    let targets = items(&spec["targetRefs"]).chain([&spec["targetRef"]]);
    Ok(Body::ExtensionPolicy(ExtensionPolicy {
        targets: targets.filter_map(|target| Reference::deserialize(target).ok()).collect(),
        selectors: items(&spec["targetSelectors"]).map(selector).collect(),
        keeps_inherited_modules: spec["mergeType"].is_string() && spec["wasm"].is_null(),
        is_posterns: posterns_entry(spec).is_some(),
    }))
}

impl ExtensionPolicy {
    /// Whether this policy, which is in `namespace`, takes the place of Postern's on that section of `target`.
    pub fn replaces_postern_on(&self, namespace: &str, target: &Object, section: Option<&str>) -> bool {
        let (key, is_beside) = (&target.key, namespace == target.key.namespace);
        let names_it = |reference: &Reference| {
            reference.kind.as_deref() == Some(key.kind.name)
                && reference.name == key.name
                && reference.section_name.as_deref().is_none_or(|name| Some(name) == section)
        };
        let selects_it = |selector: &Selector| {
            selector.kind == key.kind.name
                && (is_beside || selector.is_wide)
                && selector.labels.matches(&target.meta.labels)
        };
        !self.is_posterns
            && !self.keeps_inherited_modules
            && ((is_beside && self.targets.iter().any(names_it)) || self.selectors.iter().any(selects_it))
    }
}
