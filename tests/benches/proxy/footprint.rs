//! Size, memory, and the time to compile and to load a config.

use std::time::Instant;

use postern_tests::{Folder, PlainEnvoy, postern, resident_bytes};
use serde_json::{Value as Json, json};

use crate::cases::{LARGE, fleet};
use crate::gateway::{Gateway, typed};
use crate::load::{Case, Spread};
use crate::report::Report;

const RELOADS: usize = 200;
const MEBIBYTE: f64 = (1 << 20) as f64;

pub(crate) fn measure(report: &mut Report) {
    let folder = Folder::with(&[]);
    postern(&["module", "-o", &folder.file("module")]).text();
    report.figure(
        "The module",
        format!("{} bytes", std::fs::metadata(folder.file("module")).unwrap().len()),
        "under 4 MB",
    );
    reloads(report);
    let [small, large] = [1_000, 10_000].map(|routes| {
        let file = folder.write("all.yaml", fleet(routes, routes, 0).0);
        let once = |_| {
            let started = Instant::now();
            postern(&["compile", "-o", "config", "-f", &file]).text();
            started.elapsed().as_secs_f64()
        };
        Spread::of((0..5).map(once)).at(50)
    });
    report.figure(
        "Compiling 1,000 and 10,000 routes",
        format!("{small:.2} s and {large:.2} s: {:.1} times", large / small),
        "linear",
    );
}

fn envoy(case: &Case) -> &PlainEnvoy {
    case.servers[0].downcast_ref().unwrap()
}

fn resident(case: &Case) -> f64 {
    resident_bytes(envoy(case).process.id()) as f64 / MEBIBYTE
}

/// The largest config, replaced through ECDS with a round of requests after every tenth.
fn reloads(report: &mut Report) {
    let ((manifests, clients), folder) = (fleet(2_000, 5_000, 100_000), Folder::with(&[]));
    let mut gateway = Gateway::of(&manifests, None);
    let mut extension = typed("envoy.config.core.v3.TypedExtensionConfig", gateway.filters()[0].take());
    let code = &mut extension["typed_config"]["config"]["vm_config"]["code"];
    *code = json!({"local": {"filename": folder.file("module")}});
    postern(&["module", "-o", &folder.file("module")]).text();
    let source = json!({"config_source": {"path_config_source": {"path": folder.file("filter.json")}}, "type_urls": [extension["typed_config"]["@type"]]});
    gateway.filters()[0] = json!({"name": extension["name"], "config_discovery": source});
    let mut publish = |number: usize| {
        let text = &mut extension["typed_config"]["config"]["configuration"]["value"];
        let mut config: Json = serde_json::from_str(text.as_str().unwrap()).unwrap();
        config["limits"][0]["limits"][0]["rates"][0]["limit"] = json!(1_000_000 + number);
        *text = json!(config.to_string());
        folder.write("filter.json", json!({"resources": [extension]}).to_string());
    };
    publish(0);
    let case = gateway.start(LARGE, &clients);
    let (admin, first_round) = (&envoy(&case).admin, case.warm_up());
    let (mut stalls, mut memory) = (Vec::new(), Vec::new());
    for number in 1..=RELOADS {
        let loads = admin.stat("postern.config.loads");
        publish(number);
        // The canary, the main thread and the worker.
        admin.wait_for_stat("postern.config.loads", |now| now >= loads + 3);
        stalls.push(admin.stat("postern.config.load_microseconds") as f64 / 1000.0);
        if number % 10 == 0 {
            case.round(first_round + number);
            memory.push(resident(&case));
        }
    }
    let stalls = Spread::of(stalls.into_iter());
    report.figure(
        "Loading the largest config",
        format!("{} ms, at most {:.1}", stalls.text(1), stalls.at(100)),
        "under 30 ms",
    );
    let heap = admin.stat("postern.memory_bytes") as f64 / MEBIBYTE;
    report.figure(
        "A worker's Wasm memory with it, after the reloads",
        format!("{heap:.1} MiB"),
        "under 16 MiB",
    );
    report.figure(
        "Envoy's memory after 50, 100 and 200 reloads",
        format!("{:.0}, {:.0} and {:.0} MiB", memory[4], memory[9], memory[19]),
        "flat",
    );
}

/// Of eight tenants, each of which is entitled to a part of the table, so it fills later than for one.
pub(crate) fn distinct_clients(report: &mut Report) {
    let (manifests, clients) = fleet(8, 8, 2_000_000);
    let case = Gateway::of(&manifests, None).start("Distinct clients", &clients);
    let memory: Vec<f64> = (0..500).map(|number| case.round(number).mebibytes).collect();
    let text = [124, 249, 374, 499].map(|round| format!("{:.0}", memory[round])).join(", ") + " MiB";
    report.figure("Envoy's memory after 0.5, 1, 1.5 and 2 million distinct clients", text, "flat");
}
