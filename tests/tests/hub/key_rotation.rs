//! A token whose key is not known yet.

use postern_tests::manifest::{route, route_policy};
use postern_tests::{Answer, Issuer, SigningKey, free_port, get};
use serde_json::json;

use crate::Fleet;

#[test]
fn a_new_key_is_fetched_once_for_all_who_wait() {
    let [old, new, unknown] = ["k1", "k2", "k3"].map(SigningKey::new);
    let issuer = Issuer::start(free_port(), Answer::Keys(vec![old.jwk()]));
    let spec = format!(
        "rules: {{authentication: {{users: {{jwt: {{jwksUrl: '{}/keys', ttl: 600}}}}}}}}",
        issuer.url
    );
    let fleet = Fleet::start(&[route("a/orders"), route_policy("AuthPolicy", "a/orders", &spec)], None, "2");
    let together = |key: &SigningKey| -> Vec<u16> {
        let request = &get("/orders").bearer(&key.sign(json!({})));
        std::thread::scope(|scope| {
            let ports = fleet.run.ports.iter().cycle().take(20);
            let threads: Vec<_> = ports.map(|port| scope.spawn(move || request.send(*port).status)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    };
    assert_eq!(together(&old), [200; 20]);

    issuer.answer(Answer::Keys(vec![old.jwk(), new.jwk()]));
    let started = std::time::Instant::now();
    assert_eq!((together(&new), issuer.fetches()), (vec![200; 20], 1));
    for forged in [&unknown, &SigningKey::new("k4"), &SigningKey::new("k2")] {
        assert_eq!(together(forged), [401; 20]);
    }
    let cooldowns = started.elapsed().as_secs() as usize / 5;
    assert!(issuer.fetches() <= 1 + cooldowns, "{} fetches", issuer.fetches());
}
