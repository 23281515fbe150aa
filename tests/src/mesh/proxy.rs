//! A gateway's pod: Istio's agent, and the Envoy that it starts. There is room for one at a time.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::{Value as Json, json};

use super::{ISTIOD, Mesh, endpoints, program, release_file};
use crate::manifest::object;
use crate::scenario::{PORTS, gateway_service};
use crate::{Admin, Folder, Ingress, Process, Recording, Request, Response, eventually};

const RBAC: &str = "rbac.authorization.k8s.io";
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 2);
const ADMIN: Admin = Admin(15000);
const ISTIOD_DEBUG: Admin = Admin(15014);
const READINESS: Admin = Admin(15021);

/// By default, what Istio would deploy for the Gateway `infra/gw`.
pub struct GatewayPod {
    /// `namespace/name`. The pod has the same.
    pub service: String,
    pub labels: Json,
    /// Fields of Istio's proxy config.
    pub proxy_config: Json,
}

impl Default for GatewayPod {
    fn default() -> Self {
        Self {
            service: "infra/gw-istio".to_owned(),
            labels: json!({"gateway.networking.k8s.io/gateway-name": "gw"}),
            proxy_config: json!({}),
        }
    }
}

impl GatewayPod {
    /// As Istio's chart deploys one, though under the same name as the Gateway's.
    pub fn ingress() -> Self {
        Self { labels: json!({"app": "ingress", "istio": "ingressgateway"}), ..Self::default() }
    }
}

pub struct Proxy {
    pub agent: Process,
    pub admin: Admin,
    _folder: Folder,
}

