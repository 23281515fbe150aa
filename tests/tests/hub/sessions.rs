//! What a login refuses. The provider here signs whatever a test tells it to, which no real one would.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::routing::{get as on_get, post as on_post};
use axum::{Json as JsonBody, Router};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_tests::manifest::{GATEWAY, object, policy, route, route_policy};
use postern_tests::{Folder, Request, Response, Run, Server, SigningKey, eventually, free_port, get};
use serde_json::{Value as Json, json};

struct Shop {
    run: Run,
    provider: Server,
    key: SigningKey,
    /// The provider's next answer to a request for tokens.
    tokens: Arc<Mutex<Json>>,
    folder: Folder,
}

/// A login that has been started.
#[derive(Clone)]
struct Attempt {
    cookies: String,
    parameters: HashMap<String, String>,
}

fn cookies(response: &Response) -> String {
    let set = response.cookies().into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ")
}

fn page(target: &str) -> Request {
    get(target).header("accept", "text/html,*/*;q=0.8")
}

fn login(issuer: &str, more: &str) -> String {
    format!(
        "rules: {{authentication: {{staff: {{oidc: {{issuerUrl: '{issuer}', clientRef: {{name: client}}, {more}}}}}}},
          response: {{success: {{headers: {{x-user: {{plain: {{expression: auth.identity.sub}}}}}}}}}}}}"
    )
}

impl Shop {
    /// The routes `a/orders` and `a/admin` each have a login of their own, with the same client.
    fn start() -> Self {
        let (key, port, tokens) = (SigningKey::new("one"), free_port(), Arc::new(Mutex::new(Json::Null)));
        let url = format!("http://127.0.0.1:{port}");
        let discovery = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"),
        });
        let next = tokens.clone();
        let router = Router::new()
            .route("/.well-known/openid-configuration", on_get(JsonBody(discovery)))
            .route("/keys", on_get(JsonBody(json!({"keys": [key.jwk()]}))))
            .route("/token", on_post(async move || JsonBody(next.lock().unwrap().clone())));
        let provider = Server::on(port, router);

        let entries = json!({"clientID": "shop", "clientSecret": "secret", "old": "o".repeat(32), "new": "n".repeat(32)});
        let limit = "limits: {each: {rates: [{limit: 1000, window: 1h}], counters: [{expression: auth.identity.sub}]}}";
        let manifests = [
            GATEWAY,
            &object("v1", "Secret", "a/client", json!({"stringData": entries})),
            &route("a/orders"),
            &route("a/admin"),
            &route_policy("AuthPolicy", "a/admin", &login(&url, "")),
            &policy("RateLimitPolicy", "a/orders", "HTTPRoute/orders", limit),
        ];
        let orders =
            route_policy("AuthPolicy", "a/orders", &login(&url, "cookieSecretRef: {name: client, key: old}"));
        let folder = Folder::with(&[("all.yaml", &manifests.concat()), ("orders.yaml", &orders)]);
        Self { run: Run::start(&["-f", folder.path(), "--replicas", "2"]), provider, key, tokens, folder }
    }

    fn begin(&self, target: &str) -> Attempt {
        let response = self.run.send(&page(target));
        assert_eq!(response.status, 302, "{response:?}");
        let url = reqwest::Url::parse(&response.header("location").unwrap()).unwrap();
        Attempt { cookies: cookies(&response), parameters: url.query_pairs().into_owned().collect() }
    }

    /// The callback goes to the other replica. `changes` are made to the claims of a good ID token.
    fn finish(&self, attempt: &Attempt, changes: Json, seconds: u64) -> Response {
        let mut claims = json!({"iss": self.provider.url, "aud": "shop", "sub": "alice", "iat": 1, "nonce": attempt.parameters["nonce"]});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        *self.tokens.lock().unwrap() = json!({"id_token": self.key.sign(claims), "access_token": "a", "token_type": "Bearer", "expires_in": seconds});
        self.call_back(attempt, "code=one")
    }

    fn call_back(&self, attempt: &Attempt, query: &str) -> Response {
        page(&format!("/oauth2/callback?state={}&{query}", attempt.parameters["state"]))
            .header("cookie", &attempt.cookies)
            .send(self.run.ports[1])
    }

    fn log_in(&self, target: &str, seconds: u64) -> String {
        let response = self.finish(&self.begin(target), json!({}), seconds);
        assert_eq!(response.status, 302, "{response:?}");
        cookies(&response)
    }

    fn status(&self, target: &str, cookies: &str) -> u16 {
        self.run.status(&get(target).header("cookie", cookies))
    }
}

#[track_caller]
fn assert_ends_in_a_page(response: &Response) {
    assert_eq!(
        (response.status, response.header("location"), cookies(response)),
        (401, None, String::new()),
        "{response:?}"
    );
    assert!(response.body.contains("<h1>The login has failed</h1>"));
}

