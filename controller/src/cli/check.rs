//! `postern check`.

use anyhow::{Result, bail};
use postern_compiler::{Options, compile, lint};
use postern_filter::engine::Engine;
use postern_tools::manifests::Diagnostic;
use serde_json::json;

use super::input::{DEFAULT_BUDGET_KIB, Input};
use super::{Reported, TextOrJson, print, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Fail on warnings too, such as a missing target or Secret
    #[arg(long)]
    strict: bool,
    /// How to write the problems
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
    /// Warn of a Gateway's config that is larger than this, as the controller's flag of this name allows
    #[arg(long, value_name = "KIB", default_value_t = DEFAULT_BUDGET_KIB)]
    config_budget_kib: usize,
    /// The hub keeps its counts in Valkey or Redis, so do not warn that long quotas are lost in a restart
    #[arg(long)]
    with_store: bool,
}

/// Makes no network call, so it says nothing of whether an issuer's keys can be fetched.
pub(super) async fn execute(args: &Args) -> Result<()> {
    let manifests = args.input.read().await;
    let options = Options { hub_has_store: Some(args.with_store), ..args.input.options() };
    let compilation = compile(&manifests.snapshot, &options);
    let traps = lint::lint(&manifests.snapshot, &compilation, &options);
    let oversized = lint::over_budget(&compilation, args.config_budget_kib);
    let diagnostics =
        manifests.diagnostics(compilation.findings.all().chain(traps.all()).chain(oversized.all()));
    if matches!(args.output, TextOrJson::Text) {
        for diagnostic in diagnostics.iter() {
            eprintln!("{diagnostic}");
        }
    }
    if args.input.gateway.is_some() {
        args.input.gateways(&compilation)?;
    }
    for gateway in compilation.gateways.values() {
        Engine::new(gateway.config.as_ref().clone())?;
    }

    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let warnings = diagnostics.iter().filter(|diagnostic| diagnostic.is_warning()).count();
    let objects = manifests.snapshot.objects.len();
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    match args.output {
        TextOrJson::Text => print(format!(
            "{}: {}, {}\n",
            count(objects, "object"),
            count(errors, "error"),
            count(warnings, "warning")
        ))?,
        TextOrJson::Json => {
            let problems: Vec<_> = diagnostics.iter().map(Diagnostic::json).collect();
            print_json(
                &json!({"objects": objects, "errors": errors, "warnings": warnings, "problems": problems}),
            )?
        }
    }
    if errors > 0 || (args.strict && warnings > 0) {
        bail!(Reported);
    }
    Ok(())
}
