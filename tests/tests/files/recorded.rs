//! What real istiod sent for each scenario, replayed in real Envoy with the module.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use postern_tests::{
    Backends, Folder, Ingress, PlainEnvoy, Recording, Scenario, documents, free_port, postern,
};
use serde_json::{Value as Json, json};

/// The port that stands in for each recorded one.
struct Ports(BTreeMap<u16, u16>);

impl Ports {
    const RECORDED: [(u16, u16); 3] = [(80, 8080), (81, 8081), (443, 8443)];

    fn of_recorded(&self, port: u16) -> SocketAddr {
        ([127, 0, 0, 1], self.0[&port]).into()
    }
}

impl Ingress for Ports {
    fn address(&self, port: u16) -> SocketAddr {
        self.of_recorded(BTreeMap::from(Self::RECORDED)[&port])
    }
}

/// `edit` can change each Gateway's config before Envoy gets it.
fn replay(scenario: &Scenario, version: &str, edit: impl Fn(&mut Json)) -> Vec<String> {
    let recording = Recording::read(&Scenario::recording_file(&scenario.name, version));
    let ports = Ports(Ports::RECORDED.map(|(_, recorded)| (recorded, free_port())).into());
    let folder = Folder::with(&[("all.yaml", &scenario.files(|recorded| ports.0[&recorded]))]);
    let module = folder.file("postern.wasm");
    postern(&["module", "-o", &module]).text();
    let compiled = postern(&["compile", "-f", &folder.file("all.yaml")]);
    let mut plugins = Vec::new();
    for mut plugin in documents(&compiled.stdout) {
        let config = &mut plugin["spec"]["pluginConfig"];
        edit(config);
        plugins.push(json!({"name": config["gateway"], "typed_config": recording.plugin(&module, &config.to_string())}));
    }
    assert_eq!(plugins.len(), recording.filters.len(), "{}: {}", scenario.name, compiled.stderr);

    let backends = Backends::start(|_| ([127, 0, 0, 1], free_port()).into());
    let listeners = recording.listeners(|port| ports.of_recorded(port), &plugins);
    let clusters = recording.clusters(|service| backends.address(service));
    let _envoy = PlainEnvoy::start(
        json!({"node": recording.node(), "static_resources": {"listeners": listeners, "clusters": clusters}}),
    );
    scenario
        .faults(&ports, &backends, 0)
        .into_iter()
        .map(|fault| format!("Istio {version}, {fault}"))
        .collect()
}

#[test]
fn every_scenario_holds_on_what_each_release_of_istio_sent() {
    let (scenarios, versions) = (Scenario::all(), Scenario::recorded_versions());
    assert!(!scenarios.is_empty() && !versions.is_empty());
    let mut faults = Vec::new();
    for version in &versions {
        for scenario in &scenarios {
            faults.extend(replay(scenario, version, |_| {}));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// Leaves out what the first release did not write.
fn as_released(config: &mut Json) {
    match config {
        Json::Object(fields) => {
            fields.retain(|name, _| !["id", "groups", "to", "doubtful"].contains(&name.as_str()));
            fields.values_mut().for_each(as_released);
        }
        Json::Array(items) => items.iter_mut().for_each(as_released),
        _ => {}
    }
}

#[test]
fn a_config_that_names_no_listeners_and_no_backends_binds_on_the_rest() {
    let names = ["odd-server-names", "one-route", "borrowed-rule-names"];
    let scenarios: Vec<_> =
        Scenario::all().into_iter().filter(|it| names.contains(&it.name.as_str())).collect();
    assert_eq!(scenarios.len(), names.len());
    for scenario in scenarios {
        let faults = replay(&scenario, "1.30.3", as_released);
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    }
}
