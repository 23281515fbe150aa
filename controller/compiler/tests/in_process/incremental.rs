//! A compiler that keeps configs gives what a new one would, and writes only those that an edit touches.

use std::path::Path;
use std::sync::Arc;

use postern_compiler::model::Object;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Compilation, Compiler, compile};
use serde_json::{Value as Json, json};

use crate::{ON_ROUTE, gateway_and_route, options, policy, read, snapshot};

/// Returns all that a compilation says.
fn outcome(compilation: &Compilation<'_>) -> Json {
    let mut consulted: Vec<_> =
        compilation.consulted.iter().map(|(digest, job)| (digest, job.is_some())).collect();
    consulted.sort();
    json!({
        "configs": compilation.gateways.values().map(|gateway| &*gateway.config).collect::<Vec<_>>(),
        "statuses": compilation.statuses.values().map(|status| status.json()).collect::<Vec<_>>(),
        "findings": compilation.findings.all().map(|(key, problem)| format!("{key} {problem}")).collect::<Vec<_>>(),
        "consulted": consulted,
    })
}

#[expect(clippy::disallowed_methods, reason = "the test reads files, and the compiler does not")]
fn sample_snapshots() -> Vec<Snapshot> {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests");
    let objects_of = |text: &str| {
        let documents: Vec<Json> = serde_saphyr::from_str_multiple(text).unwrap();
        documents.iter().filter_map(read).collect::<Vec<_>>()
    };
    let gateway = std::fs::read_to_string(tests.join("golden/gateway.yaml")).unwrap();
    let mut snapshots = Vec::new();
    for folder in ["golden", "istio/scenarios"] {
        for entry in std::fs::read_dir(tests.join(folder)).unwrap() {
            if let Ok(input) = std::fs::read_to_string(entry.unwrap().path().join("input.yaml")) {
                snapshots.push(snapshot(objects_of(&gateway).into_iter().chain(objects_of(&input))));
            }
        }
    }
    snapshots
}

#[test]
fn removing_and_restoring_any_object_gives_what_a_new_compiler_gives() {
    let snapshots = sample_snapshots();
    assert!(snapshots.len() > 30);
    for whole in snapshots {
        let mut compiler = Compiler::new(options());
        let of_whole = outcome(&compile(&whole, &options()));
        for key in whole.objects.keys() {
            assert_eq!(outcome(&compiler.compile(&whole)), of_whole, "before {key} goes");
            let mut without = whole.clone();
            without.objects.remove(key);
            assert_eq!(
                outcome(&compiler.compile(&without)),
                outcome(&compile(&without, &options())),
                "without {key}"
            );
        }
    }
}

fn key(namespace: &str, text: &str, plan: &str) -> Object {
    let metadata = json!({"namespace": namespace, "name": "alice", "labels": {"plan": plan}});
    read(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"api_key": text}}),
    )
    .unwrap()
}

fn auth(namespace: &str, rule: &str) -> Object {
    policy("AuthPolicy", &format!("{namespace}/auth"), &format!("{ON_ROUTE}, rules: {{{rule}}}"))
}

/// Returns the namespaces whose Gateways `change` has written again.
fn written_after(
    compiler: &mut Compiler,
    snapshot: &mut Snapshot,
    change: impl FnOnce(&mut Snapshot),
) -> Vec<String> {
    let before: Vec<_> =
        compiler.compile(snapshot).gateways.into_values().map(|gateway| gateway.config).collect();
    change(snapshot);
    let after = compiler.compile(snapshot);
    assert_eq!(outcome(&after), outcome(&compile(snapshot, &options())));
    let written =
        after.gateways.iter().zip(before).filter(|((_, now), before)| !Arc::ptr_eq(&now.config, before));
    written.map(|((key, _), _)| key.namespace.clone()).collect()
}

fn put(object: Object) -> impl FnOnce(&mut Snapshot) {
    |snapshot| drop(snapshot.objects.insert(object.key.clone(), Arc::new(object)))
}

#[test]
fn an_edit_has_only_its_own_gateway_written_again() {
    let keys = "authentication: {keys: {apiKey: {selector: {}}}}";
    let team = |namespace| {
        gateway_and_route(namespace).into_iter().chain([auth(namespace, keys), key(namespace, "one", "free")])
    };
    let mut snapshot = snapshot(team("blue").chain(team("red")));
    let mut compiler = Compiler::new(options());
    let mut edit = |object| written_after(&mut compiler, &mut snapshot, put(object));

    assert_eq!(edit(key("red", "one", "free")), [""; 0], "it was read again, and is the same");
    assert_eq!(edit(key("red", "two", "free")), ["red"]);
    assert_eq!(edit(key("blue", "one", "gold")), ["blue"]);
    assert_eq!(edit(auth("blue", "authentication: {all: {anonymous: {}}}")), ["blue"]);
    assert_eq!(edit(key("blue", "three", "gold")), [""; 0], "no policy selects it now");
    assert_eq!(edit(policy("Tenant", "/red", "namespaces: [red]")), ["blue", "red"]);
}

#[test]
fn a_rego_verdict_that_arrives_has_its_gateway_written_again() {
    let rego = auth("red", "authorization: {nobody: {opa: {rego: 'allow = false'}}}");
    let mut snapshot =
        snapshot(gateway_and_route("blue").into_iter().chain(gateway_and_route("red")).chain([rego]));
    let mut compiler = Compiler::new(options());
    let verdicts =
        compiler.compile(&snapshot).consulted.into_keys().map(|digest| (digest, Ok(false))).collect();
    assert_eq!(
        written_after(&mut compiler, &mut snapshot, |snapshot| snapshot.rego = Arc::new(verdicts)),
        ["red"]
    );
}
