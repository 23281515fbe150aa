//! Real engines and the hub's real bookkeeping, on a virtual clock and a network that misbehaves by seed.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use postern_filter::engine::{
    Call, Decision, Engine, MemoryHost, Outcome, PausedRequests, Permits, ReplyCharges, Request,
};
use postern_shared::hub::seats::{PARTS, Seats};
use postern_shared::hub::{LIVE_MS, QuotaBucket, Sync, SyncReply};
use serde_json::json;

const START_MS: u64 = 20_834 * DAY_MS - 14_000;
const DAY_MS: u64 = 86_400_000;
const LONGEST_RESPONSE_MS: u64 = 300;
const IDLE_TICK_MS: u64 = 100;

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) replicas: usize,
    pub(crate) workers: usize,
    pub(crate) limit: u64,
    pub(crate) window_ms: u64,
    pub(crate) kind: Kind,
    /// Each way.
    pub(crate) max_delay_ms: u64,
    /// The chance that a call is reset before the hub has it, and the same again after.
    pub(crate) loss: f64,
    /// The chance that the hub gets a call again, up to two seconds later.
    pub(crate) duplication: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Fixed,
    Sliding,
    Eventual,
    /// A day of the calendar, which ends ten seconds after the start.
    Daily,
    InFlight,
    /// It counts only the 401s, which one response in eight is.
    Failures,
}

/// A request that the backend has.
struct Served {
    replica: usize,
    worker: usize,
    status: u16,
    reply_charges: ReplyCharges,
    permits: Permits,
}

/// One thread of a proxy. An old config lives until the last of its requests has been answered.
struct Worker {
    /// The newest is last.
    configs: Vec<Config>,
}

struct Config {
    id: u64,
    engine: Engine,
    /// A request is its key, and when it came.
    paused: PausedRequests<(u32, u64)>,
}

struct Replica {
    host: MemoryHost,
    /// Replicas' clocks do not agree with the store's, or with each other's.
    skew_ms: u64,
    workers: Vec<Worker>,
}

#[derive(Clone, Copy)]
struct Sender {
    replica: usize,
    /// Differs after each restart.
    incarnation: u64,
    worker: usize,
    config: u64,
}

enum Event {
    AtHub(Vec<u8>, Option<(Sender, Call)>),
    AtWorker(Sender, Call, Option<Vec<u8>>),
}

#[derive(Default)]
pub(crate) struct StatsBuffer {
    pub(crate) sent: u64,
    /// The key of each admitted request, and when it was admitted.
    pub(crate) admitted: Vec<(u32, u64)>,
    pub(crate) limited: u64,
    pub(crate) closed: u64,
    pub(crate) waited: u64,
    pub(crate) longest_wait_ms: u64,
    pub(crate) calls: u64,
    pub(crate) asks: u64,
    /// Calls that failed on every try. The hub may have granted quota that no replica has heard of.
    pub(crate) abandoned_calls: u64,
    /// Calls that a new config sent again for an old one.
    pub(crate) handed_over: u64,
    /// The end of each window that the hub opened.
    pub(crate) windows: Vec<u64>,
    /// How many were admitted on each day, by their replicas' clocks.
    pub(crate) by_day: BTreeMap<u64, u64>,
    /// When each request that got 401 was admitted.
    pub(crate) failures: Vec<u64>,
    pub(crate) most_in_flight: usize,
}

pub(crate) struct World {
    setup: Setup,
    pub(crate) random: Rng,
    pub(crate) now_ms: u64,
    replicas: Vec<Replica>,
    events: BTreeMap<(u64, u64), Event>,
    events_made: u64,
    /// By the time of their responses.
    served: BTreeMap<(u64, u64), Served>,
    pub(crate) accounts: HashMap<String, QuotaBucket>,
    seats: [Seats; PARTS],
    reports: HashMap<String, u64>,
    /// The hub lets every call time out.
    pub(crate) is_hub_silent: bool,
    pub(crate) stats_buffer: StatsBuffer,
}

