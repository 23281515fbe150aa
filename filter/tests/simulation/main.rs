//! Leases under delay, loss, duplication, reloads and restarts. A failure names its seed, which repeats it.

mod eventual;
mod other_kinds;
mod sliding;
mod standing;
mod world;

use world::{Kind, Setup, World};

const CALM: Setup = Setup {
    seed: 0,
    replicas: 3,
    workers: 2,
    limit: 100,
    window_ms: 3_600_000,
    kind: Kind::Fixed,
    max_delay_ms: 3,
    loss: 0.0,
    duplication: 0.0,
};

/// Sends `count` requests for one key, `per_ms` at a time, to the replicas that `pick` chooses.
fn load(world: &mut World, count: u64, per_ms: u64, mut pick: impl FnMut(&mut World) -> usize) {
    for sent in 0..count {
        let replica = pick(world);
        world.send(replica, 0);
        world.pass(u64::from(sent % per_ms == 0));
    }
    world.pass(50);
}

fn anywhere(world: &mut World) -> usize {
    world.random.usize(..3)
}

fn admitted(world: &World) -> u64 {
    world.stats_buffer.admitted.len() as u64
}

#[test]
fn twice_the_limit_gets_at_least_98_percent_of_it_and_never_more() {
    for seed in 0..30 {
        for (limit, per_ms) in [(100, 1), (100, 20), (5000, 1), (5000, 30)]
            .into_iter()
            .filter(|(limit, _)| *limit < 1000 || seed < 4)
        {
            for pick in [anywhere, |_: &mut World| 0] {
                let mut world = World::new(Setup { seed, limit, ..CALM });
                load(&mut world, 2 * limit, per_ms, pick);
                let calls = world.stats_buffer.calls;
                // A refusal waits for what other replicas may hand back.
                world.pass(2_500);
                assert!(
                    (limit * 98 / 100..=limit).contains(&admitted(&world)),
                    "seed {seed}: {} of {limit}",
                    admitted(&world)
                );
                assert_eq!(
                    (admitted(&world) + world.stats_buffer.limited, world.stats_buffer.closed),
                    (2 * limit, 0),
                    "seed {seed}"
                );
                // Up to 20 of the calls are for the seats.
                assert!(limit < 1000 || calls < limit / 50 + 20, "seed {seed}: {calls} calls");
            }
        }
    }
}

#[test]
fn uneven_traffic_at_90_percent_of_the_limit_is_hardly_ever_refused() {
    for (limit, window_ms) in [(500, 1_000), (100, 1_000), (1_000, 10_000)] {
        for (seed, weight) in (0..).zip([18, 4, 1]) {
            let mut world = World::new(Setup { seed, limit, window_ms, ..CALM });
            let (length_ms, count) = (10 * window_ms, 9 * limit);
            for elapsed_ms in 0..length_ms {
                while world.stats_buffer.sent < elapsed_ms * count / length_ms {
                    let replica = world.random.usize(..weight + 2).saturating_sub(weight - 1);
                    world.send(replica, 0);
                }
                world.pass(1);
            }
            world.pass(50);
            let world::StatsBuffer { sent, limited, waited, calls, closed, .. } = world.stats_buffer;
            println!(
                "{limit} in {window_ms} ms at {weight}:1:1: {limited} of {sent} refused, {waited} waited, {calls} calls"
            );
            assert!(limited * 200 < sent && closed == 0, "{limited} of {sent} at {weight}:1:1");
        }
    }
}

#[test]
fn a_busy_bucket_gets_exactly_its_limit_although_workers_hold_slices_of_it() {
    for seed in 0..6 {
        let mut world = World::new(Setup { seed, replicas: 1, workers: 8, limit: 20_000, ..CALM });
        load(&mut world, 20_000, 400, |_| 0);
        world.pass(2_500);
        assert_eq!((admitted(&world), world.stats_buffer.limited), (20_000, 0), "seed {seed}");
        load(&mut world, 100, 400, |_| 0);
        world.pass(2_500);
        assert_eq!((admitted(&world), world.stats_buffer.limited), (20_000, 100), "seed {seed}");
    }
}

