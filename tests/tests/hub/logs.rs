//! The subject and the verdict, in `run`'s lines and in Envoy's access log.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, annotated_gateway, api_key, policy, route, route_policy};
use postern_tests::{Folder, PlainEnvoy, Process, Run, Server, eventually, free_port, get, postern};
use serde_json::{Value as Json, json};

/// Bob is refused, and a dry run would refuse `?trial`.
fn shop(gateway: &str) -> Folder {
    let authorize = |name, predicate| {
        format!(
            "authorization: {{{name}: {{patternMatching: {{patterns: [{{predicate: \"{predicate}\"}}]}}}}}}"
        )
    };
    let enforced = NEEDS_KEY.replace(
        "rules: {",
        &format!("rules: {{{}, ", authorize("staff", "auth.identity.metadata.name != 'bob'")),
    );
    let trial = format!("{{mode: DryRun, rules: {{{}}}}}", authorize("plain", "request.query != 'trial'"));
    let manifests = [
        gateway,
        &route("a/orders"),
        &api_key("a/alice", "alices-key"),
        &api_key("a/bob", "bobs-key"),
        &route_policy("AuthPolicy", "a/orders", &enforced),
        &policy("AuthPolicy", "a/trial", "HTTPRoute/orders", &trial),
    ];
    Folder::with(&[("all.yaml", &manifests.concat())])
}

/// The last is refused, so its line shows that the others' have come.
fn send_each(port: u16) {
    let requests = [
        get("/orders/allowed").bearer("alices-key"),
        get("/orders/trial?trial").bearer("alices-key"),
        get("/orders/unknown?key=bobs-key")
            .bearer("wrong-key")
            .header("postern.subject", "alice")
            .header("x-postern-subject", "alice"),
        get("/orders/refused").bearer("bobs-key"),
    ];
    assert_eq!(requests.map(|request| request.send(port).status), [200, 200, 401, 403]);
}

#[test]
fn run_prints_each_refusal_with_its_subject_and_with_a_flag_each_request() {
    let folder = shop(GATEWAY);
    for flags in [&[][..], &["--log-all"]] {
        let run = Run::start(&[&["-f", folder.path()], flags].concat());
        send_each(run.ports[0]);
        run.process.wait_for_log(
            " 403 GET shop.example.com/orders/refused as bob: unauthorized by a/orders (staff): ",
            1,
        );

        let log = run.process.log();
        assert!(
            log.contains(" 401 GET shop.example.com/orders/unknown: unauthenticated by a/orders (keys): "),
            "{log}"
        );
        assert!(
            log.contains("/orders/trial as alice: ")
                && log.contains("in a dry run unauthorized by a/trial (plain)"),
            "{log}"
        );
        assert_eq!(
            log.contains(" 200 GET shop.example.com/orders/allowed as alice: allowed\n"),
            !flags.is_empty(),
            "{log}"
        );
        assert!(!log.contains("-key"), "{log}");
    }
}

#[test]
fn a_compiled_config_logs_json_and_allowed_requests_only_if_the_gateway_asks() {
    let backend = Server::backend();
    for (gateway, count) in [(GATEWAY.to_owned(), 3), (annotated_gateway("access-log", "all"), 4)] {
        let (folder, port) = (shop(&gateway), free_port());
        let config = postern(&[
            "compile",
            "-o",
            "envoy",
            "-f",
            folder.path(),
            "--port",
            &port.to_string(),
            "--upstream",
            &backend.url,
        ]);
        let file = folder.write("envoy.json", config.text().replace("0.0.0.0", "127.0.0.1"));
        let flags = ["-c", &file, "--concurrency", "1"];
        let mut envoy = Process::spawn(PlainEnvoy::command().args(flags));
        envoy.wait_until("Envoy", |_| get("/").try_send(port).ok());

        send_each(port);

        eventually("the log", || envoy.log().contains("/orders/refused").then_some(()));
        let entries: Vec<Json> = envoy
            .log()
            .lines()
            .filter(|line| line.contains("/orders/"))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        let fields = |from_end: usize, names: &[&str]| {
            json!(Vec::from_iter(names.iter().map(|name| &entries[count - from_end][name])))
        };
        assert_eq!(entries.len(), count);
        assert_eq!(
            fields(1, &["status", "verdict", "subject", "policy", "rule"]),
            json!([403, "unauthorized", "bob", "a/orders", "staff"])
        );
        assert_eq!(fields(2, &["path", "subject"]), json!(["/orders/unknown", null]));
        assert_eq!(fields(3, &["status", "subject", "dry_run_policy"]), json!([200, "alice", "a/trial"]));
        assert_eq!(entries[0]["subject"], "alice");
    }
}
