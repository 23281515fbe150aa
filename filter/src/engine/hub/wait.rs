//! What a paused request is waiting for.

use std::collections::HashSet;
use std::net::IpAddr;

use postern_shared::config::Index;

use super::{Standing, checks};
use crate::engine::exchange::{Exchange, Recollection};
use crate::engine::limit::Bucket;
use crate::engine::outside::Question;
use crate::engine::shards::Id;
use crate::engine::{Engine, Host};

/// Longer than a call may take, and than the call before it.
const PATIENCE_MS: u64 = 2_500;
/// What keeping track of one paused request takes.
const BASE_BYTES: usize = 1024;
/// Clients are spread over this many queues by their addresses, so that few wait behind one that floods.
const CLIENT_QUEUES: u64 = 16;

/// What a request is waiting for.
#[derive(Clone, Debug)]
pub struct Wait {
    pub(super) awaited: Awaited,
    pub(in crate::engine) recollection: Recollection,
    /// The tag of the route's tenant.
    pub(super) owner: u64,
    /// The memory that the request holds while it waits, here and in the proxy.
    pub(super) bytes: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Awaited {
    Leases(Vec<Want>),
    /// A key set that lacks a token's key.
    Keys(Index),
    /// An address that the table of pods lacks.
    Pod(IpAddr),
    Answer(Question),
    /// Its tenant's turn at costly work, in one of the clients' queues.
    Turn(u64),
}

#[derive(Clone, Debug)]
pub(in crate::engine) struct Want {
    pub(in crate::engine) bucket: Bucket,
    pub(in crate::engine) label: String,
}

/// Waits of one kind end in about the order in which they began, so they can share a queue.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Leases,
    Keys(Index),
    Pod,
    Check(String),
    Turn(u64),
}

/// What one round has found to be still awaited, and need not look up for each request again.
#[derive(Default)]
pub(super) struct Outstanding {
    /// Buckets, each with a cost that its lease does not cover.
    leases: HashSet<(Id, u64)>,
    turns: Vec<u64>,
}

impl Wait {
    fn new(awaited: Awaited) -> Self {
        Self { awaited, recollection: Recollection::default(), owner: 0, bytes: 0 }
    }

    pub(in crate::engine) fn answer(question: Question) -> Self {
        Self::new(Awaited::Answer(question))
    }

    pub(in crate::engine) fn leases(wants: Vec<Want>) -> Self {
        Self::new(Awaited::Leases(wants))
    }

    pub(in crate::engine) fn keys(set: Index) -> Self {
        Self::new(Awaited::Keys(set))
    }

    pub(in crate::engine) fn pod(address: IpAddr) -> Self {
        Self::new(Awaited::Pod(address))
    }

    pub(in crate::engine) fn turn(client: Option<IpAddr>) -> Self {
        // Whoever has one IPv6 address has its whole /64.
        let network = match client {
            Some(IpAddr::V4(address)) => address.to_bits().into(),
            Some(IpAddr::V6(address)) => (address.to_bits() >> 64) as u64,
            None => 0,
        };
        Self::new(Awaited::Turn(network % CLIENT_QUEUES))
    }

    /// Adds what the request takes with it.
    pub(in crate::engine) fn of(self, exchange: &Exchange<'_>, recollection: Recollection) -> Self {
        let awaited_bytes = match &self.awaited {
            Awaited::Leases(wants) => wants.iter().map(|want| size_of::<Want>() + want.label.len()).sum(),
            Awaited::Answer(question) => question.bytes,
            Awaited::Keys(_) | Awaited::Pod(_) | Awaited::Turn(_) => 0,
        };
        let bytes = BASE_BYTES + exchange.request.bytes() + awaited_bytes + recollection.bytes();
        Self { recollection, owner: exchange.owner(), bytes, ..self }
    }

    /// Whether waiting could change the verdict.
    pub(in crate::engine) fn can_end(&self, engine: &Engine, host: &dyn Host) -> bool {
        match self.awaited {
            Awaited::Turn(_) => true,
            Awaited::Keys(_) => engine.hub.is_some() && !engine.is_hub_down(host),
            Awaited::Leases(_) | Awaited::Pod(_) | Awaited::Answer(_) => engine.hub.is_some(),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match &self.awaited {
            Awaited::Leases(_) => Kind::Leases,
            Awaited::Keys(set) => Kind::Keys(*set),
            Awaited::Pod(_) => Kind::Pod,
            Awaited::Answer(question) => Kind::Check(question.check.id.clone()),
            Awaited::Turn(queue) => Kind::Turn(*queue),
        }
    }

    pub(super) fn timeout_ms(&self) -> u64 {
        match &self.awaited {
            Awaited::Answer(question) => PATIENCE_MS + question.check.timeout_ms + checks::SLACK_MS,
            _ => PATIENCE_MS,
        }
    }

    pub(super) fn goes_on(
        &self,
        engine: &Engine,
        host: &dyn Host,
        now_ms: u64,
        outstanding: &mut Outstanding,
    ) -> bool {
        match &self.awaited {
            Awaited::Keys(set) => engine.auth.may_refetch(*set, now_ms).is_some(),
            Awaited::Answer(question) => engine.auth.outside().answer(question, now_ms).is_none(),
            Awaited::Pod(address) => engine.pods.is_worth_asking_about(*address, now_ms),
            Awaited::Leases(wants) => wants.iter().any(|Want { bucket, .. }| {
                let is_unleased = || {
                    let standing = engine.hub.as_ref().map(|hub| hub.standing(host, bucket, now_ms));
                    matches!(standing, Some(Standing::Unknown))
                };
                let key = (bucket.id, bucket.cost);
                outstanding.leases.contains(&key) || (is_unleased() && outstanding.leases.insert(key))
            }),
            Awaited::Turn(_) if outstanding.turns.contains(&self.owner) => true,
            Awaited::Turn(_) => {
                let has_turn =
                    host.now_us().is_none_or(|now_us| engine.turns.admits(self.owner, true, now_us));
                if !has_turn {
                    outstanding.turns.push(self.owner);
                }
                !has_turn
            }
        }
    }
}
