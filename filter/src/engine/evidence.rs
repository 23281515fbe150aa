//! What the proxy says of a request's route and connection, which is all that binds it beside its headers.

use std::cell::OnceCell;

use super::host::{EnvoyRoute, Fact, Host};

/// Each value is asked for at most once.
#[derive(Default)]
pub(super) struct Evidence {
    route: OnceCell<EnvoyRoute>,
    facts: [OnceCell<Option<Vec<u8>>>; Fact::ALL.len()],
}

impl Evidence {
    pub(super) fn set_route(&self, route: EnvoyRoute) {
        self.route.get_or_init(|| route);
    }

    pub(super) fn route(&self, host: &dyn Host) -> &EnvoyRoute {
        self.route.get_or_init(|| host.route())
    }

    pub(super) fn get(&self, fact: Fact, host: &dyn Host) -> Option<&[u8]> {
        self.cell(fact).get_or_init(|| host.fact(fact)).as_deref()
    }

    /// The facts that have been asked for so far, each with its value if it has one.
    pub(super) fn observations(&self) -> impl Iterator<Item = (Fact, Option<&[u8]>)> {
        Fact::ALL.into_iter().filter_map(|fact| Some((fact, self.cell(fact).get()?.as_deref())))
    }

    fn cell(&self, fact: Fact) -> &OnceCell<Option<Vec<u8>>> {
        let [route_metadata, port, server_name, cluster, filter_chain] = &self.facts;
        match fact {
            Fact::RouteMetadata => route_metadata,
            Fact::Port => port,
            Fact::ServerName => server_name,
            Fact::Cluster => cluster,
            Fact::FilterChain => filter_chain,
        }
    }
}
