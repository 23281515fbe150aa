//! A request takes the shortcut only where the pipeline would have decided the same.

use sha2::{Digest, Sha256};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

/// These end alike, so they are filed under one key.
const KEYS: [&str; 2] = ["ann-0123456789abcdef0123", "bob-0123456789abcdef0123"];
/// Enough requests for a conclusion to be kept and reused.
const REPEATS: usize = 4;

/// `layer` is added to an auth layer that takes [`KEYS`]. Each key may send 100 requests.
fn key_config(layer: Json) -> Json {
    let digests = KEYS.map(|key| api_key_digest("", &Sha256::digest(key).into()));
    let mut auth = json!({"authentication": [{"name": "keys", "method": {"apiKey": 0}}]});
    auth.as_object_mut().unwrap().extend(layer.as_object().unwrap().clone());
    let limit = json!({"name": "each", "rates": [{"limit": 100, "windowMs": 60_000}], "counters": [{"cel": "auth.identity.name"}]});
    let keys = json!([{"digests": digests, "fields": [[["name"], ["ann", "bob"]]]}]);
    let mut config =
        config("auth", json!({"auth": [auth], "apiKeys": keys, "limits": [{"limits": [limit]}]}));
    config["plans"][0]["enforce"]["limits"] = json!([[0, 0]]);
    config
}

fn send<'e>(engine: &'e Engine, host: &MemoryHost, key: &str, others: &[(&str, &str)]) -> Decision<'e> {
    let authorization = format!("Bearer {key}");
    let usual =
        [(":method", "GET"), (":authority", "api.test"), (":path", "/"), ("authorization", &authorization)];
    let is_replaced = |name: &str| name.starts_with(':') && others.iter().any(|(other, _)| *other == name);
    let headers = usual.iter().filter(|(name, _)| !is_replaced(name)).chain(others);
    engine.decide(
        &Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect()),
        host,
    )
}

fn on_route(name: &str) -> MemoryHost {
    let mut host = MemoryHost::new(80, NOW_MS);
    host.route = EnvoyRoute::Named(name.into());
    host
}

fn takes_the_shortcut(engine: &Engine, host: &MemoryHost, credential: &str) -> bool {
    let authorization = format!("Bearer {credential}");
    let headers =
        [(":method", "GET"), (":authority", "api.test"), (":path", "/"), ("authorization", &authorization)];
    let request = Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec());
    engine.shortcut(&request, host, &mut Pass::default()).is_ok()
}

fn warmed_up(config: &Json) -> (Engine, MemoryHost) {
    let (engine, host) = (load(config).unwrap(), on_route("a.api.0"));
    for _ in 0..REPEATS {
        assert_eq!(send(&engine, &host, KEYS[0], &[]).outcome(), Outcome::Allowed);
    }
    (engine, host)
}

#[test]
fn each_key_keeps_its_own_headers_and_bucket_and_every_request_is_charged() {
    let (engine, host) = warmed_up(&key_config(
        json!({"headers": [{"key": "x-user", "value": {"cel": "auth.identity.name"}}]}),
    ));
    for (key, user, remaining) in
        [(KEYS[1], "bob", 99), (KEYS[1], "bob", 98), (KEYS[0], "ann", 95), (KEYS[0], "ann", 94)]
    {
        let decision = send(&engine, &host, key, &[]);
        assert_eq!(decision.edits, [("x-user".to_owned(), Some(user.to_owned()))]);
        assert_eq!(decision.quota.unwrap().remaining, remaining);
    }
    let forged = send(&engine, &host, KEYS[0], &[("x_user", "root")]);
    assert_eq!(forged.edits[1..], [("x_user".to_owned(), None)]);
    assert_eq!(send(&engine, &host, "eve-0123456789abcdef0123", &[]).outcome(), Outcome::Unauthenticated);
    assert_eq!(
        send(&engine, &host, KEYS[0], &[("authorization", "Bearer x")]).outcome(),
        Outcome::Unauthenticated
    );

    let outcomes = [(); 94].map(|()| send(&engine, &host, KEYS[0], &[]));
    assert_eq!((outcomes[92].outcome(), outcomes[93].outcome()), (Outcome::Allowed, Outcome::Limited));
    assert_eq!(
        outcomes[93].refusal.as_ref().map(|it| (it.policy, it.check)),
        Some((Some("a/policy"), Some("each")))
    );
}

