//! `postern diff`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use postern_tools::coverage::diff;

use super::input::{Dialects, Input, report};
use super::{TextOrJson, print, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The manifests as they were: a file, a folder, or - for standard input
    before: PathBuf,
    /// The manifests as they will be
    after: PathBuf,
    /// How to write the changes
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
    /// Also fail if some traffic loses a limit, and gets none that is as tight in its place
    #[arg(long)]
    fail_on_lost_limit: bool,
    #[command(flatten)]
    dialects: Dialects,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let [old, new] = [args.before, args.after].map(|path| Input {
        holds_headers: true,
        paths: vec![path],
        gateway: None,
        dialects: args.dialects.clone(),
    });
    let (old_manifests, new_manifests) =
        (old.well_formed(old.read().await)?, new.well_formed(new.read().await)?);
    let (before, after) = (old.compile(&old_manifests), new.compile(&new_manifests));
    report(&new_manifests, &after);
    // Without a Gateway nothing would be compared, and so nothing would ever fail.
    if before.gateways.is_empty() {
        new.gateways(&after)?;
    }
    let changes = diff::changes(&before, &after)?;
    match args.output {
        TextOrJson::Json => print_json(&changes)?,
        TextOrJson::Text if changes.is_empty() => print("no route's protection changes\n")?,
        TextOrJson::Text => print(changes.iter().map(ToString::to_string).collect::<String>())?,
    }
    let opened = changes.iter().filter(|change| change.opens).count();
    if opened > 0 {
        bail!("{opened} of the routes' matches would be open to more callers without a credential");
    }
    let unlimited = changes.iter().filter(|change| change.loses_a_limit()).count();
    if args.fail_on_lost_limit && unlimited > 0 {
        bail!("{unlimited} of the routes' matches would lose a limit");
    }
    Ok(())
}
