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

pub(crate) fn wait_until_all_have_heard_of_each_other(run: &Run) {
    for admin in run.admins() {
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
    wait_until_all_have_heard_of_each_other(&fleet.run);
    let ports = fleet.run.ports.clone();
    for (number, hub) in fleet.hubs.iter_mut().enumerate() {
        let count = admitted_despite(&ports, &format!("/toys?{number}"), || {
            hub.process.stop(Signal::KILL);
        });
        println!("hub {number} killed: {count} admitted on a limit of {LIMIT}");
        // While one hub is left, nothing is over-admitted. With none, the replicas' shares add up to the limit.
        let expected = if number == 0 { LIMIT * 9 / 10..=LIMIT } else { LIMIT..=2 * LIMIT };
        assert!(expected.contains(&count), "{count}");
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
    wait_until_all_have_heard_of_each_other(&fleet.run);
    let ports = &fleet.run.ports;
    let during = admitted_despite(ports, "/toys", || {
        valkey.process.stop(Signal::KILL);
    });
    assert!((LIMIT..=2 * LIMIT).contains(&during), "{during}");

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
fn a_hub_dies_with_the_counts_in_its_memory() {
    let mut hub = Hub::start(None);
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("limit.yaml", &limited("toys", LIMIT, ""))]);
    let run = Run::start(&[
        "-f",
        folder.path(),
        "--replicas",
        "3",
        "--hub",
        &hub.url,
        "--secret-file",
        &hub.secret_file(),
    ]);
    wait_until_all_have_heard_of_each_other(&run);
    let count = admitted_despite(&run.ports, "/toys", || {
        hub.process.stop(Signal::KILL);
    });
    println!("hub killed: {count} admitted on a limit of {LIMIT}");
    assert!((LIMIT..=2 * LIMIT).contains(&count), "{count}");
}

#[test]
fn a_replica_that_dies_takes_only_its_lease_with_it() {
    for store in [None, Some(Valkey::start())] {
        let fleet = Fleet::start(&[limited("toys", LIMIT, "")], store.as_ref(), "1");
        let Fleet { run, .. } = &fleet;
        let survivors = &run.ports[1..];
        let before = admitted(&run.ports, "/toys", LIMIT / 3);
        let during = std::thread::scope(|scope| {
            let others = scope.spawn(|| admitted(survivors, "/toys", LIMIT));
            kill_process(run.envoy_ids()[0], Signal::KILL).unwrap();
            others.join().unwrap()
        });
        run.process.wait_for_log("2 still serving", 1);
        let count = before + during + admitted(survivors, "/toys", LIMIT);
        println!("replica killed: {count} admitted on a limit of {LIMIT}");
        assert!((LIMIT / 2..=LIMIT).contains(&count), "{count}");
    }
}
