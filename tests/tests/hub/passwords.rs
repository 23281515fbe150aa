//! `basic`, through real Envoy and the hub.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_tests::manifest::{GATEWAY, object, route, route_policy};
use postern_tests::{Burst, Folder, Request, Run, get, postern};
use serde_json::json;

const FILE: &str = include_str!("../../fixtures/htpasswd");
const PASSWORD: &str = "pä:ß 😀";
const NEEDS_PASSWORD: &str = "rules:
  authentication: {staff: {basic: {htpasswdRef: {name: users}}, credentials: {strip: true}}}
  response: {success: {headers: {x-user: {plain: {expression: auth.identity.username}}}}}";

fn tool(namespace: &str, file: &str) -> String {
    let path = format!("{namespace}/{namespace}");
    let secret =
        object("v1", "Secret", &format!("{namespace}/users"), json!({"stringData": {".htpasswd": file}}));
    route(&path) + &route_policy("AuthPolicy", &path, NEEDS_PASSWORD) + &secret
}

fn credential(name: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{name}:{password}")))
}

fn login(path: &str, name: &str, password: &str) -> Request {
    get(path).header("authorization", credential(name, password))
}

#[test]
fn each_hash_that_is_safe_to_check_admits_its_user_until_the_file_drops_it() {
    let folder =
        Folder::with(&[("gateway.yaml", GATEWAY), ("a.yaml", &tool("a", &FILE.replace('\n', "\r\n")))]);
    let run = Run::on(&folder);
    assert!(run.process.log().contains("des, plain, slow"), "{}", run.process.log());
    assert!(!postern(&["compile", "-o", "config", "-f", folder.path()]).text().contains("apr1"));
    for name in ["bcrypt", "apr1", "sha1", "sha256", "sha512"] {
        let received = run.send(&login("/a", name, PASSWORD)).echo();
        assert!(received["headers"]["x-user"] == name && received["headers"]["authorization"].is_null());
        assert_eq!(run.status(&login("/a", name, "pä")), 401);
    }
    let refusals = [
        ("bcrypt", "wrong"),
        ("nobody", PASSWORD),
        ("des", PASSWORD),
        ("plain", PASSWORD),
        ("slow", PASSWORD),
        ("", ""),
    ];
    for (name, password) in refusals {
        let refusal = run.send(&login("/a", name, password));
        assert_eq!(
            (refusal.status, refusal.reason().as_str()),
            (401, "the user name or the password is wrong")
        );
        assert_eq!(refusal.header("www-authenticate").unwrap(), r#"Basic realm="staff", charset="UTF-8""#);
    }
    assert_eq!(
        [get("/a"), get("/a").header("authorization", "Basic *")].map(|request| run.status(&request)),
        [401; 2]
    );

    // Both stats are sent together. Each of the 17 different credentials so far has waited once.
    assert_eq!([(); 20].map(|()| run.status(&login("/a", "bcrypt", PASSWORD))), [200; 20]);
    run.admin.wait_for_stat("postern.requests.allowed", |count| count == 25);
    assert_eq!(run.admin.stat("postern.paused_requests"), 17);

    run.reload(|| folder.write("a.yaml", tool("a", &FILE.replace("bcrypt:", "#"))));
    run.wait_for_status(&login("/a", "bcrypt", PASSWORD), 401);
    assert_eq!(run.status(&login("/a", "apr1", PASSWORD)), 200);
    let explain = |name| {
        postern(&[
            "explain",
            "-f",
            folder.path(),
            "x/a",
            "-H",
            &format!("authorization: {}", credential(name, PASSWORD)),
        ])
        .text()
    };
    assert!(explain("apr1").contains("200 allowed") && explain("bcrypt").contains("401 unauthenticated"));
}

#[test]
fn guesses_at_one_tenants_slow_hash_hold_up_neither_its_known_users_nor_another_tenants_new_ones() {
    // A burst's credentials come after `Bearer`.
    let slow = tool("a", &FILE.replace("$2y$15$", "$2y$12$"))
        .replace(r#""strip":true"#, r#""authorizationHeader":{"prefix":"Bearer"}"#);
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &slow, &tool("b", FILE)].concat())]);
    let (run, known) = (Run::on(&folder), get("/a").bearer(&STANDARD.encode(format!("apr1:{PASSWORD}"))));
    assert_eq!(run.status(&known), 200);
    let guesses = (0..100).map(|guess| ("/a".to_owned(), STANDARD.encode(format!("slow:{guess}"))));
    let burst = Burst::send(run.ports[0], guesses);
    run.admin.wait_for_stat("postern.paused_requests", |count| count > 100);
    assert_eq!([known, login("/b", "bcrypt", PASSWORD)].map(|request| run.status(&request)), [200; 2]);
    assert!(
        run.admin.stat("postern.requests.(closed|unauthenticated)") < 100,
        "the guesses were still waiting"
    );
    assert!(burst.statuses().keys().all(|status| [401, 503].contains(status)));
}
