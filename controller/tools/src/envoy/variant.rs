//! The module without the callbacks that one config never needs. Envoy enters the VM only for those that it exports.
//!
//! A bootstrap's config never changes, so its module fits it. Where a config can be edited, the operator chooses the
//! module: another module means another VM, and under Istio another pull, which no tenant's edit may cause.

use anyhow::Result;
use postern_filter::engine::Engine;
use postern_shared::config::{Config, ResponsePart};

const ON_START: &str = "proxy_on_vm_start";
const ON_REQUEST_BODY: &str = "proxy_on_request_body";
const ON_REQUEST_TRAILERS: &str = "proxy_on_request_trailers";
const ON_RESPONSE_HEADERS: &str = "proxy_on_response_headers";
const ON_RESPONSE_BODY: &str = "proxy_on_response_body";

/// Returns the least module that can enforce the config.
pub fn variant_for(module: &[u8], config: &Config) -> Result<Vec<u8>> {
    let engine = Engine::new(config.clone())?;
    postern_wasm::without_unused_code(&variant(
        module,
        engine.reads_request_bodies(),
        engine.response_part(),
    )?)
}

/// Returns a module that loads any config, and closes the routes whose policies read requests' bodies.
pub fn without_request_bodies(module: &[u8]) -> Result<Vec<u8>> {
    variant(module, false, ResponsePart::Body)
}

/// The result refuses a config that needs more of a response than `needed`.
fn variant(module: &[u8], sees_request_bodies: bool, needed: ResponsePart) -> Result<Vec<u8>> {
    let (start, removed): (_, &[_]) = match (sees_request_bodies, needed) {
        (false, ResponsePart::Nothing) => (
            "postern_start_with_request_headers",
            &[ON_REQUEST_BODY, ON_REQUEST_TRAILERS, ON_RESPONSE_HEADERS, ON_RESPONSE_BODY],
        ),
        (false, ResponsePart::Headers) => {
            ("postern_start_without_bodies", &[ON_REQUEST_BODY, ON_REQUEST_TRAILERS, ON_RESPONSE_BODY])
        }
        (false, ResponsePart::Body) => {
            ("postern_start_without_request_bodies", &[ON_REQUEST_BODY, ON_REQUEST_TRAILERS])
        }
        (true, ResponsePart::Nothing | ResponsePart::Headers) => {
            ("postern_start_without_response_bodies", &[ON_RESPONSE_BODY])
        }
        (true, ResponsePart::Body) => return Ok(module.to_vec()),
    };
    // Envoy calls `start` in the place of the usual function, which tells the module what it lacks.
    postern_wasm::with_exports(module, |name| match name {
        _ if name == start => Some(ON_START.to_owned()),
        _ if name == ON_START || removed.contains(&name) => None,
        _ => Some(name.to_owned()),
    })
}
