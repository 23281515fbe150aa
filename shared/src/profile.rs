//! How a control plane names what it programs into Envoy. The filter asks a profile, and so knows no vendor.

pub mod envoy_gateway;
pub mod istio;

use crate::config::{Config, ProxyKind, Rule};

pub trait ProxyProfile: Sync {
    /// Returns the name of the Envoy routes that are made of `rule`.
    fn route_name(&self, rule: &Rule) -> String;

    /// Reads a route's name, if the control plane lets no user choose one.
    fn read_route_name<'a>(&self, _name: &'a str) -> Option<RouteName<'a>> {
        None
    }

    /// Says whether a table that the config puts on `stated` may be served on the proxy's port `actual`.
    fn may_serve_on(&self, stated: u16, actual: u16) -> bool {
        stated == actual
    }

    /// Reads the metadata at [`PropertyPaths::route_metadata`].
    fn route_origin<'a>(&self, metadata: &'a str) -> Option<RouteOrigin<'a>>;

    /// Returns each name that [`RouteOrigin::Group`] may have for the listener `namespace/owner/name`.
    fn listener_names(&self, id: &str) -> Vec<String>;

    /// Reads a cluster's name. One that an operator chose says nothing of the backend, and gives `None`.
    fn cluster<'a>(&self, name: &'a str) -> Option<Cluster<'a>>;

    fn property_paths(&self) -> &'static PropertyPaths;

    /// Says whether the proxy would take a tag out of a stat's name, if a dot stood between these two parts.
    fn extracts_stat_tag(&self, before: &str, after: &str, is_last: bool) -> bool;
}

/// Returns the profile of the proxies that `config` is for.
pub fn of(config: &Config) -> &'static dyn ProxyProfile {
    match config.proxy {
        ProxyKind::IstioGateway | ProxyKind::Waypoint => &istio::Istio,
        ProxyKind::EnvoyGateway => &envoy_gateway::EnvoyGateway,
    }
}

/// What a route's name proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RouteName<'a> {
    /// As [`ProxyProfile::route_name`] gives it.
    pub rule: &'a str,
    /// The virtual host, with `_` for each dot.
    pub host: &'a str,
}

impl RouteName<'_> {
    pub fn is_on(&self, virtual_host: &str) -> bool {
        self.host.bytes().eq(virtual_host.bytes().map(|byte| if byte == b'.' { b'_' } else { byte }))
    }
}

/// Where a control plane puts its own data among Envoy's properties. Segments are parted by NUL, as the ABI wants.
pub struct PropertyPaths {
    pub route_metadata: &'static str,
    /// This is present if connections start with a PROXY protocol header.
    pub proxy_protocol: &'static str,
    /// This holds the SPIFFE ID that the proxy took from a tunnel's certificate.
    pub peer_principal: &'static str,
    /// If any of these is present, the control plane runs the proxy, and has named each Gateway API route.
    pub signs_of_control_plane: &'static [&'static str],
}

/// What a route was made of, according to its metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RouteOrigin<'a> {
    /// The Gateway API routes that name one hostname on one listener.
    Group { listener: &'a str, hostname: &'a str },
    /// A VirtualService that a user wrote.
    VirtualService { namespace: &'a str, name: &'a str },
}

/// Where a cluster sends requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster<'a> {
    /// A Service's hostname ends in `.svc` here, without the cluster's domain.
    pub host: &'a str,
    pub port: u16,
}
