//! A real OCI registry on loopback.

use std::process::Command;

use serde_json::json;

use crate::{Admin, Folder, Process, free_port};

pub struct Registry {
    /// `127.0.0.1:port`.
    pub host: String,
    _process: Process,
    _folder: Folder,
}

impl Registry {
    pub fn start() -> Self {
        let (folder, port) = (Folder::with(&[]), free_port());
        let host = format!("127.0.0.1:{port}");
        let config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": folder.file("data")}}, "http": {"addr": host}});
        let mut process = Process::spawn(
            Command::new("docker-registry").args(["serve", &folder.write("config.yaml", config.to_string())]),
        );
        process.wait_until("the registry", |_| Admin(port).try_get("/v2/"));
        Self { host, _process: process, _folder: folder }
    }
}
