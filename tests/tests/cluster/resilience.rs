//! Restarts, kills, failed watches and the handing on of the lease.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, policy, route, route_policy};
use postern_tests::{Chart, Kubernetes, eventually};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{
    ENFORCED, PLUGIN, POLICY, assert_no_writes, checks, config, items, key_count, running_shop, shop,
};

/// Everything that the controller writes, without the times and UIDs that differ between runs.
fn written_state(cluster: &Kubernetes) -> Json {
    fn timeless(json: &mut Json) {
        match json {
            Json::Object(fields) => {
                fields.remove("lastTransitionTime");
                fields.values_mut().for_each(timeless);
            }
            Json::Array(items) => items.iter_mut().for_each(timeless),
            _ => {}
        }
    }
    let of = |resource, field: &str| {
        items(&cluster.get(resource)["items"])
            .map(|it| json!([it["metadata"]["name"], it[field]]))
            .collect::<Json>()
    };
    let mut state = json!([
        of("wasmplugins", "spec"),
        (["authpolicies", "ratelimitpolicies", "gateways", "httproutes"].map(|it| of(it, "status")))
    ]);
    timeless(&mut state);
    state
}

/// Checks every config that the controller sent from the `first` write on.
fn assert_never_opened(cluster: &Kubernetes, first: usize, route: &str) {
    for write in cluster.writes().split_off(first).into_iter().filter(|write| write.resource == "wasmplugins")
    {
        assert!(write.verb == "patch" && !checks(&write.body, route)["auth"].is_null(), "{write:?}");
    }
}

#[test]
fn an_idle_controller_and_a_restarted_one_write_nothing() {
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let mut controller = chart.start(&cluster);
    let routes = (0..30).map(|n| {
        let path = format!("a/r{n}");
        let route = if n % 2 == 0 { route(&path) } else { route(&path).replace("\"gw\"", "\"second\"") };
        route
            + &route_policy("AuthPolicy", &path, NEEDS_KEY)
            + &route_policy("RateLimitPolicy", &path, &per_hour(n))
    });
    cluster.apply(
        &[
            &routes.collect::<String>(),
            "---\n",
            GATEWAY,
            "---\n",
            &GATEWAY.replace("name: gw", "name: second"),
        ]
        .concat(),
    );
    cluster.wait_for_condition("ratelimitpolicies/a/r29", ENFORCED);
    controller.settle(&cluster);
    assert_no_writes(&cluster, || {
        controller.settle(&cluster);
        assert!(controller.process.stop(Signal::TERM).success());
        controller = chart.start(&cluster);
        controller.settle(&cluster);
    });

    let (first, before) = (cluster.writes().len(), cluster.get("ratelimitpolicies/a/r0"));
    cluster.apply(&route_policy("RateLimitPolicy", "a/r0", &per_hour(99)));
    cluster.wait_for_condition("ratelimitpolicies/a/r0", ENFORCED);
    controller.settle(&cluster);
    let written: Vec<_> = cluster.writes().split_off(first).into_iter().map(|write| write.resource).collect();
    assert_eq!(written, ["wasmplugins", "ratelimitpolicies/status"]);
    let since = |policy: &Json| policy["status"]["conditions"][1]["lastTransitionTime"].clone();
    assert_eq!(since(&cluster.get("ratelimitpolicies/a/r0")), since(&before));
}

#[test]
fn kills_and_an_api_server_restart_end_where_an_undisturbed_run_does_and_open_nothing() {
    let (mut cluster, chart, mut controller) = running_shop(&[]);
    let steps = [
        route("b/news") + &route_policy("AuthPolicy", "b/news", NEEDS_KEY),
        policy("RateLimitPolicy", "infra/all", "Gateway/gw", &per_hour(9)),
        api_key("b/bob", "other"),
    ];
    cluster.apply(&steps.concat());
    controller.settle(&cluster);
    let undisturbed = written_state(&cluster);
    let first = cluster.writes().len();

    // Each process is killed at a later step than the one before: starting, listing, leading, and then at each write.
    for round in 0..2 {
        cluster.delete(&steps.concat());
        controller.settle(&cluster);
        controller.process.stop(Signal::KILL);
        cluster.apply(&steps.concat());
        for mark in ["starting", "watching", "leading", "wrote the config"].into_iter().filter(|_| round == 0)
        {
            let doomed = chart.spawn(&cluster);
            eventually(mark, || {
                (doomed.process.log().contains(mark) || written_state(&cluster) == undisturbed).then_some(())
            });
        }
        while round == 0 && written_state(&cluster) != undisturbed {
            let (writes, _doomed) = (cluster.writes().len(), chart.spawn(&cluster));
            eventually("a write", || {
                (cluster.writes().len() > writes || written_state(&cluster) == undisturbed).then_some(())
            });
        }
        controller = chart.spawn(&cluster);
        if round == 1 {
            controller.process.wait_for_log("watching", 3);
            cluster.restart_server(|| controller.process.wait_for_log("a watch has failed", 1));
        }
        eventually("the same objects", || (written_state(&cluster) == undisturbed).then_some(()));
        controller.settle(&cluster);
    }

    let before = cluster.writes().len();
    cluster.restart_server(|| {
        eventually("stale watches", || (controller.http.try_get("/metrics")?.contains("stale")).then_some(()))
    });
    eventually("fresh watches", || (!controller.http.try_get("/metrics")?.contains("stale")).then_some(()));
    controller.settle(&cluster);
    assert_eq!((written_state(&cluster), cluster.writes().len()), (undisturbed, before));
    assert_never_opened(&cluster, first, "a/orders");
}

