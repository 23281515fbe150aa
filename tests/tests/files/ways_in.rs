//! Address lists, curves, a WebSocket's token, and refusals with several cookies.

use postern_tests::manifest::{GATEWAY, api_key, route, route_policy};
use postern_tests::{Folder, Run, Server, get, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem};

fn guarded_by(rules: Json) -> String {
    [
        GATEWAY,
        &route("a/orders"),
        &route_policy("AuthPolicy", "a/orders", &json!({"rules": rules}).to_string()),
    ]
    .concat()
}

fn with_lists(lists: Json) -> String {
    guarded_by(json!({"authorization": {"office": {"ip": lists}}}))
}

fn from(clients: &[(&str, u16)]) -> String {
    let case = |(address, status): &(&str, u16)| json!({"name": address, "url": "x/orders", "from": address, "expect": {"status": status}});
    Json::from_iter(clients.iter().map(case)).to_string()
}

#[test]
fn deny_wins_over_allow_in_both_families() {
    let lists = json!({"allow": ["10.1.2.3/8", "2001:db8::/32", "::ffff:192.0.2.0/120", "198.51.100.7"], "deny": ["10.9.0.0/16", "2001:db8:bad::/48"]});
    let clients = [
        ("10.0.0.0", 200),
        ("10.255.255.255", 200),
        ("9.255.255.255", 403),
        ("11.0.0.0", 403),
        ("10.9.0.1", 403),
        ("::ffff:10.9.0.1", 403),
        ("::ffff:10.8.0.1", 200),
        ("192.0.2.9", 200),
        ("198.51.100.7", 200),
        ("198.51.100.8", 403),
        ("2001:db8:1::1", 200),
        ("2001:db8:bad::1", 403),
        ("2001:db9::", 403),
    ];
    assert_passes(&with_lists(lists), &from(&clients));
    assert_passes(
        &with_lists(json!({"deny": ["0.0.0.0/0"]})),
        &from(&[("1.2.3.4", 403), ("2001:db8::1", 200)]),
    );
    only_problem(&with_lists(json!({"allow": []})), "warning", "every client is refused");
    assert_passes(&with_lists(json!({"allow": []})), &from(&[("1.2.3.4", 403)]));
    only_problem(&with_lists(json!({})), "error", "no list");
    only_problem(&with_lists(json!({"deny": ["10.0.0.0/33"]})), "error", "not a CIDR");
}

#[test]
fn a_hundred_thousand_ranges_fit_a_clusters_budget() {
    let range = |number: u32| format!("{}/24", std::net::Ipv4Addr::from_bits((1 << 24) + (number << 9)));
    let manifests = with_lists(json!({"deny": Json::from_iter((0..100_000).map(range))}));
    assert!(postern_with_input(&["compile", "-o", "config", "-f", "-"], &manifests).text().len() < 600 << 10);
    assert_passes(
        &manifests,
        &from(&[("1.0.0.1", 403), ("1.0.1.1", 200), ("4.13.62.255", 403), ("4.13.64.0", 200)]),
    );
}

#[test]
fn a_key_that_has_passed_from_one_address_is_still_refused_from_another() {
    let keys = json!({"keys": {"apiKey": {"selector": {"matchLabels": {"app": "shop"}}}}});
    let rules = json!({"authentication": keys, "authorization": {"office": {"ip": {"deny": ["127.0.0.2"]}}}});
    let run = Run::on(&Folder::with(&[("all.yaml", &(guarded_by(rules) + &api_key("a/ann", "key")))]));
    assert_eq!(
        [1, 1, 2, 1].map(|host| run.status(&get("/orders").bearer("key").from(host))),
        [200, 200, 403, 200]
    );
}

#[test]
fn a_websockets_key_is_taken_from_a_subprotocol_and_a_refusal_sets_each_cookie() {
    let credentials = json!({"webSocketProtocol": {"prefix": "key."}, "strip": true});
    let rules = json!({
        "authentication": {"keys": {"apiKey": {"selector": {"matchLabels": {"app": "shop"}}}, "credentials": credentials}},
        "response": {"unauthenticated": {"headers": {"set-cookie": {"expression": "['a=1; Path=/', 'b=2']"}}}},
    });
    let folder = Folder::with(&[("all.yaml", &(guarded_by(rules) + &api_key("a/ann", "right")))]);
    let backend = Server::backend();
    let run = Run::start(&["-f", folder.path(), "--upstream", &backend.url]);
    let offering = |protocols: &str| {
        let handshake = get("/orders").header("connection", "upgrade").header("upgrade", "websocket");
        run.send(&handshake.header("sec-websocket-protocol", protocols))
    };
    assert_eq!(offering("chat, key.right, v2").status, 200);
    assert_eq!(backend.received()[0].headers["sec-websocket-protocol"], "chat, v2");
    assert_eq!(
        ["chat", "key.wrong", "key.right, key.wrong"].map(|protocols| offering(protocols).status),
        [401; 3]
    );

    let refusal = postern_tests::http_client()
        .build()
        .unwrap()
        .get(format!("http://127.0.0.1:{}/orders", run.ports[0]))
        .send()
        .unwrap();
    assert_eq!(refusal.headers().get_all("set-cookie").iter().collect::<Vec<_>>(), ["a=1; Path=/", "b=2"]);
}

#[test]
fn a_key_on_an_unknown_curve_is_skipped_with_a_warning() {
    let mut jwks = postern_tests::fixture_jwks().clone();
    jwks["keys"].as_array_mut().unwrap().push(json!({"kid": "koblitz", "kty": "EC", "crv": "secp256k1"}));
    let manifests = guarded_by(json!({"authentication": {"users": {"jwt": {"jwks": jwks}}}}));
    only_problem(&manifests, "warning", "key \"koblitz\" is skipped");
}
