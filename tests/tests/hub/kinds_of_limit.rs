//! Sliding, calendar, eventual and reply-counting limits, across three replicas and on each kind of store.

use postern_tests::manifest::{NEEDS_KEY, api_key, route_policy};
use postern_tests::{Burst, Hub, Valkey, eventually, get};
use serde_json::json;

use crate::routes::{ask, call, post};
use crate::{Fleet, admitted, limited};

#[test]
fn each_kind_of_limit_holds_across_replicas() {
    let manifests = [
        limited("sliding", 60, "algorithm: Sliding"),
        limited("yearly", 60, "timeZone: Asia/Tokyo").replace("1h", "year"),
        limited("eventual", 60, "consistency: Eventual"),
        limited("login", 4, "when: [{predicate: response.code == 401}]"),
        limited("lax", 4, "when: [{predicate: response.code == 401}], consistency: Eventual"),
        route_policy("AuthPolicy", "a/login", NEEDS_KEY),
        route_policy("AuthPolicy", "a/lax", NEEDS_KEY),
        api_key("a/ann", "key"),
    ];
    let valkey = Valkey::start();
    let fleet = Fleet::start(&manifests, Some(&valkey), "2");
    let ports = &fleet.run.ports;
    crate::outages::wait_until_all_have_heard_of_each_other(&fleet.run);

    for (target, expected) in [("/sliding", 55..=60), ("/yearly", 55..=60), ("/eventual", 55..=120)] {
        let count = admitted(ports, target, 400);
        assert!(expected.contains(&count), "{target}: {count}");
    }
    let refused = get("/sliding").send(ports[0]);
    assert!((3_600..=3_825).contains(&refused.number("retry-after")), "{refused:?}");

    let at_once = |key: &str| {
        let bursts =
            ports.iter().map(|port| Burst::send(*port, vec![("/login".to_owned(), key.to_owned()); 10]));
        let statuses = bursts.collect::<Vec<_>>().into_iter().map(Burst::statuses);
        statuses.map(|statuses| statuses.get(&429).copied().unwrap_or(0)).sum::<usize>()
    };
    assert_eq!([at_once("key"), at_once("guess"), at_once("key")], [0, 30 - 4, 30]);

    let login = |port: &u16, key| get("/lax").bearer(key).send(*port).status;
    assert!(ports.iter().cycle().take(30).all(|port| login(port, "key") == 200));
    let mut guesses = 0;
    eventually("every replica to refuse", || {
        let statuses: Vec<u16> = ports.iter().map(|port| login(port, "guess")).collect();
        guesses += statuses.iter().filter(|status| **status == 401).count();
        (statuses == [429; 3]).then_some(())
    });
    // Each may have one more under way to the hub, beside the one that it lets through before it knows.
    assert!((4..=4 + 2 * ports.len()).contains(&guesses), "{guesses}");
    assert_eq!(login(&ports[0], "key"), 429);
}

#[test]
fn a_sliding_account_takes_leases_back_and_frees_its_oldest_slot() {
    for store in [None, Some(Valkey::start())] {
        let hub = Hub::start(store.as_ref());
        let token = hub.token("infra/gw");
        let settle = |replica, sequence, window_ms: u64, need, give_back| {
            let mut sliding = ask(0, need);
            (sliding["sliding"], sliding["windowMs"], sliding["giveBack"]) =
                (json!(true), json!(window_ms), give_back);
            post(&hub, "/v1/sync", &token, call("infra/gw", replica, sequence, &[sliding])).1["grants"][0]
                .take()
        };
        let first = settle("one", 1, 3_600_000, 8, json!(null));
        assert_eq!([&first["granted"], &first["ttlMs"], &first["freesInMs"]], [8, 225_000, 3_825_000]);
        assert_eq!(settle("one", 1, 3_600_000, 8, json!(null))["remaining"], 2, "a retry");
        assert_eq!(settle("two", 1, 3_600_000, 5, json!(null))["granted"], 2);
        assert_eq!(settle("two", 2, 3_600_000, 0, json!([9, first["window"]]))["remaining"], 2);

        let full = settle("one", 2, 800, 10, json!(null));
        let mut sequence = 2;
        let freed = eventually("the slot to leave the window", || {
            sequence += 1;
            Some(settle("one", sequence, 800, 10, json!(null))).filter(|grant| grant["granted"] == 10)
        });
        let time_of =
            |grant: &serde_json::Value| grant["window"].as_u64().unwrap() - grant["ttlMs"].as_u64().unwrap();
        assert!(time_of(&freed) >= time_of(&full) + 850, "{full} {freed}");
    }
}