impl World {
    /// Every replica has reported once.
    pub(crate) fn new(setup: Setup) -> Self {
        let mut world = Self {
            setup,
            random: Rng::with_seed(setup.seed),
            now_ms: START_MS,
            replicas: Vec::new(),
            events: BTreeMap::new(),
            events_made: 0,
            served: BTreeMap::new(),
            accounts: HashMap::new(),
            seats: Default::default(),
            reports: HashMap::new(),
            is_hub_silent: false,
            stats_buffer: StatsBuffer::default(),
        };
        world.replicas = (0..setup.replicas).map(|_| world.new_replica()).collect();
        world.pass(4_000);
        world.stats_buffer = StatsBuffer::default();
        world
    }

    fn engine(&self) -> Engine {
        let Setup { limit: most, window_ms, kind, .. } = self.setup;
        let mut limit = json!({"name": "all", "rates": [{"limit": most, "windowMs": window_ms}], "counters": [{"cel": "request.query"}]});
        let fields = match kind {
            Kind::Fixed => json!({}),
            Kind::Sliding => json!({"sliding": true}),
            Kind::Eventual => json!({"eventual": true}),
            Kind::Daily => {
                json!({"rates": [], "variableRates": [{"limit": most, "window": {"calendar": "day"}}]})
            }
            Kind::InFlight => json!({"rates": [], "inFlight": most}),
            Kind::Failures => json!({"countsReplies": true, "when": [{"cel": "response.code == 401"}]}),
        };
        limit.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let config = json!({
            "version": 1, "gateway": "a/gw", "hub": {"cluster": "hub"}, "plan": 0, "policies": ["a/limit"],
            "plans": [{"enforce": {"limits": [[0, 0]]}}], "limits": [{"limits": [limit]}],
        });
        let mut engine = Engine::from_json(config.to_string().as_bytes()).unwrap();
        engine.use_slices();
        engine
    }

    fn new_replica(&mut self) -> Replica {
        let worker = |_| Worker {
            configs: vec![Config { id: 0, engine: self.engine(), paused: PausedRequests::default() }],
        };
        let workers = (0..self.setup.workers).map(worker).collect();
        let mut host = MemoryHost::new(80, 0);
        host.seed = self.random.u64(..);
        Replica {
            host,
            skew_ms: self.random.u64(..if self.setup.kind == Kind::Daily { 2_000 } else { 600_000 }),
            workers,
        }
    }

    /// Its leases and its waiting requests are lost.
    pub(crate) fn restart(&mut self, replica: usize) {
        self.replicas[replica] = self.new_replica();
        self.served.retain(|_, served| served.replica != replica);
    }

    /// Gives each of its workers a new config, as any tenant's edit does.
    pub(crate) fn reload(&mut self, replica: usize) {
        for worker in 0..self.setup.workers {
            let mut engine = self.engine();
            let configs = &mut self.replicas[replica].workers[worker].configs;
            let previous = configs.last().unwrap();
            engine.inherit_state(&previous.engine);
            configs.push(Config { id: previous.id + 1, engine, paused: previous.paused.successor() });
        }
    }

    pub(crate) fn send(&mut self, replica: usize, key: u32) {
        let Replica { host, skew_ms, workers } = &mut self.replicas[replica];
        host.now_ms = self.now_ms + *skew_ms;
        let worker = self.random.usize(..self.setup.workers);
        let Config { engine, paused, .. } = workers[worker].configs.last_mut().unwrap();
        self.stats_buffer.sent += 1;
        let (request, target) = ((key, self.now_ms), target(key));
        let mut decision = engine.decide(&Request::new(vec![(b":path", target.as_bytes())]), host);
        match decision.wait.take().filter(|wait| paused.has_room_for(wait)) {
            Some(wait) => {
                self.stats_buffer.waited += 1;
                paused.pause(request, wait, host.now_ms);
            }
            None => {
                let served = self.stats_buffer.count(decision, request, self.now_ms, host.now_ms);
                self.serve(replica, worker, served);
            }
        }
    }

