//! ApiKeySets and expiries, in the config and from the hub.

use postern_tests::manifest::{
    GATEWAY, NAMES_KEY, api_key, customers, key_entry, key_set, object, route, route_policy,
};
use postern_tests::{Folder, Run, eventually, get, postern};
use serde_json::{Value as Json, json};

pub(crate) fn shop(auth: &str) -> String {
    [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", auth)].concat()
}

/// The key's `namespace/name`, or else the reason for the refusal.
fn verdict(manifests: &str, key: &str) -> String {
    let folder = Folder::with(&[("all.yaml", manifests)]);
    let header = format!("authorization: Bearer {key}");
    let json = postern(&["explain", "-f", folder.path(), "-o", "json", "-H", &header, "x/orders"]).json();
    if json["status"] == 200 { json["requestHeaders"].to_string() } else { json["reason"].to_string() }
}

fn expiring(name: &str, expires: &str) -> Json {
    let mut entry = key_entry(name, name);
    entry["expires"] = expires.into();
    entry
}

#[test]
fn a_key_expires_at_its_time_and_a_date_alone_is_the_start_of_that_day() {
    let keys = [
        expiring("date", "2030-01-02"),
        expiring("offset", "2030-01-02T03:00:00+02:00"),
        expiring("never", "9999-12-31T23:59:59Z"),
    ];
    let metadata = json!({"labels": {"app": "shop"}, "annotations": {"postern.dev/expires": "2030-01-03", "expires.postern.dev/previous": "2030-01-02"}});
    let secret =
        json!({"metadata": metadata, "stringData": {"api_key": "new", "previous": "old", "note": "other"}});
    let auth = NAMES_KEY.replace("allNamespaces", "entries: [api_key, previous], allNamespaces");
    let case = |after: &str, key: &str, status: u16| json!({"after": after, "url": "x/orders", "headers": {"authorization": format!("Bearer {key}")}, "expect": {"status": status}});
    let cases = [
        ("1s", "date", 200),
        ("1s", "old", 200),
        ("1s", "other", 401),
        ("56s", "date", 200),
        ("1s", "date", 401),
        ("1s", "old", 401),
        ("1s", "offset", 200),
        ("1h", "offset", 401),
        ("1s", "new", 200),
        ("24h", "new", 401),
        ("1s", "never", 200),
    ];
    let suite = json!({"start": "2030-01-01T23:59:00Z", "cases": cases.map(|(after, key, status)| case(after, key, status))});
    let manifests = shop(&auth) + &key_set("a/keys", &keys) + &object("v1", "Secret", "a/ann", secret);
    let folder = Folder::with(&[("all/all.yaml", &manifests), ("suite.yaml", &suite.to_string())]);
    assert!(
        postern(&["test", "-f", &folder.file("all"), &folder.file("suite.yaml")])
            .text()
            .contains("11 passed")
    );
}

#[test]
fn a_faulty_key_is_refused_and_named_and_the_others_of_its_set_work() {
    let pasted = json!({"name": "pasted", "sha256": "pst_the-key-itself"});
    let keys =
        [expiring("vague", "1/2/2030"), pasted, key_entry("good", "good"), expiring("past", "2020-01-01")];
    let manifests = shop(NAMES_KEY) + &key_set("a/keys", &keys);
    let output = postern_tests::postern_with_input(&["check", "-f", "-"], &manifests);
    assert!(output.code == 1 && output.stderr.contains("spec.keys[0].expires"), "{}", output.stderr);
    assert!(output.stderr.contains("spec.keys[1].sha256") && !output.stderr.contains("the-key-itself"));
    for (key, expected) in [("vague", "invalid"), ("good", "a/good"), ("past", "has expired")] {
        assert!(verdict(&manifests, key).contains(expected), "{key}");
    }
}

#[test]
fn a_digest_that_another_namespace_copies_stays_its_older_holders() {
    let made = |manifest: String, year: u16| {
        manifest.replace(
            r#""metadata":{"#,
            &format!(r#""metadata":{{"creationTimestamp":"{year}-01-01T00:00:00Z","#),
        )
    };
    let set = |path: &str| key_set(path, &[key_entry("acme", "key")]);
    for (holders, expected) in [
        (made(set("z/keys"), 2020) + &made(set("b/keys"), 2021), "z/acme"),
        (made(api_key("z/ann", "key"), 2020) + &made(set("b/keys"), 2021), "z/ann"),
        (made(set("z/keys"), 2020) + &made(api_key("b/ann", "key"), 2021), "z/acme"),
        (made(api_key("z/ann", "key"), 2020) + &made(api_key("b/ann", "key"), 2021), "z/ann"),
        // This is a key on its way from a Secret to a set.
        (api_key("a/ann", "key") + &set("a/keys"), "a/ann"),
        (set("z/keys") + &set("b/keys"), "invalid"),
    ] {
        let found = verdict(&(shop(NAMES_KEY) + &holders), "key");
        assert!(found.contains(expected), "{found}: {holders}");
    }
}

#[test]
fn the_hub_serves_a_large_set_through_changes_and_reloads_and_a_wrong_key_costs_it_nothing() {
    let mut keys = customers(0..3000);
    keys[7]["labels"] = json!({"plan": "pro"});
    keys.push(expiring("past", "2020-01-01"));
    let folder = Folder::with(&[("shop.yaml", &shop(NAMES_KEY)), ("keys.yaml", &key_set("a/keys", &keys))]);
    folder.write("secret.yaml", api_key("a/ann", "of-ann"));
    let run = Run::start(&["-f", folder.path(), "--workers", "2"]);
    let with = |key: &str| get("/orders").bearer(key);
    assert_eq!(run.send(&with("key-2999")).echo()["headers"]["x-user"], "a/customer-2999");
    assert_eq!(run.send(&with("of-ann")).echo()["headers"]["x-user"], "a/ann");
    assert!(run.send(&with("past")).reason().contains("has expired"));
    let dump = run.admin.try_get("/config_dump").unwrap();
    assert!(dump.contains("table") && !dump.contains("digests"));

    let calls = || run.admin.stat("hub.calls.answered");
    let before = calls();
    assert!((0..300).all(|number| run.status(&with(&format!("wrong-{number}"))) == 401));
    assert!(calls() - before < 100, "only the workers' own polls and reports go to the hub");

    // Both workers know the key by now, and would let it pass without looking at the table.
    let has_status = |key: &str, status: u16| (0..20).all(|_| run.status(&with(key)) == status).then_some(());
    has_status("key-5", 200).unwrap();
    let reloads = || run.admin.stat("listener_manager.listener_modified") + run.admin.stat("config_reload$");
    let before = reloads();
    keys[5] = key_entry("newcomer", "new");
    run.reload(|| folder.write("keys.yaml", key_set("a/keys", &keys)));
    eventually("the revocation", || has_status("key-5", 401));
    eventually("the new key", || has_status("new", 200));
    assert_eq!(reloads(), before);

    // A policy that reads another field needs another table, and no request is refused while that loads.
    let by_plan =
        NAMES_KEY.replace("{auth.identity.metadata.namespace}", "{auth.identity.metadata.labels.plan}");
    folder.write("shop.yaml", shop(&by_plan));
    eventually("the new policy", || {
        (run.send(&with("key-7")).echo()["headers"]["x-user"] == "pro/customer-7").then_some(())
    });
    has_status("key-5", 401).unwrap();
}

#[test]
fn a_policy_gets_no_digest_of_an_entry_that_another_namespace_has_not_offered_as_a_key() {
    let auth = NAMES_KEY.replace("allNamespaces", "entries: [password], allNamespaces");
    for (labels, expected) in
        [(json!({"app": "shop"}), "invalid"), (json!({"app": "shop", "postern.dev/api-keys": ""}), "b/db")]
    {
        let secret = json!({"metadata": {"labels": labels}, "stringData": {"password": "hunter2"}});
        assert!(
            verdict(&(shop(&auth) + &object("v1", "Secret", "b/db", secret)), "hunter2").contains(expected)
        );
    }
}
