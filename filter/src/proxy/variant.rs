//! Which callbacks this copy of the module has. `postern compile -o envoy` removes those that its config does not
//! need, and exports one of these functions as `proxy_on_vm_start`.
#![allow(unsafe_code, reason = "exports")]

use std::cell::Cell;

use postern_shared::config::ResponsePart;

thread_local! {
    static SEEN: Cell<ResponsePart> = const { Cell::new(ResponsePart::Body) };
}

/// The most of a response that Envoy shows this module.
pub(super) fn seen_of_responses() -> ResponsePart {
    SEEN.get()
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_without_responses(_root: u32, _config_size: usize) -> bool {
    SEEN.set(ResponsePart::Nothing);
    true
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_without_response_bodies(_root: u32, _config_size: usize) -> bool {
    SEEN.set(ResponsePart::Headers);
    true
}
