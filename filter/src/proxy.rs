//! The proxy-wasm adapter: hands each request to the engine, and carries out its decision.

mod abi;
mod allocator;
mod callbacks;
mod envoy;
mod header_map;
mod quotas;
mod report;
mod request_body;
mod results;
mod roots;
mod stats;
mod stats_buffer;
mod stream;
mod variant;
mod vm_local;
mod worker;

use postern_shared::hub::TOKEN_VARIABLE;
use proxy_wasm::traits::{Context, RootContext};
use proxy_wasm::types::LogLevel;

use crate::engine::{Engine, Host};
use envoy::Envoy;
use roots::Mode;
use stream::HeldStreams;
use worker::Worker;

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|id| {
        roots::set_mode(id, Mode::Unconfigured);
        Box::new(Root { id, reported_second: 0 })
    });
}}

/// One config on one thread.
struct Root {
    id: u32,
    reported_second: u64,
}

impl Drop for Root {
    fn drop(&mut self) {
        roots::remove(self.id);
    }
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
        if let Some(worker) = roots::worker(self.id) {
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
            roots::set_mode(self.id, if is_open { Mode::Open } else { Mode::Unconfigured });
            return true;
        }
        match Engine::from_json(&json) {
            Ok(engine) if engine.response_part() > variant::seen_of_responses() => {
                let problem = "postern: this copy of the module was made for another config, and cannot enforce this one";
                report::log(
                    LogLevel::Error,
                    &format!("{problem}; `postern module` writes one that serves any"),
                );
                false
            }
            Ok(mut engine) => {
                if !variant::sees_request_bodies() {
                    engine.do_without_request_bodies();
                }
                envoy::set_profile(engine.profile());
                report::loaded(&engine, &json, Envoy.now_microseconds().saturating_sub(started));
                let worker = Worker::start(engine, self.id, variable(TOKEN_VARIABLE));
                worker.update_tick_period();
                roots::set_mode(self.id, Mode::Enforcing(worker));
                true
            }
            Err(error) => {
                report::log(LogLevel::Error, &format!("postern: {error}"));
                false
            }
        }
    }

    fn on_tick(&mut self) {
        let Some(worker) = roots::worker(self.id) else { return };
        let now_ms = Envoy.now_ms();
        HeldStreams::tick(worker.enforcing(), now_ms);
        worker.poll();
        worker.stats_buffer.borrow_mut().send(&worker.engine, now_ms);
        if std::mem::replace(&mut self.reported_second, now_ms / 1000) != now_ms / 1000 {
            report::health(&worker.engine, now_ms / 1000);
        }
    }
}
