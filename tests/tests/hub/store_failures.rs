//! A node of the store dies or stops answering, or a tenant fills the store.

use postern_tests::{Hub, Valkey, eventually, http_client};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};

use crate::routes::{ask, call, post};
use crate::{Fleet, limited};

fn read(hub: &Hub, path: &str) -> (u16, String) {
    let response = http_client().build().unwrap().get(format!("{}{path}", hub.url)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

/// Asks for one of a bucket under each digit, and so on every shard. It says what is left of each, if the hub can.
fn ask_everywhere(hub: &Hub, token: &str, sequence: u64) -> Vec<Option<u64>> {
    let mut sync = call("infra/gw", "one", sequence, &(0..16).map(|digit| ask(digit, 1)).collect::<Vec<_>>());
    sync["partial"] = json!(true);
    let (_, reply) = post(hub, "/v1/sync", token, sync);
    let is_served =
        |position: &usize| reply["unavailable"].as_array().is_none_or(|all| !all.contains(&json!(position)));
    (0..16).map(|position| reply["grants"][Some(position).filter(is_served)?]["remaining"].as_u64()).collect()
}

/// Does `damage`, and expects the counts to go on from where they were.
fn recovers(store: &Valkey, primaries: &[Valkey], damage: impl FnOnce()) {
    let hub = Hub::start(Some(store));
    let token = hub.token("infra/gw");
    assert_eq!(ask_everywhere(&hub, &token, 1), [Some(9); 16]);
    for primary in primaries {
        eventually("the replica", || has_replicated(primary).then_some(()));
    }
    damage();
    eventually("the recovery", || (ask_everywhere(&hub, &token, 2) == [Some(8); 16]).then_some(()));
    hub.process.wait_for_log("counts may have been lost", 1);
    assert_eq!(read(&hub, "/readyz"), (200, "ok\n".to_owned()));
}

fn has_replicated(primary: &Valkey) -> bool {
    // The reply has the primary's offset on its second line, and its one replica's on the last.
    let role = primary.command(&["role"]);
    role.lines().nth(1) == role.lines().last()
}

fn signal(node: &Valkey, signal: Signal) {
    kill_process(Pid::from_raw(node.process.id() as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_cluster_outlives_the_node_in_the_url_whether_it_dies_or_hangs() {
    for damage in [Signal::KILL, Signal::STOP] {
        let nodes = Valkey::cluster::<6>();
        recovers(&nodes[0], &nodes[..3], || signal(&nodes[0], damage));
    }
}

#[test]
fn a_sentinel_names_the_new_primary() {
    let [sentinel, primary, _replica] = Valkey::with_a_sentinel();
    recovers(&sentinel, std::slice::from_ref(&primary), || signal(&primary, Signal::KILL));
}

#[test]
fn a_hub_starts_while_one_of_the_urls_hosts_is_dead() {
    let nodes = Valkey::cluster::<3>();
    let hub = Hub::with(&[
        "--store",
        &format!("redis://127.0.0.1:{},127.0.0.1:{}", postern_tests::free_port(), nodes[1].port),
    ]);
    assert_eq!(ask_everywhere(&hub, &hub.token("infra/gw"), 1), [Some(9); 16]);
}

#[test]
fn a_shard_that_hangs_closes_only_its_own_buckets() {
    let nodes = Valkey::cluster::<3>();
    // This limit is too small for a standing share, so each request needs the store.
    let fleet = Fleet::start(&[limited("toys", 20, "onOutage: Refuse")], Some(&nodes[0]), "1");
    let (hub, send) = (&fleet.hubs[0], |user| fleet.run.status(&postern_tests::get(format!("/toys?{user}"))));
    assert!((0..40).all(|user| send(user) == 200));
    let slot = nodes[0].command(&["cluster", "keyslot", "postern:1:{infra/gw}:replicas"]);
    // This one also has the proxies' reports.
    let victim = &nodes[slot.trim().parse::<usize>().unwrap() * 3 / 16_384];
    let served_by_others = 16
        - (0..16)
            .filter(|digit| !victim.command(&["get", &format!("{{infra/gw/{digit:x}}}")]).contains("MOVED"))
            .count();
    signal(victim, Signal::STOP);
    for hub in &fleet.hubs {
        hub.process.wait_for_log("a shard of it, is down", 1);
    }

    let token = hub.token("infra/gw");
    assert_eq!(ask_everywhere(hub, &token, 1).iter().flatten().count(), served_by_others);
    let statuses: Vec<u16> = (100..200).map(send).collect();
    let passed = statuses.iter().filter(|status| **status == 200).count();
    assert!(
        (30..95).contains(&passed) && statuses.iter().all(|status| [200, 503].contains(status)),
        "{statuses:?}"
    );
    assert_eq!(fleet.stat("hub.down"), 0);
    assert_eq!(read(hub, "/readyz"), (200, "a shard of the store cannot be used\n".to_owned()));
    let of_the_release = call("infra/gw", "old", 1, &[]);
    assert_eq!(post(hub, "/v1/sync", &token, of_the_release).0, 503);

    signal(victim, Signal::CONT);
    // One user at a time, since a user who is asked again for another's sake would use up their limit.
    for user in 100..200 {
        eventually("the recovery", || (send(user) == 200).then_some(()));
    }
}

#[test]
fn a_hub_is_not_ready_while_its_store_is_down_or_full() {
    let mut valkey = Valkey::start();
    let hub = Hub::start(Some(&valkey));
    assert_eq!(read(&hub, "/readyz").0, 200);
    valkey.command(&["config", "set", "maxmemory", "1"]);
    assert_eq!(read(&hub, "/readyz").0, 503);
    valkey.process.stop(Signal::KILL);
    assert_eq!([read(&hub, "/readyz").0, read(&hub, "/healthz").0], [503, 200]);
    valkey.restart();
    eventually("readiness", || (read(&hub, "/readyz").0 == 200).then_some(()));
    hub.process.wait_for_log("counts may have been lost", 1);
}

#[test]
fn a_tenants_flood_evicts_only_its_own_buckets_and_is_reported() {
    let valkey = Valkey::start();
    let hub = Hub::with(&["--store", &valkey.url, "--store-buckets-per-tenant", "160"]);
    let token = hub.token("infra/gw");
    let of = |owner: u64, number: u64, need: u64| json!({"bucket": format!("{number:032x}"), "owner": owner, "limit": 10, "windowMs": 3_600_000, "need": need, "want": need});
    let sync =
        |sequence, asks: &[Json]| post(&hub, "/v1/sync", &token, call("infra/gw", "one", sequence, asks)).1;
    sync(1, &[of(1, 0, 1), of(2, 1, 10)]);
    sync(2, &(100..200).map(|number| of(2, number, 1)).collect::<Vec<_>>());

    let reply = sync(3, &[of(1, 0, 1), of(2, 1, 1)]);
    assert_eq!([&reply["grants"][0]["remaining"], &reply["grants"][1]["granted"]], [8, 0]);
    assert_eq!(valkey.command(&["keys", "*-3600000"]).lines().count(), 1 + 160 / 16);
    hub.process.wait_for_log("live buckets were evicted", 1);
    let (_, metrics) = read(&hub, "/metrics");
    for line in [
        "postern_hub_evicted_buckets_total 91",
        r#"postern_hub_calls_total{route="/v1/sync",status="200"} 3"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}
