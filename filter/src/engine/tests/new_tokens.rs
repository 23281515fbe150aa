//! A token that comes for the first time passes without the pipeline only where the pipeline would admit it.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

/// The worker knows the route, and no token.
fn knowing_the_route(config: &Json) -> (Engine, MemoryHost) {
    let (engine, mut host) = (load(config).unwrap(), MemoryHost::new(80, NOW_MS));
    host.route = EnvoyRoute::Named(b"a.api.0".into());
    assert!(decide(&engine, &host, "/", "").refusal.is_some());
    (engine, host)
}

/// Returns whether the shortcut let the token pass, after comparing the decision with the pipeline's.
fn passes_at_first_sight(config: &Json, token: &str) -> bool {
    let [(engine, host), (oracle, oracle_host)] = [(); 2].map(|()| knowing_the_route(config));
    let authorization = format!("Bearer {token}");
    let headers =
        [(":method", "GET"), (":authority", "api.test"), (":path", "/"), ("authorization", &authorization)];
    let request = Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec());
    let mut pass = Pass::default();
    let shortcut = engine.shortcut(&request, &host, &mut pass);
    let has_passed = shortcut.is_ok();
    let decision =
        shortcut.map_or_else(|miss| engine.decide_in_full(&request, &host, miss), |()| pass.into());
    let expected = oracle.explain(&request, &oracle_host).0;
    assert_eq!(format!("{decision:?}"), format!("{expected:?}"), "{token}");
    has_passed
}

#[test]
fn every_token_gets_the_pipelines_verdict() {
    let claims: Json = {
        use base64::Engine as _;
        let payload = token("ES256").split('.').nth(1).unwrap().to_owned();
        serde_json::from_slice(&base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(payload).unwrap())
            .unwrap()
    };
    for (expected, is_good) in [
        (json!({"keys": 0}), true),
        (json!({"keys": 0, "issuer": claims["iss"], "optionalExpiry": true}), true),
        (json!({"keys": 0, "issuer": "https://other.test"}), false),
        (json!({"keys": 0, "audiences": ["nobody"]}), false),
    ] {
        let mut config = jwt_config(None);
        config["auth"][0]["authentication"][0]["method"]["jwt"] = expected;
        assert_eq!(passes_at_first_sight(&config, &token("ES256")), is_good);
        for token in fixture()["tokens"].as_object().unwrap().values() {
            passes_at_first_sight(&config, token.as_str().unwrap());
        }
    }
    let (good, other) = (token("ES256"), token("editor"));
    let forged = good.replace(good.split('.').nth(1).unwrap(), other.split('.').nth(1).unwrap());
    assert!(!passes_at_first_sight(&jwt_config(None), &forged));
    assert!(!passes_at_first_sight(&jwt_config(Some(1)), &good), "the keys are too stale");
}

#[test]
fn a_plan_with_any_other_step_takes_the_pipeline() {
    let never = json!([{"cel": "false"}]);
    for (pointer, field, value) in [
        ("/auth/0", "authorization", json!([{"name": "nobody", "require": never}])),
        ("/auth/0", "headers", json!([{"key": "x-user", "value": {"cel": "auth.identity.sub"}}])),
        ("/auth/0/authentication/0", "when", never.clone()),
        ("/auth/0/authentication/0", "overrides", json!([["team", {"cel": "auth.identity.absent"}]])),
        ("/plans/0/enforce", "limits", json!([[0, 0]])),
        ("/plans/0/enforce", "closedBy", json!(0)),
        ("/plans/0", "dryRun", json!({"limits": [[0, 0]]})),
    ] {
        let mut config = jwt_config(None);
        config["limits"] = json!([{"limits": [{"name": "all", "rates": [{"limit": 0, "windowMs": 1000}]}]}]);
        config.pointer_mut(pointer).unwrap()[field] = value;
        assert!(!passes_at_first_sight(&config, &token("ES256")), "{field}");
    }
}
