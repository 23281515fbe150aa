//! `postern run`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use postern_compiler::model::Body;
use postern_compiler::model::external::Service;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{CompiledGateway, Options, compile, key_requests};
use postern_filter::engine::Engine;
use postern_hub::{
    Address, Credentials, Freshness, Hub, Sources, WRISTBAND_KEYS_PATH, WRISTBANDS_PATH, open_store,
};
use postern_outbound::http::HttpClient;
use postern_outbound::jwks::Refresher;
use postern_tools::envoy::{ChosenPorts, EnvoyConfig, EnvoyOptions, Fallback, Replica, Upstream, serve_echo};
use postern_tools::manifests::{self, File, Manifests};
use tokio::net::TcpListener;
use url::Url;

use super::envoy_flags::{EnvoyFlags, plain_hub_address};
use super::hub::{StoreFlag, sources_for_files};
use super::input::{Input, report};
use super::run_folder::{self, SECRET_FILE};
use super::{Usage, print, shutdown_signal};

/// Files are compared by content, which also works for links that are swapped and for mounted folders.
const POLL_PERIOD: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The port for the first listener; 0 for any that is free. Other listeners and replicas get free ports
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The loopback port for the first replica's admin interface, which has its stats [default: any that is free]
    #[arg(long, value_name = "N")]
    admin_port: Option<u16>,
    /// Envoy's worker threads
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// How many Envoys to run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    replicas: u16,
    #[command(flatten)]
    envoy: EnvoyFlags,
    #[command(flatten)]
    store: StoreFlag,
}

pub(super) async fn execute(mut args: Args) -> Result<()> {
    args.input.holds_headers = true;
    let files = manifests::load(&args.input.paths);
    let manifests = args.input.well_formed(Manifests::parse(&files))?;
    if args.port != 0 && args.admin_port == Some(args.port) {
        bail!(Usage("--port and --admin-port need different ports".to_owned()));
    }
    let upstreams = args.envoy.upstreams(Upstream::Echo(serve_echo().await?))?;
    let folder = run_folder::create()?;
    let (shutdown, refresher) = (shutdown_signal()?, Refresher::new(HttpClient::trusting()));
    let sources = sources_for_files(&refresher);
    let (hubs, hub) = start_hub(&args, &sources, &folder.path().join(SECRET_FILE)).await?;
    run_folder::announce(folder.path(), &args.input.paths, &hubs[0])?;
    let site = EnvoyOptions {
        logs_all: args.envoy.log_all,
        address: "127.0.0.1",
        module: crate::module::MODULE,
        upstreams,
        trusted_hops: args.envoy.trusted_hops,
        certificates: Fallback::self_signed()?,
        hubs,
    };

    let mut run = Run {
        snapshot: manifests.snapshot.clone(),
        refresher,
        hub,
        sources,
        replicas: Vec::new(),
        said: BTreeSet::new(),
        args,
        site,
        files,
        manifests,
    };
    let result = tokio::select! {
        result = run.serve(folder.path()) => result,
        () = shutdown => Ok(()),
    };
    for replica in run.replicas {
        replica.stop().await;
    }
    result
}

/// Serves a hub on loopback, unless there are others to use. Leaves its secret in a file, for `postern limits`.
async fn start_hub(args: &Args, sources: &Sources, secret_file: &Path) -> Result<(Vec<Url>, Address)> {
    if !args.envoy.hubs.is_empty() {
        return Ok((
            args.envoy.hubs.clone(),
            plain_hub_address(&args.envoy.hubs, args.envoy.secret.credentials()?),
        ));
    }
    let secret = args.envoy.secret.secret()?.map_or_else(Credentials::random_secret, Ok)?;
    std::fs::write(secret_file, &secret)?;
    let (credentials, listener) =
        (Arc::new(Credentials::new(&secret)?), TcpListener::bind("127.0.0.1:0").await?);
    let url: Url = format!("http://{}", listener.local_addr()?).parse()?;
    let hub = Hub::new(open_store(&args.store.settings())?, vec![credentials.clone()], sources.clone())?;
    tokio::spawn(postern_hub::serve(hub, listener));
    Ok((vec![url.clone()], plain_hub_address(&[url], credentials)))
}

