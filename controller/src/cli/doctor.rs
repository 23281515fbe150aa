//! `postern doctor`.

use anyhow::{Result, bail};
use postern_kube::doctor::{self, Scope, Severity};
use serde_json::json;

use super::{Reported, TextOrJson, print, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Check the policies and Gateways of this namespace only. Repeat it for more
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Vec<String>,
    /// Where the controller runs [default: wherever its Deployment is, or postern-system]
    #[arg(long, value_name = "NAMESPACE")]
    controller_namespace: Option<String>,
    /// Istio's root namespace [default: the controller's setting]
    #[arg(long, value_name = "NAMESPACE")]
    istio_namespace: Option<String>,
    /// Also ask this registry for plugins' images, beside the controller's. Repeat it for more
    #[arg(long, value_name = "HOST")]
    registry: Vec<String>,
    /// Also fail on a warning, and on whatever could not be checked
    #[arg(long)]
    strict: bool,
    /// How to write the findings
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let scope = Scope {
        controller_namespace: args.controller_namespace,
        istio_namespace: args.istio_namespace,
        namespaces: args.namespace,
        registries: args.registry,
    };
    let findings = doctor::examine(&scope).await?;
    let [errors, warnings, skipped] = [Severity::Error, Severity::Warning, Severity::Skipped]
        .map(|severity| findings.iter().filter(|finding| finding.status == severity).count());
    match args.output {
        TextOrJson::Json => {
            print_json(
                &json!({"findings": findings, "errors": errors, "warnings": warnings, "skipped": skipped}),
            )?;
        }
        TextOrJson::Text => {
            let lines: String = findings.iter().map(ToString::to_string).collect();
            print(format!("{lines}\nerrors: {errors}, warnings: {warnings}, not checked: {skipped}\n"))?;
        }
    }
    if errors > 0 || (args.strict && warnings + skipped > 0) {
        bail!(Reported);
    }
    Ok(())
}
