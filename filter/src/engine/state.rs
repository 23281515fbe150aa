//! What a worker learns while it serves requests. Most of it outlives a revision of the config.

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::config::Config;

use super::auth::AuthCaches;
use super::buffers::Buffers;
use super::hub::HubClient;
use super::in_flight::InFlight;
use super::limit::{Counters, Slices, Stores};
use super::memo::Memo;
use super::pods::Pods;
use super::secrets::Secrets;
use super::turns::Turns;

pub(super) struct WorkerState {
    pub(super) auth_caches: AuthCaches,
    pub(super) memo: Memo,
    pub(super) pods: Rc<Pods>,
    pub(super) turns: Rc<Turns>,
    pub(super) buffers: Buffers,
    /// For each plan, this says whether its expressions have ever taken many steps. Its requests then take turns.
    pub(super) costly_plans: Vec<Cell<bool>>,
    /// The counts and the leases themselves are in the memory that all workers share.
    counters: Counters,
    pub(super) in_flight: Rc<InFlight>,
    pub(super) hub: Option<HubClient>,
    /// Absent unless the caller has promised to hand them back.
    pub(super) slices: Option<Slices>,
}

impl WorkerState {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            auth_caches: AuthCaches::new(Secrets::load(config)),
            memo: Memo::new(config),
            pods: Rc::new(Pods::load(config)),
            turns: Rc::default(),
            buffers: Buffers::default(),
            costly_plans: vec![Cell::new(false); config.plans.len()],
            counters: Counters::new(),
            in_flight: Rc::new(InFlight::new()),
            hub: HubClient::load(config),
            slices: None,
        }
    }

    /// Takes over from the previous revision. What a hub has said is kept only while the hub is the same.
    pub(super) fn inherit(&mut self, previous: &Self, is_same_gateway: bool) {
        let has_same_hub = self.hub_key() == previous.hub_key();
        let mut auth_caches = previous.auth_caches.clone();
        if !has_same_hub {
            auth_caches.answers = Default::default();
        }
        auth_caches.secrets = self.auth_caches.secrets.clone();
        self.auth_caches = auth_caches;
        if has_same_hub && self.pods.are_from_the_hub() && previous.pods.are_from_the_hub() {
            self.pods = previous.pods.clone();
        }
        self.turns = previous.turns.clone();
        self.buffers = previous.buffers.clone();
        if is_same_gateway {
            self.auth_caches.secrets.inherit(&previous.auth_caches.secrets);
            self.in_flight = previous.in_flight.clone();
        }
        if is_same_gateway && let (Some(hub), Some(previous)) = (&mut self.hub, &previous.hub) {
            hub.inherit_queues(previous);
        }
    }

    fn hub_key(&self) -> Option<&str> {
        self.hub.as_ref().map(|hub| hub.settings.public_key.as_str())
    }

    pub(super) fn limit_stores(&self) -> Stores<'_> {
        Stores { counters: &self.counters, in_flight: &self.in_flight, hub: self.hub.as_ref() }
    }
}
