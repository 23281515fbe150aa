//! The flags of the commands that configure a plain Envoy.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use postern_compiler::model::web_address::parse_url;
use postern_hub::{Address, Credentials, is_loopback};
use postern_tools::envoy::{HUB_CLUSTER, Upstream, Upstreams};
use url::Url;

use super::Usage;
use super::hub::SecretFlag;

#[derive(clap::Args)]
pub(super) struct EnvoyFlags {
    /// Log every request, and not only those that a policy refuses
    #[arg(long)]
    pub(super) log_all: bool,
    /// Send what passes to this server: for one Service as NAMESPACE/SERVICE=URL, or for all others as URL.
    /// Repeat it for more
    #[arg(long = "upstream", value_name = "[NAMESPACE/SERVICE=]URL", value_parser = upstream_flag)]
    upstreams: Vec<UpstreamFlag>,
    /// How many proxies in front of Envoy append to X-Forwarded-For [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) trusted_hops: Option<u32>,
    /// A `postern hub` for limits to hold across replicas. Repeat it for several that share a store
    #[arg(long = "hub", value_name = "URL", value_parser = server_url)]
    pub(super) hubs: Vec<Url>,
    #[command(flatten)]
    pub(super) secret: SecretFlag,
}

#[derive(Clone)]
struct UpstreamFlag {
    service: Option<String>,
    url: Url,
}

impl EnvoyFlags {
    /// `otherwise` takes the Services for which the flags give no server.
    pub(super) fn upstreams(&self, otherwise: Upstream) -> Result<Upstreams> {
        let mut servers = BTreeMap::new();
        for flag in &self.upstreams {
            if servers.insert(flag.service.clone(), flag.url.clone()).is_some() {
                let services = flag.service.as_deref().unwrap_or("all Services");
                bail!(Usage(format!("--upstream is given twice for {services}")));
            }
        }
        let otherwise = servers.remove(&None).map_or(otherwise, Upstream::Fixed);
        let by_service = servers.into_iter().filter_map(|(service, url)| Some((service?, url))).collect();
        Ok(Upstreams { by_service, otherwise })
    }
}

fn upstream_flag(text: &str) -> Result<UpstreamFlag, String> {
    // A URL may have an equals sign of its own, after its scheme.
    let Some((service, url)) = text.split_once('=').filter(|(service, _)| !service.contains(':')) else {
        return Ok(UpstreamFlag { service: None, url: server_url(text)? });
    };
    let parts: Vec<_> = service.split('/').collect();
    if parts.len() != 2 || parts.contains(&"") {
        return Err("name the Service with its namespace, as in shop/orders=http://127.0.0.1:3000".to_owned());
    }
    Ok(UpstreamFlag { service: Some(service.to_owned()), url: server_url(url)? })
}

/// Where Postern configures Envoy itself, the token can always come from Envoy's environment.
pub(super) fn plain_hub_address(hubs: &[Url], credentials: Arc<Credentials>) -> Address {
    Address {
        cluster: HUB_CLUSTER.to_owned(),
        mtls_cluster: None,
        authority: hubs.first().map(Url::authority).unwrap_or_default().to_owned(),
        credentials,
        token_in_environment: true,
        confidential: hubs
            .iter()
            .all(|hub| hub.scheme() == "https" || hub.host_str().is_some_and(is_loopback)),
    }
}

fn server_url(text: &str) -> Result<Url, String> {
    let url = parse_url(text).map_err(|error| error.to_string())?;
    if url.path() != "/" || url.query().is_some() {
        return Err("give the scheme, host and port only, as in http://127.0.0.1:3000".to_owned());
    }
    Ok(url)
}
