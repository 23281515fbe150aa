//! The sides of each comparison.

use postern_tests::manifest::{NEEDS_KEY, pod};
use postern_tests::{Folder, Hub, Run, SigningKey, get};
use serde_json::{Value as Json, json};

use crate::client::{CLIENTS, Client, Expected, request};
use crate::floor::{self, Needs};
use crate::gateway::{Gateway, Setting};
use crate::manifests::{fleet, key, limit_by, needs_token, shop, tenancy, with_keys, with_tokens};
use crate::rounds::{Case, Checks};
use crate::{call_out, native};

pub(crate) const POSTERN: &str = "Postern";
/// What Postern is compared against.
pub(crate) const PEER: &str = "Peer";
pub(crate) const FLOOR: &str = "Floor";

/// For each client. Together they are more than any cache holds.
const NEW_TOKENS: usize = 1_000;
const EDITORS_ONLY: &str = "authorization: {editors: {patternMatching: {patterns: [{predicate: \"'editor' in auth.identity.roles\"}]}}}";
const GUARDED_AND_LIMITED: Checks = Checks { refuses_strangers: true, sends_quota_headers: true };
pub(crate) const LIMITED: Checks = Checks { refuses_strangers: false, sends_quota_headers: true };

fn against_native(
    manifests: &str,
    setting: Setting,
    clients: &[Client],
    filters: impl IntoIterator<Item = Json>,
    needs: &Needs,
) -> Vec<Case> {
    let checks = Checks { refuses_strangers: true, sends_quota_headers: needs.quota_headers };
    vec![
        Gateway::of(manifests, setting).case(POSTERN, clients, checks),
        Gateway::of(manifests, setting).with_filters(filters).case(PEER, clients, checks),
        floor::gateway(manifests, setting, needs).case(
            FLOOR,
            clients,
            Checks { refuses_strangers: false, ..checks },
        ),
    ]
}

pub(crate) fn repeated_token(setting: Setting, quota_headers: bool) -> Vec<Case> {
    let signer = SigningKey::rsa("rsa");
    let keys = json!({"keys": [signer.jwk()]});
    let response = if quota_headers { "" } else { "\nresponse: {quotaHeaders: None}" };
    let manifests =
        shop(&needs_token(&keys, EDITORS_ONLY), Some(&(limit_by("auth.identity.sub") + response)));
    let filters = [
        native::jwt(&keys, true),
        native::editors_only(),
        native::local_limit(native::by_subject(), quota_headers),
    ];
    let needs = Needs { clock: true, quota_headers, ..Needs::default() };
    against_native(&manifests, setting, &with_tokens(&signer, 1), filters, &needs)
}

pub(crate) fn shop_with_keys() -> String {
    shop(NEEDS_KEY, Some(&limit_by("auth.identity.metadata.name")))
}

pub(crate) fn api_key() -> Vec<Case> {
    let filters = [native::api_keys((0..CLIENTS).map(key)), native::local_limit(native::by_key(), true)];
    let needs = Needs { clock: true, quota_headers: true, ..Needs::default() };
    against_native(&shop_with_keys(), Setting::default(), &with_keys("/orders"), filters, &needs)
}

/// The limit counts by something of the request, so every request goes through the pipeline's steps.
pub(crate) fn api_key_by_address() -> Vec<Case> {
    let manifests = shop(NEEDS_KEY, Some(&limit_by("source.ip")));
    let filters = [native::api_keys((0..CLIENTS).map(key)), native::local_limit(native::by_address(), true)];
    let needs = Needs { clock: true, quota_headers: true, address: true, ..Needs::default() };
    against_native(&manifests, Setting::default(), &with_keys("/orders"), filters, &needs)
}

/// `kind` describes the signer's key to `openssl genpkey`.
pub(crate) fn new_tokens(signer: &SigningKey, kind: &'static str) -> Vec<Case> {
    let keys = json!({"keys": [signer.jwk()]});
    let (manifests, clients) = (shop(&needs_token(&keys, ""), None), with_tokens(signer, NEW_TOKENS));
    let needs = Needs { clock: true, signature: Some(kind), ..Needs::default() };
    against_native(&manifests, Setting::default(), &clients, [native::jwt(&keys, false)], &needs)
}

