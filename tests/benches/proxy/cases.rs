//! The manifests and the traffic of each case.

use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, object, pod, policy, route, route_policy, tenant,
};
use postern_tests::{Folder, Hub, Run, SigningKey, get};
use serde_json::{Value as Json, json};

use crate::gateway::Gateway;
use crate::load::{CLIENTS, Case, Client};
use crate::{call_out, native};

pub(crate) const BARE: &str = "Bare Envoy";
pub(crate) const EMPTY: &str = "Empty Wasm filter";
pub(crate) const NO_POLICY: &str = "No policy: Postern";
pub(crate) const JWT: &str = "JWT, claim, limit: Postern";
pub(crate) const JWT_NATIVE: &str = "JWT, claim, limit: native";
pub(crate) const KEY: &str = "API key, limit: Postern";
pub(crate) const KEY_NATIVE: &str = "API key, limit: native";
pub(crate) const RS256: &str = "New RS256 tokens: Postern";
pub(crate) const RS256_NATIVE: &str = "New RS256 tokens: native";
pub(crate) const ES256: &str = "New ES256 tokens: Postern";
pub(crate) const ES256_NATIVE: &str = "New ES256 tokens: native";
pub(crate) const GLOBAL: &str = "API key, global limit: Postern";
pub(crate) const CALL_OUT: &str = "API key, global limit: call-out";
pub(crate) const SMALL: &str = "10 routes, keys and counters: Postern";
pub(crate) const SMALL_BARE: &str = "10 routes: bare";
pub(crate) const LARGE: &str = "2,000 routes, 5,000 keys, 100,000 counters: Postern";
pub(crate) const LARGE_BARE: &str = "2,000 routes: bare";
pub(crate) const TWO_TENANTS: &str = "2 tenants and 2 pods";
pub(crate) const MANY_TENANTS: &str = "1,000 tenants and 50,000 pods";
pub(crate) const ONE_COUNTER: &str = "Two workers, one counter";
pub(crate) const SEPARATE: &str = "Two workers, separate counters";

pub(crate) const AUDIENCE: &str = "orders";
/// Never reached, so that every request takes the whole way.
pub(crate) const LIMIT: u64 = 1_000_000_000;
pub(crate) const KEY_BYTES: usize = 36;
/// For each client. Together they are more than any cache holds.
const NEW_TOKENS: usize = 1_500;

pub(crate) fn key(number: usize) -> String {
    format!("key-{number:032}")
}

fn limit_by(counter: &str) -> String {
    format!(
        "limits: {{user: {{rates: [{{limit: {LIMIT}, window: 1h}}], counters: [{{expression: \"{counter}\"}}]}}}}"
    )
}

/// `/orders` has the policies, and `/help` beside it has none.
fn shop(auth: &str, counter: Option<&str>) -> String {
    let limit = counter.map(|counter| route_policy("RateLimitPolicy", "a/orders", &limit_by(counter)));
    let keys = (0..CLIENTS).map(|number| api_key(&format!("a/client-{number}"), &key(number)));
    [GATEWAY.to_owned(), route("a/orders"), route("a/help"), route_policy("AuthPolicy", "a/orders", auth)]
        .into_iter()
        .chain(limit)
        .chain(keys)
        .collect()
}

fn clients(client: impl Fn(usize) -> (Option<String>, Vec<String>)) -> Vec<Client> {
    (0..CLIENTS)
        .map(client)
        .map(|(authorization, targets)| Client {
            host: "shop.example.com".to_owned(),
            authorization,
            targets,
        })
        .collect()
}

fn with_keys(target: &str) -> Vec<Client> {
    clients(|number| (Some(format!("Bearer {}", key(number))), vec![target.to_owned()]))
}

fn claims(user: usize) -> Json {
    json!({"iss": "https://login.example.com", "sub": format!("user-{user}"), "aud": AUDIENCE, "roles": ["reader", "editor"], "email": format!("user-{user}@example.com")})
}

/// Also checks that a request without a credential is refused, so that no case is cheap by doing nothing.
fn guarded(case: Case) -> Case {
    let status = get("/orders").send(case.port).status;
    assert!([401, 403].contains(&status), "{}: {status}", case.name);
    case
}

