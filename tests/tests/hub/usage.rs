//! `postern usage`, the metrics of a TelemetryPolicy, and what `postern limits` says of refusals.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::{Json as JsonBody, Router};
use postern_tests::manifest::{
    GATEWAY, NAMES_KEY, NEEDS_KEY, annotated_gateway, api_key, customers, key_entry, key_set, per_hour,
    route, route_policy, written,
};
use postern_tests::{Admin, Folder, Hub, Run, Server, Valkey, eventually, get, http_client, post};
use serde_json::{Value as Json, json};

const REQUESTS: usize = 100_000;
const SUBJECTS: usize = 1_000;
const EVENTUAL: &str = "consistency: Eventual, counters: [{expression: auth.identity.metadata.name}]";

fn rows(report: &Json) -> &[Json] {
    report["rows"].as_array().unwrap()
}

/// The usage of this month and the last, so that a run across midnight at a month's end misses nothing.
fn by_subject(hub: &Hub) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for day in ["yesterday", "today"] {
        for row in rows(&hub.ask("usage", &["--day", day, "-o", "json"]).json())
            .iter()
            .filter(|row| row["requests"] != 0)
        {
            *counts.entry(format!("a/{}", row["subject"].as_str().unwrap())).or_default() +=
                row["requests"].as_u64().unwrap();
        }
    }
    counts
}

#[test]
fn usage_equals_what_the_backend_counted_across_three_replicas_a_reload_and_a_hubs_restart() {
    let counted = Arc::<Mutex<BTreeMap<String, u64>>>::default();
    let counts = counted.clone();
    let backend = Server::start(Router::new().fallback(async move |headers: HeaderMap| {
        *counts.lock().unwrap().entry(headers["x-user"].to_str().unwrap().to_owned()).or_default() += 1;
    }));
    // A limit makes proxies lease more than they spend, and refuse some requests.
    let limit = |count| {
        route_policy(
            "RateLimitPolicy",
            "a/orders",
            &format!("limits: {{each: {{rates: [{{limit: {count}, window: 1h}}], {EVENTUAL}}}}}"),
        )
    };
    let manifests = [
        annotated_gateway("usage", "on"),
        route("a/orders"),
        route_policy("AuthPolicy", "a/orders", NAMES_KEY),
        key_set("a/keys", &customers(0..SUBJECTS)),
    ];
    let (folder, store) =
        (Folder::with(&[("all.yaml", &manifests.concat()), ("limit.yaml", &limit(200))]), Valkey::start());
    let mut hub = Hub::start(Some(&store));
    let run = Run::start(&[
        "-f",
        folder.path(),
        "--replicas",
        "3",
        "--hub",
        &hub.url,
        "--secret-file",
        &hub.secret_file(),
        "--upstream",
        &backend.url,
    ]);

    let (sent, refused) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
    let wait_for_share = |percent| {
        eventually("the requests", || {
            (sent.load(Ordering::Relaxed) >= REQUESTS / 100 * percent).then_some(())
        })
    };
    std::thread::scope(|scope| {
        for port in run.ports.iter().cycle().take(12) {
            scope.spawn(move || {
                let stream = TcpStream::connect(("127.0.0.1", *port)).unwrap();
                while let number @ ..REQUESTS = sent.fetch_add(1, Ordering::Relaxed) {
                    // One subject is far past its limit.
                    let key = format!("key-{}", if number % 21 == 0 { 0 } else { number % SUBJECTS });
                    let response = get("/orders").bearer(&key).send_on(stream.try_clone().unwrap()).unwrap();
                    refused.fetch_add((response.status != 200).into(), Ordering::Relaxed);
                }
            });
        }
        wait_for_share(20);
        run.reload(|| folder.write("limit.yaml", limit(201)));
        wait_for_share(50);
        hub.restart(Some(&store));
    });

    let (counted, refused) = (counted.lock().unwrap().clone(), refused.load(Ordering::Relaxed) as u64);
    assert_eq!((counted.len(), counted.values().sum::<u64>() + refused), (SUBJECTS, REQUESTS as u64));
    assert!(refused > 1000);
    let refusals = || {
        ["yesterday", "today"].map(|day| {
            hub.ask("usage", &["--day", day, "--by", "route", "-o", "json"]).json()["total"]["refusals"]
                .as_u64()
                .unwrap()
        })
    };
    eventually("the last reports", || {
        (by_subject(&hub).values().sum::<u64>() + refusals().iter().sum::<u64>() >= REQUESTS as u64)
            .then_some(())
    });
    assert_eq!((by_subject(&hub), refusals().iter().sum()), (counted, refused));
}

