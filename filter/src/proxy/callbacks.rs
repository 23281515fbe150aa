//! Envoy's callbacks for requests. `controller/build.rs` exports these in the place of the SDK's.
//!
//! The SDK allocates a context for each request, and looks it up in several tables on each callback. Here an ordinary
//! request has no state but its quota. Root contexts are still the SDK's.
#![allow(unsafe_code, reason = "exports")]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use proxy_wasm::types::Action;

use super::envoy::Envoy;
use super::roots::{self, Mode};
use super::stream::{Progress, StreamState, closed};
use super::vm_local::VmLocal;
use super::worker::Worker;
use super::{abi, quotas, stats};
use crate::engine::{Host, Miss, Pass, Quota, Request, Wait};

/// The most of a reply that is in the module's memory at a time.
const PIECE_BYTES: usize = 64 * 1024;
const NO_PARENT: u32 = 0;

unsafe extern "C" {
    safe fn proxy_on_context_create(context: u32, parent: u32);
    safe fn proxy_on_delete(context: u32);
}

/// A stream that has been paused, or that awaits its response.
#[derive(Clone)]
struct Stream {
    worker: Rc<Worker>,
    state: Rc<StreamState>,
}

/// The last stream to be made, and its root. Envoy makes one just before it passes on the request's headers.
static NEWEST: VmLocal<Cell<(u32, u32)>> = VmLocal(Cell::new((0, 0)));
/// Callbacks can nest, so this is never borrowed during a host call.
static STREAMS: VmLocal<RefCell<BTreeMap<u32, Stream>>> = VmLocal(RefCell::new(BTreeMap::new()));

#[inline(always)]
fn stream(id: u32) -> Option<Stream> {
    if STREAMS.borrow().is_empty() { None } else { find_stream(id) }
}

#[inline(never)]
fn find_stream(id: u32) -> Option<Stream> {
    STREAMS.borrow().get(&id).cloned()
}

#[unsafe(no_mangle)]
extern "C" fn postern_on_context_create(id: u32, parent: u32) {
    if parent == NO_PARENT {
        proxy_on_context_create(id, parent);
    } else {
        NEWEST.set((id, parent));
    }
}

#[unsafe(no_mangle)]
extern "C" fn postern_on_request_headers(id: u32, _count: usize, _end_of_stream: bool) -> Action {
    let (newest, root) = NEWEST.get();
    let worker = match roots::mode(root).filter(|_| newest == id).unwrap_or_default() {
        Mode::Open => return Action::Continue,
        Mode::Unconfigured => return close(id, None, "the Postern filter has no configuration yet"),
        Mode::Enforcing(worker) => worker,
    };
    let serialized = abi::request_headers();
    let mut headers = abi::Headers::new();
    if abi::parse_headers(&serialized, &mut headers).is_none() {
        return close(id, Some(&worker), "the request's headers could not be read");
    }
    let request = Request::borrowing(&headers);
    match worker.engine.shortcut(&request, &Envoy) {
        Ok(pass) => let_pass(id, &worker, &pass),
        Err(miss) => decide(id, worker, &request, miss),
    }
}

#[inline(always)]
fn let_pass(id: u32, worker: &Worker, pass: &Pass) -> Action {
    if !abi::edit_request_headers(pass.edits()) {
        return close(id, Some(worker), "the policy's headers could not be set");
    }
    worker.stats_buffer.borrow_mut().add(Some(pass.rule), pass.plan);
    if pass.evictions > 0 {
        stats::add("counters.evicted", pass.evictions);
    }
    if let Some(quota) = pass.quota {
        quotas::keep(id, quota);
    }
    // A lease may be due for renewal.
    if pass.has_used_a_store {
        worker.update_tick_period();
    }
    Action::Continue
}

#[cold]
#[inline(never)]
fn close(id: u32, worker: Option<&Worker>, reason: &'static str) -> Action {
    StreamState::new(id).apply(worker.map(Worker::active), closed(reason), false);
    Action::Pause
}

