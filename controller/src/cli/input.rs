//! The flags and steps that every command that reads manifests shares.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::{Carrier, ModuleSource, PLACEHOLDER_IMAGE};
use postern_compiler::{Compilation, CompiledGateway, Options, compile, key_requests, lint};
use postern_kube::Selection;
use postern_outbound::http::HttpClient;
use postern_outbound::image::Image;
use postern_outbound::jwks::Refresher;
use postern_outbound::rego::Sandbox;
use postern_tools::manifests::{self, Diagnostic, Manifests};
use sha2::{Digest, Sha256};

use super::{Reported, Usage};
use crate::module::ModuleChoice;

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
    /// The proxy is a plain Envoy with allow_on_headers_stop_iteration, as `run` and `compile -o envoy` always have it
    #[arg(long)]
    pub(super) holds_headers: bool,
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
            hub_has_store: None,
            holds_headers: false,
        }
    }

    /// Runs the Rego whose result can be known before any request.
    pub(super) async fn run_programs(&self, snapshot: &mut Snapshot) {
        if !snapshot.has_external_checks() {
            return;
        }
        // A fault that may pass gets a second try, in a new child.
        for _ in 0..2 {
            let consulted = compile(snapshot, &Options { holds_headers: true, ..self.options() }).consulted;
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
    pub(super) fn snapshot(&self) -> &Snapshot {
        match self {
            Self::Cluster(snapshot, _) => snapshot,
            Self::Files(manifests, _) => &manifests.snapshot,
        }
    }

    /// Compiles, and prints the problems of files. A cluster has its own in statuses.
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
    pub(super) fn options(&self) -> Options {
        Options { holds_headers: self.holds_headers, ..self.dialects.options() }
    }

    /// The cluster, unless there is a `-f`. For a request, from `client`, its pod and the issuers' keys are read too.
    pub(super) async fn files_or_cluster(
        &self,
        flags: &ClusterFlags,
        client: Option<IpAddr>,
    ) -> Result<Source> {
        if self.paths.is_empty() {
            let mut snapshot = postern_kube::read_snapshot(&flags.selection(), client).await?;
            self.dialects.run_programs(&mut snapshot).await;
            return Ok(Source::Cluster(snapshot.into(), flags.options(&self.dialects)));
        }
        let manifests = if client.is_some() {
            self.read_with_keys().await?
        } else {
            self.well_formed(self.read().await)?
        };
        Ok(Source::Files(manifests.into(), self.options()))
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
        let mut refresher = Refresher::new(HttpClient::trusting());
        refresher.track(&key_requests(&manifests.snapshot));
        manifests.snapshot.signing_keys = refresher.first_results().await;
        Ok(manifests)
    }

    pub(super) fn compile<'s>(&self, manifests: &'s Manifests) -> Compilation<'s> {
        compile(&manifests.snapshot, &self.options())
    }

    /// The Gateway that `--gateway` names, or else all.
    pub(super) fn gateways<'a, 's>(
        &self,
        compilation: &'a Compilation<'s>,
    ) -> Result<Vec<&'a CompiledGateway<'s>>> {
        let is_chosen = |gateway: &&CompiledGateway<'_>| {
            // An ingress gateway also answers to the names of Istio's Gateways on it.
            let servers = gateway.topology.listeners.iter().filter(|listener| listener.spec.server.is_some());
            let mut keys = servers.map(|listener| &listener.owner.key).chain([&gateway.topology.gateway.key]);
            self.gateway
                .as_ref()
                .is_none_or(|chosen| keys.any(|key| *chosen == key.path() || *chosen == key.name))
        };
        let chosen: Vec<_> = compilation.gateways.values().filter(is_chosen).collect();
        match (&self.gateway, compilation.gateways.is_empty()) {
            (_, true) => {
                bail!(
                    "there is no Gateway in the input; add the one that the routes name in `parentRefs` or `gateways`"
                )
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
        let mut chosen = self.gateways(compilation)?;
        // An ingress gateway with no policy on it is not what was meant, if there is any other.
        let may_be_meant = |gateway: &&CompiledGateway<'_>| {
            !gateway.topology.is_an_ingress()
                || gateway.paths.iter().any(|(_, merged)| !merged.policies.is_empty())
        };
        if chosen.iter().any(may_be_meant) {
            chosen.retain(may_be_meant);
        }
        match chosen.as_slice() {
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
    for diagnostic in diagnostics.iter() {
        eprintln!("{diagnostic}");
    }
    diagnostics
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
    /// What carries the config to Istio's proxies
    #[arg(long, value_enum, value_name = "KIND", ignore_case = true, default_value_t = Delivery::Wasmplugin)]
    delivery: Delivery,
    #[command(flatten)]
    choice: ModuleChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Delivery {
    /// Every supported Istio has it
    Wasmplugin,
    /// Istio has it from 1.30 on
    Trafficextension,
}

impl ModuleFlags {
    pub(super) fn carrier(&self) -> Carrier {
        match self.delivery {
            Delivery::Wasmplugin => Carrier::WasmPlugin,
            Delivery::Trafficextension => Carrier::TrafficExtension,
        }
    }

    /// A reference without a digest is pinned to this release's own module, so the two cannot disagree.
    pub(super) fn source(&self) -> Result<ModuleSource> {
        let reference = &self.image;
        let url = if reference.contains("://") { reference.clone() } else { format!("oci://{reference}") };
        let sha256 = match url.split_once("@sha256:") {
            Some((_, digest)) => digest.to_owned(),
            None if url.starts_with("oci://") => {
                Image::build(&self.choice.bytes()?)?.digest().replace("sha256:", "")
            }
            None => hex::encode(Sha256::digest(self.choice.bytes()?)),
        };
        if sha256.len() != 64 || !sha256.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
            bail!(Usage(format!("the digest in {reference} is not a SHA-256")));
        }
        Ok(ModuleSource { url, sha256, pull_secret: self.image_pull_secret.clone() })
    }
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
