//! Runs `postern test` and `postern check` for the tests beside this.

use postern_tests::{Folder, Output, postern, postern_with_input};
use serde_json::Value as Json;

/// `cases` is a list in YAML.
pub(crate) fn run(manifests: &str, cases: &str) -> Output {
    let folder = Folder::with(&[("all.yaml", manifests), ("suite.yaml", &format!("cases: {cases}"))]);
    postern(&["test", "-f", &folder.file("all.yaml"), &folder.file("suite.yaml")])
}

/// Returns what was said of the manifests.
#[track_caller]
pub(crate) fn assert_passes(manifests: &str, cases: &str) -> String {
    let output = run(manifests, cases);
    let failures: Vec<_> = output.stdout.lines().filter(|line| !line.starts_with("ok")).collect();
    assert!(output.stdout.ends_with(" 0 failed\n"), "{:.3000}\n{:.2000}", failures.join("\n"), output.stderr);
    output.stderr
}

pub(crate) fn problems(manifests: &str) -> Vec<Json> {
    let output = postern_with_input(&["check", "-o", "json", "-f", "-"], manifests);
    let report: Json = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    assert_eq!(output.code, i32::from(report["errors"] != 0));
    report["problems"].as_array().unwrap().clone()
}

/// The one problem that `check` finds, which must have `text` in its message.
#[track_caller]
pub(crate) fn only_problem(manifests: &str, severity: &str, text: &str) -> Json {
    match problems(manifests).as_slice() {
        [only] if only["severity"] == severity && only["message"].as_str().unwrap().contains(text) => {
            only.clone()
        }
        found => panic!("expected one {severity} with {text}, found {found:#?}"),
    }
}

pub(crate) fn in_kuadrant(version: &str, policy: &str) -> String {
    policy.replace("postern.dev/v1alpha1", &format!("kuadrant.io/{version}"))
}
