//! The check of the module's image.

use std::net::TcpListener;
use std::process::Command;

use postern_tests::manifest::{api_key, object};
use postern_tests::{Chart, Controller, Kubernetes, Registry, Server, condition, finish, free_port, postern};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, POLICY, Published, assert_no_writes, key_count, shop};

fn start(cluster: &Kubernetes, host: &str, tag: &str, more: &[&str]) -> Controller {
    let values = [format!("module.repository={host}/postern-filter"), format!("module.tag={tag}")];
    Chart::install(cluster, &[&[values[0].as_str(), values[1].as_str()], more].concat()).start(cluster)
}

fn module(plugin: &Json) -> Json {
    json!([plugin["spec"]["url"], plugin["spec"]["sha256"]])
}

fn wait_for_no_warning(cluster: &Kubernetes) {
    cluster.wait_for(POLICY, |policy| condition(policy, "Warning").is_null());
}

#[test]
fn a_wrong_image_is_held_back_and_revocations_are_not() {
    let published = Published::start();
    let (cluster, host) = (&published.cluster, &published.registry.host);
    published.controller(&[], &shop()).process.stop(Signal::TERM);
    let working = module(&cluster.get(PLUGIN));
    assert!(condition(&cluster.get(POLICY), "Warning").is_null());

    let controller = start(cluster, host, "2", &[]);
    cluster.wait_for_warning(POLICY, "no such manifest. The WasmPlugin keeps its earlier module");
    cluster.delete(&api_key("a/alice", "key"));
    assert_eq!(module(&cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 0)), working);
    cluster.wait_for_condition(POLICY, ENFORCED);
    controller.settle(cluster);
    assert_no_writes(cluster, || controller.settle(cluster));

    published.registry.push_another_image("postern-filter:2");
    cluster.wait_for_warning(POLICY, "is wrong: its digest is sha256:");
    let sent = cluster.writes();
    assert!(sent.iter().all(|write| !write.body["spec"]["url"].to_string().contains("postern-filter:2")));

    postern(&["image", "push", &format!("{host}/postern-filter:2")]).text();
    cluster.wait_for(PLUGIN, |plugin| plugin["spec"]["url"] == format!("oci://{host}/postern-filter:2"));
    cluster.wait_for(POLICY, |policy| !condition(policy, "Warning").to_string().contains("image"));
}

#[test]
fn a_first_plugin_and_one_whose_registry_cannot_be_asked_are_written_with_a_warning() {
    let (cluster, registry) = (Kubernetes::complete(), Registry::start());
    let mut controller = start(&cluster, &registry.host, "1", &[]);
    cluster.apply(&shop());
    cluster.wait_for_warning(POLICY, "no such manifest. A proxy that must pull it answers 403");
    assert_eq!(cluster.get(PLUGIN)["spec"]["url"], format!("oci://{}/postern-filter:1", registry.host));
    controller.process.stop(Signal::TERM);

    let closed = format!("127.0.0.1:{}", free_port());
    let mut controller = start(&cluster, &closed, "1", &[]);
    cluster.wait_for_warning(POLICY, "cannot be checked");
    assert_eq!(cluster.get(PLUGIN)["spec"]["url"], format!("oci://{closed}/postern-filter:1"));
    controller.process.stop(Signal::TERM);

    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    cluster.delete(&api_key("a/alice", "key"));
    let first = cluster.writes().len();
    let _controller = start(&cluster, &host, "1", &[]);
    cluster.wait_for_warning(POLICY, "did not answer in time");
    assert_eq!(cluster.get(PLUGIN)["spec"]["url"], format!("oci://{host}/postern-filter:1"));
    let revocation = cluster.writes().remove(first);
    assert!(
        revocation.resource == "wasmplugins"
            && key_count(&revocation.body) == 0
            && revocation.body["spec"]["url"].is_null(),
        "the revocation waited for the registry: {revocation:?}"
    );
}

#[test]
fn a_private_registry_is_asked_with_the_pull_secret() {
    let published = Published::start();
    let (cluster, private) = (&published.cluster, published.registry.behind_a_password());
    let _controller = start(cluster, &private.host, "1", &["module.pullSecret=registry"]);
    cluster.apply(&shop());
    cluster.wait_for_warning(POLICY, "finds no credentials for it in Secret infra/registry");

    let config =
        json!({"auths": {&private.host: {"username": Registry::USER, "password": Registry::PASSWORD}}});
    let secret = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config.to_string()}});
    cluster.apply(&object("v1", "Secret", "infra/registry", secret));
    wait_for_no_warning(cluster);
}

#[test]
fn a_module_is_also_found_in_an_index_and_compared_on_a_web_server() {
    let (published, server) = (Published::start(), Server::backend());
    let (cluster, host) = (&published.cluster, &published.registry.host);
    let mut controller = start(cluster, &server.url, "1", &[]);
    cluster.apply(&shop());
    cluster.wait_for_warning(POLICY, "is wrong: its digest is");
    controller.process.stop(Signal::TERM);

    let [image, index] = ["1", "all"].map(|tag| format!("{host}/postern-filter:{tag}"));
    finish(Command::new("crane").args(["index", "append", "-m", &image, "-t", &index]), "").text();
    let _controller = start(cluster, host, "all", &[]);
    cluster.wait_for(PLUGIN, |plugin| plugin["spec"]["url"] == format!("oci://{index}"));
    wait_for_no_warning(cluster);
}