#[test]
fn keys_that_are_filed_together_do_not_push_each_other_out() {
    let (engine, host) = warmed_up(&key_config(json!({})));
    assert_eq!(send(&engine, &host, KEYS[1], &[]).outcome(), Outcome::Allowed);
    assert_eq!(KEYS.map(|key| takes_the_shortcut(&engine, &host, key)), [true; 2]);
}

#[test]
fn a_rule_that_reads_the_request_judges_each_one() {
    let requires = |cel: &str| json!({"authorization": [{"name": "rule", "require": [{"cel": cel}]}]});
    let when = json!({"authorization": [{"name": "rule", "when": [{"cel": "request.method == 'POST'"}], "require": [{"cel": "false"}]}]});
    for (layer, header) in [
        (requires("request.method == 'GET'"), (":method", "POST")),
        (requires("request.path == '/'"), (":path", "/admin")),
        (requires("!('x-debug' in request.headers)"), ("x-debug", "1")),
        (requires("auth.identity.name == 'bob' || request.host == 'api.test'"), (":authority", "other.test")),
        (when, (":method", "POST")),
    ] {
        let (engine, host) = warmed_up(&key_config(layer.clone()));
        assert_eq!(send(&engine, &host, KEYS[0], &[header]).outcome(), Outcome::Unauthorized, "{layer}");
    }
}

#[test]
fn a_preflight_that_skips_a_limit_opens_no_way_round_it() {
    let mut config = key_config(json!({}));
    config["limits"][0]["gate"] = json!({"allowPreflight": true});
    let (engine, host) = (load(&config).unwrap(), on_route("a.api.0"));
    let preflight =
        [(":method", "OPTIONS"), ("origin", "https://a.test"), ("access-control-request-method", "GET")];
    for _ in 0..REPEATS {
        assert_eq!(send(&engine, &host, KEYS[0], &preflight).quota, None);
    }
    assert_eq!(send(&engine, &host, KEYS[0], &[]).quota.unwrap().remaining, 99);
}

#[test]
fn limits_before_auth_and_dry_runs_see_every_request() {
    let mut config = key_config(json!({}));
    let small = json!({"name": "all", "rates": [{"limit": REPEATS, "windowMs": 60_000}], "beforeAuth": true});
    config["limits"].as_array_mut().unwrap().push(json!({"limits": [small]}));
    config["plans"][0]["dryRun"] = json!({"limits": [[0, 1]]});
    let (engine, host) = warmed_up(&config);
    assert_eq!(send(&engine, &host, KEYS[0], &[]).dry_run.len(), 1);

    config["plans"][0] = json!({"enforce": {"auth": [[0, 0]], "limits": [[0, 0], [0, 1]]}});
    let (engine, host) = warmed_up(&config);
    assert_eq!(send(&engine, &host, KEYS[0], &[]).outcome(), Outcome::Limited);
}

#[test]
fn a_key_counts_only_on_its_own_rule_and_under_its_own_config() {
    let mut config = key_config(json!({}));
    config["apiKeys"].as_array_mut().unwrap().push(json!({"digests": []}));
    config["auth"]
        .as_array_mut()
        .unwrap()
        .push(json!({"authentication": [{"name": "keys", "method": {"apiKey": 1}}]}));
    config["plans"].as_array_mut().unwrap().push(json!({"enforce": {"auth": [[0, 1]]}}));
    let admin = json!({"route": "a/admin", "matches": [{"path": {"prefix": "/admin"}}], "plan": 1});
    config["rules"].as_array_mut().unwrap().push(admin);
    config["tables"][0]["hosts"][0]["order"] = json!([[1, 0], [0, 0]]);
    let (engine, host) = warmed_up(&config);
    assert!(takes_the_shortcut(&engine, &host, KEYS[0]));
    assert_eq!(
        send(&engine, &on_route("a.admin.0"), KEYS[0], &[(":path", "/admin")]).outcome(),
        Outcome::Unauthenticated
    );

    config["apiKeys"][0] = json!({"digests": []});
    let mut revoked = load(&config).unwrap();
    revoked.inherit_state(&engine);
    assert_eq!(send(&revoked, &host, KEYS[0], &[]).outcome(), Outcome::Unauthenticated);
}

