//! `postern keys`, on files.

use postern_tests::manifest::key_entry;
use postern_tests::{Folder, Output, postern};
use serde_json::{Value as Json, json};

fn keys(path: &str, arguments: &str) -> Output {
    postern(&[&["keys"], &arguments.split(' ').collect::<Vec<_>>()[..], &["-f", path]].concat())
}

fn list(path: &str) -> Vec<Json> {
    serde_json::from_value(keys(path, "list -o json").json()).unwrap()
}

#[test]
fn an_edit_changes_only_the_lines_of_its_keys() {
    let [ann, bob] = ["ann", "bob"].map(|name| key_entry(name, name)["sha256"].as_str().unwrap().to_owned());
    let before = format!(
        "# Ours.\nkind: Namespace\napiVersion: v1\nmetadata: {{name: a}}\n---\napiVersion: postern.dev/v1alpha1\nkind: ApiKeySet\n\
         spec:\n  keys: # By age.\n  # The first customer.\n  - name: ann\n    sha256: {ann}\n    labels: {{plan: pro}}\n\n  \
         - {{name: bob, sha256: {bob}}} # Pays late.\nmetadata: {{name: keys, namespace: a}}\n"
    );
    for line_end in ["\n", "\r\n"] {
        let (before, folder) = (before.replace('\n', line_end), Folder::with(&[]));
        let path = folder.write("keys.yaml", &before);
        let text = || std::fs::read_to_string(&path).unwrap();
        let key = keys(&path, "issue carol --label plan=free --expires 2999-01-01").text().trim().to_owned();
        assert!(key.starts_with("pst_") && key.len() == 60 && !text().contains(&key));
        assert_eq!(list(&path)[2]["sha256"], key_entry("carol", &key)["sha256"]);
        assert!(keys(&path, "issue carol").stderr.contains("there is already a key named carol"));
        keys(&path, "revoke carol").text();
        assert_eq!(text(), before);

        let rotated = keys(&path, "rotate ann --grace 7d -o json").json();
        assert_eq!(
            json!([rotated["labels"], rotated["replaces"][0]["sha256"]]),
            json!([{"plan": "pro"}, ann])
        );
        let expiries: Vec<bool> = list(&path).iter().map(|key| key["expires"].is_string()).collect();
        assert_eq!(expiries, [true, false, false]);
        for arguments in ["revoke ann", "revoke bob", "issue dave"] {
            keys(&path, arguments).text();
        }
        assert_eq!(list(&path).len(), 1);
        assert!(text().starts_with("# Ours.") && text().contains("# By age."), "{}", text());
        assert_eq!(keys(&path, "revoke ann").code, 1);
    }
}

#[test]
fn commands_that_run_at_once_lose_no_key() {
    let folder = Folder::with(&[]);
    let issued: Vec<Json> = std::thread::scope(|scope| {
        let issue =
            |number| keys(folder.path(), &format!("issue c{number} --set-label app=shop -o json")).json();
        let threads: Vec<_> = (0..16).map(|number| scope.spawn(move || issue(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let stored = list(folder.path());
    assert!(
        stored.len() == 16 && issued.iter().all(|key| stored.iter().any(|it| it["sha256"] == key["sha256"]))
    );
}

#[test]
fn csv_is_imported_as_spreadsheets_save_it_and_a_fault_imports_nothing() {
    let digest = key_entry("", "of-bob")["sha256"].as_str().unwrap().to_uppercase();
    let plain = format!(
        "Name,API Key,sha256,Expires,label.plan\n\"Ann, Inc\",of-änn,,2030-01-31,pro\n,,,,\nbob,,{digest}\n"
    );
    let semicolons = plain.replace(',', ";").replace("Ann;", "Ann,");
    let utf16 = format!("\u{feff}{}", semicolons.replace(';', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let import = |bytes: Vec<u8>| {
        let folder = Folder::with(&[]);
        let (csv, path) = (folder.write("in.csv", bytes), folder.file("keys.yaml"));
        let output = keys(&path, &format!("import {csv} --set-label app=shop"));
        let again = (output.code == 0).then(|| keys(&path, &format!("import {csv}")).text());
        assert!(again.is_none_or(|text| text.starts_with("imported 0 keys")));
        (output, std::path::Path::new(&path).exists().then(|| list(&path)))
    };
    let saved = [
        plain.clone(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("sep=;\r\n{semicolons}"),
        plain.replace("2030-01-31", "2030/01/31 00:00"),
        format!(
            "Our customers\n\n{}",
            plain.replace("label.plan", "label.plan,Notes").replace(",pro", ",pro,pays late")
        ),
    ];
    for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
        let (output, stored) = import(bytes);
        let summary = |key: &Json| json!([key["name"], key["sha256"], key["expires"], key["labels"]]);
        let expected = json!([
            ["Ann, Inc", key_entry("", "of-änn")["sha256"], "2030-01-31T00:00:00Z", {"plan": "pro"}],
            ["bob", digest.to_lowercase(), null, {}],
        ]);
        assert_eq!(
            stored.unwrap_or_default().iter().map(summary).collect::<Json>(),
            expected,
            "{}",
            output.stderr
        );
    }
    for (faulty, expected) in [
        (plain.replace("2030-01-31", "1/2/2030"), "line 2: the expiry cannot be read"),
        (plain.replace("of-änn", "1.23457E+15"), "format its column as text"),
        (plain.replace("Expires", "Valid to"), "may say which keys still work"),
        (plain.replace("of-änn", "of-bob"), "line 4: line 2 has the same key"),
    ] {
        let (output, stored) = import(faulty.into_bytes());
        assert!(output.stderr.contains(expected) && stored.is_none(), "{}", output.stderr);
    }
}

#[test]
fn a_full_set_goes_on_in_another_object_with_its_labels() {
    let rows: String = (0..8000).map(|number| format!("customer-{number},key-{number}\n")).collect();
    let folder = Folder::with(&[("in.csv", &format!("name,key\n{rows}")), ("all/shop.yaml", "")]);
    let (csv, path) = (folder.file("in.csv"), folder.file("all"));
    keys(&path, &format!("import {csv} -n a --set-label app=shop")).text();
    keys(&path, "issue last").text();
    let second =
        postern_tests::documents(&std::fs::read_to_string(folder.file("all/api-keys-2.yaml")).unwrap())
            .remove(0);
    assert_eq!(second["metadata"]["labels"], json!({"app": "shop"}));
    assert_eq!(second["spec"]["keys"].as_array().unwrap().last().unwrap()["name"], "last");
    assert_eq!(keys(&path, "issue customer-0").code, 1);
}
