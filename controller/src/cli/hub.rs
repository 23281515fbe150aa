//! `postern hub`, and the flags that other commands share with it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use postern_compiler::key_requests;
use postern_compiler::{Options, compile};
use postern_hub::{
    Credentials, Hub, KeyTables, KnownGateways, OperatorClient, PREVIOUS_SECRET_VARIABLE, Pods,
    SECRET_VARIABLE, Sources, StoreSettings, open_store,
};
use postern_kube::kubernetes_api;
use postern_outbound::external::ExternalClient;
use postern_outbound::http::HttpClient;
use postern_outbound::jwks::Refresher;
use tokio::net::TcpListener;
use url::Url;

use super::input::Input;
use super::{Usage, log_as_json, print, shutdown_signal};

pub(super) const DEFAULT_HUB: &str = "http://127.0.0.1:8082";

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Where to serve; port 0 for any that is free
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8082")]
    listen: SocketAddr,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    secret: SecretFlag,
    /// While the secret is rotated, the file that holds the old one [default: the variable POSTERN_HUB_PREVIOUS_SECRET]
    #[arg(long, value_name = "FILE")]
    previous_secret_file: Option<PathBuf>,
    /// Print this Gateway's token, for POSTERN_HUB_TOKEN in its proxies' environment, and end
    #[arg(long, value_name = "NAMESPACE/NAME")]
    print_token: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct StoreFlag {
    /// Keep the hub's state in Valkey or Redis, at redis://…, rediss://… or redis+sentinel://…, and not in memory
    #[arg(long, value_name = "URL", env = "POSTERN_STORE", hide_env_values = true)]
    pub(super) store: Option<String>,
    /// The most live buckets that one tenant of a Gateway may have in the store
    #[arg(long, value_name = "COUNT", default_value_t = 4_000_000, value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    store_buckets_per_tenant: u64,
}

impl StoreFlag {
    pub(super) fn settings(&self) -> StoreSettings {
        StoreSettings { url: self.store.clone(), buckets_per_tenant: self.store_buckets_per_tenant }
    }
}

#[derive(clap::Args)]
pub(super) struct SecretFlag {
    /// The file that holds the hub's secret [default: the variable POSTERN_HUB_SECRET]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl SecretFlag {
    pub(super) fn secret(&self) -> Result<Option<String>> {
        read_secret(self.secret_file.as_deref(), SECRET_VARIABLE)
    }

    pub(super) fn credentials(&self) -> Result<Arc<Credentials>> {
        let secret = self.secret()?.ok_or_else(|| {
            Usage(format!("give the hub's secret in {SECRET_VARIABLE}, or with --secret-file"))
        })?;
        Credentials::new(&secret).map(Arc::new)
    }
}

/// How a command reaches a hub as its operator.
#[derive(clap::Args)]
pub(super) struct OperatorFlags {
    /// The hub
    #[arg(long, value_name = "URL", default_value = DEFAULT_HUB, value_parser = postern_compiler::model::web_address::parse_url)]
    hub: Url,
    #[command(flatten)]
    secret: SecretFlag,
}

impl OperatorFlags {
    pub(super) fn client(&self) -> Result<OperatorClient> {
        OperatorClient::new(self.hub.clone(), &*self.secret.credentials()?)
    }
}

fn read_secret(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let read = |path: &Path| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(file.map(read).transpose()?.or_else(|| std::env::var(variable).ok()))
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let credentials = args.secret.credentials()?;
    if let Some(gateway) = &args.print_token {
        return print(credentials.token(Some(gateway)) + "\n");
    }
    let mut credentials = vec![credentials];
    if let Some(previous) = read_secret(args.previous_secret_file.as_deref(), PREVIOUS_SECRET_VARIABLE)? {
        credentials.push(Arc::new(Credentials::new(&previous)?));
    }
    log_as_json();
    let mut refresher = Refresher::new(HttpClient::trusting());
    let sources = sources_for_files(&refresher);
    if !args.input.paths.is_empty() {
        let manifests = args.input.read_with_keys().await?;
        // The hub cannot tell which proxies hold headers, and must know the checks of those that do.
        let compilation =
            compile(&manifests.snapshot, &Options { holds_headers: true, ..args.input.options() });
        refresher.track(&key_requests(&manifests.snapshot));
        sources.keys.register(
            compilation
                .gateways
                .values()
                .map(|gateway| (gateway.config.gateway.clone(), &gateway.config.signing_keys)),
        );
        sources.external_client.register(Some(&compilation));
        sources.gateways.register(&compilation);
    }
    let (hub, shutdown) =
        (Hub::new(open_store(&args.store.settings())?, credentials, sources)?, shutdown_signal()?);
    let listener =
        TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    print(format!("ready http://{}\n", listener.local_addr()?))?;
    tokio::select! {
        () = postern_hub::serve(hub, listener) => Ok(()),
        () = shutdown => Ok(()),
    }
}

/// What a hub starts with if its manifests come from files.
pub(super) fn sources_for_files(refresher: &Refresher) -> Sources {
    let external_client = ExternalClient::new(HttpClient::trusting(), kubernetes_api());
    Sources {
        keys: refresher.refetcher.clone(),
        pods: Pods::default(),
        key_tables: KeyTables::default(),
        gateways: KnownGateways::default(),
        tokens_are_in_configs: false,
        external_client: Arc::new(external_client),
    }
}
