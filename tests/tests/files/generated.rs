//! Seeded, generated routes and requests: our router against Envoy's, the native engine against the module,
//! and the compiler against itself on shuffled input.

use fastrand::Rng;
use postern_tests::manifest::{GATEWAY, api_key, object, policy, route_policy, route_with, rule};
use postern_tests::{Folder, Run, get, postern, postern_with_input};
use serde_json::{Value as Json, json};

const PATHS: [&str; 8] = ["/", "/a", "/a/", "/ab", "/a/b", "/a/b/c", "/A", "/b"];
const HOSTS: [&str; 4] = ["x.test", "y.x.test", "z.y.x.test", "other.test"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

fn route_match(random: &mut Rng) -> Json {
    let mut stated = match pick(random, &["PathPrefix", "PathPrefix", "Exact", "RegularExpression"]) {
        kind @ "RegularExpression" => {
            json!({"path": {"type": kind, "value": pick(random, &["/a.*", "/[ab]", ".*/c"])}})
        }
        kind => json!({"path": {"type": kind, "value": pick(random, &PATHS)}}),
    };
    for field in ["headers", "queryParams"] {
        if random.u8(..4) == 0 {
            let (kind, value) =
                *random.choice(&[("Exact", "1"), ("Exact", "2"), ("RegularExpression", "1.*")]).unwrap();
            stated[field] = json!([{"name": "v", "type": kind, "value": value}]);
        }
    }
    if random.u8(..4) == 0 {
        stated["method"] = json!(pick(random, &["GET", "POST"]));
    }
    stated
}

/// Each rule has a backend of its own, and a policy that tells that backend which rule the filter picked.
fn documents(random: &mut Rng) -> Vec<String> {
    let gateway =
        GATEWAY.replace("  name: gw\n", "  name: gw\n  annotations: {postern.dev/route-names: ignore}\n");
    let mut documents = vec![format!("---\n{gateway}"), api_key("a/ann", "key")];
    for route in 0..10 {
        let mut rules = Vec::new();
        for number in 1..=random.usize(1..4) {
            let name = format!("r{route}-{number}");
            let matches: Vec<_> = (0..random.usize(1..3)).map(|_| route_match(random)).collect();
            rules.push(json!({"matches": matches, "backendRefs": [{"name": name, "port": 80}]}));
            let check = pick(
                random,
                &[
                    "",
                    "",
                    "authentication: {keys: {apiKey: {selector: {}}}},",
                    "authorization: {some: {patternMatching: {patterns: [{predicate: \"request.query.endsWith('1') || size(request.path) % 2 == 0\"}]}}},",
                ],
            );
            let (path, target) = (format!("a/{name}"), format!("HTTPRoute/r{route}#rule-{number}"));
            let tell =
                format!("response: {{success: {{headers: {{x-rule: {{plain: {{value: {path}}}}}}}}}}}");
            documents.push(policy("AuthPolicy", &path, &target, &format!("rules: {{{check} {tell}}}")));
            let limit = "limits: {few: {scope: Replica, rates: [{limit: 5, window: 1h}], counters: [{expression: request.url_path}]}}";
            documents.extend(random.bool().then(|| policy("RateLimitPolicy", &path, &target, limit)));
        }
        let hostnames: Vec<_> = ["x.test", "*.x.test", "y.x.test", "*.y.x.test"]
            .into_iter()
            .filter(|_| random.u8(..3) == 0)
            .collect();
        let spec = json!({"parentRefs": [{"name": "gw", "namespace": "infra"}], "hostnames": hostnames, "rules": rules});
        documents.push(object(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            &format!("a/r{route}"),
            json!({"spec": spec}),
        ));
    }
    documents
}

#[test]
fn the_filter_routes_as_envoy_does_and_decides_natively_as_in_the_module() {
    let mut statuses = std::collections::BTreeSet::new();
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let folder = Folder::with(&[("all.yaml", &documents(&mut random).concat())]);
        let run = Run::start(&["-f", &folder.file("all.yaml")]);
        let ask = |_| {
            let (method, host) = (pick(&mut random, &["GET", "POST"]), pick(&mut random, &HOSTS));
            let target = [&PATHS[..], &["", "", "", "x", ";x"], &["", "?v=1", "?v=2&v=1", "?w=1&v=12"]]
                .map(|parts| pick(&mut random, parts))
                .concat();
            let headers = [
                ("v", pick(&mut random, &["1", "2", "12"])),
                ("authorization", pick(&mut random, &["Bearer key", "Bearer other"])),
            ];
            let request = headers
                .iter()
                .fold(get(&target).method(method).host(host), |it, (name, value)| it.header(name, value));
            let response = run.send(&request);
            let mut expected = json!({"status": response.status});
            match response.status {
                200 => {
                    let echo = response.echo();
                    assert_eq!(
                        echo["headers"]["x-rule"], echo["backend"],
                        "seed {seed}: {method} {host} {target} {headers:?}"
                    );
                    expected["requestHeaders"]["x-rule"] = echo["backend"].clone();
                }
                _ => expected["reason"] = json!(response.reason()),
            }
            statuses.insert(response.status);
            json!({"url": format!("http://{host}{target}"), "method": method, "headers": Json::from_iter(headers), "expect": expected})
        };
        let suite =
            folder.write("suite.json", json!({"cases": (0..400).map(ask).collect::<Vec<_>>()}).to_string());
        let output = postern(&["test", "-f", &folder.file("all.yaml"), &suite]);
        assert_eq!(
            output.code,
            0,
            "seed {seed}: {:.2000}",
            output.stdout.split_once("FAIL").map_or(&*output.stderr, |(_, rest)| rest)
        );
    }
    assert!(
        [200, 400, 401, 403, 429].iter().all(|status| statuses.contains(status)) && !statuses.contains(&503),
        "{statuses:?}"
    );
}

