//! Decides what becomes of one object that is being applied.

use std::sync::Arc;
use std::time::{Duration, Instant};

use postern_api::kinds::{self, Kind};
use postern_api::{ObjectKey, Origin, Problem, Severity};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Options, compile, lint, with_only_keys};
use postern_outbound::rego::Sandbox;
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use crate::store::Store;

/// Together these stay under the time that the chart has the API server wait.
const REGO_TIME: Duration = Duration::from_secs(2);
const COMPILE_TIME: Duration = Duration::from_secs(2);
/// The API server cuts longer warnings short once there are many.
const MAX_WARNINGS: usize = 16;

pub(crate) struct Reviewer {
    store: Arc<Store>,
    options: Options,
    /// Compiling the whole cluster takes a processor, which the hub needs too.
    compiling: Arc<Semaphore>,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) refusal: Option<String>,
    pub(super) warnings: Vec<String>,
}

fn one_line(problem: &Problem) -> String {
    problem.to_string().replace(char::is_control, " ")
}

fn is_error(problem: &Problem) -> bool {
    problem.severity < Severity::Warning
}

/// What a new object with errors does if it is stored. Where that protects something, refusing it would not.
fn use_despite_errors(object: &Object) -> Option<&'static str> {
    match &object.body {
        _ if *object.key.kind == kinds::TENANT => {
            Some("It was stored, so that its namespaces are not left to others")
        }
        Body::Policy(policy) if object.key.kind.is_limit() || policy.dry_run => None,
        Body::Policy(_) => {
            Some("It was stored, so that its routes are not left open: THEY ANSWER 503 until it is mended")
        }
        _ => None,
    }
}

impl Reviewer {
    pub(crate) fn new(store: Arc<Store>, options: Options) -> Self {
        // As `check` does, it says nothing of the hub or of sizes, which the status tells of.
        let options = Options { hub: None, hub_has_pods: false, size_budget: None, ..options };
        Self { store, options, compiling: Arc::new(Semaphore::new(1)) }
    }

    pub(super) async fn review(&self, request: &Json) -> Verdict {
        let (json, old) = (&request["object"], &request["oldObject"]);
        let text = |field: &str| json[field].as_str().unwrap_or_default();
        let kind = Kind::find(text("apiVersion"), text("kind")).ok().flatten();
        // An object must still lose its finalizers, or get a label, whatever is wrong with it.
        let Some(kind) = kind.filter(|_| json["spec"] != old["spec"]) else { return Verdict::default() };
        let Ok(object) = Object::read(kind, json, Origin::Cluster).map(Arc::new) else {
            return Verdict::default();
        };

        let mut own = object.problems.clone();
        own.extend(self.errors_in_programs(&object).await);
        let errors: Vec<String> = own.iter().filter(|problem| is_error(problem)).map(one_line).collect();
        let mut verdict = Verdict::default();
        match use_despite_errors(&object).filter(|_| old.is_null()) {
            _ if errors.is_empty() => own.extend(self.problems_among_others(&object).await),
            Some(consequence) => verdict.warnings.push(format!("{} IS INVALID. {consequence}", object.key)),
            None => {
                let outcome = if old.is_null() { "" } else { ", so it stays as it was" };
                verdict.refusal = Some(format!("{} is invalid{outcome}: {}", object.key, errors.join("; ")));
                own.retain(|problem| !is_error(problem));
            }
        }
        own.retain(|problem| problem.severity != Severity::Note);
        own.sort();
        own.dedup();
        verdict.warnings.extend(own.iter().take(MAX_WARNINGS).map(one_line));
        verdict
    }

    /// Whether Rego compiles shows only in the sandbox.
    async fn errors_in_programs(&self, object: &Arc<Object>) -> Vec<Problem> {
        let Body::Policy(policy) = &object.body else { return Vec::new() };
        let programs: Vec<_> =
            policy.rules.iter().filter(|rule| rule.rego().is_some()).map(|rule| &rule.field).collect();
        if programs.is_empty() {
            return Vec::new();
        }
        let mut alone =
            Snapshot { objects: [(object.key.clone(), object.clone())].into(), ..Snapshot::default() };
        let consulted = compile(&alone, &self.options).consulted;
        Sandbox::default()
            .catch_up(Arc::make_mut(&mut alone.rego), consulted, Some(Instant::now() + REGO_TIME))
            .await;
        let is_in_a_program =
            |problem: &&Problem| programs.iter().any(|field| problem.field.0.starts_with(&field.0));
        compile(&alone, &self.options)
            .findings
            .of(&object.key)
            .filter(is_in_a_program)
            .filter(|it| is_error(it))
            .cloned()
            .collect()
    }

    /// These depend on other objects, which may come in any order, so none of them refuses anything.
    async fn problems_among_others(&self, object: &Arc<Object>) -> Vec<Problem> {
        let view = self.store.view();
        if !view.has_synced() {
            return Vec::new();
        }
        let mut snapshot = Snapshot {
            missing_kinds: view.missing_kinds(),
            published_keys: view.published_keys(),
            objects: view.objects,
            ..Snapshot::default()
        };
        snapshot.objects.insert(object.key.clone(), object.clone());
        let (key, options) = (object.key.clone(), self.options.clone());
        let problems = async {
            let permit = self.compiling.clone().acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                let _permit = permit;
                problems_of(&key, &with_only_keys(&snapshot, &[]), &options)
            })
            .await
        };
        tokio::time::timeout(COMPILE_TIME, problems).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}

fn problems_of(key: &ObjectKey, snapshot: &Snapshot, options: &Options) -> Vec<Problem> {
    let compilation = compile(snapshot, options);
    let traps = lint::lint(snapshot, &compilation, options);
    compilation.findings.of(key).chain(traps.of(key)).cloned().collect()
}
