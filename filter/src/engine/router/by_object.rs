//! Finds the candidates where Envoy proves which object a route was made of, but not which listener it is on.
//!
//! The host and the port narrow the listeners down. If those that are left have different policies, the request is
//! held to the strictest, or refused.

use postern_shared::config::ProxyProtocol;
use postern_shared::hostname;
use postern_shared::profile::RouteName;
use smallvec::SmallVec;

use super::matcher::Probe;
use super::tables::{Group, Place, Table, VirtualHost};
use super::{Finding, Router};
use crate::engine::context::RequestContext;

#[derive(Clone, Copy)]
struct Site<'e> {
    table: &'e Table,
    host: &'e VirtualHost,
    group: &'e Group,
}

type Sites<'e> = SmallVec<[Site<'e>; 4]>;

/// The route is on one of them for sure, so a test that none passes shows only that the config is behind.
fn narrow(sites: &mut Sites<'_>, test: impl Fn(&Site<'_>) -> bool) {
    if sites.iter().any(&test) {
        sites.retain(|site| test(site));
    }
}

impl Router {
    #[inline(never)]
    pub(super) fn in_virtual_service<'e>(
        &'e self,
        context: &RequestContext<'_>,
        places: &'e [Place],
        (name, route_name): (&str, &[u8]),
        probe: Probe<'_>,
    ) -> Finding<'e> {
        let site = |place: &'e Place| {
            Some(Site { table: self.tables.all.get(place.table)?, host: &place.host, group: &place.group })
        };
        let mut sites: Sites<'e> = places.iter().filter_map(site).collect();
        narrow(&mut sites, |site| hostname::covers(&site.host.pattern, name));
        let mut finding = self.among(context, sites, route_name, probe);
        if finding.candidates.count() == 0 {
            let mut entries = places.iter().flat_map(|place| &place.group.order);
            finding.is_guarded = entries.any(|(rule, _)| self.rules.checks_of(*rule).guards_access());
        }
        finding
    }

    #[inline(never)]
    pub(super) fn by_proven_name(
        &self,
        context: &RequestContext<'_>,
        proven: RouteName<'_>,
        name: &str,
        probe: Probe<'_>,
    ) -> Finding<'_> {
        let mut sites = Sites::new();
        for table in &self.tables.all {
            for host in table.hosts.covering(name) {
                let has_rule = |group: &&Group| !group.named(proven.rule.as_bytes(), &self.rules).is_empty();
                let groups = host.groups.iter().map(AsRef::as_ref).filter(has_rule);
                sites.extend(groups.map(|group| Site { table, host, group }));
            }
        }
        narrow(&mut sites, |site| proven.is_on(&site.host.pattern));
        let mut finding = self.among(context, sites, proven.rule.as_bytes(), probe);
        if finding.table.is_none() {
            let port = context.port().unwrap_or_default();
            finding.table = self.tables.all.iter().find(|table| self.profile.may_serve_on(table.port, port));
            finding.unverified_clients = true;
        }
        finding
    }

    fn among<'e>(
        &'e self,
        context: &RequestContext<'_>,
        mut sites: Sites<'e>,
        route_name: &[u8],
        probe: Probe<'_>,
    ) -> Finding<'e> {
        let first_port = sites.first().map(|site| site.table.port);
        // With the PROXY protocol, the port is whatever the sender says.
        if sites.iter().any(|site| Some(site.table.port) != first_port)
            && self.proxy_protocol == ProxyProtocol::Auto
            && !context.host.uses_proxy_protocol()
            && let Some(port) = context.port()
        {
            narrow(&mut sites, |site| self.profile.may_serve_on(site.table.port, port));
        }
        // The first candidate's virtual host is the one that counts from here on, and Envoy takes the narrowest.
        let specificity = |site: &Site<'_>| (!site.host.pattern.starts_with('*'), site.host.pattern.len());
        if let Some(narrowest) = (0..sites.len()).rev().max_by_key(|at| sites.get(*at).map(specificity)) {
            sites.swap(0, narrowest);
        }
        let mut finding = Finding { table: sites.first().map(|site| site.table), ..Finding::default() };
        for Site { table, host, group } in sites {
            finding.unverified_clients |= table.unverified_clients;
            finding.candidates.add_named(&self.rules, (host, group), route_name, probe);
        }
        finding
    }
}
