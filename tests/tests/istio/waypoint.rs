//! A waypoint's config, from the controller and istiod. `RECORD=1` keeps what istiod made.

use postern_tests::{Mesh, MeshSettings, Waypoint};

#[test]
fn a_waypoint_gives_401_403_and_429_and_reaches_the_hub() {
    let environment = vec![("PILOT_ENABLE_AMBIENT", "true")];
    let mesh = Mesh::with(&MeshSettings { environment, ..MeshSettings::default() });
    let (cluster, _controller) = (&mesh.cluster, mesh.install_postern(&[]));
    cluster.apply(&Waypoint::manifests());
    let recording = mesh.record_waypoint(|recording| {
        let text = serde_json::json!(recording).to_string();
        [
            "postern-waypoint",
            "/reports",
            "/theirs",
            "outbound|8083||postern-hub",
            "/ns/postern-system/sa/postern",
        ]
        .iter()
        .all(|part| text.contains(part))
    });
    let policies = [
        "authpolicies/red/admin",
        "authpolicies/red/office",
        "ratelimitpolicies/red/reports",
        "isolationpolicies/infra/tenants",
    ];
    for policy in policies {
        cluster.wait_for_condition(policy, "Accepted=True/Accepted");
    }
    let plugin = cluster.wait_for("wasmplugins/infra/postern-waypoint", |plugin| {
        plugin.to_string().contains("outbound|8083|")
    });
    // The recording shows that a waypoint would use mTLS. This Envoy has no agent to get a certificate from.
    let waypoint = Waypoint::start(&recording, &plugin["spec"]["pluginConfig"], Mesh::hub_address());
    waypoint.check_verdicts();
    for policy in policies {
        postern_tests::eventually("the proxy's report", || {
            cluster.wait_for_condition(policy, "Enforced=True/Enforced").contains("Every proxy").then_some(())
        });
    }
    if std::env::var_os("RECORD").is_some() {
        recording.write(&Waypoint::recording_file(&Mesh::version()));
    }
}
