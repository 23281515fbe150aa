//! What the tests need to use Postern from outside: its binary, real Envoy, and clients for both.
//!
//! Everything listens on loopback, on ports that the system picks, and ends with the test that started it.

mod binary;
mod burst;
mod controller;
mod envoy;
pub mod envoy_gateway;
mod folder;
mod http;
mod hub;
mod issuer;
mod istio;
mod kubernetes;
pub mod manifest;
mod mesh;
mod pki;
mod process;
mod recording;
mod registry;
mod run;
mod scenario;
mod server;
mod terminal;
mod wait;
mod waypoint;
mod wire;

pub use binary::{Output, finish, path as postern_path, postern, postern_with_input, postern_within, python};
pub use burst::Burst;
pub use controller::{Chart, Controller};
pub use envoy::{Admin, Headers, PLUGIN_IN_BOOTSTRAP, PlainEnvoy};
pub use folder::Folder;
pub use http::{Request, Response, get, post};
pub use hub::{Hub, Valkey};
pub use issuer::{Answer, Issuer, SigningKey, fixture_jwks, fixture_token};
pub use istio::Istio;
pub use kubernetes::{Crds, Kubernetes, Write};
pub use mesh::{GatewayPod, Mesh, MeshSettings, Proxy};
pub use pki::{Authority, Identity};
pub use process::{Process, children_of, cpu_time, free_port, resident_bytes};
pub use recording::Recording;
pub use registry::Registry;
pub use run::Run;
pub use scenario::{Backends, Ingress, Scenario, base as base_manifests};
pub use server::{Received, Server};
pub use terminal::{Example, Terminal, manifests_in};
pub use wait::{eventually, eventually_within};
pub use waypoint::Waypoint;
pub use wire::{ByteBackend, Upload};

use std::path::{Path, PathBuf};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).ok().filter(|text| !text.is_empty()).map_or(default, |text| text.parse().unwrap())
}

/// Other projects' data, which `POSTERN_UPSTREAM` names. Without it `suite` is skipped, and says so.
pub fn upstream(suite: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("POSTERN_UPSTREAM").map(PathBuf::from);
    if folder.is_none() {
        // Not `eprintln!`, which the test harness would hide.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped {suite}: POSTERN_UPSTREAM is not set\n").as_bytes(),
        )
        .unwrap();
    }
    folder
}

/// The entries of a folder, in order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// Every document of a YAML stream.
pub fn documents(yaml: &str) -> Vec<serde_json::Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

/// The condition of that type in an object's status, or null.
pub fn condition<'a>(object: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.into_iter().find(|condition| condition["type"] == name).unwrap_or(&serde_json::Value::Null)
}

#[expect(deprecated, reason = "the binary uses ring too")]
fn ring() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For the servers that tests start, so it uses no proxy and trusts no authority of the system's.
pub fn http_client() -> reqwest::blocking::ClientBuilder {
    ring().install_default().ok();
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([])
}
