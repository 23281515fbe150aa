//! Envoy clusters for the Services that routes name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use postern_api::{ObjectKey, kinds};
use postern_compiler::backends::is_granted;
use postern_compiler::model::core::ServicePort;
use postern_compiler::model::route::Backend;
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_shared::service::Service;
use serde_json::{Value as Json, json};
use url::Url;

use super::xds::{socket_address, typed};

pub const HUB_CLUSTER: &str = postern_shared::hub::STATIC_CLUSTER;

/// Where Envoy sends the requests that pass.
#[derive(Clone, Debug)]
pub struct Upstreams {
    /// The servers that stand in for single Services, by `namespace/name`.
    pub by_service: BTreeMap<String, Url>,
    /// Where the requests for every other Service go.
    pub otherwise: Upstream,
}

#[derive(Clone, Debug)]
pub enum Upstream {
    /// To each Service, by its name in the cluster's DNS.
    Services,
    /// All to one server.
    Fixed(Url),
    /// All to the built-in echo, which is told which Service it stands in for.
    Echo(SocketAddr),
}

pub(super) struct Clusters<'a> {
    snapshot: &'a Snapshot,
    upstreams: &'a Upstreams,
    by_name: BTreeMap<String, Json>,
    /// The Services that routes have named, as `namespace/name`.
    services: BTreeSet<String>,
}

impl<'a> Clusters<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, upstreams: &'a Upstreams) -> Self {
        Self { snapshot, upstreams, by_name: BTreeMap::new(), services: BTreeSet::new() }
    }

    /// Says whether the built-in echo stands in for the Service, which is given as `namespace/name`.
    pub(super) fn is_own_write(&self, service: &str) -> bool {
        matches!(self.upstreams.otherwise, Upstream::Echo(_))
            && !self.upstreams.by_service.contains_key(service)
    }

    /// Returns the Services that have a server of their own, and that no route has named.
    pub(super) fn unused_upstreams(&self) -> impl Iterator<Item = &String> {
        self.upstreams.by_service.keys().filter(|service| !self.services.contains(*service))
    }

    /// The cluster's name, which is the one that Istio would use, or why the route may not use the backend.
    pub(super) fn add(&mut self, route: &Object, backend: &Backend) -> Result<String, String> {
        let namespace = backend.namespace(&route.key.namespace);
        // A VirtualService may leave the port to Istio, and needs no grant.
        let is_istios = *route.key.kind == kinds::VIRTUAL_SERVICE;
        let port = backend
            .port
            .or(is_istios.then(|| self.ports(namespace, &backend.name).first().map_or(80, |only| only.port)));
        let port = port.filter(|_| backend.is_service()).ok_or("a backend is not a Service with a port")?;
        if namespace != route.key.namespace
            && !is_istios
            && !is_granted(self.snapshot, &route.key, Service { name: &backend.name, namespace })
        {
            return Err(format!("no ReferenceGrant in {namespace} lets it use the Service {}", backend.name));
        }
        let service = format!("{}.{namespace}.svc.cluster.local", backend.name);
        let name = format!("outbound|{port}||{service}");
        let is_http2 =
            *route.key.kind == kinds::GRPC_ROUTE || self.declares_http2(namespace, &backend.name, port);
        let path = format!("{namespace}/{}", backend.name);
        if is_http2 || !self.by_name.contains_key(&name) {
            let server = self.server(&path, &service, port);
            self.by_name.insert(name.clone(), cluster(&name, &[server], is_http2));
        }
        self.services.insert(path);
        Ok(name)
    }

    fn ports(&self, namespace: &str, name: &str) -> &[ServicePort] {
        match self.snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name)).map(|object| &object.body)
        {
            Some(Body::Service(service)) => &service.ports,
            _ => &[],
        }
    }

    fn declares_http2(&self, namespace: &str, name: &str, port: u16) -> bool {
        self.ports(namespace, name).iter().any(|entry| {
            entry.port == port
                && matches!(entry.app_protocol.as_deref(), Some("kubernetes.io/h2c" | "http2" | "grpc"))
        })
    }

    fn server(&self, path: &str, dns_name: &str, port: u16) -> Server {
        if let Some(url) = self.upstreams.by_service.get(path) {
            return Server::of(url);
        }
        match &self.upstreams.otherwise {
            Upstream::Services => Server { host: dns_name.to_owned(), port, is_tls: false },
            Upstream::Echo(address) => {
                Server { host: address.ip().to_string(), port: address.port(), is_tls: false }
            }
            Upstream::Fixed(url) => Server::of(url),
        }
    }

    pub(super) fn into_list(self, hubs: &[Url]) -> Vec<Json> {
        let mut clusters: Vec<_> = self.by_name.into_values().collect();
        if !hubs.is_empty() {
            let servers: Vec<_> = hubs.iter().map(Server::of).collect();
            clusters.push(cluster(HUB_CLUSTER, &servers, false));
        }
        clusters
    }
}

struct Server {
    host: String,
    port: u16,
    is_tls: bool,
}

impl Server {
    fn of(url: &Url) -> Self {
        Self {
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().unwrap_or(80),
            is_tls: url.scheme() == "https",
        }
    }
}

/// With TLS, every server must have the first one's name in its certificate.
fn cluster(name: &str, servers: &[Server], is_http2: bool) -> Json {
    let is_address = servers.iter().all(|server| server.host.parse::<IpAddr>().is_ok());
    let endpoints: Vec<_> = servers
        .iter()
        .map(|server| json!({"endpoint": {"address": socket_address(&server.host, server.port)}}))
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
    if let Some(server) = servers.iter().find(|server| server.is_tls) {
        cluster["transport_socket"] = super::tls::upstream_socket(&server.host, is_address, is_http2);
    }
    cluster
}
