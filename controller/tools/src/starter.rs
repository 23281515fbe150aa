//! The files that `postern init` writes, which the tutorial starts from.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use ring::rand::SystemRandom;

/// The text in the templates that is replaced by a new API key.
const KEY_PLACEHOLDER: &str = "GENERATED_KEY";

const TEMPLATES: [(&str, &str); 6] = [
    ("manifests/00-namespace.yaml", include_str!("starter/manifests/00-namespace.yaml")),
    ("manifests/gateway.yaml", include_str!("starter/manifests/gateway.yaml")),
    ("manifests/key.yaml", include_str!("starter/manifests/key.yaml")),
    ("manifests/policies.yaml", include_str!("starter/manifests/policies.yaml")),
    ("manifests/route.yaml", include_str!("starter/manifests/route.yaml")),
    ("suite.yaml", include_str!("starter/suite.yaml")),
];

/// Writes the files into `folder`, and returns their paths. If one of them exists, it writes none.
pub fn write(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths: Vec<_> = TEMPLATES.iter().map(|(name, _)| folder.join(name)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!(
            "{} exists, so nothing was written; name a new folder, as in `postern init shop`",
            taken.display()
        );
    }
    let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    let key = format!("key-{}", hex::encode(random.ok().context("the system has no randomness")?.expose()));

    let manifests = folder.join("manifests");
    fs::create_dir_all(&manifests).with_context(|| format!("cannot create {}", manifests.display()))?;
    for (path, (_, template)) in paths.iter().zip(TEMPLATES) {
        let text = template.replace(KEY_PLACEHOLDER, &key);
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths)
}
