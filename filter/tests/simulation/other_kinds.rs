//! Calendar windows, requests in flight, and limits on responses.

use crate::world::{Kind, Setup, World};
use crate::{CALM, admitted, anywhere};

/// Runs bursts and pauses for about 15 s on a bad network, with reloads and restarts. `check` gets each run that had no outage.
fn under_stress(kind: Kind, limits: [u64; 2], check: impl Fn(&World, Setup)) {
    let mut without_outage = 0;
    for seed in 0..10 {
        let limit = limits[seed as usize % 2];
        let setup = Setup {
            seed,
            kind,
            limit,
            window_ms: 10_000,
            max_delay_ms: 10,
            loss: 0.005,
            duplication: 0.3,
            ..CALM
        };
        let (mut world, mut had_outage) = (World::new(setup), false);
        for _ in 0..30 {
            let (favourite, one_in) = (anywhere(&mut world), world.random.u64(2..40));
            for _ in 0..500 {
                if world.random.u64(..one_in) == 0 {
                    let replica = if world.random.bool() { favourite } else { anywhere(&mut world) };
                    world.send(replica, 0);
                }
                world.pass(1);
                had_outage |= world.is_any_replica_cut_off();
            }
            match world.random.u8(..15) {
                0 => world.restart(favourite),
                1..6 => world.reload(favourite),
                _ => {}
            }
        }
        if !had_outage {
            without_outage += 1;
            check(&world, setup);
        }
    }
    assert!(without_outage >= 8, "{without_outage}");
}

#[test]
fn no_day_admits_more_than_the_limit_although_the_clocks_differ() {
    under_stress(Kind::Daily, [10, 200], |world, Setup { seed, limit, .. }| {
        let days = &world.stats_buffer.by_day;
        assert!(
            days.len() == 2 && days.values().all(|count| (limit / 2..=limit).contains(count)),
            "seed {seed}: {days:?}"
        );
    });
}

#[test]
fn no_more_requests_than_the_limit_are_ever_in_flight() {
    under_stress(Kind::InFlight, [3, 24], |world, Setup { seed, limit, .. }| {
        // The slots of a replica that has died are held for a while.
        let most = world.stats_buffer.most_in_flight as u64;
        assert!((limit * 3 / 4..=limit).contains(&most), "seed {seed}: {most}");
    });
}

#[test]
fn no_window_has_more_failures_than_the_limit_however_many_are_sent_at_once() {
    under_stress(Kind::Failures, [5, 20], |world, Setup { seed, limit, window_ms, .. }| {
        let stats = &world.stats_buffer;
        let in_window = |ends_ms: &u64| {
            stats.failures.iter().filter(|at_ms| (ends_ms - window_ms..*ends_ms).contains(at_ms)).count()
                as u64
        };
        let counts: Vec<u64> = stats.windows.iter().map(in_window).collect();
        assert!(counts.iter().all(|count| *count <= limit), "seed {seed}: {counts:?}");
        assert!(admitted(world) > 2 * limit, "seed {seed}: successes are refunded");
    });
}

#[test]
fn a_burst_of_successes_waits_for_refunds_and_is_not_refused() {
    for seed in 0..10 {
        let mut world = World::new(Setup { seed, kind: Kind::Failures, limit: 12, ..CALM });
        for _ in 0..30 {
            let replica = anywhere(&mut world);
            world.send(replica, 0);
        }
        world.pass(4_000);
        assert_eq!(admitted(&world), 30, "seed {seed}");
        assert_eq!(world.leased(), world.stats_buffer.failures.len() as u64, "seed {seed}");
    }
}
