//! `postern limits`.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use postern_hub::{Counter, LIMITS_PATH, Listing, RESET_PATH, Reset};
use serde_json::{Value as Json, json};
use url::Url;

use super::hub::SecretFlag;
use super::{TextOrJson, print, print_json};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The hub
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8082", value_parser = postern_compiler::model::web_address::parse_url)]
    hub: Url,
    /// The Gateway whose counters to show
    #[arg(long, value_name = "NAMESPACE/NAME")]
    gateway: String,
    #[command(flatten)]
    secret: SecretFlag,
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
    let gateway = args.gateway.clone();
    if let Some(id) = args.reset.clone() {
        args.call(RESET_PATH, json!(Reset { gateway, id })).await?;
        return print("reset; replicas that are refusing notice within 8 s\n");
    }
    let counters: Vec<Counter> =
        serde_json::from_value(args.call(LIMITS_PATH, json!(Listing { gateway, count: args.top })).await?)?;
    match args.output {
        TextOrJson::Json => print_json(&counters),
        TextOrJson::Text => {
            let row = |used: &str, reset: &str, id: &str, label: &str| {
                format!("{used:>17}  {reset:>9}  {id:<42}  {label}\n")
            };
            let rows = counters.iter().map(|counter| {
                row(
                    &format!("{}/{}", counter.used, counter.limit),
                    &format!("{} s", counter.reset_ms.div_ceil(1000)),
                    &counter.id,
                    &counter.label,
                )
            });
            print(
                row("USED", "RESETS IN", "ID", "POLICY, LIMIT, ROUTE AND VALUES") + &rows.collect::<String>(),
            )
        }
    }
}

impl Args {
    async fn call(&self, path: &str, body: Json) -> Result<Json> {
        let builder = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
        let client =
            if self.hub.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()?;
        let request =
            client.post(self.hub.join(path)?).bearer_auth(self.secret.credentials()?.token(None)).json(&body);
        let response =
            request.send().await.with_context(|| format!("cannot reach the hub at {}", self.hub))?;
        let status = response.status();
        ensure!(
            status.is_success(),
            "the hub answered {}: {}",
            status.as_u16(),
            response.text().await?.trim()
        );
        Ok(response.json().await?)
    }
}
