//! What replies cost, wherever their chunks are cut.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use serde_json::json;

use super::{NOW_MS, decide, limits};
use crate::engine::MemoryHost;

const STREAM: &str = "text/event-stream; charset=utf-8";
const LIMIT: u64 = 120;

/// Found by how many more requests fit, since admission costs one token.
fn cost(pointers: &[&[&str]], content_type: &str, chunks: &[&[u8]], is_complete: bool) -> u64 {
    let usage = json!({"pointers": pointers, "whenMissing": 100});
    let engine =
        limits(json!([{"name": "tokens", "rates": [{"limit": LIMIT, "windowMs": 1000}], "usage": usage}]));
    let host = MemoryHost::new(80, NOW_MS);
    let mut meter = decide(&engine, &host, "/", "").meter.unwrap();
    meter.read_head(|name| if name == "content-type" { content_type.into() } else { Vec::new() });
    for chunk in chunks.iter() {
        meter.read_chunk(&engine, &host, chunk);
    }
    meter.finish(&engine, &host, is_complete);
    LIMIT - (0..).take_while(|_| decide(&engine, &host, "/", "").refusal.is_none()).count() as u64
}

#[test]
fn usage_is_found_across_every_chunk_border_and_only_at_its_place() {
    let deep = format!(r#"{{"a": {}{}, "usage": {{"total_tokens": 42}}}}"#, "[".repeat(40), "]".repeat(40));
    for (content_type, reply, expected) in [
        ("application/json", r#"{"id":"a","usage":{"details":{"total_tokens":9},"total_tokens":42}}"#, 42),
        (
            "application/json",
            r#"{"text":"\\\",\"usage\":{\"total_tokens\":1}","usage":{"total_tokens":4.2e1}}"#,
            42,
        ),
        ("application/json", deep.as_str(), 42),
        ("application/json", r#"{"tool":{"usage":{"total_tokens":1}}}"#, 100),
        ("application/json", r#"{"usage":{"total_tokens":-5}}"#, 100),
        (
            STREAM,
            "data: {\"usage\":null}\r\n\r\ndata:{\"usage\":\r\ndata: {\"total_tokens\":42}}\r\n\r\ndata: [DONE]\r\n\r\n",
            42,
        ),
        (
            STREAM,
            "data: \"open\n\ndata: {\"usage\":{\"total_tokens\":7}}\n\ndata: {\"usage\":{\"total_tokens\":42}}\n\n",
            42,
        ),
        (STREAM, ": {\"usage\":{\"total_tokens\":1}}\n\nevent: {\"usage\":{\"total_tokens\":1}}\n\n", 100),
    ] {
        for border in 0..reply.len() {
            let chunks: [&[u8]; 2] = reply.as_bytes().split_at(border).into();
            assert_eq!(
                cost(&[&["usage", "total_tokens"]], content_type, &chunks, true),
                expected,
                "{reply} at {border}"
            );
        }
    }
}

#[test]
fn a_stream_that_is_cut_before_all_its_usage_costs_an_estimate() {
    let pointers: [&[&str]; 2] = [&["input"], &["output"]];
    let (start, end): (&[u8], &[u8]) = (b"data: {\"input\": 5}\n\n", b"data: {\"output\": 6}\n\n");
    assert_eq!(cost(&pointers, STREAM, &[start, end], false), 11);
    assert_eq!(cost(&pointers, STREAM, &[start], false), 100);
    assert_eq!(cost(&pointers, STREAM, &[b"data: {}\n\n".as_slice(); 110], false), 110);
}
