//! `postern tenants`.

use anyhow::Result;

use super::controller::ClusterFlags;
use super::input::{Input, report};
use super::{TextOrJson, print, print_json};
use crate::cluster;
use crate::compile::compile;
use crate::roster::Roster;

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// How to write the tables
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let (manifests, snapshot);
    let compilation = if args.input.paths.is_empty() {
        snapshot = cluster::read_snapshot(&args.cluster.selection(), None).await?;
        compile(&snapshot, &args.cluster.options(&args.input.dialects))
    } else {
        manifests = args.input.well_formed(args.input.read().await)?;
        let compilation = args.input.compile(&manifests);
        report(&manifests, &compilation);
        compilation
    };
    let gateways =
        if compilation.gateways.is_empty() { Vec::new() } else { args.input.gateways(&compilation)? };
    let roster = Roster::new(&compilation.tenants, &gateways);
    match args.output {
        TextOrJson::Text => print(roster.to_string()),
        TextOrJson::Json => print_json(&roster),
    }
}
