//! The hub's routes, called directly, on each kind of store.

use postern_tests::{Hub, Valkey, http_client, postern};
use serde_json::{Value as Json, json};

pub(crate) fn post(hub: &Hub, path: &str, token: &str, body: impl ToString) -> (u16, Json) {
    let client = http_client().build().unwrap();
    let response =
        client.post(format!("{}{path}", hub.url)).bearer_auth(token).body(body.to_string()).send().unwrap();
    (response.status().as_u16(), serde_json::from_str(&response.text().unwrap()).unwrap_or_default())
}

pub(crate) fn call(gateway: &str, replica: &str, sequence: u64, asks: &[Json]) -> Json {
    json!({"gateway": gateway, "replica": replica, "sequence": sequence, "revision": "r1", "asks": asks})
}

pub(crate) fn ask(digit: u8, need: u64) -> Json {
    json!({"bucket": format!("{digit:x}").repeat(32), "limit": 10, "windowMs": 3_600_000, "need": need, "want": need})
}

fn keeps_accounts(hub: &Hub) {
    let (ours, theirs) = (hub.token("infra/gw"), hub.token("infra/other"));
    let sync = |token: &str, body: Json| {
        let (status, reply) = post(hub, "/v1/sync", token, body);
        assert_eq!(status, 200, "{}", hub.process.log());
        reply
    };
    let balance = |reply: &Json| {
        json!([reply["grants"][0]["granted"], reply["grants"][0]["remaining"], reply["replicas"]])
    };
    let everywhere: Vec<Json> = (0..16).map(|digit| ask(digit, 4)).collect();
    let first = sync(&ours, call("infra/gw", "one", 1, &everywhere));
    assert_eq!(balance(&first), json!([4, 6, 1]));
    assert_eq!(balance(&sync(&ours, call("infra/gw", "one", 1, &everywhere))), json!([4, 6, 1]), "a retry");
    assert_eq!(balance(&sync(&ours, call("infra/gw", "two", 1, &[ask(0, 9)]))), json!([6, 0, 2]));
    assert_eq!(balance(&sync(&theirs, call("infra/other", "one", 1, &[ask(0, 1)]))), json!([1, 9, 1]));

    let mut too_much = ask(0, 0);
    too_much["giveBack"] = json!([9, first["grants"][0]["window"]]);
    assert_eq!(balance(&sync(&ours, call("infra/gw", "one", 2, &[too_much]))), json!([0, 4, 2]));

    let secret = hub.secret_file();
    let listed = postern(&[
        "limits",
        "--hub",
        &hub.url,
        "--gateway",
        "infra/gw",
        "--secret-file",
        &secret,
        "-o",
        "json",
    ])
    .json();
    let used: Vec<_> =
        listed.as_array().unwrap().iter().map(|counter| counter["used"].as_u64().unwrap()).collect();
    assert_eq!(used, [&[6][..], &[4; 15]].concat());
}

#[test]
fn accounts_in_memory() {
    keeps_accounts(&Hub::start(None));
}

#[test]
fn accounts_in_valkey_have_the_documented_layout_and_expire() {
    let valkey = Valkey::start();
    keeps_accounts(&Hub::start(Some(&valkey)));
    let account = format!("postern:1:{{infra/gw/0}}:{}-3600000", "0".repeat(32));
    assert_eq!(valkey.command(&["hmget", &account, "leased", "limit", "r:two"]), "6\n10\n1 6 6\n");
    for key in valkey.command(&["keys", "*"]).lines() {
        assert_ne!(valkey.command(&["pttl", key]), "-1\n", "{key}");
    }
}

#[test]
fn accounts_in_redis() {
    let redis = Valkey::redis();
    keeps_accounts(&Hub::start(Some(&redis)));
}

#[test]
fn an_account_that_the_release_has_stored_is_carried_on() {
    let valkey = Valkey::start();
    let account = format!("postern:1:{{infra/gw/0}}:{}-3600000", "0".repeat(32));
    valkey.command(&[
        "hset",
        &account,
        "ends",
        "99999999999999",
        "leased",
        "7",
        "limit",
        "10",
        "holders",
        "1",
        "r:old",
        "1 7 7",
    ]);
    let hub = Hub::start(Some(&valkey));
    let (_, reply) = post(&hub, "/v1/sync", &hub.token("infra/gw"), call("infra/gw", "new", 1, &[ask(0, 9)]));
    assert_eq!(reply["grants"][0]["granted"], 3);
}

#[test]
fn a_period_of_the_calendar_ends_soon_after_the_proxy_says() {
    for store in [None, Some(Valkey::start())] {
        let (hub, mut ending) = (Hub::start(store.as_ref()), ask(0, 1));
        ending["endsInMs"] = json!(1000);
        let (_, reply) =
            post(&hub, "/v1/sync", &hub.token("infra/gw"), call("infra/gw", "one", 1, &[ending]));
        assert_eq!(reply["grants"][0]["ttlMs"], 301_000);
    }
}

#[test]
fn accounts_in_valkey_over_tls() {
    let valkey = Valkey::over_tls("password");
    keeps_accounts(&Hub::start(Some(&valkey)));
}

#[test]
fn accounts_in_a_valkey_cluster() {
    let nodes = Valkey::cluster::<3>();
    keeps_accounts(&Hub::start(Some(&nodes[0])));
    assert!(nodes.iter().all(|node| node.command(&["dbsize"]) != "0\n"));
}

#[test]
fn a_token_opens_only_its_gateway_and_bad_calls_are_refused() {
    let hub = Hub::start(None);
    let token = hub.token("infra/gw");
    let good = call("infra/gw", "one", 1, &[ask(0, 1)]);
    let renamed = token.replace("infra/gw", "infra/other");
    for wrong in ["", "infra/gw:", &renamed, &token.replace("infra/gw", "")] {
        assert_eq!(post(&hub, "/v1/sync", wrong, &good).0, 401, "{wrong}");
    }
    for (path, body) in [
        ("/v1/sync", call("infra/other", "one", 1, &[])),
        ("/v1/keys", json!({"gateway": "infra/other", "origin": "x", "nonce": "1"})),
        ("/v1/limits", json!({"gateway": "infra/gw", "count": 1})),
        ("/v1/limits/reset", json!({"gateway": "infra/gw", "id": "0"})),
    ] {
        assert_eq!(post(&hub, path, &token, body).0, 403, "{path}");
    }
    for (pointer, value) in [
        ("/replica", json!("a b")),
        ("/sequence", json!(0)),
        ("/asks/0/bucket", json!("}")),
        ("/asks/0/limit", json!(u64::MAX)),
        ("/asks/0/windowMs", json!(0)),
        ("/asks/0/need", json!(-1)),
        ("/asks", json!(vec![ask(0, 1); 257])),
    ] {
        let mut bad = good.clone();
        *bad.pointer_mut(pointer).unwrap() = value;
        assert_eq!(post(&hub, "/v1/sync", &token, bad).0, 400, "{pointer}");
    }
    assert_eq!(post(&hub, "/v1/sync", &token, "{").0, 400);
    assert_eq!(post(&hub, "/v1/sync", &token, good).1["grants"][0]["remaining"], 9);
}
