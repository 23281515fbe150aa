//! Envoy without Istio: a config that routes as Istio's would, and a local Envoy to run it.

mod access_log;
mod backends;
mod config;
mod echo;
mod process;
mod routes;
mod tls;
mod variant;
mod xds;

pub use backends::{HUB_CLUSTER, Upstream, Upstreams};
pub use config::{EnvoyConfig, EnvoyOptions, Module};
pub use echo::serve_echo;
pub use process::{ChosenPorts, Replica};
pub use tls::Fallback;
pub use variant::{variant_for, without_request_bodies};
