//! TokenReview and SubjectAccessReview, with the API server's own service account tokens.

use postern_tests::manifest::{GATEWAY, object, route, route_policy};
use postern_tests::{Istio, free_port, get};
use serde_json::json;

use crate::Published;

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
