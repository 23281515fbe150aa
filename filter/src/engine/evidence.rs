//! What the proxy says of a request's route and connection, which is all that binds it beside its headers.

use std::cell::OnceCell;

use smallvec::SmallVec;

use super::host::{EnvoyRoute, Host, Property};
use super::request::ShortText;

#[derive(Clone, Copy)]
pub(super) enum Fact {
    RouteMetadata,
    Port,
    ServerName,
    Cluster,
    FilterChain,
}

/// A fact, and its value if it has one.
type Observation = (Fact, Option<ShortText>);
pub(super) type Observations = SmallVec<[Observation; 3]>;

/// Each value is asked for at most once.
#[derive(Default)]
pub(super) struct Evidence {
    route: OnceCell<EnvoyRoute>,
    facts: [OnceCell<Option<Vec<u8>>>; Fact::ALL.len()],
}

impl Fact {
    const ALL: [Self; 5] =
        [Self::RouteMetadata, Self::Port, Self::ServerName, Self::Cluster, Self::FilterChain];

    fn ask(self, host: &dyn Host) -> Option<Vec<u8>> {
        self.property().map_or_else(|| host.route_metadata(), |property| host.property(property))
    }

    /// `None` for the route's metadata, whose property depends on the control plane.
    #[inline(always)]
    pub(super) fn property(self) -> Option<Property> {
        Some(match self {
            Self::RouteMetadata => return None,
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
    pub(super) fn observations(&self) -> Observations {
        Fact::ALL
            .into_iter()
            .filter_map(|fact| Some((fact, self.cell(fact).get()?.as_deref().map(ShortText::from))))
            .collect()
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
