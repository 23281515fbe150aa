//! Every command on an ingress gateway, a waypoint and Envoy Gateway, and the targets that are refused.

use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, ingress_service, istio_gateway, object, policy, route, route_policy, tenant,
    virtual_service,
};
use postern_tests::{
    Folder, Output, Run, base_manifests, documents, envoy_gateway, get, postern, repository,
};
use serde_json::{Value as Json, json};

fn on(manifests: &str, arguments: &[&str]) -> Output {
    let folder = Folder::with(&[("all.yaml", manifests)]);
    postern(&[arguments, &["-f", folder.path()]].concat())
}

fn ingress() -> String {
    [istio_gateway("infra/public"), virtual_service("a/orders", "orders"), virtual_service("b/help", "help")]
        .concat()
}

fn guard(target: &str) -> String {
    policy("AuthPolicy", "a/orders", target, NEEDS_KEY) + &api_key("a/alice", "key")
}

fn mesh_service(path: &str, labels: Json, ports: Json) -> String {
    object("v1", "Service", path, json!({"metadata": {"labels": labels}, "spec": {"ports": ports}}))
}

/// The Services `a/orders` and `a/help` use it, on the same port.
fn waypoint() -> String {
    let spec = json!({"gatewayClassName": "istio-waypoint", "listeners": [{"name": "mesh", "port": 15008, "protocol": "HBONE"}]});
    let services = ["a/orders", "a/help"].map(|path| {
        mesh_service(
            path,
            json!({"istio.io/use-waypoint": "waypoint"}),
            json!([{"name": "http", "port": 80}]),
        )
    });
    object("gateway.networking.k8s.io/v1", "Gateway", "a/waypoint", json!({"spec": spec}))
        + &services.concat()
}

fn envoy_gateway() -> String {
    let class = json!({"spec": {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}});
    object("gateway.networking.k8s.io/v1", "GatewayClass", "eg", class)
        + &GATEWAY.replace("gatewayClassName: istio", "gatewayClassName: eg").replacen(
            "apiVersion",
            "---\napiVersion",
            1,
        )
        + &route("a/orders")
        + &route("b/help")
}

#[test]
fn each_command_tells_a_guarded_route_from_its_neighbour_on_each_kind_of_proxy() {
    for (routes, target, [guarded, open], carrier) in [
        (
            ingress() + &ingress_service("edge/ingress"),
            "VirtualService/orders",
            ["shop.example.com/orders", "shop.example.com/help"],
            "WasmPlugin",
        ),
        (waypoint(), "Service/orders", ["orders.a.svc.cluster.local/", "help.a/"], "WasmPlugin"),
        (
            envoy_gateway(),
            "HTTPRoute/orders",
            ["shop.example.com/orders", "shop.example.com/help"],
            "EnvoyExtensionPolicy",
        ),
    ] {
        let all = routes.clone() + &guard(target);
        assert!(on(&all, &["check", "--strict"]).text().contains("0 errors"), "{target}");
        assert_eq!(documents(&on(&all, &["compile"]).text())[0]["kind"], carrier);
        let status = documents(&on(&all, &["compile", "-o", "status"]).text()).remove(0);
        assert_eq!(status["status"]["conditions"][1]["reason"], "Enforced", "{target}");

        let verdict = |arguments: &[&str]| {
            on(&all, &[&["explain", "-o", "json"], arguments].concat()).json()["status"].clone()
        };
        assert_eq!(
            [verdict(&[guarded]), verdict(&[guarded, "-H", "authorization: Bearer key"]), verdict(&[open])],
            [401, 200, 200]
        );
        let tree = on(&all, &["topology"]).text();
        assert_eq!(
            [tree.matches("[protected]").count(), tree.matches("[UNPROTECTED]").count()],
            [1, 1],
            "{tree}"
        );

        let folder = Folder::with(&[("before/all.yaml", &all), ("after/all.yaml", &routes)]);
        let changes = postern(&["diff", &folder.file("before"), &folder.file("after")]).stdout;
        assert_eq!(changes.lines().filter(|line| line.starts_with("loses")).count(), 1, "{changes}");

        let case = |url: &str, status: u16| json!({"name": url, "url": url, "expect": {"status": status}});
        let suite =
            folder.write("suite.yaml", json!({"cases": [case(guarded, 401), case(open, 200)]}).to_string());
        assert!(on(&all, &["test", &suite]).text().contains("2 passed"));
    }
}

