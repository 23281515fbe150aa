//! The flags and steps that every command that reads manifests shares.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use url::Url;

use super::controller::ClusterFlags;
use super::hub::SecretFlag;
use super::{Reported, Usage};
use crate::cluster;
use crate::compile::{Compilation, CompiledGateway, Options, compile, key_requests, lint};
use crate::envoy::HUB_CLUSTER;
use crate::hub::{Address, Credentials, is_loopback};
use crate::jwks::{self, Fetcher, Refresher};
use crate::manifests::{self, Diagnostic, Manifests};
use crate::rego::Sandbox;
use crate::snapshot::Snapshot;
use crate::wasm_plugin::{ModuleSource, PLACEHOLDER_IMAGE};

/// What the controller allows a Gateway's config, unless it is told otherwise.
pub(super) const DEFAULT_BUDGET_KIB: usize = 1280;

#[derive(clap::Args)]
pub(super) struct Input {
    /// A manifest file, a folder of them, or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    pub(super) paths: Vec<PathBuf>,
    /// The Gateway to use, when there are several
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub(super) gateway: Option<String>,
    #[command(flatten)]
    pub(super) dialects: Dialects,
}

#[derive(Clone, clap::Args)]
pub(super) struct Dialects {
    /// Where kuadrant.io/v1 policies look for Secrets
    #[arg(long, value_name = "NAMESPACE", default_value = "kuadrant-system")]
    kuadrant_namespace: String,
    /// Istio's root namespace
    #[arg(long, value_name = "NAMESPACE", default_value = "istio-system")]
    istio_namespace: String,
}

impl Dialects {
    pub(super) fn options(&self) -> Options {
        Options {
            kuadrant_namespace: self.kuadrant_namespace.clone(),
            istio_namespace: self.istio_namespace.clone(),
            size_budget: None,
            hub: None,
            hub_has_pods: false,
        }
    }

    /// Runs the Rego whose result can be known before any request.
    pub(super) async fn run_programs(&self, snapshot: &mut Snapshot) {
        if !snapshot.has_outside_checks() {
            return;
        }
        // A fault that may pass gets a second try, in a new child.
        for _ in 0..2 {
            let consulted = compile(snapshot, &self.options()).consulted;
            if Sandbox::default().catch_up(Arc::make_mut(&mut snapshot.rego), consulted, None).await {
                break;
            }
        }
    }
}

/// What a command that can also read a cluster has read.
pub(super) enum Source {
    Files(Box<Manifests>, Options),
    Cluster(Box<Snapshot>, Options),
}

impl Source {
    /// Also prints the problems of files. A cluster has its own in statuses.
    pub(super) fn compile(&self) -> Compilation<'_> {
        match self {
            Self::Cluster(snapshot, options) => compile(snapshot, options),
            Self::Files(manifests, options) => {
                let compilation = compile(&manifests.snapshot, options);
                report(manifests, &compilation);
                compilation
            }
        }
    }
}

impl Input {
    /// The cluster, unless there is a `-f`. For a request, from `client`, its pod and the issuers' keys are read too.
    pub(super) async fn files_or_cluster(
        &self,
        flags: &ClusterFlags,
        client: Option<IpAddr>,
    ) -> Result<Source> {
        if self.paths.is_empty() {
            let mut snapshot = cluster::read_snapshot(&flags.selection(), client).await?;
            self.dialects.run_programs(&mut snapshot).await;
            return Ok(Source::Cluster(snapshot.into(), flags.options(&self.dialects)));
        }
        let manifests = if client.is_some() {
            self.read_with_keys().await?
        } else {
            self.well_formed(self.read().await)?
        };
        Ok(Source::Files(manifests.into(), self.dialects.options()))
    }

    /// Fails, having said why, unless all of the input could be read.
    pub(super) fn well_formed(&self, manifests: Manifests) -> Result<Manifests> {
        if manifests.is_malformed() {
            report(&manifests, &self.compile(&manifests));
            bail!(Reported);
        }
        Ok(manifests)
    }

    pub(super) async fn read(&self) -> Manifests {
        let mut manifests = Manifests::parse(&manifests::load(&self.paths));
        self.dialects.run_programs(&mut manifests.snapshot).await;
        manifests
    }

    /// Reads the manifests, and tries once to fetch each issuer's keys.
    pub(super) async fn read_with_keys(&self) -> Result<Manifests> {
        let mut manifests = self.well_formed(self.read().await)?;
        let mut refresher = Refresher::new(Fetcher::default());
        refresher.follow(&key_requests(&manifests.snapshot));
        manifests.snapshot.signing_keys = refresher.first_results().await;
        Ok(manifests)
    }

