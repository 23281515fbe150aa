//! Standing shares, on each kind of store. The simulation in `filter/tests/` has the replicas' side.

use postern_shared::hub::seats::{PARTS, Poll, Position, Seats};
use postern_shared::hub::{Grant, LeaseRequest, QuotaBucket, Sync, SyncReply};
use postern_tests::{Hub, Valkey, eventually, get};
use serde_json::json;

use crate::routes::post;
use crate::{Fleet, admitted, limited};

fn ask(spent: u64, need: u64) -> LeaseRequest {
    let bucket = "0".repeat(32);
    LeaseRequest {
        bucket,
        owner: u64::MAX,
        limit: 100,
        window_ms: 600_000,
        spent,
        need,
        want: need,
        ..Default::default()
    }
}

/// What does not depend on the clock.
fn outline(reply: &SyncReply) -> serde_json::Value {
    let grants =
        reply.grants.iter().map(|it: &Grant| json!([it.granted, it.remaining, it.called_in, it.pending]));
    let seat = reply.seats.first().into_iter().flatten();
    let seat = seat.map(|seat| {
        json!([seat.may_spend, seat.hot.iter().map(|hot| (hot.owner, hot.called_in)).collect::<Vec<_>>()])
    });
    json!([grants.collect::<Vec<_>>(), seat.collect::<Vec<_>>()])
}

#[test]
fn a_share_is_kept_back_until_its_seat_gives_it_up_or_resigns() {
    let poll = |resigns| Some(Poll { positions: [Position::default(); PARTS], resigns });
    let giving_up = |spent| LeaseRequest { closed_for_ms: 600_000, ..ask(spent, spent) };
    let steps = [
        ("a", poll(false), None, json!([[], [[true, []]]])),
        ("b", poll(false), None, json!([[], [[true, []]]])),
        ("c", poll(false), None, json!([[], [[true, []]]])),
        ("a", None, Some(ask(3, 3)), json!([[[3, 97, false, false]], []])),
        // Three seats have three each.
        ("a", None, Some(ask(0, 100)), json!([[[88, 9, true, true]], []])),
        ("a", None, Some(giving_up(0)), json!([[[0, 9, false, false]], []])),
        ("b", poll(false), None, json!([[], [[true, [[u64::MAX, true]]]]])),
        ("late", poll(false), None, json!([[], [[true, [[u64::MAX, false]]]]])),
        ("b", None, Some(giving_up(2)), json!([[[2, 7, false, false]], []])),
        ("a", None, Some(ask(0, 100)), json!([[[4, 3, false, true]], []])),
        ("c", poll(true), None, json!([[], [[false, []]]])),
        ("a", None, Some(ask(0, 100)), json!([[[3, 0, false, false]], []])),
    ];
    let (mut seats, mut bucket) = (Seats::default(), QuotaBucket::default());
    let valkey = Valkey::start();
    let hub = Hub::start(Some(&valkey));
    let token = hub.token("infra/gw");
    for (sequence, (replica, poll, ask, expected)) in (1..).zip(steps) {
        let by_the_book = SyncReply {
            seats: poll.iter().map(|poll| Some(seats.poll(replica, sequence, poll, 0, 1))).collect(),
            grants: ask
                .iter()
                .map(|ask| bucket.settle_among(&mut seats, replica, sequence, ask, 1))
                .collect(),
            ..SyncReply::default()
        };
        assert_eq!(outline(&by_the_book), expected, "step {sequence}");
        let (gateway, replica) = ("infra/gw".to_owned(), replica.to_owned());
        let sync =
            Sync { gateway, replica, sequence, seats: poll, asks: Vec::from_iter(ask), ..Sync::default() };
        let reply = serde_json::from_value(post(&hub, "/v1/sync", &token, json!(sync)).1).unwrap();
        assert_eq!(outline(&reply), expected, "step {sequence} in Valkey");
    }
    for key in valkey.command(&["keys", "*"]).lines() {
        assert_ne!(valkey.command(&["pttl", key]), "-1\n", "{key}");
    }
}

#[test]
fn light_users_cause_no_calls_and_a_heavy_one_gets_the_limit() {
    for store in [None, Some(Valkey::start())] {
        let fleet = Fleet::start(&[limited("toys", 100, "")], store.as_ref(), "2");
        let (ports, mut users) = (&fleet.run.ports, 0..);
        let mut calls_for_300_users = || {
            let before = fleet.stat("hub.calls.answered");
            for (port, user) in ports.iter().cycle().zip(users.by_ref().take(300)) {
                assert_eq!(get(format!("/toys?{user}")).send(*port).number("x-ratelimit-remaining"), 99);
            }
            fleet.stat("hub.calls.answered") - before
        };
        eventually("every replica to have a seat", || (calls_for_300_users() < 30).then_some(()));
        let count = admitted(ports, "/toys?heavy", 300);
        assert!((95..=100).contains(&count), "{count}");
    }
}
