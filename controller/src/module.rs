//! The Wasm module that the build script has built.

use anyhow::Result;
use postern_tools::envoy::without_request_bodies;

/// The filter, built for `wasm32-unknown-unknown`.
pub(crate) const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/postern.wasm"));

/// Which module serves the proxies whose configs can change.
#[derive(clap::Args)]
pub(crate) struct ModuleChoice {
    /// Use the module that Envoy never calls for a request's body. It closes the routes whose policies read one
    #[arg(long)]
    no_request_bodies: bool,
}

impl ModuleChoice {
    pub(crate) fn bytes(&self) -> Result<Vec<u8>> {
        if self.no_request_bodies { without_request_bodies(MODULE) } else { Ok(MODULE.to_vec()) }
    }
}
