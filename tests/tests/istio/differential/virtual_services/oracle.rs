//! What must happen to a request, given the route that Envoy says it picked. Each policy replaces those above it whole.

use std::collections::BTreeSet;

use postern_tests::Response;

use super::topology::{Route, Topology};
use crate::differential::oracle::covers;

/// The ways in which a request can end rightly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    NoRoute,
    ServedWithNoPolicy,
    ServedByItsPolicy,
    RefusedByItsPolicy,
    RefusedForATenant,
    /// Two servers have the route on its port and host, and give it different policies, so it got 503.
    ClosedBetweenServers,
    /// Its VirtualService has other routes for each of two Gateways on that port and host, so it got 503 or one of
    /// those routes' policies.
    HeldBetweenGateways,
    /// istiod went on sending a route of an earlier topology after it was deleted.
    DeletedRoute,
}

pub(super) struct Sent<'a> {
    /// Without a port.
    pub(super) host: &'a str,
    pub(super) is_tls: bool,
    pub(super) has_pass: bool,
}

impl Topology {
    /// An error says what is wrong.
    pub(super) fn judge(&self, sent: &Sent<'_>, response: &Response) -> Result<Ending, String> {
        let Some(label) = response.header("x-route") else {
            return if response.status == 404 {
                Ok(Ending::NoRoute)
            } else {
                Err("it had no route".to_owned())
            };
        };
        let Some(route) = self.routes.get(&label) else { return Ok(Ending::DeletedRoute) };
        if self.has_tenants && takes_anothers(route, sent) {
            let is_refused = response.status == 403 && response.reason().contains("another tenant");
            return is_refused
                .then_some(Ending::RefusedForATenant)
                .ok_or("it is another tenant's".to_owned());
        }
        let servers = self.servers.iter().filter(|server| {
            server.is_tls == sent.is_tls
                && covers(server.host, sent.host)
                && route.gateways.contains(&server.gateway)
                && ["*", route.root_namespace].contains(&server.namespace)
        });
        let gateways: BTreeSet<_> = servers.clone().map(|server| &server.gateway).collect();
        let possible: BTreeSet<_> =
            servers.map(|server| route.policies.iter().chain(&server.policies).next()).collect();
        let ending = |policy: &Option<&String>| {
            let is_served = || {
                let echo = response.echo();
                echo["backend"] == route.backend
                    && echo["headers"]["x-policy"].as_str() == policy.map(String::as_str)
            };
            match policy {
                Some(_) if !sent.has_pass => (response.status == 403).then_some(Ending::RefusedByItsPolicy),
                _ if response.status != 200 || !is_served() => None,
                Some(_) => Some(Ending::ServedByItsPolicy),
                None => Some(Ending::ServedWithNoPolicy),
            }
        };
        let is_closed = response.status == 503 && possible.iter().flatten().count() > 1;
        let closed = is_closed.then_some(Ending::ClosedBetweenServers);
        let is_no_laxer = response.status == 503 || possible.contains(&None);
        let is_held = is_no_laxer
            && gateways.len() > 1
            && self
                .routes
                .values()
                .any(|other| other.has_a_match_by_gateway && other.gateways == route.gateways);
        let held = is_held.then_some(Ending::HeldBetweenGateways);
        possible
            .iter()
            .find_map(ending)
            .or(closed)
            .or(held)
            .ok_or_else(|| format!("its policy is one of {possible:?}"))
    }
}

/// Both a delegate and its root need the backend's consent.
fn takes_anothers(route: &Route, sent: &Sent<'_>) -> bool {
    let owner = route.backend.split_once('/').unwrap().0;
    let takes_a_backend =
        owner != "green" && [route.namespace, route.root_namespace].iter().any(|user| *user != owner);
    takes_a_backend || (sent.host.ends_with(".red.example.com") && route.namespace != "red")
}
