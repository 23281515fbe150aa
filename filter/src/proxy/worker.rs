//! Makes the engine's calls to the hub, and wakes the requests that wait for them.
//!
//! Calls start from the root context, on a tick: the SDK would drop the reply to a stream's call if its
//! client left.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use postern_shared::hub::PUBLIC_KEY_HEADER;
use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, LogLevel, MapType};

use super::envoy::Envoy;
use super::report::{self, ActiveConfig};
use super::stats;
use super::stats_buffer::StatsBuffer;
use super::stream::{Enforcing, HeldStreams, StreamState};
use crate::engine::{Call, Engine, PausedRequests};

const BUSY_TICK: Duration = Duration::from_millis(1);
const IDLE_TICK: Duration = Duration::from_millis(100);

thread_local! {
    /// The configs that live on this thread, oldest first.
    static WORKERS: RefCell<Vec<Weak<Worker>>> = const { RefCell::new(Vec::new()) };
}

/// The newest config of the same Gateway.
fn latest_beside(engine: &Engine) -> Option<Rc<Worker>> {
    WORKERS.with_borrow(|workers| {
        workers.iter().rev().filter_map(Weak::upgrade).find(|other| other.engine.is_for_same_gateway(engine))
    })
}

/// One config on one thread.
pub(super) struct Worker {
    pub(super) engine: Engine,
    root_id: u32,
    authorization: String,
    pub(super) paused: RefCell<PausedRequests<Rc<StreamState>>>,
    pub(super) held: RefCell<HeldStreams>,
    pub(super) stats_buffer: RefCell<StatsBuffer>,
    under_way: RefCell<HashMap<u32, Call>>,
    /// Calls whose config went before their replies came.
    inherited: RefCell<Vec<Call>>,
    is_busy: Cell<Option<bool>>,
    was_down: Cell<bool>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.engine.hand_back_slices(&Envoy);
        self.stats_buffer.get_mut().send(&self.engine, u64::MAX);
        if let Some(successor) = latest_beside(&self.engine) {
            let calls = self.under_way.take().into_values().chain(self.inherited.take());
            successor.inherited.borrow_mut().extend(calls.filter(Call::is_worth_handing_over));
        }
    }
}

impl Worker {
    pub(super) fn start(mut engine: Engine, root_id: u32, environment_token: Option<String>) -> Rc<Self> {
        let token = environment_token.or_else(|| engine.hub()?.token.clone()).unwrap_or_default();
        engine.use_slices();
        let mut paused = PausedRequests::default();
        if let Some(previous) = latest_beside(&engine) {
            engine.inherit_state(&previous.engine);
            paused = previous.paused.borrow().successor();
        }
        let worker = Rc::new(Self {
            engine,
            root_id,
            authorization: format!("Bearer {}", token.trim()),
            paused: RefCell::new(paused),
            held: RefCell::default(),
            stats_buffer: RefCell::default(),
            under_way: RefCell::default(),
            inherited: RefCell::default(),
            is_busy: Cell::new(None),
            was_down: Cell::new(false),
        });
        WORKERS.with_borrow_mut(|workers| {
            workers.retain(|other| other.strong_count() > 0);
            workers.push(Rc::downgrade(&worker));
        });
        worker
    }

    pub(super) fn active(&self) -> ActiveConfig<'_> {
        self.enforcing().active()
    }

    /// Ticks fast only while there is something to do. Setting the period restarts the timer.
    pub(super) fn update_tick_period(&self) {
        // The paused requests are borrowed while one is refused, whose stream can end there and then.
        let is_busy = !self.paused.try_borrow().is_ok_and(|paused| paused.is_empty())
            || self.engine.has_hub_work()
            || self.held.borrow().has_replies();
        if self.is_busy.replace(Some(is_busy)) != Some(is_busy) {
            hostcalls::set_tick_period(if is_busy { BUSY_TICK } else { IDLE_TICK }).ok();
        }
    }

    pub(super) fn enforcing(&self) -> Enforcing<'_> {
        Enforcing {
            engine: &self.engine,
            stats_buffer: &self.stats_buffer,
            paused: &self.paused,
            held: &self.held,
        }
    }

    pub(super) fn poll(&self) {
        let calls = self.paused.borrow_mut().poll(&self.engine, &Envoy, |stream, wait, may_wait| {
            stream.resume(self.enforcing(), wait, may_wait)
        });
        hostcalls::set_effective_context(self.root_id).ok();
        for call in self.inherited.take().into_iter().chain(calls) {
            self.send(call);
        }
        if self.engine.take_checks_were_delayed() {
            report::checks_delayed();
        }
        self.update_tick_period();
    }

    fn send(&self, call: Call) {
        let Some(hub) = self.engine.hub() else { return };
        let headers = vec![
            (":method", "POST"),
            (":path", call.path),
            (":authority", &hub.authority),
            ("authorization", &self.authorization),
            (PUBLIC_KEY_HEADER, &hub.public_key),
            ("content-type", "application/json"),
        ];
        match hostcalls::dispatch_http_call(
            &hub.cluster,
            headers,
            Some(&call.body),
            Vec::new(),
            Duration::from_millis(call.timeout_ms),
        ) {
            Ok(token) => drop(self.under_way.borrow_mut().insert(token, call)),
            Err(_) => self.finish(call, None, "Envoy has no cluster for it, or no healthy host"),
        }
    }

    pub(super) fn receive(&self, token: u32, header_count: usize, body_size: usize) {
        let Some(call) = self.under_way.borrow_mut().remove(&token) else { return };
        // After a reset there are no headers to ask for.
        let status = (header_count > 0)
            .then(|| hostcalls::get_map_value_bytes(MapType::HttpCallResponseHeaders, ":status"));
        let status = status.and_then(Result::ok).flatten().unwrap_or_default();
        let has_body = status == b"200" && (1..=call.max_reply_bytes()).contains(&body_size);
        let body = has_body
            .then(|| hostcalls::get_buffer(BufferType::HttpCallResponseBody, 0, body_size).ok().flatten())
            .flatten();
        self.finish(
            call,
            body.as_deref(),
            &format!("its status was {:.3}", String::from_utf8_lossy(&status)),
        );
        self.poll();
    }

    fn finish(&self, call: Call, body: Option<&[u8]>, failure: &str) {
        stats::add(if body.is_some() { "hub.calls.answered" } else { "hub.calls.failed" }, 1);
        if let Some(again) = self.engine.hub_replied(&Envoy, call, body) {
            return self.send(again);
        }
        let is_down = self.engine.is_hub_down(&Envoy);
        stats::set("hub.down", is_down.into());
        if is_down && !self.was_down.get() {
            report::log(
                LogLevel::Warn,
                &format!(
                    "postern: the hub gave no usable answer ({failure}); each replica enforces its share"
                ),
            );
        }
        self.was_down.set(is_down);
    }
}
