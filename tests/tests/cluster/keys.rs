//! Many API keys on a cluster: from the hub, past the budget, and through the loss of a controller.

use postern_tests::manifest::{NAMES_KEY, api_key, customers, key_entry, key_set, route_policy};
use postern_tests::{
    Chart, Istio, Kubernetes, Registry, condition, documents, eventually, free_port, get, postern,
};
use serde_json::json;

use crate::{ENFORCED, PLUGIN, POLICY, config, key_count, running_shop, shop};

fn put_set(cluster: &Kubernetes, path: &str, keys: &[serde_json::Value]) {
    cluster.patch(&format!("apikeysets/{path}"), &documents(&key_set(path, keys))[0]);
}

#[test]
fn served_keys_stay_right_through_a_copy_a_new_secret_of_the_hubs_and_the_loss_of_each_controller() {
    let (cluster, registry) = (Kubernetes::complete(), Registry::start());
    let repository = format!("{}/postern-filter", registry.host);
    postern(&["image", "push", &format!("{repository}:1")]).text();
    let chart = Chart::install(&cluster, &[&format!("module.repository={repository}"), "module.tag=1"]);
    let leader = chart.start(&cluster);
    cluster.apply(&(shop() + &route_policy("AuthPolicy", "a/orders", NAMES_KEY)));
    put_set(&cluster, "b/older", &[]);
    cluster.wait_for_condition(POLICY, ENFORCED);
    let follower = chart.start(&cluster);
    let mut proxy = Istio::with_hub(&cluster, ([127, 0, 0, 1], free_port()).into(), follower.hub_port);
    let with = |key: &str| get("/orders").bearer(key);
    proxy.wait_for_status(&with("key"), 200);

    // The Secret's key moves out of the config with the others, and is never refused on the way.
    put_set(&cluster, "a/keys", &customers(0..1500));
    eventually("the table", || {
        assert_eq!(proxy.send(&with("key")).status, 200);
        proxy.wait_for_status(&get("/orders"), 401);
        (proxy.send(&with("key-7")).status == 200).then_some(())
    });
    cluster.wait_for_condition("apikeysets/a/keys", "Accepted=True/Accepted");
    let plugin = cluster.get(PLUGIN);
    assert!(config(&plugin)["apiKeys"][0]["table"].is_string());

    let keys = |arguments: &str| {
        cluster.postern(&format!("keys {arguments} -n a").split(' ').collect::<Vec<_>>()).text()
    };
    let issued: Vec<String> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..4).map(|number| scope.spawn(move || keys(&format!("issue new-{number}")))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().trim().to_owned()).collect()
    });
    keys("revoke customer-7");
    proxy.wait_for_status(&with("key-7"), 401);
    for key in &issued {
        proxy.wait_for_status(&with(key), 200);
    }
    put_set(&cluster, "b/older", &[key_entry("thief", "key-8"), key_entry("own", "own")]);
    proxy.wait_for_status(&with("own"), 200);
    cluster.wait_for_condition("apikeysets/b/older", "CopiedKeys=True/HeldElsewhere");
    let holder = |proxy: &Istio<'_>| proxy.send(&with("key-8")).echo()["headers"]["x-user"].take();
    assert_eq!(holder(&proxy), "a/customer-8");
    assert_eq!(cluster.get(PLUGIN)["metadata"]["resourceVersion"], plugin["metadata"]["resourceVersion"]);

    // The proxy keeps its old config for now, and the hub goes on answering its old token.
    let secret = "secrets/postern-system/postern-hub";
    let previous = cluster.get(secret)["data"]["secret"].take();
    cluster.patch(
        secret,
        &json!({"data": {"previous": previous}, "stringData": {"secret": "a-new-secret-of-the-hub"}}),
    );
    cluster.wait_for(PLUGIN, |now| config(now)["hub"]["token"] != config(&plugin)["hub"]["token"]);
    keys("revoke customer-9");
    eventually("the revocation", || (proxy.send(&with("key-9")).status == 401).then_some(()));
    cluster.patch(secret, &json!({"data": {"previous": null}}));
    follower.process.wait_for_log("the hub's secret has changed", 2);
    keys("revoke customer-10");
    proxy.wait_for_status(&with("key-10"), 401);

    drop(leader);
    keys("revoke customer-11");
    proxy.wait_for_status(&with("key-11"), 401);
    let port = follower.hub_port;
    drop(follower);
    keys("revoke customer-12");
    assert_eq!(["key-12", "key-1400", "key-11"].map(|key| proxy.send(&with(key)).status), [200, 200, 401]);
    let _restarted = Chart(chart.0.replace("0.0.0.0:8082", &format!("127.0.0.1:{port}"))).start(&cluster);
    proxy.wait_for_status(&with("key-12"), 401);
    assert_eq!(holder(&proxy), "a/customer-8");
}

#[test]
fn past_the_budget_keys_move_to_the_hub_and_without_one_only_the_newest_are_left_out() {
    let (cluster, _, controller) = running_shop(&["extraArgs={--config-budget-kib=8}", "hub.enabled=false"]);
    let status_of = |key: &str| {
        let header = format!("authorization: Bearer {key}");
        let arguments = ["explain", "-o", "json", "--config-budget-kib=8", "-H", &header, "x/orders"];
        cluster.postern(&arguments).json()["status"].take()
    };
    put_set(&cluster, "a/keys", &customers(0..400));
    cluster.wait_for_warning(POLICY, "the newest API keys are past the size budget");
    cluster.wait_for_warning("apikeysets/a/keys", "such as customer-");
    cluster.wait_for_condition(POLICY, ENFORCED);
    assert!((280..400).contains(&key_count(&cluster.get(PLUGIN))));
    assert_eq!(["key-0", "key-270", "key-399"].map(status_of), [200, 200, 401]);
    cluster.apply(&api_key("a/zoe", "one-more"));
    assert_eq!(["key-0", "key-270"].map(status_of), [200, 200]);

    drop(controller);
    let controller = Chart::install(&cluster, &["extraArgs={--config-budget-kib=8}"]).start(&cluster);
    cluster.wait_for(PLUGIN, |plugin| config(plugin)["apiKeys"][0]["table"].is_string());
    cluster.wait_for("apikeysets/a/keys", |set| condition(set, "Warning").is_null());
    assert_eq!(controller.metric("served_keys"), 402.0);
}
