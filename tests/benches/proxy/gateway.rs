//! A listener for one side of a comparison. All sides have the same routes and settings; only the filters differ.

use std::net::SocketAddr;

use postern_tests::manifest::object;
use postern_tests::{Folder, Hub, PlainEnvoy, Recording, Scenario, free_port, postern};
use serde_json::{Value as Json, json};

use crate::client::{BACKEND_BODY, Client, Expected};
use crate::rounds::{Case, Checks};

const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";
const HUB_CLUSTER: &str = "postern-hub";

/// Where a gateway's routes come from, and where they lead.
#[derive(Clone, Copy, Default)]
pub(crate) struct Setting {
    /// The listener and the routes are those that istiod sent, and not those of `postern compile`.
    pub(crate) is_recorded: bool,
    /// Absent: the routes answer by themselves.
    pub(crate) backend: Option<SocketAddr>,
}

pub(crate) struct Gateway {
    pub(crate) bootstrap: Json,
    port: u16,
    setting: Setting,
    hub: Option<Hub>,
    /// It holds the module's file, if there is one.
    folder: Folder,
}

pub(crate) fn typed(name: &str, mut fields: Json) -> Json {
    fields["@type"] = json!(format!("type.googleapis.com/{name}"));
    fields
}

/// `kind` is the type's name below `envoy.extensions.filters.http`.
pub(crate) fn filter(kind: &str, fields: Json) -> Json {
    let name = format!("envoy.filters.http.{}", kind.split('.').next().unwrap());
    json!({"name": name, "typed_config": typed(&format!("envoy.extensions.filters.http.{kind}"), fields)})
}

fn socket(address: SocketAddr) -> Json {
    json!({"socket_address": {"address": address.ip(), "port_value": address.port()}})
}