#[test]
fn a_cookie_that_is_forged_expired_or_another_policys_is_refused() {
    let shop = Shop::start();
    let session = shop.log_in("/orders", 3600);
    let calls = shop.provider.received().len();
    let reply = shop.run.send(&get("/orders").header("cookie", format!("theme=dark; {session}")));
    assert_eq!(
        [&reply.echo()["headers"]["x-user"], &reply.echo()["headers"]["cookie"]],
        ["alice", "theme=dark"]
    );
    assert_eq!((reply.number("x-ratelimit-limit"), shop.provider.received().len()), (1000, calls));

    let (name, value) = session.split_once('=').unwrap();
    let flipped =
        format!("{}{}{}", &value[..50], if &value[50..51] == "A" { 'B' } else { 'A' }, &value[51..]);
    let token = shop.tokens.lock().unwrap()["id_token"].as_str().unwrap().to_owned();
    for forged in [flipped.as_str(), &value[..value.len() - 4], &token, "x"] {
        assert_eq!(shop.status("/orders", &format!("{name}={forged}")), 401);
    }
    assert_eq!(shop.run.status(&get("/orders").host("other.example.com").header("cookie", &session)), 401);

    let of_admin = shop.log_in("/admin", 2);
    let admins_name = of_admin.split_once('=').unwrap().0;
    assert_eq!(
        [session.as_str(), &format!("{admins_name}={value}")].map(|cookie| shop.status("/admin", cookie)),
        [401; 2]
    );
    let ended = shop.run.wait_for_status(&get("/admin").header("cookie", &of_admin), 401);
    assert_eq!(ended.reason(), "the session has ended");
    assert_eq!(shop.run.status(&page("/admin").header("cookie", &of_admin)), 302);
}

#[test]
fn a_wrong_state_nonce_issuer_or_audience_ends_in_a_page_with_no_session() {
    let shop = Shop::start();
    for changes in [
        json!({"nonce": "another"}),
        json!({"nonce": null}),
        json!({"iss": "https://other.test"}),
        json!({"aud": "another"}),
        json!({"aud": ["shop", "another"], "azp": "another"}),
    ] {
        assert_ends_in_a_page(&shop.finish(&shop.begin("/orders"), changes, 60));
    }

    let (mine, theirs) = (shop.begin("/orders"), shop.begin("/orders"));
    let calls = shop.provider.received().len();
    assert_ends_in_a_page(&shop.finish(
        &Attempt { cookies: mine.cookies.clone(), ..theirs.clone() },
        json!({}),
        60,
    ));
    assert_ends_in_a_page(&shop.finish(&Attempt { cookies: String::new(), ..theirs }, json!({}), 60));
    assert_ends_in_a_page(&shop.call_back(&mine, "code=one&iss=https%3A%2F%2Fother.test"));
    assert_eq!(shop.provider.received().len(), calls);

    let refused = shop.call_back(&mine, "error=access_denied&error_description=%3Cscript%3E");
    assert_ends_in_a_page(&refused);
    assert!(refused.body.contains("access_denied &lt;script>"));
}

#[test]
fn only_a_page_is_redirected_and_the_user_returns_to_this_site() {
    let shop = Shop::start();
    for request in
        [get("/orders"), get("/orders").header("accept", "application/json"), page("/orders").method("POST")]
    {
        assert_eq!(shop.run.status(&request), 401);
    }

    let target = "/orders/1?next=//other.test&a=%20";
    let attempt = shop.begin(target);
    assert_eq!(attempt.parameters["code_challenge_method"], "S256");
    assert_eq!(
        shop.finish(&attempt, json!({}), 60).header("location").unwrap(),
        format!("http://shop.example.com{target}")
    );

    // A neighbouring host can set a cookie over plain HTTP, and so write where the login returns to.
    for elsewhere in ["https://other.test/", "@other.test/", ".other.test/", "//other.test/", "/\\other.test"]
    {
        let attempt = shop.begin("/orders");
        let encoded = URL_SAFE_NO_PAD.encode(elsewhere);
        let cookies = format!("{}.{encoded}", attempt.cookies.rsplit_once('.').unwrap().0);
        let response = shop.finish(&Attempt { cookies, ..attempt }, json!({}), 60);
        match response.header("location") {
            Some(url) => assert_eq!(reqwest::Url::parse(&url).unwrap().host_str(), Some("shop.example.com")),
            None => assert_ends_in_a_page(&response),
        }
    }
}

#[test]
fn sessions_last_while_the_cookies_key_is_rotated_and_end_with_the_old_key() {
    let shop = Shop::start();
    let change = |more: &str| {
        shop.run.reload(|| {
            shop.folder.write(
                "orders.yaml",
                route_policy("AuthPolicy", "a/orders", &login(&shop.provider.url, more)),
            )
        })
    };
    let old = shop.log_in("/orders", 3600);

    change("cookieSecretRef: {name: client, key: new}, previousCookieSecretRef: {name: client, key: old}");
    let new = shop.log_in("/orders", 3600);
    assert_eq!([&old, &new].map(|session| shop.status("/orders", session)), [200; 2]);

    change("cookieSecretRef: {name: client, key: new}");
    eventually("the old key's end", || (shop.status("/orders", &old) == 401).then_some(()));
    assert_eq!(shop.status("/orders", &new), 200);
}
