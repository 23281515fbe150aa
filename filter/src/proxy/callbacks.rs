//! Envoy's callbacks for requests. `controller/build/exports.rs` exports these in the place of the SDK's.
//!
//! The SDK allocates a context for each request, and looks it up in several tables on each callback. Here an ordinary
//! request has no state but its quota. Root contexts are still the SDK's.
#![allow(unsafe_code, reason = "exports")]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::rc::Rc;

use proxy_wasm::types::Action;

use super::abi::{self, BodyStatus, HeadersStatus};
use super::envoy::Envoy;
use super::stream::{
    Enforcing, Progress, StreamState, UNREADABLE_HEADERS, UNSET_HEADERS, closed, set_quota_headers,
};
use super::vm_local::VmLocal;
use super::worker::Worker;
use super::{header_map, quotas, report, roots, stats};
use crate::engine::{Miss, Pass, Request, Wait};

const NO_PARENT: u32 = 0;
/// Room on the stack for a request's headers. Larger ones are allocated.
const HEADERS_BYTES: usize = 2048;

unsafe extern "C" {
    safe fn proxy_on_context_create(context: u32, parent: u32);
    safe fn proxy_on_delete(context: u32);
}

/// A stream that has been paused, or whose body or response matters.
#[derive(Clone)]
struct Stream {
    worker: Rc<Worker>,
    state: Rc<StreamState>,
}

/// The last stream to be made, and its root. Envoy makes one just before it passes on the request's headers.
static NEWEST: VmLocal<Cell<(u32, u32)>> = VmLocal(Cell::new((0, 0)));
/// Callbacks can nest, so this is never borrowed during a host call.
static STREAMS: VmLocal<RefCell<BTreeMap<u32, Stream>>> = VmLocal(RefCell::new(BTreeMap::new()));

