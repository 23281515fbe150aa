//! `postern limits`.

use anyhow::Result;
use postern_hub::{Listing, Reset};

use super::hub::OperatorFlags;
use super::{TextOrJson, print, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The Gateway whose counters to show
    #[arg(long, value_name = "NAMESPACE/NAME")]
    gateway: String,
    #[command(flatten)]
    hub: OperatorFlags,
    /// Only the counters with this text in their policy, limit, route or values, such as a subject
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How many to show, up to 1000
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Reset the counter with this ID, in place of listing
    #[arg(long, value_name = "ID")]
    reset: Option<String>,
    /// How to write the list
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let (hub, gateway) = (args.hub.client()?, args.gateway);
    if let Some(id) = args.reset {
        hub.reset(&Reset { gateway, id }).await?;
        return print("reset; replicas that are refusing notice within 8 s\n");
    }
    let counters =
        hub.counters(&Listing { gateway, count: args.top, search: args.search.unwrap_or_default() }).await?;
    match args.output {
        TextOrJson::Json => print_json(&counters),
        TextOrJson::Text => {
            let row = |used: &str, refused: &str, reset: &str, id: &str, label: &str| {
                format!("{used:>17}  {refused:>7}  {reset:>9}  {id:<42}  {label}\n")
            };
            let rows = counters.iter().map(|counter| {
                row(
                    &format!("{}/{}", counter.used, counter.limit),
                    &counter.refused.to_string(),
                    &format!("{} s", counter.reset_ms.div_ceil(1000)),
                    &counter.id,
                    &counter.label,
                )
            });
            print(
                row("USED", "REFUSED", "RESETS IN", "ID", "POLICY, LIMIT, ROUTE AND VALUES")
                    + &rows.collect::<String>(),
            )
        }
    }
}
