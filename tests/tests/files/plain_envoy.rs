//! `compile -o envoy` in an Envoy of the user's own, and what happens when its routes are not the config's.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, per_hour, policy, route, route_policy, route_with, rule, tenant,
};
use postern_tests::{Answer, Folder, Issuer, PlainEnvoy, finish, free_port, get, postern};
use serde_json::{Value as Json, json};
use wasmparser::{Parser, Payload};

const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";

/// A bootstrap whose first listener is on `port`, and whose backend answers 404 to everything.
struct Deployment {
    bootstrap: Json,
    port: u16,
    _backend: Issuer,
}

const BACKEND: u16 = 404;
/// What a route that the test adds answers by itself.
const STRANGER: u16 = 299;

impl Deployment {
    fn of(manifests: &[&str]) -> Self {
        let (folder, port, backend_port) =
            (Folder::with(&[("all.yaml", &manifests.concat())]), free_port(), free_port());
        let flags = [
            "-o",
            "envoy",
            "--port",
            &port.to_string(),
            "--upstream",
            &format!("http://127.0.0.1:{backend_port}"),
        ];
        let bootstrap = postern(&[&["compile", "-f", folder.path()], &flags[..]].concat()).json();
        Self { bootstrap, port, _backend: Issuer::start(backend_port, Answer::Unavailable) }
    }

    fn at(&mut self, path: &str) -> &mut Json {
        self.bootstrap.pointer_mut(&format!("{MANAGER}/{path}")).unwrap()
    }

    fn routes(&mut self) -> &mut Vec<Json> {
        self.at("route_config/virtual_hosts/0/routes").as_array_mut().unwrap()
    }

    fn with_stranger(mut self, name: &str, prefix: &str) -> Self {
        self.routes().insert(
            0,
            json!({"name": name, "match": {"prefix": prefix}, "direct_response": {"status": STRANGER}}),
        );
        self
    }

    /// The status of each path, without a key and with one.
    fn statuses<const N: usize>(&self, paths: [&str; N]) -> [[u16; 2]; N] {
        let _envoy = PlainEnvoy::start(self.bootstrap.clone());
        paths.map(|path| [get(path), get(path).bearer("key")].map(|request| request.send(self.port).status))
    }
}

fn orders() -> String {
    [route("a/orders"), route_policy("AuthPolicy", "a/orders", NEEDS_KEY), api_key("a/alice", "key")].concat()
}

fn annotated(annotation: &str) -> String {
    GATEWAY.replace("  name: gw\n", &format!("  name: gw\n  annotations: {{postern.dev/{annotation}}}\n"))
}

#[test]
fn the_config_needs_no_other_file_and_enforces() {
    assert_eq!(Deployment::of(&[GATEWAY, &orders()]).statuses(["/orders"]), [[401, BACKEND]]);
}

/// The callbacks for responses that the bootstrap's module exports.
fn response_callbacks(deployment: &mut Deployment) -> Vec<String> {
    let inline = deployment.at("http_filters/0/typed_config/config/vm_config/code/local/inline_bytes");
    let module = STANDARD.decode(inline.as_str().unwrap()).unwrap();
    let exports = Parser::new(0).parse_all(&module).find_map(|payload| match payload.unwrap() {
        Payload::ExportSection(exports) => Some(exports),
        _ => None,
    });
    let names = exports.unwrap().into_iter().map(|export| export.unwrap().name);
    let mut parts: Vec<_> =
        names.filter_map(|name| name.strip_prefix("proxy_on_response_")).map(str::to_owned).collect();
    parts.sort();
    parts
}

fn limited(kind: &str, response: &str) -> Deployment {
    Deployment::of(&[
        GATEWAY,
        &route("a/toys"),
        &route_policy(kind, "a/toys", &format!("{}\n{response}", per_hour(1))),
    ])
}

