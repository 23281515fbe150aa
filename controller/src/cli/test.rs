//! `postern test`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};
use postern_kube::kubernetes_api;
use postern_outbound::external::ExternalClient;
use postern_outbound::http::HttpClient;
use postern_tools::manifests::{self, Diagnostic};
use postern_tools::policy_test::{CaseResult, Issuers, Stage, Suite, SuiteResult, junit};

use super::input::{Input, report};
use super::{Reported, print};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Files of requests and the verdicts that they should get, or folders of them
    #[arg(value_name = "SUITE", required = true)]
    suites: Vec<PathBuf>,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let mut manifests = args.input.well_formed(args.input.read().await)?;
    let issuers = Issuers::stand_in(&mut manifests.snapshot)?;
    let compilation = args.input.compile(&manifests);
    let has_errors = report(&manifests, &compilation).iter().any(Diagnostic::is_error);
    let external_client = Rc::new(ExternalClient::new(HttpClient::offline(), kubernetes_api()));
    external_client.register(Some(&compilation));
    let stage = Stage { gateway: args.input.gateway(&compilation)?, issuers: &issuers, external_client };

    let mut suites = Vec::new();
    for file in manifests::load(&args.suites) {
        let folder = Path::new(&file.name).parent().unwrap_or(Path::new(""));
        for suite in manifests::read_documents::<Suite>(&file)
            .inspect_err(|error| eprintln!("{error}"))
            .map_err(|_| Reported)?
        {
            suites.push(SuiteResult { file: file.name.clone(), cases: suite.run(&stage, folder)? });
        }
    }
    let results: Vec<&CaseResult> = suites.iter().flat_map(|suite| &suite.cases).collect();
    ensure!(!results.is_empty(), "the suites have no cases");
    for CaseResult { name, failure } in &results {
        print(failure.as_ref().map_or(format!("ok    {name}\n"), |text| {
            format!("FAIL  {name}: {}\n\n", text.replace('\n', "\n      "))
        }))?;
    }
    let failed = results.iter().filter(|result| result.failure.is_some()).count();
    print(format!("{} passed, {failed} failed\n", results.len() - failed))?;
    if let Some(path) = &args.junit {
        std::fs::write(path, junit::report(&suites)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if failed > 0 || has_errors {
        bail!(Reported);
    }
    Ok(())
}
