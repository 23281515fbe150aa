//! The Wasm module that `build.rs` has built.

/// The filter, built for `wasm32-unknown-unknown`.
pub(crate) const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/postern.wasm"));
