//! Size, memory, and the time to compile and to load a config.

use std::time::Instant;

use postern_tests::{Folder, PlainEnvoy, postern, resident_bytes};
use serde_json::{Value as Json, json};

use crate::cases::{LIMITED, POSTERN, shop_with_keys};
use crate::client::{CLIENTS, Load};
use crate::floor::example_module;
use crate::gateway::{Gateway, Setting, typed};
use crate::manifests::{fleet, with_keys};
use crate::report::Report;
use crate::rounds::{Checks, REQUESTS_PER_CLIENT, Spread};

const STARTS: usize = 5;
const RELOADS: usize = 200;
const MEBIBYTE: f64 = (1 << 20) as f64;

fn resident(envoy: &PlainEnvoy) -> f64 {
    resident_bytes(envoy.process.id()) as f64 / MEBIBYTE
}

fn module(folder: &Folder) -> String {
    std::env::var("MODULE").unwrap_or_else(|_| {
        postern(&["module", "-o", &folder.file("module")]).text();
        folder.file("module")
    })
}

/// An Envoy with one worker and one listener, after 20,000 requests with an API key and a limit.
pub(crate) fn at_rest(report: &mut Report) {
    let module = std::fs::read(module(&Folder::with(&[]))).unwrap();
    report.figure("The module", &format!("{} bytes", module.len()));
    let gateway = || Gateway::of(&shop_with_keys(), Setting::default());
    let from_a_file = |mut gateway: Gateway| {
        let config = gateway.plugin()["configuration"]["value"].as_str().unwrap().to_owned();
        gateway.with_module(&module, &config)
    };
    let keeping_freed_memory = |mut gateway: Gateway| {
        gateway.bootstrap.as_object_mut().unwrap().remove("memory_allocator_manager").unwrap();
        gateway
    };
    for (title, gateway, checks) in [
        ("no filter", gateway().with_filters([]), Checks::default()),
        ("an empty filter", gateway().with_module(&example_module("empty"), ""), Checks::default()),
        ("Postern's module in a file", from_a_file(gateway()), LIMITED),
        (
            "the same, keeping freed memory as Istio's does",
            keeping_freed_memory(from_a_file(gateway())),
            LIMITED,
        ),
        ("Postern's module inside the bootstrap", gateway(), LIMITED),
    ] {
        let case = gateway.case(title, &with_keys("/orders"), checks);
        let (mut seconds, mut memory) = (Vec::new(), Vec::new());
        for _ in 0..STARTS {
            let started = Instant::now();
            let envoy = PlainEnvoy::start(case.bootstrap.clone());
            seconds.push(started.elapsed().as_secs_f64());
            case.warm_up().send(16_000 / CLIENTS);
            memory.push(resident(&envoy));
        }
        let [seconds, memory] = [seconds, memory].map(|values| Spread::of(values.into_iter()));
        report.figure(
            &format!("Envoy with {title}"),
            &format!("{} MiB; it starts in {} s", memory.text(0), seconds.text(2)),
        );
    }
}

pub(crate) fn large_configs(report: &mut Report) {
    reloads(report);
    let folder = Folder::with(&[]);
    let [small, large] = [1_000, 10_000].map(|routes| {
        let file = folder.write("all.yaml", fleet(routes, routes, 0).0);
        let once = |_| {
            let started = Instant::now();
            postern(&["compile", "-o", "config", "-f", &file]).text();
            started.elapsed().as_secs_f64()
        };
        Spread::of((0..3).map(once)).at(50)
    });
    report.figure("Compiling 1,000 and 10,000 routes", &format!("{small:.2} s and {large:.2} s"));
}

/// The largest config, replaced through ECDS with some requests after every tenth.
fn reloads(report: &mut Report) {
    let ((manifests, clients), folder) = (fleet(2_000, 5_000, 100_000), Folder::with(&[]));
    let mut gateway = Gateway::of(&manifests, Setting::default());
    gateway.plugin()["vm_config"]["code"] = json!({"local": {"filename": module(&folder)}});
    let mut extension = typed("envoy.config.core.v3.TypedExtensionConfig", gateway.filters()[0].take());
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
    let case = gateway.case(POSTERN, &clients, LIMITED);
    let envoy = PlainEnvoy::start(case.bootstrap.clone());
    let (admin, mut load) = (&envoy.admin, case.warm_up());
    let (mut stalls, mut memory) = (Vec::new(), Vec::new());
    for number in 1..=RELOADS {
        let loads = admin.stat("postern.config.loads");
        publish(number);
        // The canary, the main thread and the worker.
        admin.wait_for_stat("postern.config.loads", |now| now >= loads + 3);
        stalls.push(admin.stat("postern.config.load_microseconds") as f64 / 1000.0);
        if number % 10 == 0 {
            load.send(4 * REQUESTS_PER_CLIENT);
            memory.push(resident(&envoy));
        }
    }
    let stalls = Spread::of(stalls.into_iter());
    report.figure(
        "Loading the largest config",
        &format!("{} ms, at most {:.1}", stalls.text(1), stalls.at(100)),
    );
    let heap = admin.stat("postern.memory_bytes") as f64 / MEBIBYTE;
    report.figure("A VM's memory with it, after the reloads", &format!("{heap:.1} MiB"));
    report.figure(
        "Envoy's memory after 50, 100 and 200 reloads",
        &format!("{:.0}, {:.0} and {:.0} MiB", memory[4], memory[9], memory[19]),
    );
}

/// Of eight tenants, each of which is entitled to a part of the table, so it fills later than for one.
pub(crate) fn distinct_clients(report: &mut Report) {
    let (manifests, clients) = fleet(8, 8, 2_000_000);
    let case = Gateway::of(&manifests, Setting::default()).case(POSTERN, &clients, LIMITED);
    let envoy = PlainEnvoy::start(case.bootstrap.clone());
    let mut load = Load::connect(case.port, &case.clients, &case.expected);
    let memory = [(); 4].map(|()| {
        load.send(500_000 / CLIENTS);
        format!("{:.0}", resident(&envoy))
    });
    report.figure(
        "Envoy's memory after 0.5, 1, 1.5 and 2 million distinct clients",
        &format!("{} MiB", memory.join(", ")),
    );
}