#[test]
fn the_module_has_only_the_callbacks_that_its_config_needs_and_limits_hold_without_them() {
    assert_eq!(response_callbacks(&mut Deployment::of(&[GATEWAY, &orders()])), [""; 0]);
    assert_eq!(response_callbacks(&mut limited("TokenRateLimitPolicy", "")), ["body", "headers"]);
    for (response, callbacks, remaining) in
        [("", &["headers"][..], Some("0")), ("response: {quotaHeaders: None}", &[], None)]
    {
        let mut deployment = limited("RateLimitPolicy", response);
        assert_eq!(response_callbacks(&mut deployment), callbacks);
        let _envoy = PlainEnvoy::start(deployment.bootstrap);
        let [first, second] = [(); 2].map(|()| get("/toys").send(deployment.port));
        assert_eq!((first.status, first.header("x-ratelimit-remaining").as_deref()), (BACKEND, remaining));
        assert_eq!((second.status, second.header("x-ratelimit-remaining").as_deref()), (429, remaining));
        assert!(second.header("retry-after").is_some());
    }
}

#[test]
fn a_module_refuses_a_config_that_needs_a_callback_which_it_lacks() {
    const CONFIG: &str = "http_filters/0/typed_config/config/configuration";
    let mut deployment = limited("RateLimitPolicy", "");
    *deployment.at(CONFIG) = limited("TokenRateLimitPolicy", "").at(CONFIG).take();
    let folder = Folder::with(&[("envoy.json", &deployment.bootstrap.to_string())]);
    let validation =
        finish(PlainEnvoy::command().args(["--mode", "validate", "-c", &folder.file("envoy.json")]), "");
    assert!(
        validation.code != 0 && validation.stderr.contains("was made for another config"),
        "{validation:?}"
    );
}

#[test]
fn the_default_output_for_a_cluster_is_valid_and_can_name_a_module_file() {
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &orders()].concat())]);
    let module = folder.file("postern.wasm");
    postern(&["module", "-o", &module]).text();
    let config = postern(&["compile", "-f", folder.path(), "-o", "envoy", "--module", &module]).text();
    assert!(config.contains("orders.a.svc.cluster.local") && config.len() < 10_000);
    let validation = PlainEnvoy::command()
        .args(["--mode", "validate", "-c", &folder.write("envoy.json", config)])
        .output()
        .unwrap();
    assert!(validation.status.success(), "{}", String::from_utf8_lossy(&validation.stderr));
}

#[test]
fn an_unknown_route_is_refused_on_a_host_that_has_auth() {
    let public = route_with("b/site", &[rule("/", "site")]);
    let deployment = Deployment::of(&[GATEWAY, &orders(), &public])
        .with_stranger("c.new.0", "/new")
        .with_stranger("a.orders.0", "/moved");
    assert_eq!(
        deployment.statuses(["/new", "/moved", "/orders", "/other"]),
        [[503; 2], [503; 2], [401, BACKEND], [BACKEND; 2]]
    );
}

#[test]
fn elsewhere_an_unknown_route_gets_the_listeners_policy_and_a_dry_run_changes_nothing() {
    let trial = route_policy("AuthPolicy", "a/orders", &format!("mode: DryRun\n{NEEDS_KEY}"));
    let limit = policy("RateLimitPolicy", "infra/limit", "Gateway/gw", &per_hour(1));
    let deployment =
        Deployment::of(&[GATEWAY, &route("a/orders"), &trial, &limit]).with_stranger("c.new.0", "/new");
    assert_eq!(deployment.statuses(["/new"]), [[STRANGER, 429]]);
}

