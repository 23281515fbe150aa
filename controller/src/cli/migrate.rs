//! `postern migrate`.

use anyhow::{Result, bail};
use postern_tools::manifests::{self, Diagnostic, Manifests};
use postern_tools::migrate::migrate;

use super::input::{Input, report};
use super::{Reported, print_yaml};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
}

/// An invalid policy is an error, and is written all the same, so that it goes on closing its routes.
pub(super) async fn execute(args: &Args) -> Result<()> {
    let mut manifests =
        args.input.well_formed(Manifests::parse_keeping_documents(&manifests::load(&args.input.paths)))?;
    args.input.dialects.run_programs(&mut manifests.snapshot).await;
    let documents = manifests.documents.take().unwrap_or_default();
    let compilation = args.input.compile(&manifests);
    let diagnostics = report(&manifests, &compilation);
    let migration = migrate(documents, &manifests.snapshot, &compilation);
    let notes = manifests.diagnostics(migration.notes.iter().map(|(key, note)| (*key, note)));
    for note in notes.iter().filter(|note| !diagnostics.contains(note)) {
        eprintln!("{note}");
    }
    print_yaml(&migration.documents)?;
    if diagnostics.iter().any(Diagnostic::is_error) {
        bail!(Reported);
    }
    Ok(())
}
