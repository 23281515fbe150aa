//! Turns a snapshot into each Gateway's config and each policy's status.
//!
//! ```text
//! JSON ─► model ─► Snapshot ─► topology (listeners, routes) ─► attach (policies by target) ─► merge ─► emit ─► Config
//!                                                                                              └────► status
//! ```
//!
//! [`compile`] is a pure function. This crate depends on no runtime or client, and its `clippy.toml` forbids files,
//! sockets, processes, the environment and clocks.

mod api_keys;
pub mod attach;
pub mod backends;
mod budget;
mod cache;
mod compiler;
mod condition;
mod context;
mod emit;
mod findings;
mod gateway;
mod hostname_conflicts;
mod interner;
pub mod lint;
mod logins;
mod long_quotas;
pub mod merge;
pub mod model;
mod options;
mod plan;
pub mod pods;
mod precompute;
pub mod provision;
mod resolutions;
mod services;
mod signing_keys;
pub mod snapshot;
pub mod status;
mod surroundings;
mod switched_off;
mod telemetry;
pub mod tenants;
pub mod topology;
mod unsupported;
pub mod wasm_plugin;
mod workloads;

pub use api_keys::{HeldKey, KeyShard, KeyTable, keys_named_like, keys_of, with_only_keys};
pub use compiler::{Compilation, Compiler, compile};
pub use findings::some_of;
pub use gateway::CompiledGateway;
pub use options::{HubAddress, Options, TokenSource};
pub use plan::kuadrant_limits_come_first;
pub use provision::listener_sets;
pub use signing_keys::key_requests;
pub use workloads::{GatewayPods, gateway_pods};