    fn serve(
        &mut self,
        replica: usize,
        worker: usize,
        admitted: impl IntoIterator<Item = (ReplyCharges, Permits)>,
    ) {
        for (reply_charges, permits) in admitted {
            let status = if self.random.u8(..8) == 0 { 401 } else { 200 };
            self.stats_buffer.failures.extend((status == 401).then_some(self.now_ms));
            self.events_made += 1;
            let answered_ms = self.now_ms + self.random.u64(1..LONGEST_RESPONSE_MS);
            self.served.insert(
                (answered_ms, self.events_made),
                Served { replica, worker, status, reply_charges, permits },
            );
            self.stats_buffer.most_in_flight = self.stats_buffer.most_in_flight.max(self.served.len());
        }
    }

    fn answer(&mut self, Served { replica, worker, status, reply_charges, permits }: Served) {
        let Replica { host, skew_ms, workers } = &mut self.replicas[replica];
        host.now_ms = self.now_ms + *skew_ms;
        let engine = &workers[worker].configs.last().unwrap().engine;
        reply_charges.settle(engine, host, status);
        permits.release(engine, host);
    }

    pub(crate) fn pass(&mut self, milliseconds: u64) {
        for _ in 0..milliseconds {
            self.now_ms += 1;
            while let Some(due) = self.served.first_entry().filter(|due| due.key().0 <= self.now_ms) {
                let served = due.remove();
                self.answer(served);
            }
            while let Some(event) = self.events.first_entry().filter(|event| event.key().0 <= self.now_ms) {
                match event.remove() {
                    Event::AtHub(body, sender) => self.at_hub(&body, sender),
                    Event::AtWorker(sender, call, body) => self.at_worker(sender, call, body.as_deref()),
                }
            }
            for (replica, worker) in (0..self.setup.replicas)
                .flat_map(|replica| (0..self.setup.workers).map(move |worker| (replica, worker)))
                .collect::<Vec<_>>()
            {
                let Replica { host, skew_ms, workers } = &mut self.replicas[replica];
                host.now_ms = self.now_ms + *skew_ms;
                let configs = &mut workers[worker].configs;
                let newest = configs.last().unwrap().id;
                for ended in configs.extract_if(.., |config| config.id != newest && config.paused.is_empty())
                {
                    ended.engine.hand_back_slices(host);
                }
                for position in 0..configs.len() {
                    let Config { engine, paused, .. } =
                        &self.replicas[replica].workers[worker].configs[position];
                    if !paused.is_empty()
                        || engine.has_hub_work()
                        || (self.now_ms + replica as u64).is_multiple_of(IDLE_TICK_MS)
                    {
                        self.advance(replica, worker, position);
                    }
                }
            }
        }
    }

    fn advance(&mut self, replica: usize, worker: usize, position: usize) {
        let Replica { host, skew_ms, workers } = &mut self.replicas[replica];
        host.now_ms = self.now_ms + *skew_ms;
        let Config { id, engine, paused } = &mut workers[worker].configs[position];
        let sender = Sender { replica, incarnation: host.seed, worker, config: *id };
        let mut admitted = Vec::new();
        let calls = paused.poll(engine, host, |request, wait, may_wait| {
            let target = target(request.0);
            let decision =
                engine.decide_again(&Request::new(vec![(b":path", target.as_bytes())]), host, wait);
            if may_wait && decision.wait.is_some() {
                return decision.wait;
            }
            admitted.extend(self.stats_buffer.count(decision, *request, self.now_ms, host.now_ms));
            None
        });
        self.serve(replica, worker, admitted);
        for call in calls {
            self.post(sender, call);
        }
    }

    fn schedule(&mut self, longest_ms: u64, event: Event) {
        self.events_made += 1;
        self.events.insert((self.now_ms + self.random.u64(1..=longest_ms), self.events_made), event);
    }

    fn post(&mut self, sender: Sender, call: Call) {
        if self.random.f64() < self.setup.duplication {
            self.schedule(2_000, Event::AtHub(call.body.clone(), None));
        }
        if self.is_hub_silent {
            self.events_made += 1;
            self.events.insert(
                (self.now_ms + call.timeout_ms, self.events_made),
                Event::AtWorker(sender, call, None),
            );
        } else if self.random.f64() < self.setup.loss {
            self.schedule(self.setup.max_delay_ms, Event::AtWorker(sender, call, None));
        } else {
            self.schedule(self.setup.max_delay_ms, Event::AtHub(call.body.clone(), Some((sender, call))));
        }
    }

