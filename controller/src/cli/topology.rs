//! `postern topology`.

use anyhow::Result;
use postern_tools::coverage::tree::{self, Node};

use super::input::ClusterFlags;
use super::input::Input;
use super::{print, print_json};

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// How to draw it
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let source = args.input.files_or_cluster(&args.cluster, None).await?;
    let compilation = source.compile();
    let roots: Vec<_> = args.input.gateways(&compilation)?.into_iter().map(Node::of_gateway).collect();
    match args.output {
        Format::Text => print(tree::as_text(&roots)),
        Format::Json => print_json(&roots),
        Format::Dot => print(tree::as_dot(&roots)),
        Format::Mermaid => print(tree::as_mermaid(&roots)),
    }
}
