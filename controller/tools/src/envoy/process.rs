//! One local Envoy, and the files that it watches.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::access_log::print_lines;
use super::config::{EnvoyConfig, Module};

const POLL_PERIOD: Duration = Duration::from_millis(20);
const START_TIMEOUT: Duration = Duration::from_secs(120);
const UPDATE_TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping it kills the process.
pub struct Replica {
    folder: PathBuf,
    /// By listener port. A port stays once it has been given out, so that clients' URLs hold.
    ports: BTreeMap<u16, u16>,
    written: HashMap<String, String>,
    child: Child,
    pub admin: String,
    client: reqwest::Client,
}

/// The ports that the user chose for a replica. The system picks the others.
#[derive(Clone, Copy, Default)]
pub struct ChosenPorts {
    pub first_listener: Option<u16>,
    pub admin: Option<u16>,
}

/// How many updates from files Envoy has taken, and refused.
#[derive(Clone, Copy, Default, PartialEq)]
struct Updates {
    taken: u64,
    refused: u64,
}

impl Replica {
    /// Returns once Envoy serves.
    pub async fn start(
        folder: PathBuf,
        envoy_config: &EnvoyConfig<'_>,
        chosen: ChosenPorts,
        workers: u16,
        hub_token: &str,
    ) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("postern.wasm"), envoy_config.site.module)?;
        if let Some(port) = chosen.admin {
            claim(port)
                .with_context(|| format!("port {port} is not free; choose another with --admin-port"))?;
        }
        let bootstrap = EnvoyConfig::watching_bootstrap(&folder, chosen.admin.unwrap_or(0));
        fs::write(folder.join("bootstrap.json"), bootstrap.to_string())?;
        let mut ports = BTreeMap::new();
        if let Some((listener_port, port)) = envoy_config.ports().first().zip(chosen.first_listener) {
            ports.insert(
                *listener_port,
                claim(port)
                    .with_context(|| format!("port {port} is not free; choose another with --port"))?,
            );
        }
        let written: HashMap<_, _> = files(&folder, envoy_config, &mut ports)?.into_iter().collect();
        written.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;

        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(UPDATE_TIMEOUT).build()?;
        let mut replica = Self {
            child: spawn(&folder, workers, hub_token)?,
            folder,
            ports,
            written,
            admin: String::new(),
            client,
        };
        replica.wait_until_ready().await?;
        Ok(replica)
    }

    pub fn port(&self, listener_port: u16) -> Option<u16> {
        self.ports.get(&listener_port).copied()
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(status) = self.exited() {
                bail!("Envoy stopped while starting ({status})");
            }
            let address = fs::read_to_string(self.folder.join("admin")).unwrap_or_default();
            self.admin = format!("http://{}", address.trim());
            if let Ok(stats) = self.stats().await {
                if updates(&stats).refused > 0 {
                    bail!("Envoy refused its config; its log above says why");
                }
                let has_met_the_hub = stats.keys().any(|name| name.contains("hub.calls"));
                if stats.get("listener_manager.workers_started") == Some(&1) && has_met_the_hub {
                    return Ok(());
                }
            }
            if Instant::now() > deadline {
                bail!("Envoy was not ready after {} s", START_TIMEOUT.as_secs());
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Replaces each file that has changed, and waits for Envoy to take it before going on to the next.
    pub async fn update(&mut self, envoy_config: &EnvoyConfig<'_>) -> Result<()> {
        let files = files(&self.folder, envoy_config, &mut self.ports)?;
        self.written.retain(|name, _| files.iter().any(|(current, _)| current == name));
        for (name, text) in files {
            if self.written.get(&name) == Some(&text) {
                continue;
            }
            let before = updates(&self.stats().await?);
            // Envoy watches for a rename, so it never reads half a file.
            fs::write(self.folder.join("next"), &text)?;
            fs::rename(self.folder.join("next"), self.folder.join(&name))?;
            if self.written.contains_key(&name) {
                self.wait_for_update(before)
                    .await
                    .with_context(|| format!("Envoy did not take the new {name}"))?;
            }
            self.written.insert(name, text);
        }
        Ok(())
    }

    async fn wait_for_update(&self, before: Updates) -> Result<()> {
        let deadline = Instant::now() + UPDATE_TIMEOUT;
        while Instant::now() < deadline {
            match updates(&self.stats().await?) {
                now if now.refused > before.refused => bail!("its log above says why"),
                now if now.taken > before.taken => return Ok(()),
                _ => sleep(POLL_PERIOD).await,
            }
        }
        bail!("it gave no sign within {} s", UPDATE_TIMEOUT.as_secs())
    }

    async fn stats(&self) -> Result<HashMap<String, u64>> {
        let url = format!(
            "{}/stats?filter=^(listener_manager|cluster_manager|extension_config|http.*rds|wasmcustom.postern.hub)",
            self.admin
        );
        let text = self.client.get(url).send().await?.error_for_status()?.text().await?;
        Ok(text
            .lines()
            .filter_map(|line| line.split_once(": "))
            .filter_map(|(name, value)| Some((name.to_owned(), value.parse().ok()?)))
            .collect())
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub async fn stop(mut self) {
        self.child.kill().await.ok();
    }
}

fn updates(stats: &HashMap<String, u64>) -> Updates {
    let sum =
        |suffix| stats.iter().filter(|(name, _)| name.ends_with(suffix)).map(|(_, count)| count).sum::<u64>();
    Updates { taken: sum(".update_success"), refused: sum(".update_rejected") + sum(".update_failure") }
}

/// Gives each new listener a free port.
fn files(
    folder: &Path,
    envoy_config: &EnvoyConfig<'_>,
    ports: &mut BTreeMap<u16, u16>,
) -> Result<Vec<(String, String)>> {
    for listener_port in envoy_config.ports() {
        if let Entry::Vacant(entry) = ports.entry(listener_port) {
            entry.insert(claim(0)?);
        }
    }
    let files = envoy_config.watched_files(folder, ports, &Module::File(&folder.join("postern.wasm")));
    Ok(files.into_iter().map(|(name, json)| (name, json.to_string())).collect())
}

/// Checks that `port` is free, or finds a free one for 0. Envoy would share a taken port with another Envoy.
fn claim(port: u16) -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr()?.port())
}

fn spawn(folder: &Path, workers: u16, hub_token: &str) -> Result<Child> {
    let program =
        std::env::var_os("POSTERN_ENVOY").filter(|path| !path.is_empty()).unwrap_or_else(|| "envoy".into());
    let mut command = Command::new(&program);
    command
        .arg("--config-path")
        .arg(folder.join("bootstrap.json"))
        .arg("--admin-address-path")
        .arg(folder.join("admin"));
    command.args(["--disable-hot-restart", "--concurrency", &workers.to_string()]);
    command.args([
        "--log-level",
        "error",
        "--component-log-level",
        "wasm:warn,config:warn",
        "--log-format",
        "envoy: %l: %v",
    ]);
    // Open connections move to a changed listener soon, so that they do not keep its old rules.
    command.args(["--drain-time-s", "1", "--drain-strategy", "immediate"]);
    command.args(["--file-flush-interval-msec", "100"]);
    let (log, output) = std::io::pipe()?;
    print_lines(log);
    command
        .env(postern_shared::hub::TOKEN_VARIABLE, hub_token)
        .stdin(Stdio::null())
        .stdout(output)
        .kill_on_drop(true);
    command.spawn().with_context(|| {
        format!("cannot start {}; put Envoy on PATH, or name it in POSTERN_ENVOY", program.display())
    })
}
