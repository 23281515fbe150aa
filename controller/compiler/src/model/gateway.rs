//! Gateways, ListenerSets and ReferenceGrants.

mod listener;

pub use listener::{Listener, Server, TERMINATE_MODE};

use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, LabelSelector, ObjectKey, Problem, kinds};
use postern_shared::config::{ProxyProtocol, UnknownRoutes};
use postern_shared::{hostname, suggest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Body;
use listener::read_listeners;

const UNKNOWN_ROUTES: &str = "postern.dev/unknown-routes";
const TRUSTED_HOPS: &str = "postern.dev/trusted-hops";
const WASM_PLUGIN: &str = "postern.dev/wasm-plugin";
const HUB_TOKEN: &str = "postern.dev/hub-token";
pub const CERTIFICATE_HEADERS: &str = "postern.dev/trusted-certificate-headers";
pub const USAGE: &str = "postern.dev/usage";
const ACCESS_LOG: &str = "postern.dev/access-log";
const ROUTE_NAMES: &str = "postern.dev/route-names";
const PROXY_PROTOCOL: &str = "postern.dev/proxy-protocol";
const CHANGED_HEADERS: &str = "postern.dev/changed-headers";

/// A field that Postern has no use for, named so that it is not taken for a typo.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Unread;

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde::de::IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gateway {
    #[serde(skip)]
    pub listeners: Vec<Listener>,
    /// They are read one by one.
    #[serde(rename = "listeners")]
    stated_listeners: Unread,
    pub addresses: Vec<Address>,
    pub allowed_listeners: AllowedListeners,
    tls: GatewayTls,
    pub gateway_class_name: String,
    infrastructure: Unread,
    default_scope: Unread,
    #[serde(rename = "backendTLS")]
    backend_tls: Unread,
    #[serde(skip)]
    pub unknown_routes: UnknownRoutes,
    #[serde(skip)]
    pub ignore_route_names: bool,
    #[serde(skip)]
    pub trusted_hops: u32,
    #[serde(skip)]
    pub wasm_plugin_off: bool,
    #[serde(skip)]
    pub hub_token_in_environment: bool,
    #[serde(skip)]
    pub is_programmed: bool,
    #[serde(skip)]
    pub trusted_certificate_headers: Vec<String>,
    #[serde(skip)]
    pub proxy_protocol: ProxyProtocol,
    /// The headers that other filters on its proxies set or remove.
    #[serde(skip)]
    pub changed_headers: Vec<String>,
    #[serde(skip)]
    pub counts_usage: bool,
    /// The access log gets the subject of an allowed request too.
    #[serde(skip)]
    pub logs_allowed: bool,
    /// The addresses and hostnames in its status.
    #[serde(skip)]
    pub reported_addresses: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Address {
    r#type: Option<String>,
    pub value: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedListeners {
    pub namespaces: Namespaces,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Namespaces {
    pub from: Option<FromNamespaces>,
    pub selector: Option<LabelSelector>,
}

impl Namespaces {
    const ALL: Self = Self { from: Some(FromNamespaces::All), selector: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum FromNamespaces {
    All,
    Same,
    Selector,
    None,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct GatewayTls {
    frontend: Frontend,
    backend: Unread,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frontend {
    default: FrontendTls,
    per_port: Vec<PortTls>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PortTls {
    port: u16,
    tls: FrontendTls,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct FrontendTls {
    validation: Option<ClientValidation>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientValidation {
    pub ca_certificate_refs: Vec<Reference>,
    mode: Option<String>,
}

impl ClientValidation {
    /// For settings that could not be read, under which a client's certificate must prove nothing.
    fn unreadable() -> Self {
        Self { ca_certificate_refs: Vec::new(), mode: Some(String::new()) }
    }

    pub fn admits_unverified(&self) -> bool {
        self.mode.as_deref().is_some_and(|mode| mode != "AllowValidOnly")
    }
}

impl Gateway {
    /// Whether Istio makes no pods for it, and gives its listeners to those behind its addresses instead.
    pub fn is_deployed_manually(&self) -> bool {
        match self.addresses.as_slice() {
            [] => false,
            [only] => only.r#type.as_deref().is_some_and(|name| name != "IPAddress"),
            _ => true,
        }
    }

    /// The Services that a manually deployed Gateway names. Istio ignores any outside `namespace`, its own.
    pub fn addressed_services(&self, namespace: &str) -> Vec<ObjectKey> {
        let mut services = Vec::new();
        for address in self.addresses.iter().filter(|_| self.is_deployed_manually()) {
            let mut labels = address.value.split('.');
            let name = labels.next().unwrap_or_default();
            let is_hostname = address.r#type.as_deref().is_none_or(|name| name == "Hostname");
            if is_hostname && labels.next().is_none_or(|stated| stated == namespace) {
                services.push(ObjectKey::new(&kinds::SERVICE, namespace, name));
            }
        }
        services
    }

    /// How `listener` checks client certificates, by Gateway API's fields.
    pub fn client_validation<'a>(&'a self, listener: &'a Listener) -> Option<&'a ClientValidation> {
        if listener.server.is_some() {
            return None;
        }
        let frontend = &self.tls.frontend;
        let of_port =
            frontend.per_port.iter().find(|entry| entry.port == listener.port).map(|entry| &entry.tls);
        listener.tls.frontend_validation.as_ref().or(of_port.unwrap_or(&frontend.default).validation.as_ref())
    }
}

/// Any of Gateway API's references, each of which uses some of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSet {
    pub parent_ref: Reference,
    #[serde(skip)]
    pub listeners: Vec<Listener>,
    #[serde(default, rename = "listeners")]
    stated_listeners: Unread,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct ReferenceGrant {
    pub from: Vec<Reference>,
    pub to: Vec<Reference>,
}

impl ReferenceGrant {
    /// Whether it lets `user` refer to the Service of that name, in the grant's own namespace.
    pub fn grants_service(&self, user: &ObjectKey, name: &str) -> bool {
        self.grants(user, &["Service", "ServiceImport"], name)
    }

    pub fn grants_secret(&self, user: &ObjectKey, name: &str) -> bool {
        self.grants(user, &[kinds::SECRET.name], name)
    }

    fn grants(&self, user: &ObjectKey, kinds: &[&str], name: &str) -> bool {
        let is_for_user = self.from.iter().any(|from| {
            from.kind.as_deref() == Some(user.kind.name) && from.namespace.as_ref() == Some(&user.namespace)
        });
        let names_it = |to: &Reference| {
            to.kind.as_deref().is_some_and(|kind| kinds.contains(&kind))
                && (to.name.is_empty() || to.name == name)
        };
        is_for_user && self.to.iter().any(names_it)
    }
}

#[derive(Debug, PartialEq)]
pub struct Class {
    pub controller: String,
    /// It lists its features, and they are not among them.
    pub lacks_listener_sets: bool,
}

pub(super) fn read_gateway(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut gateway = input.spec().unwrap_or_else(|problem| {
        problems.push(problem);
        readable_part(&input.json["spec"])
    });
    gateway.listeners = read_listeners(input, problems);
    let mut conditions = input.json["status"]["conditions"].as_array().into_iter().flatten();
    gateway.is_programmed =
        conditions.any(|condition| condition["type"] == "Programmed" && condition["status"] == "True");
    let addresses = input.json["status"]["addresses"].as_array().into_iter().flatten();
    let addresses = addresses
        .filter(|it| it["type"].as_str().is_none_or(|kind| ["IPAddress", "Hostname"].contains(&kind)));
    gateway.reported_addresses = addresses.filter_map(|it| Some(it["value"].as_str()?.to_owned())).collect();
    Ok(Body::Gateway(with_annotations(gateway, &input.json["metadata"]["annotations"], problems)))
}

/// The Service of an ingress gateway takes the same annotations as a Gateway. Most Services have none.
pub(super) fn read_settings(annotations: &Json, problems: &mut Vec<Problem>) -> Option<Box<Gateway>> {
    let has_any = annotations.as_object()?.keys().any(|name| name.starts_with("postern.dev/"));
    has_any.then(|| Box::new(with_annotations(Gateway::default(), annotations, problems)))
}

fn with_annotations(mut gateway: Gateway, annotations: &Json, problems: &mut Vec<Problem>) -> Gateway {
    let choices = [("deny", UnknownRoutes::Deny), ("inherit", UnknownRoutes::Inherit)];
    gateway.unknown_routes = choice(annotations, UNKNOWN_ROUTES, &choices).unwrap_or_else(|problem| {
        problems.push(problem);
        UnknownRoutes::Deny
    });
    let choices = [("trusted", ProxyProtocol::Trusted), ("untrusted", ProxyProtocol::Untrusted)];
    gateway.proxy_protocol = choice(annotations, PROXY_PROTOCOL, &choices).unwrap_or_else(|problem| {
        problems.push(problem);
        ProxyProtocol::Untrusted
    });
    let mut switch = |name, choices: [_; 2]| {
        choice(annotations, name, &choices).map_err(|problem| problems.push(problem)).unwrap_or(false)
    };
    gateway.ignore_route_names = switch(ROUTE_NAMES, [("istio", false), ("ignore", true)]);
    gateway.wasm_plugin_off = switch(WASM_PLUGIN, [("enabled", false), ("disabled", true)]);
    gateway.counts_usage = switch(USAGE, [("off", false), ("on", true)]);
    gateway.logs_allowed = switch(ACCESS_LOG, [("refused", false), ("all", true)]);
    gateway.hub_token_in_environment = switch(HUB_TOKEN, [("config", false), ("environment", true)]);
    let hops = decode::<Option<u32>>(
        &annotations[TRUSTED_HOPS],
        &Field::of("metadata.annotations").key(TRUSTED_HOPS),
        Unknown::Refuse,
        &[],
    );
    gateway.trusted_hops = hops.map_err(|problem| problems.push(problem)).ok().flatten().unwrap_or(0);
    gateway.trusted_certificate_headers = header_names(&annotations[CERTIFICATE_HEADERS]);
    gateway.changed_headers = header_names(&annotations[CHANGED_HEADERS]);
    gateway
}

fn header_names(annotation: &Json) -> Vec<String> {
    let names = annotation.as_str().unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace());
    names.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect()
}

fn read_leniently<T: DeserializeOwned>(json: &Json) -> Option<T> {
    decode(json, &Field::default(), Unknown::Ignore, &[]).ok()
}

/// A Gateway that cannot be read whole still gets its config, with every route that might be served.
fn readable_part(spec: &Json) -> Gateway {
    let unreadable_tls = || {
        let default = FrontendTls { validation: Some(ClientValidation::unreadable()) };
        GatewayTls { frontend: Frontend { default, per_port: Vec::new() }, backend: Unread }
    };
    Gateway {
        addresses: read_leniently(&spec["addresses"]).unwrap_or_default(),
        allowed_listeners: read_leniently::<Option<_>>(&spec["allowedListeners"])
            .map_or(AllowedListeners { namespaces: Namespaces::ALL }, Option::unwrap_or_default),
        tls: read_leniently::<Option<_>>(&spec["tls"]).map_or_else(unreadable_tls, Option::unwrap_or_default),
        gateway_class_name: read_leniently(&spec["gatewayClassName"]).unwrap_or_default(),
        ..Gateway::default()
    }
}

fn choice<T: Copy + Default>(annotations: &Json, name: &str, choices: &[(&str, T)]) -> Result<T, Problem> {
    let Some(stated) = annotations.get(name).map(|value| value.as_str().unwrap_or_default()) else {
        return Ok(T::default());
    };
    choices.iter().find(|(text, _)| *text == stated).map(|(_, value)| *value).ok_or_else(|| {
        let hint = suggest::hint(stated, &choices.iter().map(|(text, _)| *text).collect::<Vec<_>>());
        Field::of("metadata.annotations").key(name).invalid(format!("unknown value `{stated}`")).hint(hint)
    })
}

pub(super) fn read_listener_set(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut set: ListenerSet = input.spec()?;
    set.listeners = read_listeners(input, problems);
    Ok(Body::ListenerSet(set))
}

pub(super) fn read_class(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    // Features were names before Gateway API 1.2, and this one has had more than one name.
    let features =
        input.json["status"]["supportedFeatures"].as_array().filter(|features| !features.is_empty());
    let is_for_sets = |feature: &Json| {
        feature.as_str().or(feature["name"].as_str()).is_some_and(|name| name.contains("ListenerSet"))
    };
    Ok(Body::GatewayClass(Class {
        controller: input.json["spec"]["controllerName"].as_str().unwrap_or_default().to_owned(),
        lacks_listener_sets: features.is_some_and(|features| !features.iter().any(is_for_sets)),
    }))
}

pub(super) fn read_grant(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    input.spec().map(Body::ReferenceGrant)
}

/// In lower case, and `*` if it is empty.
pub(super) fn checked_hostname(stated: &str, field: &Field) -> Result<String, Problem> {
    if stated.is_empty() || stated == hostname::ANY {
        return Ok(hostname::ANY.to_owned());
    }
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if stated.len() > 253 || !stated.strip_prefix("*.").unwrap_or(stated).split('.').all(is_label) {
        let hint = "write a name such as api.example.com or *.example.com, with no scheme, port or path";
        return Err(field.malformed(format!("`{stated}` is not a hostname")).hint(hint));
    }
    Ok(stated.to_ascii_lowercase())
}
