//! The names that Envoy Gateway gives to what it sends Envoy.

use super::{Cluster, PropertyPaths, ProxyProfile, RouteName, RouteOrigin};
use crate::config::Rule;

/// A proxy that does not run as root listens this much higher than a listener's port below 1024.
const PORT_SHIFT: u16 = 10_000;

/// It sets none of these, so each is always absent.
static PATHS: PropertyPaths = PropertyPaths {
    route_metadata: "xds\0route_metadata\0filter_metadata\0postern",
    proxy_protocol: "xds\0node\0metadata\0postern",
    peer_principal: "xds\0node\0metadata\0postern",
    signs_of_control_plane: &[],
};

pub struct EnvoyGateway;

/// The whole name of the route for one of a rule's matches on a virtual host.
pub fn full_route_name(rule: &Rule, position: usize, host: &str) -> String {
    format!("{}/match/{position}/{}", EnvoyGateway.route_name(rule), host.replace('.', "_"))
}

impl ProxyProfile for EnvoyGateway {
    fn route_name(&self, rule: &Rule) -> String {
        format!("{}/{}/rule/{}", if rule.grpc { "grpcroute" } else { "httproute" }, rule.route, rule.index)
    }

    /// The form is `kind/namespace/name/rule/<i>/match/<j>/host`. A route for preflights has one more part before the host.
    fn read_route_name<'a>(&self, name: &'a str) -> Option<RouteName<'a>> {
        let (end_of_rule, _) = name.match_indices('/').nth(4)?;
        let (rule, rest) = name.split_at_checked(end_of_rule)?;
        Some(RouteName { rule, host: rest.strip_prefix("/match/")?.rsplit_once('/')?.1 })
    }

    fn may_serve_on(&self, stated: u16, actual: u16) -> bool {
        actual == stated || (stated < 1024 && actual == stated + PORT_SHIFT)
    }

    fn route_origin<'a>(&self, _metadata: &'a str) -> Option<RouteOrigin<'a>> {
        None
    }

    fn listener_names(&self, _id: &str) -> Vec<String> {
        Vec::new()
    }

    /// A cluster is named after its rule, and not after a backend.
    fn cluster<'a>(&self, _name: &'a str) -> Option<Cluster<'a>> {
        None
    }

    fn property_paths(&self) -> &'static PropertyPaths {
        &PATHS
    }

    fn extracts_stat_tag(&self, _before: &str, _after: &str, _is_last: bool) -> bool {
        false
    }
}
