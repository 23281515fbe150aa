//! Each folder of `golden/` has `input.yaml`, and `requests.yaml` with what must happen to each request,
//! both in `explain` and in real Envoy. `config.json`, `status.yaml` and `problems.txt` are what it
//! compiles to; `UPDATE_GOLDEN=1` rewrites those three, and never the requests.
//!
//! `gateway.yaml` is added to an input that has no Gateway. `$JWKS` in an input stands for the test keys,
//! and `$name` at the end of a header for a token, both from `fixtures/tokens.json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use postern_tests::manifest::GATEWAY;
use postern_tests::{Folder, Run, entries, fixture_jwks, fixture_token, get, postern, repository};
use serde::Deserialize;
use serde_json::json;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// `METHOD /path`.
    send: String,
    #[serde(default = "default_host")]
    host: String,
    #[serde(default = "default_port")]
    port: u16,
    #[serde(default)]
    with: BTreeMap<String, String>,
    /// As a load balancer would forward it.
    from: Option<String>,
    /// The status of each try.
    get: Vec<u16>,
    /// Part of the reason.
    because: Option<String>,
    /// The Service that answers.
    backend: Option<String>,
    /// Headers that the backend gets, and that the client gets; null for absent.
    #[serde(default)]
    forwards: BTreeMap<String, Option<String>>,
    #[serde(default)]
    replies: BTreeMap<String, Option<String>>,
    body: Option<String>,
}

fn default_host() -> String {
    "shop.example.com".to_owned()
}

fn default_port() -> u16 {
    80
}

impl Case {
    fn headers(&self) -> impl Iterator<Item = (&str, String)> {
        let expand = |value: &String| {
            value
                .split_once('$')
                .map_or_else(|| value.clone(), |(before, name)| [before, fixture_token(name)].concat())
        };
        self.with.iter().map(move |(name, value)| (name.as_str(), expand(value)))
    }

    fn check_in_envoy(&self, run: &Run) {
        let (method, target) = self.send.split_once(' ').unwrap();
        let forwarded = self.from.iter().map(|address| ("x-forwarded-for", address.clone()));
        let request = self
            .headers()
            .chain(forwarded)
            .fold(get(target).method(method).host(&self.host), |it, (name, value)| it.header(name, value));
        let responses: Vec<_> = self.get.iter().map(|_| request.send(run.port_of(self.port))).collect();
        let last = responses.last().unwrap();
        assert_eq!(
            responses.iter().map(|response| response.status).collect::<Vec<_>>(),
            self.get,
            "{self:?}: {last:?}"
        );
        assert!(last.reason().contains(self.because.as_deref().unwrap_or_default()), "{self:?}: {last:?}");
        assert!(self.body.as_ref().is_none_or(|body| *body == last.body), "{self:?}: {last:?}");
        assert!(
            self.backend.as_ref().is_none_or(|backend| last.echo()["backend"] == **backend),
            "{self:?}: {last:?}"
        );
        for (name, value) in &self.forwards {
            assert_eq!(last.echo()["headers"][name], json!(value), "{self:?}: {name}");
        }
        for (name, value) in &self.replies {
            assert_eq!(last.header(name), *value, "{self:?}: {name}");
        }
    }

    /// `explain` starts with empty counters, so it cannot give a 429 that earlier requests led to.
    fn check_in_explain(&self, input: &str) {
        let (method, target) = self.send.split_once(' ').unwrap();
        let mut arguments = vec!["explain", "-f", input, "-o", "json", "-X", method];
        let headers: Vec<_> = self
            .headers()
            .chain([("host", self.host.clone())])
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        arguments.extend(headers.iter().flat_map(|header| ["-H", header]));
        arguments.extend(
            self.from
                .iter()
                .filter(|from| from.parse::<std::net::IpAddr>().is_ok())
                .flat_map(|from| ["--from", from]),
        );
        let url = format!("http://gateway.test:{}{target}", self.port);
        arguments.push(&url);
        if self.get[0] != 429 {
            assert_eq!(postern(&arguments).json()["status"], self.get[0], "explain: {self:?}");
        }
    }
}

