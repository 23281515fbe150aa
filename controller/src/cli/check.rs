//! `postern check`.

use anyhow::{Result, bail};
use postern_filter::engine::Engine;

use super::input::{Input, report};
use super::{Reported, print};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Fail on warnings too, such as a missing target or Secret
    #[arg(long)]
    strict: bool,
}

/// Makes no network call, so it says nothing of whether an issuer's keys can be fetched.
pub(super) async fn execute(args: &Args) -> Result<()> {
    let manifests = args.input.read().await;
    let compilation = args.input.compile(&manifests);
    let diagnostics = report(&manifests, &compilation);
    if args.input.gateway.is_some() {
        args.input.gateways(&compilation)?;
    }
    for gateway in compilation.gateways.values() {
        Engine::new(gateway.config.clone())?;
    }

    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let warnings = diagnostics.len() - errors;
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    print(format!(
        "{}: {}, {}\n",
        count(manifests.snapshot.objects.len(), "object"),
        count(errors, "error"),
        count(warnings, "warning")
    ))?;
    if errors > 0 || (args.strict && warnings > 0) {
        bail!(Reported);
    }
    Ok(())
}
