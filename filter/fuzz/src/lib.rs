//! What is fuzzed, and from which seeds. A panic is a failure, since it would end a worker's VM.
//!
//! `make fuzz` searches with libFuzzer, and `tests/mutation.rs` has a short seeded run for every build.

mod bodies;
mod configs;
mod credentials;
mod expressions;
mod host;
mod hub;
mod setup;
mod usage;

pub use bodies::check_the_reading;

pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Says whether the input got past every check, as each seed must.
    pub run: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 9] = [
    expressions::CEL,
    expressions::SELECTORS,
    credentials::TOKENS,
    credentials::REQUESTS,
    usage::SCANNERS,
    bodies::BODIES,
    hub::REPLIES,
    hub::SHARED_DATA,
    configs::CONFIGS,
];
