//! What istiod made for the waypoint of `tests/istio/waypoint.yaml`, in real Envoy, and what it must do there.
//!
//! The filters that only Istio's build of Envoy has are left out. In the place of ztunnel, more listeners of the same
//! Envoy open the tunnels, each with one namespace's certificate.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::{Value as Json, json};

use crate::recording::{edit_all, is_the_hubs, items, load_assignment, remove};
use crate::{
    Authority, Backends, Folder, Identity, PlainEnvoy, Recording, Request, Response, Scenario, free_port,
    get, postern, repository,
};

const CALLERS: [&str; 2] = ["red", "blue"];
const SERVICES: [&str; 3] = ["app.red", "admin.red", "app.blue"];

pub struct Waypoint {
    /// The port of the tunnel from each namespace to each Service.
    tunnels: BTreeMap<(&'static str, &'static str), u16>,
    _envoy: PlainEnvoy,
    _backends: Backends,
    _folder: Folder,
}

fn typed(name: &str, mut fields: Json) -> Json {
    fields["@type"] = format!("type.googleapis.com/envoy.extensions.{name}").into();
    fields
}

fn loopback(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

fn socket(port: u16) -> Json {
    json!({"socket_address": {"address": "127.0.0.1", "port_value": port}})
}

fn certificates(identity: &Identity) -> Json {
    json!([{"certificate_chain": {"inline_string": identity.certificate}, "private_key": {"inline_string": identity.key}}])
}

impl Waypoint {
    pub fn manifests() -> String {
        format!("---\n{}", std::fs::read_to_string(repository("tests/istio/waypoint.yaml")).unwrap())
    }

    pub fn recording_file(version: &str) -> PathBuf {
        Scenario::recording_file("waypoint", version)
    }

    /// `hub` is where the recorded cluster of the hub is to lead.
    pub fn start(recording: &Recording, config: &Json, hub: SocketAddr) -> Self {
        let (folder, authority, port) = (Folder::with(&[]), Authority::new("mesh"), free_port());
        let backends = Backends::start(|_| loopback(free_port()));
        postern(&["module", "-o", &folder.file("module")]).text();
        // Envoy asks for the plugin only once it has accepted the listener, so its form is that of a gateway's.
        let of_gateway = Recording::read(&Scenario::recording_file("one-route", "1.30.3"));
        let plugin = of_gateway.plugin(&folder.file("module"), &config.to_string());

        let mut listeners: Vec<Json> = ["connect_terminate", "main_internal"]
            .map(|name| named(&recording.listeners, name).clone())
            .into();
        listeners[0]["address"] = socket(port);
        remove(&mut listeners[0], &["additional_addresses"]);
        for listener in &mut listeners {
            edit_all(listener, &mut |json| for_upstream_envoy(json, &plugin, &authority));
        }
        let mut clusters = vec![named(&recording.clusters, "main_internal").clone()];
        for cluster in recording.clusters.iter().filter(|cluster| cluster["name"] != "main_internal") {
            let (name, service) = (
                cluster["name"].as_str().unwrap(),
                &cluster["metadata"]["filter_metadata"]["istio"]["services"][0],
            );
            let address = match service["name"].as_str() {
                _ if is_the_hubs(cluster) => hub,
                Some(service_name) => {
                    backends.address(&format!("{}/{service_name}", service["namespace"].as_str().unwrap()))
                }
                None => continue,
            };
            clusters.push(json!({"name": name, "load_assignment": load_assignment(name, address)}));
        }
        // The chains for calls to pods name it.
        clusters.push(json!({"name": "encap"}));

        let mut tunnels = BTreeMap::new();
        for caller in CALLERS {
            clusters.push(tunnel_cluster(caller, port, &authority));
            for service in SERVICES {
                let entrance = *tunnels.entry((caller, service)).or_insert(free_port());
                listeners.push(tunnel_listener(entrance, caller, &cluster_address(&listeners[1], service)));
            }
        }
        let internal = typed("bootstrap.internal_listener.v3.InternalListener", json!({}));
        let envoy = PlainEnvoy::start(json!({
            "node": of_gateway.node(),
            "bootstrap_extensions": [{"name": "envoy.bootstrap.internal_listener", "typed_config": internal}],
            "static_resources": {"listeners": listeners, "clusters": clusters},
        }));
        Self { tunnels, _envoy: envoy, _backends: backends, _folder: folder }
    }

    #[track_caller]
    fn call(&self, caller: &'static str, service: &'static str, request: &Request) -> Response {
        request.send(self.tunnels[&(caller, service)])
    }

    /// It uses up the limit of `/reports`.
    pub fn check_verdicts(&self) {
        // The second time, the worker remembers how it bound each request.
        for _ in 0..2 {
            assert_eq!(self.call("red", "app.red", &get("/")).echo()["backend"], "red/app");
            assert_eq!(self.call("red", "admin.red", &get("/")).status, 401);
            assert_eq!(
                self.call("red", "admin.red", &get("/").host("app.red.svc.cluster.local")).status,
                401
            );
            assert_eq!(self.call("red", "admin.red", &get("/").bearer("red")).echo()["backend"], "red/admin");

            for (service, request) in [("app.red", get("/")), ("admin.red", get("/").bearer("red"))] {
                assert_eq!(self.call("blue", service, &request).status, 403, "a caller of another tenant");
            }
            assert_eq!(self.call("blue", "app.blue", &get("/")).echo()["backend"], "blue/app");
            assert_eq!(self.call("red", "app.blue", &get("/")).status, 403);
            let detour = self.call("blue", "app.blue", &get("/theirs"));
            assert!(
                detour.status == 403 && detour.reason().contains("another tenant's backend"),
                "{detour:?}"
            );

            let forged = get("/office").header("x-forwarded-for", "192.0.2.1");
            assert_eq!(self.call("red", "app.red", &forged).status, 403);
        }
        assert_eq!([(); 3].map(|()| self.call("red", "app.red", &get("/reports")).status), [200, 200, 429]);
    }
}

fn named<'a>(resources: &'a [Json], name: &str) -> &'a Json {
    resources.iter().find(|resource| resource["name"] == name).unwrap()
}

