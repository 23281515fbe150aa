//! The callbacks that a request would cause, and what a case expects of them.

use std::collections::BTreeMap;

use postern_compiler::CompiledGateway;
use postern_compiler::model::external::{HEADER_PREFIX, PARAMETER_PREFIX};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::explain::Explanation;

/// What is left out is not checked.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ExpectedCall {
    url: Option<String>,
    body: Option<Json>,
    body_parameters: BTreeMap<String, Json>,
    headers: BTreeMap<String, Json>,
}

/// The engine's account of one callback, in a step of the stage `sends`.
#[derive(Deserialize)]
struct Sent {
    callback: String,
    id: String,
    with: Map<String, Json>,
}

/// `expected` has the callbacks by their names, and `None` for one that must not be made.
pub(super) fn check(
    expected: &BTreeMap<String, Option<ExpectedCall>>,
    explanation: &Explanation,
    gateway: &CompiledGateway<'_>,
) -> Result<(), String> {
    for (name, call) in expected {
        if !gateway.config.auth.iter().flat_map(|layer| &layer.callbacks).any(|known| known.name == *name) {
            return Err(format!("no policy has a callback called {name}"));
        }
        match (call, arguments(name, explanation, gateway)) {
            (None, None) => {}
            (None, Some(_)) => return Err(format!("the callback {name} is made")),
            (Some(_), None) => return Err(format!("the callback {name} is not made")),
            (Some(call), Some(arguments)) => call
                .check(&arguments)
                .map_err(|difference| format!("in the callback {name}, {difference}"))?,
        }
    }
    Ok(())
}

/// Those that depend on the request, and the constant ones that the hub adds.
fn arguments(
    name: &str,
    explanation: &Explanation,
    gateway: &CompiledGateway<'_>,
) -> Option<Map<String, Json>> {
    let explanation = json!(explanation);
    let steps = explanation["steps"].as_array()?.iter().filter(|step| step["stage"] == "sends");
    let mut calls = steps.filter_map(|step| serde_json::from_str::<Sent>(step["text"].as_str()?).ok());
    let Sent { id, mut with, .. } = calls.find(|sent| sent.callback == name)?;
    let (_, entry) = gateway.services.iter().find(|(known, _)| *known == id)?;
    with.extend(entry.definition.fixed.clone());
    Some(with)
}

impl ExpectedCall {
    fn check(&self, arguments: &Map<String, Json>) -> Result<(), String> {
        let mut expected = Vec::new();
        expected.extend(self.url.iter().map(|url| ("url".to_owned(), json!(url))));
        expected.extend(self.body.iter().map(|body| ("body".to_owned(), body.clone())));
        for (name, value) in &self.body_parameters {
            expected.push((format!("{PARAMETER_PREFIX}{name}"), value.clone()));
        }
        for (name, value) in &self.headers {
            expected.push((format!("{HEADER_PREFIX}{}", name.to_ascii_lowercase()), value.clone()));
        }
        for (name, value) in expected {
            let found = arguments.get(&name).unwrap_or(&Json::Null);
            if *found != value {
                return Err(format!("{name} is {found}, not {value}"));
            }
        }
        Ok(())
    }
}
