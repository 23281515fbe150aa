//! `algorithm: Sliding`.

use crate::world::{Kind, Setup, World};
use crate::{CALM, anywhere};

#[test]
fn no_span_of_the_windows_length_admits_more_than_the_limit() {
    let mut without_outage = 0;
    for seed in 0..30 {
        let (limit, window_ms) = ([5, 60, 400][seed as usize % 3], 1_500);
        let setup = Setup {
            seed,
            limit,
            window_ms,
            kind: Kind::Sliding,
            max_delay_ms: 10,
            loss: 0.01,
            duplication: 0.3,
            ..CALM
        };
        let (mut world, mut had_outage) = (World::new(setup), false);
        for _ in 0..30 {
            let (favourite, is_burst) = (anywhere(&mut world), world.random.bool());
            for _ in 0..world.random.u64(..500) {
                let replica = if world.random.bool() { favourite } else { anywhere(&mut world) };
                if is_burst {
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
        let admitted = &world.stats_buffer.admitted;
        assert!(admitted.len() as u64 > limit, "seed {seed}");
        if !had_outage {
            without_outage += 1;
            for ((_, first_ms), (_, one_too_many_ms)) in admitted.iter().zip(&admitted[limit as usize..]) {
                assert!(one_too_many_ms - first_ms >= window_ms, "seed {seed}, from {first_ms}");
            }
        }
    }
    assert!(without_outage >= 20, "{without_outage}");
}

#[test]
fn steady_traffic_at_90_percent_of_the_limit_is_hardly_ever_refused() {
    for (limit, window_ms) in [(500, 1_000), (1_000, 10_000)] {
        let mut world = World::new(Setup { limit, window_ms, kind: Kind::Sliding, ..CALM });
        for elapsed_ms in 0..5 * window_ms {
            while world.stats_buffer.sent < elapsed_ms * limit * 9 / 10 / window_ms {
                let replica = world.random.usize(..20).saturating_sub(17);
                world.send(replica, 0);
            }
            world.pass(1);
        }
        let stats = &world.stats_buffer;
        println!(
            "{limit} in {window_ms} ms: {} of {} refused, {} waited",
            stats.limited, stats.sent, stats.waited
        );
        assert!(stats.limited * 200 < stats.sent && stats.closed == 0, "{} of {}", stats.limited, stats.sent);
    }
}
