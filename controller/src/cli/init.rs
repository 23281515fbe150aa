//! `postern init`.

use std::path::PathBuf;

use anyhow::Result;
use postern_tools::starter;

use super::print;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to write the files. It is created if need be [default: the current folder]
    folder: Option<PathBuf>,
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let folder = args.folder.clone().unwrap_or_default();
    for path in starter::write(&folder)? {
        print(format!("wrote {}\n", path.display()))?;
    }
    print(format!("Next, try them with: postern run -f {}\n", folder.join("manifests").display()))
}
