//! Manifests as people write them: the mistakes that are named, and the forms that make no difference.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, route, route_policy};
use postern_tests::{Folder, documents, postern, postern_with_input};
use serde_json::json;

const POLICY: &str = "\
apiVersion: postern.dev/v1alpha1
kind: AuthPolicy
metadata:
  name: orders
spec:
  targetRef:
    kind: HTTPRoute
    name: orders
  rules:
    authentication:
      keys:
        apiKey:
          selector: {}
    authorization:
      reads:
        patternMatching:
          patterns:
            - predicate: request.method == 'GET'
";

#[test]
fn a_mistake_gets_its_file_line_field_and_a_hint() {
    for (right, wrong, line, field, hint) in [
        ("apiKey:", "apikey:", 12, "spec.rules.authentication.keys.apikey", "did you mean `apiKey`?"),
        ("  rules:", "  rule:", 9, "spec.rule", "did you mean `rules`?"),
        ("  rules:", "rules:", 9, "rules", "expected one of: apiVersion"),
        ("kind: HTTPRoute", "kind: HttpRoute", 7, "spec.targetRef.kind", "did you mean `HTTPRoute`?"),
        ("selector: {}", "selector: [a]", 13, "keys.apiKey.selector", "key: value"),
        ("selector: {}", "allNamespaces: true", 12, "keys.apiKey.selector", "add it"),
        ("- predicate", "  predicate", 17, "patternMatching.patterns", "each item starts with"),
        ("request.method", "request.mehtod", 18, "patterns[0].predicate", "did you mean `request.method`?"),
        (" == 'GET'", ".startWith('G')", 18, "patterns[0].predicate", "did you mean `startsWith`?"),
        ("patternMatching:", "spicedB:", 16, "authorization.reads.spicedB", "did you mean `spicedb`?"),
        ("kind: AuthPolicy", "kind: AuthPolicies", 2, "kind", "did you mean `AuthPolicy`?"),
        ("postern.dev/v1alpha1", "postern.dev/v1", 1, "apiVersion", "postern.dev/v1alpha1"),
        ("postern.dev/v1alpha1", "postern.io/v1alpha1", 1, "apiVersion", "postern.dev/v1alpha1"),
        (
            "  name: orders\nspec",
            "  name: orders\n  namepsace: a\nspec",
            5,
            "metadata.namepsace",
            "did you mean `namespace`?",
        ),
        ("apiVersion", "```yaml\napiVersion", 1, "", "Markdown"),
        ("    name: orders", "\tname: orders", 7, "", "spaces, not tabs"),
        ("    name: orders", "    name: orders\n    name: other", 9, "", "remove one"),
    ] {
        let folder = Folder::with(&[("policy.yaml", &POLICY.replace(right, wrong))]);
        let output = postern(&["check", "-f", folder.path()]);
        let place = format!("{}:{line}: error: ", folder.file("policy.yaml"));
        let found = output.stderr.split_once(&place).map_or("", |(_, diagnostic)| diagnostic);
        assert!(
            output.code == 1 && found.contains(&format!("{field}\n  hint: ")) && found.contains(hint),
            "{wrong}: {}",
            output.stderr
        );
    }
}

#[test]
fn a_rule_for_another_service_that_lacks_its_settings_is_refused_by_name() {
    let auth = |rules: &str| route_policy("AuthPolicy", "a/orders", &format!("rules: {{{rules}}}"));
    for (field, manifest) in [
        ("authorization.a.spicedb", auth("authorization: {a: {spicedb: {}}}")),
        ("headers.a.wristband", auth("response: {success: {headers: {a: {wristband: {}}}}}")),
        ("metadata.a.uma", auth("metadata: {a: {uma: {}}}")),
    ] {
        let output = postern_with_input(&["check", "-f", "-"], manifest);
        assert!(output.code == 1 && output.stderr.contains(field), "{field}: {output:?}");
    }
}

