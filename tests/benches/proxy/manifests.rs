//! The manifests and the traffic that the cases use.

use postern_tests::SigningKey;
use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, object, pod, policy, route, route_policy, tenant,
};
use serde_json::{Value as Json, json};

use crate::client::{CLIENTS, Client, request};

pub(crate) const AUDIENCE: &str = "orders";
/// Never reached, so that every request takes the whole way.
pub(crate) const LIMIT: u64 = 1_000_000_000;
pub(crate) const KEY_BYTES: usize = 36;
const HOST: &str = "shop.example.com";

pub(crate) fn key(number: usize) -> String {
    format!("key-{number:032}")
}

/// The spec of a RateLimitPolicy.
pub(crate) fn limit_by(counter: &str) -> String {
    format!(
        "limits: {{user: {{rates: [{{limit: {LIMIT}, window: 1h}}], counters: [{{expression: \"{counter}\"}}]}}}}"
    )
}

/// `/orders` has the policies, and `/help` beside it has none.
pub(crate) fn shop(auth: &str, limit: Option<&str>) -> String {
    let limit = limit.map(|spec| route_policy("RateLimitPolicy", "a/orders", spec));
    let keys = (0..CLIENTS).map(|number| api_key(&format!("a/client-{number}"), &key(number)));
    [GATEWAY.to_owned(), route("a/orders"), route("a/help"), route_policy("AuthPolicy", "a/orders", auth)]
        .into_iter()
        .chain(limit)
        .chain(keys)
        .collect()
}

/// The spec of an AuthPolicy that takes tokens, with more rules in `others`.
pub(crate) fn needs_token(keys: &Json, others: &str) -> String {
    format!(
        "rules: {{authentication: {{users: {{jwt: {{jwks: {keys}, audiences: [{AUDIENCE}]}}}}}}, {others}}}"
    )
}

pub(crate) fn with_keys(target: &str) -> Vec<Client> {
    (0..CLIENTS).map(|number| Client(vec![request(HOST, target, Some(&key(number)))])).collect()
}

/// Each client has the tokens of that many users.
pub(crate) fn with_tokens(signer: &SigningKey, each: usize) -> Vec<Client> {
    let order = |user: usize| {
        let claims = json!({
            "iss": "https://login.example.com", "sub": format!("user-{user}"), "aud": AUDIENCE,
            "roles": ["reader", "editor"], "email": format!("user-{user}@example.com"),
        });
        request(HOST, "/orders", Some(&signer.sign(claims)))
    };
    (0..CLIENTS).map(|client| Client((client * each..(client + 1) * each).map(order).collect())).collect()
}

/// Routes on one host for each client, each with policies of its own, and a request for each counter.
pub(crate) fn fleet(routes: usize, keys: usize, counters: usize) -> (String, Vec<Client>) {
    let auth =
        NEEDS_KEY.replace("}}}}}}", "}}, allNamespaces: true}, credentials: {queryString: {name: key}}}}}");
    let host = |number: usize| format!("host-{}.example.com", number % CLIENTS);
    let protected = (0..routes).map(|number| {
        let path = format!("team-{}/route-{number}", number % 100);
        let route = route(&path)
            .replace("\"parentRefs\"", &format!("\"hostnames\":[\"{}\"],\"parentRefs\"", host(number)));
        route
            + &route_policy("AuthPolicy", &path, &auth)
            + &route_policy("RateLimitPolicy", &path, &limit_by("request.query"))
    });
    let secrets =
        (0..keys).map(|number| api_key(&format!("team-{}/client-{number}", number % 100), &key(number)));
    let client = |client: usize| {
        let own = (0..counters).filter(|user| user % routes % CLIENTS == client);
        let target = |user| format!("/route-{}?key={}&user={user:07}", user % routes, key(user * 7 % keys));
        Client(own.map(|user| request(&host(client), &target(user), None)).collect())
    };
    (
        [GATEWAY.to_owned()].into_iter().chain(protected).chain(secrets).collect(),
        (0..CLIENTS).map(client).collect(),
    )
}

/// Each tenant has two namespaces, a hostname and a route that redirects. The load comes from a pod of tenant 1.
pub(crate) fn tenancy(tenants: usize, pods: usize) -> String {
    let tenant = |number: usize| {
        let rules = json!([{"filters": [{"type": "RequestRedirect", "requestRedirect": {"hostname": "elsewhere.test"}}]}]);
        let host = format!("app.t{number:03}.example.com");
        let spec = json!({"parentRefs": [{"name": "gw", "namespace": "infra"}], "hostnames": [host], "rules": rules});
        tenant(
            &format!("t{number}"),
            &format!(
                "{{namespaces: [web-{number}, jobs-{number}], hostnames: ['*.t{number:03}.example.com']}}"
            ),
        ) + &object(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            &format!("jobs-{number}/app"),
            json!({"spec": spec}),
        )
    };
    let other = |number: usize| {
        pod(
            &format!("web-{}/pod-{number}", number % tenants),
            &format!("10.0.{}.{}", number / 256, number % 256),
        )
    };
    let isolation =
        policy("IsolationPolicy", "infra/tenants", "Gateway/gw", "overrides: {identify: [{podAddress: {}}]}");
    let fixed = [GATEWAY.to_owned(), isolation, pod("web-1/load", "127.0.0.1")];
    fixed.into_iter().chain((0..tenants).map(tenant)).chain((1..pods).map(other)).collect()
}