impl Stream {
    /// Whatever is done with a stream may leave work for the next tick.
    #[inline(never)]
    fn with<T>(self, step: impl FnOnce(&Rc<StreamState>, Enforcing<'_>) -> T) -> T {
        let result = step(&self.state, self.worker.enforcing());
        self.worker.update_tick_period();
        result
    }
}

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
extern "C" fn postern_on_request_headers(id: u32, _count: usize, end_of_stream: bool) -> HeadersStatus {
    let (newest, root) = NEWEST.get();
    let root = (newest == id).then_some(root);
    let Some(worker) = root.and_then(roots::worker) else { return without_a_config(id, root) };
    let mut scratch = [MaybeUninit::uninit(); HEADERS_BYTES];
    let serialized = abi::request_headers_in(&mut scratch);
    let mut room = header_map::Room::new();
    let Some(headers) = header_map::parse(&serialized, &mut room) else {
        return close(id, Some(&worker), UNREADABLE_HEADERS);
    };
    // It owns nothing, and finding that out would take a call.
    let request = ManuallyDrop::new(Request::borrowing(headers).unfinished(!end_of_stream));
    let mut pass = Pass::default();
    match worker.engine.shortcut(&request, &Envoy, &mut pass) {
        Ok(()) => let_pass(id, &worker, &pass),
        Err(miss) => decide(id, !end_of_stream, worker, (&request, &serialized), miss),
    }
}

#[cold]
#[inline(never)]
fn without_a_config(id: u32, root: Option<u32>) -> HeadersStatus {
    if root.is_some_and(roots::is_open) {
        return HeadersStatus::Continue;
    }
    close(id, None, "the Postern filter has no configuration yet")
}

#[inline(always)]
fn let_pass(id: u32, worker: &Worker, pass: &Pass) -> HeadersStatus {
    if !abi::edit_request_headers(pass.edits()) {
        return close(id, Some(worker), UNSET_HEADERS);
    }
    worker.stats_buffer.borrow_mut().add(Some(pass.rule), pass.plan);
    if pass.is_reported {
        report::pass(&worker.engine, pass);
    }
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
    HeadersStatus::Continue
}

#[cold]
#[inline(never)]
fn close(id: u32, worker: Option<&Worker>, reason: &'static str) -> HeadersStatus {
    StreamState::new(id, false).apply(worker.map(Worker::active), closed(reason), false);
    HeadersStatus::StopAll
}

#[inline(never)]
fn decide(
    id: u32,
    is_unfinished: bool,
    worker: Rc<Worker>,
    request: (&Request<'_>, &[u8]),
    miss: Miss,
) -> HeadersStatus {
    let decision = worker.engine.decide_in_full(request.0, &Envoy, miss);
    let may_wait = |wait: &Wait| worker.paused.borrow().has_room_for(wait);
    let state = StreamState::new(id, is_unfinished);
    let progress = state.carry_out(worker.active(), request, decision, &may_wait);
    let status = match progress {
        Progress::Passes | Progress::ReadsBody { holds_headers: false } => HeadersStatus::Continue,
        Progress::ReadsBody { holds_headers: true } => HeadersStatus::StopHeaders,
        Progress::Refused | Progress::Waits(_) => HeadersStatus::StopAll,
    };
    match progress {
        Progress::Waits(wait) => worker.enforcing().pause(&keep(id, &worker, state), wait),
        Progress::ReadsBody { .. } => worker.held.borrow_mut().watch(&keep(id, &worker, state)),
        _ if state.is_needed_later() => drop(keep(id, &worker, state)),
        // Envoy sends a refusal only after this callback, so that gets the quota headers too.
        _ if let Some(quota) = state.quota.get() => quotas::keep(id, quota),
        _ => {}
    }
    worker.update_tick_period();
    status
}

#[inline(never)]
fn keep(id: u32, worker: &Rc<Worker>, state: StreamState) -> Rc<StreamState> {
    let stream = Stream { worker: worker.clone(), state: Rc::new(state) };
    STREAMS.borrow_mut().insert(id, stream.clone());
    stream.state
}

#[unsafe(no_mangle)]
extern "C" fn postern_on_request_body(id: u32, size: usize, end_of_stream: bool) -> BodyStatus {
    let Some(stream) = stream(id) else { return BodyStatus::Continue };
    stream.with(|state, config| state.read_request_body(config, size, end_of_stream))
}

#[unsafe(no_mangle)]
extern "C" fn postern_on_request_trailers(id: u32, _count: usize) -> Action {
    let may_go_on = stream(id).is_none_or(|stream| stream.with(StreamState::read_request_trailers));
    if may_go_on { Action::Continue } else { Action::Pause }
}

/// This also runs for the filter's own refusals.
#[unsafe(no_mangle)]
extern "C" fn postern_on_response_headers(id: u32, _count: usize, end_of_stream: bool) -> HeadersStatus {
    if let Some(quota) = quotas::take(id) {
        set_quota_headers(quota);
        return HeadersStatus::Continue;
    }
    let Some(stream) = stream(id) else { return HeadersStatus::Continue };
    stream.with(|state, config| {
        if state.holds_response(config, end_of_stream) {
            return HeadersStatus::StopAll;
        }
        state.read_response_head(config, end_of_stream);
        HeadersStatus::Continue
    })
}

#[unsafe(no_mangle)]
extern "C" fn postern_on_response_body(id: u32, size: usize, end_of_stream: bool) -> BodyStatus {
    if let Some(stream) = stream(id) {
        stream.with(|state, config| state.read_response_body(config, size, end_of_stream));
    }
    BodyStatus::Continue
}

/// The module does not export `on_done`, so this is also where a stream ends.
#[unsafe(no_mangle)]
extern "C" fn postern_on_delete(id: u32) {
    quotas::take(id);
    if let Some(stream) = stream(id) {
        stream.with(|state, config| {
            STREAMS.borrow_mut().remove(&id);
            state.end(config);
            state.cancel_wait(config);
        });
    } else if roots::has(id) {
        proxy_on_delete(id);
    }
}
