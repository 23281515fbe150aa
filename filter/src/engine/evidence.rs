//! What the proxy says of a request's route and connection, which is all that binds it beside its headers.

use std::cell::OnceCell;

use super::host::{EnvoyRoute, Host, Property};

#[derive(Clone, Copy)]
pub(super) enum Fact {
    RouteMetadata,
    Port,
    ServerName,
    Cluster,
    FilterChain,
}

/// A fact, and its value if it has one.
pub(super) type Observation = (Fact, Option<Vec<u8>>);

/// Each value is asked for at most once.
#[derive(Default)]
pub(super) struct Evidence {
    route: OnceCell<EnvoyRoute>,
    facts: [OnceCell<Option<Vec<u8>>>; Fact::ALL.len()],
}

impl Fact {
    const ALL: [Self; 5] =
        [Self::RouteMetadata, Self::Port, Self::ServerName, Self::Cluster, Self::FilterChain];

    #[inline(always)]
    pub(super) fn ask(self, host: &dyn Host) -> Option<Vec<u8>> {
        host.property(match self {
            Self::RouteMetadata => return host.route_metadata(),
            Self::Port => Property::DestinationPort,
            Self::ServerName => Property::ServerName,
            Self::Cluster => Property::Cluster,
            Self::FilterChain => Property::FilterChain,
        })
    }
}

impl Evidence {
    pub(super) fn set_route(&self, route: EnvoyRoute) {
        self.route.get_or_init(|| route);
    }

    pub(super) fn route(&self, host: &dyn Host) -> &EnvoyRoute {
        self.route.get_or_init(|| host.route())
    }

    pub(super) fn get(&self, fact: Fact, host: &dyn Host) -> Option<&[u8]> {
        self.cell(fact).get_or_init(|| fact.ask(host)).as_deref()
    }

    /// The facts that have been asked for so far.
    pub(super) fn observations(&self) -> Vec<Observation> {
        Fact::ALL.into_iter().filter_map(|fact| Some((fact, self.cell(fact).get()?.clone()))).collect()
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
