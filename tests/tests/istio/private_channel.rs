//! The chart's default way from a proxy to the hub: Istio's mTLS, with no sidecar.

use postern_tests::manifest::{GATEWAY, customers, key_set, object, route, route_policy};
use postern_tests::{GatewayPod, Mesh, MeshSettings, documents, eventually, get, http_client};
use serde_json::json;

const PROVIDERS_KEY: &str = "sk-of-the-provider";

#[test]
fn keys_a_secret_and_a_token_review_go_by_mtls_through_renewals_and_a_token_alone_gets_no_secret() {
    let environment = vec![("DEFAULT_WORKLOAD_CERT_TTL", "20s")];
    let mesh = Mesh::with(&MeshSettings { environment, ..MeshSettings::default() });
    let spec = "rules:
      authentication:
        keys: {apiKey: {selector: {matchLabels: {app: shop}}}, credentials: {customHeader: {name: x-key}, strip: true}}
        workloads: {kubernetesTokenReview: {audiences: [orders]}}
      response: {success: {headers: {x-provider: {secretRef: {name: provider, key: token}}}}}";
    let cluster = &mesh.cluster;
    let secret = object("v1", "Secret", "a/provider", json!({"stringData": {"token": PROVIDERS_KEY}}));
    let account = object("v1", "ServiceAccount", "a/caller", json!({}));
    cluster.apply(
        &[GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", spec), &secret, &account]
            .concat(),
    );
    let put_keys =
        |numbers| cluster.patch("apikeysets/a/keys", &documents(&key_set("a/keys", &customers(numbers)))[0]);
    put_keys(0..2000);
    let proxy = mesh.start_gateway(&GatewayPod::default());
    let controller = mesh.install_postern(&[]);

    let customer = |number: usize| get("/orders").header("x-key", format!("key-{number}"));
    let headers = eventually("the provider's key", || {
        let response = Some(proxy.send(&customer(0))).filter(|response| response.status == 200)?;
        Some(response.echo()["headers"].take()).filter(|headers| headers["x-provider"] == PROVIDERS_KEY)
    });
    assert!(headers["x-key"].is_null());
    let token = cluster.kubectl("create token caller -n a --audience orders", "").text();
    assert_eq!(
        [token.trim(), "forged"].map(|token| proxy.send(&get("/orders").bearer(token)).status),
        [200, 401]
    );

    let plugin = cluster.get("wasmplugins/infra/postern-gw");
    let config = &plugin["spec"]["pluginConfig"];
    assert!(config["hub"]["cluster"].as_str().unwrap().starts_with("outbound|8083|"));
    for text in [
        plugin.to_string(),
        proxy.admin.try_get("/config_dump").unwrap(),
        proxy.agent.log(),
        controller.process.log(),
    ] {
        assert!(!text.contains(PROVIDERS_KEY));
    }
    let id = &config["auth"][0]["secretHeaders"][0]["secret"];
    let with_the_token = |port: u16, path: &str| {
        let body =
            json!({"gateway": "infra/gw", "nonce": "1", "secrets": [id], "check": id, "arguments": {}});
        let request =
            http_client().build().unwrap().post(format!("http://{}:{port}{path}", Mesh::hub_address().ip()));
        request.bearer_auth(config["hub"]["token"].as_str().unwrap()).json(&body).send()
    };
    assert_eq!(with_the_token(8082, "/v1/secrets").unwrap().status(), 403);
    assert!(!with_the_token(8082, "/v1/check").unwrap().text().unwrap().contains(PROVIDERS_KEY));
    assert!(with_the_token(8083, "/v1/secrets").is_err());

    // The hub's first certificate has expired by then, and a new proxy has no connection from before.
    controller.process.wait_for_log("has a certificate from istiod", 4);
    drop(proxy);
    let proxy = mesh.start_gateway(&GatewayPod::default());
    assert_eq!(proxy.send(&customer(1999)).echo()["headers"]["x-provider"], PROVIDERS_KEY);
    put_keys(1..2000);
    proxy.wait_for_status(&customer(0), 401);
}
