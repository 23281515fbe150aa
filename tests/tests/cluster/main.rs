//! The controller against a real API server, under the chart's own RBAC.

mod admission;
mod attachment;
mod budget;
mod containment;
mod delivery;
mod dependencies;
mod doctor;
mod end_to_end;
mod hub;
mod image;
mod keys;
mod kuadrant;
mod listeners;
mod manual;
mod mesh_settings;
mod monitoring;
mod packaging;
mod resilience;
mod reviews;
mod signing_keys;
mod status;
mod targets;
mod tenancy;

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, route, route_policy};
use postern_tests::{Chart, Controller, Kubernetes, Registry, postern};
use serde_json::Value as Json;

const PLUGIN: &str = "wasmplugins/infra/postern-gw";
const POLICY: &str = "authpolicies/a/orders";
const ENFORCED: &str = "Enforced=True/Enforced";

/// A Gateway, and the route `a/orders`, which needs the key `key`.
fn shop() -> String {
    [
        GATEWAY,
        &route("a/orders"),
        &route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
        &api_key("a/alice", "key"),
    ]
    .concat()
}

/// A cluster in which [`shop`] is enforced.
fn running_shop(values: &[&str]) -> (Kubernetes, Chart, Controller) {
    let cluster = Kubernetes::complete();
    let chart = Chart::install(&cluster, values);
    let controller = chart.start(&cluster);
    cluster.apply(&shop());
    cluster.wait_for_condition(POLICY, ENFORCED);
    cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 1);
    controller.settle(&cluster);
    (cluster, chart, controller)
}

/// A cluster, and a registry that has the module.
struct Published {
    cluster: Kubernetes,
    registry: Registry,
}

impl Published {
    fn start() -> Self {
        let published = Self { cluster: Kubernetes::complete(), registry: Registry::start() };
        postern(&["image", "push", &format!("{}/postern-filter:1", published.registry.host)]).text();
        published
    }

    /// Returns once [`POLICY`], which is among `manifests`, is enforced.
    fn controller(&self, values: &[&str], manifests: &str) -> Controller {
        let repository = format!("module.repository={}/postern-filter", self.registry.host);
        let mut chart = Chart::render(&[&[&repository, "module.tag=1"], values].concat());
        // The cluster lacks that kind, and its hub is on loopback.
        chart.0 = chart
            .0
            .split_inclusive("---\n")
            .filter(|object| !object.contains("kind: DestinationRule"))
            .collect();
        self.cluster.apply(&format!("{}\n---\n{manifests}", chart.0));
        let controller = chart.start(&self.cluster);
        self.cluster.wait_for_condition(POLICY, ENFORCED);
        controller.settle(&self.cluster);
        controller
    }
}

fn config(plugin: &Json) -> &Json {
    &plugin["spec"]["pluginConfig"]
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn key_count(plugin: &Json) -> usize {
    items(&config(plugin)["apiKeys"]).map(|set| items(&set["digests"]).count()).sum()
}

/// What a plugin's config enforces on a route; null if it has no plan or no rule.
fn checks<'a>(plugin: &'a Json, route: &str) -> &'a Json {
    let plan = items(&config(plugin)["rules"])
        .find(|rule| rule["route"] == route)
        .and_then(|rule| rule["plan"].as_u64());
    plan.map_or(&Json::Null, |plan| &config(plugin)["plans"][plan as usize]["enforce"])
}

/// Fails if the controller sends anything but its lease while `step` runs.
#[track_caller]
fn assert_no_writes<T>(cluster: &Kubernetes, step: impl FnOnce() -> T) -> T {
    let before = cluster.writes().len();
    let result = step();
    let writes = cluster.writes().split_off(before);
    assert!(writes.is_empty(), "{writes:#?}");
    result
}

/// The API server delays the first watch of a new CRD, and until then the controller applies its objects again.
fn assert_writes_end(cluster: &Kubernetes, controller: &Controller) {
    postern_tests::eventually("reconciles that write nothing", || {
        let before = cluster.writes().len();
        controller.settle(cluster);
        (cluster.writes().len() == before).then_some(())
    });
    assert_no_writes(cluster, || controller.settle(cluster));
}
