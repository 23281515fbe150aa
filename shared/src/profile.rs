//! How a control plane names what it programs into Envoy. The filter asks a profile, and so knows no vendor.

pub mod istio;

use crate::config::{Config, Rule};

pub trait ProxyProfile: Sync {
    /// Returns the name of the Envoy routes that are made of `rule`.
    fn route_name(&self, rule: &Rule) -> String;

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

/// Returns the profile of the proxies that `config` is for. Version 1 names none, because all are Istio's.
pub fn of(_config: &Config) -> &'static dyn ProxyProfile {
    &istio::Istio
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
