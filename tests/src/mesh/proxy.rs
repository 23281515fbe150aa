//! A gateway's pod: Istio's agent, and the Envoy that it starts. There is room for one at a time.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::{Value as Json, json};

use super::{ISTIOD, Mesh, endpoints, program, release_file};
use crate::manifest::object;
use crate::scenario::{PORTS, gateway_service};
use crate::{Admin, Folder, Ingress, Process, Recording, Request, Response, eventually};

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 2);
const ADMIN: Admin = Admin(15000);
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
        let manifests = [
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
        let (cluster, (namespace, name)) = (&self.cluster, pod.service.split_once('/').unwrap());
        let root = eventually("Istio's root certificate", || {
            let output =
                cluster.kubectl(&format!("get configmap istio-ca-root-cert -n {namespace} -o json"), "");
            Some(output).filter(|output| output.code == 0).map(|output| output.json())
        });
        let token = cluster.kubectl(
            &format!("create token {name} -n {namespace} --audience istio-ca --bound-object-kind Pod --bound-object-name {name}"),
            "",
        );
        let labels = pod.labels.as_object().unwrap().iter().map(|(name, value)| format!("{name}={value}\n"));
        let folder = Folder::with(&[
            ("var/run/secrets/tokens/istio-token", token.text().trim()),
            ("var/run/secrets/istio/root-cert.pem", root["data"]["root-cert.pem"].as_str().unwrap()),
            ("var/lib/istio/envoy/envoy_bootstrap_tmpl.json", &release_file("envoy_bootstrap.json")),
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
        command.args(["proxy", "router", "--domain", &format!("{namespace}.svc.cluster.local")]);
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
        let mut agent = Process::spawn(&mut command).stopped_gently();
        agent.wait_until("the gateway", |_| READINESS.try_get("/healthz/ready"));
        Proxy { agent, admin: ADMIN, _folder: folder }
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
