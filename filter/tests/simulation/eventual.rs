//! `consistency: Eventual`. The bound is that of docs/hub.md.

use crate::world::{Kind, Setup, World};
use crate::{CALM, admitted};

#[test]
fn light_users_wait_for_nothing_and_are_reported_in_batches() {
    const SECONDS: u64 = 10;
    let mut world = World::new(Setup { workers: 1, window_ms: 60_000, kind: Kind::Eventual, ..CALM });
    for _ in 0..SECONDS * 500 {
        let (replica, user) = (world.random.usize(..3), world.random.u32(..100_000));
        world.send(replica, user);
        world.pass(2);
    }
    assert!(world.stats_buffer.calls <= 3 * (2 * SECONDS + 3), "{} calls", world.stats_buffer.calls);
    world.pass(3_000);
    assert_eq!((world.stats_buffer.waited, admitted(&world)), (0, SECONDS * 500));
    assert_eq!(world.leased(), admitted(&world), "the hub has heard of each");
}

#[test]
fn a_heavy_user_gets_the_limit_and_at_most_one_more_share_from_each_replica() {
    for seed in 0..24 {
        let (replicas, limit) = [(3, 100), (20, 10), (8, 1_000)][seed as usize % 3];
        let mut world =
            World::new(Setup { seed, replicas, limit, kind: Kind::Eventual, duplication: 0.3, ..CALM });
        // Each has now been told of all the others.
        world.pass(3_000);
        for _ in 0..5 * limit.max(40) {
            let (replica, pause_ms) =
                (world.random.usize(..replicas), world.random.u64(..=[0, 2_000 / limit][seed as usize % 2]));
            world.send(replica, 0);
            world.pass(pause_ms);
        }
        world.pass(3_000);
        let most = limit + replicas as u64 * (limit / replicas as u64).clamp(1, 16);
        assert!(
            (limit * 95 / 100..=most).contains(&admitted(&world)),
            "seed {seed}: {} of {limit}",
            admitted(&world)
        );
    }
}
