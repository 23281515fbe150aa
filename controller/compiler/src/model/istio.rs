//! Istio's own objects, as far as they bear on a Gateway's requests.
//!
//! Istio checks and enforces these, so Postern never refuses one. It reads the fields that it can.

mod delegation;
mod gateway;
mod lowering;
mod virtual_service;

pub use gateway::Gateway;
pub(super) use gateway::read_gateway;
pub use lowering::Site;
pub(super) use virtual_service::read_virtual_service;
pub use virtual_service::{Destination, HttpRoute, VirtualService};

use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, Labels, ObjectKey, Problem, kinds};
use postern_shared::config::QUERY_MARK;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Body;

/// Stands for any of a token's claims, in a list of the inputs that a match tests.
pub const CLAIMS: &str = "@request.auth.claims";

#[derive(Debug, PartialEq)]
pub struct RequestAuthentication {
    pub selector: Labels,
    /// The names of the Gateways that it targets. Absent: it selects pods.
    pub gateways: Option<Vec<String>>,
    pub rules: Vec<JwtRule>,
}

#[derive(Debug, PartialEq)]
pub struct JwtRule {
    /// The headers and query parameters in which Istio looks for a token.
    pub token_places: Vec<String>,
    pub removes_token: bool,
    /// The headers that Istio sets from a token, and removes otherwise.
    pub outputs: Vec<String>,
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    items(list).filter_map(Json::as_str)
}

fn keys(map: &Json) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flatten().map(|(key, _)| key)
}

fn labels(map: &Json) -> Labels {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), scalar(value)?))).collect()
}

/// As elsewhere in manifests, a number or a boolean may be in quotes, and text may lack them.
fn scalar<T: DeserializeOwned>(value: &Json) -> Option<T> {
    decode(Some(value).filter(|value| !value.is_null())?, &Field::default(), Unknown::Ignore, &[]).ok()
}

fn is_true(value: &Json) -> bool {
    scalar(value).unwrap_or(false)
}

/// Istio takes `name`, `namespace/name`, `./name` and the older `name.namespace.svc…`.
fn gateway_key(reference: &str, home: &str) -> ObjectKey {
    let mut labels = reference.split('.');
    let (namespace, name) = match (reference.split_once('/'), labels.next(), labels.next()) {
        (Some((".", name)), ..) => (home, name),
        (Some((namespace, name)), ..) => (namespace, name),
        (None, Some(name), Some(namespace)) => (namespace, name),
        (None, ..) => (home, reference),
    };
    ObjectKey::new(&kinds::ISTIO_GATEWAY, namespace, name)
}

pub(super) fn read_request_authentication(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let spec = &input.json["spec"];
    let targets: Vec<&Json> =
        items(&spec["targetRefs"]).chain([&spec["targetRef"]]).filter(|target| !target.is_null()).collect();
    let gateways = targets.iter().filter(|target| target["kind"] == kinds::GATEWAY.name);
    let gateways = gateways.filter_map(|target| Some(target["name"].as_str()?.to_owned()));
    Ok(Body::RequestAuthentication(RequestAuthentication {
        selector: labels(&spec["selector"]["matchLabels"]),
        gateways: (!targets.is_empty()).then(|| gateways.collect()),
        rules: items(&spec["jwtRules"]).map(jwt_rule).collect(),
    }))
}

fn jwt_rule(rule: &Json) -> JwtRule {
    let headers = items(&rule["fromHeaders"]).filter_map(|header| header["name"].as_str());
    let mut token_places: Vec<String> = headers.map(str::to_ascii_lowercase).collect();
    token_places.extend(texts(&rule["fromParams"]).map(|name| format!("{QUERY_MARK}{name}")));
    if items(&rule["fromCookies"]).next().is_some() {
        token_places.push("cookie".to_owned());
    }
    if token_places.is_empty() {
        token_places = vec!["authorization".to_owned(), format!("{QUERY_MARK}access_token")];
    }
    let claims = items(&rule["outputClaimToHeaders"]).map(|output| &output["header"]);
    let outputs = claims.chain([&rule["outputPayloadToHeader"]]).filter_map(Json::as_str);
    JwtRule {
        token_places,
        removes_token: rule["forwardOriginalToken"] != true,
        outputs: outputs.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect(),
    }
}
