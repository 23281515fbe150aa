//! `postern compile`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::status::Status;
use postern_compiler::wasm_plugin::{Attachment, Gap, Placement};
use postern_compiler::{CompiledGateway, Options, compile};
use postern_filter::engine::Engine;
use postern_tools::envoy::{EnvoyConfig, EnvoyOptions, Fallback, Module, Upstream, variant_for};
use postern_tools::manifests::Diagnostic;
use serde_json::json;

use super::envoy_flags::{EnvoyFlags, plain_hub_address};
use super::input::{Input, ModuleFlags, report};
use super::{Reported, Usage, print_json, print_yaml};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// What to write
    #[arg(short, long, value_enum, default_value_t = Format::Wasmplugin)]
    output: Format,
    #[command(flatten)]
    image: ModuleFlags,
    /// For envoy and config: the proxy's port for the first listener, in place of the listener's own
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// For envoy: have Envoy read the module from this file, in place of a copy in the config
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// For envoy: serve Envoy's admin interface, with its stats, on this loopback port
    #[arg(long, value_name = "N")]
    admin_port: Option<u16>,
    #[command(flatten)]
    envoy: EnvoyFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The plugin for each gateway, as YAML: a WasmPlugin, a TrafficExtension or an EnvoyExtensionPolicy
    Wasmplugin,
    /// The filter's config, as JSON
    Config,
    /// A whole Envoy config, as JSON, which is also valid YAML
    Envoy,
    /// The status of each policy and Tenant, as YAML
    Status,
    /// The ListenerSets and NetworkPolicies that Tenants ask for, as YAML
    Tenancy,
    /// The Certificates and DNSEndpoints that TLSPolicies and DNSPolicies ask for, as YAML
    Listeners,
}

/// An invalid policy is an error, and yet there is output: in it, that policy's routes are closed.
pub(super) async fn execute(mut args: Args) -> Result<()> {
    if args.input.holds_headers && matches!(args.output, Format::Wasmplugin) {
        bail!(Usage("--holds-headers is for a plain Envoy; no plugin can ask for that".to_owned()));
    }
    args.input.holds_headers |= matches!(args.output, Format::Envoy);
    let input = &args.input;
    let manifests = input.read_with_keys().await?;
    let hub = args.envoy.hubs.first().map(|_| {
        args.envoy.secret.credentials().map(|credentials| plain_hub_address(&args.envoy.hubs, credentials))
    });
    if hub.is_some() && matches!(args.output, Format::Wasmplugin) {
        bail!(Usage("--hub is for a plain Envoy; under Istio the controller has the hub".to_owned()));
    }
    let compilation = compile(
        &manifests.snapshot,
        &Options { hub: hub.transpose()?.map(|hub| hub.for_compiler()), ..input.options() },
    );
    let mut has_errors = report(&manifests, &compilation).iter().any(Diagnostic::is_error);
    for gateway in compilation.gateways.values() {
        Engine::new(gateway.config.as_ref().clone())?;
    }
    if compilation.gateways.values().any(|gateway| gateway.config.pods.is_some())
        && !matches!(args.output, Format::Status | Format::Tenancy | Format::Listeners)
    {
        eprintln!(
            "warning: the config holds pods' addresses as they are now; compile it again when they change"
        );
    }
    let needs_hub =
        |gateway: &CompiledGateway<'_>| gateway.config.hub.is_none() && !gateway.services.is_empty();
    if compilation.gateways.values().any(needs_hub) {
        eprintln!(
            "warning: some checks are made by the hub, and fail without --hub; give `postern hub` the same files"
        );
    }
    match args.output {
        Format::Wasmplugin => {
            let module = args.image.source()?;
            if module.is_placeholder() {
                eprintln!(
                    "warning: the image is a placeholder; push the module with `postern image push`, and name it with --image"
                );
            }
            let mut plugins = Vec::new();
            for gateway in input.gateways(&compilation)? {
                let (key, spec) = (&gateway.topology.gateway.key, gateway.topology.spec);
                let Attachment { mut placements, gap } = Attachment::of(&manifests.snapshot, key, spec);
                if let Some(gap) = Gap::of_class(&manifests.snapshot, key, spec).or(gap) {
                    let severity = if gateway.has_policies() { "error" } else { "warning" };
                    eprintln!("{severity}: {}", gap.message());
                    has_errors |= gateway.has_policies();
                }
                if placements.is_empty() && !gateway.topology.is_an_ingress() {
                    placements.push(Placement::on_gateway(key));
                }
                let carrier = args.image.carrier().for_proxy(gateway.topology.proxy);
                let manifest = |placement: Placement| {
                    module.manifest(key, &placement.carried_by(carrier), &gateway.config)
                };
                plugins.extend(placements.into_iter().map(manifest));
            }
            print_yaml(&plugins)?;
        }
        Format::Config => {
            let gateway = input.gateway(&compilation)?;
            let ports = args.ports(gateway);
            print_json(&gateway.config_on(|port| ports[&port]))?;
        }
        Format::Envoy => print_json(&args.envoy_config(&manifests.snapshot, input.gateway(&compilation)?)?)?,
        Format::Tenancy | Format::Listeners => {
            let is_for_tenants = matches!(args.output, Format::Tenancy);
            let wanted = compilation
                .provisions
                .wanted
                .iter()
                .filter(|(key, _)| key.kind.decided_by().is_empty() == is_for_tenants);
            print_yaml(&wanted.map(|(_, provision)| provision.manifest.clone()).collect::<Vec<_>>())?;
        }
        Format::Status => {
            print_yaml(&compilation.statuses.values().map(status_document).collect::<Vec<_>>())?
        }
    }
    if has_errors {
        bail!(Reported);
    }
    Ok(())
}

impl Args {
    /// The proxy's port for each listener's.
    fn ports(&self, gateway: &CompiledGateway<'_>) -> std::collections::BTreeMap<u16, u16> {
        let tables = &gateway.topology.tables;
        let first = tables.first().map(|table| table.port).zip(self.port);
        let own = tables
            .iter()
            .map(|table| (table.port, if table.service.is_some() { table.port } else { table.proxy_port }));
        own.chain(first).collect()
    }

    fn envoy_config(&self, snapshot: &Snapshot, gateway: &CompiledGateway<'_>) -> Result<serde_json::Value> {
        let site = EnvoyOptions {
            address: "0.0.0.0",
            module: crate::module::MODULE,
            upstreams: self.envoy.upstreams(Upstream::Services)?,
            trusted_hops: self.envoy.trusted_hops,
            certificates: Fallback::Files,
            hubs: self.envoy.hubs.clone(),
            logs_all: self.envoy.log_all,
        };
        let envoy_config = EnvoyConfig::new(snapshot, gateway, &site);
        for warning in &envoy_config.warnings {
            eprintln!("warning: {warning}");
        }
        if gateway.config.signing_keys.iter().any(|set| set.origin.is_some()) {
            eprintln!(
                "warning: the config holds the issuers' keys as they are now; compile it again when they rotate"
            );
        }
        let inline = variant_for(site.module, &gateway.config)?;
        let module = self.module.as_deref().map_or(Module::Inline(&inline), Module::File);
        Ok(envoy_config.standalone(&self.ports(gateway), &module, self.admin_port))
    }
}

fn status_document(status: &Status<'_>) -> serde_json::Value {
    let mut document = status.object.key.skeleton();
    (document["apiVersion"], document["status"]) = (json!(status.object.api_version), status.json());
    document
}
