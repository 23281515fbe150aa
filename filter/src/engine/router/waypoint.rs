//! Binds a request on a waypoint. Envoy chooses a filter chain by the address that was dialled, and the chain's name
//! proves the Service. `Host` shows nothing, since the caller chooses it.

use postern_shared::config::UnknownRoutes;

use super::candidates::Candidates;
use super::matcher::Probe;
use super::tables::Table;
use super::{Binding, Bound, Router};
use crate::engine::context::RequestContext;
use crate::engine::host::EnvoyRoute;
use crate::engine::host::Fact;
use crate::engine::verdict::{Outcome, Refusal, UNKNOWN_ROUTE};

fn closed(reason: &'static str) -> Refusal<'static> {
    Refusal::new(Outcome::Closed, reason)
}

impl Router {
    #[inline(never)]
    pub(super) fn bind_on_waypoint(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        probe: Probe<'_>,
    ) -> Result<Bound<'_>, Refusal<'_>> {
        let chain = context.fact(Fact::FilterChain).and_then(|chain| str::from_utf8(chain).ok());
        let chain = chain.filter(|chain| !chain.is_empty());
        let service =
            self.profile.cluster(chain.ok_or(closed("the proxy does not say which Service was called"))?);
        let Some((service, mut tables)) = service.and_then(|it| Some((it, self.tables.of_service(it.host)?)))
        else {
            // A pod was called by its address, or the config has nothing on this Service.
            if self.unknown_routes == UnknownRoutes::Deny {
                return Err(closed(UNKNOWN_ROUTE));
            }
            return Ok(Bound::Route(Binding { plan: self.gateway_plan, ..Binding::default() }));
        };
        let table = tables.find(|table| table.port == service.port).ok_or(closed(UNKNOWN_ROUTE))?;
        let route_name = match context.route() {
            EnvoyRoute::Missing => return self.bind_unrouted([table].into_iter(), name, probe),
            EnvoyRoute::Named(route_name) => route_name.as_slice(),
            EnvoyRoute::Unnamed => &[],
        };
        let mut candidates = Candidates::default();
        for host in table.hosts.covering(name) {
            for group in &host.groups {
                candidates.add_named(&self.rules, (host, group), route_name, probe);
            }
        }
        if self.cluster_matters(&candidates) {
            candidates.narrow_by_cluster(&self.rules, self.profile, context.cluster());
        }
        let mut binding = Binding::default();
        if !binding.take(candidates) {
            binding = self.bind_to_service(context, table, name)?;
        }
        self.allow_for_other_filters(&mut binding, name, probe)?;
        Ok(Bound::Route(binding))
    }

    /// A route that the config lacks, such as a VirtualService's, gets the Service's policies, unless a rule has more.
    fn bind_to_service<'e>(
        &'e self,
        context: &RequestContext<'_>,
        table: &'e Table,
        name: &str,
    ) -> Result<Binding<'e>, Refusal<'e>> {
        let rule = table.service_rule.ok_or(closed(UNKNOWN_ROUTE))?;
        let (own, host) = (self.rules.checks_of(rule), table.hosts.find(name).map(AsRef::as_ref));
        let mut entries = host.iter().flat_map(|host| &host.groups).flat_map(|group| &group.order);
        let refuses = match self.unknown_routes {
            UnknownRoutes::Deny => true,
            UnknownRoutes::Inherit => false,
            UnknownRoutes::Auto => {
                entries.any(|(other, _)| !own.includes_guards_of(self.rules.checks_of(*other)))
            }
        };
        if refuses {
            return Err(closed(UNKNOWN_ROUTE));
        }
        Ok(Binding {
            rule: Some(rule),
            plan: self.rule(rule).and_then(|rule| rule.plan),
            unknown_metadata: context.route_metadata().map(str::to_owned),
            host,
            ..Binding::default()
        })
    }
}
