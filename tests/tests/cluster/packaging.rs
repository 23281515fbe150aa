//! The image, the chart, and what is generated in `deploy/`.

use std::process::Command;

use postern_tests::{Chart, Folder, Registry, documents, finish, postern, postern_path, repository};
use serde_json::{Value as Json, json};

#[test]
fn the_generated_manifests_are_up_to_date() {
    for (file, current) in [
        ("deploy/chart/crds/postern.yaml", postern(&["crds"]).text()),
        ("deploy/postern.yaml", Chart::render(&[]).0),
    ] {
        assert!(
            documents(&std::fs::read_to_string(repository(file)).unwrap()) == documents(&current),
            "{file} is out of date; run `make manifests`"
        );
    }
    let chart = documents(&std::fs::read_to_string(repository("deploy/chart/Chart.yaml")).unwrap()).remove(0);
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
    finish(Command::new("helm").args(["lint", "--strict"]).arg(repository("deploy/chart")), "").text();
}

#[test]
fn every_field_of_the_crds_has_a_description() {
    fn check(schema: &Json, path: &str) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name}");
            check(field, &format!("{path}.{name}"));
        }
        ["items", "additionalProperties"]
            .iter()
            .filter(|inner| schema[inner].is_object())
            .for_each(|inner| check(&schema[inner], path));
    }
    for crd in documents(&postern(&["crds"]).text()) {
        check(
            &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
            crd["metadata"]["name"].as_str().unwrap(),
        );
    }
}

#[test]
fn the_chart_runs_two_unprivileged_replicas_from_a_private_registry() {
    let chart =
        Chart::render(&["image.repository=private.test/postern", "imagePullSecrets[0].name=registry"]);
    let deployment = documents(&chart.0).into_iter().find(|object| object["kind"] == "Deployment").unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(
        json!([
            deployment["spec"]["replicas"],
            pod["securityContext"]["runAsNonRoot"],
            pod["imagePullSecrets"]
        ]),
        json!([2, true, [{"name": "registry"}]])
    );
    assert_eq!(pod["containers"][0]["image"], concat!("private.test/postern:", env!("CARGO_PKG_VERSION")));
    // It reads only Kuadrant's DNSRecords, so as not to write a hostname that Kuadrant has.
    assert_eq!(chart.0.matches("kuadrant").count(), 1);
    assert!(chart.0.contains("[kuadrant.io]\n    resources: [dnsrecords]\n    verbs: [list, watch]"));
    let roles = documents(&chart.0).into_iter().filter(|object| !object["rules"].is_null());
    assert_eq!(roles.map(|role| role.to_string().contains('*')).collect::<Vec<_>>(), [false, false]);
}

#[test]
fn the_layout_and_the_push_are_one_reproducible_image() {
    let (registry, folder) = (Registry::start(), Folder::with(&[]));
    let [digest, again] =
        ["one", "two"].map(|name| postern(&["image", "build", "-o", &folder.file(name)]).text());
    assert_eq!(digest, again);
    let (ours, theirs) = (format!("{}/pushed:1", registry.host), format!("{}/copied:1", registry.host));
    assert_eq!(postern(&["image", "push", &ours]).text(), format!("{}/pushed@{digest}", registry.host));
    let crane = |arguments: &[&str]| finish(Command::new("crane").args(arguments), "").text();
    crane(&["push", &folder.file("one"), &theirs]);
    crane(&["validate", "--remote", &ours]);
    assert_eq!([crane(&["digest", &ours]), crane(&["digest", &theirs])], [digest.clone(), digest]);

    let unreachable =
        postern(&["image", "push", &format!("127.0.0.1:{}/nowhere:1", postern_tests::free_port())]);
    assert!(unreachable.code == 1 && unreachable.stderr.contains("cannot push"), "{unreachable:?}");
}

#[test]
fn the_controllers_image_starts_as_the_charts_user() {
    let (registry, folder) = (Registry::start(), Folder::with(&[]));
    finish(Command::new(repository("scripts/images")).arg(postern_path()).arg(folder.path()), "").text();
    let image = format!("{}/postern:1", registry.host);
    let crane = |arguments: &[&str]| finish(Command::new("crane").args(arguments), "").text();
    crane(&["push", &folder.file("postern-image"), &image]);
    crane(&["validate", "--remote", &image]);
    crane(&["export", &image, &folder.file("root.tar")]);
    let root = folder.file("root");
    std::fs::create_dir(&root).unwrap();
    finish(Command::new("tar").args(["-xpf", &folder.file("root.tar"), "-C", &root]), "").text();

    // The chart has `runAsNonRoot` and names no user, so the image must have a number that is not 0.
    let config: Json = serde_json::from_str(&crane(&["config", &image])).unwrap();
    let (user, group) = config["config"]["User"].as_str().unwrap().split_once(':').unwrap();
    assert_ne!(user.parse::<u32>().unwrap(), 0);
    let unreadable = finish(Command::new("find").args([&root, "-mindepth", "1", "!", "-perm", "-o=r"]), "");
    assert_eq!(unreadable.text(), "");

    let (_, search_path) = config["config"]["Env"][0].as_str().unwrap().split_once("PATH=").unwrap();
    let program = format!("{search_path}/{}", config["config"]["Entrypoint"][0].as_str().unwrap());
    let start = |arguments: &[&str], input: &str| {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-user", user, "--map-group", group, "--root", &root, "--wd", "/"]);
        finish(command.env_remove("KUBECONFIG").arg(&program).args(arguments), input)
    };
    assert_eq!(start(&["--version"], "").text(), concat!("postern ", env!("CARGO_PKG_VERSION"), "\n"));
    assert_eq!(start(&["compile", "-o", "config", "-f", "-"], &crate::shop()).json()["gateway"], "infra/gw");
    // This loads the certificate authorities, and resolves a name.
    let by_name = format!("{}/postern-filter:1", registry.host.replace("127.0.0.1", "localhost"));
    std::fs::write(format!("{root}/etc/hosts"), "127.0.0.1 localhost\n").unwrap();
    start(&["image", "push", &by_name], "").text();
}
