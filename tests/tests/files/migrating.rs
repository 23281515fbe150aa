//! `postern migrate` from Istio and from Envoy Gateway. `make test-istio` compares the verdicts with Istio's own.

mod envoy_gateway;
mod istio;

use std::sync::LazyLock;

use postern_tests::{Folder, Output, SigningKey, documents, postern};
use serde_json::{Value as Json, json};

use crate::suite::assert_passes;

static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::new("one"));

/// As a YAML string.
fn key_set() -> Json {
    json!(json!({"keys": [KEY.jwk()]}).to_string())
}

fn migrate(source: &str, manifests: &str, flags: &[&str]) -> Output {
    let folder = Folder::with(&[("all.yaml", manifests)]);
    postern(&[&["migrate", "--from", source, "-f", folder.path()], flags].concat())
}

/// Each is `Kind/name`.
fn names(manifests: &str) -> Vec<String> {
    documents(manifests)
        .iter()
        .map(|it| format!("{}/{}", it["kind"], it["metadata"]["name"]).replace('"', ""))
        .collect()
}

/// Each case is a status, and the rest of a suite's case as YAML. `token` stands for a bearer token with those claims.
#[track_caller]
fn assert_verdicts(source: &str, manifests: &str, cases: &[(u16, &str)]) {
    let case = |(status, text): &(u16, &str)| {
        let mut case: Json = serde_saphyr::from_str(&format!("{{{text}}}")).unwrap();
        if let Some(claims) = case.as_object_mut().unwrap().remove("token") {
            case["headers"]["authorization"] = json!(format!("Bearer {}", KEY.sign(claims)));
        }
        case["url"] = json!(format!("shop.test{}", case["url"].as_str().unwrap_or("/orders")));
        (case["name"], case["expect"]["status"]) = (json!(text), json!(status));
        case
    };
    assert_passes(
        &migrate(source, manifests, &[]).text(),
        &cases.iter().map(case).collect::<Json>().to_string(),
    );
}

/// `policy` is in block style, and the error must be at the line that has `key`.
#[track_caller]
fn assert_refused(source: &str, others: &str, policy: &str, key: &str) {
    let json: Json = documents(policy).remove(0);
    let manifests = format!("{others}\n---\n{}", serde_saphyr::to_string(&json).unwrap());
    let line =
        manifests.lines().enumerate().filter(|(_, line)| line.contains(&format!("{key}:"))).last().unwrap().0
            + 1;

    let output = migrate(source, &manifests, &[]);

    assert_eq!((output.code, output.stdout.as_str()), (1, ""), "{key}: {}", output.stderr);
    assert!(
        output.stderr.contains(&format!("all.yaml:{line}: error: ")),
        "{key} at {line}: {}",
        output.stderr
    );
}
