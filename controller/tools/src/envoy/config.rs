//! Puts listeners, routes, clusters and the filter together: in one file, or in files that Envoy watches.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_compiler::CompiledGateway;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::PLUGIN_NAME;
use postern_shared::hostname;
use postern_shared::hub::TOKEN_VARIABLE;
use postern_shared::profile::istio;
use serde_json::{Value as Json, json};

use super::access_log::access_log;
use super::backends::{Clusters, Upstreams};
use super::routes;
use super::tls::{Certificates, Fallback};
use super::xds::{CORS_FILTER, socket_address, typed};

const WASM_TYPE: &str = "envoy.extensions.filters.http.wasm.v3.Wasm";

/// What a config needs to know that is not in the manifests.
pub struct EnvoyOptions {
    /// The address to listen on.
    pub address: &'static str,
    /// The Wasm module's bytes.
    pub module: &'static [u8],
    pub upstreams: Upstreams,
    /// How many proxies in front of Envoy append to `X-Forwarded-For`.
    /// Absent: as the Gateway's annotation says.
    pub trusted_hops: Option<u32>,
    pub certificates: Fallback,
    pub hubs: Vec<url::Url>,
    /// Every request is logged, whatever the Gateway's annotation says.
    pub logs_all: bool,
}

pub enum Module<'a> {
    Inline(&'a [u8]),
    File(&'a Path),
}

/// The parts of a Gateway's Envoy config that are the same for every replica.
pub struct EnvoyConfig<'a> {
    gateway: &'a CompiledGateway<'a>,
    pub(super) site: &'a EnvoyOptions,
    chains: Vec<Chain>,
    clusters: Vec<Json>,
    pub warnings: Vec<String>,
}

/// A filter chain: one for each of the topology's tables.
struct Chain {
    port: u16,
    name: String,
    /// The filter knows a waypoint's Service by this name of the chain.
    of_service: Option<String>,
    routes: Json,
    /// The server name, and the transport socket.
    tls: Option<(String, Json)>,
}

fn file_source(folder: &Path, name: &str) -> Json {
    json!({"path_config_source": {"path": folder.join(name)}, "resource_api_version": "V3"})
}

fn resources(name: &str, resources: impl IntoIterator<Item = Json>) -> Json {
    json!({"resources": resources.into_iter().map(|resource| typed(name, resource)).collect::<Vec<_>>()})
}

/// What every bootstrap has. The regex limit is Istio's, and the admin port is on loopback.
fn bootstrap(admin_port: Option<u16>) -> Json {
    let mut bootstrap = json!({
        "node": {"id": "postern", "cluster": "postern"},
        "layered_runtime": {"layers": [{"name": "static", "static_layer": {"re2.max_program_size.error_level": 32768}}]},
        // Compiling the module takes much memory for a moment, which Envoy would otherwise keep.
        "memory_allocator_manager": {"bytes_to_release": 32 << 20, "memory_release_interval": "1s"},
    });
    if let Some(port) = admin_port {
        bootstrap["admin"] = json!({"address": socket_address("127.0.0.1", port)});
    }
    bootstrap
}

impl<'a> EnvoyConfig<'a> {
    pub fn new(snapshot: &Snapshot, gateway: &'a CompiledGateway<'a>, site: &'a EnvoyOptions) -> Self {
        let topology = &gateway.topology;
        let certificates = Certificates { snapshot, fallback: &site.certificates };
        let (mut clusters, mut warnings) = (Clusters::new(snapshot, &site.upstreams), Vec::new());
        let chains = topology.tables.iter().map(|table| {
            let listener = topology.tls_listener(table);
            let name = match listener {
                Some(listener) => {
                    format!("https.{}.{}", table.port, listener.spec.hostname.replace('*', "_"))
                }
                None => format!("http.{}", table.port),
            };
            let tls = listener.map(|listener| {
                let socket = certificates.downstream_socket(
                    (&topology.gateway.key, topology.spec),
                    listener,
                    &mut warnings,
                );
                (listener.spec.hostname.clone(), socket)
            });
            Chain {
                port: table.port,
                of_service: table
                    .service
                    .as_ref()
                    .map(|service| istio::waypoint_chain(service, table.proxy_port)),
                routes: routes::table(&name, gateway, table, &mut clusters, &mut warnings),
                name,
                tls,
            }
        });
        let chains = chains.collect();
        for service in clusters.unused_upstreams() {
            warnings
                .push(format!("--upstream names the Service {service}, which no route sends requests to"));
        }
        warnings.sort();
        warnings.dedup();
        Self { gateway, site, chains, clusters: clusters.into_list(&site.hubs), warnings }
    }

    /// The listeners' ports, in the order in which the Gateway first names them.
    pub fn ports(&self) -> Vec<u16> {
        let mut ports = Vec::new();
        for chain in &self.chains {
            if !ports.contains(&chain.port) {
                ports.push(chain.port);
            }
        }
        ports
    }

    /// A whole bootstrap, which needs no other file if the module is inline. `bound` maps listeners' ports.
    pub fn standalone(
        &self,
        bound: &BTreeMap<u16, u16>,
        module: &Module<'_>,
        admin_port: Option<u16>,
    ) -> Json {
        let filter = json!({"name": PLUGIN_NAME, "typed_config": self.wasm_filter(bound, module)});
        let mut bootstrap = bootstrap(admin_port);
        bootstrap["static_resources"] = json!({
            "listeners": self.listeners(bound, &filter, |chain| ("route_config", chain.routes.clone())),
            "clusters": self.clusters,
        });
        bootstrap
    }

