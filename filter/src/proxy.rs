//! The proxy-wasm adapter: hands each request to the engine, and carries out its decision.

mod abi;
mod envoy;
mod report;
mod stats;
mod stats_buffer;
mod stream;
mod worker;

use std::rc::Rc;

use postern_shared::hub::TOKEN_VARIABLE;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};

use crate::engine::{Engine, Host, Quota, Wait};
use envoy::Envoy;
use stream::{Progress, StreamState, closed};
use worker::Worker;

/// The most of a reply that is in the module's memory at a time.
const PIECE_BYTES: usize = 64 * 1024;

/// Made for Wasm, where code size counts.
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|id| Box::new(Root { id, mode: Mode::Unconfigured, reported_second: 0 }));
}}

#[derive(Clone)]
enum Mode {
    Unconfigured,
    /// No config, and the VM's environment asks for requests to pass until there is one.
    Open,
    Enforcing(Rc<Worker>),
}

/// One config on one thread. Each edit makes a new root, and the old one lives while it has requests.
struct Root {
    id: u32,
    mode: Mode,
    reported_second: u64,
}

fn variable(name: &str) -> Option<String> {
    let environment = abi::environment();
    let value = environment
        .split(|byte| *byte == 0)
        .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    value.filter(|value| !value.is_empty()).map(|value| String::from_utf8_lossy(value).into_owned())
}

impl Context for Root {
    fn on_http_call_response(
        &mut self,
        token: u32,
        header_count: usize,
        body_size: usize,
        _trailer_count: usize,
    ) {
        if let Mode::Enforcing(worker) = &self.mode {
            worker.receive(token, header_count, body_size);
        }
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _size: usize) -> bool {
        let started = Envoy.now_microseconds();
        let json = self.get_plugin_configuration().unwrap_or_default();
        if matches!(json.trim_ascii(), b"" | b"{}") {
            let is_open = variable("POSTERN_UNCONFIGURED").is_some_and(|value| value == "allow");
            self.mode = if is_open { Mode::Open } else { Mode::Unconfigured };
            return true;
        }
        match Engine::from_json(&json) {
            Ok(engine) => {
                envoy::PROFILE.set(engine.profile());
                report::loaded(&engine, &json, Envoy.now_microseconds().saturating_sub(started));
                let worker = Worker::start(engine, self.id, variable(TOKEN_VARIABLE));
                worker.update_tick_period();
                self.mode = Mode::Enforcing(worker);
                true
            }
            Err(error) => {
                report::log(LogLevel::Error, &format!("postern: {error}"));
                false
            }
        }
    }

    fn on_tick(&mut self) {
        let Mode::Enforcing(worker) = &self.mode else { return };
        worker.poll();
        let now_ms = Envoy.now_ms();
        worker.stats_buffer.borrow_mut().send(&worker.engine, now_ms);
        if std::mem::replace(&mut self.reported_second, now_ms / 1000) != now_ms / 1000 {
            report::health(&worker.engine, now_ms / 1000);
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Stream { mode: self.mode.clone(), state: Rc::new(StreamState::new(id)) }))
    }
}

struct Stream {
    mode: Mode,
    state: Rc<StreamState>,
}

impl Context for Stream {}

/// Not `on_done`, which the module does not export: see `controller/build.rs`.
impl Drop for Stream {
    fn drop(&mut self) {
        self.finish_meter(false);
        if let (Mode::Enforcing(worker), Some(ticket)) = (&self.mode, self.state.ticket.get())
            && let Ok(mut paused) = worker.paused.try_borrow_mut()
        {
            paused.cancel(ticket);
        }
    }
}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        let worker = match &self.mode {
            Mode::Open => return Action::Continue,
            Mode::Unconfigured => {
                self.state.apply(None, closed("the Postern filter has no configuration yet"), false);
                return Action::Pause;
            }
            Mode::Enforcing(worker) => worker,
        };
        let may_wait = |wait: &Wait| worker.paused.borrow().has_room_for(wait);
        let action = match self.state.decide(worker.active(), None, &may_wait) {
            Progress::Passes => Action::Continue,
            Progress::Refused => Action::Pause,
            Progress::Waits(wait) => {
                let ticket = worker.paused.borrow_mut().pause(self.state.clone(), wait, Envoy.now_ms());
                self.state.ticket.set(Some(ticket));
                Action::Pause
            }
        };
        worker.update_tick_period();
        action
    }

    /// Also runs for the filter's own refusals.
    fn on_http_response_headers(&mut self, _count: usize, end_of_stream: bool) -> Action {
        if let Some(meter) = &mut *self.state.meter.borrow_mut() {
            meter.read_head(abi::response_header);
        }
        if end_of_stream {
            self.finish_meter(true);
        }
        for (name, value) in self.state.quota.get().iter().flat_map(Quota::headers) {
            abi::set_response_header(name, &value.to_string());
        }
        Action::Continue
    }

    /// Never holds a chunk back, so Envoy's buffer has only the new one.
    fn on_http_response_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        if let (Mode::Enforcing(worker), Some(meter)) = (&self.mode, &mut *self.state.meter.borrow_mut()) {
            for start in (0..size).step_by(PIECE_BYTES) {
                meter.read_chunk(&worker.engine, &Envoy, &abi::response_body(start, PIECE_BYTES));
            }
            worker.update_tick_period();
        }
        if end_of_stream {
            self.finish_meter(true);
        }
        Action::Continue
    }
}

impl Stream {
    fn finish_meter(&self, is_complete: bool) {
        if let (Mode::Enforcing(worker), Some(meter)) = (&self.mode, self.state.meter.take()) {
            meter.finish(&worker.engine, &Envoy, is_complete);
            worker.update_tick_period();
        }
    }
}