pub(crate) fn global_limit() -> Vec<Case> {
    let (manifests, setting, clients) = (shop_with_keys(), Setting::default(), with_keys("/orders"));
    let needs = Needs { clock: true, quota_headers: true, ..Needs::default() };
    vec![
        Gateway::with_hub(&manifests, setting, Some(Hub::start(None))).case(
            POSTERN,
            &clients,
            GUARDED_AND_LIMITED,
        ),
        call_out::start(PEER, Gateway::of(&manifests, setting), &clients),
        floor::gateway(&manifests, setting, &needs).case(FLOOR, &clients, LIMITED),
    ]
}

pub(crate) fn no_policy() -> Vec<Case> {
    let (manifests, setting, clients) = (shop_with_keys(), Setting::default(), with_keys("/help"));
    let sides = [
        (POSTERN, Gateway::of(&manifests, setting)),
        (PEER, Gateway::of(&manifests, setting).with_module(&floor::example_module("empty"), "")),
        (FLOOR, floor::gateway(&manifests, setting, &Needs { response_callback: true, ..Needs::default() })),
    ];
    sides.map(|(name, gateway)| gateway.case(name, &clients, Checks::default())).into()
}

/// All three sides have the empty filter, so any ratio but 1 is the method's own error.
pub(crate) fn control() -> Vec<Case> {
    let (manifests, clients) = (shop_with_keys(), with_keys("/help"));
    let side = |name| {
        let gateway = Gateway::of(&manifests, Setting::default());
        gateway.with_module(&floor::example_module("empty"), "").case(name, &clients, Checks::default())
    };
    [POSTERN, PEER, FLOOR].map(side).into()
}

/// The names of the sides of one size: Postern, the floor, and no filter.
pub(crate) const SMALL: [&str; 3] = ["Small: Postern", "Small: floor", "Small: no filter"];
pub(crate) const LARGE: [&str; 3] = ["Large: Postern", "Large: floor", "Large: no filter"];

pub(crate) fn scale() -> Vec<Case> {
    let sizes = [(SMALL, fleet(10, 10, 10), false), (LARGE, fleet(2_000, 5_000, 100_000), true)];
    let mut cases = Vec::new();
    for ([ours, floor, bare], (manifests, clients), cold_counters) in sizes {
        let (setting, needs) = (
            Setting::default(),
            Needs { clock: true, quota_headers: true, cold_counters, ..Needs::default() },
        );
        cases.extend([
            Gateway::of(&manifests, setting).case(ours, &clients, LIMITED),
            floor::gateway(&manifests, setting, &needs).case(floor, &clients, LIMITED),
            Gateway::of(&manifests, setting).with_filters([]).case(bare, &clients, Checks::default()),
        ]);
    }
    cases
}

/// The hub in `postern run` serves the pods, so each side has an Envoy of its own.
pub(crate) fn tenants(name: &'static str, tenants: usize, pods: usize) -> Case {
    let folder = Folder::with(&[("all.yaml", &tenancy(tenants, pods))]);
    let (run, host) = (Run::on(&folder), "app.t001.example.com");
    run.wait_for_status(&get("/").host(host), 302);
    assert_eq!(run.status(&get("/").host("app.t000.example.com")), 403);
    run.reload(|| folder.write("new.yaml", pod("web-1/new", "127.0.0.2")));
    assert_eq!(run.status(&get("/").host(host).from(2)), 302, "a new pod's first request");
    Case {
        name,
        bootstrap: Json::Null,
        port: run.ports[0],
        clients: vec![Client(vec![request(host, "/", None)]); CLIENTS],
        expected: Expected { status: 302, body: "" },
        checks: Checks::default(),
        process_ids: run.envoy_ids().iter().map(|id| id.as_raw_pid().unsigned_abs()).collect(),
        servers: vec![Box::new(run), Box::new(folder)],
    }
}

/// Requests are counted by that field of their key's metadata.
pub(crate) fn contention(name: &'static str, field: &str) -> Case {
    let manifests = shop(NEEDS_KEY, Some(&limit_by(&format!("auth.identity.metadata.{field}"))));
    Gateway::of(&manifests, Setting::default()).balanced().case(
        name,
        &with_keys("/orders"),
        GUARDED_AND_LIMITED,
    )
}