    pub(super) fn compile<'s>(&self, manifests: &'s Manifests) -> Compilation<'s> {
        compile(&manifests.snapshot, &self.dialects.options())
    }

    /// The Gateway that `--gateway` names, or else all.
    pub(super) fn gateways<'a, 's>(
        &self,
        compilation: &'a Compilation<'s>,
    ) -> Result<Vec<&'a CompiledGateway<'s>>> {
        let is_chosen = |gateway: &&CompiledGateway<'_>| {
            let key = &gateway.topology.gateway.key;
            self.gateway.as_ref().is_none_or(|chosen| *chosen == key.path() || *chosen == key.name)
        };
        let chosen: Vec<_> = compilation.gateways.values().filter(is_chosen).collect();
        match (&self.gateway, compilation.gateways.is_empty()) {
            (_, true) => {
                bail!("there is no Gateway in the input; add the one that the routes name in `parentRefs`")
            }
            (Some(name), _) if chosen.is_empty() => {
                bail!(Usage(format!("there is no Gateway {name}; there is {}", names(compilation))))
            }
            _ => Ok(chosen),
        }
    }

    pub(super) fn gateway<'a, 's>(
        &self,
        compilation: &'a Compilation<'s>,
    ) -> Result<&'a CompiledGateway<'s>> {
        match self.gateways(compilation)?.as_slice() {
            [only] => Ok(only),
            _ => bail!(Usage(format!(
                "there are several Gateways; choose with --gateway from {}",
                names(compilation)
            ))),
        }
    }
}

fn names(compilation: &Compilation<'_>) -> String {
    compilation.gateways.keys().map(|key| key.path()).collect::<Vec<_>>().join(", ")
}

/// Prints every problem on standard error, and returns them.
pub(super) fn report(manifests: &Manifests, compilation: &Compilation<'_>) -> Vec<Diagnostic> {
    let oversized = lint::over_budget(compilation, DEFAULT_BUDGET_KIB);
    let diagnostics = manifests.diagnostics(compilation.findings.all().chain(oversized.all()));
    diagnostics.iter().for_each(|diagnostic| eprintln!("{diagnostic}"));
    diagnostics
}

/// The flags of a plain Envoy.
#[derive(clap::Args)]
pub(super) struct EnvoyFlags {
    /// Send all that passes to this server, whichever Service a route names
    #[arg(long, value_name = "URL", value_parser = server_url)]
    pub(super) upstream: Option<Url>,
    /// How many proxies in front of Envoy append to X-Forwarded-For [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) trusted_hops: Option<u32>,
    /// A `postern hub` for limits to hold across replicas. Repeat it for several that share a store
    #[arg(long = "hub", value_name = "URL", value_parser = server_url)]
    pub(super) hubs: Vec<Url>,
    #[command(flatten)]
    pub(super) secret: SecretFlag,
}

/// Where Postern configures Envoy itself, the token can always come from Envoy's environment.
pub(super) fn plain_hub_address(hubs: &[Url], credentials: Arc<Credentials>) -> Address {
    Address {
        cluster: HUB_CLUSTER.to_owned(),
        authority: hubs.first().map(Url::authority).unwrap_or_default().to_owned(),
        credentials,
        token_in_environment: true,
        confidential: hubs
            .iter()
            .all(|hub| hub.scheme() == "https" || hub.host_str().is_some_and(is_loopback)),
    }
}

fn server_url(text: &str) -> Result<Url, String> {
    let url = jwks::parse_url(text)?;
    if url.path() != "/" || url.query().is_some() {
        return Err("give the scheme, host and port only, as in http://127.0.0.1:3000".to_owned());
    }
    Ok(url)
}

/// Where proxies get the module.
#[derive(clap::Args)]
pub(super) struct ModuleFlags {
    /// The module's image, for WasmPlugins. Without a digest, it is pinned to this release's
    #[arg(long, value_name = "REF", default_value = PLACEHOLDER_IMAGE)]
    image: String,
    /// The Secret, in each Gateway's namespace, with which to pull it
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Option<String>,
}

impl ModuleFlags {
    pub(super) fn source(&self) -> Result<ModuleSource> {
        ModuleSource::new(&self.image, self.image_pull_secret.clone())
            .map_err(|error| Usage(error.to_string()).into())
    }
}
