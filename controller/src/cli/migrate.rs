//! `postern migrate`.

use anyhow::{Result, bail};
use postern_tools::manifests::{self, Diagnostic, Manifests};
use postern_tools::migrate::{Source, migrate_from};

use super::input::{Input, report};
use super::{Reported, print_yaml};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Whose policies to rewrite. Repeat it for more
    #[arg(long, value_enum, value_name = "PROJECT", value_delimiter = ',', default_value = "kuadrant")]
    from: Vec<Project>,
    /// Write the new policies as dry runs, and keep the old ones beside them
    #[arg(long)]
    dry_run_policies: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Project {
    /// AuthPolicy, RateLimitPolicy, TokenRateLimitPolicy, TLSPolicy and DNSPolicy
    Kuadrant,
    /// RequestAuthentication and AuthorizationPolicy, where they are on a gateway
    Istio,
    /// SecurityPolicy, and the limits of BackendTrafficPolicy
    EnvoyGateway,
}

/// An invalid policy of Kuadrant's is an error, and is written all the same, so that it goes on closing its routes.
pub(super) async fn execute(args: &Args) -> Result<()> {
    let mut manifests =
        args.input.well_formed(Manifests::parse_keeping_documents(&manifests::load(&args.input.paths)))?;
    args.input.dialects.run_programs(&mut manifests.snapshot).await;
    let source = |project: &Project| match project {
        Project::Kuadrant => Source::Kuadrant,
        Project::Istio => Source::Istio,
        Project::EnvoyGateway => Source::EnvoyGateway,
    };
    let sources: Vec<Source> = args.from.iter().map(source).collect();
    if sources != [Source::Kuadrant] {
        manifests.drop_notes_of_other_enforcers();
    }
    let compilation = args.input.compile(&manifests);
    let diagnostics = report(&manifests, &compilation);
    let outcome =
        migrate_from(&sources, args.dry_run_policies, &manifests, (&compilation, &args.input.options()));
    for note in outcome.diagnostics.iter().filter(|note| !diagnostics.contains(note)) {
        eprintln!("{note}");
    }
    let Some(documents) = outcome.documents else {
        bail!("nothing was written, since the new policies would not give the same verdicts")
    };
    print_yaml(&documents)?;
    if diagnostics.iter().any(Diagnostic::is_error) {
        bail!(Reported);
    }
    Ok(())
}
