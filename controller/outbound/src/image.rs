//! The module as an OCI image, in the form that Istio pulls: one gzipped layer that holds `plugin.wasm`.
//!
//! Nothing in it depends on the time or the machine, so the controller knows its digest without asking a registry.

mod check;

pub use check::{Module, Verdict, pull_credentials};

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use docker_credential::DockerCredential;
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Image {
    layer: Vec<u8>,
    config: Vec<u8>,
    manifest: Vec<u8>,
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn descriptor(media_type: &str, bytes: &[u8]) -> Json {
    json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
}

impl Image {
    pub fn build(module: &[u8]) -> Result<Self> {
        let mut header = tar::Header::new_ustar();
        header.set_size(module.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        let mut builder = tar::Builder::new(Vec::new());
        builder.append_data(&mut header, "plugin.wasm", module)?;
        let archive = builder.into_inner()?;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut encoder, &archive)?;
        let layer = encoder.finish()?;

        // The platform is the one that registries' clients assume; the module runs on any.
        let config = json!({"architecture": "amd64", "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": [digest(&archive)]}});
        let config = config.to_string().into_bytes();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": descriptor("application/vnd.oci.image.config.v1+json", &config),
            "layers": [descriptor("application/vnd.oci.image.layer.v1.tar+gzip", &layer)],
            "annotations": {"org.opencontainers.image.title": "postern-filter", "org.opencontainers.image.version": env!("CARGO_PKG_VERSION")},
        });
        Ok(Self { layer, config, manifest: manifest.to_string().into_bytes() })
    }

    /// Of the manifest, with `sha256:` before it.
    pub fn digest(&self) -> String {
        digest(&self.manifest)
    }

    pub fn write_layout(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder.join("blobs/sha256"))?;
        for blob in [&self.layer, &self.config, &self.manifest] {
            fs::write(folder.join("blobs").join(digest(blob).replace(':', "/")), blob)?;
        }
        let mut entry = descriptor(MANIFEST_TYPE, &self.manifest);
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": env!("CARGO_PKG_VERSION")});
        fs::write(folder.join("index.json"), json!({"schemaVersion": 2, "manifests": [entry]}).to_string())?;
        Ok(fs::write(folder.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?)
    }

    /// A registry on loopback is spoken to in plain HTTP, as Docker does.
    pub async fn push(&self, reference: &Reference, plain_http: bool) -> Result<()> {
        let host = postern_shared::hostname::without_port(reference.registry());
        let is_plain = plain_http || ["localhost", "127.0.0.1", "[::1]"].contains(&host);
        let protocol = if is_plain { ClientProtocol::Http } else { ClientProtocol::Https };
        let client = Client::try_from(ClientConfig {
            protocol,
            use_monolithic_push: true,
            ..ClientConfig::default()
        })?;
        client
            .auth(reference, &credentials(reference), RegistryOperation::Push)
            .await
            .context("cannot log in")?;
        for blob in [&self.layer, &self.config] {
            client.push_blob(reference, blob.clone(), &digest(blob)).await?;
        }
        client.push_manifest_raw(reference, self.manifest.clone(), MANIFEST_TYPE.parse()?).await?;
        Ok(())
    }
}

/// From the environment, or else from where `docker login` and `podman login` keep them.
pub fn credentials(reference: &Reference) -> RegistryAuth {
    if let (Ok(user), Ok(password)) =
        (std::env::var("POSTERN_REGISTRY_USERNAME"), std::env::var("POSTERN_REGISTRY_PASSWORD"))
    {
        return RegistryAuth::Basic(user, password);
    }
    let server = if reference.registry() == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        reference.registry()
    };
    match docker_credential::get_credential(server)
        .or_else(|_| docker_credential::get_podman_credential(server))
    {
        Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        _ => RegistryAuth::Anonymous,
    }
}