pub(crate) fn cluster(name: &str, address: SocketAddr) -> Json {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(address)}}]}]);
    json!({"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
}

/// Another Envoy, which answers every request. Its CPU does not count.
pub(crate) fn start_backend() -> (PlainEnvoy, SocketAddr) {
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let answer = json!({"status": 200, "body": {"inline_string": BACKEND_BODY}});
    let host = json!({"name": "all", "domains": ["*"], "routes": [{"match": {"prefix": ""}, "direct_response": answer}]});
    let manager = typed(
        "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        json!({"stat_prefix": "backend", "route_config": {"virtual_hosts": [host]}, "http_filters": [filter("router.v3.Router", json!({}))]}),
    );
    let chain = json!({"filters": [{"name": "manager", "typed_config": manager}]});
    let listener = json!({"address": socket(address), "filter_chains": [chain]});
    (PlainEnvoy::start(json!({"static_resources": {"listeners": [listener]}})), address)
}

/// What istiod sent for the route `a/orders`, with the config of `manifests` in its plugin.
fn recorded_bootstrap(manifests: &str, port: u16, setting: Setting, folder: &Folder) -> Json {
    let version = Scenario::recorded_versions().pop().unwrap();
    let recording = Recording::read(&Scenario::recording_file("one-route", &version));
    let selector = json!({"gateway.networking.k8s.io/gateway-name": "gw"});
    let spec = json!({"selector": selector, "ports": [{"name": "http", "port": 80, "targetPort": port}]});
    let service = object("v1", "Service", "infra/gw-istio", json!({"spec": spec}));
    let file = folder.write("all.yaml", [manifests, &service].concat());
    let config = postern(&["compile", "-o", "config", "-f", &file]).text();
    postern(&["module", "-o", &folder.file("module")]).text();
    let plugin =
        json!({"name": "postern", "typed_config": recording.plugin(&folder.file("module"), &config)});
    let listeners = recording.listeners(|_| ([127, 0, 0, 1], port).into(), &[plugin]);
    let clusters = setting.backend.map(|backend| recording.clusters(|_| backend)).unwrap_or_default();
    json!({"node": recording.node(), "static_resources": {"listeners": listeners, "clusters": clusters}})
}

fn compiled_bootstrap(
    manifests: &str,
    port: u16,
    setting: Setting,
    hub: Option<&Hub>,
    folder: &Folder,
) -> Json {
    let mut flags = vec![format!("--port={port}")];
    if let Some(hub) = hub {
        flags.extend([format!("--hub={}", hub.url), format!("--secret-file={}", hub.secret_file())]);
    }
    let file = folder.write("all.yaml", manifests);
    let arguments =
        ["compile", "-o", "envoy", "-f", &file].into_iter().chain(flags.iter().map(String::as_str));
    let mut bootstrap = postern(&arguments.collect::<Vec<_>>()).json();
    let clusters = bootstrap["static_resources"]["clusters"].as_array_mut().unwrap();
    let kept = clusters.iter().filter_map(|stated| match stated["name"].as_str().unwrap() {
        HUB_CLUSTER => Some(stated.clone()),
        name => setting.backend.map(|backend| cluster(name, backend)),
    });
    *clusters = kept.collect();
    let filters = bootstrap.pointer_mut(MANAGER).unwrap()["http_filters"].as_array_mut().unwrap();
    filters.retain(|filter| filter["name"] != "envoy.filters.http.cors");
    bootstrap
}

impl Gateway {
    /// With Postern's filter.
    pub(crate) fn of(manifests: &str, setting: Setting) -> Self {
        Self::with_hub(manifests, setting, None)
    }

    pub(crate) fn with_hub(manifests: &str, setting: Setting, hub: Option<Hub>) -> Self {
        let (folder, port) = (Folder::with(&[]), free_port());
        let mut bootstrap = if setting.is_recorded {
            recorded_bootstrap(manifests, port, setting, &folder)
        } else {
            compiled_bootstrap(manifests, port, setting, hub.as_ref(), &folder)
        };
        bootstrap["static_resources"]["listeners"][0]["name"] = json!(format!("port-{port}"));
        let mut gateway = Self { bootstrap, port, setting, hub, folder };
        for route in gateway.routes().filter(|_| setting.backend.is_none()) {
            let route = route.as_object_mut().unwrap();
            route.retain(|field, _| ["name", "match", "metadata"].contains(&field.as_str()));
            route.insert("direct_response".to_owned(), json!({"status": 200}));
        }
        let token = gateway.hub.as_ref().map(|hub| hub.token("infra/gw"));
        let machine = &mut gateway.plugin()["vm_config"];
        // Or else two sides would share a VM, and their counters.
        machine["vm_id"] = json!(format!("port-{port}"));
        if let Some(token) = token {
            machine["environment_variables"] = json!({"key_values": {"POSTERN_HUB_TOKEN": token}});
        }
        if let Ok(file) = std::env::var("MODULE") {
            machine["code"] = json!({"local": {"filename": file}});
        }
        gateway
    }

    pub(crate) fn filters(&mut self) -> &mut Vec<Json> {
        self.bootstrap.pointer_mut(MANAGER).unwrap()["http_filters"].as_array_mut().unwrap()
    }

    pub(crate) fn plugin(&mut self) -> &mut Json {
        &mut self.filters()[0]["typed_config"]["config"]
    }

    pub(crate) fn routes(&mut self) -> impl Iterator<Item = &mut Json> {
        let manager = self.bootstrap.pointer_mut(MANAGER).unwrap();
        let hosts = manager["route_config"]["virtual_hosts"].as_array_mut().unwrap();
        hosts.iter_mut().flat_map(|host| host["routes"].as_array_mut().unwrap())
    }

    /// With these in place of Postern's.
    pub(crate) fn with_filters(mut self, filters: impl IntoIterator<Item = Json>) -> Self {
        self.filters().splice(..1, filters);
        self
    }

    /// With another module in the place of Postern's.
    pub(crate) fn with_module(mut self, module: &[u8], config: &str) -> Self {
        let file = self.folder.write("module", module);
        let plugin = self.plugin();
        plugin["vm_config"]["code"] = json!({"local": {"filename": file}});
        plugin["configuration"]["value"] = json!(config);
        self
    }

    /// Each worker gets as many connections.
    pub(crate) fn balanced(mut self) -> Self {
        self.bootstrap["static_resources"]["listeners"][0]["connection_balance_config"] =
            json!({"exact_balance": {}});
        self
    }

    pub(crate) fn case(self, name: &'static str, clients: &[Client], checks: Checks) -> Case {
        Case {
            name,
            bootstrap: self.bootstrap,
            port: self.port,
            clients: clients.to_vec(),
            expected: Expected { status: 200, body: self.setting.backend.map_or("", |_| BACKEND_BODY) },
            checks,
            process_ids: self.hub.iter().map(|hub| hub.process.id()).collect(),
            servers: vec![Box::new(self.hub), Box::new(self.folder)],
        }
    }
}
