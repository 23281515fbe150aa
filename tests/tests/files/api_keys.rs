//! API keys as their Secrets change.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, route, route_policy};
use postern_tests::{Folder, Run, condition, documents, get, postern};
use serde_json::Value as Json;

pub(crate) fn shop() -> Folder {
    let routes =
        [GATEWAY, &route("a/reports"), &route("b/news"), &route_policy("AuthPolicy", "a/reports", NEEDS_KEY)]
            .concat();
    Folder::with(&[("routes.yaml", &routes)])
}

fn auth_status(folder: &Folder) -> Json {
    documents(&postern(&["compile", "-f", folder.path(), "-o", "status"]).text()).remove(0)
}

#[test]
fn a_key_stops_working_when_its_secret_goes_changes_or_loses_its_label() {
    let folder = shop();
    let key = api_key("a/alice", "old-key");
    folder.write("key.yaml", &key);
    let run = Run::on(&folder);
    let request = get("/reports").bearer("old-key");
    for revoked in ["", &key.replace("old-key", "new-key"), &key.replace("shop", "other")] {
        folder.write("key.yaml", &key);
        run.wait_for_status(&request, 200);
        folder.write("key.yaml", revoked);
        run.wait_for_status(&request, 401);
    }
    folder.write("key.yaml", &key);
    run.wait_for_status(&request, 200);
    folder.remove("key.yaml");
    run.wait_for_status(&request, 401);
}

#[test]
fn two_secrets_with_one_key_trouble_only_their_own_team() {
    let folder = shop();
    folder.write("limit.yaml", route_policy("RateLimitPolicy", "b/news", &per_hour(100)));
    let run = Run::on(&folder);
    let keys = [api_key("a/alice", "same-key"), api_key("a/bob", "same-key"), api_key("a/carol", "own-key")];
    run.reload(|| folder.write("keys.yaml", keys.concat()));
    run.reload(|| folder.write("limit.yaml", route_policy("RateLimitPolicy", "b/news", &per_hour(200))));

    let status = auth_status(&folder);
    assert!(
        condition(&status, "Warning")["message"].as_str().unwrap().contains("a/alice, a/bob clash"),
        "{status}"
    );
    assert!(!format!("{status}{}", run.process.log()).contains("same-key"));
    for run in [run, Run::on(&folder)] {
        postern_tests::eventually("the new limit", || {
            (run.send(&get("/news")).number("x-ratelimit-limit") == 200).then_some(())
        });
        assert_eq!(run.status(&get("/news")), 200);
        assert_eq!(run.status(&get("/reports").bearer("same-key")), 401);
        assert_eq!(run.status(&get("/reports").bearer("own-key")), 200);
    }
}

#[test]
fn a_selector_that_matches_no_secret_admits_nobody_and_warns() {
    let folder = shop();
    let run = Run::on(&folder);
    assert_eq!(
        [get("/reports"), get("/reports").bearer("key"), get("/news")].map(|it| run.status(&it)),
        [401, 401, 200]
    );
    let status = auth_status(&folder);
    assert_eq!(condition(&status, "Enforced")["status"], "True");
    assert!(
        condition(&status, "Warning")["message"]
            .as_str()
            .unwrap()
            .contains("no Secret in the namespace a has the labels {app=shop}")
    );

    folder.write("key.yaml", api_key("a/alice", "key"));
    run.wait_for_status(&get("/reports").bearer("key"), 200);
    assert!(condition(&auth_status(&folder), "Warning").is_null());
}

#[test]
fn the_config_holds_no_key_even_when_the_whole_identity_is_read() {
    const KEY: &str = "a-long-and-very-secret-key";
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nstringData: {{api_key: {KEY}, password: hunter2}}\nmetadata:\n  name: alice\n  namespace: a\n  \
         labels: {{app: shop}}\n  annotations:\n    team: red\n    note: the key is {KEY}\n    \
         kubectl.kubernetes.io/last-applied-configuration: '{{\"stringData\":{{\"password\":\"hunter2\"}}}}'\n"
    );
    let config_with = |spec: &str| {
        let folder = Folder::with(&[(
            "all.yaml",
            &[GATEWAY, &route("a/reports"), &route_policy("AuthPolicy", "a/reports", spec)].concat(),
        )]);
        folder.write("key.yaml", &secret);
        postern(&["compile", "-f", folder.path(), "-o", "config"]).text()
    };
    let whole = config_with(
        "rules: {authentication: {k: {apiKey: {selector: {}}}}, response: {success: {headers: {x-who: {plain: {expression: auth.identity}}}}}}",
    );
    assert!(whole.contains("red") && !whole.contains(KEY) && !whole.contains("hunter2"), "{whole}");
    let unread = config_with(NEEDS_KEY);
    assert!(unread.contains("alice"), "a refusal's log names the key: {unread}");
    assert!(!unread.contains("red") && !unread.contains(KEY), "{unread}");
}
