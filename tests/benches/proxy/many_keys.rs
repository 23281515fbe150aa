//! A million API keys on one Gateway, from a real API server through the controller's hub to Envoy. `make bench-keys`.

use std::time::{Duration, Instant};

use postern_tests::manifest::{GATEWAY, NAMES_KEY, customers, key_set, route, route_policy};
use postern_tests::{
    Chart, Controller, Kubernetes, PlainEnvoy, documents, eventually_within, get, resident_bytes,
};
use serde_json::{Value as Json, json};

use crate::client::{CLIENTS, Client, request};
use crate::gateway::{Gateway, Setting, cluster as hub_cluster};
use crate::report::Report;
use crate::rounds::{Case, Checks, Results, Spread, joint_bootstrap};

const KEYS_IN_A_SET: usize = 5_000;
const WORKERS: u16 = 2;
const EDITS: usize = 10;
const PLUGIN: &str = "wasmplugins/infra/postern-gw";
const PATIENCE: Duration = Duration::from_secs(120);

fn shop() -> String {
    [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", NAMES_KEY)].concat()
}

/// Each key has a name and a plan.
fn keys_of_set(number: usize) -> Vec<Json> {
    let mut keys = customers(number * KEYS_IN_A_SET..(number + 1) * KEYS_IN_A_SET);
    for key in &mut keys {
        key["labels"] = json!({"plan": "free"});
    }
    keys
}

fn case(name: &'static str, gateway: Gateway) -> Case {
    let client =
        |number| Client(vec![request("shop.example.com", "/orders", Some(&format!("key-{number}")))]);
    let clients: Vec<Client> = (0..CLIENTS).map(client).collect();
    gateway.balanced().case(name, &clients, Checks { refuses_strangers: true, ..Checks::default() })
}

fn with_ten_keys() -> Case {
    case("Ten keys", Gateway::of(&(shop() + &key_set("a/keys", &customers(0..10))), Setting::default()))
}

/// A listener with the config that the controller has written.
fn with_the_clusters_keys(plugin: &Json, controller: &Controller) -> Case {
    let (mut gateway, mut config) =
        (Gateway::of(&shop(), Setting::default()), plugin["spec"]["pluginConfig"].clone());
    let resources = &mut gateway.bootstrap["static_resources"];
    config["tables"][0]["port"] =
        resources["listeners"][0]["address"]["socket_address"]["port_value"].clone();
    let hub =
        hub_cluster(config["hub"]["cluster"].as_str().unwrap(), ([127, 0, 0, 1], controller.hub_port).into());
    resources["clusters"] = json!([hub]);
    gateway.plugin()["configuration"]["value"] = config.to_string().into();
    case("Many keys", gateway)
}

/// Once every worker has its whole table, only a few polls and reports go to the hub.
fn wait_until_loaded(envoy: &PlainEnvoy) {
    eventually_within(PATIENCE, "the tables", || {
        let before = envoy.admin.stat("hub.calls.answered");
        std::thread::sleep(Duration::from_millis(500));
        (before > 0 && envoy.admin.stat("hub.calls.answered") - before < 3).then_some(())
    });
}

/// Connections go to the workers in turn, so this many in a row have met them all.
fn wait_for_status(ports: &[u16], key: &str, status: u16) {
    let has_status = |port: &u16| {
        let streams =
            [(); 2 * WORKERS as usize].map(|()| std::net::TcpStream::connect(("127.0.0.1", *port)).unwrap());
        streams.into_iter().all(|stream| get("/orders").bearer(key).send_on(stream).unwrap().status == status)
    };
    eventually_within(PATIENCE, "every worker", || ports.iter().all(has_status).then_some(()));
}

fn mebibytes(bytes: u64) -> u64 {
    bytes >> 20
}

pub(crate) fn measure(report: &mut Report) {
    let mut cluster = Kubernetes::complete();
    cluster.stop_auditing();
    cluster.apply(&shop());
    let chart = Chart::install(&cluster, &[]);
    let baseline = PlainEnvoy::with_workers(joint_bootstrap(&[with_ten_keys()]), WORKERS);
    let mut sets = 0;
    for keys in [100_000, 1_000_000] {
        for number in sets..keys / KEYS_IN_A_SET {
            let set = key_set(&format!("a/keys-{number}"), &keys_of_set(number));
            cluster.create("apikeysets", &documents(&set)[0]);
        }
        sets = keys / KEYS_IN_A_SET;
        cluster.kubectl("delete wasmplugins -n infra --all", "").text();
        cluster.kubectl("delete leases -n postern-system --all", "").text();
        measure_size(report, &cluster, &chart, keys, &baseline);
    }
}

fn measure_size(
    report: &mut Report,
    cluster: &Kubernetes,
    chart: &Chart,
    keys: usize,
    baseline: &PlainEnvoy,
) {
    let (started, controller) = (Instant::now(), chart.spawn(cluster));
    let plugin =
        eventually_within(PATIENCE, "the plugin", || Some(cluster.get(PLUGIN)).filter(|it| !it.is_null()));
    println!("\n{keys} keys\ncold start to the plugin: {:.1} s", started.elapsed().as_secs_f64());
    let first = [with_the_clusters_keys(&plugin, &controller)];
    let envoy = PlainEnvoy::with_workers(joint_bootstrap(&first), WORKERS);
    wait_for_status(&[first[0].port], &format!("key-{}", keys - 1), 200);
    println!("cold start to the first 200: {:.1} s", started.elapsed().as_secs_f64());
    wait_until_loaded(&envoy);
    println!("cold start until every worker has every key: {:.1} s", started.elapsed().as_secs_f64());
    assert_eq!(controller.metric("served_keys"), keys as f64);

    let mut second = [with_the_clusters_keys(&plugin, &controller), with_ten_keys()];
    let shared = PlainEnvoy::with_workers(joint_bootstrap(&second), WORKERS);
    wait_until_loaded(&shared);
    eventually_within(3 * PATIENCE, "the statuses", || {
        (controller.metric("pending_statuses") == 0.0).then_some(())
    });
    let (ports, mut edited) = ([first[0].port, second[0].port], keys_of_set(1));
    let time_edit = |number: usize| {
        edited[number] = customers(keys + number..keys + number + 1).remove(0);
        let body = json!({"spec": {"keys": edited}});
        let started = Instant::now();
        cluster.patch("apikeysets/a/keys-1", &body);
        let written = Instant::now();
        wait_for_status(&ports, &format!("key-{}", KEYS_IN_A_SET + number), 401);
        wait_for_status(&ports, &format!("key-{}", keys + number), 200);
        (written.duration_since(started).as_secs_f64(), written.elapsed().as_secs_f64())
    };
    let (writes, arrivals): (Vec<_>, Vec<_>) = (0..EDITS).map(time_edit).unzip();
    for (step, times) in
        [("the API server's write of a full set", writes), ("from then to two proxies", arrivals)]
    {
        let times = Spread::of(times.into_iter());
        println!(
            "a revocation and a new key, {step}: {} s, and {:.2} s at most",
            times.text(2),
            times.at(100)
        );
    }
    assert_eq!(cluster.get(PLUGIN)["metadata"]["resourceVersion"], plugin["metadata"]["resourceVersion"]);
    cluster.patch("apikeysets/a/keys-1", &json!({"spec": {"keys": keys_of_set(1)}}));
    wait_for_status(&ports, &format!("key-{KEYS_IN_A_SET}"), 200);

    let [with_many, with_ten] = [&envoy, baseline].map(|envoy| mebibytes(resident_bytes(envoy.process.id())));
    println!("Envoy with {WORKERS} workers: {with_many} MiB, against {with_ten} MiB with ten keys");
    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.process.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().trim_end_matches(" kB");
    println!("the controller's peak memory: {} MiB", mebibytes(peak.parse::<u64>().unwrap() << 10));

    for case in &mut second {
        (case.bootstrap, case.process_ids) = (Json::Null, vec![shared.process.id()]);
    }
    let ratio = Results::measure(&second, WORKERS).paired(|it| it("Many keys").cpu / it("Ten keys").cpu);
    report.ratio(&format!("A warm key among {keys}, against one among 10"), &ratio);
}
