//! Hubs that run alone, and the Valkey behind them.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{
    Authority, Folder, Headers, Output, PLUGIN_IN_BOOTSTRAP, Process, binary, eventually, finish, free_port,
    postern,
};

pub struct Valkey {
    pub process: Process,
    pub url: String,
    pub port: u16,
    arguments: Vec<String>,
    folder: Folder,
}

impl Valkey {
    pub fn start() -> Self {
        let port = free_port();
        Self::with("redis", port, Folder::with(&[]), &format!("--port {port}"))
    }

    /// Redis itself, and not the Valkey that some packages install under its name.
    pub fn redis() -> Self {
        let port = free_port();
        let redis = Self::of("redis-server-8", "redis", port, Folder::with(&[]), &format!("--port {port}"));
        assert!(!redis.command(&["info", "server"]).contains("valkey"));
        redis
    }

    /// Its authority is in [`Self::authority_file`].
    pub fn over_tls(password: &str) -> Self {
        let (authority, port) = (Authority::new("store"), free_port());
        let identity = authority.issue("127.0.0.1");
        let folder =
            Folder::with(&[("ca", &authority.pem()), ("crt", &identity.certificate), ("key", &identity.key)]);
        let flags = format!(
            "--port 0 --tls-port {port} --tls-cert-file crt --tls-key-file key --tls-auth-clients no --requirepass {password}"
        );
        let valkey = Self::with("rediss", port, folder, &flags);
        Self { url: valkey.url.replace("//", &format!("//:{password}@")), ..valkey }
    }

    /// The first three are primaries, which share the slots. With six, each has a replica.
    pub fn cluster<const NODES: usize>() -> [Self; NODES] {
        let nodes = [(); NODES].map(|()| {
            let port = free_port();
            let flags = format!(
                "--port {port} --cluster-enabled yes --cluster-port {} --cluster-node-timeout 2000 \
                 --cluster-require-full-coverage no --repl-diskless-sync-delay 0",
                free_port()
            );
            Self::with("redis", port, Folder::with(&[]), &flags)
        });
        let mut create = Command::new("valkey-cli");
        create.args(["--cluster-yes", "--cluster", "create"]);
        create.args(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)));
        finish(create.args(["--cluster-replicas", &(NODES / 3 - 1).to_string()]), "").text();
        let is_ready = |node: &Self| {
            node.command(&["cluster", "info"]).contains("state:ok")
                && node.command(&["cluster", "nodes"]).matches("slave").count() == NODES - 3
                && !node.command(&["info", "replication"]).contains("link_status:down")
        };
        eventually("the cluster", || nodes.iter().all(is_ready).then_some(()));
        nodes
    }

    /// A sentinel, whose `url` is the one for a hub, and the primary and the replica that it watches.
    pub fn with_a_sentinel() -> [Self; 3] {
        let (primary, port) = (Self::start(), free_port());
        primary.command(&["config", "set", "repl-diskless-sync-delay", "0"]);
        let flags = format!("--port {port} --replicaof 127.0.0.1 {}", primary.port);
        let replica = Self::with("redis", port, Folder::with(&[]), &flags);
        eventually("the replica", || replica.command(&["info"]).contains("link_status:up").then_some(()));

        let settings = format!(
            "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 1000\n",
            primary.port
        );
        let (folder, port) = (Folder::with(&[("sentinel.conf", &settings)]), free_port());
        let flags = format!("{} --sentinel --port {port}", folder.file("sentinel.conf"));
        let sentinel = Self::with("redis+sentinel", port, folder, &flags);
        sentinel.process.wait_for_log("+slave", 1);
        [Self { url: format!("{}/main", sentinel.url), ..sentinel }, primary, replica]
    }

    fn with(scheme: &str, port: u16, folder: Folder, flags: &str) -> Self {
        Self::of("valkey-server", scheme, port, folder, flags)
    }

    fn of(program: &str, scheme: &str, port: u16, folder: Folder, flags: &str) -> Self {
        let arguments = [program].into_iter().chain(flags.split(' ')).chain([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--dir",
            folder.path(),
        ]);
        let arguments: Vec<String> = arguments.map(str::to_owned).collect();
        let url = format!("{scheme}://127.0.0.1:{port}");
        Self { process: Self::spawn(&arguments), url, port, arguments, folder }
    }

    fn spawn(arguments: &[String]) -> Process {
        let mut process = Process::spawn(Command::new(&arguments[0]).args(&arguments[1..]));
        let is_ready = |log: String| log.contains("Ready to accept") || log.contains("+monitor");
        process.wait_until("Valkey", |process| is_ready(process.log()).then_some(()));
        process
    }

    pub fn authority_file(&self) -> String {
        self.folder.file("ca")
    }

    /// It comes back empty.
    pub fn restart(&mut self) {
        self.process.stop(Signal::KILL);
        self.process = Self::spawn(&self.arguments);
    }

    pub fn command(&self, words: &[&str]) -> String {
        finish(Command::new("valkey-cli").args(["-p", &self.port.to_string()]).args(words), "").text()
    }
}