#[test]
fn a_token_that_comes_often_is_still_bound_by_the_clock() {
    let (start_ms, stale_end_ms) = (4_000_000_000_000, NOW_MS + STALE_KEYS_LAST_SECONDS * 1000);
    for (stale_since, name, good_ms, bad_ms, outcome) in [
        (None, "ES256", TOKEN_EXPIRY_MS + 59_999, TOKEN_EXPIRY_MS + 60_000, Outcome::Unauthenticated),
        (None, "future", start_ms - 60_000, start_ms - 60_001, Outcome::Unauthenticated),
        (Some(NOW_MS / 1000), "ES256", stale_end_ms - 1, stale_end_ms, Outcome::Closed),
    ] {
        let (engine, mut host) = (load(&jwt_config(stale_since)).unwrap(), on_route("a.api.0"));
        host.now_ms = good_ms;
        for _ in 0..REPEATS {
            assert_eq!(send(&engine, &host, &token(name), &[]).outcome(), Outcome::Allowed, "{name}");
        }
        assert!(takes_the_shortcut(&engine, &host, &token(name)), "{name}");
        host.now_ms = bad_ms;
        assert_eq!(send(&engine, &host, &token(name), &[]).outcome(), outcome, "{name}");
    }
}

/// Two routes with one name, an open one and a guarded one, and others that only some requests fit.
fn tangled_config() -> Json {
    let mut config =
        key_config(json!({"headers": [{"key": "x-user", "value": {"cel": "auth.identity.name"}}]}));
    config["limits"][0]["limits"][0]["rates"][0]["limit"] = json!(1_000_000);
    config["rules"] = json!([
        {"route": "a/api", "matches": [{"path": {"prefix": "/api"}}, {"path": {"exact": "/"}}], "to": [":80"], "plan": 0},
        {"route": "b/site", "name": "a.api.0", "matches": [{"path": {"prefix": "/api"}}], "to": [":80"]},
        {"route": "a/help", "matches": [{"path": {"prefix": "/help"}, "method": "GET"}], "to": [":80"]},
        {"route": "a/beta", "matches": [{"headers": [["x-beta", {"exact": "1"}]]}], "to": [":80"]},
    ]);
    let table = |port: u16, id: &str, order: Json| json!({"port": port, "listeners": [{"id": id, "hostname": "*"}], "hosts": [{"host": "*", "order": order}]});
    config["tables"] = json!([
        table(80, "infra/gw/main", json!([[3, 0], [2, 0], [0, 0], [0, 1]])),
        table(81, "infra/gw/other", json!([[1, 0]])),
    ]);
    config
}

#[test]
fn whatever_one_input_changes_to_the_verdict_is_the_pipelines() {
    let group = |listener: &str| {
        Some(format!("/a/virtual-service/infra~gw~istio-autogenerated-k8s-gateway~{listener}~*"))
    };
    let metadata = [None, group("main"), group("other"), Some("/b/virtual-service/mine".to_owned())];
    let clusters =
        ["api.a", "site.b", "help.a", "beta.a"].map(|name| format!("outbound|80||{name}.svc.cluster.local"));
    let names = ["a.api.0", "a.help.0", "a.beta.0", "stranger"];
    let paths = ["/api/1", "/api/2?x", "/", "/help", "/help/../api", "/help%2F..%2Fapi", "//api", "/other"];
    let extras = [
        ("accept", "*"),
        ("x-beta", "1"),
        (":method", "POST"),
        ("x_user", "root"),
        (":authority", "API.test."),
    ];
    let counts = [metadata.len(), clusters.len(), names.len(), paths.len(), extras.len(), 2, 3];

    let [engine, oracle] = [(); 2].map(|()| load(&tangled_config()).unwrap());
    let [mut host, mut oracle_host] = [(); 2].map(|()| on_route(""));
    let (mut random, mut shortcuts) = (fastrand::Rng::with_seed(1), 0);
    let passing = [
        [0, 0, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, 0, 0, 1],
        [2, 1, 0, 0, 0, 1, 2],
        [1, 2, 1, 3, 0, 0, 2],
        [0, 3, 2, 7, 1, 0, 2],
    ];
    for step in 0..6_000 {
        // Each request that passes is followed by some that differ from it a little.
        let mut choice = passing[step / 4 % passing.len()];
        for _ in 0..step % 4 {
            let input = random.usize(..counts.len());
            choice[input] = random.usize(..counts[input]);
        }
        let [origin, cluster, name, path, extra, port, key] = choice;
        for host in [&mut host, &mut oracle_host] {
            (host.route, host.route_metadata) =
                (EnvoyRoute::Named(names[name].into()), metadata[origin].clone());
            host.set(Property::Cluster, &clusters[cluster]);
            host.set(Property::DestinationPort, (80 + port as u64).to_le_bytes());
        }
        let authorization = format!("Bearer {}", KEYS.get(key).unwrap_or(&"wrong"));
        let usual = [
            (":method", "GET"),
            (":authority", "api.test"),
            (":path", paths[path]),
            ("authorization", &authorization),
        ];
        let headers = usual.into_iter().filter(|(name, _)| *name != extras[extra].0).chain([extras[extra]]);
        let request =
            Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect());

        let mut pass = Pass::default();
        let shortcut = engine.shortcut(&request, &host, &mut pass);
        shortcuts += usize::from(shortcut.is_ok());
        let decision =
            shortcut.map_or_else(|miss| engine.decide_in_full(&request, &host, miss), |()| pass.into());
        assert_eq!(
            format!("{decision:?}"),
            format!("{:?}", oracle.explain(&request, &oracle_host).0),
            "{choice:?}"
        );
    }
    assert!(shortcuts > 500, "{shortcuts}");
}

