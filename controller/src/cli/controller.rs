//! `postern controller`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use postern_compiler::Options;
use postern_kube::{self, HubSettings, MtlsSettings, Settings, WebhookSettings};
use postern_outbound::http::Allowed;

use super::hub::StoreFlag;
use super::input::{ClusterFlags, Dialects, ModuleFlags};
use super::{log_as_json, shutdown_signal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    dialects: Dialects,
    #[command(flatten)]
    module: ModuleFlags,
    /// An internal CIDR, hostname or *.suffix that policies may have the controller call. Repeat it for more
    #[arg(long, value_name = "DESTINATION")]
    allow_fetch: Vec<Allowed>,
    /// Where to keep the lease [default: the pod's namespace, or the kubeconfig's]
    #[arg(long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// How long after the leader dies another replica takes over
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(2..=3600))]
    lease_seconds: u64,
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Serve the admission webhook here
    #[arg(long, value_name = "ADDRESS:PORT")]
    webhook_listen: Option<SocketAddr>,
    /// The ValidatingWebhookConfiguration to give a certificate, which is kept in a Secret of the same name
    #[arg(long, value_name = "NAME", default_value = "postern-webhook")]
    webhook_name: String,
    /// The Service through which proxies reach the hub. Without it there is none, and limits are per replica
    #[arg(long, value_name = "HOST:PORT")]
    hub_service: Option<String>,
    /// Proxies reach the hub by the mesh's mTLS, so they may send it clients' credentials
    #[arg(long)]
    hub_mesh_tls: bool,
    /// Get a certificate from this istiod, and have Istio's proxies reach the hub by mTLS, on its Service's port 8083
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "hub_mesh_tls")]
    hub_istiod: Option<String>,
    /// The folder with the mesh's root-cert.pem, and the pod's istio-token
    #[arg(long, value_name = "FOLDER", default_value = "/var/run/secrets/istio")]
    hub_istio_files: PathBuf,
    /// Where this replica's hub listens for mTLS
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "0.0.0.0:8083")]
    hub_mtls_listen: SocketAddr,
    /// Where this replica's hub listens
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "0.0.0.0:8082")]
    hub_listen: SocketAddr,
    /// This replica's address, to which the others forward while it leads and there is no store
    #[arg(long, value_name = "IP", env = "POD_IP")]
    hub_advertise: Option<IpAddr>,
    /// A headless Service over the replicas, so that a sidecar uses mTLS when one forwards to the leader
    #[arg(long, value_name = "HOST:PORT")]
    hub_peer_service: Option<String>,
    #[command(flatten)]
    store: StoreFlag,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    log_as_json();
    let shutdown = shutdown_signal()?;
    let settings = Settings {
        selection: args.cluster.selection(),
        options: Options {
            hub_has_pods: true,
            hub_has_store: Some(args.hub_service.is_some() && args.store.store.is_some()),
            ..args.cluster.options(&args.dialects)
        },
        module: args.module.source()?,
        carrier: args.module.carrier(),
        allowed_fetches: args.allow_fetch,
        namespace: args.namespace,
        lease_seconds: args.lease_seconds,
        listen: args.listen,
        webhook: args.webhook_listen.map(|listen| WebhookSettings { listen, name: args.webhook_name }),
        hub: args.hub_service.map(|service| HubSettings {
            listen: args.hub_listen,
            service,
            advertise: args.hub_advertise,
            peer_service: args.hub_peer_service,
            store: args.store.settings(),
            mesh_tls: args.hub_mesh_tls,
            mtls: args.hub_istiod.map(|istiod| MtlsSettings {
                listen: args.hub_mtls_listen,
                istiod,
                files: args.hub_istio_files,
            }),
        }),
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    if settings.module.is_placeholder() {
        tracing::warn!("--image is a placeholder; push the module with `postern image push`, and name it");
    }
    postern_kube::run(settings, shutdown).await
}
