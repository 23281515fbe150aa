//! Standing shares: light users wait for nothing, and limits stay exact.

use crate::world::{Setup, World};
use crate::{CALM, anywhere};

const MINUTE: Setup = Setup { window_ms: 60_000, ..CALM };
const HEAVY: u32 = 0;

/// Every 4 ms a light user calls, and so does the heavy one at each replica that `heavy` gives.
fn among_light_users(world: &mut World, length_ms: u64, mut heavy: impl FnMut(&mut World) -> Option<usize>) {
    for _ in 0..length_ms / 4 {
        let (replica, user) = (anywhere(world), world.random.u32(1..5_000));
        world.send(replica, user);
        if let Some(replica) = heavy(world) {
            world.send(replica, HEAVY);
        }
        world.pass(4);
    }
}

fn admissions(world: &World) -> Vec<u64> {
    let of_heavy = world.stats_buffer.admitted.iter().filter(|(key, _)| *key == HEAVY);
    of_heavy.map(|(_, at_ms)| *at_ms).collect()
}

#[test]
fn light_users_wait_for_nothing_and_cost_two_calls_a_second() {
    let mut world = World::new(MINUTE);
    among_light_users(&mut world, 20_000, |_| None);
    let stats = &world.stats_buffer;
    println!("{} of {} waited; {} calls", stats.waited, stats.sent, stats.calls);
    assert!(stats.waited * 100 < stats.sent && stats.calls <= 3 * 2 * 20);
    world.pass(3_000);
    assert_eq!(world.leased(), world.stats_buffer.sent, "the hub has heard of each");
}

#[test]
fn a_heavy_user_among_them_gets_exactly_the_limit_at_any_pace() {
    for (seed, one_in) in (0..).zip([1, 3, 10, 20]) {
        for is_spread in [true, false] {
            let mut world = World::new(Setup { seed, ..MINUTE });
            among_light_users(&mut world, 1_000, |_| None);
            among_light_users(&mut world, 600 * one_in, |world| {
                (world.random.u64(..one_in) == 0).then(|| if is_spread { anywhere(world) } else { 0 })
            });
            among_light_users(&mut world, 2_500, |_| None);
            assert_eq!((admissions(&world).len(), world.stats_buffer.closed), (100, 0), "seed {seed}");
        }
    }
}

#[test]
fn a_burst_gets_what_another_replicas_burst_has_left_unspent() {
    for seed in 0..8 {
        let mut world = World::new(Setup { seed, limit: 1_000, ..MINUTE });
        for (replica, count) in [(0, 300), (1, 700)] {
            for _ in 0..count {
                world.send(replica, HEAVY);
                world.pass(1);
            }
        }
        world.pass(2_600);
        assert_eq!((admissions(&world).len(), world.stats_buffer.limited), (1_000, 0), "seed {seed}");
    }
}

#[test]
fn a_replica_that_is_drained_before_it_stops_takes_no_share_with_it() {
    let mut world = World::new(MINUTE);
    among_light_users(&mut world, 2_000, |world| (world.random.u8(..25) == 0).then(|| anywhere(world)));
    world.pass(6_000);
    (0..3).for_each(|replica| world.restart(replica));
    among_light_users(&mut world, 4_000, |world| Some(anywhere(world)));
    assert_eq!(admissions(&world).len(), 100);
}

#[test]
fn no_window_admits_more_than_the_limit_as_replicas_come_and_go() {
    let mut without_outage = 0;
    for seed in 0..16 {
        let (limit, window_ms) = ([32, 100, 300][seed as usize % 3], 10_000);
        let setup = Setup { seed, limit, window_ms, max_delay_ms: 30, loss: 0.01, duplication: 0.3, ..CALM };
        let (mut world, mut had_outage) = (World::new(setup), false);
        for _ in 0..30 {
            let (favourite, one_in, length_ms) =
                (anywhere(&mut world), world.random.u64(1..30), world.random.u64(..1_500));
            // The heavy user is the only one, so that every window is one of theirs.
            for _ in 0..length_ms {
                if world.random.u64(..4 * one_in) == 0 {
                    let replica = if world.random.bool() { favourite } else { anywhere(&mut world) };
                    world.send(replica, HEAVY);
                }
                world.pass(1);
                had_outage |= world.is_any_replica_cut_off();
            }
            match world.random.u8(..10) {
                0..2 => world.restart(favourite),
                2..5 => world.reload(favourite),
                _ => {}
            }
        }
        let admissions = admissions(&world);
        let in_window = |ends_ms: &u64| {
            admissions.iter().filter(|at_ms| (ends_ms - window_ms..*ends_ms).contains(at_ms)).count() as u64
        };
        let counts: Vec<u64> = world.stats_buffer.windows.iter().map(in_window).collect();
        assert!(
            counts.len() >= 2 && counts.iter().any(|count| *count > limit / 2),
            "seed {seed}: {counts:?}"
        );
        if !had_outage {
            without_outage += 1;
            assert!(counts.iter().all(|count| *count <= limit), "seed {seed}: {counts:?}");
        }
    }
    assert!(without_outage >= 10, "{without_outage}");
}
