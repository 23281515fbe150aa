//! Hubs that run alone, and the Valkey behind them.

use std::process::Command;

use rustix::process::Signal;

use crate::{Authority, Folder, Process, binary, eventually, finish, free_port, postern};

pub struct Valkey {
    pub process: Process,
    pub url: String,
    port: u16,
    arguments: Vec<String>,
    folder: Folder,
}

impl Valkey {
    pub fn start() -> Self {
        let port = free_port();
        Self::with("redis", port, Folder::with(&[]), &format!("--port {port}"))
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

    /// Three primaries, which share the slots.
    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| {
            let port = free_port();
            let flags = format!("--port {port} --cluster-enabled yes --cluster-port {}", free_port());
            Self::with("redis", port, Folder::with(&[]), &flags)
        });
        let addresses = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port));
        finish(Command::new("valkey-cli").args(["--cluster-yes", "--cluster", "create"]).args(addresses), "")
            .text();
        eventually("the cluster", || {
            nodes.iter().all(|node| node.command(&["cluster", "info"]).contains("state:ok")).then_some(())
        });
        nodes
    }

    fn with(scheme: &str, port: u16, folder: Folder, flags: &str) -> Self {
        let arguments = flags.split(' ').chain(["--bind", "127.0.0.1", "--save", "", "--dir", folder.path()]);
        let arguments: Vec<String> = arguments.map(str::to_owned).collect();
        let url = format!("{scheme}://127.0.0.1:{port}");
        Self { process: Self::spawn(&arguments), url, port, arguments, folder }
    }

    fn spawn(arguments: &[String]) -> Process {
        let mut process = Process::spawn(Command::new("valkey-server").args(arguments));
        process.wait_until("Valkey", |process| process.log().contains("Ready to accept").then_some(()));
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
        *self = Self::on(&self.url.replace("http://", ""), store, &[]);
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
        Self { process, url: format!("http://{address}"), secret }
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