/// `postern hub`.
pub struct Hub {
    pub process: Process,
    pub url: String,
    secret: Folder,
    arguments: Vec<String>,
}

impl Hub {
    /// All that it starts have the same secret.
    pub fn start(store: Option<&Valkey>) -> Self {
        Self::on(&format!("127.0.0.1:{}", free_port()), store, &[])
    }

    pub fn with(arguments: &[&str]) -> Self {
        Self::on(&format!("127.0.0.1:{}", free_port()), None, arguments)
    }

    pub fn restart(&mut self, store: Option<&Valkey>) {
        self.process.stop(Signal::KILL);
        let arguments = std::mem::take(&mut self.arguments);
        *self = Self::on(
            &self.url.replace("http://", ""),
            store,
            &Vec::from_iter(arguments.iter().map(String::as_str)),
        );
    }

    fn on(address: &str, store: Option<&Valkey>, arguments: &[&str]) -> Self {
        let secret = Folder::with(&[("secret", "a secret for the tests' hubs\n")]);
        let mut command = binary::command();
        command.args(["hub", "--listen", address, "--secret-file", &secret.file("secret")]).args(arguments);
        if let Some(valkey) = store {
            command.args(["--store", &valkey.url]).env("SSL_CERT_FILE", valkey.authority_file());
        }
        let mut process = Process::spawn(&mut command);
        process.wait_until("the hub", |process| process.log().contains("ready ").then_some(()));
        Self {
            process,
            url: format!("http://{address}"),
            secret,
            arguments: arguments.iter().map(|it| (*it).to_owned()).collect(),
        }
    }

    /// What `compile -o envoy` writes for a Gateway that uses this hub, with the hub's token in it.
    pub fn bootstrap(&self, manifests: &Folder, headers: Headers, port: u16, upstream: &str) -> Json {
        let (port, secret) = (port.to_string(), self.secret_file());
        let flags = ["--port", &port, "--upstream", upstream, "--hub", &self.url, "--secret-file", &secret];
        let mut bootstrap =
            postern(&[&["compile", "-o", "envoy", "-f", manifests.path()], &flags[..]].concat()).json();
        let plugin = bootstrap.pointer_mut(PLUGIN_IN_BOOTSTRAP).unwrap();
        let mut config: Json =
            serde_json::from_str(plugin["configuration"]["value"].as_str().unwrap()).unwrap();
        config["hub"]["token"] = json!(self.token(config["gateway"].as_str().unwrap()));
        if headers == Headers::GoFirst {
            (config["holdsHeaders"], plugin["allow_on_headers_stop_iteration"]) =
                (json!(false), json!(false));
        }
        plugin["configuration"]["value"] = json!(config.to_string());
        bootstrap
    }

    /// `postern usage` or `postern limits`, on the Gateway `infra/gw`.
    pub fn ask(&self, command: &str, flags: &[&str]) -> Output {
        postern(
            &[
                &[command, "--hub", &self.url, "--secret-file", &self.secret_file(), "--gateway", "infra/gw"],
                flags,
            ]
            .concat(),
        )
    }

    pub fn secret_file(&self) -> String {
        self.secret.file("secret")
    }

    pub fn token(&self, gateway: &str) -> String {
        postern(&["hub", "--secret-file", &self.secret_file(), "--print-token", gateway])
            .text()
            .trim()
            .to_owned()
    }
}