struct Run {
    hub: Address,
    sources: Sources,
    args: Args,
    site: EnvoyOptions,
    /// As they were last acted on.
    files: Vec<File>,
    /// The last that were well formed.
    manifests: Manifests,
    /// What is being served: those manifests, less the keys that have been revoked since.
    snapshot: Snapshot,
    refresher: Refresher,
    replicas: Vec<Replica>,
    /// The problems and listeners that have been printed, and still hold.
    said: BTreeSet<String>,
}

impl Run {
    async fn serve(&mut self, folder: &Path) -> Result<()> {
        self.refresher.track(&key_requests(&self.snapshot));
        let mut keys = self.refresher.subscribe();
        self.refresher.first_results().await;
        keys.mark_unchanged();
        self.publish(folder).await?;

        let mut candidate = self.files.clone();
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            self.drop_ended_replicas()?;
            // A change counts once it has lasted a whole period, so that a file is not read while it is being saved.
            let current = self.load_files();
            let has_changed = current == candidate && current != self.files;
            candidate = current;
            if has_changed {
                self.take_files(candidate.clone());
            }
            if has_changed || keys.has_changed().unwrap_or(false) {
                keys.mark_unchanged();
                match self.publish(folder).await {
                    Ok(()) => {
                        eprintln!("{}", if has_changed { "reloaded" } else { "updated the signing keys" })
                    }
                    Err(error) => eprintln!("error: {error:#}; the last good config is still served"),
                }
            }
        }
    }

    /// The others go on, as a gateway's would.
    fn drop_ended_replicas(&mut self) -> Result<()> {
        while let Some((position, status)) = self
            .replicas
            .iter_mut()
            .enumerate()
            .find_map(|(position, replica)| Some((position, replica.exited()?)))
        {
            self.replicas.remove(position);
            self.args.replicas -= 1;
            if self.replicas.is_empty() {
                bail!("Envoy stopped ({status})");
            }
            eprintln!("warning: an Envoy stopped ({status}); {} still serving", self.replicas.len());
        }
        Ok(())
    }

    /// Standard input and pipes can be read only once, so they keep what they had.
    fn load_files(&self) -> Vec<File> {
        let is_stream = |path: &&PathBuf| {
            path.as_os_str() == "-"
                || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        };
        let (streams, paths): (Vec<_>, Vec<_>) = self.args.input.paths.iter().partition(is_stream);
        let kept = self.files.iter().filter(|file| streams.iter().any(|path| file.is_from(path))).cloned();
        let mut files: Vec<_> =
            kept.chain(manifests::load(&paths.into_iter().cloned().collect::<Vec<_>>())).collect();
        files.sort_by(|one, other| one.name.cmp(&other.name));
        files
    }

    fn take_files(&mut self, files: Vec<File>) {
        let manifests = Manifests::parse(&files);
        self.files = files;
        if manifests.is_malformed() {
            report(&manifests, &self.args.input.compile(&manifests));
            eprintln!("the last good config is still served, less any API keys that have been revoked");
            self.revoke_keys(&manifests);
        } else {
            self.snapshot = Snapshot { rego: self.snapshot.rego.clone(), ..manifests.snapshot.clone() };
            self.manifests = manifests;
            self.refresher.track(&key_requests(&self.snapshot));
        }
    }

    /// Follows the API keys and CAs in `latest`, except those whose file can no longer be parsed.
    fn revoke_keys(&mut self, latest: &Manifests) {
        let is_credential = |body: &Body| match body {
            Body::Secret(secret) => secret.is_credential(),
            other => matches!(other, Body::KeySet(_)),
        };
        self.snapshot
            .objects
            .retain(|key, object| !is_credential(&object.body) || self.manifests.is_lost_in(key, latest));
        let secrets = latest.snapshot.objects.iter().filter(|(_, object)| is_credential(&object.body));
        self.snapshot.objects.extend(secrets.map(|(key, object)| (key.clone(), object.clone())));
    }

    async fn publish(&mut self, folder: &Path) -> Result<()> {
        self.snapshot.signing_keys = self.refresher.states();
        self.sources.pods.update(Some(Freshness::Always), |table| {
            table.replace(postern_compiler::pods::in_snapshot(&self.snapshot))
        });
        self.args.input.dialects.run_programs(&mut self.snapshot).await;
        // Another hub does not follow these files.
        let hub_has_pods = self.args.envoy.hubs.is_empty();
        let compilation = compile(
            &self.snapshot,
            &Options { hub: Some(self.hub.for_compiler()), hub_has_pods, ..self.args.input.options() },
        );
        self.sources.key_tables.publish(&compilation, true);
        self.sources.external_client.register(Some(&compilation));
        self.sources.gateways.register(&compilation);
        let said_before = std::mem::take(&mut self.said);
        let mut is_news = |line: &str| self.said.insert(line.to_owned()) && !said_before.contains(line);
        let diagnostics = self.manifests.diagnostics(compilation.findings.all());
        for line in diagnostics.iter().map(ToString::to_string).filter(|line| is_news(line)) {
            eprintln!("{line}");
        }

        let gateway = self.args.input.gateway(&compilation)?;
        Engine::new(gateway.config.as_ref().clone())?;
        let envoy_config = EnvoyConfig::new(&self.snapshot, gateway, &self.site);
        for line in envoy_config.warnings.iter().filter(|line| is_news(line)) {
            eprintln!("warning: {line}");
        }
        let Some(&first_port) = envoy_config.ports().first() else {
            bail!("{} has no HTTP or HTTPS listener", gateway.topology.gateway.key)
        };

        self.refresher.refetcher.register([(gateway.config.gateway.clone(), &gateway.config.signing_keys)]);
        let token = self.hub.credentials.token(Some(&gateway.config.gateway));
        let is_starting = self.replicas.is_empty();
        for replica in &mut self.replicas {
            replica.update(&envoy_config).await?;
        }
        for number in self.replicas.len()..self.args.replicas.into() {
            let ports = if number == 0 {
                ChosenPorts { first_listener: Some(self.args.port), admin: self.args.admin_port }
            } else {
                ChosenPorts::default()
            };
            self.replicas.push(
                Replica::start(
                    folder.join(number.to_string()),
                    &envoy_config,
                    ports,
                    self.args.workers,
                    &token,
                )
                .await?,
            );
        }
        let addresses = self.replicas.iter().flat_map(|replica| addresses(gateway, replica));
        let of_hub = hub_lines(gateway, &self.hub.authority, &folder.join(SECRET_FILE));
        let ready =
            self.replicas.iter().filter(|_| is_starting).filter_map(|replica| replica.port(first_port));
        print(
            addresses
                .chain(of_hub)
                .filter(|line| is_news(line))
                .chain(ready.map(|port| format!("ready http://127.0.0.1:{port}\n")))
                .collect::<String>(),
        )
    }
}

