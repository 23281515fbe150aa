//! The commands of the tutorial, the README and the guide to API keys, as they are typed. They need the port 8080.

use std::process::Command;

use postern_tests::{
    Chart, Crds, Example, Folder, Kubernetes, Registry, Terminal, finish, postern_path, repository,
};

/// One test takes all these pages, because each runs a gateway on the same port.
#[test]
fn the_readme_and_the_tutorial_work_as_they_are_typed() {
    follow("README.md");
    follow("docs/api-keys.md");
    follow_the_tutorial();
}

fn follow(page: &str) {
    let examples = Example::all_in(page);
    assert!(examples.len() >= 4);
    let mut terminal = Terminal::open();
    for example in &examples {
        terminal.type_in(example);
    }
}

fn follow_the_tutorial() {
    let cluster = Kubernetes::start();
    for crds in [Crds::GatewayApi("v1.6.1"), Crds::Istio, Crds::IstioTraffic] {
        cluster.install(crds);
    }
    let registry = Registry::start();

    // This is what `make dist` leaves, from the binary under test.
    let checkout = Folder::with(&[]);
    std::os::unix::fs::symlink(repository("deploy"), checkout.file("deploy")).unwrap();
    finish(Command::new(repository("scripts/images")).arg(postern_path()).arg(checkout.file("dist")), "")
        .text();

    let mut terminal = Terminal::open();
    terminal.export("POSTERN", checkout.path());
    terminal.export("REGISTRY", &registry.host);
    terminal.export("KUBECONFIG", &cluster.kubeconfig("admin"));
    terminal.export("KUBECACHEDIR", &checkout.file("cache"));
    let mut controller = None;
    for example in Example::all_in("docs/tutorial.md") {
        terminal.type_in(&example);
        // The cluster has no node to run the Deployment on.
        if example.command.starts_with("helm install ") {
            let deployment = cluster.kubectl("get deployment -n postern-system postern -o yaml", "").text();
            controller = Some(Chart(deployment).start(&cluster));
        }
    }
    let controller = controller.expect("the tutorial installs the chart");
    controller.settle(&cluster);
    let policy = cluster.get("authpolicies/shop/orders");
    assert!(
        !policy["status"].to_string().contains("Image"),
        "the pushed image is not the module's: {policy}"
    );
}
