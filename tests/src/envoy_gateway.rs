//! The manifests of `tests/envoy-gateway`, on real Envoy Gateway in its standalone mode or on a recording of it.
//!
//! Envoy Gateway listens on every address, so it runs only under `scripts/isolated`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value as Json, json};

use crate::manifest::object;
use crate::mesh::{assert_isolated, file_beside, program};
use crate::recording::{edit_all, load_assignment, remove};
use crate::{
    Admin, Backends, Folder, PlainEnvoy, Process, Recording, documents, finish, free_port, get, postern,
    repository,
};

const API: &str = "gateway.envoyproxy.io/v1alpha1";
/// Envoy Gateway runs the program that it finds under this number, and does not ask for its version.
const ENVOY_VERSION: &str = "1.39.0";
/// Those of the listeners `public` and `tenants`.
pub const PORTS: [u16; 2] = [9080, 9081];

pub fn manifests() -> String {
    format!("---\n{}", std::fs::read_to_string(repository("tests/envoy-gateway/input.yaml")).unwrap())
}

pub fn recordings() -> PathBuf {
    repository("tests/envoy-gateway/recordings")
}

/// It uses up the limit of `/reports`.
pub fn check_verdicts([public, tenants]: [u16; 2]) {
    // The second time, the worker remembers how it bound each request.
    for _ in 0..2 {
        assert_eq!(get("/").send(public).echo()["backend"], "red/app");
        assert_eq!(get("/orders").send(public).status, 401);
        assert_eq!(get("/orders").bearer("red").send(public).status, 200);
        assert_eq!(get("/blue").send(public).echo()["backend"], "blue/app");
        assert_eq!(get("/reports/7").send(public).status, 401, "a regex goes before a prefix");
        assert_eq!(get("/orders").host("other.test").send(public).status, 404);
        let callers = ["", "red", "blue"].map(|key| get("/").bearer(key).send(tenants).status);
        assert_eq!(callers, [401, 200, 403]);
    }
    assert_eq!([(); 3].map(|()| get("/reports").send(public).status), [200, 200, 429]);
}

pub struct EnvoyGateway {
    pub process: Process,
    admin: Admin,
    folder: Folder,
    _backends: Backends,
}

impl EnvoyGateway {
    /// The CRD of its release, which is kept beside the program.
    pub fn extension_policy_crd() -> String {
        file_beside("envoy-gateway", "gateway.envoyproxy.io_envoyextensionpolicies.yaml")
    }

    /// Such as `v1.9.0`.
    pub fn version() -> String {
        let output = finish(Command::new(program("envoy-gateway")).args(["version", "-o", "json"]), "");
        output.json()["envoyGatewayVersion"].as_str().unwrap().to_owned()
    }

    /// `extensions` are EnvoyExtensionPolicies.
    pub fn start(extensions: &str, hub: SocketAddr) -> Self {
        assert_isolated();
        let folder = Folder::with(&[("resources/.keep", "")]);
        postern(&["module", "-o", &folder.file("module")]).text();
        let envoy = PathBuf::from(folder.file(&format!("data/envoy-versions/{ENVOY_VERSION}/bin/envoy")));
        std::fs::create_dir_all(envoy.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(program("envoy"), envoy).unwrap();

        let (admin, backends) =
            (Admin(free_port()), Backends::start(|position| ([10, 99, 1, position + 1], 8000).into()));
        folder.write("resources/all.yaml", resources(&admin, hub, &backends) + &patches(&folder));
        folder.write("resources/extensions.yaml", extensions);
        let homes =
            [("configHome", "config"), ("dataHome", "data"), ("stateHome", "state"), ("runtimeDir", "run")];
        let homes: Json = homes.map(|(setting, name)| (setting, folder.file(name))).into_iter().collect();
        let provider = json!({
            "resource": {"type": "File", "file": {"paths": [folder.file("resources")]}},
            "infrastructure": {"type": "Host", "host": homes},
        });
        let settings = json!({
            "apiVersion": API,
            "kind": "EnvoyGateway",
            "gateway": {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"},
            "provider": {"type": "Custom", "custom": provider},
            "extensionApis": {"enableBackend": true, "enableEnvoyPatchPolicy": true, "enableLua": true},
        });
        let settings = folder.write("settings.yaml", settings.to_string());
        let command = |arguments: &[&str]| {
            let mut command = Command::new(program("envoy-gateway"));
            command.args(arguments).env_clear().env("HOME", folder.path());
            command
        };
        finish(&mut command(&["certgen", "--local", "--config-home", &folder.file("config")]), "").text();
        let process = Process::spawn(&mut command(&["server", "--config-path", &settings])).stopped_gently();
        Self { process, admin, folder, _backends: backends }
    }

    pub fn set_extensions(&self, extensions: &str) {
        self.folder.write("resources/extensions.yaml", extensions);
    }

    /// It has neither the module nor its config.
    pub fn record(&self) -> Recording {
        let mut recording =
            Recording::of(&serde_json::from_str(&self.admin.try_get("/config_dump").unwrap()).unwrap());
        recording.listeners.retain(|listener| {
            PORTS.iter().any(|port| listener["address"]["socket_address"]["port_value"] == *port)
        });
        recording.clusters.retain(|cluster| cluster["name"].as_str().unwrap().starts_with("httproute/"));
        for listener in &mut recording.listeners {
            edit_all(listener, &mut |json| {
                if !json["vm_config"].is_null() {
                    (json["configuration"]["value"], json["vm_config"]["code"]) = (Json::Null, Json::Null);
                }
            });
        }
        recording
    }
}

/// Gateway API's objects among the manifests, with Envoy Gateway's own for the backends and the hub.
fn resources(admin: &Admin, hub: SocketAddr, backends: &Backends) -> String {
    let is_gateway_api = |it: &Json| it["apiVersion"] == "gateway.networking.k8s.io/v1";
    let mut text: String =
        documents(&manifests()).into_iter().filter(is_gateway_api).map(|it| format!("---\n{it}\n")).collect();
    for name in ["red/app", "blue/app"] {
        let address = backends.address(name);
        let endpoint = json!({"ip": {"address": address.ip(), "port": address.port()}});
        text += &object(API, "Backend", name, json!({"spec": {"endpoints": [endpoint]}}));
    }
    let bootstrap = json!({
        "admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": admin.0}}},
        "static_resources": {"clusters": [{"name": "postern-hub", "type": "STRICT_DNS", "load_assignment": load_assignment("postern-hub", hub)}]},
    });
    let spec = json!({
        "provider": {"type": "Host", "host": {"envoyVersion": ENVOY_VERSION}},
        "telemetry": {"accessLog": {"disable": true}},
        "bootstrap": {"type": "Merge", "value": bootstrap.to_string()},
    });
    text + &object(API, "EnvoyProxy", "infra/postern", json!({"spec": spec}))
}

