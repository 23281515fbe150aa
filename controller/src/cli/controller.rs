//! `postern controller`.

use std::net::SocketAddr;

use anyhow::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::input::{Dialects, ModuleFlags};
use super::shutdown_signal;
use crate::cluster::{self, Selection, Settings};
use crate::compile::Options;
use crate::jwks::Allowed;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    dialects: Dialects,
    #[command(flatten)]
    module: ModuleFlags,
    /// An internal CIDR, hostname or *.suffix from which policies may have keys fetched. Repeat it for more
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
}

/// What to read from a cluster, and how large a config it can store.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterFlags {
    /// Also take kuadrant.io policies. Never use it beside a running Kuadrant
    #[arg(long)]
    kuadrant: bool,
    /// Read Secrets in this namespace only. Repeat it for more
    #[arg(long, value_name = "NAMESPACE")]
    secret_namespace: Vec<String>,
    /// The most that one Gateway's config may take. etcd stores 1536 KiB by default
    #[arg(long, value_name = "N", default_value_t = 1280, value_parser = clap::value_parser!(u32).range(4..))]
    config_budget_kib: u32,
}

impl ClusterFlags {
    pub(super) fn selection(&self) -> Selection {
        Selection { kuadrant: self.kuadrant, secret_namespaces: self.secret_namespace.clone() }
    }

    pub(super) fn options(&self, dialects: &Dialects) -> Options {
        Options { size_budget: Some(self.config_budget_kib as usize * 1024), ..dialects.options() }
    }
}

pub(super) async fn execute(args: Args) -> Result<()> {
    // Libraries stay quiet: their messages can quote objects, Secrets among them.
    let ours = Targets::new().with_target("postern", Level::INFO);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr))
        .with(ours)
        .init();
    let shutdown = shutdown_signal()?;
    let settings = Settings {
        selection: args.cluster.selection(),
        options: args.cluster.options(&args.dialects),
        module: args.module.source()?,
        allowed_fetches: args.allow_fetch,
        namespace: args.namespace,
        lease_seconds: args.lease_seconds,
        listen: args.listen,
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    if settings.module.is_placeholder() {
        tracing::warn!("--image is a placeholder; push the module with `postern image push`, and name it");
    }
    cluster::run(settings, shutdown).await
}