#[test]
fn no_window_admits_more_than_the_limit_whatever_the_network_does() {
    let mut without_outage = 0;
    for seed in 0..40 {
        let setup = Setup {
            seed,
            limit: [5, 60, 400][seed as usize % 3],
            window_ms: 1_500,
            max_delay_ms: 30,
            loss: 0.02,
            duplication: 0.3,
            ..CALM
        };
        let (mut world, mut had_outage) = (World::new(setup), false);
        for _ in 0..40 {
            // Bursts at one replica and pauses, so that leases are renewed, left idle and handed back.
            let (favourite, count, pause_ms) =
                (anywhere(&mut world), world.random.u64(..80), world.random.u64(..400));
            for _ in 0..count + pause_ms {
                let replica = if world.random.bool() { favourite } else { anywhere(&mut world) };
                if world.random.u64(..count + pause_ms) < count {
                    world.send(replica, 0);
                }
                world.pass(1);
                had_outage |= world.is_any_replica_cut_off();
            }
            match world.random.u8(..10) {
                0 => world.restart(favourite),
                1..4 => world.reload(favourite),
                _ => {}
            }
        }
        world.pass(3_000);
        let in_window = |ends_ms: &u64| {
            world
                .stats_buffer
                .admitted
                .iter()
                .filter(|(_, at_ms)| (ends_ms - 1_500..*ends_ms).contains(at_ms))
                .count() as u64
        };
        let counts: Vec<u64> = world.stats_buffer.windows.iter().map(in_window).collect();
        assert!(world.stats_buffer.longest_wait_ms <= 2_500 && counts.len() > 3, "seed {seed}");
        if !had_outage {
            without_outage += 1;
            assert!(counts.iter().all(|count| *count <= setup.limit), "seed {seed}: {counts:?}");
            assert_eq!(
                counts.iter().sum::<u64>(),
                admitted(&world),
                "seed {seed}: a request was admitted outside every window"
            );
        }
    }
    assert!(without_outage >= 30, "only {without_outage} runs could be checked");
}

#[test]
fn retries_and_duplicates_charge_once() {
    let mut checked = 0;
    for seed in 0..20 {
        let mut world = World::new(Setup { seed, limit: 1_000_000, loss: 0.03, duplication: 0.5, ..CALM });
        load(&mut world, 1_000, 1, anywhere);
        world.pass(5_000);
        assert_eq!(admitted(&world), 1_000, "seed {seed}");
        if world.stats_buffer.abandoned_calls == 0 {
            checked += 1;
            assert_eq!(world.leased(), 1_000, "seed {seed}");
        }
    }
    assert!(checked >= 16, "only {checked} runs could be checked");
}

#[test]
fn a_hot_key_is_renewed_ahead_of_need_and_an_idle_lease_is_handed_back() {
    let mut world = World::new(Setup { limit: 1_000_000, ..CALM });
    load(&mut world, 2_000, 1, anywhere);
    let (waited, calls) = (world.stats_buffer.waited, world.stats_buffer.calls);
    load(&mut world, 20_000, 1, anywhere);
    assert_eq!(world.stats_buffer.waited, waited);
    assert!(world.stats_buffer.calls - calls < 20_000 / 200, "{}", world.stats_buffer.calls - calls);
    assert!(world.leased() > world.stats_buffer.sent);
    world.pass(2_500);
    assert_eq!(world.leased(), world.stats_buffer.sent);
}

#[test]
fn reloads_strand_no_quota_even_while_a_renewal_is_under_way() {
    let mut handed_over = 0;
    for seed in 0..10 {
        let mut world = World::new(Setup { seed, limit: 1_000_000, max_delay_ms: 20, ..CALM });
        load(&mut world, 3_000, 1, |world| {
            let replica = anywhere(world);
            if world.random.u8(..20) == 0 {
                world.reload(replica);
            }
            replica
        });
        (0..3).for_each(|replica| world.reload(replica));
        world.pass(2_500);
        assert_eq!((admitted(&world), world.leased()), (3_000, 3_000), "seed {seed}");
        handed_over += world.stats_buffer.handed_over;
    }
    assert!(handed_over > 0);
}

#[test]
fn a_flood_over_the_limit_costs_the_hub_next_to_nothing() {
    let mut world = World::new(CALM);
    load(&mut world, 1_000, 1, anywhere);
    let asks = world.stats_buffer.asks;
    load(&mut world, 30_000, 1, anywhere);
    assert!(world.stats_buffer.asks - asks <= 3 * 7, "{}", world.stats_buffer.asks - asks);
    assert_eq!(admitted(&world), 100);
}

#[test]
fn in_an_outage_each_replica_enforces_its_share_without_waiting_and_then_recovers() {
    let mut world = World::new(Setup { limit: 90, ..CALM });
    world.is_hub_silent = true;
    load(&mut world, 1_200, 1, anywhere);
    assert!(world.stats_buffer.longest_wait_ms <= 1_010, "{}", world.stats_buffer.longest_wait_ms);
    let waited = world.stats_buffer.waited;
    load(&mut world, 3_000, 1, anywhere);
    assert_eq!((admitted(&world), world.stats_buffer.waited, world.stats_buffer.closed), (90, waited, 0));

    world.is_hub_silent = false;
    world.pass(2_000);
    assert!(!world.is_any_replica_cut_off());
    load(&mut world, 1_000, 1, |_| 0);
    assert_eq!(admitted(&world), 2 * 90, "the hub does not know what was admitted without it");
}
