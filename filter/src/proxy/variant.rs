//! Which callbacks this copy of the module has. `postern` can remove some, and then exports one of these functions as
//! `proxy_on_vm_start`.
#![allow(unsafe_code, reason = "exports")]

use std::cell::Cell;

use postern_shared::config::ResponsePart;

thread_local! {
    /// Whether it sees requests' bodies, and how much of responses.
    static SEEN: Cell<(bool, ResponsePart)> = const { Cell::new((true, ResponsePart::Body)) };
}

pub(super) fn sees_request_bodies() -> bool {
    SEEN.get().0
}

/// The most of a response that Envoy shows this module.
pub(super) fn seen_of_responses() -> ResponsePart {
    SEEN.get().1
}

fn start(sees_request_bodies: bool, part: ResponsePart) -> bool {
    SEEN.set((sees_request_bodies, part));
    true
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_with_request_headers(_root: u32, _config_size: usize) -> bool {
    start(false, ResponsePart::Nothing)
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_without_bodies(_root: u32, _config_size: usize) -> bool {
    start(false, ResponsePart::Headers)
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_without_request_bodies(_root: u32, _config_size: usize) -> bool {
    start(false, ResponsePart::Body)
}

#[unsafe(no_mangle)]
extern "C" fn postern_start_without_response_bodies(_root: u32, _config_size: usize) -> bool {
    start(true, ResponsePart::Headers)
}