pub(crate) fn request_cases() -> Vec<Case> {
    let by_key = shop(NEEDS_KEY, Some("auth.identity.metadata.name"));
    let plain = || Gateway::of(&by_key, None);
    let empty_module = std::env::var("EMPTY_MODULE").expect("`make bench` builds the empty filter");
    let (help, orders) = (with_keys("/help"), with_keys("/orders"));
    let mut cases = vec![
        plain().with_filters([]).start(BARE, &help),
        plain().with_filters([native::empty_module(&empty_module)]).start(EMPTY, &help),
        plain().start(NO_POLICY, &help),
    ];
    let native_keys = [native::api_keys((0..CLIENTS).map(key)), native::local_limit(native::by_key())];
    cases.extend(
        [plain().with_filters(native_keys).start(KEY_NATIVE, &orders), plain().start(KEY, &orders)]
            .map(guarded),
    );

    let (rsa, elliptic) = (SigningKey::rsa("rsa"), SigningKey::new("p256"));
    let keys = json!({"keys": [rsa.jwk(), elliptic.jwk()]});
    let jwt = format!("jwt: {{jwks: {keys}, audiences: [{AUDIENCE}]}}");
    let editors = "authorization: {editors: {patternMatching: {patterns: [{predicate: \"'editor' in auth.identity.roles\"}]}}}";
    let by_token = shop(
        &format!("rules: {{authentication: {{users: {{{jwt}}}}}, {editors}}}"),
        Some("auth.identity.sub"),
    );
    let repeated =
        clients(|user| (Some(format!("Bearer {}", rsa.sign(claims(user)))), vec!["/orders".to_owned()]));
    let native_tokens =
        [native::jwt(&keys, true), native::editors_only(), native::local_limit(native::by_subject())];
    cases.extend(
        [
            plain().with_filters(native_tokens).start(JWT_NATIVE, &repeated),
            Gateway::of(&by_token, None).start(JWT, &repeated),
        ]
        .map(guarded),
    );

    let in_query = shop(
        &format!(
            "rules: {{authentication: {{users: {{{jwt}, credentials: {{queryString: {{name: token}}}}}}}}}}"
        ),
        None,
    );
    for (signer, ours, theirs) in [(&rsa, RS256, RS256_NATIVE), (&elliptic, ES256, ES256_NATIVE)] {
        let new = clients(|client| {
            (
                None,
                (0..NEW_TOKENS)
                    .map(|at| format!("/orders?token={}", signer.sign(claims(client * NEW_TOKENS + at))))
                    .collect(),
            )
        });
        cases.extend(
            [
                plain().with_filters([native::jwt(&keys, false)]).start(theirs, &new),
                Gateway::of(&in_query, None).start(ours, &new),
            ]
            .map(guarded),
        );
    }
    cases.extend(
        [
            call_out::start(CALL_OUT, plain(), &orders),
            Gateway::of(&by_key, Some(Hub::start(None))).start(GLOBAL, &orders),
        ]
        .map(guarded),
    );
    cases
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
        let targets =
            own.map(|user| format!("/route-{}?key={}&user={user:07}", user % routes, key(user * 7 % keys)));
        Client { host: host(client), authorization: None, targets: targets.collect() }
    };
    (
        [GATEWAY.to_owned()].into_iter().chain(protected).chain(secrets).collect(),
        (0..CLIENTS).map(client).collect(),
    )
}

pub(crate) fn scale_cases() -> Vec<Case> {
    let sizes = [(SMALL, SMALL_BARE, fleet(10, 10, 10)), (LARGE, LARGE_BARE, fleet(2_000, 5_000, 100_000))];
    let pair = |(ours, bare, (manifests, clients)): (_, _, (String, Vec<Client>))| {
        [
            Gateway::of(&manifests, None).with_filters([]).start(bare, &clients),
            Gateway::of(&manifests, None).start(ours, &clients),
        ]
    };
    sizes.into_iter().flat_map(pair).collect()
}

/// Each tenant has two namespaces, a hostname and a route that redirects. The hub in `postern run` serves the pods.
fn tenancy(name: &'static str, tenants: usize, pods: usize) -> Case {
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
    let folder = Folder::with(&[(
        "all.yaml",
        &fixed.into_iter().chain((0..tenants).map(tenant)).chain((1..pods).map(other)).collect::<String>(),
    )]);
    let (run, host) = (Run::on(&folder), "app.t001.example.com");
    run.wait_for_status(&get("/").host(host), 302);
    assert_eq!(run.status(&get("/").host("app.t000.example.com")), 403);
    run.reload(|| folder.write("new.yaml", pod("web-1/new", "127.0.0.2")));
    assert_eq!(run.status(&get("/").host(host).from(2)), 302, "a new pod's first request");
    Case {
        name,
        port: run.ports[0],
        clients: vec![
            Client { host: host.to_owned(), authorization: None, targets: vec!["/".to_owned()] };
            CLIENTS
        ],
        status: 302,
        process_ids: run.envoy_ids().iter().map(|id| id.as_raw_pid().unsigned_abs()).collect(),
        servers: vec![Box::new(run), Box::new(folder)],
    }
}

pub(crate) fn tenant_cases() -> Vec<Case> {
    vec![tenancy(TWO_TENANTS, 2, 2), tenancy(MANY_TENANTS, 1_000, 50_000)]
}

pub(crate) fn contention_cases() -> Vec<Case> {
    let cases = [(SEPARATE, "name"), (ONE_COUNTER, "namespace")].map(|(name, field)| {
        Gateway::of(&shop(NEEDS_KEY, Some(&format!("auth.identity.metadata.{field}"))), None)
            .with_workers(2)
            .start(name, &with_keys("/orders"))
    });
    cases.into()
}
