//! What istiod sent a gateway, kept so that Envoy can be given the same where there is no Istio.

use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::scenario::CERTIFICATE;

const MANAGER: &str = "envoy.filters.network.http_connection_manager";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Recording {
    /// The part of the proxy's own metadata that a filter can depend on.
    pub node: Json,
    pub listeners: Vec<Json>,
    pub routes: Vec<Json>,
    /// Those that the routes and the listeners name, and the hub's.
    pub clusters: Vec<Json>,
    /// The filters that came apart from the listeners, without their module and its config.
    pub filters: Vec<Json>,
}

pub(crate) fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn items_mut(list: Option<&mut Json>) -> impl Iterator<Item = &mut Json> {
    list.and_then(Json::as_array_mut).into_iter().flatten()
}

pub(crate) fn is_the_hubs(cluster: &Json) -> bool {
    cluster["name"].as_str().is_some_and(|name| name.contains("||postern-hub."))
}

/// Calls `edit` on every value, the outer ones first.
pub(crate) fn edit_all(json: &mut Json, edit: &mut impl FnMut(&mut Json)) {
    edit(json);
    let inner: Vec<&mut Json> = match json {
        Json::Array(items) => items.iter_mut().collect(),
        Json::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    for value in inner {
        edit_all(value, edit);
    }
}

pub(crate) fn remove(object: &mut Json, names: &[&str]) {
    for name in names {
        object.as_object_mut().unwrap().remove(*name);
    }
}

impl Recording {
    /// From Envoy's `/config_dump`.
    pub(crate) fn of(dump: &Json) -> Self {
        let resources = |list: &str, pointer: &str| {
            let entries = items(&dump["configs"]).flat_map(|config| items(&config[list]));
            let mut resources: Vec<Json> =
                entries.filter_map(|entry| entry.pointer(pointer)).cloned().collect();
            for resource in &mut resources {
                remove(resource, &["@type"]);
            }
            resources.sort_by_key(|resource| resource["name"].to_string());
            resources
        };
        let routes = resources("dynamic_route_configs", "/route_config");
        let listeners = resources("dynamic_listeners", "/active_state/listener");
        let named = json!([&routes, &listeners]).to_string();
        let mut clusters = resources("dynamic_active_clusters", "/cluster");
        clusters.retain(|cluster| named.contains(&cluster["name"].to_string()) || is_the_hubs(cluster));
        for cluster in clusters.iter_mut().filter(|cluster| !is_the_hubs(cluster)) {
            // These are for mTLS to a backend's sidecar, which needs certificates from istiod.
            remove(cluster, &["transport_socket_matches"]);
        }
        let mut filters = resources("ecds_filters", "/ecds_filter");
        for filter in &mut filters {
            let plugin = &mut filter["typed_config"]["config"];
            (plugin["configuration"]["value"], plugin["vm_config"]["code"]) = (Json::Null, Json::Null);
        }
        let stated = &dump["configs"][0]["bootstrap"]["node"]["metadata"];
        let mut node = json!({"ISTIO_VERSION": stated["ISTIO_VERSION"], "PROXY_CONFIG": {}});
        if let Some(topology) = stated["PROXY_CONFIG"].get("gatewayTopology") {
            node["PROXY_CONFIG"]["gatewayTopology"] = topology.clone();
        }
        Self { node, listeners, routes, clusters, filters }
    }

    pub fn read(file: &Path) -> Self {
        let text = std::fs::read_to_string(file).unwrap_or_else(|error| {
            panic!("cannot read {}: {error}; `make record-istio` writes it", file.display())
        });
        serde_json::from_str(&text).unwrap()
    }

    /// With one resource to a line, so that a change shows which.
    pub fn write(&self, file: &Path) {
        let list = |name: &str, resources: &[Json]| {
            let lines: Vec<String> = resources.iter().map(|resource| format!("\n    {resource}")).collect();
            format!("  \"{name}\": [{}\n  ]", lines.join(","))
        };
        let fields = [
            format!("  \"node\": {}", self.node),
            list("listeners", &self.listeners),
            list("routes", &self.routes),
            list("clusters", &self.clusters),
            list("filters", &self.filters),
        ];
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, format!("{{\n{}\n}}\n", fields.join(",\n"))).unwrap();
    }

    pub fn node(&self) -> Json {
        json!({"id": "router~gw", "cluster": "gw", "metadata": self.node})
    }

    /// The recorded plugin, with a module and its config.
    pub fn plugin(&self, module_file: &str, config: &str) -> Json {
        let mut filter = self.filters[0]["typed_config"].clone();
        filter["config"]["configuration"]["value"] = json!(config);
        filter["config"]["vm_config"]["code"] = json!({"local": {"filename": module_file}});
        filter
    }

    /// The listeners, with their routes and certificates inside them. `address` gives each recorded port its
    /// new address, and `plugins` stand where the first recorded plugin did.
    pub fn listeners(&self, address: impl Fn(u16) -> SocketAddr, plugins: &[Json]) -> Vec<Json> {
        let mut listeners = self.listeners.clone();
        for listener in &mut listeners {
            let socket = &mut listener["address"]["socket_address"];
            let address = address(socket["port_value"].as_u64().unwrap().try_into().unwrap());
            *socket = json!({"address": address.ip(), "port_value": address.port()});
            for chain in items_mut(listener.get_mut("filter_chains")) {
                if let Some(tls) = chain.pointer_mut("/transport_socket/typed_config/common_tls_context") {
                    remove(tls, &["tls_certificate_sds_secret_configs"]);
                    let [chain, key] =
                        [&CERTIFICATE.certificate, &CERTIFICATE.key].map(|pem| json!({"inline_string": pem}));
                    tls["tls_certificates"] = json!([{"certificate_chain": chain, "private_key": key}]);
                }
                for filter in items_mut(chain.get_mut("filters")).filter(|filter| filter["name"] == MANAGER) {
                    self.complete_manager(&mut filter["typed_config"], plugins);
                }
            }
        }
        listeners
    }

    fn complete_manager(&self, manager: &mut Json, plugins: &[Json]) {
        let table = self.routes.iter().find(|table| table["name"] == manager["rds"]["route_config_name"]);
        manager["route_config"] = table.unwrap().clone();
        remove(manager, &["rds"]);
        let filters = manager["http_filters"].as_array_mut().unwrap();
        let is_a_plugin = |filter: &Json| !filter["config_discovery"].is_null();
        let first = filters.iter().position(is_a_plugin).expect("the recording has no plugin");
        filters.retain(|filter| !is_a_plugin(filter));
        filters.splice(first..first, plugins.iter().cloned());
    }

    /// The clusters, each with one endpoint. `address` gives that for a Service's `namespace/name`.
    pub fn clusters(&self, address: impl Fn(&str) -> SocketAddr) -> Vec<Json> {
        let mut clusters = self.clusters.clone();
        clusters.retain(|cluster| !is_the_hubs(cluster));
        for cluster in &mut clusters {
            let service = &cluster["metadata"]["filter_metadata"]["istio"]["services"][0];
            let address =
                address(&["namespace", "name"].map(|field| service[field].as_str().unwrap()).join("/"));
            remove(cluster, &["type", "eds_cluster_config"]);
            cluster["load_assignment"] = load_assignment(cluster["name"].as_str().unwrap(), address);
        }
        clusters
    }
}

pub(crate) fn load_assignment(cluster: &str, address: SocketAddr) -> Json {
    let socket = json!({"socket_address": {"address": address.ip(), "port_value": address.port()}});
    json!({"cluster_name": cluster, "endpoints": [{"lb_endpoints": [{"endpoint": {"address": socket}}]}]})
}
