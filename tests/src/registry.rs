//! A real OCI registry on loopback.

use std::process::Command;

use serde_json::json;

use crate::{Folder, Process, finish, free_port, http_client};

/// [`Registry::PASSWORD`], hashed with bcrypt.
const PASSWORD_HASH: &str = "$2b$04$XGNuXkICVBrUEsPILjlj9umkt7qQVp3nb9m/MZAYAxipIfZETa06u";

pub struct Registry {
    /// `127.0.0.1:port`.
    pub host: String,
    _process: Process,
    folder: Folder,
}

impl Registry {
    pub const USER: &str = "gateway";
    pub const PASSWORD: &str = "hunter2";

    pub fn start() -> Self {
        let folder = Folder::with(&[]);
        Self::serve(json!({"storage": {"filesystem": {"rootdirectory": folder.file("data")}}}), folder)
    }

    /// Another registry with the same images, which only [`Self::USER`] may read.
    pub fn behind_a_password(&self) -> Self {
        let folder = Folder::with(&[("htpasswd", &format!("{}:{PASSWORD_HASH}\n", Self::USER))]);
        let config = json!({
            "storage": {"filesystem": {"rootdirectory": self.folder.file("data")}},
            "auth": {"htpasswd": {"realm": "test", "path": folder.file("htpasswd")}},
        });
        Self::serve(config, folder)
    }

    fn serve(mut config: serde_json::Value, folder: Folder) -> Self {
        let host = format!("127.0.0.1:{}", free_port());
        config["version"] = json!("0.1");
        config["http"] = json!({"addr": host});
        let mut process = Process::spawn(
            Command::new("docker-registry").args(["serve", &folder.write("config.yaml", config.to_string())]),
        );
        let client = http_client().build().unwrap();
        process.wait_until("the registry", |_| client.get(format!("http://{host}/v2/")).send().ok());
        Self { host, _process: process, folder }
    }

    /// Puts an image that is not the module's at `name:tag`.
    pub fn push_another_image(&self, name: &str) {
        let empty_archive = self.folder.write("layer.tar", "\0".repeat(1024));
        let image = format!("{}/{name}", self.host);
        finish(
            Command::new("crane").args(["append", "--oci-empty-base", "-f", &empty_archive, "-t", &image]),
            "",
        )
        .text();
    }
}
