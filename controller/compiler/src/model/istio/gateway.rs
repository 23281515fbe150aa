//! Istio's own kind of Gateway, which can add servers to the pods of any other.

use postern_api::decode::Input;
use postern_api::{Labels, Problem};
use serde_json::Value as Json;

use super::{is_true, items, labels, scalar, texts};
use crate::model::Body;
use crate::model::gateway::{Listener, Reference, Server, TERMINATE_MODE};

#[derive(Debug, PartialEq)]
pub struct Gateway {
    pub selector: Labels,
    /// Of all its servers, without the namespaces before them.
    pub hosts: Vec<String>,
    /// There is one for each host of each server.
    pub listeners: Vec<Listener>,
}

pub(in crate::model) fn read_gateway(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let (spec, home) = (&input.json["spec"], input.key.namespace.as_str());
    let listeners: Vec<Listener> = items(&spec["servers"])
        .enumerate()
        .flat_map(|(position, server)| {
            texts(&server["hosts"]).map(move |host| listener(server, position, host, home))
        })
        .collect();
    Ok(Body::IstioGateway(Gateway {
        selector: labels(&spec["selector"]),
        hosts: listeners.iter().map(|listener| listener.hostname.clone()).collect(),
        listeners,
    }))
}

fn listener(server: &Json, position: usize, host: &str, home: &str) -> Listener {
    let (port, tls) = (&server["port"], &server["tls"]);
    let (namespace, hostname) = host.split_once('/').unwrap_or(("*", host));
    let mode = tls["mode"].as_str().unwrap_or("PASSTHROUGH");
    let protocol = match port["protocol"].as_str().unwrap_or_default().to_ascii_uppercase().as_str() {
        "HTTP" | "HTTP2" | "GRPC" | "GRPC-WEB" => "HTTP",
        "HTTPS" if !mode.ends_with("PASSTHROUGH") => "HTTPS",
        "HTTPS" | "TLS" => "TLS",
        _ => "TCP",
    };
    let name =
        [&server["name"], &port["name"]].into_iter().filter_map(Json::as_str).find(|name| !name.is_empty());
    let mut listener = Listener {
        name: name.map_or_else(|| format!("server-{}", position + 1), str::to_owned),
        port: scalar(&port["number"]).unwrap_or_default(),
        protocol: protocol.to_owned(),
        hostname: hostname.to_ascii_lowercase(),
        server: Some(Server {
            position,
            namespace: (namespace != "*").then(|| if namespace == "." { home } else { namespace }.to_owned()),
            redirects: protocol == "HTTP" && is_true(&tls["httpsRedirect"]),
        }),
        ..Listener::default()
    };
    let certificate = tls["credentialName"].as_str();
    listener
        .tls
        .certificate_refs
        .extend(certificate.map(|name| Reference { name: name.to_owned(), ..Reference::default() }));
    listener.tls.options.insert(TERMINATE_MODE.to_owned(), mode.to_owned());
    listener
}
