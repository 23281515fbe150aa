//! The host calls that the SDK lacks, or that it makes in a way that can panic or that loses something:
//! it unwraps header names as UTF-8, and cannot tell an empty property from an absent one.
#![allow(unsafe_code, reason = "host calls")]

use std::borrow::Cow;
use std::ptr::null_mut;

use super::header_map;
use super::results::{OK, receive, receive_in};
use crate::engine::Scratch;

const NOT_FOUND: u32 = 1;
const REQUEST_HEADERS: u32 = 0;
const REQUEST_STREAM: u32 = 0;
const RESPONSE_HEADERS: u32 = 2;
const REQUEST_BODY: u32 = 0;
const RESPONSE_BODY: u32 = 1;
const RESPONSE_STREAM: u32 = 1;

/// The SDK has only the first two of these, and of [`BodyStatus`].
#[repr(u32)]
#[derive(Clone, Copy)]
pub(super) enum HeadersStatus {
    Continue = 0,
    /// The body still comes, if Envoy has `allow_on_headers_stop_iteration`. Otherwise this is [`Self::StopAll`].
    StopHeaders = 1,
    StopAll = 4,
}

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BodyStatus {
    Continue = 0,
    /// The client gets 413 if Envoy's buffer overflows.
    StopAndBuffer = 1,
    /// Envoy stops reading from the client while its buffer is full.
    StopAndWatermark = 2,
    StopWithoutBuffer = 3,
}

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_get_header_map_pairs(map: u32, data: *mut *mut u8, size: *mut usize) -> u32;
    fn proxy_replace_header_map_value(
        map: u32,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        value_size: usize,
    ) -> u32;
    fn proxy_add_header_map_value(
        map: u32,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        value_size: usize,
    ) -> u32;
    fn proxy_remove_header_map_value(map: u32, name: *const u8, name_size: usize) -> u32;
    fn proxy_get_header_map_value(
        map: u32,
        name: *const u8,
        name_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_get_buffer_bytes(
        buffer: u32,
        start: usize,
        most: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_set_buffer_bytes(buffer: u32, start: usize, length: usize, data: *const u8, size: usize) -> u32;
    fn proxy_set_property(path: *const u8, path_size: usize, value: *const u8, value_size: usize) -> u32;
    fn proxy_get_current_time_nanoseconds(time: *mut u64) -> u32;
    fn proxy_continue_stream(stream: u32) -> u32;
    fn proxy_get_property(path: *const u8, path_size: usize, data: *mut *mut u8, size: *mut usize) -> u32;
    fn proxy_call_foreign_function(
        name: *const u8,
        name_size: usize,
        arguments: *const u8,
        arguments_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: *const u8,
        details_size: usize,
        body: *const u8,
        body_size: usize,
        headers: *const u8,
        headers_size: usize,
        grpc_status: i32,
    ) -> u32;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn random_get(buffer: *mut u8, size: usize) -> u32;
    fn environ_sizes_get(count: *mut usize, size: *mut usize) -> u32;
    fn environ_get(entries: *mut *mut u8, buffer: *mut u8) -> u32;
}

/// `path` has a zero byte between its segments.
pub(super) fn property(path: &str) -> Option<Vec<u8>> {
    // SAFETY: the host reads `path`, and writes the two results.
    receive(|data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
}

#[inline(always)]
pub(super) fn property_in<'s>(path: &str, scratch: &'s mut Scratch) -> Option<Cow<'s, [u8]>> {
    // SAFETY: as in `property`.
    receive_in(scratch, |data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
}

#[inline(always)]
pub(super) fn call_foreign_function<'s>(
    name: &str,
    arguments: &[u8],
    scratch: &'s mut Scratch,
) -> Option<Cow<'s, [u8]>> {
    // SAFETY: the host reads `name` and `arguments`, and writes the two results.
    receive_in(scratch, |data, size| unsafe {
        proxy_call_foreign_function(
            name.as_ptr(),
            name.len(),
            arguments.as_ptr(),
            arguments.len(),
            data,
            size,
        )
    })
}

/// Not the same as `property(path).is_none()`, which is also what a failure gives.
pub(super) fn is_absent(path: &str) -> bool {
    let mut status = OK;
    receive(|data, size| {
        // SAFETY: as in `property`.
        status = unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) };
        status
    });
    status == NOT_FOUND
}

/// Envoy keeps it in the request's filter state, as `wasm.<name>`.
pub(super) fn set_filter_state(name: &str, value: &str) {
    // SAFETY: the host only reads the two strings.
    unsafe { proxy_set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) };
}

/// Serialized, for [`header_map::parse`].
pub(super) fn request_headers() -> Vec<u8> {
    request_headers_in(&mut []).into_owned()
}

#[inline(always)]
pub(super) fn request_headers_in(scratch: &mut Scratch) -> Cow<'_, [u8]> {
    // SAFETY: the host writes the two results.
    receive_in(scratch, |data, size| unsafe { proxy_get_header_map_pairs(REQUEST_HEADERS, data, size) })
        .unwrap_or_default()
}