fn compare(golden: &Path, actual: &str) {
    if std::env::var_os("UPDATE_GOLDEN").is_none() {
        assert_eq!(
            fs::read_to_string(golden).unwrap_or_default(),
            actual,
            "{} differs; UPDATE_GOLDEN=1 rewrites it",
            golden.display()
        );
    } else if actual.is_empty() {
        fs::remove_file(golden).ok();
    } else {
        fs::write(golden, actual).unwrap();
    }
}

/// One line for each entry of each table, with the long lists of public keys cut to their ids.
fn readable(config: &str) -> String {
    let mut config: serde_json::Value = serde_json::from_str(config).unwrap();
    for set in config.get_mut("signingKeys").and_then(|sets| sets.as_array_mut()).into_iter().flatten() {
        set["keys"] = set["keys"].as_array().unwrap().iter().map(|key| key["kid"].clone()).collect();
    }
    let fields = config.as_object().unwrap().iter().map(|(name, value)| match value.as_array() {
        Some(entries) => format!(
            "  \"{name}\": [\n{}\n  ]",
            entries.iter().map(|it| format!("    {it}")).collect::<Vec<_>>().join(",\n")
        ),
        None => format!("  \"{name}\": {value}"),
    });
    format!("{{\n{}\n}}\n", fields.collect::<Vec<_>>().join(",\n"))
}

/// Each object's conditions, one to a line.
fn conditions(statuses: &str) -> String {
    let text = |json: &serde_json::Value| json.as_str().unwrap_or_default().to_owned();
    let objects = postern_tests::documents(statuses).into_iter().map(|object| {
        let conditions = object["status"]["conditions"].as_array().unwrap().iter();
        let lines = conditions.map(|it| {
            format!(
                "  {}: [{}, {}, {}]\n",
                text(&it["type"]),
                it["status"],
                text(&it["reason"]),
                it["message"]
            )
        });
        let metadata = &object["metadata"];
        format!(
            "{} {}/{}:\n{}",
            text(&object["kind"]),
            text(&metadata["namespace"]),
            text(&metadata["name"]),
            lines.collect::<String>()
        )
    });
    objects.collect()
}

fn check(case: &Path) {
    let input =
        fs::read_to_string(case.join("input.yaml")).unwrap().replace("$JWKS", &fixture_jwks().to_string());
    let folder = Folder::with(&[
        ("input.yaml", &input),
        ("gateway.yaml", if input.contains("\nkind: Gateway\n") { "" } else { GATEWAY }),
    ]);
    let compiled = postern(&["compile", "-f", folder.path(), "-o", "config"]);
    compare(&case.join("problems.txt"), &compiled.stderr.replace(&folder.file(""), ""));
    compare(&case.join("config.json"), &readable(&compiled.stdout));
    compare(
        &case.join("status.yaml"),
        &conditions(&postern(&["compile", "-f", folder.path(), "-o", "status"]).stdout),
    );

    let requests: Vec<Case> =
        serde_saphyr::from_str(&fs::read_to_string(case.join("requests.yaml")).unwrap()).unwrap();
    assert!(!requests.is_empty());
    let run = Run::start(&["-f", folder.path(), "--trusted-hops", "1"]);
    for request in &requests {
        request.check_in_envoy(&run);
    }
    for request in &requests {
        request.check_in_explain(folder.path());
    }
}

#[test]
fn every_folder_compiles_and_decides_as_recorded() {
    let mut cases = entries(&repository("tests/golden"));
    cases.retain(|path| path.is_dir());
    assert!(!cases.is_empty());
    cases.retain(|case| {
        std::panic::catch_unwind(|| check(case))
            .inspect_err(|_| eprintln!("in {}\n", case.display()))
            .is_err()
    });
    assert!(cases.is_empty(), "failed: {cases:#?}");
}