    /// The bootstrap of an Envoy that takes the rest from [`Self::watched_files`].
    pub(super) fn watching_bootstrap(folder: &Path, admin_port: u16) -> Json {
        let mut bootstrap = bootstrap(Some(admin_port));
        bootstrap["dynamic_resources"] = json!({"cds_config": file_source(folder, "clusters.json"), "lds_config": file_source(folder, "listeners.json")});
        bootstrap
    }

    /// In the order to write them: policy before routes, so that no new route is live without it.
    pub(super) fn watched_files(
        &self,
        folder: &Path,
        bound: &BTreeMap<u16, u16>,
        module: &Module<'_>,
    ) -> Vec<(String, Json)> {
        let extension = json!({"name": PLUGIN_NAME, "typed_config": self.wasm_filter(bound, module)});
        let filter = json!({"name": PLUGIN_NAME, "config_discovery": {
            "config_source": file_source(folder, "filter.json"),
            "type_urls": [format!("type.googleapis.com/{WASM_TYPE}")],
        }});
        let routes_file = |chain: &Chain| format!("routes-{}.json", chain.name);
        let listeners = self.listeners(bound, &filter, |chain| {
            ("rds", json!({"route_config_name": chain.name, "config_source": file_source(folder, &routes_file(chain))}))
        });
        let mut files = vec![
            ("clusters.json".to_owned(), resources("envoy.config.cluster.v3.Cluster", self.clusters.clone())),
            ("filter.json".to_owned(), resources("envoy.config.core.v3.TypedExtensionConfig", [extension])),
        ];
        files.extend(self.chains.iter().map(|chain| {
            (
                routes_file(chain),
                resources("envoy.config.route.v3.RouteConfiguration", [chain.routes.clone()]),
            )
        }));
        files.push(("listeners.json".to_owned(), resources("envoy.config.listener.v3.Listener", listeners)));
        files
    }

    fn logs_all(&self) -> bool {
        self.site.logs_all || self.gateway.config.reporting.logs_allowed
    }

    fn trusted_hops(&self) -> u32 {
        self.site.trusted_hops.unwrap_or(self.gateway.config.trusted_hops)
    }

    fn wasm_filter(&self, bound: &BTreeMap<u16, u16>, module: &Module<'_>) -> Json {
        let mut config = self.gateway.config_on(|port| bound.get(&port).copied().unwrap_or(port));
        config.trusted_hops = self.trusted_hops();
        config.reporting.logs_allowed = self.logs_all();
        let code = match module {
            Module::Inline(bytes) => {
                json!({"inline_bytes": STANDARD.encode(postern_wasm::padded_for_bootstrap(bytes))})
            }
            Module::File(path) => json!({"filename": path}),
        };
        let plugin = json!({
            "name": PLUGIN_NAME,
            "root_id": PLUGIN_NAME,
            "failure_policy": "FAIL_RELOAD",
            "allow_on_headers_stop_iteration": config.holds_headers,
            "configuration": typed("google.protobuf.StringValue", json!({"value": json!(config).to_string()})),
            "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": code}, "environment_variables": {"host_env_keys": [TOKEN_VARIABLE]}},
        });
        typed(WASM_TYPE, json!({"config": plugin}))
    }

    fn listeners(
        &self,
        bound: &BTreeMap<u16, u16>,
        filter: &Json,
        routing: impl Fn(&Chain) -> (&'static str, Json),
    ) -> Vec<Json> {
        let listener = |port: u16| {
            let chains = || self.chains.iter().filter(|chain| chain.port == port);
            let mut listener = json!({
                "name": format!("port-{port}"),
                "address": socket_address(self.site.address, bound.get(&port).copied().unwrap_or(port)),
                "filter_chains": chains().map(|chain| self.filter_chain(chain, filter, routing(chain))).collect::<Vec<_>>(),
            });
            if chains().any(|chain| chain.tls.is_some()) {
                let inspector =
                    typed("envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector", json!({}));
                listener["listener_filters"] =
                    json!([{"name": "envoy.filters.listener.tls_inspector", "typed_config": inspector}]);
            }
            listener
        };
        self.ports().into_iter().map(listener).collect()
    }

    /// The chain has the settings that Istio gives a gateway, where they bear on a verdict.
    fn filter_chain(&self, chain: &Chain, filter: &Json, (routing_key, routing): (&str, Json)) -> Json {
        let manager = json!({
            "stat_prefix": "gateway",
            "use_remote_address": chain.of_service.is_none(),
            "xff_num_trusted_hops": self.trusted_hops(),
            "normalize_path": true,
            "path_with_escaped_slashes_action": "KEEP_UNCHANGED",
            "forward_client_cert_details": "SANITIZE_SET",
            "set_current_client_cert_details": {"subject": true, "uri": true, "dns": true, "cert": true},
            "access_log": access_log(self.logs_all()),
            "upgrade_configs": [{"upgrade_type": "websocket"}],
            routing_key: routing,
            "http_filters": [
                filter,
                {"name": CORS_FILTER, "typed_config": typed("envoy.extensions.filters.http.cors.v3.Cors", json!({}))},
                {"name": "envoy.filters.http.router", "typed_config": typed("envoy.extensions.filters.http.router.v3.Router", json!({}))},
            ],
        });
        let manager = typed(
            "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
            manager,
        );
        let mut json = json!({"filters": [{"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}]});
        if let Some(name) = &chain.of_service {
            json["name"] = json!(name);
        }
        if let Some((server_name, socket)) = &chain.tls {
            json["transport_socket"] = socket.clone();
            if server_name != hostname::ANY {
                json["filter_chain_match"] = json!({"server_names": [server_name]});
            }
        }
        json
    }
}
