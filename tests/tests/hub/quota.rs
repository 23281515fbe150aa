//! What is admitted while all is well.

use postern_tests::{Valkey, get, postern};
use serde_json::json;

use crate::{Fleet, admitted, limited};

fn limits_hold(store: Option<&Valkey>) {
    let limits = [5, 100, 5_000];
    let mut manifests = limits.map(|limit| limited(&format!("to{limit}"), limit, "")).to_vec();
    manifests.extend([limited("hot", 1_000_000, ""), limited("apart", 5, "scope: Replica")]);
    let fleet = Fleet::start(&manifests, store, "2");
    let ports = &fleet.run.ports;
    for limit in limits {
        for (load, ports) in [("even", &ports[..]), ("skewed", &ports[..1])] {
            let count = admitted(ports, &format!("/to{limit}?{load}"), 2 * limit);
            println!("{load} load on a limit of {limit}: {count} admitted");
            assert!(count <= limit && 100 * count >= 98 * limit, "{count} of {limit}, {load}");
        }
    }
    let in_turn = |target: &str| -> Vec<u16> {
        ports.iter().cycle().take(18).map(|port| get(target).send(*port).status).collect()
    };
    assert_eq!(in_turn("/to5?in-turn"), [&[200; 5][..], &[429; 13]].concat());
    assert_eq!(in_turn("/apart"), [&[200; 15][..], &[429; 3]].concat());

    for (target, expected) in [("/hot", 20_000), ("/to5?in-turn", 0)] {
        let before = fleet.stat("hub.calls");
        assert_eq!(admitted(ports, target, 20_000), expected);
        let calls = fleet.stat("hub.calls") - before;
        println!("20,000 requests to {target}: {calls} calls");
        assert!(calls < 200, "{calls} calls for {target}");
    }
    assert_eq!(fleet.stat("hub.calls.failed"), 0);
}

#[test]
fn limits_hold_in_memory() {
    limits_hold(None);
}

#[test]
fn limits_hold_in_valkey_behind_two_hubs() {
    limits_hold(Some(&Valkey::start()));
}

#[test]
fn the_limit_grows_with_neither_workers_nor_replicas() {
    let fleet = Fleet::start(&[limited("toys", 60, "")], None, "4");
    assert_eq!(admitted(&fleet.run.ports[..1], "/toys?one-pod", 200), 60);
    assert!((59..=60).contains(&admitted(&fleet.run.ports, "/toys?three-pods", 200)));
}

#[test]
fn counters_are_listed_most_used_first_and_one_can_be_reset() {
    for store in [None, Some(Valkey::start())] {
        let fleet = Fleet::start(&[limited("toys", 3, "")], store.as_ref(), "1");
        let log = fleet.run.process.log();
        let command = match fleet.hubs.last() {
            Some(hub) => {
                format!("limits --hub {} --gateway infra/gw --secret-file {}", hub.url, hub.secret_file())
            }
            None => log.lines().find_map(|line| line.strip_prefix("counters: postern ")).unwrap().to_owned(),
        };
        let limits = |more: &[&str]| postern(&[&command.split(' ').collect::<Vec<_>>(), more].concat());
        let statuses =
            ["bob", "ann", "ann", "ann", "ann"].map(|user| fleet.run.status(&get(format!("/toys?{user}"))));
        assert_eq!(statuses, [200, 200, 200, 200, 429]);

        let listed = limits(&["-o", "json"]).json();
        assert_eq!(
            json!([listed[0]["used"], listed[0]["limit"], listed[1]["used"], listed[2]]),
            json!([3, 3, 1, null])
        );
        let table = limits(&[]).text();
        assert!(["3/3", "a/toys"].iter().all(|word| table.lines().nth(1).unwrap().contains(word)), "{table}");
        assert!(!table.contains("ann"), "a query may be a credential");
        limits(&["--reset", listed[0]["id"].as_str().unwrap()]).text();
        fleet.run.wait_for_status(&get("/toys?ann"), 200);
        assert!(limits(&["--reset", "abc"]).stderr.contains("no such counter"));
    }
}
