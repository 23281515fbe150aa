//! Each folder of `tests/istio/scenarios`, through the controller and istiod. `RECORD=1` keeps what istiod sent.

use std::time::{Duration, Instant};

use postern_tests::{Mesh, Scenario, eventually};

/// Nothing says when istiod has sent all that it will, so a scenario is tried until it holds.
const PATIENCE: Duration = Duration::from_secs(15);

fn faults(mesh: &Mesh, scenario: &Scenario) -> Vec<String> {
    let cluster = &mesh.cluster;
    mesh.add_gateway_pod(&scenario.pod());
    cluster.apply(&scenario.manifests);
    // A Pod's status is dropped when it is made.
    for pod in postern_tests::documents(&scenario.manifests).iter().filter(|object| object["kind"] == "Pod") {
        let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        cluster
            .patch(&format!("pods/{namespace}/{name}/status"), &serde_json::json!({"status": pod["status"]}));
    }
    cluster.wait_for("wasmplugins", |list| !list["items"][0].is_null());
    let proxy = mesh.start_gateway(&scenario.pod());

    let (deadline, mut attempt) = (Instant::now() + PATIENCE, 0);
    let faults = eventually(&scenario.name, || {
        attempt += 1;
        let faults = scenario.faults(&proxy, &mesh.backends, attempt);
        (faults.is_empty() || Instant::now() > deadline).then_some(faults)
    });
    if faults.is_empty() && std::env::var_os("RECORD").is_some() {
        proxy.record().write(&Scenario::recording_file(&scenario.name, &Mesh::version()));
    }
    drop(proxy);
    cluster.delete(&scenario.manifests);
    // An ingress gateway's plugin stays as long as its Service does.
    cluster.kubectl("delete service -n infra gw-istio", "").text();
    cluster.wait_for("wasmplugins", |list| list["items"].as_array().unwrap().is_empty());
    faults
}

#[test]
fn every_scenario_holds() {
    let mesh = Mesh::start();
    let _controller = mesh.install_postern(&[]);
    let only = std::env::var("SCENARIO").unwrap_or_default();
    let scenarios: Vec<_> = Scenario::all().into_iter().filter(|it| it.name.contains(&only)).collect();
    assert!(!scenarios.is_empty());
    let faults: Vec<String> = scenarios.iter().flat_map(|scenario| faults(&mesh, scenario)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