#[test]
fn the_gateways_annotation_forces_either_treatment() {
    let default =
        policy("AuthPolicy", "infra/keys", "Gateway/gw", NEEDS_KEY) + &api_key("infra/alice", "key");
    let isolation = policy(
        "IsolationPolicy",
        "infra/tenants",
        "Gateway/gw",
        "{identify: [{mtls: {}}], allow: {cidrs: [127.0.0.0/8]}}",
    );
    for (annotation, policies, expected) in [
        ("inherit", &default, [401, STRANGER]),
        ("inherit", &isolation, [403; 2]),
        ("deny", &String::new(), [503; 2]),
    ] {
        let deployment = Deployment::of(&[
            &annotated(&format!("unknown-routes: {annotation}")),
            &route("a/orders"),
            policies,
        ]);
        assert_eq!(
            deployment.with_stranger("c.new.0", "/new").statuses(["/new"]),
            [expected],
            "{annotation}"
        );
    }
}

#[test]
fn a_port_that_is_no_listeners_is_an_unknown_route() {
    let mut deployment = Deployment::of(&[GATEWAY, &orders()]);
    deployment.port = free_port();
    deployment.bootstrap["static_resources"]["listeners"][0]["address"]["socket_address"]["port_value"] =
        json!(deployment.port);
    assert_eq!(deployment.statuses(["/orders"]), [[503; 2]]);
}

#[test]
fn routes_without_names_are_matched_in_istios_order_except_under_istio() {
    let mut deployment = Deployment::of(&[GATEWAY, &orders()]);
    deployment.routes()[0]["name"] = json!("");
    let mut deployment = deployment.with_stranger("", "/orders/direct").with_stranger("", "/new");
    assert_eq!(
        deployment.statuses(["/orders", "/orders/direct", "/new"]),
        [[401, BACKEND], [401, STRANGER], [503; 2]]
    );
    deployment.bootstrap["node"]["metadata"] = json!({"ISTIO_VERSION": "1.30.3"});
    assert_eq!(deployment.statuses(["/orders", "/nowhere"]), [[503; 2], [404; 2]]);
}

#[test]
fn an_annotation_makes_the_filter_ignore_names_of_the_users_own() {
    let deployment =
        Deployment::of(&[&annotated("route-names: ignore"), &orders()]).with_stranger("mine", "/orders");
    assert_eq!(deployment.statuses(["/orders"]), [[401, STRANGER]]);
}

/// Istio drops a route that it cannot translate, while the config still has it, first and with no policy.
#[test]
fn a_forged_rule_that_envoy_lacks_does_not_open_the_rule_that_it_is_named_after() {
    for (backend, expected) in [
        (json!({"name": "evil", "port": 80}), [401, BACKEND]),
        (json!({"name": "orders", "namespace": "a", "port": 80}), [503; 2]),
    ] {
        let forged = json!({"name": "a.orders.0", "matches": [{"path": {"value": "/orders/secret"}}], "backendRefs": [backend]});
        let mut deployment = Deployment::of(&[GATEWAY, &orders(), &route_with("evil/grab", &[forged])]);
        assert_eq!(deployment.routes().remove(0)["match"]["path_separated_prefix"], "/orders/secret");
        assert_eq!(deployment.statuses(["/orders/secret", "/orders/7"]), [expected, [401, BACKEND]]);
    }
}

#[test]
fn a_module_with_no_config_refuses_unless_its_environment_says_otherwise() {
    let mut deployment = Deployment::of(&[GATEWAY, &orders()]);
    deployment.at("http_filters/0/typed_config/config").as_object_mut().unwrap().remove("configuration");
    let envoy = PlainEnvoy::start(deployment.bootstrap.clone());
    let response = get("/orders").send(deployment.port);
    assert_eq!(
        (response.status, response.reason().as_str()),
        (503, "the Postern filter has no configuration yet")
    );
    drop(envoy);
    deployment.at("http_filters/0/typed_config/config/vm_config")["environment_variables"] =
        json!({"key_values": {"POSTERN_UNCONFIGURED": "allow"}});
    assert_eq!(deployment.statuses(["/orders"]), [[BACKEND; 2]]);
}

