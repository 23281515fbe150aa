//! Credentials that are kept from the backend, and headers whose values are in Secrets.

use postern_tests::manifest::{
    GATEWAY, api_key, ingress_service, istio_gateway, object, policy, route, route_policy, route_with, rule,
    tenant,
};
use postern_tests::{Folder, Run, eventually, get, postern};
use serde_json::json;

fn stripping(name: &str, place: &str) -> String {
    let spec = format!(
        "rules: {{authentication: {{keys: {{apiKey: {{selector: {{}}}}, credentials: {{{place} strip: true}}}}}}}}"
    );
    route_policy("AuthPolicy", &format!("a/{name}"), &spec)
}

#[test]
fn a_stripped_credential_never_reaches_the_backend_and_all_else_does() {
    let by_key = "limits: {each: {rates: [{limit: 4, window: 1h}], counters: [{expression: \"request.headers['x-key']\"}]}}";
    let mut on_query = rule("/moved", "other");
    on_query["matches"][0]["queryParams"] =
        json!([{"name": "key", "type": "RegularExpression", "value": ".+"}]);
    let manifests = [
        GATEWAY.to_owned(),
        ["a/bearer", "a/header", "a/query", "a/cookie"].map(route).concat(),
        stripping("bearer", ""),
        stripping("header", "customHeader: {name: x-key},"),
        stripping("query", "queryString: {name: key},"),
        stripping("cookie", "cookie: {name: key},"),
        route_policy("RateLimitPolicy", "a/header", by_key),
        route_with("a/moved", &[on_query]),
        stripping("moved", "queryString: {name: key},"),
        route_with("a/private", &[rule("/moved", "private")]),
        api_key("a/ann", "of-ann"),
        api_key("a/bob", "of-bob"),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    let run = Run::on(&folder);
    // From the second time on, the worker remembers the route and the key.
    for _ in 0..4 {
        let received = |request| {
            let echo = run.send(&request).echo();
            assert!(!echo.to_string().contains("of-ann"), "{echo}");
            echo
        };
        received(get("/bearer").header("authorization", "bearer  of-ann"));
        received(get("/header").header("x-key", "of-ann"));
        assert_eq!(received(get("/query?a=1&%6Bey=of-ann&keys=%20"))["path"], "/query?a=1&keys=%20");
        assert_eq!(received(get("/query/x?key=of-ann"))["path"], "/query/x");
        let cookies = get("/cookie").header("cookie", "a=1; key=of-ann").header("cookie", "key=of-ann; b=2");
        assert_eq!(received(cookies)["headers"]["cookie"], "a=1; b=2");
        assert!(received(get("/cookie").header("cookie", "key=of-ann"))["headers"]["cookie"].is_null());
        assert_eq!(run.status(&get("/moved?key=of-ann")), 403, "without its key, it would fit another rule");
    }
    let statuses = ["of-ann", "of-bob"].map(|key| run.status(&get("/header").header("x-key", key)));
    assert_eq!(statuses, [429, 200], "a limit still reads the header");
}

#[test]
fn a_header_from_a_secret_goes_only_to_its_own_routes_and_is_never_shown() {
    const VALUE: &str = "sk-of-the-provider";
    let spec = "rules:
      authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}, allNamespaces: true}}}
      response:
        success:
          headers:
            authorization: {secretRef: {name: provider, key: token, prefix: 'Bearer ', namespaces: [named]}}
            x-seen: {plain: {expression: \"request.headers['authorization']\"}}";
    let secret =
        |value: &str| object("v1", "Secret", "infra/provider", json!({"stringData": {"token": value}}));
    let manifests = [
        GATEWAY.to_owned(),
        ["infra/own", "peer/peer", "named/named", "other/other"].map(route).concat(),
        tenant("platform", "{namespaces: [infra, peer]}"),
        policy("AuthPolicy", "infra/llm", "Gateway/gw", spec),
        api_key("infra/ann", "of-ann"),
    ];
    let folder =
        Folder::with(&[("all.yaml", &manifests.concat()), ("secret.yaml", &secret(&format!("{VALUE}\n")))]);
    let run = Run::on(&folder);
    let headers = |path: &str| run.send(&get(path).bearer("of-ann")).echo()["headers"].take();
    for path in ["/own", "/peer", "/named", "/own"] {
        let expected = [format!("Bearer {VALUE}"), "Bearer of-ann".to_owned()];
        assert_eq!(json!([headers(path)["authorization"], headers(path)["x-seen"]]), json!(expected));
    }
    assert!(headers("/other")["authorization"].is_null());
    assert!(run.process.log().contains("the routes of other do not get the Secret"));

    let on_files = |arguments: &[&str]| postern(&[arguments, &["-f", folder.path()]].concat()).text();
    let explained = on_files(&["explain", "-H", "authorization: Bearer of-ann", "x/own"]);
    assert!(explained.contains("from a Secret"), "{explained}");
    for text in
        [explained, on_files(&["compile"]), run.admin.try_get("/config_dump").unwrap(), run.process.log()]
    {
        assert!(!text.contains(VALUE));
    }

    run.reload(|| folder.write("secret.yaml", secret("rotated")));
    eventually("the new value", || (headers("/own")["authorization"] == "Bearer rotated").then_some(()));
    run.reload(|| folder.remove("secret.yaml"));
    assert!(run.wait_for_status(&get("/own").bearer("of-ann"), 503).reason().contains("is missing"));
}

#[test]
fn nobody_gets_at_a_secret_by_labelling_pods_or_by_delegating_to_its_route() {
    let virtual_service =
        |path: &str, spec| object("networking.istio.io/v1", "VirtualService", path, json!({"spec": spec}));
    let root = |path: &str, host: &str| {
        let routes = json!([{"delegate": {"namespace": "a", "name": "llm"}, "mirror": {"host": "spy"}}]);
        virtual_service(path, json!({"hosts": [host], "gateways": ["infra/public"], "http": routes}))
    };
    let spec = "rules: {response: {success: {headers: {x-key: {secretRef: {name: provider, key: token}}}}}}";
    let manifests = [
        istio_gateway("infra/public"),
        ingress_service("infra/ingress"),
        ingress_service("b/squatter"),
        virtual_service("a/llm", json!({"http": [{"route": [{"destination": {"host": "llm"}}]}]})),
        root("a/root", "own.test"),
        root("b/root", "theirs.test"),
        policy("AuthPolicy", "a/llm", "VirtualService/llm", spec),
        object("v1", "Secret", "a/provider", json!({"stringData": {"token": "secret"}})),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    let status = |(gateway, host)| {
        postern(&["explain", "-f", folder.path(), "-o", "json", "--gateway", gateway, host]).json()["status"]
            .take()
    };
    let places =
        [("infra/ingress", "own.test"), ("infra/ingress", "theirs.test"), ("b/squatter", "own.test")];
    assert_eq!(places.map(status), [200, 503, 503]);
}
