//! The checks that the controller's hub makes: reviews of the API server's own tokens, HTTP, and Rego.

use postern_tests::manifest::{GATEWAY, api_key, object, per_hour, route, route_policy};
use postern_tests::{Istio, Server, free_port, get};
use serde_json::json;

use crate::{ENFORCED, PLUGIN, Published, config};

const RULES: &str = "rules:
  authentication: {workloads: {kubernetesTokenReview: {audiences: [shop]}}}
  authorization:
    rbac:
      kubernetesSubjectAccessReview:
        user: {selector: auth.identity.user.username}
        resourceAttributes: {group: {value: shop.test}, resource: {value: orders}, namespace: {value: a}, verb: {expression: request.method.lowerAscii()}}";

#[test]
fn real_tokens_are_reviewed_once_the_way_to_the_hub_is_encrypted() {
    let published = Published::start();
    let cluster = &published.cluster;
    let rbac = |kind, body| object("rbac.authorization.k8s.io/v1", kind, "a/reader", body);
    cluster.apply(
        &[
            GATEWAY,
            &route("a/orders"),
            &route_policy("AuthPolicy", "a/orders", RULES),
            &["b/reader", "b/other"].map(|path| object("v1", "ServiceAccount", path, json!({}))).concat(),
            &rbac(
                "Role",
                json!({"rules": [{"apiGroups": ["shop.test"], "resources": ["orders"], "verbs": ["get"]}]}),
            ),
            &rbac(
                "RoleBinding",
                json!({
                    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
                    "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": "b"}],
                }),
            ),
        ]
        .concat(),
    );
    let with_token = |account: &str, audience: &str| {
        get("/orders").bearer(
            cluster.kubectl(&format!("create token {account} -n b --audience {audience}"), "").text().trim(),
        )
    };
    let reader = with_token("reader", "shop");
    let start = |value: &str| {
        let controller = published.controller(&[value], "");
        (Istio::with_hub(cluster, ([127, 0, 0, 1], free_port()).into(), controller.hub_port), controller)
    };

    let (mut proxy, mut controller) = start("hub.meshTls=false");
    proxy.wait_for_status(&get("/orders"), 401);
    assert_eq!(proxy.send(&reader).reason(), "a check needs an encrypted connection to the hub");
    assert!(cluster.writes().iter().all(|write| write.resource != "tokenreviews"));
    controller.process.stop(rustix::process::Signal::TERM);

    let (mut proxy, _controller) = start("hub.meshTls=true");
    proxy.wait_for_status(&reader, 200);
    let refused = [
        reader.clone().method("DELETE"),
        with_token("other", "shop"),
        with_token("reader", "elsewhere"),
        get("/orders").bearer("made-up"),
    ];
    assert_eq!(refused.map(|request| proxy.send(&request).status), [403, 403, 401, 401]);
}

#[test]
fn rego_is_run_for_a_new_key_and_the_hub_reads_a_policys_secret() {
    let (published, service) = (Published::start(), Server::backend());
    let rules = format!(
        "rules:
          authentication: {{keys: {{apiKey: {{selector: {{}}}}}}}}
          metadata: {{note: {{http: {{url: '{}', sharedSecretRef: {{name: proof, key: token}}}}}}}}
          authorization: {{names: {{opa: {{rego: 'allow {{ input.auth.identity.metadata.name == \"bob\" }}'}}}}}}",
        service.url
    );
    let manifests = [
        GATEWAY,
        &route("a/orders"),
        &route_policy("AuthPolicy", "a/orders", &rules),
        &route_policy("TokenRateLimitPolicy", "a/orders", &per_hour(100)),
        &api_key("a/ann", "ann"),
        &object("v1", "Secret", "a/proof", json!({"stringData": {"token": "hunter2"}})),
    ];
    let controller =
        published.controller(&["hub.meshTls=true", "allowFetch={127.0.0.1/32}"], &manifests.concat());
    let mut proxy =
        Istio::with_hub(&published.cluster, ([127, 0, 0, 1], free_port()).into(), controller.hub_port);
    proxy.wait_for_status(&get("/orders").bearer("ann"), 403);
    published.cluster.apply(&api_key("a/bob", "bob"));
    proxy.wait_for_status(&get("/orders").bearer("bob"), 200);
    published.cluster.wait_for_condition("tokenratelimitpolicies/a/orders", ENFORCED);

    assert_eq!(service.received()[0].headers["authorization"], "Bearer hunter2");
    let plugin = published.cluster.get(PLUGIN);
    assert!(config(&plugin)["auth"][0]["authorization"][0]["outside"].is_null(), "{plugin}");
    assert!(!(plugin.to_string() + &controller.process.log()).contains("hunter2"));
}