/// One listener fetches the module from Envoy Gateway, and the other reads a file as docs/envoy-gateway.md shows.
fn patches(folder: &Folder) -> String {
    let replace = |kind: &str, name: &str, json_path: &str, value: Json| {
        let operation = json!({"op": "replace", "jsonPath": json_path, "value": value});
        json!({"type": format!("type.googleapis.com/envoy.config.{kind}"), "name": name, "operation": operation})
    };
    // The standalone mode leaves the address and the certificates of the module's server as they are in a pod.
    let of_server = |path, value| replace("cluster.v3.Cluster", "wasm_cluster", path, value);
    let pem = |name: &str| json!({"filename": folder.file(&format!("config/certs/envoy/{name}"))});
    let tls = json!({
        "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
        "validation_context": {"trusted_ca": pem("ca.crt")},
        "tls_certificates": [{"certificate_chain": pem("tls.crt"), "private_key": pem("tls.key")}],
    });
    let code = "..http_filters[?(@.typed_config.config.name == 'postern')]..vm_config.code";
    let file = json!({"local": {"filename": folder.file("module")}});
    let spec = json!({
        "targetRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gw"},
        "type": "JSONPatch",
        "jsonPatches": [
            of_server("..socket_address.address", "127.0.0.1".into()),
            of_server("..common_tls_context", tls),
            replace("listener.v3.Listener", "infra/gw/tenants", code, file),
        ],
    });
    object(API, "EnvoyPatchPolicy", "infra/module", json!({"spec": spec}))
}

/// A recording in real Envoy.
pub struct Replay {
    pub ports: [u16; 2],
    _servers: (PlainEnvoy, Backends, Folder),
}

impl Replay {
    pub fn start(recording: &Recording, config: &Json) -> Self {
        let (folder, ports) = (Folder::with(&[]), PORTS.map(|_| free_port()));
        let backends = Backends::start(|_| ([127, 0, 0, 1], free_port()).into());
        postern(&["module", "-o", &folder.file("module")]).text();
        let mut config = config.clone();
        for table in config["tables"].as_array_mut().unwrap() {
            table["port"] = ports[PORTS.iter().position(|port| table["port"] == *port).unwrap()].into();
        }
        let mut listeners = json!(recording.listeners);
        edit_all(&mut listeners, &mut |json| {
            if let Some(position) = PORTS.iter().position(|port| json["port_value"] == *port) {
                json["port_value"] = ports[position].into();
            } else if !json["vm_config"].is_null() {
                json["configuration"]["value"] = config.to_string().into();
                json["vm_config"]["code"] = json!({"local": {"filename": folder.file("module")}});
            } else if !json["rds"].is_null() {
                let table =
                    recording.routes.iter().find(|table| table["name"] == json["rds"]["route_config_name"]);
                json["route_config"] = table.unwrap().clone();
                remove(json, &["rds", "access_log"]);
            }
        });
        let cluster = |recorded: &Json| {
            let name = recorded["name"].as_str().unwrap();
            let address = backends.address(&format!("{}/app", name.split('/').nth(1).unwrap()));
            json!({"name": name, "load_assignment": load_assignment(name, address)})
        };
        let clusters: Vec<Json> = recording.clusters.iter().map(cluster).collect();
        let envoy =
            PlainEnvoy::start(json!({"static_resources": {"listeners": listeners, "clusters": clusters}}));
        Self { ports, _servers: (envoy, backends, folder) }
    }
}