#[test]
fn a_report_that_is_sent_again_counts_once_and_a_flood_of_models_stays_its_subjects() {
    let store = Valkey::start();
    for hub in [Hub::start(None), Hub::start(Some(&store))] {
        let day = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
        let row = |subject: &str, model: String| json!([{"day": day, "route": "a/chat", "subject": subject, "model": model, "outcome": "allowed"}, [1, 10, 20]]);
        let send = |gateway: &str, sequence: u64, rows: Vec<Json>| {
            let request = http_client()
                .build()
                .unwrap()
                .post(format!("{}/v1/usage/report", hub.url))
                .bearer_auth(hub.token("infra/gw"));
            request
                .json(&json!({"gateway": gateway, "worker": "one", "sequence": sequence, "rows": rows}))
                .send()
                .unwrap()
                .status()
                .as_u16()
        };
        let flood = || (0..100).map(|number| row("noisy", format!("model-{number}"))).collect();

        assert_eq!([1, 1].map(|sequence| send("infra/gw", sequence, flood())), [200; 2]);
        assert_eq!(
            send(
                "infra/gw",
                2,
                ["=1+1", "007", "a,\"b\"", "quiet"].map(|subject| row(subject, "small".to_owned())).into()
            ),
            200
        );
        assert_eq!(send("infra/other", 3, flood()), 403);

        let noisy = hub.ask("usage", &["--subject", "noisy", "--by", "model", "-o", "json"]).json();
        assert_eq!(
            (rows(&noisy).len(), &rows(&noisy)[0]),
            (65, &json!({"model": "(others)", "requests": 36, "refusals": 0, "tokens": 360, "cost": 720}))
        );
        let csv = "\"subject\",\"requests\",\"refusals\",\"tokens\",\"cost\"\n\"noisy\",100,0,1000,2000\n\"'007\",1,0,10,20\n\"'=1+1\",1,0,10,20\n\"a,\"\"b\"\"\",1,0,10,20\n\"quiet\",1,0,10,20\n";
        assert_eq!(hub.ask("usage", &["-o", "csv"]).text(), csv);
        assert_eq!(
            hub.ask("usage", &["--by", "route"]).text().lines().last(),
            Some("total        104         0    1040  2080")
        );
        assert!(rows(&hub.ask("usage", &["--month", "2001-01", "-o", "json"]).json()).is_empty());
    }
    for key in store.command(&["keys", "*usage*"]).lines() {
        assert!(store.command(&["ttl", key]).trim().parse::<i64>().unwrap() > 0, "{key} never expires");
    }
}

