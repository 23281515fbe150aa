//! Random policies of Istio's, and requests that are near their edges.

use fastrand::Rng;
use postern_tests::manifest::object;
use postern_tests::{Request, SigningKey, get};
use serde_json::{Value as Json, json};

const ISSUERS: [&str; 2] = ["https://id.test/realm", "partner"];
const PRINCIPALS: &[&str] = &[
    "*",
    "https://id.test/realm/ann",
    "https://id.test/realm/*",
    "*/bob",
    "partner/a*",
    "part*",
    "*nn",
    "*realm/ann",
];
const ADDRESSES: &[&str] = &["127.0.0.2", "127.0.0.0/30", "127.0.0.5/31", "10.0.0.0/8", "2001:db8::/32"];
const SOURCES: [(&str, &[&str]); 3] =
    [("requestPrincipals", PRINCIPALS), ("ipBlocks", ADDRESSES), ("remoteIpBlocks", ADDRESSES)];
const OPERATIONS: [(&str, &[&str]); 4] = [
    (
        "paths",
        &[
            "/admin",
            "/admin*",
            "/admin/*",
            "*/info",
            "*",
            "/api/{*}",
            "/api/{*}/info",
            "/api/{**}",
            "/{**}/info",
            "/a%20b",
            "/a:b",
        ],
    ),
    ("methods", &["GET", "POST", "P*", "OPTIONS", "*"]),
    ("hosts", &["shop.example.com", "*.example.com", "SHOP.example.com:*", "other.test", "*"]),
    ("ports", &["8080", "80"]),
];
const CONDITIONS: [(&str, &[&str]); 12] = [
    ("request.headers[x-team]", &["red", "r*", "*d", "*", "red,blue"]),
    ("request.headers[User-Agent]", &["curl/*", "*"]),
    ("request.auth.principal", PRINCIPALS),
    ("request.auth.audiences", &["shop", "s*"]),
    ("request.auth.presenter", &["web", "*"]),
    ("request.auth.claims[groups]", &["admins", "staff", "*ff", "*"]),
    ("request.auth.claims[org][team]", &["red", "*"]),
    ("request.auth.claims[scope]", &["read", "write", "read write"]),
    ("source.ip", ADDRESSES),
    ("remote.ip", ADDRESSES),
    ("destination.port", &["8080", "80"]),
    ("connection.sni", &["shop.example.com", "*"]),
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn some(random: &mut Rng, choices: &[&str]) -> Json {
    (0..random.u8(1..=2)).map(|_| pick(random, choices)).collect()
}

fn fields(random: &mut Rng, choices: &[(&str, &[&str])]) -> Json {
    let count = random.u8(1..=2);
    let field = |_| {
        let (name, values) = pick(random, choices);
        let name = if random.u8(..3) == 0 {
            format!("not{}{}", name[..1].to_uppercase(), &name[1..])
        } else {
            name.to_owned()
        };
        (name, some(random, values))
    };

    (0..count).map(field).collect()
}

fn rule(random: &mut Rng) -> Json {
    let mut rule = json!({});
    for (list, key, choices) in [("from", "source", &SOURCES[..]), ("to", "operation", &OPERATIONS)] {
        if random.bool() {
            rule[list] = (0..random.u8(1..=2)).map(|_| json!({key: fields(random, choices)})).collect();
        }
    }
    if random.bool() || (rule == json!({}) && random.u8(..8) > 0) {
        let (key, values) = pick(random, &CONDITIONS);
        rule["when"] =
            json!([{"key": key, pick(random, &["values", "values", "notValues"]): some(random, values)}]);
    }
    rule
}

/// It is on the Gateway by name, by its pods' label, or as one of its whole namespace or mesh.
fn on_the_gateway(random: &mut Rng, kind: &str, name: &str, mut spec: Json) -> String {
    let selector = json!({"matchLabels": {"gateway.networking.k8s.io/gateway-name": "gw"}});
    match random.u8(..10) {
        0 => {}
        1..4 => spec["selector"] = selector,
        _ => {
            spec["targetRefs"] =
                json!([{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gw"}])
        }
    }
    let namespace = if spec["targetRefs"].is_null() && random.bool() { "istio-system" } else { "infra" };
    object("security.istio.io/v1", kind, &format!("{namespace}/{name}"), json!({"spec": spec}))
}

fn authentication(random: &mut Rng, name: &str, issuer: &str, key: &SigningKey) -> String {
    let jwks = json!({"keys": [key.jwk()]}).to_string();
    let mut rule = json!({"issuer": issuer, "jwks": jwks, "forwardOriginalToken": random.bool()});
    if random.u8(..4) == 0 {
        rule["audiences"] = json!(["shop"]);
    }
    match random.u8(..8) {
        0 => rule["fromHeaders"] = json!([{"name": "x-token"}]),
        1 => rule["fromHeaders"] = json!([{"name": "Authorization", "prefix": "Token "}]),
        2 => (rule["fromParams"], rule["fromCookies"]) = (json!(["t"]), json!(["session"])),
        3 => (rule["fromHeaders"], rule["fromCookies"]) = (json!([{"name": "x-token"}]), json!(["session"])),
        _ => {}
    }
    // No request has this header. It shows when Envoy has the policy.
    let mark = json!({"issuer": "mark", "jwks": jwks, "fromHeaders": [{"name": format!("x-{name}")}]});
    on_the_gateway(random, "RequestAuthentication", name, json!({"jwtRules": [rule, mark]}))
}

/// Also says whether one of them has something that `migrate` must refuse.
pub(super) fn policies(random: &mut Rng, seed: u64, key: &SigningKey) -> (String, bool) {
    let (mut policies, has_no_equal) = (String::new(), random.u8(..25) == 0);
    for (position, issuer) in ISSUERS.iter().enumerate().take(pick(random, &[0, 1, 1, 2, 2])) {
        policies += &authentication(random, &format!("tokens-{seed}-{position}"), issuer, key);
    }
    for position in 0..random.u8(1..=3) {
        let action = pick(random, &["ALLOW", "ALLOW", "DENY"]);
        let count = if action == "ALLOW" && random.u8(..15) == 0 { 0 } else { random.u8(1..=2) };
        let mut rules: Vec<Json> = (0..count).map(|_| rule(random)).collect();
        rules.extend(has_no_equal.then(|| json!({"from": [{"source": {"namespaces": ["a"]}}]})));
        policies += &on_the_gateway(
            random,
            "AuthorizationPolicy",
            &format!("rules-{seed}-{position}"),
            json!({"action": action, "rules": rules}),
        );
    }
    (policies, has_no_equal)
}

pub(super) struct Sent {
    pub(super) request: Request,
    /// The same, with its path as a backend may read it. Postern admits a request only if it admits that too.
    pub(super) other_reading: Option<Request>,
    pub(super) description: String,
    pub(super) has_two_tokens: bool,
}

fn claims(random: &mut Rng) -> Json {
    let mut claims = json!({
        "iss": pick(random, &[ISSUERS[0], ISSUERS[0], ISSUERS[0], ISSUERS[1], ISSUERS[1], "stranger"]),
        "sub": pick(random, &[json!("ann"), json!("bob"), json!("a/ann"), json!(""), Json::Null]),
        "aud": pick(random, &[json!("shop"), json!(["other", "shop"]), json!("other"), Json::Null]),
        "azp": pick(random, &[json!("web"), Json::Null]),
        "groups": pick(random, &[json!(["admins", "staff"]), json!("staff"), json!([]), json!([7]), json!(true), Json::Null]),
        "org": pick(random, &[json!({"team": "red"}), json!({"team": ["blue", "red"]}), json!("red"), Json::Null]),
        "scope": pick(random, &[json!("read write"), json!("read"), json!(["write"]), Json::Null]),
    });
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

pub(super) fn request(random: &mut Rng, key: &SigningKey) -> Sent {
    let paths = [
        "/",
        "/admin",
        "/admin/",
        "/admins",
        "/%61dmin",
        "/admin;x",
        "/api/",
        "/api/1",
        "/api/1/info",
        "/api/1/2/info",
        "/api//info",
        "/x/../admin",
        "/a%20b",
        "/a%3Ab",
        "/a:b",
        "/api/a%2Fb",
    ];
    let (mut target, mut headers) = (format!("{}?q=/info", pick(random, &paths)), Vec::new());
    let (claims, tokens) = (claims(random), pick(random, &[0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2]));
    for _ in 0..tokens {
        let token = if random.u8(..8) == 0 { "nonsense".to_owned() } else { key.sign(claims.clone()) };
        match random.u8(..14) {
            0 => target += &format!("&access_token={token}"),
            1 => target += &format!("&t={token}"),
            2 => headers.push(("x-token", token)),
            3 => headers.push(("cookie", format!("a=b; session={token}"))),
            place => headers.push((
                "authorization",
                format!(
                    "{} {token}",
                    ["Token", "bearer", "Basic"].get(usize::from(place) - 4).unwrap_or(&"Bearer")
                ),
            )),
        }
    }
    // A login proxy sends one token in both.
    if tokens == 0 && random.u8(..4) == 0 {
        let token = key.sign(claims.clone());
        headers.extend([("cookie", format!("session={token}; a=b")), ("x-token", token)]);
    }
    for (name, values) in
        [("x-team", &["red", "blue", ""][..]), ("x-team", &["blue"]), ("user-agent", &["curl/8"])]
    {
        if random.u8(..3) == 0 {
            headers.push((name, pick(random, values).to_owned()));
        }
    }
    let method = pick(random, &["GET", "GET", "POST", "PUT", "OPTIONS"]);
    if method == "OPTIONS" && random.bool() {
        headers.extend([
            ("origin", "https://shop.test".to_owned()),
            ("access-control-request-method", "GET".to_owned()),
        ]);
    }
    let (host, from) = (
        pick(random, &["shop.example.com", "Shop.Example.com", "shop.example.com:80", "other.test"]),
        random.u8(2..7),
    );
    let to = |target: &str| {
        let bare = get(target).method(method).host(host).from(from);
        headers.iter().fold(bare, |request, (name, value)| request.header(name, value))
    };
    let readings = [("%3A", ":"), ("%2F", "/"), (";x", ""), ("//", "/")];
    let ambiguity = readings.into_iter().find(|(part, _)| target.contains(part));
    Sent {
        request: to(&target),
        other_reading: ambiguity.map(|(part, reading)| to(&target.replace(part, reading))),
        description: format!(
            "{method} {host}{target:.40} from {from} {:?} {claims}",
            Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value:.20}")))
        ),
        has_two_tokens: tokens == 2,
    }
}
