//! What the controller is told on its command line.

use std::net::SocketAddr;

use postern_compiler::Options;
use postern_compiler::wasm_plugin::{Carrier, ModuleSource};
use postern_outbound::http::Allowed;

use crate::admission::WebhookSettings;
use crate::hub::HubSettings;
use crate::source::Selection;

pub struct Settings {
    pub selection: Selection,
    pub options: Options,
    pub module: ModuleSource,
    /// What carries a config to Istio's proxies.
    pub carrier: Carrier,
    pub allowed_fetches: Vec<Allowed>,
    /// For the lease. Absent: the client's own.
    pub namespace: Option<String>,
    pub lease_seconds: u64,
    /// For health, readiness and metrics.
    pub listen: Option<SocketAddr>,
    pub hub: Option<HubSettings>,
    pub webhook: Option<WebhookSettings>,
}