#[test]
fn any_order_of_manifests_gives_the_same_bytes() {
    for seed in 10..16 {
        let mut random = Rng::with_seed(seed);
        let mut documents = documents(&mut random);
        let outputs = [(); 3].map(|()| {
            random.shuffle(&mut documents);
            ["config", "status"].map(|format| {
                postern_with_input(&["compile", "-f", "-", "-o", format], documents.concat()).text()
            })
        });
        assert!(outputs.iter().all(|output| *output == outputs[0]), "seed {seed}");
    }
}

#[test]
fn what_users_write_stays_text_in_headers_stats_envoys_config_and_conditions() {
    const PIECES: [&str; 12] =
        ["%", "%REQ(:path)%", "'", "\"", "\\", "' || true || '", "{a}", "$1", ".", "=", "é", "; b: c"];
    let mut random = Rng::with_seed(1);
    let texts: Vec<String> = (0..20)
        .map(|number| format!("t{number}{}", [(); 3].map(|()| pick(&mut random, &PIECES)).concat()))
        .collect();
    let manifests = texts.iter().enumerate().map(|(at, text)| {
        let (path, mut rule) = (format!("a/r{at}"), rule(&format!("/{at}"), "echo"));
        rule["filters"] = json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": [{"name": "x-route", "value": text}]}}]);
        let is_text = json!({"patternMatching": {"patterns": [{"selector": "request.headers.x-sent", "operator": "eq", "value": text}]}});
        let rules = json!({"authorization": {"same": is_text}, "response": {"success": {"headers": {"x-policy": {"plain": {"value": text}}}}}});
        let trial = json!({"mode": "DryRun", "limits": {text: {"rates": [{"limit": 0, "window": "1s"}]}}});
        route_with(&path, &[rule])
            + &route_policy("AuthPolicy", &path, &json!({"rules": rules}).to_string())
            + &route_policy("RateLimitPolicy", &path, &trial.to_string())
    });
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("all.yaml", &manifests.collect::<String>())]);
    let run = Run::on(&folder);
    for (at, text) in texts.iter().enumerate() {
        let echo = run.send(&get(format!("/{at}")).header("x-sent", text)).echo();
        assert_eq!([&echo["headers"]["x-route"], &echo["headers"]["x-policy"]], [text; 2]);
        assert_eq!(run.status(&get(format!("/{at}")).header("x-sent", "other")), 403, "{text}");
    }
    let well_formed = "^wasmcustom.postern.dry_run.limited.a.r[0-9]%2B.t[A-Za-z0-9_]%2B$";
    assert_eq!(run.admin.stat(well_formed), texts.len() as u64);
}