#[test]
fn a_number_in_quotes_in_istios_objects_is_read_as_that_number() {
    let plain = ingress() + &guard("VirtualService/orders");
    let quoted = plain.replace(r#""number":80"#, r#""number":"80""#);
    assert_ne!(plain, quoted);
    assert_eq!(
        on(&quoted, &["compile", "-o", "config"]).text(),
        on(&plain, &["compile", "-o", "config"]).text()
    );
}

#[test]
fn each_guide_passes_its_own_suite() {
    for guide in ["docs/ingress-gateway.md", "docs/waypoints.md"] {
        let page = std::fs::read_to_string(repository(guide)).unwrap();
        let blocks: Vec<_> =
            page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        let folder = Folder::with(&[("suite.yaml", blocks[1])]);
        assert!(on(blocks[0], &["test", &folder.file("suite.yaml")]).text().contains(" 0 failed"), "{guide}");
    }
}

#[test]
fn run_serves_each_service_of_a_waypoint_and_believes_no_forwarded_address() {
    let by_address = "rules: {authorization: {local: {patternMatching: {patterns: [{predicate: \"source.ip.startsWith('127.')\"}]}}}}";
    let manifests = waypoint()
        + &guard("Service/orders")
        + &policy("AuthPolicy", "a/help", "Service/help#http", by_address);
    let folder = Folder::with(&[("all.yaml", &manifests)]);
    let run = Run::on(&folder);
    let ports = ["a/orders:http", "a/help:http"].map(|listener| run.port_of_listener(listener));
    assert_eq!([get("/"), get("/").bearer("key")].map(|request| request.send(ports[0]).status), [401, 200]);
    assert_eq!(
        [get("/"), get("/").header("x-forwarded-for", "127.0.0.1")]
            .map(|request| request.send(ports[1]).status),
        [200, 403]
    );
}

#[test]
fn run_serves_envoy_gateways_routes_under_its_names() {
    let folder = Folder::with(&[("all.yaml", &(envoy_gateway() + &guard("HTTPRoute/orders")))]);
    let run = Run::on(&folder);
    assert_eq!(
        [get("/orders"), get("/orders").bearer("key"), get("/help")].map(|request| run.status(&request)),
        [401, 200, 200]
    );
}

#[test]
fn a_target_where_postern_does_not_run_is_refused_by_name() {
    let for_the_mesh = object(
        "networking.istio.io/v1",
        "VirtualService",
        "a/orders",
        json!({"spec": {"hosts": ["orders"], "http": [{}]}}),
    );
    let plain = mesh_service("a/orders", json!({}), json!([{"port": 80}]));
    let parent = json!({"spec": {"parentRefs": [{"group": "", "kind": "Service", "name": "orders"}]}});
    for (objects, target, expected) in [
        (String::new(), "Sidecar/default", "a Sidecar is not supported as a target"),
        (String::new(), "ServiceEntry/outside", "a ServiceEntry is not supported as a target"),
        (for_the_mesh, "VirtualService/orders", "names no gateway, and Postern does not run in sidecars"),
        (plain.clone(), "Service/orders", "uses no waypoint, and Postern does not run in sidecars"),
        (
            plain + &object("gateway.networking.k8s.io/v1", "HTTPRoute", "a/orders", parent),
            "HTTPRoute/orders",
            "use no waypoint",
        ),
        (waypoint().replace("istio-waypoint", "istio"), "Service/orders", "does not serve Service a/orders"),
    ] {
        let output = on(&(objects + &guard(target)), &["check"]);
        assert!(output.code == 1 && output.stderr.contains(expected), "{target}: {}", output.stderr);
    }
}

/// Returns `namespace/name` of each plugin, with the routes in its config.
fn plugins(manifests: &str) -> Vec<(String, usize)> {
    let describe = |plugin: Json| {
        assert!(
            plugin["spec"]["selector"]["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty())
        );
        let path = ["namespace", "name"]
            .map(|field| plugin["metadata"][field].as_str().unwrap().to_owned())
            .join("/");
        (path, plugin["spec"]["pluginConfig"]["rules"].as_array().unwrap().len())
    };
    documents(&on(manifests, &["compile"]).text()).into_iter().map(describe).collect()
}

#[test]
fn each_set_of_pods_gets_one_plugin_beside_it() {
    let guarded = ingress() + &guard("VirtualService/orders");
    let with = |others: &[String]| plugins(&(guarded.clone() + &others.concat()));
    let one = |path: &str| vec![(path.to_owned(), 2)];
    assert_eq!(
        with(&[ingress_service("edge/ingress"), ingress_service("edge/metrics")]),
        one("edge/postern-ingress")
    );
    assert_eq!(with(&[ingress_service("edge/ingress"), ingress_service("other/ingress")]).len(), 2);
    // A selector in the root namespace reaches the other namespace's pods too.
    assert_eq!(
        with(&[ingress_service("edge/ingress"), ingress_service("istio-system/main")]),
        one("istio-system/postern-main")
    );
    let squatter =
        [ingress_service("edge/ingress"), ingress_service("b/ingress"), tenant("b", "{namespaces: [b]}")];
    assert_eq!(with(&squatter), one("edge/postern-ingress"));
    let for_all =
        guarded.replace(r#""selector":{"istio":"ingressgateway"},"#, "") + &ingress_service("edge/ingress");
    assert_eq!(plugins(&for_all), one("edge/postern-ingress"));

    let unknown = on(&guarded, &["compile"]);
    assert!(
        unknown.code == 1 && unknown.stderr.contains("add the ingress gateway's Service"),
        "{}",
        unknown.stderr
    );
    assert!(!unknown.stdout.contains("WasmPlugin"));
}

#[test]
fn an_ingress_gateway_with_no_policy_changes_nothing_for_a_gateway_beside_it() {
    let gateway_api =
        [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", NEEDS_KEY)].concat();
    let both = gateway_api.clone() + &ingress() + &ingress_service("edge/ingress");
    assert_eq!(on(&both, &["compile"]).text(), on(&gateway_api, &["compile"]).text());
    let with_tenants = both + &tenant("b", "{namespaces: [b]}");
    assert_eq!(
        on(&with_tenants, &["explain", "-o", "json", "shop.example.com/orders"]).json()["gateway"],
        "infra/gw"
    );
}

#[test]
fn check_says_what_goes_round_a_waypoint() {
    let ports = json!([{"name": "http", "port": 80}, {"name": "tcp-db", "port": 5432}, {"name": "metrics", "port": 9090}]);
    let service = mesh_service("a/store", json!({"istio.io/use-waypoint": "waypoint"}), ports);
    let manifests = [GATEWAY, &route("a/store"), &waypoint(), &service, &guard("Service/store")].concat();
    let said = on(&manifests, &["check"]).stderr;
    for expected in [
        "calls to its pods' own addresses",
        "carry no HTTP: 5432",
        "port 9090 states no protocol",
        "HTTPRoute a/store on Gateway infra/gw sends to its pods",
    ] {
        assert!(said.contains(expected), "{expected}: {said}");
    }
}

#[test]
fn check_fails_on_an_extension_policy_that_switches_postern_off() {
    let of_route = json!([{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "shop"}]);
    for (spec, switches_off) in [
        (json!({"targetRefs": of_route}), true),
        (json!({"targetRefs": of_route, "wasm": [{"name": "postern"}]}), true),
        (json!({"targetRefs": of_route, "mergeType": "JSONMerge", "wasm": []}), true),
        (json!({"targetSelectors": [{"kind": "HTTPRoute"}]}), true),
        (json!({"targetSelectors": [{"kind": "HTTPRoute", "matchLabels": {"no": "such"}}]}), false),
        (json!({"targetRefs": of_route, "mergeType": "StrategicMerge", "lua": []}), false),
    ] {
        let theirs = object(
            "gateway.envoyproxy.io/v1alpha1",
            "EnvoyExtensionPolicy",
            "red/own",
            json!({"spec": spec}),
        );
        let output = on(&[base_manifests(), envoy_gateway::manifests(), theirs].concat(), &["check"]);
        assert_eq!(
            (output.code == 1, output.stderr.contains("switches Postern off")),
            (switches_off, switches_off),
            "{spec}: {}",
            output.stderr
        );
    }
}