/// Changes what needs Istio's build of Envoy, or its agent.
fn for_upstream_envoy(json: &mut Json, plugin: &Json, authority: &Authority) {
    if let Some(filters) = json.get_mut("http_filters").and_then(Json::as_array_mut) {
        filters.retain(|filter| !filter["name"].as_str().unwrap().ends_with("_peer_metadata"));
        remove(json, &["tracing"]);
    } else if !json["config_discovery"].is_null() {
        *json = json!({"name": json["name"], "typed_config": plugin});
    } else if *json == "istio.hashable_string" {
        *json = "envoy.string".into();
    } else if !json["tls_certificate_sds_secret_configs"].is_null() {
        json["tls_certificates"] =
            certificates(&authority.issue("spiffe://cluster.local/ns/infra/sa/waypoint"));
        json["validation_context"] = json["combined_validation_context"]["default_validation_context"].take();
        json["validation_context"]["trusted_ca"] = json!({"inline_string": authority.pem()});
        remove(json, &["tls_certificate_sds_secret_configs", "combined_validation_context"]);
    }
}

/// The address by which the listener chooses the Service's filter chain.
fn cluster_address(listener: &Json, service: &str) -> String {
    let mut ranges = items(
        &listener["filter_chain_matcher"]["matcher_tree"]["custom_match"]["typed_config"]["range_matchers"],
    );
    let range = ranges.find(|range| range["on_match"].to_string().contains(&format!("|{service}.svc")));
    format!("{}:80", range.unwrap()["ranges"][0]["address_prefix"].as_str().unwrap())
}

fn tunnel_listener(port: u16, caller: &str, destination: &str) -> Json {
    let proxy =
        json!({"stat_prefix": "tunnel", "cluster": caller, "tunneling_config": {"hostname": destination}});
    let filter =
        json!({"name": "tunnel", "typed_config": typed("filters.network.tcp_proxy.v3.TcpProxy", proxy)});
    json!({"name": format!("tunnel-{port}"), "address": socket(port), "filter_chains": [{"filters": [filter]}]})
}

fn tunnel_cluster(caller: &str, port: u16, authority: &Authority) -> Json {
    let tls = json!({"common_tls_context": {
        "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
        "alpn_protocols": ["h2"],
        "tls_certificates": certificates(&authority.issue(&format!("spiffe://cluster.local/ns/{caller}/sa/app"))),
    }});
    let options = typed(
        "upstreams.http.v3.HttpProtocolOptions",
        json!({"explicit_http_config": {"http2_protocol_options": {}}}),
    );
    json!({
        "name": caller,
        "load_assignment": load_assignment(caller, loopback(port)),
        "typed_extension_protocol_options": {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options},
        "transport_socket": {"name": "tls", "typed_config": typed("transport_sockets.tls.v3.UpstreamTlsContext", tls)},
    })
}
