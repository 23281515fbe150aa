//! Rewrites other projects' policies as Postern's, and leaves every other document as it is.
//!
//! ```text
//! documents ─► kuadrant, istio, envoy_gateway ─► Plan ─► verify (compiles the result) ─► documents
//! ```

mod conditions;
mod envoy_gateway;
mod istio;
mod kuadrant;
mod plan;
mod tokens;
mod verify;

pub use kuadrant::{Migration, migrate};

use postern_compiler::{Compilation, Options};
use serde_json::Value as Json;

use crate::manifests::{Diagnostic, Manifests};
use plan::Plan;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Kuadrant,
    Istio,
    EnvoyGateway,
}

pub struct Outcome {
    /// This is absent if some policy has no equal, since the rest would protect less than was meant.
    pub documents: Option<Vec<Json>>,
    pub diagnostics: Vec<Diagnostic>,
}

/// With `dry_run` the new policies refuse nothing, and the old ones stay. `manifests` must have kept their documents.
pub fn migrate_from<'s>(
    sources: &[Source],
    dry_run: bool,
    manifests: &'s Manifests,
    (compilation, options): (&Compilation<'s>, &Options),
) -> Outcome {
    let (documents, snapshot) = (manifests.documents.as_deref().unwrap_or_default(), &manifests.snapshot);
    let (mut plan, mut diagnostics) = (Plan::new(documents, dry_run), Vec::new());
    if sources.contains(&Source::Kuadrant) {
        let notes = kuadrant::plan(&mut plan, snapshot, compilation);
        diagnostics = manifests.diagnostics(notes.iter().map(|(key, note)| (*key, note)));
    }
    if sources.contains(&Source::Istio) {
        istio::plan(&mut plan, snapshot, options);
    }
    if sources.contains(&Source::EnvoyGateway) {
        envoy_gateway::plan(&mut plan, snapshot);
    }
    if !plan.has_errors() {
        verify::check(&mut plan, snapshot, options);
    }
    let mut own: Vec<_> = plan
        .problems
        .iter()
        .map(|(position, problem)| manifests.in_document(*position, problem.clone()))
        .collect();
    own.sort();
    own.dedup();
    diagnostics.extend(own);
    Outcome { documents: (!plan.has_errors()).then(|| plan.into_documents()), diagnostics }
}
