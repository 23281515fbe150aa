//! Compiles Gateway API and policy resources into the filter's config, and delivers it.
//!
//! ```text
//! manifests, cluster ─► api (one model) ─► Snapshot ─► compile ─► Config + statuses ─► envoy, cluster
//!                            jwks (signing keys) ──┘
//! ```
//!
//! The command line is the public interface; this library exists so that it can be tested in parts.

mod api;
mod cli;
mod cluster;
mod compile;
mod crds;
mod envoy;
mod explain;
mod exposure;
mod hub;
mod image;
mod jwks;
mod manifests;
mod migrate;
mod outside;
mod pods;
mod rego;
mod roster;
mod snapshot;
mod suite;
mod wasm_plugin;

pub use cli::main;

/// The filter, built for `wasm32-unknown-unknown`.
const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/postern.wasm"));

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