#[test]
fn usage_is_off_until_the_annotation_and_then_has_plans_models_tokens_and_cost() {
    let backend = Server::start(Router::new().fallback(JsonBody(json!({"model": "small-v2", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}))));
    let mut key = key_entry("acme", "key");
    key["labels"] = json!({"plan": "pro"});
    let tokens =
        "limits: {money: {rates: [{limit: 1000, window: 1h}], cost: usage.input + 4 * usage.output}}";
    let manifests = [
        route("a/chat"),
        route_policy("AuthPolicy", "a/chat", NEEDS_KEY),
        route_policy("TokenRateLimitPolicy", "a/chat", tokens),
        key_set("a/keys", &[key]),
    ];
    let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("all.yaml", &manifests.concat())]);
    let run = Run::start(&["-f", folder.path(), "--upstream", &backend.url]);
    let chat = post("/chat", "{}").bearer("key");
    assert_eq!(run.status(&chat), 200);
    let off = run.ask("usage", &[]);
    assert!(
        off.code == 1
            && off.stderr.contains("usage is off")
            && off.stderr.contains("postern.dev/usage: \"on\""),
        "{off:?}"
    );

    run.reload(|| folder.write("gateway.yaml", annotated_gateway("usage", "on")));
    assert_eq!([&chat, &chat, &post("/chat", "{}")].map(|request| run.status(request)), [200, 200, 401]);

    let expected = json!([
        {"subject": "acme", "route": "a/chat", "plan": "pro", "model": "small-v2", "requests": 2, "refusals": 0, "tokens": 30, "cost": 60},
        {"subject": null, "route": "a/chat", "plan": null, "model": null, "requests": 0, "refusals": 1, "tokens": 0, "cost": 0},
    ]);
    eventually("the usage", || {
        (run.ask("usage", &["--by", "subject,route,plan,model", "-o", "json"]).json()["rows"] == expected)
            .then_some(())
    });
}

#[test]
fn a_telemetry_policys_labels_are_on_the_metrics_with_a_bound_on_their_values() {
    let labels = "spec: {targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: gw},
        metrics: {default: {labels: {app: auth.identity.metadata.labels.app, team: \"request.headers['x-team']\"}}}}";
    let manifests = [
        GATEWAY,
        &route("a/orders"),
        &api_key("a/alice", "key"),
        &route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
        &written("extensions.kuadrant.io/v1alpha1", "TelemetryPolicy", "infra/labels", labels),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    let run = Run::on(&folder);
    let hub = Admin(
        run.printed("counters: postern limits --hub http://127.0.0.1:")
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap(),
    );
    let wait_for = |labels: &str, count: usize| {
        let line = format!(
            "postern_usage_requests_total{{app=\"shop\",gateway=\"infra/gw\",outcome=\"allowed\",route=\"a/orders\"{labels}}} {count}\n"
        );
        eventually(&line, || hub.try_get("/metrics").filter(|text| text.contains(&line)))
    };

    run.send(&get("/orders").bearer("key"));
    run.send(&get("/orders").bearer("key").header("x-team", "red\"} 1"));
    wait_for("", 1);
    wait_for(r#",team="red\"} 1""#, 1);
    for number in 0..249 {
        run.send(&get("/orders").bearer("key").header("x-team", number.to_string()));
    }

    let text = wait_for(",team=\"(others)\"", 50);
    assert_eq!(text.matches("team=").count(), 201);
    assert!(!text.contains("subject="));
}

#[test]
fn limits_finds_a_subject_shows_its_refusals_and_hides_only_what_may_be_a_credential() {
    let limit = per_hour(2).replace("rates:", "counters: [{expression: auth.identity.metadata.name}, {expression: request.headers.authorization}], rates:");
    let manifests = [
        GATEWAY,
        &route("a/orders"),
        &api_key("a/alice", "alices-key"),
        &api_key("a/bob", "bobs-key"),
        &route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
        &route_policy("RateLimitPolicy", "a/orders", &limit),
    ];
    let (folder, store) = (Folder::with(&[("all.yaml", &manifests.concat())]), Valkey::start());
    for flags in [&[][..], &["--store", &store.url]] {
        let run = Run::start(&[&["-f", folder.path()], flags].concat());
        let keys = ["bobs-key", "alices-key", "alices-key", "alices-key", "alices-key", "alices-key"];
        assert_eq!(keys.map(|key| run.status(&get("/orders").bearer(key))), [200, 200, 200, 429, 429, 429]);

        let found = eventually("the refusals", || {
            Some(run.ask("limits", &["--search", "ALICE", "-o", "json"]).json())
                .filter(|found| found[0]["refused"] == 3)
        });

        assert_eq!(
            (found.as_array().unwrap().len(), &found[0]["label"]),
            (1, &json!("a/orders all on a/orders [alice] [hidden]"))
        );
    }
}
