//! A hub, the store or a replica dies under load. The bounds are those of docs/hub.md.

use postern_tests::manifest::GATEWAY;
use postern_tests::{Folder, Hub, Run, Valkey, eventually, get};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Fleet, admitted, limited};

const LIMIT: usize = 900;

/// Sends twice the limit, and does `damage` once a part of it has been admitted.
fn admitted_despite(ports: &[u16], target: &str, damage: impl FnOnce()) -> usize {
    let before = admitted(ports, target, LIMIT / 3);
    std::thread::scope(|scope| {
        let during = scope.spawn(|| admitted(ports, target, 2 * LIMIT));
        damage();
        before + during.join().unwrap()
    }) + admitted(ports, target, 2 * LIMIT)
}

fn wait_until_all_have_heard_of_each_other(fleet: &Fleet) {
    for admin in fleet.run.admins() {
        let calls = admin.stat("postern.hub.calls.answered");
        admin.wait_for_stat("postern.hub.calls.answered", |now| now > calls);
    }
}

#[test]
fn one_of_two_hubs_dies_and_then_the_other() {
    let valkey = Valkey::start();
    let manifests =
        [limited("toys", LIMIT, ""), limited("strict", LIMIT, "onOutage: Refuse"), limited("few", 30, "")];
    let mut fleet = Fleet::start(&manifests, Some(&valkey), "2");
    wait_until_all_have_heard_of_each_other(&fleet);
    let ports = fleet.run.ports.clone();
    for (number, hub) in fleet.hubs.iter_mut().enumerate() {
        let count = admitted_despite(&ports, &format!("/toys?{number}"), || {
            hub.process.stop(Signal::KILL);
        });
        println!("hub {number} killed: {count} admitted on a limit of {LIMIT}");
        assert!((LIMIT / 2..=2 * LIMIT).contains(&count), "{count}");
    }
    eventually("the outage", || (fleet.stat("hub.down") == 3).then_some(()));
    for port in &ports {
        assert_eq!(admitted(&[*port], "/few", 30), 10, "each replica has its share");
        assert_eq!(get("/strict").send(*port).status, 503);
    }
}

#[test]
fn the_store_dies_and_comes_back_empty() {
    let mut valkey = Valkey::start();
    let fleet = Fleet::start(&[limited("toys", LIMIT, ""), limited("few", 5, "")], Some(&valkey), "2");
    wait_until_all_have_heard_of_each_other(&fleet);
    let ports = &fleet.run.ports;
    let during = admitted_despite(ports, "/toys", || {
        valkey.process.stop(Signal::KILL);
    });
    assert!((LIMIT / 2..=2 * LIMIT).contains(&during), "{during}");

    valkey.restart();
    eventually("the recovery", || (fleet.stat("hub.down") == 0).then_some(()));
    let total = during + admitted(ports, "/toys", 2 * LIMIT);
    println!("store killed: {during} admitted on a limit of {LIMIT}, and {total} once it was back");
    assert!(total <= 3 * LIMIT, "{total}");
    assert_eq!(admitted(&ports[..1], "/few", 20), 5, "one replica can have the whole limit again");
}

#[test]
fn a_hub_that_never_answers_hangs_no_request() {
    let hub = Hub::start(None);
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("limit.yaml", &limited("toys", 5, ""))]);
    let run = Run::start(&["-f", folder.path(), "--hub", &hub.url, "--secret-file", &hub.secret_file()]);
    let pid = Pid::from_raw(hub.process.id() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    assert_eq!(admitted(&run.ports, "/toys", 50), 5);
    assert_eq!(run.admin.stat("postern.hub.down"), 1);
    kill_process(pid, Signal::CONT).unwrap();
    run.admin.wait_for_stat("postern.hub.down", |down| down == 0);
}

#[test]
fn a_replica_that_dies_takes_only_its_lease_with_it() {
    let valkey = Valkey::start();
    let hubs = [(); 2].map(|()| Hub::start(Some(&valkey)));
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("limit.yaml", &limited("toys", LIMIT, ""))]);
    // Apart, because `postern run` ends when one of its Envoys does.
    let runs = [0, 1, 0].map(|hub| {
        Run::start(&["-f", folder.path(), "--hub", &hubs[hub].url, "--secret-file", &hubs[hub].secret_file()])
    });
    let ports = runs.each_ref().map(|run| run.ports[0]);
    let request = get("/toys");
    let before = admitted(&ports, "/toys", LIMIT / 3);
    let after = std::thread::scope(|scope| {
        let others = scope.spawn(|| admitted(&ports[1..], "/toys", 2 * LIMIT));
        kill_process(runs[0].envoy_ids()[0], Signal::KILL).unwrap();
        others.join().unwrap()
    });
    println!("replica killed: {} admitted on a limit of {LIMIT}", before + after);
    assert!((LIMIT / 2..=LIMIT).contains(&(before + after)), "{before} + {after}");
    eventually("the replica's end", || request.try_send(ports[0]).err());
}
