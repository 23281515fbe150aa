//! Gateways, ListenerSets and ReferenceGrants.

use postern_shared::config::UnknownRoutes;
use postern_shared::{hostname, suggest};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::decode::{Input, Unknown, decode};
use super::{Body, Field, LabelSelector, Labels, ObjectKey, Problem, kinds};

const UNKNOWN_ROUTES: &str = "postern.dev/unknown-routes";
const TRUSTED_HOPS: &str = "postern.dev/trusted-hops";
const WASM_PLUGIN: &str = "postern.dev/wasm-plugin";
const HUB_TOKEN: &str = "postern.dev/hub-token";
pub(crate) const CERTIFICATE_HEADERS: &str = "postern.dev/trusted-certificate-headers";
const ROUTE_NAMES: &str = "postern.dev/route-names";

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
pub(crate) struct Gateway {
    pub(crate) listeners: Vec<Listener>,
    pub(crate) addresses: Vec<Address>,
    pub(crate) allowed_listeners: AllowedListeners,
    tls: GatewayTls,
    pub(crate) gateway_class_name: String,
    infrastructure: Unread,
    default_scope: Unread,
    #[serde(rename = "backendTLS")]
    backend_tls: Unread,
    #[serde(skip)]
    pub(crate) unknown_routes: UnknownRoutes,
    #[serde(skip)]
    pub(crate) ignore_route_names: bool,
    #[serde(skip)]
    pub(crate) trusted_hops: u32,
    #[serde(skip)]
    pub(crate) wasm_plugin_off: bool,
    #[serde(skip)]
    pub(crate) hub_token_in_environment: bool,
    #[serde(skip)]
    pub(crate) is_programmed: bool,
    #[serde(skip)]
    pub(crate) trusted_certificate_headers: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    r#type: Option<String>,
    pub(crate) value: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedListeners {
    pub(crate) namespaces: Namespaces,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Namespaces {
    pub(crate) from: Option<FromNamespaces>,
    pub(crate) selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) enum FromNamespaces {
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
pub(crate) struct ClientValidation {
    pub(crate) ca_certificate_refs: Vec<Reference>,
    mode: Option<String>,
}

impl ClientValidation {
    pub(crate) fn admits_unverified(&self) -> bool {
        self.mode.as_deref().is_some_and(|mode| mode != "AllowValidOnly")
    }
}

impl Gateway {
    /// Whether Istio makes no pods for it, and gives its listeners to those behind its addresses instead.
    pub(crate) fn is_deployed_manually(&self) -> bool {
        match self.addresses.as_slice() {
            [] => false,
            [only] => only.r#type.as_deref().is_some_and(|name| name != "IPAddress"),
            _ => true,
        }
    }

    /// The Services that a manually deployed Gateway names. Istio ignores any outside `namespace`, its own.
    pub(crate) fn addressed_services(&self, namespace: &str) -> Vec<ObjectKey> {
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
    pub(crate) fn client_validation<'a>(&'a self, listener: &'a Listener) -> Option<&'a ClientValidation> {
        let frontend = &self.tls.frontend;
        let of_port =
            frontend.per_port.iter().find(|entry| entry.port == listener.port).map(|entry| &entry.tls);
        listener.tls.frontend_validation.as_ref().or(of_port.unwrap_or(&frontend.default).validation.as_ref())
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listener {
    pub(crate) name: String,
    pub(crate) port: u16,
    pub(crate) protocol: String,
    #[serde(default)]
    pub(crate) hostname: String,
    #[serde(default)]
    pub(crate) allowed_routes: AllowedRoutes,
    #[serde(default)]
    pub(crate) tls: ListenerTls,
}

impl Listener {
    pub(crate) fn is_tls(&self) -> bool {
        self.protocol == "HTTPS"
    }

    /// Listeners can share a port only if this is the same.
    pub(crate) fn transport(&self) -> &str {
        if self.is_tls() { "TLS" } else { &self.protocol }
    }

    pub(crate) fn carries_http(&self) -> bool {
        self.protocol == "HTTP" || self.is_tls()
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    pub(crate) namespaces: Namespaces,
    pub(crate) kinds: Vec<Reference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListenerTls {
    mode: Unread,
    pub(crate) certificate_refs: Vec<Reference>,
    pub(crate) options: Labels,
    frontend_validation: Option<ClientValidation>,
}

/// Any of Gateway API's references, each of which uses some of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) port: Option<u16>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerSet {
    pub(crate) parent_ref: Reference,
    pub(crate) listeners: Vec<Listener>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct ReferenceGrant {
    pub(crate) from: Vec<Reference>,
    pub(crate) to: Vec<Reference>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Class {
    pub(crate) controller: String,
    /// It lists its features, and they are not among them.
    pub(crate) lacks_listener_sets: bool,
}

pub(super) fn read_gateway(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut gateway: Gateway = input.spec()?;
    check_listeners(&mut gateway.listeners)?;
    let annotations = &input.json["metadata"]["annotations"];
    let choices = [("deny", UnknownRoutes::Deny), ("inherit", UnknownRoutes::Inherit)];
    gateway.unknown_routes = choice(annotations, UNKNOWN_ROUTES, &choices).unwrap_or_else(|problem| {
        problems.push(problem);
        UnknownRoutes::Deny
    });
    let mut switch = |name, choices: [_; 2]| {
        choice(annotations, name, &choices).map_err(|problem| problems.push(problem)).unwrap_or(false)
    };
    gateway.ignore_route_names = switch(ROUTE_NAMES, [("istio", false), ("ignore", true)]);
    gateway.wasm_plugin_off = switch(WASM_PLUGIN, [("enabled", false), ("disabled", true)]);
    gateway.hub_token_in_environment = switch(HUB_TOKEN, [("config", false), ("environment", true)]);
    let mut conditions = input.json["status"]["conditions"].as_array().into_iter().flatten();
    gateway.is_programmed =
        conditions.any(|condition| condition["type"] == "Programmed" && condition["status"] == "True");
    let hops = decode::<Option<u32>>(
        &annotations[TRUSTED_HOPS],
        &Field::of("metadata.annotations").key(TRUSTED_HOPS),
        Unknown::Refuse,
        &[],
    );
    gateway.trusted_hops = hops.map_err(|problem| problems.push(problem)).ok().flatten().unwrap_or(0);
    let headers = annotations[CERTIFICATE_HEADERS].as_str().unwrap_or_default().split([',', ' ']);
    gateway.trusted_certificate_headers =
        headers.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect();
    Ok(Body::Gateway(gateway))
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

pub(super) fn read_listener_set(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut set: ListenerSet = input.spec()?;
    check_listeners(&mut set.listeners)?;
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

fn check_listeners(listeners: &mut [Listener]) -> Result<(), Problem> {
    let field = Field::of("spec.listeners");
    if listeners.is_empty() {
        return Err(field
            .malformed("there are no listeners")
            .hint("add one, with a name, a port and a protocol"));
    }
    for (at, listener) in listeners.iter_mut().enumerate() {
        if !listener.carries_http() && ["HTTP", "HTTPS"].contains(&listener.protocol.to_uppercase().as_str())
        {
            return Err(field
                .index(at)
                .key("protocol")
                .malformed("unknown protocol")
                .hint("write it in capitals"));
        }
        listener.hostname = checked_hostname(&listener.hostname, &field.index(at).key("hostname"))?;
    }
    Ok(())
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
