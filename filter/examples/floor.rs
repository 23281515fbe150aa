//! A trial module that makes host calls and decides nothing: the least that `make bench` could measure for a filter
//! that needs those calls. It uses no SDK, and allocates nothing for a request.
//!
//! Its config names the calls, with spaces between them:
//!
//! | Word | Calls |
//! |---|---|
//! | `property=<path>` | Reads a property. Slashes part the path's segments |
//! | `clock` | Reads the clock |
//! | `shared=<keys>,<bytes>` | Reads and writes one of that many shared values, each of that size |
//! | `verify=<hex>` | Has Envoy verify a signature, with these arguments |
//! | `quota` | Sets the three quota headers on the response |
//!
//! It always reads the request's headers.

#![cfg(target_arch = "wasm32")]
#![allow(unsafe_code, reason = "host calls")]

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::ptr::null_mut;

use foldhash::quality::FixedState;

const REQUEST_HEADERS: u32 = 0;
const RESPONSE_HEADERS: u32 = 2;
const PLUGIN_CONFIGURATION: u32 = 7;
const CONTINUE: u32 = 0;
const RESULT_BYTES: usize = 64 * 1024;
const QUOTA_HEADERS: [(&str, &str); 3] = [
    ("x-ratelimit-limit", "1000000000"),
    ("x-ratelimit-remaining", "999999999"),
    ("x-ratelimit-reset", "3600"),
];

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_get_buffer_bytes(
        buffer: u32,
        start: usize,
        most: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_get_header_map_pairs(map: u32, data: *mut *mut u8, size: *mut usize) -> u32;
    fn proxy_get_property(path: *const u8, path_size: usize, data: *mut *mut u8, size: *mut usize) -> u32;
    fn proxy_get_current_time_nanoseconds(time: *mut u64) -> u32;
    fn proxy_get_shared_data(
        key: *const u8,
        key_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
        version: *mut u32,
    ) -> u32;
    fn proxy_set_shared_data(
        key: *const u8,
        key_size: usize,
        data: *const u8,
        size: usize,
        version: u32,
    ) -> u32;
    fn proxy_call_foreign_function(
        name: *const u8,
        name_size: usize,
        arguments: *const u8,
        arguments_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_replace_header_map_value(
        map: u32,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        value_size: usize,
    ) -> u32;
}

enum Call {
    Property(String),
    Clock,
    Shared { keys: u32, value: Vec<u8> },
    Verify(Vec<u8>),
}

thread_local! {
    /// The host writes every result here, since none is kept.
    static RESULT: *mut u8 = vec![0; RESULT_BYTES].leak().as_mut_ptr();
    static CALLS: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) };
    static SETS_QUOTA_HEADERS: Cell<bool> = const { Cell::new(false) };
}

impl Call {
    fn parse(word: &str) -> Option<Self> {
        Some(match word.split_once('=').unwrap_or((word, "")) {
            ("property", path) => Self::Property(path.replace('/', "\0")),
            ("clock", _) => Self::Clock,
            ("shared", sizes) => {
                let (keys, bytes) = sizes.split_once(',')?;
                Self::Shared { keys: keys.parse().ok()?, value: vec![0; bytes.parse().ok()?] }
            }
            ("verify", arguments) => Self::Verify(hex::decode(arguments).ok()?),
            _ => return None,
        })
    }

    fn make(&self, stream: u32) {
        let (mut data, mut size) = (null_mut(), 0);
        let (data_at, size_at) = (&raw mut data, &raw mut size);
        // SAFETY: the host reads the buffers within their sizes, and writes only the results.
        unsafe {
            match self {
                Self::Property(path) => _ = proxy_get_property(path.as_ptr(), path.len(), data_at, size_at),
                Self::Clock => _ = proxy_get_current_time_nanoseconds(&mut 0),
                Self::Shared { keys, value } => {
                    let (key, mut version) = ((scrambled(stream) % keys).to_le_bytes(), 0);
                    proxy_get_shared_data(key.as_ptr(), key.len(), data_at, size_at, &raw mut version);
                    proxy_set_shared_data(key.as_ptr(), key.len(), value.as_ptr(), value.len(), version);
                }
                Self::Verify(arguments) => {
                    let name = "verify_signature";
                    proxy_call_foreign_function(
                        name.as_ptr(),
                        name.len(),
                        arguments.as_ptr(),
                        arguments.len(),
                        data_at,
                        size_at,
                    );
                    // Envoy is quick to refuse arguments that are malformed, which would make the floor too low.
                    assert!(std::slice::from_raw_parts(data, size).starts_with(&[1 << 3, 1]));
                }
            }
        }
    }
}

/// A counter's place comes from a hash. Keys that took turns would be read in the order in which Envoy had allocated
/// them, which the processor foresees.
fn scrambled(number: u32) -> u32 {
    FixedState::default().hash_one(number) as u32
}

#[unsafe(no_mangle)]
extern "C" fn proxy_abi_version_0_2_1() {}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_memory_allocate(size: usize) -> *mut u8 {
    if size <= RESULT_BYTES { RESULT.with(|result| *result) } else { null_mut() }
}

/// Only this callback says which config a request belongs to.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_context_create(_context: u32, _root: u32) {}

/// Only this callback says that a config, or a request's state, can be freed.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_delete(_context: u32) {}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_configure(_root: u32, config_size: usize) -> bool {
    let (mut data, mut size) = (null_mut(), 0);
    // SAFETY: the host has written `size` bytes at `data`.
    let config = unsafe {
        proxy_get_buffer_bytes(PLUGIN_CONFIGURATION, 0, config_size, &raw mut data, &raw mut size);
        String::from_utf8_lossy(std::slice::from_raw_parts(data, size))
    };
    SETS_QUOTA_HEADERS.set(config.split(' ').any(|word| word == "quota"));
    let calls: Option<_> = config.split(' ').filter(|word| *word != "quota").map(Call::parse).collect();
    calls.map(|calls| CALLS.set(calls)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_headers(stream: u32, _count: usize, _end_of_stream: bool) -> u32 {
    // SAFETY: the host writes the two results.
    unsafe { proxy_get_header_map_pairs(REQUEST_HEADERS, &mut null_mut(), &mut 0) };
    CALLS.with_borrow(|calls| {
        for call in calls {
            call.make(stream);
        }
    });
    CONTINUE
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_headers(_stream: u32, _count: usize, _end_of_stream: bool) -> u32 {
    for (name, value) in QUOTA_HEADERS.into_iter().filter(|_| SETS_QUOTA_HEADERS.get()) {
        // SAFETY: the host only reads the two strings.
        unsafe {
            proxy_replace_header_map_value(
                RESPONSE_HEADERS,
                name.as_ptr(),
                name.len(),
                value.as_ptr(),
                value.len(),
            );
        }
    }
    CONTINUE
}