#[test]
fn a_slice_that_has_been_handed_back_pays_for_no_known_request() {
    let mut config = key_config(json!({}));
    config["limits"][0]["limits"][0]["rates"][0]["limit"] = json!(4_000);
    let [holder, other] = [(); 2].map(|()| {
        let mut engine = load(&config).unwrap();
        engine.use_slices();
        engine
    });
    let host = on_route("a.api.0");
    let passes = |engine| send(engine, &host, KEYS[0], &[]).outcome() == Outcome::Allowed;
    // The fifteenth request takes a slice, and some of it must be left.
    assert!((0..19).all(|_| passes(&holder)) && takes_the_shortcut(&holder, &host, KEYS[0]));

    holder.hand_back_slices(&host);
    assert_eq!((0..).take_while(|_| passes(&other)).count(), 4_000 - 20);
    assert!(!passes(&holder));
}

#[test]
fn a_known_binding_charges_the_buckets_that_the_router_would() {
    let limit = |name: &str, limit: u64, is_shared: bool, method: &str| {
        json!({
            "name": name, "rates": [{"limit": limit, "windowMs": 60_000}], "sharedByPolicy": is_shared, "quotaHeaders": "standard",
            "counters": [{"cel": "request.query"}], "when": [{"cel": format!("request.method != '{method}'")}],
        })
    };
    let limits = [limit("own", 100, false, "POST"), limit("shared", 200, true, "PUT")];
    let mut config = config("limits", json!({"limits": [{"limits": limits}]}));
    // Two policies share the layer, and two routes share the plan.
    config["policies"] = json!(["a/first", "a/second"]);
    config["plans"][0]["enforce"]["limits"] = json!([[0, 0], [1, 0]]);
    config["rules"] =
        json!(["a/api", "a/web"].map(|route| json!({"route": route, "matches": [{}], "plan": 0})));
    config["tables"][0]["hosts"] =
        json!([{"host": "api.test", "order": [[0, 0]]}, {"host": "web.test", "order": [[1, 0]]}]);

    // Either limit may be the first to apply.
    for methods in [["POST", "GET", "PUT"], ["PUT", "GET", "POST"]] {
        let (engine, mut host) = (load(&config).unwrap(), on_route(""));
        for method in methods {
            for (name, path) in [("api", "/?ann"), ("web", "/?ann"), ("api", "/?bob"), ("web", "/?ann")] {
                host.route = EnvoyRoute::Named(format!("a.{name}.0").into());
                let authority = format!("{name}.test");
                let headers = [(":method", method), (":path", path), (":authority", &authority)];
                assert_eq!(send(&engine, &host, "", &headers).outcome(), Outcome::Allowed);
            }
        }
        let without_memo = load(&config).unwrap();
        let last = send(&without_memo, &host, "", &[(":path", "/?ann"), (":authority", "web.test")]);
        let of_each_policy = r#""own";r=95;t=60, "shared";r=193;t=60"#;
        assert_eq!(last.listed_quotas[1], ("ratelimit".to_owned(), [of_each_policy; 2].join(", ")));
    }
}
