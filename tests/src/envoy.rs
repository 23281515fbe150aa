//! Real Envoy on a config of the test's own making.

use std::process::Command;

use serde_json::{Value as Json, json};

use crate::{Folder, Process, eventually, free_port, http_client};

/// Where `compile -o envoy` puts the settings of the first listener's plugin.
pub const PLUGIN_IN_BOOTSTRAP: &str =
    "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config/http_filters/0/typed_config/config";

/// What becomes of a request's headers while the filter reads its body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Headers {
    Held,
    /// This is so under a WasmPlugin.
    GoFirst,
}

impl Headers {
    pub const ALL: [Self; 2] = [Self::Held, Self::GoFirst];
}

/// Envoy's admin interface.
pub struct Admin(pub u16);

impl Admin {
    pub fn try_get(&self, path: &str) -> Option<String> {
        let client = http_client().build().unwrap();
        client
            .get(format!("http://127.0.0.1:{}{path}", self.0))
            .send()
            .ok()?
            .error_for_status()
            .ok()?
            .text()
            .ok()
    }

    /// The sum of the stats whose names match `pattern`.
    pub fn stat(&self, pattern: &str) -> u64 {
        let text = self.try_get(&format!("/stats?filter={pattern}")).unwrap();
        text.lines().filter_map(|line| line.rsplit_once(": ")?.1.parse::<u64>().ok()).sum()
    }

    #[track_caller]
    pub fn wait_for_stat(&self, pattern: &str, holds: impl Fn(u64) -> bool) {
        eventually(pattern, || holds(self.stat(pattern)).then_some(()));
    }
}

pub struct PlainEnvoy {
    pub process: Process,
    pub admin: Admin,
    _folder: Folder,
}

impl PlainEnvoy {
    pub fn command() -> Command {
        let mut command = Command::new(std::env::var_os("POSTERN_ENVOY").unwrap_or_else(|| "envoy".into()));
        command.args(["--disable-hot-restart", "--log-level", "warn", "--file-flush-interval-msec", "100"]);
        command
    }

    /// Moves the listeners of `bootstrap` to loopback, and returns once they serve.
    pub fn start(bootstrap: Json) -> Self {
        Self::with_workers(bootstrap, 1)
    }

    pub fn with_workers(mut bootstrap: Json, workers: u16) -> Self {
        let admin = Admin(free_port());
        bootstrap["admin"] =
            json!({"address": {"socket_address": {"address": "127.0.0.1", "port_value": admin.0}}});
        let listeners = bootstrap.pointer_mut("/static_resources/listeners").and_then(Json::as_array_mut);
        for listener in
            listeners.into_iter().flatten().filter(|listener| listener["internal_listener"].is_null())
        {
            listener["address"]["socket_address"]["address"] = json!("127.0.0.1");
        }
        let folder = Folder::with(&[("envoy.yaml", &format!("{bootstrap:#}"))]);
        let mut process = Process::spawn(Self::command().args([
            "--concurrency",
            &workers.to_string(),
            "-c",
            &folder.file("envoy.yaml"),
        ]));
        process.wait_until("Envoy's workers", |_| {
            admin.try_get("/stats?filter=workers_started")?.ends_with(": 1\n").then_some(())
        });
        Self { process, admin, _folder: folder }
    }
}
