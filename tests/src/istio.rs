//! A stand-in for istiod and its agent, which cannot run in the tests. It shares no code with Postern.
//!
//! It gives a real Envoy the Gateway `infra/gw` as Istio would: routes named and sorted Istio's way, and each
//! WasmPlugin as an ECDS filter, with its module pulled by digest and its config's numbers passed as doubles.
//! It knows exact and prefix paths only, and every route answers 200 by itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value as Json, json};

use crate::{Admin, Folder, Kubernetes, PlainEnvoy, Request, Response, eventually, finish, free_port};

const WASM: &str = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
const RBAC: &str = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";

pub struct Istio<'a> {
    cluster: &'a Kubernetes,
    /// Routes that come from VirtualServices, by path prefix. They have no names.
    pub virtual_service_prefixes: Vec<&'static str>,
    envoy: Option<PlainEnvoy>,
    written: BTreeMap<String, Json>,
    folder: Folder,
    address: SocketAddr,
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

impl<'a> Istio<'a> {
    /// The Gateway's pod has the label `istio: ingressgateway`, and its Service sends port 80 to it.
    pub fn start(cluster: &'a Kubernetes) -> Self {
        Self::with_clusters(cluster, ([127, 0, 0, 1], free_port()).into(), &[])
    }

    /// The chart's Service for the hub leads to `port`. Replicas need the same port in their `address`.
    pub fn with_hub(cluster: &'a Kubernetes, address: SocketAddr, port: u16) -> Self {
        let name = "outbound|8082||postern-hub.postern-system.svc.cluster.local";
        let endpoint = json!({"endpoint": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}});
        let assignment = json!({"cluster_name": name, "endpoints": [{"lb_endpoints": [endpoint]}]});
        Self::with_clusters(cluster, address, &[json!({"name": name, "load_assignment": assignment})])
    }

    fn with_clusters(cluster: &'a Kubernetes, address: SocketAddr, clusters: &[Json]) -> Self {
        let service = json!({"metadata": {"labels": {"gateway.networking.k8s.io/gateway-name": "gw"}}, "spec": {"ports": [{"port": 80, "targetPort": address.port()}]}});
        cluster.apply(&crate::manifest::object("v1", "Service", "infra/gw-istio", service));
        let mut istio = Self {
            cluster,
            virtual_service_prefixes: Vec::new(),
            envoy: None,
            written: BTreeMap::new(),
            folder: Folder::with(&[]),
            address,
        };
        istio.push();
        istio.envoy = Some(PlainEnvoy::start(json!({
            "node": {"id": "router~gw", "cluster": "gw", "metadata": {"ISTIO_VERSION": "1.30.3"}},
            "static_resources": {"clusters": clusters},
            "dynamic_resources": {"lds_config": istio.source("listeners.json")},
        })));
        istio
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send_to(self.address).unwrap()
    }

    /// Keeps Envoy in step with the API server until `request` gets `status`.
    #[track_caller]
    pub fn wait_for_status(&mut self, request: &Request, status: u16) -> Response {
        eventually(&format!("status {status}"), || {
            self.push();
            request.send_to(self.address).ok().filter(|response| response.status == status)
        })
    }

    pub fn admin(&self) -> &Admin {
        &self.envoy.as_ref().unwrap().admin
    }

    /// Waits until the hub has answered one more call.
    #[track_caller]
    pub fn wait_for_hub(&self) {
        let (admin, stat) = (self.admin(), "postern.hub.calls.answered");
        let before = admin.stat(stat);
        admin.wait_for_stat(stat, |calls| calls > before);
    }

    fn source(&self, file: &str) -> Json {
        json!({"path_config_source": {"path": self.folder.file(file)}})
    }

    fn write(&mut self, file: &str, type_name: &str, mut resource: Json) {
        resource["@type"] = json!(format!("type.googleapis.com/envoy.config.{type_name}"));
        if self.written.get(file) != Some(&resource) {
            self.folder.write(file, json!({"resources": [resource]}).to_string());
            self.written.insert(file.to_owned(), resource);
        }
    }

    fn push(&mut self) {
        self.write("routes.json", "route.v3.RouteConfiguration", self.routes());
        let mut filters = Vec::new();
        for plugin in items(&self.cluster.get("wasmplugins")["items"]).filter(|plugin| is_attached(plugin)) {
            let name = format!("infra.{}~istio-translated-wasmplugin", text(&plugin["metadata"]["name"]));
            let (file, resource) =
                (format!("{name}.json"), format!("extensions.istio.io/trafficextension/{name}"));
            self.write(
                &file,
                "core.v3.TypedExtensionConfig",
                json!({"name": resource, "typed_config": self.filter(&name, &plugin["spec"])}),
            );
            filters.push(json!({"name": resource, "config_discovery": {"config_source": self.source(&file), "type_urls": [WASM, RBAC]}}));
        }
        filters.push(json!({"name": "router", "typed_config": {"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}));
        let manager = json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
            "stat_prefix": "outbound", "use_remote_address": true, "normalize_path": true, "http_filters": filters,
            "rds": {"route_config_name": "http.80", "config_source": self.source("routes.json")},
        });
        let address =
            json!({"socket_address": {"address": self.address.ip(), "port_value": self.address.port()}});
        let listener = json!({"name": "gateway", "address": address, "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]});
        self.write("listeners.json", "listener.v3.Listener", listener);
    }

    fn routes(&self) -> Json {
        let (has_gateway, routes) =
            (!self.cluster.get("gateways/infra/gw").is_null(), self.cluster.get("httproutes"));
        let mut attached: Vec<_> = items(&routes["items"])
            .filter(|route| has_gateway && route["spec"]["parentRefs"][0]["name"] == "gw")
            .collect();
        attached.sort_by_key(|route| {
            ["creationTimestamp", "namespace", "name"].map(|field| text(&route["metadata"][field]))
        });
        let mut hosts: BTreeMap<&str, Vec<(bool, &str, String)>> = BTreeMap::new();
        for route in attached {
            for (index, rule) in items(&route["spec"]["rules"]).enumerate() {
                let generated = format!(
                    "{}.{}.{index}",
                    text(&route["metadata"]["namespace"]),
                    text(&route["metadata"]["name"])
                );
                let name = rule["name"].as_str().map_or(generated, str::to_owned);
                let matches = items(&rule["matches"])
                    .map(|it| (it["path"]["type"] == "Exact", text(&it["path"]["value"]), name.clone()));
                hosts
                    .entry(route["spec"]["hostnames"][0].as_str().unwrap_or("*"))
                    .or_default()
                    .extend(matches);
            }
        }
        hosts
            .entry("*")
            .or_default()
            .extend(self.virtual_service_prefixes.iter().map(|prefix| (false, *prefix, String::new())));
        let hosts = hosts.into_iter().map(|(host, mut matches)| {
            matches.sort_by_key(|(is_exact, path, _)| Reverse((*is_exact, path.len())));
            let routes = matches.into_iter().map(|(is_exact, path, name)| {
                let kind = if is_exact { "path" } else if path == "/" { "prefix" } else { "path_separated_prefix" };
                let metadata = json!({"filter_metadata": {"istio": {"config": "/apis/networking.istio.io/v1/namespaces/infra/virtual-service/gw"}}});
                json!({"name": name, "match": {kind: path}, "metadata": metadata, "direct_response": {"status": 200}})
            });
            json!({"name": format!("{host}:80"), "domains": [host], "routes": routes.collect::<Vec<_>>()})
        });
        json!({"name": "http.80", "ignore_port_in_host_matching": true, "virtual_hosts": hosts.collect::<Vec<_>>()})
    }

    /// If the module cannot be had, the agent puts a filter that refuses everything in its place.
    fn filter(&self, name: &str, spec: &Json) -> Json {
        let Some(module) = self.pull(text(&spec["url"]).trim_start_matches("oci://"), text(&spec["sha256"]))
        else {
            return json!({"@type": RBAC, "rules": {}});
        };
        let config = if spec["pluginConfig"].is_null() {
            String::new()
        } else {
            through_doubles(&spec["pluginConfig"])
        };
        json!({"@type": WASM, "config": {
            "name": name,
            "root_id": spec["pluginName"],
            "failure_policy": if spec["failStrategy"] == "FAIL_RELOAD" { "FAIL_RELOAD" } else { "FAIL_CLOSED" },
            "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": config},
            "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": module}}},
        }})
    }

    /// With crane, which is built on the library that Istio's agent pulls with.
    fn pull(&self, reference: &str, sha256: &str) -> Option<String> {
        assert!(reference.starts_with("127.0.0.1:"), "{reference} is not the test's registry");
        let module = self.folder.file(&format!("{sha256}.wasm"));
        if !std::path::Path::new(&module).exists() {
            let crane = |arguments: &[&str]| {
                Some(finish(Command::new("crane").args(arguments), "")).filter(|output| output.code == 0)
            };
            crane(&["digest", reference])
                .filter(|digest| sha256.is_empty() || digest.stdout.trim() == format!("sha256:{sha256}"))?;
            let manifest: Json = serde_json::from_str(&crane(&["manifest", reference])?.stdout).unwrap();
            assert_eq!(
                items(&manifest["layers"]).last().unwrap()["mediaType"],
                "application/vnd.oci.image.layer.v1.tar+gzip"
            );
            crane(&["export", reference, &self.folder.file("image.tar")])?;
            finish(
                Command::new("tar").args(["-xf", "image.tar", "plugin.wasm"]).current_dir(self.folder.path()),
                "",
            )
            .text();
            std::fs::rename(self.folder.file("plugin.wasm"), &module).unwrap();
        }
        Some(module)
    }
}

fn is_attached(plugin: &Json) -> bool {
    let is_selected = plugin["spec"]["selector"]["matchLabels"] == json!({"istio": "ingressgateway"});
    plugin["metadata"]["namespace"] == "infra"
        && (is_selected || items(&plugin["spec"]["targetRefs"]).any(|target| target["name"] == "gw"))
}

/// As Go prints a protobuf Struct: keys sorted, every number a double, and HTML's characters escaped.
fn through_doubles(json: &Json) -> String {
    match json {
        Json::Number(number) => number.as_f64().unwrap().to_string(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(through_doubles).collect::<Vec<_>>().join(","))
        }
        Json::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.iter().collect();
            format!(
                "{{{}}}",
                sorted
                    .into_iter()
                    .map(|(name, value)| format!("{}:{}", json!(name), through_doubles(value)))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        }
        other => other.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
    }
}
