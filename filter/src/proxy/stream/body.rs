//! A stream whose verdict waits for its body. Neither that body nor any reply gets past until there is one.

use std::collections::BTreeMap;
use std::rc::Rc;

use proxy_wasm::hostcalls;

use super::{Enforcing, Progress, StreamState, closed, response};
use crate::engine::{BodyReader, Host, Request, UsageTracker, Wait};
use crate::proxy::abi::{self, BodyStatus};
use crate::proxy::envoy::Envoy;
use crate::proxy::header_map;
use crate::proxy::report;
use crate::proxy::request_body::Stage;

/// Envoy carries out each answer of one callback a level deeper in its stack.
const MAX_STREAMS_PER_TICK: usize = 32;
const SWEEP_PERIOD_MS: u64 = 100;
const DIRECT_RESPONSE: &str = "the gateway answered before the body could be judged";

/// The streams of one config that its ticks must see to.
#[derive(Default)]
pub(in crate::proxy) struct HeldStreams {
    /// Their bodies may take too long.
    reading: BTreeMap<u32, Rc<StreamState>>,
    /// They have passed, and their replies are still held. A reply that ended in a request's callback would end the
    /// stream under Envoy's feet.
    with_replies: BTreeMap<u32, Rc<StreamState>>,
    swept_ms: u64,
}

impl HeldStreams {
    pub(in crate::proxy) fn watch(&mut self, state: &Rc<StreamState>) {
        self.reading.insert(state.id, state.clone());
    }

    pub(in crate::proxy) fn forget(&mut self, id: u32) {
        self.reading.remove(&id);
        self.with_replies.remove(&id);
    }

    pub(in crate::proxy) fn has_replies(&self) -> bool {
        !self.with_replies.is_empty()
    }

    /// Refuses the requests whose bodies are late, and lets go of the replies of those that have passed.
    pub(in crate::proxy) fn tick(config: Enforcing<'_>, now_ms: u64) {
        let due = config.held.borrow_mut().take_due(now_ms);
        for state in due.iter().filter(|state| hostcalls::set_effective_context(state.id).is_ok()) {
            let reader = state.body.borrow_mut().as_mut().and_then(|body| body.reader.take());
            if let Some(reader) = reader {
                state.judge_body(config, reader);
            } else if let Some(end_of_stream) = state.early_reply.take() {
                state.read_response_head(config, end_of_stream);
                abi::resume_response();
            }
        }
    }

    fn take_due(&mut self, now_ms: u64) -> Vec<Rc<StreamState>> {
        let is_sweep_due = now_ms.abs_diff(self.swept_ms) >= SWEEP_PERIOD_MS;
        self.swept_ms = if is_sweep_due { now_ms } else { self.swept_ms };
        let is_late = |_: &u32, state: &mut Rc<StreamState>| {
            let mut body = state.body.borrow_mut();
            body.as_mut().and_then(|body| body.reader.as_mut()).is_some_and(|reader| reader.expire(now_ms))
        };
        let late = is_sweep_due.then(|| self.reading.extract_if(.., is_late)).into_iter().flatten();
        let due = self.with_replies.extract_if(.., |_, _| true).chain(late);
        due.map(|(_, state)| state).take(MAX_STREAMS_PER_TICK).collect()
    }
}

impl StreamState {
    fn stage(&self) -> Stage {
        self.body.borrow().as_ref().map_or(Stage::Passed, |body| body.stage)
    }

    pub(in crate::proxy) fn read_request_body(
        self: &Rc<Self>,
        config: Enforcing<'_>,
        size: usize,
        is_last: bool,
    ) -> BodyStatus {
        let finished = self.body.borrow_mut().as_mut().and_then(|body| body.read(size, is_last));
        match (finished, self.stage()) {
            (Some(reader), _) => self.judge_body(config, reader),
            (None, Stage::Reading | Stage::Dropped) => BodyStatus::StopWithoutBuffer,
            (None, Stage::Waiting) => BodyStatus::StopAndWatermark,
            (None, Stage::Passed) => BodyStatus::Continue,
        }
    }

    /// Says whether they may go on.
    pub(in crate::proxy) fn read_request_trailers(self: &Rc<Self>, config: Enforcing<'_>) -> bool {
        let reader = self.body.borrow_mut().as_mut().and_then(|body| body.reader.take());
        let Some(mut reader) = reader else { return self.stage() == Stage::Passed };
        reader.read_trailers();
        self.judge_body(config, reader) == BodyStatus::Continue
    }

