//! What a newcomer uses first: `init`, `schema`, and the flags of `run` that put real servers behind it.

use postern_tests::manifest::{GATEWAY, route};
use postern_tests::{Folder, Run, Server, documents, entries, free_port, get, postern, repository};
use serde_json::{Value as Json, json};

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn init_writes_files_that_pass_their_suite_with_a_new_key_each_time() {
    let folder = Folder::with(&[]);
    for name in ["one", "deep/two"] {
        postern(&["init", &folder.file(name)]).text();
        let manifests = folder.file(&format!("{name}/manifests"));
        postern(&["check", "--strict", "-f", &manifests]).text();
        postern(&["test", "-f", &manifests, &folder.file(&format!("{name}/suite.yaml"))]).text();
    }
    assert_ne!(
        read(&folder.file("one/manifests/key.yaml")),
        read(&folder.file("deep/two/manifests/key.yaml"))
    );
}

#[test]
fn init_writes_nothing_if_one_of_its_files_exists() {
    let folder = Folder::with(&[("suite.yaml", "mine")]);
    let output = postern(&["init", folder.path()]);
    assert!(output.code == 1 && output.stderr.contains("suite.yaml exists"), "{output:?}");
    assert_eq!(entries(folder.path().as_ref()).len(), 1);
    assert_eq!(read(&folder.file("suite.yaml")), "mine");
}

/// Returns a function that validates a document against what `postern schema` prints.
fn validator(arguments: &[&str]) -> impl Fn(&Json) -> Result<(), String> + use<> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:postern", postern(&[&["schema"], arguments].concat()).json()).unwrap();
    let index = compiler.compile("urn:postern", &mut schemas).unwrap();
    move |document| schemas.validate(document, index).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_schema_takes_the_examples_and_finds_mistakes() {
    let validate = validator(&[]);
    let files =
        [entries(&repository("examples/toystore")), entries(&repository("examples/knative"))].concat();
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "yaml")) {
        for document in documents(&read(file.to_str().unwrap())) {
            assert_eq!(validate(&document), Ok(()), "{}", file.display());
        }
    }

    let policy = documents(&read(repository("examples/toystore/policies.yaml").to_str().unwrap())).remove(2);
    let validate_one_kind = validator(&["ratelimitpolicy"]);
    assert_eq!(validate_one_kind(&policy), Ok(()));
    for (pointer, wrong) in [
        ("/spec/limits/per-user", json!({"rate": []})),
        ("/spec/limits/per-user/rates/0/limit", json!([3])),
        ("/spec/targetRef", json!("toystore")),
    ] {
        let mut mistaken = policy.clone();
        *mistaken.pointer_mut(pointer).unwrap() = wrong;
        assert!(validate(&mistaken).is_err() && validate_one_kind(&mistaken).is_err(), "{pointer}");
    }

    let unknown = postern(&["schema", "Policy"]);
    assert!(unknown.code == 2 && unknown.stderr.contains("AuthPolicy"), "{unknown:?}");
}

#[test]
fn the_schema_of_suites_takes_what_test_takes() {
    let (validate, folder) = (validator(&["suite"]), Folder::with(&[]));
    postern(&["init", folder.path()]).text();
    let mut suite = documents(&read(&folder.file("suite.yaml"))).remove(0);
    suite["cases"][2]["expect"]["responseHeaders"] = json!({"x-ratelimit-remaining": 0});
    let test = |suite: &Json| {
        postern(&["test", "-f", &folder.file("manifests"), &folder.write("edited.json", suite.to_string())])
    };
    assert_eq!((validate(&suite), test(&suite).code), (Ok(()), 0));

    suite["cases"][0]["expect"]["stats"] = json!(401);
    assert!(validate(&suite).unwrap_err().contains("stats"));
    assert_eq!(test(&suite).code, 1);
}

#[test]
fn run_sends_each_service_to_its_own_upstream_and_serves_the_admin_on_the_given_port() {
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route("a/orders"), &route("b/blog")].concat())]);
    let (orders, admin_port) = (Server::backend(), free_port());
    let run = Run::start(&[
        "-f",
        folder.path(),
        "--upstream",
        &format!("a/orders={}", orders.url),
        "--upstream",
        &format!("a/odrers={}", orders.url),
        "--admin-port",
        &admin_port.to_string(),
    ]);
    assert_eq!(run.send(&get("/orders")).body, "ok");
    assert_eq!(run.send(&get("/blog")).echo()["backend"], "b/blog");
    assert_eq!(run.admin.0, admin_port);
    assert!(run.process.log().contains("the Service a/odrers, which no route"), "{}", run.process.log());
}

#[test]
fn a_mistaken_upstream_is_refused() {
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route("a/orders")].concat())]);
    for (upstreams, expected) in [
        (&["orders=http://127.0.0.1:1"][..], "with its namespace"),
        (&["a/orders=http://127.0.0.1:1/path"], "host and port only"),
        (&["a/orders=http://127.0.0.1:1", "a/orders=http://127.0.0.1:2"], "twice for a/orders"),
    ] {
        let mut arguments = vec!["compile", "-o", "envoy", "-f", folder.path()];
        arguments.extend(upstreams.iter().flat_map(|upstream| ["--upstream", upstream]));
        let output = postern(&arguments);
        assert!(output.code == 2 && output.stderr.contains(expected), "{output:?}");
    }
}
