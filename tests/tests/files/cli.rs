//! The commands' output and exit status.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, object, per_hour, policy, route, route_policy};
use postern_tests::{Folder, documents, postern, postern_with_input, repository};
use serde_json::json;

fn example() -> String {
    repository("examples/toystore").to_str().unwrap().to_owned()
}

#[test]
fn check_passes_the_example_and_fails_on_warnings_only_when_strict() {
    assert_eq!(postern(&["check", "--strict", "-f", &example()]).text(), "7 objects: 0 errors, 0 warnings\n");
    let lone = route_policy("AuthPolicy", "a/orders", NEEDS_KEY);
    let lenient = postern_with_input(&["check", "-f", "-"], &lone);
    assert!(
        lenient.code == 0 && lenient.stderr.contains("warning: HTTPRoute a/orders was not found"),
        "{lenient:?}"
    );
    assert_eq!(postern_with_input(&["check", "--strict", "-f", "-"], &lone).code, 1);
}

#[test]
fn wrong_usage_exits_with_2() {
    let two =
        Folder::with(&[("one.yaml", GATEWAY), ("two.yaml", &GATEWAY.replace("name: gw", "name: other"))]);
    for arguments in [
        &["check"][..],
        &["compile", "-f", two.path(), "-o", "xml"],
        &["compile", "-f", two.path(), "-o", "config"],
        &["compile", "-f", two.path(), "--gateway", "infra/none"],
        &["explain", "-f", two.path(), "-H", "no colon", "http://x/"],
    ] {
        assert_eq!(postern(arguments).code, 2, "{arguments:?}");
    }
    assert_eq!(documents(&postern(&["compile", "-f", two.path()]).text()).len(), 2);
    assert_eq!(
        postern(&["compile", "-f", two.path(), "-o", "config", "--gateway", "infra/other"]).json()["gateway"],
        "infra/other"
    );
}

#[test]
fn the_wasm_plugin_carries_the_config_and_fails_closed() {
    let plugin = documents(
        &postern(&["compile", "-f", &example(), "--image", "registry.example.com/postern:1"]).text(),
    )
    .remove(0);
    assert_eq!(
        plugin["spec"]["pluginConfig"],
        postern(&["compile", "-f", &example(), "-o", "config"]).json()
    );
    assert_eq!(plugin["metadata"], json!({"name": "postern-shop", "namespace": "toystore"}));
    assert_eq!(
        plugin["spec"]["targetRefs"],
        json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "shop"}])
    );
    assert_eq!(
        json!([plugin["spec"]["url"], plugin["spec"]["failStrategy"]]),
        json!(["oci://registry.example.com/postern:1", "FAIL_RELOAD"])
    );
}

#[test]
fn the_config_has_the_port_that_the_gateways_service_sends_to() {
    let service = json!({"metadata": {"labels": {"gateway.networking.k8s.io/gateway-name": "gw"}}, "spec": {"ports": [{"port": 80, "targetPort": 8080}]}});
    let input = [GATEWAY, &route("a/orders"), &object("v1", "Service", "infra/edge", service)].concat();
    assert_eq!(
        postern_with_input(&["compile", "-f", "-", "-o", "config"], &input).json()["tables"][0]["port"],
        8080
    );
    assert_eq!(
        postern_with_input(&["explain", "-f", "-", "-o", "json", "http://x/orders"], &input).json()["route"],
        "a/orders"
    );
    let no_listener = postern_with_input(&["explain", "-f", "-", "http://x:8080/orders"], &input);
    assert!(no_listener.code == 1 && no_listener.stderr.contains("it has http://*:80"), "{no_listener:?}");
}