#[test]
fn while_a_watch_fails_nothing_opens_and_keys_are_still_revoked() {
    let (mut cluster, chart, controller) = running_shop(&[]);
    let blind = chart.0.replacen("[apikeysets, authpolicies, ", "[apikeysets, ", 1);
    cluster.apply(&blind);
    // A watch that is open outlives its permission.
    cluster.restart_server(|| ());
    let stale_watches = || {
        controller
            .http
            .try_get("/metrics")
            .unwrap()
            .lines()
            .filter(|line| line.contains("stale"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    eventually("one stale watch", || {
        matches!(stale_watches().as_slice(), [only] if only.contains("authpolicies")).then_some(())
    });

    let first = cluster.writes().len();
    cluster.apply(&(route_policy("AuthPolicy", "b/news", NEEDS_KEY) + &route("b/news")));
    cluster.delete(&api_key("a/alice", "key"));
    let plugin = cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 0);
    assert!(
        items(&config(&plugin)["rules"]).all(|rule| rule["route"] != "b/news"),
        "the route was published without its policy"
    );

    // Nor does a controller that has never seen the policies publish without them.
    controller.settle(&cluster);
    drop(controller);
    let restarted = assert_no_writes(&cluster, || {
        let restarted = chart.spawn(&cluster);
        restarted.process.wait_for_log("leading", 1);
        restarted.process.wait_for_log("is forbidden", 1);
        assert!(restarted.http.try_get("/healthz").is_some() && restarted.http.try_get("/readyz").is_none());
        restarted
    });
    cluster.apply(&chart.0);
    cluster.wait_for(PLUGIN, |plugin| !checks(plugin, "b/news")["auth"].is_null());
    restarted.settle(&cluster);
    assert_never_opened(&cluster, first, "a/orders");
}

#[test]
fn only_the_leader_writes_and_another_takes_over_when_it_stops_or_dies() {
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let mut leader = chart.start(&cluster);
    leader.process.wait_for_log("leading", 1);
    cluster.apply(&shop());
    cluster.wait_for_condition(POLICY, ENFORCED);
    for (round, signal) in [Signal::TERM, Signal::KILL].into_iter().enumerate() {
        let standby = chart.start(&cluster);
        cluster.apply(&api_key(&format!("a/before-{round}"), &format!("before-{round}")));
        cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 2 * round + 2);
        assert_eq!(
            [standby.metric("leader"), standby.metric("writes_total"), leader.metric("leader")],
            [0.0, 0.0, 1.0]
        );
        leader.process.stop(signal);
        cluster.apply(&api_key(&format!("a/after-{round}"), &format!("after-{round}")));
        cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 2 * round + 3);
        leader = standby;
    }
}

#[test]
fn the_lease_is_judged_by_its_changes_and_never_by_the_times_in_it() {
    const LEASE: &str = "leases/postern-system/postern";
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, &[]);
    let lease = |renewed: &str| {
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 5, "renewTime": renewed});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "postern"}, "spec": spec})
    };
    // The holder's clock is years behind, and it renews for twice the lease's duration.
    cluster.patch(LEASE, &lease("2001-01-01T00:00:00.000000Z"));
    let (mut controller, started) = (chart.spawn(&cluster), std::time::Instant::now());
    eventually("two durations", || {
        assert_eq!(cluster.get(LEASE)["spec"]["holderIdentity"], "other", "a live lease was taken");
        let seconds = started.elapsed().as_secs();
        cluster.patch(LEASE, &lease(&format!("2001-01-01T00:00:{seconds:02}.000000Z")));
        (seconds >= 10).then_some(())
    });

    // It dies with its clock years ahead.
    cluster.patch(LEASE, &lease("2101-01-01T00:00:00.000000Z"));
    let taken = cluster.wait_for(LEASE, |lease| lease["spec"]["holderIdentity"] != "other");
    assert_eq!(
        json!([taken["spec"]["leaseTransitions"], taken["spec"]["leaseDurationSeconds"]]),
        json!([1, 4])
    );
    cluster.wait_for(LEASE, |lease| lease["spec"]["renewTime"] != taken["spec"]["renewTime"]);
    controller.process.stop(Signal::TERM);
    assert_eq!(
        cluster.get(LEASE)["spec"],
        json!({"leaseTransitions": 1}),
        "earlier releases need all of it gone"
    );

    // A replica that has lost the lease leaves it to its new holder.
    let mut controller = chart.start(&cluster);
    controller.process.wait_for_log("leading", 1);
    cluster.patch(LEASE, &json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}));
    controller.process.stop(Signal::TERM);
    assert_eq!(cluster.get(LEASE)["spec"]["holderIdentity"], "other");
}