impl Mesh {
    /// Writes the pod, its Service and its endpoints. The Service has the ports 80, 81 and 443.
    pub fn add_gateway_pod(&self, pod: &GatewayPod) {
        let (namespace, name) = pod.service.split_once('/').unwrap();
        let spec =
            json!({"containers": [{"name": "istio-proxy", "image": "proxy"}], "serviceAccountName": name});
        let ports = PORTS.map(|port| (port.name, port.target));
        // istiod gives the certificate of an Istio Gateway's server only to a pod that may read Secrets.
        let role = json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]}]});
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        });
        let manifests = [
            object(&format!("{RBAC}/v1"), "Role", &pod.service, role),
            object(&format!("{RBAC}/v1"), "RoleBinding", &pod.service, binding),
            object("v1", "ServiceAccount", &pod.service, json!({})),
            object("v1", "Pod", &pod.service, json!({"metadata": {"labels": pod.labels}, "spec": spec})),
            gateway_service(&pod.service, &pod.labels, |target| target),
            endpoints(&pod.service, ADDRESS, &ports),
        ];
        self.cluster.apply(&manifests.concat());
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status =
            json!({"phase": "Running", "podIP": ADDRESS, "podIPs": [{"ip": ADDRESS}], "conditions": ready});
        self.cluster.patch(&format!("pods/{namespace}/{name}/status"), &json!({"status": status}));
    }

    /// Adds the pod, and returns once its Envoy has a config.
    pub fn start_gateway(&self, pod: &GatewayPod) -> Proxy {
        self.add_gateway_pod(pod);
        let mut proxy = self.start_agent(pod, "router");
        proxy.agent.wait_until("the gateway", |_| READINESS.try_get("/healthz/ready"));
        proxy
    }

    /// Returns what istiod makes for the waypoint `infra/waypoint`, once that is `complete`. Only Istio's own build of
    /// Envoy would accept it all, so it is read from istiod.
    pub fn record_waypoint(&self, is_complete: impl Fn(&Recording) -> bool) -> Recording {
        let labels = json!({"gateway.networking.k8s.io/gateway-name": "waypoint", "gateway.istio.io/managed": "istio.io-mesh-controller"});
        let pod = GatewayPod { service: "infra/waypoint".to_owned(), labels, ..GatewayPod::default() };
        self.add_gateway_pod(&pod);
        let service = json!({"metadata": {"labels": pod.labels}, "spec": {"selector": pod.labels, "ports": [{"name": "mesh", "port": 15008, "appProtocol": "hbone"}]}});
        self.cluster.apply(
            &(object("v1", "Service", &pod.service, service)
                + &endpoints(&pod.service, ADDRESS, &[("mesh", 15008)])),
        );
        let mut proxy = self.start_agent(&pod, "waypoint");
        proxy.agent.wait_until("the waypoint's config", |_| {
            let dump = ISTIOD_DEBUG.try_get("/debug/config_dump?proxyID=waypoint.infra")?;
            Some(Recording::of(&in_snake_case(serde_json::from_str(&dump).ok()?))).filter(&is_complete)
        })
    }

    fn start_agent(&self, pod: &GatewayPod, role: &str) -> Proxy {
        let (namespace, name) = pod.service.split_once('/').unwrap();
        let labels = pod.labels.as_object().unwrap().iter().map(|(name, value)| format!("{name}={value}\n"));
        // A waypoint's bootstrap has an extension that only Istio's build of Envoy has.
        let template = release_file("envoy_bootstrap.json").replace("if .metadata_discovery", "if false");
        let folder = Folder::with(&[
            ("var/run/secrets/tokens/istio-token", &self.token_of_pod(namespace, name)),
            ("var/run/secrets/istio/root-cert.pem", &self.root_certificate(namespace)),
            ("var/lib/istio/envoy/envoy_bootstrap_tmpl.json", &template),
            ("etc/istio/pod/labels", &labels.collect::<String>()),
            ("etc/istio/proxy/.keep", ""),
        ]);

        let mut config = pod.proxy_config.clone();
        config["discoveryAddress"] = json!(format!("{ISTIOD}:15012"));
        config["binaryPath"] =
            json!(std::env::var_os("POSTERN_ENVOY").map_or_else(|| program("envoy"), Into::into));
        config["concurrency"] = json!(1);
        config["terminationDrainDuration"] = json!("0s");
        let mut command = Command::new(program("pilot-agent"));
        command.current_dir(folder.path()).env_clear();
        command.args(["proxy", role, "--domain", &format!("{namespace}.svc.cluster.local")]);
        command.envs([
            // Otherwise the agent asks clouds' metadata addresses where it is.
            ("CLOUD_PLATFORM", "none"),
            ("POD_NAME", name),
            ("POD_NAMESPACE", namespace),
            ("SERVICE_ACCOUNT", name),
            ("INSTANCE_IP", &ADDRESS.to_string()),
            ("CA_ADDR", &format!("{ISTIOD}:15012")),
            ("ISTIOD_SAN", "istiod.istio-system.svc"),
            ("ISTIO_META_CLUSTER_ID", "Kubernetes"),
            ("WASM_INSECURE_REGISTRIES", "*"),
            ("PROXY_CONFIG", &config.to_string()),
        ]);
        Proxy { agent: Process::spawn(&mut command).stopped_gently(), admin: ADMIN, _folder: folder }
    }
}

/// istiod spells fields as JSON does, and Envoy as protobuf does.
fn in_snake_case(json: Json) -> Json {
    let spell = |name: String| {
        let parts = name.chars().map(|c| {
            if c.is_ascii_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.to_string() }
        });
        if name.chars().all(|c| c.is_ascii_alphanumeric()) {
            parts.collect::<String>().replace("proxy100", "proxy_100")
        } else {
            name
        }
    };
    match json {
        Json::Array(items) => items.into_iter().map(in_snake_case).collect(),
        Json::Object(fields) => {
            fields.into_iter().map(|(name, value)| (spell(name), in_snake_case(value))).collect()
        }
        other => other,
    }
}

impl Ingress for Proxy {
    fn address(&self, port: u16) -> SocketAddr {
        (ADDRESS, PORTS.iter().find(|known| known.port == port).unwrap().target).into()
    }
}

impl Proxy {
    /// To the Gateway's port 80.
    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send_to(self.address(80)).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, request: &Request, status: u16) -> Response {
        eventually(&format!("status {status}"), || {
            request.send_to(self.address(80)).ok().filter(|response| response.status == status)
        })
    }

    /// What Envoy has from istiod now.
    pub fn record(&self) -> Recording {
        Recording::of(&serde_json::from_str(&self.admin.try_get("/config_dump").unwrap()).unwrap())
    }
}
