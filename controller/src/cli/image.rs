//! `postern image`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use oci_client::Reference;
use postern_outbound::image::Image;

use super::print;
use crate::module::ModuleChoice;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write the image as an OCI layout, and print its digest
    Build {
        #[arg(short, long, value_name = "FOLDER", default_value = "postern-filter")]
        output: PathBuf,
        #[command(flatten)]
        choice: ModuleChoice,
    },
    /// Push the image, and print its reference with the digest
    ///
    /// Credentials come from POSTERN_REGISTRY_USERNAME and POSTERN_REGISTRY_PASSWORD, or from `docker login`.
    Push {
        /// Such as registry.example.com/postern-filter:0.1.0
        #[arg(value_name = "REF", value_parser = |text: &str| text.trim_start_matches("oci://").parse::<Reference>())]
        reference: Reference,
        /// The registry has no TLS
        #[arg(long)]
        plain_http: bool,
        #[command(flatten)]
        choice: ModuleChoice,
    },
}

pub(super) async fn execute(command: Command) -> Result<()> {
    let (Command::Build { choice, .. } | Command::Push { choice, .. }) = &command;
    let image = Image::build(&choice.bytes()?)?;
    match command {
        Command::Build { output, .. } => {
            image.write_layout(&output).with_context(|| format!("cannot write {}", output.display()))?;
            print(format!("{}\n", image.digest()))
        }
        Command::Push { reference, plain_http, .. } => {
            image.push(&reference, plain_http).await.with_context(|| format!("cannot push {reference}"))?;
            print(format!("{}/{}@{}\n", reference.registry(), reference.repository(), image.digest()))
        }
    }
}
