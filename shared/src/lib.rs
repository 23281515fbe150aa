//! The contracts between Postern's controller and its filter.
//!
//! ```text
//! controller ── config::Config (JSON) ──► filter
//!      ├──────── expr: parsed by both ──────┤
//!      └──────── hub: calls and replies ────┘
//! ```
//!
//! Everything here builds for `wasm32-unknown-unknown` and runs inside the proxy, so it must not panic.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

pub mod config;
pub mod expr;
pub mod hostname;
pub mod hub;
pub mod profile;
pub mod service;
pub mod session;
pub mod suggest;
