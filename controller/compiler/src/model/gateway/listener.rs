//! The listeners of a Gateway or a ListenerSet. A faulty one leaves the others as they are.

use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, Labels, Origin, Problem};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{ClientValidation, Namespaces, Reference, Unread, checked_hostname, read_leniently};

/// Among a listener's TLS options, this asks clients for certificates.
pub const TERMINATE_MODE: &str = "gateway.istio.io/tls-terminate-mode";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub port: u16,
    pub protocol: String,
    #[serde(default)]
    pub hostname: String,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
    #[serde(default)]
    pub tls: ListenerTls,
    /// It could not be read as it is, so Istio is not expected to serve it.
    #[serde(skip)]
    pub is_faulty: bool,
    /// This is present if the listener stands for one host of a server of Istio's own Gateway.
    #[serde(skip)]
    pub server: Option<Server>,
}

#[derive(Debug, PartialEq)]
pub struct Server {
    /// Among the Gateway's servers.
    pub position: usize,
    /// The only namespace whose VirtualServices may use the host, if there is just one.
    pub namespace: Option<String>,
    /// It answers every plain request with a redirect, so it has no routes.
    pub redirects: bool,
}

impl Listener {
    pub fn is_tls(&self) -> bool {
        self.protocol == "HTTPS"
    }

    /// Listeners can share a port only if this is the same.
    pub fn transport(&self) -> &str {
        if self.is_tls() { "TLS" } else { &self.protocol }
    }

    pub fn carries_http(&self) -> bool {
        self.protocol == "HTTP" || self.is_tls()
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: Namespaces,
    pub kinds: Vec<Reference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerTls {
    mode: Unread,
    pub certificate_refs: Vec<Reference>,
    pub options: Labels,
    pub(super) frontend_validation: Option<ClientValidation>,
}

pub(super) fn read_listeners(input: &Input<'_>, problems: &mut Vec<Problem>) -> Vec<Listener> {
    let (stated, field) = (&input.json["spec"]["listeners"], Field::of("spec.listeners"));
    let unknown = if input.origin == Origin::File { Unknown::Refuse } else { Unknown::Ignore };
    let mut listeners = Vec::new();
    for (position, json) in stated.as_array().into_iter().flatten().enumerate() {
        listeners.push(read_listener(json, &field.index(position), unknown).unwrap_or_else(|problem| {
            problems.push(problem);
            readable_part(json)
        }));
    }
    // A misspelt `listeners` has been reported already.
    if listeners.is_empty() && problems.is_empty() {
        let none =
            field.malformed("there are no listeners").hint("add one, with a name, a port and a protocol");
        problems.push(decode::<Option<Vec<Unread>>>(stated, &field, unknown, &[]).err().unwrap_or(none));
    }
    listeners
}

fn read_listener(json: &Json, field: &Field, unknown: Unknown) -> Result<Listener, Problem> {
    let mut listener: Listener = decode(json, field, unknown, &[])?;
    listener.hostname = checked_hostname(&listener.hostname, &field.key("hostname"))?;
    if !listener.carries_http() && ["HTTP", "HTTPS"].contains(&listener.protocol.to_uppercase().as_str()) {
        return Err(field.key("protocol").invalid("unknown protocol").hint("write it in capitals"));
    }
    Ok(listener)
}

/// Enough to give its routes their policies, should Istio serve it after all.
fn readable_part(json: &Json) -> Listener {
    let text = |name: &str| json[name].as_str().unwrap_or_default();
    let unreadable_routes = AllowedRoutes { namespaces: Namespaces::ALL, kinds: Vec::new() };
    Listener {
        name: text("name").to_owned(),
        port: read_leniently(&json["port"]).unwrap_or_default(),
        protocol: text("protocol").to_uppercase(),
        hostname: checked_hostname(text("hostname"), &Field::default()).unwrap_or_else(|_| "*".to_owned()),
        allowed_routes: read_leniently::<Option<_>>(&json["allowedRoutes"])
            .map_or(unreadable_routes, Option::unwrap_or_default),
        tls: ListenerTls {
            frontend_validation: Some(ClientValidation::unreadable()),
            ..ListenerTls::default()
        },
        is_faulty: true,
        server: None,
    }
}