/// What can be asked of the hub, if it is this process's own.
fn hub_lines(gateway: &CompiledGateway<'_>, hub: &str, secret_file: &Path) -> Vec<String> {
    if !secret_file.exists() {
        return Vec::new();
    }
    let flags = format!(
        "--hub http://{hub} --gateway {} --secret-file {}",
        gateway.config.gateway,
        secret_file.display()
    );
    let mut lines = vec![format!("counters: postern limits {flags}\n")];
    lines.extend(gateway.config.reporting.usage.then(|| format!("usage: postern usage {flags}\n")));
    for (_, entry) in &gateway.services {
        if let Service::Wristband(wristband) = &entry.definition.service {
            lines.push(format!(
                "wristband keys: http://{hub}{WRISTBANDS_PATH}/{}{WRISTBAND_KEYS_PATH}\n",
                wristband.name
            ));
        }
    }
    lines
}

fn addresses(gateway: &CompiledGateway<'_>, replica: &Replica) -> Vec<String> {
    let topology = &gateway.topology;
    let mut ports: Vec<(usize, u16)> = topology
        .tables
        .iter()
        .flat_map(|table| table.listeners.iter().map(|listener| (*listener, table.port)))
        .collect();
    ports.sort_unstable();
    let listeners = ports.into_iter().filter_map(|(position, port)| {
        let listener = Some(topology.listeners[position]).filter(|listener| listener.is_expected)?;
        let (spec, scheme) = (listener.spec, listener.spec.protocol.to_lowercase());
        Some(format!(
            "listener {} (port {}) {scheme}://127.0.0.1:{}\n",
            listener.title(),
            spec.port,
            replica.port(port)?
        ))
    });
    listeners.chain([format!("admin {}\n", replica.admin)]).collect()
}
