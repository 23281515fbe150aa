//! `inFlight`, in one replica and across three.

use std::sync::Arc;

use axum::Router;
use axum::routing::get as on_get;
use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{Burst, Folder, Run, Server, Valkey, eventually, get};
use rustix::process::{Signal, kill_process};
use tokio::sync::Semaphore;

struct Shop {
    run: Run,
    backend: Server,
    /// A request for `/slow` is answered when it gets a permit.
    answers: Arc<Semaphore>,
    folder: Folder,
}

impl Shop {
    fn start(most: usize, more: &str, arguments: &[&str]) -> Self {
        let answers = Arc::new(Semaphore::new(0));
        let permits = answers.clone();
        let slow = async move || permits.acquire().await.unwrap().forget();
        let backend = Server::start(Router::new().route("/shop/slow", on_get(slow)).fallback("ok"));
        let limit = route_policy(
            "RateLimitPolicy",
            "a/shop",
            &format!("limits: {{parallel: {{inFlight: {most}, {more}}}}}"),
        );
        let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route("a/shop"), &limit].concat())]);
        let run = Run::start(
            &[&["-f", folder.path(), "--upstream", &backend.url, "--workers", "2"], arguments].concat(),
        );
        Self { run, backend, answers, folder }
    }

    /// Returns once the backend has them all.
    fn hold(&self, replica: usize, count: usize) -> Burst {
        let slow_calls =
            || self.backend.received().iter().filter(|call| call.line.ends_with("/slow")).count();
        let before = slow_calls();
        let burst =
            Burst::send(self.run.ports[replica], vec![("/shop/slow".to_owned(), String::new()); count]);
        eventually("the backend", || (slow_calls() == before + count).then_some(()));
        burst
    }

    fn status(&self, replica: usize) -> u16 {
        get("/shop").send(self.run.ports[replica]).status
    }

    fn wait_for_room(&self, replica: usize) {
        eventually("a free slot", || (self.status(replica) == 200).then_some(()));
    }
}

#[test]
fn one_replica_frees_a_slot_after_a_reply_and_a_hang_up_and_keeps_count_over_a_reload() {
    let shop = Shop::start(3, "scope: Replica", &[]);
    let (answered, abandoned) = (shop.hold(0, 2), shop.hold(0, 1));
    let refused = get("/shop").send(shop.run.ports[0]);
    assert_eq!((refused.status, refused.number("retry-after")), (429, 1));
    assert!(refused.reason().ends_with("3 in flight"), "{refused:?}");
    shop.run.reload(|| shop.folder.write("other.yaml", route("z/other")));
    assert_eq!(shop.status(0), 429);

    drop(abandoned);
    shop.wait_for_room(0);
    shop.answers.add_permits(2);
    assert_eq!(answered.statuses()[&200], 2);
    let _all = shop.hold(0, 3);
    assert_eq!(shop.status(0), 429);
}

#[test]
fn replicas_share_the_slots_and_a_dead_ones_are_freed() {
    let valkey = Valkey::start();
    for (most, store) in [(3, &[][..]), (16, &["--store", &valkey.url])] {
        let shop = Shop::start(most, "", &[&["--replicas", "3"], store].concat());
        assert!((0..30).all(|number| shop.status(number % 3) == 200), "one at a time");
        let (_doomed, abandoned) = (shop.hold(0, most - 1), shop.hold(1, 1));
        assert_eq!([0, 1, 2].map(|replica| shop.status(replica)), [429; 3]);
        drop(abandoned);
        shop.wait_for_room(2);

        let _last = shop.hold(1, 1);
        kill_process(shop.run.envoy_ids()[0], Signal::KILL).unwrap();
        assert_eq!(shop.status(2), 429);
        shop.wait_for_room(2);
        // The slot of the living replica has been renewed meanwhile.
        let _rest = shop.hold(2, most - 1);
        assert_eq!(shop.status(2), 429);
    }
}
