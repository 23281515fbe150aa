//! Isolation by pod address, with clients on different loopback addresses.

use postern_tests::manifest::{GATEWAY, object, pod, policy, route, tenant};
use postern_tests::{Folder, Hub, Run, Server, get, postern, repository};
use serde_json::json;

const RED: u8 = 2;
const BLUE: u8 = 3;

fn label(namespace: &str, tenant: &str) -> String {
    object(
        "v1",
        "Namespace",
        namespace,
        json!({"metadata": {"labels": {format!("{tenant}.tree.hnc.x-k8s.io/depth"): "1"}}}),
    )
}

fn tenants() -> Folder {
    let subtree = |name| {
        format!(
            "namespaceSelector: {{matchExpressions: [{{key: {name}.tree.hnc.x-k8s.io/depth, operator: Exists}}]}}"
        )
    };
    let manifests = [
        GATEWAY.to_owned(),
        tenant("red", &format!("{}\nnamespaces: [red-jobs]\nallowFrom: [ops]", subtree("red"))),
        tenant("blue", &subtree("blue")),
        tenant("ops", "namespaces: [platform]"),
        policy("IsolationPolicy", "infra/tenants", "Gateway/gw", "overrides: {identify: [{podAddress: {}}]}"),
        route("red-jobs/jobs"),
        pod("red-web/web", "127.0.0.2")
            .replace("\"podIP\"", "\"podIPs\":[{\"ip\":\"2001:db8:0::2\"}],\"podIP\""),
        pod("platform/tool", "127.0.0.4"),
        pod("red-web/agent", "127.0.0.5").replace("\"containers\"", "\"hostNetwork\":true,\"containers\""),
        pod("red-web/done", "127.0.0.6").replace("Running", "Succeeded"),
        "---\n{apiVersion: v1, kind: Pod, metadata: {generateName: never-run-}}\n".to_owned(),
    ];
    Folder::with(&[
        ("all.yaml", &manifests.concat()),
        ("labels.yaml", &(label("red-web", "red") + &label("team", "blue"))),
        ("pod.yaml", &pod("team/client", "127.0.0.3")),
    ])
}

#[test]
fn only_the_tenants_own_and_allowed_pods_reach_the_backend_as_pods_and_labels_change() {
    let (folder, backend) = (tenants(), Server::backend());
    let run = Run::start(&["-f", folder.path(), "--workers", "2", "--upstream", &backend.url]);
    let from = |host| get("/jobs").from(host);
    assert_eq!([RED, BLUE, 4, 5, 6, 7].map(|host| run.status(&from(host))), [200, 403, 200, 403, 403, 403]);
    assert_eq!(run.status(&from(BLUE).header("x-forwarded-for", "127.0.0.2")), 403);
    assert_eq!(backend.received().len(), 2);

    let config_loads = run.admin.stat("extension_config.*config_reload");
    run.reload(|| folder.write("new.yaml", pod("red-web/new", "127.0.0.8")));
    assert_eq!(run.status(&from(8)), 200, "a new pod's first request");
    folder.write("new.yaml", pod("team/successor", "127.0.0.8") + &pod("red-web/late", "127.0.0.7"));
    run.wait_for_status(&from(8), 403);
    run.wait_for_status(&from(7), 200);
    assert_eq!(
        run.admin.stat("extension_config.*config_reload"),
        config_loads,
        "pods have changed the config"
    );

    folder.write("labels.yaml", label("red-web", "blue") + &label("team", "red"));
    run.wait_for_status(&from(BLUE), 200);
    run.wait_for_status(&from(RED), 403);
}

#[test]
fn a_forwarded_address_identifies_nobody_even_where_envoy_trusts_it() {
    // A hub that has not read the files, so the table is in the config.
    let (folder, hub) = (tenants(), Hub::start(None));
    let run = Run::start(&[
        "-f",
        folder.path(),
        "--trusted-hops",
        "1",
        "--hub",
        &hub.url,
        "--secret-file",
        &hub.secret_file(),
    ]);
    assert_eq!(run.status(&get("/jobs").from(RED)), 200);
    for forged in ["127.0.0.2", "127.0.0.2:4000", "127.0.0.2, 127.0.0.2", "2001:db8::2", "[2001:db8::2]:4000"]
    {
        assert_eq!(run.status(&get("/jobs").from(BLUE).header("x-forwarded-for", forged)), 403, "{forged}");
    }
}

#[test]
fn explain_says_how_the_caller_was_identified() {
    let folder = tenants();
    for (address, status, step) in [
        ("2001:db8::2", 200, "podAddress: 2001:db8::2 is a pod in red-web"),
        (
            "::ffff:127.0.0.3",
            403,
            "the caller is in the namespace team (Tenant blue), and the route in red-jobs (Tenant red)",
        ),
        ("127.0.0.5", 403, "podAddress: 127.0.0.5 is no running pod's own address"),
    ] {
        let text = postern(&["explain", "-f", folder.path(), "--from", address, "shop.test/jobs"]).text();
        assert!(text.contains(step) && text.contains(&format!("Verdict   {status}")), "{text}");
    }
}

#[test]
fn the_knative_example_keeps_tenants_apart_before_their_shared_activator() {
    let (example, activator) = (repository("examples/knative"), Server::backend());
    postern(&["check", "--strict", "-f", example.to_str().unwrap()]).text();
    let run = Run::start(&["-f", example.to_str().unwrap(), "--upstream", &activator.url]);
    let statuses = |service: &str| {
        [RED, BLUE, 9]
            .map(|host| run.status(&get("/").host(&format!("{service}.svc.cluster.local")).from(host)))
    };
    assert_eq!([statuses("reports.red-jobs"), statuses("shop.blue")], [[200, 403, 403], [403, 200, 403]]);

    let redirected = get("/")
        .host("shop.blue.svc.cluster.local")
        .from(BLUE)
        .header("knative-serving-namespace", "red-jobs");
    assert_eq!(run.status(&redirected), 200);
    let woken: Vec<_> = activator
        .received()
        .iter()
        .map(|request| request.headers["knative-serving-namespace"].clone())
        .collect();
    assert_eq!(woken, ["red-jobs", "blue", "blue"]);
}