#[inline(never)]
fn decide(id: u32, worker: Rc<Worker>, request: &Request<'_>, miss: Miss) -> Action {
    let decision = worker.engine.decide_in_full(request, &Envoy, miss);
    let may_wait = |wait: &Wait| worker.paused.borrow().has_room_for(wait);
    let state = StreamState::new(id);
    let progress = state.carry_out(worker.active(), request, decision, &may_wait);
    let action = if matches!(progress, Progress::Passes) { Action::Continue } else { Action::Pause };
    if let Progress::Waits(wait) = progress {
        worker.stats_buffer.borrow_mut().add_paused();
        let state = keep(id, &worker, state);
        let ticket = worker.paused.borrow_mut().pause(state.clone(), wait, Envoy.now_ms());
        state.ticket.set(Some(ticket));
    } else if state.awaits_response() {
        keep(id, &worker, state);
    } else if let Some(quota) = state.quota.get() {
        // Envoy sends a refusal only after this callback, so that gets the quota headers too.
        quotas::keep(id, quota);
    }
    worker.update_tick_period();
    action
}

#[inline(never)]
fn keep(id: u32, worker: &Rc<Worker>, state: StreamState) -> Rc<StreamState> {
    let stream = Stream { worker: worker.clone(), state: Rc::new(state) };
    STREAMS.borrow_mut().insert(id, stream.clone());
    stream.state
}

/// This also runs for the filter's own refusals.
#[unsafe(no_mangle)]
extern "C" fn postern_on_response_headers(id: u32, _count: usize, end_of_stream: bool) -> Action {
    let quota = quotas::take(id).or_else(|| read_head(stream(id)?, end_of_stream));
    if let Some(quota) = quota {
        for (name, value) in quota.headers() {
            abi::set_response_header(name, itoa::Buffer::new().format(value));
        }
    }
    Action::Continue
}

#[inline(never)]
fn read_head(stream: Stream, end_of_stream: bool) -> Option<Quota> {
    let status = || str::from_utf8(&abi::response_header(":status")).ok()?.parse().ok();
    count_reply(&stream, status);
    if let Some(meter) = &mut *stream.state.meter.borrow_mut() {
        meter.read_head(abi::response_header);
    }
    if end_of_stream {
        finish_meter(&stream, true);
    }
    for (name, value) in stream.state.listed_quotas.take() {
        abi::set_response_header(&name, &value);
    }
    stream.state.quota.get()
}

/// This never holds a chunk back, so Envoy's buffer has only the new one.
#[unsafe(no_mangle)]
extern "C" fn postern_on_response_body(id: u32, size: usize, end_of_stream: bool) -> Action {
    if let Some(stream) = stream(id) {
        read_body(stream, size, end_of_stream);
    }
    Action::Continue
}

#[inline(never)]
fn read_body(stream: Stream, size: usize, end_of_stream: bool) {
    if let Some(meter) = &mut *stream.state.meter.borrow_mut() {
        for start in (0..size).step_by(PIECE_BYTES) {
            meter.read_chunk(&stream.worker.engine, &Envoy, &abi::response_body(start, PIECE_BYTES));
        }
        stream.worker.update_tick_period();
    }
    if end_of_stream {
        finish_meter(&stream, true);
    }
}

/// The module does not export `on_done`, so this is also where a stream ends.
#[unsafe(no_mangle)]
extern "C" fn postern_on_delete(id: u32) {
    quotas::take(id);
    if let Some(stream) = stream(id) {
        end(id, stream);
    } else if roots::mode(id).is_some() {
        proxy_on_delete(id);
    }
}

#[inline(never)]
fn end(id: u32, stream: Stream) {
    STREAMS.borrow_mut().remove(&id);
    count_reply(&stream, || None);
    finish_meter(&stream, false);
    stream.state.permits.take().release(&stream.worker.engine, &Envoy);
    stream.worker.update_tick_period();
    if let (Some(ticket), Ok(mut paused)) = (stream.state.ticket.get(), stream.worker.paused.try_borrow_mut())
    {
        paused.cancel(ticket);
    }
}

fn count_reply(Stream { worker, state }: &Stream, status: fn() -> Option<u16>) {
    let charges = state.reply_charges.take();
    if !charges.is_empty() {
        charges.settle(&worker.engine, &Envoy, status().unwrap_or(0));
        worker.update_tick_period();
    }
}

fn finish_meter(Stream { worker, state }: &Stream, is_complete: bool) {
    if let Some(meter) = state.meter.take() {
        meter.finish(&worker.engine, &Envoy, is_complete);
        worker.update_tick_period();
    }
}