#[test]
fn no_error_quotes_a_secret() {
    for data in [
        "data: {api_key: 'hunter2!'}",
        "stringData: {api_key: [hunter2]}",
        "stringData: hunter2",
        "stringData: {api_key: \"hunter2}",
    ] {
        let output = postern_with_input(
            &["check", "-f", "-"],
            format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n{data}\n"),
        );
        assert!(output.code == 1 && !output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[test]
fn the_same_objects_give_the_same_config_however_they_are_saved() {
    let limit = route_policy("RateLimitPolicy", "a/orders", &per_hour(5));
    let objects = documents(
        &[
            GATEWAY,
            &route("a/orders"),
            &route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
            &limit,
            &api_key("a/ann", "key"),
        ]
        .concat(),
    );
    let clean = serde_saphyr::to_string_multiple(&objects).unwrap();
    let compile = |input: &[u8]| postern_with_input(&["compile", "-f", "-", "-o", "config"], input).text();
    let expected = compile(clean.as_bytes());

    let mut from_cluster = objects.clone();
    for object in &mut from_cluster {
        object["status"] = json!({"conditions": []});
        object["metadata"]["managedFields"] = json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {}}}]);
        object["metadata"]["resourceVersion"] = json!("12");
        object["metadata"]["creationTimestamp"] = json!(null);
    }
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let unrelated = "---\n# only a comment\n---\napiVersion: networking.istio.io/v1\nkind: Gateway\nmetadata: {name: gw}\n---\n";
    for (form, bytes) in [
        (
            "reversed",
            serde_saphyr::to_string_multiple(&objects.iter().rev().collect::<Vec<_>>()).unwrap().into_bytes(),
        ),
        (
            "a List",
            format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": from_cluster})).into_bytes(),
        ),
        (
            "JSON values",
            objects.iter().map(|object| format!("{object:#}\n")).collect::<String>().into_bytes(),
        ),
        ("CRLF and a BOM", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("UTF-16", utf16(format!("\u{feff}{clean}"))),
        ("unrelated documents", format!("{unrelated}{clean}").into_bytes()),
        (
            "Helm's",
            format!(
                "---\n# Source: shop/templates/a.yaml\n{}",
                clean.replace("---\n", "---\n# Source: shop/templates/b.yaml\n\n")
            )
            .into_bytes(),
        ),
        ("each twice", format!("{clean}---\n{clean}").into_bytes()),
        (
            "quoted numbers",
            clean.replace("limit: 5", "limit: '5'").replace("port: 80", "port: \"80\"").into_bytes(),
        ),
        (
            "anchors",
            clean.replace("labels:\n    app: shop", "labels:\n    <<: &base {app: shop}").into_bytes(),
        ),
        (
            "base64 with a newline",
            clean.replace("stringData:\n  api_key: key", "data:\n  api_key: a2V5Cg==").into_bytes(),
        ),
    ] {
        assert_ne!(bytes, clean.as_bytes(), "{form}");
        assert_eq!(compile(&bytes), expected, "{form}");
    }
}

#[test]
fn folders_are_read_as_a_config_map_volume_lays_them_out() {
    let folder = Folder::with(&[
        ("..2030_01_01/gateway.yaml", GATEWAY),
        ("routes/a.YML", &route("a/orders")),
        ("notes.txt", "["),
        ("values.yaml", "replicas: 2"),
    ]);
    std::os::unix::fs::symlink("..2030_01_01", folder.file("..data")).unwrap();
    std::os::unix::fs::symlink("..data/gateway.yaml", folder.file("gateway.yaml")).unwrap();
    std::os::unix::fs::symlink("..", folder.file("routes/loop")).unwrap();
    assert_eq!(postern(&["check", "-f", folder.path()]).text(), "2 objects: 0 errors, 0 warnings\n");

    folder.write("again.yaml", GATEWAY.replace("80", "81"));
    assert!(postern(&["check", "-f", folder.path()]).stderr.contains("Gateway infra/gw is defined twice"));
    assert_eq!(postern(&["check", "-f", &folder.file("missing.yaml")]).code, 1);
}

#[test]
fn a_document_that_unfolds_through_aliases_is_refused() {
    let levels =
        (1..30).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}, *l{0}, *l{0}]\n", level - 1));
    let output =
        postern_with_input(&["check", "-f", "-"], format!("l0: &l0 [a]\n{}", levels.collect::<String>()));
    assert!(output.code == 1 && output.stderr.contains("invalid YAML"), "{output:?}");
}