    fn at_hub(&mut self, body: &[u8], sender: Option<(Sender, Call)>) {
        let sync: Sync = serde_json::from_slice(body).unwrap();
        (self.stats_buffer.calls, self.stats_buffer.asks) =
            (self.stats_buffer.calls + 1, self.stats_buffer.asks + sync.asks.len() as u64);
        let mut reply = SyncReply::default();
        for ask in &sync.asks {
            let account = self.accounts.entry(ask.bucket.clone()).or_default();
            let before = account.ends_ms;
            reply.grants.push(account.settle_among(
                &mut self.seats[ask.part()],
                &sync.replica,
                sync.sequence,
                ask,
                self.now_ms,
            ));
            self.stats_buffer.windows.extend((account.ends_ms != before).then_some(account.ends_ms));
        }
        if let Some(poll) = &sync.seats {
            let parts = self.seats.iter_mut().enumerate();
            reply.seats = parts
                .map(|(part, seats)| Some(seats.poll(&sync.replica, sync.sequence, poll, part, self.now_ms)))
                .collect();
        }
        if sync.revision.is_some() {
            self.reports.insert(sync.replica, self.now_ms);
            reply.replicas =
                Some(self.reports.values().filter(|at_ms| self.now_ms - **at_ms < LIVE_MS).count() as u64);
        }
        if let Some((sender, call)) = sender {
            let body = (self.random.f64() >= self.setup.loss).then(|| serde_json::to_vec(&reply).unwrap());
            self.schedule(self.setup.max_delay_ms, Event::AtWorker(sender, call, body));
        }
    }

    fn at_worker(&mut self, sender: Sender, call: Call, body: Option<&[u8]>) {
        let Replica { host, skew_ms, workers } = &mut self.replicas[sender.replica];
        host.now_ms = self.now_ms + *skew_ms;
        if host.seed != sender.incarnation {
            return;
        }
        let configs = &workers[sender.worker].configs;
        let Some(position) = configs.iter().position(|config| config.id == sender.config) else {
            // The reply is lost with its config.
            if call.is_worth_handing_over() {
                self.stats_buffer.handed_over += 1;
                let config = configs.last().unwrap().id;
                self.post(Sender { config, ..sender }, call);
            }
            return;
        };
        match configs[position].engine.hub_replied(host, call, body) {
            Some(again) => self.post(sender, again),
            None => {
                self.stats_buffer.abandoned_calls += u64::from(body.is_none());
                self.advance(sender.replica, sender.worker, position);
            }
        }
    }

    pub(crate) fn is_any_replica_cut_off(&self) -> bool {
        self.replicas.iter().any(|replica| replica.workers[0].configs[0].engine.is_hub_down(&replica.host))
    }

    /// What the hub has handed out in windows that are still open.
    pub(crate) fn leased(&self) -> u64 {
        self.accounts
            .values()
            .filter(|account| account.ends_ms > self.now_ms)
            .map(|account| account.leased)
            .sum()
    }
}

fn target(key: u32) -> String {
    format!("/?{key}")
}

impl StatsBuffer {
    /// Returns what must be settled when the request is answered, if there is any.
    fn count(
        &mut self,
        decision: Decision<'_>,
        (key, came_ms): (u32, u64),
        now_ms: u64,
        local_ms: u64,
    ) -> Option<(ReplyCharges, Permits)> {
        match decision.outcome() {
            Outcome::Allowed => {
                self.admitted.push((key, now_ms));
                *self.by_day.entry(local_ms / DAY_MS).or_default() += 1;
            }
            Outcome::Limited => self.limited += 1,
            _ => self.closed += 1,
        }
        self.longest_wait_ms = self.longest_wait_ms.max(now_ms - came_ms);
        Some((decision.reply_charges, decision.permits))
            .filter(|(charges, permits)| !charges.is_empty() || !permits.is_empty())
    }
}
