//! Decides each request inside Envoy.
//!
//! ```text
//! Envoy ─► proxy (host calls) ─► engine: route ─► authenticate ─► isolate ─► authorize ─► limit
//! postern explain ───────────────┘
//! ```
//!
//! A panic here takes a worker's VM down, so the usual ways to one are denied.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

pub mod engine;
#[cfg(all(feature = "proxy", target_arch = "wasm32"))]
mod proxy;
