//! The config, loaded and then used.

use postern_filter::engine::Engine;
use serde_json::Value as Json;

use crate::Target;
use crate::host::FuzzHost;
use crate::setup::{passes, token_fixture};

pub(crate) const CONFIGS: Target = Target {
    name: "configs",
    seeds: || {
        let read = |text| serde_json::from_str::<Json>(text).unwrap();
        let configs = [
            read(include_str!("../../../tests/fixtures/released-1.json"))["config"].take(),
            read(include_str!("../../../tests/golden/authorization-and-replies/config.json")),
            read(include_str!("../../../tests/golden/forged-and-shared-rule-names/config.json")),
            read(include_str!("../../../tests/golden/header-edits-that-reroute/config.json")),
            read(include_str!("../../../tests/golden/isolation/config.json")),
            read(include_str!("../../../tests/golden/limits/config.json")),
            read(include_str!("../../../tests/golden/listener-sets/config.json")),
        ];
        configs.map(|config| with_signing_keys(config).to_string().into_bytes()).into()
    },
    run: |input| {
        let Ok(engine) = Engine::from_json(input) else { return false };
        // Paths and hosts are taken from the config itself, so that requests reach its rules.
        let texts = || input.split(|byte| *byte == b'"');
        let paths = texts().filter(|text| text.starts_with(b"/")).take(4).chain([&b"/a/..%2Fb"[..]]);
        for path in paths {
            let hosts = texts().filter(|text| text.ends_with(b".com") || text.ends_with(b".test")).take(2);
            for host in hosts.chain([&b"a.test"[..]]) {
                let headers =
                    [(":path", path), (":authority", host), ("authorization", b"APIKEY demo-customer-key")];
                passes(&engine, &FuzzHost::new(), &headers);
            }
        }
        true
    },
};

/// A golden config has only the ids of its keys.
fn with_signing_keys(mut config: Json) -> Json {
    if let Some(Json::Array(sets)) = config.get_mut("signingKeys") {
        for set in sets {
            set["keys"] = token_fixture()["jwks"]["keys"].take();
        }
    }
    config
}
