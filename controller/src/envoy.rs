//! Envoy without Istio: a config that routes as Istio's would, and a local Envoy to run it.

mod backends;
mod config;
mod echo;
mod process;
mod routes;
mod tls;

pub(crate) use backends::{HUB_CLUSTER, Upstream};
pub(crate) use config::{Blueprint, Module, Site};
pub(crate) use echo::serve_echo;
pub(crate) use process::Replica;
pub(crate) use tls::Fallback;