/// Empty if it is absent.
pub(super) fn response_header(name: &str) -> Vec<u8> {
    // SAFETY: the host reads `name`, and writes the two results.
    receive(|data, size| unsafe {
        proxy_get_header_map_value(RESPONSE_HEADERS, name.as_ptr(), name.len(), data, size)
    })
    .unwrap_or_default()
}

fn read_buffer(buffer: u32, start: usize, most: usize) -> Vec<u8> {
    // SAFETY: the host writes the two results.
    receive(|data, size| unsafe { proxy_get_buffer_bytes(buffer, start, most, data, size) })
        .unwrap_or_default()
}

fn write_buffer(buffer: u32, start: usize, length: usize, bytes: &[u8]) {
    // SAFETY: the host only reads the bytes.
    unsafe { proxy_set_buffer_bytes(buffer, start, length, bytes.as_ptr(), bytes.len()) };
}

pub(super) fn request_body(size: usize) -> Vec<u8> {
    read_buffer(REQUEST_BODY, 0, size)
}

pub(super) fn replace_request_body(size: usize, bytes: &[u8]) {
    write_buffer(REQUEST_BODY, 0, size, bytes);
}

pub(super) fn append_to_request_body(bytes: &[u8]) {
    write_buffer(REQUEST_BODY, usize::MAX, 0, bytes);
}

pub(super) fn response_body(start: usize, most: usize) -> Vec<u8> {
    read_buffer(RESPONSE_BODY, start, most)
}

pub(super) fn replace_response_body(size: usize, bytes: &[u8]) {
    write_buffer(RESPONSE_BODY, 0, size, bytes);
}

#[inline(always)]
fn replace_header(map: u32, name: &str, value: &[u8]) -> bool {
    // SAFETY: the host only reads the two strings.
    unsafe {
        proxy_replace_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len()) == OK
    }
}

/// Says whether all of the edits were made.
#[inline(always)]
pub(super) fn edit_request_headers(edits: &[(String, Option<String>)]) -> bool {
    // The compiler would make a function of `Iterator::all`, which a request with no edits would call too.
    for (name, value) in edits {
        if !edit_request_header(name, value.as_deref()) {
            return false;
        }
    }
    true
}

/// Replaces every value of the header, or removes them all.
fn edit_request_header(name: &str, value: Option<&str>) -> bool {
    match value {
        Some(value) => replace_header(REQUEST_HEADERS, name, value.as_bytes()),
        None => remove_header(REQUEST_HEADERS, name),
    }
}

fn remove_header(map: u32, name: &str) -> bool {
    // SAFETY: the host only reads the name.
    unsafe { proxy_remove_header_map_value(map, name.as_ptr(), name.len()) == OK }
}

/// Since 1970.
#[inline(always)]
pub(super) fn now_nanoseconds() -> u64 {
    let mut time = 0;
    // SAFETY: the host writes the result.
    unsafe { proxy_get_current_time_nanoseconds(&raw mut time) };
    time
}

pub(super) fn resume_request() {
    // SAFETY: it takes no pointer.
    unsafe { proxy_continue_stream(REQUEST_STREAM) };
}

pub(super) fn resume_response() {
    // SAFETY: it takes no pointer.
    unsafe { proxy_continue_stream(RESPONSE_STREAM) };
}

pub(super) fn remove_response_header(name: &str) {
    remove_header(RESPONSE_HEADERS, name);
}

#[inline(always)]
pub(super) fn set_response_header(name: &str, value: &[u8]) {
    replace_header(RESPONSE_HEADERS, name, value);
}

pub(super) fn add_response_header(name: &str, value: &str) {
    // SAFETY: the host only reads the two strings.
    unsafe {
        proxy_add_header_map_value(RESPONSE_HEADERS, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

/// Envoy uses `grpc_status` only if the request is gRPC. `details` is for its access log.
pub(super) fn send_reply(status: u16, details: &str, headers: &[(&str, &str)], body: &str, grpc_status: u8) {
    let send = |headers: &[u8]| {
        // SAFETY: the host only reads the three buffers.
        OK == unsafe {
            proxy_send_local_response(
                status.into(),
                details.as_ptr(),
                details.len(),
                body.as_ptr(),
                body.len(),
                headers.as_ptr(),
                headers.len(),
                grpc_status.into(),
            )
        }
    };
    // If the host objects to the headers, the request must still get an answer.
    if !send(&header_map::serialize(headers)) {
        send(&header_map::serialize(&[]));
    }
}

pub(super) fn random() -> [u8; 16] {
    let mut bytes = [0; 16];
    // SAFETY: the host writes no more than the buffer holds.
    unsafe { random_get(bytes.as_mut_ptr(), bytes.len()) };
    bytes
}

/// The VM's environment: each `NAME=value` with a zero after it.
pub(super) fn environment() -> Vec<u8> {
    let (mut count, mut size) = (0, 0);
    // SAFETY: the host writes the two results.
    unsafe { environ_sizes_get(&raw mut count, &raw mut size) };
    let (mut entries, mut buffer) = (vec![null_mut(); count], vec![0; size]);
    if count > 0 {
        // SAFETY: both buffers have the sizes that the host asked for.
        unsafe { environ_get(entries.as_mut_ptr(), buffer.as_mut_ptr()) };
    }
    buffer
}
