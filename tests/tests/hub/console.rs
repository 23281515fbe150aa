//! `postern ui`, in Chromium.

use std::process::Command;

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, customers, key_set, policy, route};
use postern_tests::{Folder, Process, Response, eventually, finish, get, postern_path, python, repository};

fn port_of(console: &mut Process) -> u16 {
    console.wait_until("the console", |console| {
        console.log().lines().find_map(|line| line.strip_prefix("ready http://127.0.0.1:")?.parse().ok())
    })
}

fn start(folder: &Folder) -> (Process, u16) {
    let mut console =
        Process::spawn(Command::new(postern_path()).args(["ui", "--port", "0", "-f", folder.path()]));
    let port = port_of(&mut console);
    (console, port)
}

#[track_caller]
fn wait_for_page(port: u16, target: &str, text: &str) -> Response {
    eventually(text, || {
        Some(get(target).host("localhost").send(port)).filter(|page| page.body.contains(text))
    })
}

/// With `SCREENSHOTS`, it leaves a picture of each page in that folder.
#[test]
fn each_page_of_the_demo_works_in_chromium() {
    let mut script = Command::new(repository("examples/console/demo.sh"));
    let mut demo =
        Process::spawn(script.args(["--port", "0"]).env("POSTERN_BIN", postern_path())).stopped_gently();
    let port = port_of(&mut demo);
    wait_for_page(port, "/subjects", "Requests by day, 100 in all");
    wait_for_page(port, "/subjects", "Refusals by day, 10 in all");

    finish(
        python("console.py")
            .args(["example", &format!("http://127.0.0.1:{port}")])
            .args(std::env::var_os("SCREENSHOTS")),
        "",
    )
    .text();
}

#[test]
fn two_thousand_routes_and_many_keys_come_in_parts_and_what_is_missing_says_what_to_do() {
    let routes = (0..2000).map(|number| route(&format!("a/route-{number}")));
    let sets =
        (0..4).map(|set| key_set(&format!("infra/keys-{set}"), &customers(set * 5000..(set + 1) * 5000)));
    let manifests: String = [GATEWAY.to_owned(), policy("AuthPolicy", "infra/keys", "Gateway/gw", NEEDS_KEY)]
        .into_iter()
        .chain(routes)
        .chain(sets)
        .collect();
    let folder = Folder::with(&[("all.yaml", &manifests)]);
    let (_console, port) = start(&folder);

    finish(python("console.py").args(["large", &format!("http://127.0.0.1:{port}")]), "").text();
}

#[test]
fn the_console_follows_its_files_keeps_the_last_good_ones_and_changes_nothing() {
    let folder = Folder::with(&[("all.yaml", "kind: [")]);
    let (_console, port) = start(&folder);
    assert!(wait_for_page(port, "/", "The policies cannot be read").body.contains("all.yaml:1"));
    folder.write("all.yaml", "");
    wait_for_page(port, "/", "Add the Gateway");
    folder.write("all.yaml", GATEWAY);
    wait_for_page(port, "/", "No route is attached");
    folder.write("route.yaml", route("a/orders"));
    wait_for_page(port, "/", "a/orders");

    folder.write("route.yaml", "kind: [");
    assert!(wait_for_page(port, "/", "the last that could be read").body.contains("a/orders"));

    let own = || get("/").host("localhost");
    assert_eq!(own().method("POST").body("").send(port).status, 405);
    for request in [
        get("/"),
        own().header("origin", "http://other.test"),
        own().header("sec-fetch-site", "same-site").header("sec-fetch-mode", "no-cors"),
    ] {
        assert_eq!(request.send(port).status, 403);
    }
}