#[test]
fn explain_names_the_rule_what_applies_its_source_and_what_lost() {
    let input = [
        GATEWAY,
        &route("a/orders"),
        &policy("AuthPolicy", "infra/default", "Gateway/gw", NEEDS_KEY),
        &policy("RateLimitPolicy", "infra/cap", "Gateway/gw", &format!("overrides: {{{}}}", per_hour(10))),
        &route_policy("AuthPolicy", "a/orders", "rules: {authentication: {public: {anonymous: {}}}}"),
        &route_policy("RateLimitPolicy", "a/orders", &per_hour(99)),
    ]
    .concat();
    let text = postern_with_input(&["explain", "-f", "-", "shop.example.com/orders"], &input).text();
    for line in [
        "Route     HTTPRoute a/orders, rule 0 (sectionName: rule-1)",
        "RateLimitPolicy infra/cap: atomic overrides on Gateway infra/gw\n    applies  limit \"all\"",
        "AuthPolicy infra/default: atomic defaults on Gateway infra/gw\n    lost     authentication \"keys\", to a/orders",
        "AuthPolicy a/orders: atomic defaults on HTTPRoute a/orders\n    applies  authentication \"public\"",
        "lost     limit \"all\", to infra/cap",
        "\"all\" of infra/cap: 1 used of 10 per 1h",
        "Verdict   200 allowed",
    ] {
        assert!(text.contains(line), "{line} is not in:\n{text}");
    }
    let missed = postern_with_input(&["explain", "-f", "-", "-o", "json", "http://x/nowhere"], &input).json();
    assert_eq!(json!([missed["status"], missed["route"], missed["rule"]]), json!([404, null, null]));
}

#[test]
fn each_recipe_passes_its_own_suite() {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let mut sections = page.split("\n## ").map(|section| {
        section.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect::<Vec<_>>()
    });
    let (shared, recipes) = (sections.next().unwrap(), sections.collect::<Vec<_>>());
    assert!(recipes.len() >= 4);
    for recipe in recipes {
        let folder = Folder::with(&[
            ("shared.yaml", shared[0]),
            ("recipe.yaml", recipe[0]),
            ("suite.yaml", recipe[1]),
        ]);
        let output = postern(&["test", "-f", folder.path(), &folder.file("suite.yaml")]);
        assert!(output.code == 0 && output.stderr.is_empty(), "{}{}", output.stdout, output.stderr);
        postern(&["check", "--strict", "--with-store", "-f", folder.path()]).text();
    }
}

#[test]
fn the_login_guide_passes_its_suite() {
    let guide = postern_tests::manifests_in("docs/login.md");
    let (manifests, suite) = guide.rsplit_once("---\n").unwrap();
    let folder = Folder::with(&[("all.yaml", manifests), ("suite.yaml", suite)]);

    postern(&["check", "--strict", "-f", &folder.file("all.yaml")]).text();
    let output = postern(&["test", "-f", &folder.file("all.yaml"), &folder.file("suite.yaml")]).text();

    assert!(output.ends_with("3 passed, 0 failed\n"), "{output}");
}

#[test]
fn the_guide_to_certificates_and_dns_gives_one_of_each() {
    let folder = Folder::with(&[("all.yaml", &postern_tests::manifests_in("docs/listeners.md"))]);

    let output = postern(&["compile", "-o", "listeners", "-f", folder.path()]).text();

    let objects = postern_tests::documents(&output);
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["Certificate", "DNSEndpoint"]);
    assert!(objects.iter().all(|object| object["metadata"]["name"] == "web-api"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(postern(&["completions", shell]).text().contains("topology"), "{shell}");
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let pages = postern_tests::entries(&repository("docs")).into_iter().chain([repository("README.md")]);
    let texts: Vec<String> = pages.filter_map(|page| std::fs::read_to_string(page).ok()).collect();
    let blocks = texts
        .iter()
        .flat_map(|text| text.split("```yaml\n").skip(1))
        .filter_map(|rest| rest.split("```").next());
    let manifests: Vec<&str> = blocks.filter(|block| block.starts_with("apiVersion")).collect();
    assert!(manifests.len() >= 4);
    for manifest in manifests {
        postern_with_input(&["check", "-f", "-"], manifest).text();
    }
}
