//! The proxy-wasm adapter: hands each request to the engine, and carries out its decision.

mod abi;
mod envoy;
mod hub;
mod report;
mod stats;
mod tally;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use postern_shared::hub::TOKEN_VARIABLE;
use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};

use crate::engine::{Decision, Engine, Host, Meter, Outcome, Quota, Refusal, Request, Ticket, Wait};
use envoy::Envoy;
use hub::Worker;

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
                report::loaded(&engine, &json, Envoy.now_microseconds().saturating_sub(started));
                let worker = Worker::start(engine, self.id, variable(TOKEN_VARIABLE));
                worker.pace();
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
        worker.advance();
        let now_ms = Envoy.now_ms();
        worker.tally.borrow_mut().send(&worker.engine, now_ms);
        if std::mem::replace(&mut self.reported_second, now_ms / 1000) != now_ms / 1000 {
            report::health(&worker.engine, now_ms / 1000);
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        let exchange =
            Exchange { id, quota: Cell::new(None), meter: RefCell::new(None), ticket: Cell::new(None) };
        Some(Box::new(Stream { mode: self.mode.clone(), exchange: Rc::new(exchange) }))
    }
}

struct Stream {
    mode: Mode,
    exchange: Rc<Exchange>,
}

/// The part of a stream that the root needs while the request waits.
struct Exchange {
    id: u32,
    quota: Cell<Option<Quota>>,
    meter: RefCell<Option<Box<Meter>>>,
    /// Present while it waits.
    ticket: Cell<Option<Ticket>>,
}

enum Progress {
    Passes,
    Refused,
    Waits(Wait),
}

impl Context for Stream {}

/// Not `on_done`, which the module does not export: see `controller/build.rs`.
impl Drop for Stream {
    fn drop(&mut self) {
        self.finish_meter(false);
        if let (Mode::Enforcing(worker), Some(ticket)) = (&self.mode, self.exchange.ticket.get())
            && let Ok(mut lobby) = worker.lobby.try_borrow_mut()
        {
            lobby.cancel(ticket);
        }
    }
}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        let worker = match &self.mode {
            Mode::Open => return Action::Continue,
            Mode::Unconfigured => {
                self.exchange.carry_out(None, closed("the Postern filter has no configuration yet"), false);
                return Action::Pause;
            }
            Mode::Enforcing(worker) => worker,
        };
        let may_wait = |wait: &Wait| worker.lobby.borrow().has_room_for(wait);
        let action = match self.exchange.decide(worker, None, &may_wait) {
            Progress::Passes => Action::Continue,
            Progress::Refused => Action::Pause,
            Progress::Waits(wait) => {
                let ticket = worker.lobby.borrow_mut().pause(self.exchange.clone(), wait, Envoy.now_ms());
                self.exchange.ticket.set(Some(ticket));
                Action::Pause
            }
        };
        worker.pace();
        action
    }

    /// Also runs for the filter's own refusals.
    fn on_http_response_headers(&mut self, _count: usize, end_of_stream: bool) -> Action {
        if let Some(meter) = &mut *self.exchange.meter.borrow_mut() {
            meter.read_head(abi::response_header);
        }
        if end_of_stream {
            self.finish_meter(true);
        }
        for (name, value) in self.exchange.quota.get().iter().flat_map(Quota::headers) {
            abi::set_response_header(name, &value.to_string());
        }
        Action::Continue
    }

    /// Never holds a chunk back, so Envoy's buffer has only the new one.
    fn on_http_response_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        if let (Mode::Enforcing(worker), Some(meter)) = (&self.mode, &mut *self.exchange.meter.borrow_mut()) {
            for start in (0..size).step_by(PIECE_BYTES) {
                meter.read_chunk(&worker.engine, &Envoy, &abi::response_body(start, PIECE_BYTES));
            }
            worker.pace();
        }
        if end_of_stream {
            self.finish_meter(true);
        }
        Action::Continue
    }
}

impl Stream {
    fn finish_meter(&self, is_complete: bool) {
        if let (Mode::Enforcing(worker), Some(meter)) = (&self.mode, self.exchange.meter.take()) {
            meter.finish(&worker.engine, &Envoy, is_complete);
            worker.pace();
        }
    }
}

fn closed(reason: &'static str) -> Decision<'static> {
    Decision { refusal: Some(Refusal::new(Outcome::Closed, reason)), ..Decision::default() }
}

impl Exchange {
    /// Decides a waiting request again, from the root. Returns its next wait, if it has one.
    fn resume(&self, worker: &Worker, wait: &Wait, may_wait: bool) -> Option<Wait> {
        hostcalls::set_effective_context(self.id).ok()?;
        match self.decide(worker, Some(wait), &|_| may_wait) {
            Progress::Waits(wait) => return Some(wait),
            Progress::Passes => abi::resume_request(),
            Progress::Refused => {}
        }
        self.ticket.set(None);
        None
    }

    fn decide(&self, worker: &Worker, earlier: Option<&Wait>, may_wait: &dyn Fn(&Wait) -> bool) -> Progress {
        let serialized = abi::request_headers();
        let Some(request) = abi::parse_headers(&serialized).map(Request::new) else {
            return self.carry_out(Some(worker), closed("the request's headers could not be read"), false);
        };
        let mut decision = match earlier {
            None => worker.engine.decide(&request, &Envoy),
            Some(wait) => worker.engine.decide_again(&request, &Envoy, wait),
        };
        match decision.wait.take().filter(may_wait) {
            Some(wait) => Progress::Waits(wait),
            None => {
                let is_grpc = decision.refusal.is_some() && request.is_grpc();
                self.carry_out(Some(worker), decision, is_grpc)
            }
        }
    }

    fn carry_out(&self, worker: Option<&Worker>, decision: Decision<'_>, is_grpc: bool) -> Progress {
        report::decision(worker, &decision);
        self.quota.set(decision.quota);
        let refusal = match decision.refusal {
            None if decision.unrouted => {
                // Envoy would answer the same, unless a later filter had it pick a route that nothing has judged.
                abi::send_reply(404, "route_not_found", &[], "", Outcome::NoRoute.grpc_status());
                return Progress::Refused;
            }
            None if decision
                .edits
                .iter()
                .all(|(name, value)| abi::edit_request_header(name, value.as_deref())) =>
            {
                self.meter.replace(decision.meter);
                return Progress::Passes;
            }
            None => Refusal::new(Outcome::Closed, "the policy's headers could not be set"),
            Some(refusal) => refusal,
        };
        let stated = refusal.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let headers: Vec<_> = stated.chain([(Refusal::REASON_HEADER, &*refusal.reason)]).collect();
        // For gRPC, Envoy sends the body as `grpc-message`.
        let body = if is_grpc {
            refusal.reason.to_string()
        } else {
            refusal.body.clone().unwrap_or_else(|| format!("{}\n", refusal.reason))
        };
        let details = format!("postern_{}", refusal.outcome.name());
        abi::send_reply(refusal.status, &details, &headers, &body, refusal.outcome.grpc_status());
        Progress::Refused
    }
}
