//! Envoy clusters for the Services that routes name.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use postern_shared::istio::Service;
use serde_json::{Value as Json, json};
use url::Url;

use super::config::{socket_address, typed};
use crate::api::route::Backend;
use crate::api::{Body, Object, ObjectKey, kinds};
use crate::compile::backends::is_granted;
use crate::snapshot::Snapshot;

pub(crate) const HUB_CLUSTER: &str = "postern-hub";

/// Where Envoy sends the requests that pass.
#[derive(Clone, Debug)]
pub(crate) enum Upstream {
    /// To each Service, by its name in the cluster's DNS.
    Services,
    /// All to one server.
    Fixed(Url),
    /// All to the built-in echo, which is told which Service it stands in for.
    Echo(SocketAddr),
}

pub(super) struct Clusters<'a> {
    snapshot: &'a Snapshot,
    upstream: &'a Upstream,
    by_name: BTreeMap<String, Json>,
}

impl<'a> Clusters<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, upstream: &'a Upstream) -> Self {
        Self { snapshot, upstream, by_name: BTreeMap::new() }
    }

    pub(super) fn is_echo(&self) -> bool {
        matches!(self.upstream, Upstream::Echo(_))
    }

    /// The cluster's name, which is the one that Istio would use, or why the route may not use the backend.
    pub(super) fn add(&mut self, route: &Object, backend: &Backend) -> Result<String, String> {
        let namespace = backend.namespace(&route.key.namespace);
        let port =
            backend.port.filter(|_| backend.is_service()).ok_or("a backend is not a Service with a port")?;
        if namespace != route.key.namespace
            && !is_granted(self.snapshot, &route.key, Service { name: &backend.name, namespace })
        {
            return Err(format!("no ReferenceGrant in {namespace} lets it use the Service {}", backend.name));
        }
        let service = format!("{}.{namespace}.svc.cluster.local", backend.name);
        let name = format!("outbound|{port}||{service}");
        let is_http2 =
            *route.key.kind == kinds::GRPC_ROUTE || self.declares_http2(namespace, &backend.name, port);
        if is_http2 || !self.by_name.contains_key(&name) {
            self.by_name.insert(name.clone(), self.cluster(&name, &service, port, is_http2));
        }
        Ok(name)
    }

    fn declares_http2(&self, namespace: &str, name: &str, port: u16) -> bool {
        let Some(Body::Service(service)) =
            self.snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name)).map(|it| &it.body)
        else {
            return false;
        };
        service.ports.iter().any(|it| {
            it.port == port
                && matches!(it.app_protocol.as_deref(), Some("kubernetes.io/h2c" | "http2" | "grpc"))
        })
    }

    fn cluster(&self, name: &str, service: &str, port: u16, is_http2: bool) -> Json {
        let server = match self.upstream {
            Upstream::Services => (service.to_owned(), port, false),
            Upstream::Echo(address) => (address.ip().to_string(), address.port(), false),
            Upstream::Fixed(url) => server_of(url),
        };
        cluster(name, &[server], is_http2)
    }

    pub(super) fn into_list(self, hubs: &[Url]) -> Vec<Json> {
        let hubs: Vec<_> = hubs.iter().map(server_of).collect();
        self.by_name
            .into_values()
            .chain((!hubs.is_empty()).then(|| cluster(HUB_CLUSTER, &hubs, false)))
            .collect()
    }
}

/// A host, a port, and whether it speaks TLS.
type Server = (String, u16, bool);

fn server_of(url: &Url) -> Server {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    (host.to_owned(), url.port_or_known_default().unwrap_or(80), url.scheme() == "https")
}

/// With TLS, every server must have the first one's name in its certificate.
fn cluster(name: &str, servers: &[Server], is_http2: bool) -> Json {
    let is_address = servers.iter().all(|(host, ..)| host.parse::<IpAddr>().is_ok());
    let endpoints: Vec<_> = servers
        .iter()
        .map(|(host, port, _)| json!({"endpoint": {"address": socket_address(host, *port)}}))
        .collect();
    let mut cluster = json!({
        "name": name,
        "type": if is_address { "STATIC" } else { "STRICT_DNS" },
        "dns_lookup_family": "V4_PREFERRED",
        "connect_timeout": "5s",
        "circuit_breakers": {"thresholds": [{"max_connections": 100_000, "max_pending_requests": 100_000, "max_requests": 100_000}]},
        "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": endpoints}]},
    });
    if is_http2 {
        const OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        cluster["typed_extension_protocol_options"][OPTIONS] =
            typed(OPTIONS, json!({"explicit_http_config": {"http2_protocol_options": {}}}));
    }
    if let Some((host, ..)) = servers.iter().find(|(.., is_tls)| *is_tls) {
        cluster["transport_socket"] = super::tls::upstream_socket(host, is_address, is_http2);
    }
    cluster
}
