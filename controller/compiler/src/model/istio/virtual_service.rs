//! A VirtualService as it is written. What its routes come to depends on the server that has them.

use postern_api::decode::Input;
use postern_api::{Field, ObjectKey, Problem, kinds};
use postern_shared::config::QUERY_MARK;
use serde_json::Value as Json;

use super::{CLAIMS, gateway_key, items, keys, texts};
use crate::model::Body;
use crate::model::route::{Route, RouteRule};

#[derive(Debug, PartialEq)]
pub struct VirtualService {
    /// In lower case. A delegate has none.
    pub hosts: Vec<String>,
    /// The Istio Gateways that it names.
    pub gateways: Vec<ObjectKey>,
    pub routes: Vec<HttpRoute>,
    /// Sidecars and waypoints get its routes too.
    pub names_the_mesh: bool,
    /// The namespaces that may use it. If there are none, all may.
    exported_to: Vec<String>,
    /// Its hosts, and its routes' names.
    pub outline: Route,
}

impl VirtualService {
    /// Whether only sidecars and waypoints get its routes.
    pub fn is_for_the_mesh(&self) -> bool {
        self.gateways.is_empty() && !self.hosts.is_empty()
    }

    pub fn is_exported_to(&self, namespace: &str) -> bool {
        self.is_public() || self.exported_to.iter().any(|name| name == namespace)
    }

    pub fn is_public(&self) -> bool {
        self.exported_to.is_empty() || self.exported_to.iter().any(|name| name == "*")
    }
}

#[derive(Debug, PartialEq)]
pub struct HttpRoute {
    pub destinations: Vec<Destination>,
    pub mirrors: Vec<Destination>,
    pub delegate: Option<ObjectKey>,
    /// The headers, query parameters and claims that its matches test.
    pub tested: Vec<String>,
    pub(super) stated: Json,
}

#[derive(Debug, PartialEq)]
pub struct Destination {
    pub host: String,
    pub field: Field,
}

pub(in crate::model) fn read_virtual_service(
    input: &Input<'_>,
    _: &mut Vec<Problem>,
) -> Result<Body, Problem> {
    let (spec, home) = (&input.json["spec"], input.key.namespace.as_str());
    let hosts: Vec<String> = texts(&spec["hosts"]).map(str::to_ascii_lowercase).collect();
    // A match can name a gateway too, but Istio binds only those of the VirtualService itself.
    let gateways: Vec<_> =
        texts(&spec["gateways"]).filter(|name| *name != "mesh").map(|name| gateway_key(name, home)).collect();
    // A mesh may have thousands that no gateway serves, so their routes are not kept.
    let routes = || items(&spec["http"]).enumerate().filter(|_| hosts.is_empty() || !gateways.is_empty());
    let named = |route: &Json| RouteRule {
        name: route["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        ..RouteRule::default()
    };
    let in_full = |host: &String| {
        if host.contains(['.', '*']) { host.clone() } else { format!("{host}.{home}.svc.cluster.local") }
    };
    Ok(Body::VirtualService(VirtualService {
        routes: routes()
            .map(|(position, route)| http_route(route, &Field::of("spec.http").index(position), home))
            .collect(),
        names_the_mesh: texts(&spec["gateways"]).any(|name| name == "mesh"),
        exported_to: texts(&spec["exportTo"])
            .map(|name| if name == "." { home } else { name }.to_owned())
            .collect(),
        outline: Route {
            parents: Vec::new(),
            hostnames: hosts.iter().map(in_full).collect(),
            rules: items(&spec["http"]).map(named).collect(),
            is_doubtful: !input.json["metadata"]["labels"]["istio.io/rev"].is_null(),
        },
        hosts,
        gateways,
    }))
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
        stated: route.clone(),
    }
}
