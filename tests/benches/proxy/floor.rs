//! Sets up the trial module, `filter/examples/floor.rs`, to make the host calls that a case cannot do without.

use std::process::Command;

use postern_tests::{Folder, finish};

use crate::gateway::{Gateway, Setting};

/// The calls beside those that bind a request to its route.
#[derive(Default)]
pub(crate) struct Needs {
    /// A token's expiry and a limit's window both need it.
    pub(crate) clock: bool,
    pub(crate) address: bool,
    pub(crate) quota_headers: bool,
    /// Another route of the config has quota headers, so Envoy calls the module for every response.
    pub(crate) response_callback: bool,
    /// Counters that are each used too seldom for a worker to hold a slice of them.
    pub(crate) cold_counters: bool,
    /// The arguments of `openssl genpkey` for the kind of key whose signature is verified.
    pub(crate) signature: Option<&'static str>,
}

/// A module that `make bench` has built from `filter/examples`.
pub(crate) fn example_module(name: &str) -> Vec<u8> {
    let folder = std::env::var("EXAMPLE_MODULES").expect("`make bench` builds the example modules");
    std::fs::read(format!("{folder}/{name}.wasm")).unwrap()
}

pub(crate) fn gateway(manifests: &str, setting: Setting, needs: &Needs) -> Gateway {
    let calls = [
        Some("property=xds/route_name"),
        Some("property=xds/route_metadata/filter_metadata/istio/config"),
        // Where a route has no metadata, only the port says which listener it is on.
        (!setting.is_recorded).then_some("property=destination/port"),
        Some("property=xds/cluster_name"),
        needs.clock.then_some("clock"),
        needs.address.then_some("property=source/address"),
        needs.cold_counters.then_some("shared=8192,384"),
        needs.quota_headers.then_some("quota"),
    ];
    let verify = needs.signature.map(|kind| format!("verify={}", verify_arguments(kind)));
    let calls: Vec<&str> = calls.into_iter().chain([verify.as_deref()]).flatten().collect();
    let mut module = example_module("floor");
    if !needs.quota_headers && !needs.response_callback {
        // Envoy calls an export only if it knows the name.
        let name = b"proxy_on_response_headers";
        let position = module.windows(name.len()).position(|window| window == name).unwrap();
        module[position] = b'_';
    }
    Gateway::of(manifests, setting).with_module(&module, &calls.join(" "))
}

/// Envoy's `VerifySignatureArguments` in hex, for a text as long as a token.
fn verify_arguments(kind: &str) -> String {
    let folder = Folder::with(&[("text", &"x".repeat(256))]);
    for command in [
        &format!("genpkey {kind} -out key"),
        "pkey -in key -pubout -outform DER -out public",
        "dgst -sha256 -sign key -out signature text",
    ] {
        finish(Command::new("openssl").current_dir(folder.path()).args(command.split(' ')), "").text();
    }
    let [public_key, signature, text] =
        ["public", "signature", "text"].map(|name| std::fs::read(folder.file(name)).unwrap());
    let fields =
        (1_u8..).zip([b"sha256".to_vec(), public_key, signature, text]).flat_map(|(number, bytes)| {
            // Protobuf allows any length below 16,384 to be written in two bytes.
            [number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8].into_iter().chain(bytes)
        });
    fields.map(|byte| format!("{byte:02x}")).collect()
}
