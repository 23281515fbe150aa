//! The life of `postern run`.

use std::net::TcpStream;

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, route, route_policy, route_with};
use postern_tests::{Folder, Run, get, postern};
use rustix::process::Signal;
use serde_json::json;

use crate::api_keys::shop;

#[test]
fn a_malformed_manifest_leaves_the_last_good_config_serving_but_keys_are_still_revoked() {
    let folder = shop();
    folder.write("alice.yaml", api_key("a/alice", "alice-key"));
    folder.write("bob.yaml", api_key("a/bob", "bob-key"));
    let run = Run::on(&folder);
    let good = std::fs::read_to_string(folder.file("routes.yaml")).unwrap();
    let [anonymous, alice, bob] =
        [get("/reports"), get("/reports").bearer("alice-key"), get("/reports").bearer("bob-key")];

    for (file, text, message) in [
        ("routes.yaml", good.replace("targetRef", "targetRfe"), "did you mean `targetRef`?"),
        ("routes.yaml", "kind: [".to_owned(), "routes.yaml:1: error: invalid YAML"),
        ("alice.yaml", "a: b: c".to_owned(), "alice.yaml:1: error: invalid YAML"),
    ] {
        run.reload(|| folder.write(file, text));
        assert!(run.process.log().contains(message), "{message}");
        assert_eq!([&anonymous, &alice, &bob].map(|request| run.status(request)), [401, 200, 200]);
    }
    folder.remove("bob.yaml");
    run.wait_for_status(&bob, 401);

    folder.write("routes.yaml", good + &route("b/more"));
    folder.write("alice.yaml", api_key("a/alice", "alice-key"));
    run.wait_for_status(&get("/more"), 200);
}

#[test]
fn a_new_route_is_never_served_before_its_policy() {
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route("b/news")].concat())]);
    let run = Run::on(&folder);
    folder.write("new.yaml", route("a/reports") + &route_policy("AuthPolicy", "a/reports", NEEDS_KEY));
    let first_answer = postern_tests::eventually("the route", || {
        Some(run.status(&get("/reports"))).filter(|status| *status != 404)
    });
    assert_eq!(first_answer, 401);
}

#[test]
fn a_listener_can_be_added_while_it_runs() {
    let folder = shop();
    let run = Run::on(&folder);
    let second =
        "    - {name: second, port: 8081, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}\n";
    let routes = std::fs::read_to_string(folder.file("routes.yaml")).unwrap();
    run.reload(|| folder.write("routes.yaml", routes.replace(GATEWAY, &[GATEWAY, second].concat())));
    let response =
        postern_tests::eventually("the new listener", || get("/reports").try_send(run.port_of(8081)).ok());
    assert_eq!(response.status, 401);
}

#[test]
fn replicas_count_apart_and_all_stop_on_a_signal() {
    let folder = shop();
    folder.write(
        "limit.yaml",
        route_policy(
            "RateLimitPolicy",
            "b/news",
            &format!("{}\n", per_hour(1).replace("rates", "scope: Replica, rates")),
        ),
    );
    for signal in [Signal::TERM, Signal::INT] {
        let mut run = Run::start(&["-f", folder.path(), "--replicas", "2"]);
        for port in &run.ports {
            assert_eq!([(); 2].map(|()| get("/news").send(*port).status), [200, 429]);
        }
        assert!(run.process.stop(signal).success());
        assert!(run.ports.iter().all(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()));
    }
}

#[test]
fn it_says_why_it_cannot_start() {
    let folder = shop();
    let run = Run::on(&folder);
    let taken = postern(&["run", "-f", folder.path(), "--port", &run.ports[0].to_string()]);
    assert!(taken.code == 1 && taken.stderr.contains("is not free"), "{taken:?}");
    folder.write("bad.yaml", "kind: [");
    let malformed = postern(&["run", "-f", folder.path(), "--port", "0"]);
    assert!(malformed.code == 1 && malformed.stderr.contains("bad.yaml:1"), "{malformed:?}");
}

#[test]
fn a_routes_filters_work_as_gateway_api_says() {
    let rule = |prefix: &str, filter| {
        let mut rule = postern_tests::manifest::rule(prefix, "site");
        rule["filters"] = json!([filter]);
        rule
    };
    let rewrite = |to| json!({"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": to}}});
    let rules = [
        rule("/strip", rewrite("/")),
        rule("/move", rewrite("/v2")),
        rule(
            "/old",
            json!({"type": "RequestRedirect", "requestRedirect": {"hostname": "new.example.com", "statusCode": 301}}),
        ),
        rule(
            "/tag",
            json!({"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": [{"name": "x-tag", "value": "100%HOSTNAME%"}]}}),
        ),
        rule("/custom", json!({"type": "ExtensionRef", "extensionRef": {"kind": "Mystery"}})),
        json!({"matches": [{"path": {"value": "/steal"}}], "backendRefs": [{"name": "vault", "namespace": "other", "port": 80}]}),
    ];
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &route_with("a/site", &rules)].concat())]);
    let run = Run::on(&folder);
    for (path, expected) in [("/strip", "/"), ("/strip/a?b", "/a?b"), ("/move", "/v2"), ("/move/a", "/v2/a")]
    {
        assert_eq!(run.send(&get(path)).echo()["path"], expected);
    }
    assert_eq!(run.send(&get("/old/a")).header("location").unwrap(), "http://new.example.com/old/a");
    assert_eq!(run.send(&get("/tag")).echo()["headers"]["x-tag"], "100%HOSTNAME%");
    assert_eq!([get("/custom"), get("/steal")].map(|request| run.status(&request)), [500, 500]);
    assert!(run.process.log().contains("no ReferenceGrant in other"));
}
