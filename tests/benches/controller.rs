//! The controller at scale: 2,000 routes, 2,000 policies and 5,000 keys on one Gateway. `make bench-controller`.

use std::time::{Duration, Instant};

use postern_tests::manifest::{GATEWAY, api_key, object, route, route_policy};
use postern_tests::{Chart, Controller, Kubernetes, documents, eventually_within};
use serde_json::{Value as Json, json};

const NAMESPACES: usize = 100;
const ROUTES: usize = 2000;
const KEYS: usize = 5000;
const EDITS: usize = 40;
const PATIENCE: Duration = Duration::from_secs(300);

const POLICY: &str = "rules:
  authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}
  response: {success: {headers: {x-user: {plain: {expression: auth.identity.metadata.name}}}}}";

fn path(name: &str, number: usize) -> String {
    format!("team-{}/{name}-{number}", number % NAMESPACES)
}

fn create(cluster: &Kubernetes, resource: &str, count: usize, manifest: impl Fn(usize) -> String + Sync) {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let manifest = &manifest;
            scope.spawn(move || {
                for object in (thread..count).step_by(4).map(|number| documents(&manifest(number)).remove(0))
                {
                    let names = ["namespace", "name"]
                        .into_iter()
                        .filter_map(|field| object["metadata"][field].as_str());
                    cluster
                        .patch(&[resource].into_iter().chain(names).collect::<Vec<_>>().join("/"), &object);
                }
            });
        }
    });
}

fn wait_until_idle(controller: &Controller) {
    eventually_within(PATIENCE, "the statuses", || {
        (controller.metric("pending_statuses") == 0.0).then_some(())
    });
}

/// From sending the edit until the controller has logged the API server's answer to its write.
fn time_edit(cluster: &Kubernetes, controller: &Controller, number: usize) -> Duration {
    let writes = || controller.process.log().matches("wrote the config").count();
    let (before, started) = (writes(), Instant::now());
    cluster.patch(
        &format!("authpolicies/{}", path("route", number)),
        &json!({"spec": {"allowPreflight": true}}),
    );
    eventually_within(PATIENCE, "the write", || (writes() > before).then(|| started.elapsed()))
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_millis();
    println!("{name}: p50 {} ms, p95 {} ms, max {} ms, of {} edits", at(50), at(95), at(100), times.len());
}

fn main() {
    let mut cluster = Kubernetes::complete();
    cluster.stop_auditing();
    cluster.apply(GATEWAY);
    create(&cluster, "namespaces", NAMESPACES, |n| {
        object("v1", "Namespace", &format!("team-{n}"), json!({}))
    });
    create(&cluster, "secrets", KEYS, |n| api_key(&path("client", n), &format!("key-{n}")));
    create(&cluster, "httproutes", ROUTES, |n| {
        route(&path("route", n))
            .replace("\"parentRefs\"", &format!("\"hostnames\":[\"app-{n}.example.com\"],\"parentRefs\""))
    });
    create(&cluster, "authpolicies", ROUTES, |n| route_policy("AuthPolicy", &path("route", n), POLICY));

    let started = Instant::now();
    let controller = Chart::install(&cluster, &[]).start(&cluster);
    controller.process.wait_for_log("wrote the config", 1);
    println!("first config: {:.1} s after starting", started.elapsed().as_secs_f64());
    let plugin = cluster.get("wasmplugins/infra/postern-gw");
    let keys = plugin["spec"]["pluginConfig"]["apiKeys"]
        .as_array()
        .unwrap()
        .iter()
        .map(|set| set["digests"].as_array().unwrap().len());
    assert_eq!(
        (plugin["spec"]["pluginConfig"]["rules"].as_array().unwrap().len(), keys.sum()),
        (ROUTES, KEYS)
    );
    println!("WasmPlugin: {} KiB", plugin.to_string().len() / 1024);

    report(
        "edit to WasmPlugin, during the first statuses",
        (0..EDITS / 2).map(|n| time_edit(&cluster, &controller, n)).collect(),
    );
    wait_until_idle(&controller);
    println!("all statuses: {:.0} s after starting", started.elapsed().as_secs_f64());
    report("edit to WasmPlugin", (EDITS..2 * EDITS).map(|n| time_edit(&cluster, &controller, n)).collect());
    let plans: Json = cluster.get("wasmplugins/infra/postern-gw")["spec"]["pluginConfig"]["auth"].take();
    assert!(plans.to_string().contains("allowPreflight"));

    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!(
        "controller's peak memory: {} MiB",
        peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    );
}
