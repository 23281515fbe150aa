//! The proxy-wasm adapter: hands each request to the engine, and carries out its decision.

mod abi;
mod envoy;
mod report;

use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};

use crate::engine::{Decision, Engine, Host, Outcome, Quota, Refusal, Request};
use envoy::Envoy;

const STALENESS_PERIOD: Duration = Duration::from_secs(1);

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|_| Box::new(Root { mode: Mode::Unconfigured }));
}}

#[derive(Clone)]
enum Mode {
    Unconfigured,
    /// No config, and the VM's environment asks for requests to pass until there is one.
    Open,
    Enforcing(Rc<Engine>),
}

/// One config on one thread. Each edit makes a new root, and the old one lives while it has requests.
struct Root {
    mode: Mode,
}

impl Context for Root {}

impl RootContext for Root {
    fn on_configure(&mut self, _size: usize) -> bool {
        let json = self.get_plugin_configuration().unwrap_or_default();
        if matches!(json.trim_ascii(), b"" | b"{}") {
            let open = abi::environment()
                .split(|byte| *byte == 0)
                .any(|entry| entry == b"POSTERN_UNCONFIGURED=allow");
            self.mode = if open { Mode::Open } else { Mode::Unconfigured };
            return true;
        }
        match Engine::from_json(&json) {
            Ok(engine) => {
                self.mode = Mode::Enforcing(Rc::new(engine));
                self.set_tick_period(STALENESS_PERIOD);
                true
            }
            Err(error) => {
                report::log(LogLevel::Error, &format!("postern: {error}"));
                false
            }
        }
    }

    fn on_tick(&mut self) {
        if let Mode::Enforcing(engine) = &self.mode {
            report::key_staleness(
                engine.keys_stale_since().map_or(0, |since| (Envoy.now_ms() / 1000).saturating_sub(since)),
            );
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, _id: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Stream { mode: self.mode.clone(), quota: None }))
    }
}

struct Stream {
    mode: Mode,
    quota: Option<Quota>,
}

impl Context for Stream {}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        let serialized = abi::request_headers();
        let request = abi::parse_headers(&serialized).map(Request::new);
        let closed =
            |reason| Decision { refusal: Some(Refusal::new(Outcome::Closed, reason)), ..Decision::default() };
        let decision = match (&self.mode, &request) {
            (Mode::Open, _) => return Action::Continue,
            (Mode::Unconfigured, _) => closed("the Postern filter has no configuration yet"),
            (Mode::Enforcing(_), None) => closed("the request's headers could not be read"),
            (Mode::Enforcing(engine), Some(request)) => engine.decide(request, &Envoy),
        };
        report::decision(&decision);
        self.quota = decision.quota;
        let refusal = match decision.refusal {
            None if decision
                .edits
                .iter()
                .all(|(name, value)| abi::edit_request_header(name, value.as_deref())) =>
            {
                return Action::Continue;
            }
            None => Refusal::new(Outcome::Closed, "the policy's headers could not be set"),
            Some(refusal) => refusal,
        };
        refuse(&refusal, request.is_some_and(|request| request.is_grpc()));
        Action::Pause
    }

    /// Also runs for the filter's own refusals.
    fn on_http_response_headers(&mut self, _count: usize, _end_of_stream: bool) -> Action {
        for (name, value) in self.quota.iter().flat_map(Quota::headers) {
            abi::set_response_header(name, &value.to_string());
        }
        Action::Continue
    }
}

fn refuse(refusal: &Refusal<'_>, grpc: bool) {
    let stated = refusal.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let headers: Vec<_> = stated.chain([(Refusal::REASON_HEADER, &*refusal.reason)]).collect();
    // For gRPC, Envoy sends the body as `grpc-message`.
    let body = if grpc {
        refusal.reason.to_string()
    } else {
        refusal.body.clone().unwrap_or_else(|| format!("{}\n", refusal.reason))
    };
    let details = format!("postern_{}", refusal.outcome.name());
    abi::send_reply(refusal.status, &details, &headers, &body, refusal.outcome.grpc_status());
}
