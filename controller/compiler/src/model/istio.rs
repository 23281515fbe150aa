//! Istio's own objects, as far as they bear on a Gateway's requests.
//!
//! Istio checks and enforces these, so Postern never refuses one. It reads the fields that it can.

use postern_api::decode::Input;
use postern_api::{Field, Labels, ObjectKey, Problem, kinds};
use postern_shared::config::QUERY_MARK;
use serde_json::Value as Json;

use super::Body;

/// Stands for any of a token's claims, in such a list.
pub const CLAIMS: &str = "@request.auth.claims";

#[derive(Debug, PartialEq)]
pub struct VirtualService {
    /// In lower case. A delegate has none.
    pub hosts: Vec<String>,
    /// The Istio Gateways that it names.
    pub gateways: Vec<ObjectKey>,
    pub routes: Vec<HttpRoute>,
}

impl VirtualService {
    /// Whether only sidecars and waypoints get its routes.
    pub fn is_for_the_mesh(&self) -> bool {
        self.gateways.is_empty() && !self.hosts.is_empty()
    }
}

#[derive(Debug, PartialEq)]
pub struct HttpRoute {
    pub destinations: Vec<Destination>,
    pub mirrors: Vec<Destination>,
    pub delegate: Option<ObjectKey>,
    /// The headers, query parameters and claims that its matches test.
    pub tested: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Destination {
    pub host: String,
    pub field: Field,
}

/// Istio's own kind of Gateway, which can add servers to the pods of any other.
#[derive(Debug, PartialEq)]
pub struct Gateway {
    pub selector: Labels,
    /// Of all its servers, without the namespaces before them.
    pub hosts: Vec<String>,
}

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
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

pub(super) fn read_virtual_service(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let (spec, home) = (&input.json["spec"], input.key.namespace.as_str());
    // A match can name a gateway too, but Istio binds only those of the VirtualService itself.
    let gateways = texts(&spec["gateways"]).filter(|name| *name != "mesh");
    let routes = items(&spec["http"]).enumerate();
    Ok(Body::VirtualService(VirtualService {
        hosts: texts(&spec["hosts"]).map(str::to_ascii_lowercase).collect(),
        gateways: gateways.map(|name| gateway_key(name, home)).collect(),
        routes: routes
            .map(|(position, route)| http_route(route, &Field::of("spec.http").index(position), home))
            .collect(),
    }))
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

fn http_route(route: &Json, field: &Field, home: &str) -> HttpRoute {
    let destination = |json: &Json, field: Field| {
        Some(Destination { host: json["host"].as_str()?.to_owned(), field: field.key("host") })
    };
    let listed = |name: &'static str| {
        items(&route[name]).enumerate().filter_map(move |(position, entry)| {
            destination(&entry["destination"], field.key(name).index(position).key("destination"))
        })
    };
    let mut tested = Vec::new();
    for stated in items(&route["match"]) {
        for name in keys(&stated["headers"]).chain(keys(&stated["withoutHeaders"])) {
            let name = name.to_ascii_lowercase();
            tested.push(if name.starts_with(CLAIMS) { CLAIMS.to_owned() } else { name });
        }
        tested.extend(keys(&stated["queryParams"]).map(|name| format!("{QUERY_MARK}{name}")));
    }
    let delegate = &route["delegate"];
    let delegate_namespace = delegate["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(home);
    HttpRoute {
        destinations: listed("route").collect(),
        mirrors: listed("mirrors").chain(destination(&route["mirror"], field.key("mirror"))).collect(),
        delegate: delegate["name"]
            .as_str()
            .map(|name| ObjectKey::new(&kinds::VIRTUAL_SERVICE, delegate_namespace, name)),
        tested,
    }
}

pub(super) fn read_gateway(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let spec = &input.json["spec"];
    let hosts = items(&spec["servers"]).flat_map(|server| texts(&server["hosts"]));
    Ok(Body::IstioGateway(Gateway {
        selector: labels(&spec["selector"]),
        hosts: hosts.map(|host| host.rsplit('/').next().unwrap_or(host).to_ascii_lowercase()).collect(),
    }))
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
