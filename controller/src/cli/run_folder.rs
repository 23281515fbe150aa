//! The private folder of a `postern run`, by which other commands of the same user find its hub.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use url::Url;

pub(super) const SECRET_FILE: &str = "hub-secret";
const NOTE_FILE: &str = "run.json";
const PREFIX: &str = "postern-";

/// Only its owner can read it, which matters because it holds the listeners' keys.
pub(super) fn create() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?)
}

/// The same whichever folder a command was started in.
fn identify(inputs: &[PathBuf]) -> Json {
    let mut paths: Vec<_> =
        inputs.iter().map(|path| path.canonicalize().unwrap_or_default().display().to_string()).collect();
    paths.sort();
    json!(paths)
}

pub(super) fn announce(folder: &Path, inputs: &[PathBuf], hub: &Url) -> Result<()> {
    Ok(std::fs::write(
        folder.join(NOTE_FILE),
        json!({"inputs": identify(inputs), "hub": hub.as_str()}).to_string(),
    )?)
}

/// The hub of this user's latest `postern run` on the same files, and its secret.
pub(super) fn find_hub(inputs: &[PathBuf]) -> Option<(Url, String)> {
    let (user, inputs) = (rustix::process::geteuid().as_raw(), identify(inputs));
    let entries = std::fs::read_dir(std::env::temp_dir()).ok()?.flatten();
    let runs =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).filter_map(|entry| {
            let (folder, metadata) =
                (entry.path(), entry.metadata().ok().filter(|it| it.is_dir() && it.uid() == user)?);
            let note: Json = serde_json::from_slice(&std::fs::read(folder.join(NOTE_FILE)).ok()?).ok()?;
            let hub = note["hub"].as_str().filter(|_| note["inputs"] == inputs)?.parse().ok()?;
            Some((metadata.modified().ok()?, hub, std::fs::read_to_string(folder.join(SECRET_FILE)).ok()?))
        });
    runs.max().map(|(_, hub, secret)| (hub, secret))
}