    fn judge_body(self: &Rc<Self>, config: Enforcing<'_>, reader: Box<BodyReader>) -> BodyStatus {
        if !reader.holds_body() {
            self.finish_dry_run(config, *reader);
            return BodyStatus::Continue;
        }
        config.held.borrow_mut().forget(self.id);
        let holds_headers = reader.early_edits().is_none();
        let may_wait = |wait: &Wait| config.paused.borrow().has_room_for(wait);
        match self
            .decide(config, &may_wait, |request| config.engine.decide_with_body(request, &Envoy, *reader))
        {
            Progress::Passes => {
                self.release_body(config);
                BodyStatus::Continue
            }
            Progress::Waits(wait) => {
                let is_safe = holds_headers || wait.is_admitted();
                config.pause(self, wait);
                // After this callback Envoy takes a body only into a buffer that it answers with 413 when it is full.
                // So the body goes there now, if the backend cannot get it early or only a limit can still refuse it.
                if is_safe {
                    self.hand_over_body(Stage::Waiting);
                    return BodyStatus::StopAndWatermark;
                }
                if let Some(body) = &mut *self.body.borrow_mut() {
                    body.stage = Stage::Waiting;
                }
                BodyStatus::StopAndBuffer
            }
            Progress::Refused | Progress::ReadsBody { .. } => BodyStatus::StopWithoutBuffer,
        }
    }

    fn finish_dry_run(&self, config: Enforcing<'_>, reader: BodyReader) {
        let serialized = self.headers_as_sent();
        let mut room = header_map::Room::new();
        let Some(headers) = header_map::parse(&serialized, &mut room) else { return };
        let mut decision = config.engine.decide_with_body(&Request::borrowing(headers), &Envoy, reader);
        report::side_effects(&decision);
        config.engine.count_tokens(&mut decision, &Envoy);
        self.reply_charges.borrow_mut().append(&mut decision.reply_charges);
        self.permits.borrow_mut().append(&mut decision.permits);
        self.meter.replace(UsageTracker::join(self.meter.take(), decision.meter));
    }

    /// If Envoy's buffer overflows it replies at once, and calls the filter again. So nothing is borrowed by then.
    fn hand_over_body(&self, stage: Stage) {
        let held = self.body.borrow_mut().as_mut().map(|body| {
            body.stage = stage;
            std::mem::take(&mut body.held)
        });
        for chunk in held.into_iter().flatten() {
            abi::append_to_request_body(&chunk);
        }
    }

    /// Call this when the request has passed.
    pub(super) fn release_body(self: &Rc<Self>, config: Enforcing<'_>) {
        self.hand_over_body(Stage::Passed);
        if self.early_reply.get().is_some() {
            config.held.borrow_mut().with_replies.insert(self.id, self.clone());
        }
    }

    /// Says whether the response, whose headers Envoy has, must not go on now.
    pub(in crate::proxy) fn holds_response(&self, config: Enforcing<'_>, end_of_stream: bool) -> bool {
        if matches!(self.stage(), Stage::Passed | Stage::Dropped) {
            return false;
        }
        if abi::property("response\0code_details").is_some_and(|details| details == b"via_upstream") {
            self.early_reply.set(Some(end_of_stream));
            if let Some(reader) = self.body.borrow_mut().as_mut().and_then(|body| body.reader.as_mut()) {
                reader.note_reply(response::status().unwrap_or(0), Envoy.now_ms());
            }
            return true;
        }
        // The reply is Envoy's own, which ends the request. An error or a redirect gives nothing away.
        let is_success = response::status().is_none_or(|status| status < 300);
        self.cancel_wait(config);
        if is_success {
            self.apply(Some(config.active()), closed(DIRECT_RESPONSE), false);
        }
        self.drop_body();
        is_success
    }

    pub(super) fn drop_body(&self) {
        if let Some(body) = &mut *self.body.borrow_mut() {
            body.drop_rest();
        }
    }

    /// For a request that will have no verdict.
    pub(in crate::proxy) fn cancel_wait(&self, config: Enforcing<'_>) {
        config.held.borrow_mut().forget(self.id);
        if let (Some(ticket), Ok(mut paused)) = (self.ticket.take(), config.paused.try_borrow_mut()) {
            paused.cancel(ticket);
        }
    }
}
