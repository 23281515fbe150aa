//! Stands in for istiod and its agent where they cannot run. It shares no code with Postern.
//!
//! It gives a real Envoy the listener, routes and clusters that real istiod sent for the Gateway `infra/gw` and
//! the route `a/orders`. Only the plugins follow the cluster: each is a filter of the recorded form, with its
//! module pulled by digest and its config's numbers passed as doubles.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value as Json, json};

use crate::recording::load_assignment;
use crate::{
    Admin, Folder, Kubernetes, PlainEnvoy, Recording, Request, Response, Scenario, Server, eventually,
    finish, free_port,
};

const WASM: &str = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
const RBAC: &str = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";

pub struct Istio<'a> {
    cluster: &'a Kubernetes,
    recording: Recording,
    _backend: Server,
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
        let assignment = load_assignment(name, ([127, 0, 0, 1], port).into());
        Self::with_clusters(cluster, address, &[json!({"name": name, "load_assignment": assignment})])
    }

    fn with_clusters(cluster: &'a Kubernetes, address: SocketAddr, clusters: &[Json]) -> Self {
        let service = json!({"metadata": {"labels": {"gateway.networking.k8s.io/gateway-name": "gw"}}, "spec": {"ports": [{"port": 80, "targetPort": address.port()}]}});
        cluster.apply(&crate::manifest::object("v1", "Service", "infra/gw-istio", service));
        let (recording, backend) = (recorded("one-route"), SocketAddr::from(([127, 0, 0, 1], free_port())));
        let (node, clusters) = (recording.node(), [clusters, &recording.clusters(|_| backend)].concat());
        let mut istio = Self {
            cluster,
            recording,
            _backend: Server::echo(backend, "a/orders"),
            envoy: None,
            written: BTreeMap::new(),
            folder: Folder::with(&[]),
            address,
        };
        istio.push();
        istio.envoy = Some(PlainEnvoy::start(json!({
            "node": node,
            "static_resources": {"clusters": clusters},
            "dynamic_resources": {"lds_config": istio.source("listeners.json")},
        })));
        istio
    }

    /// Adds a VirtualService's route for `/legacy`.
    pub fn add_virtual_service(&mut self) {
        self.recording = recorded("one-route-beside-a-virtual-service");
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
        let listener = self.recording.listeners(|_| self.address, &filters).remove(0);
        self.write("listeners.json", "listener.v3.Listener", listener);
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
        let mut filter = self.recording.plugin(&module, &config);
        let plugin = &mut filter["config"];
        (plugin["name"], plugin["root_id"]) = (json!(name), spec["pluginName"].clone());
        if spec["failStrategy"] != "FAIL_RELOAD" {
            plugin["failure_policy"] = json!("FAIL_CLOSED");
        }
        filter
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

fn recorded(scenario: &str) -> Recording {
    Recording::read(&Scenario::recording_file(scenario, "1.30.3"))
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