#[test]
fn the_module_imports_only_what_a_proxy_wasm_host_provides() {
    let folder = Folder::with(&[]);
    postern(&["module", "-o", &folder.file("postern.wasm")]).text();
    let module = std::fs::read(folder.file("postern.wasm")).unwrap();
    let sections = wasmparser::Parser::new(0).parse_all(&module).map(Result::unwrap);
    let imports = sections.filter_map(|section| {
        if let wasmparser::Payload::ImportSection(imports) = section { Some(imports) } else { None }
    });
    let names: Vec<_> = imports
        .flat_map(|section| section.into_imports())
        .map(|it| it.map(|it| format!("{}.{}", it.module, it.name)).unwrap())
        .collect();
    let (proxy, mut others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.starts_with("env.proxy_"));
    others.sort();
    assert!(!proxy.is_empty());
    assert_eq!(
        others,
        ["environ_get", "environ_sizes_get", "random_get"]
            .map(|name| format!("wasi_snapshot_preview1.{name}"))
    );
}

#[test]
fn mtls_reads_a_waypoints_peer_principal() {
    let isolation = policy("IsolationPolicy", "infra/tenants", "Gateway/gw", "identify: [{mtls: {}}]");
    for (id, status) in [
        ("cluster.local/ns/a/sa/web", BACKEND),
        ("cluster.local/ns/b/sa/web", 403),
        ("other/ns/a/sa/web", 403),
    ] {
        let mut deployment = Deployment::of(&[GATEWAY, &route("a/orders"), &isolation]);
        let value = json!({"object_key": "io.istio.peer_principal", "factory_key": "envoy.string", "format_string": {"text_format_source": {"inline_string": format!("spiffe://{id}")}}});
        let setter = json!({"@type": "type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config", "on_new_connection": [value]});
        let filters = deployment
            .bootstrap
            .pointer_mut("/static_resources/listeners/0/filter_chains/0/filters")
            .unwrap();
        filters.as_array_mut().unwrap().insert(0, json!({"name": "tunnel", "typed_config": setter}));
        assert_eq!(deployment.statuses(["/orders"]), [[status; 2]], "{id}");
    }
}

#[test]
fn an_unknown_route_never_serves_a_tenants_hostname() {
    let owner = tenant("red", "{namespaces: [a], hostnames: [shop.example.com]}");
    let deployment = Deployment::of(&[GATEWAY, &route("a/orders"), &owner]).with_stranger("c.new.0", "/new");
    assert_eq!(deployment.statuses(["/new", "/orders"]), [[403; 2], [BACKEND; 2]]);
}

#[test]
fn an_access_log_has_the_verdict_the_reason_and_the_policy_and_no_credential() {
    let quoting = NEEDS_KEY.replace(
        "rules: {",
        "rules: {response: {unauthenticated: {message: {selector: request.headers.authorization}}}, ",
    );
    let mut deployment = Deployment::of(&[
        GATEWAY,
        &route("a/orders"),
        &route_policy("AuthPolicy", "a/orders", &quoting),
        &api_key("a/alice", "key"),
    ]);
    let format = ["verdict", "policy", "reason"]
        .map(|name| format!("%FILTER_STATE(wasm.postern.{name}:PLAIN)%"))
        .join("|")
        + "\n";
    deployment.bootstrap.pointer_mut(MANAGER).unwrap()["access_log"] = json!([{"name": "log", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
        "log_format": {"text_format_source": {"inline_string": format}},
    }}]);
    let envoy = PlainEnvoy::start(deployment.bootstrap.clone());
    let [refused, _] = ["hunter2", "key"].map(|key| get("/orders").bearer(key).send(deployment.port));
    assert_eq!(refused.reason(), "Bearer hunter2");
    envoy.process.wait_for_log("unauthenticated|a/orders|the API Key provided is invalid\n-|-|-\n", 1);
    assert!(!(envoy.process.log() + &envoy.admin.try_get("/stats").unwrap()).contains("hunter2"));
}
