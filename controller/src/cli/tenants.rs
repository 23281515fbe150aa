//! `postern tenants`.

use anyhow::Result;
use postern_tools::tenant_report::TenantReport;

use super::input::ClusterFlags;
use super::input::Input;
use super::{TextOrJson, print, print_json};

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
    let source = args.input.files_or_cluster(&args.cluster, None).await?;
    let compilation = source.compile();
    let gateways =
        if compilation.gateways.is_empty() { Vec::new() } else { args.input.gateways(&compilation)? };
    let report = TenantReport::new(&compilation.tenants, &gateways);
    match args.output {
        TextOrJson::Text => print(report.to_string()),
        TextOrJson::Json => print_json(&report),
    }
}
