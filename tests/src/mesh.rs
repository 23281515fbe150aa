//! Real istiod, on a cluster that has no nodes. The tests write the Pods and endpoints that nodes would.
//!
//! Istio's programs listen on every address, so this runs only under `scripts/isolated`.

mod proxy;

pub use proxy::{GatewayPod, Proxy};

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value as Json, json};

use crate::manifest::object;
use crate::{
    Admin, Backends, Chart, Controller, Crds, Folder, Kubernetes, Process, Registry, eventually, finish,
    free_port, postern, repository, scenario,
};

const ISTIOD: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
const HUB: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 3);

#[derive(Default)]
pub struct MeshSettings {
    /// Fields of Istio's mesh config.
    pub mesh: Vec<(&'static str, Json)>,
    /// Of istiod.
    pub environment: Vec<(&'static str, &'static str)>,
    pub lacks_gateway_api: bool,
}

/// It has the namespaces, Services and keys of `tests/istio/base.yaml`, and the TLS Secret `infra/certificate`.
pub struct Mesh {
    pub istiod: Process,
    pub cluster: Kubernetes,
    /// It has the module, as `postern-filter:1`.
    pub registry: Registry,
    pub backends: Backends,
    folder: Folder,
}

/// A file from Istio's release, which is kept beside its programs.
fn release_file(name: &str) -> String {
    file_beside("pilot-agent", name)
}

pub(crate) fn file_beside(program_name: &str, name: &str) -> String {
    let path = program(program_name).with_file_name(name);
    std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}; see docs/development.md", path.display()))
}

pub(crate) fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH; see docs/development.md"))
}

pub(crate) fn assert_isolated() {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    let is_isolated = std::env::var_os("POSTERN_ISOLATED").is_some() && routes.lines().skip(1).count() == 0;
    assert!(is_isolated, "these programs listen on every address; see docs/development.md");
}

/// The EndpointSlice that a node would have led to. `ports` are pairs of a name and the pod's number.
fn endpoints(service: &str, address: Ipv4Addr, ports: &[(&str, u16)]) -> String {
    let ports: Vec<Json> = ports.iter().map(|(name, port)| json!({"name": name, "port": port})).collect();
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": service.split_once('/').unwrap().1}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
        "ports": ports,
    });
    object("discovery.k8s.io/v1", "EndpointSlice", service, slice)
}

impl Mesh {
    pub fn start() -> Self {
        Self::with(&MeshSettings::default())
    }

    pub fn with(settings: &MeshSettings) -> Self {
        assert_isolated();
        let (cluster, registry) = (Kubernetes::with_own_crds(), Registry::start());
        postern(&["image", "push", &format!("{}/postern-filter:1", registry.host)]).text();
        if !settings.lacks_gateway_api {
            cluster.install(Crds::GatewayApi("v1.6.1"));
        }
        cluster.install_crds(&release_file("crd-all.gen.yaml"));

        // The address puts istiod's own in its certificate. Only Istio's build of Envoy has its filter for metrics.
        let mut mesh = json!({"defaultProviders": {"metrics": []}, "defaultConfig": {"discoveryAddress": format!("{ISTIOD}:15012")}});
        for (name, value) in &settings.mesh {
            mesh[name] = value.clone();
        }
        let backends = Backends::start(|position| SocketAddr::from(([10, 99, 1, position + 1], 8000)));
        let mut manifests = vec![
            object("v1", "Namespace", "istio-system", json!({})),
            object("v1", "ConfigMap", "istio-system/istio", json!({"data": {"mesh": mesh.to_string()}})),
            scenario::base(),
            scenario::certificate_secret(),
        ];
        for (position, name) in (1..).zip(Backends::NAMES) {
            manifests.push(endpoints(name, [10, 99, 1, position].into(), &[("http", 8000)]));
        }
        cluster.apply(&manifests.concat());

        let (folder, health) = (Folder::with(&[]), Admin(free_port()));
        let mut command = Command::new(program("pilot-discovery"));
        command.current_dir(folder.path()).env_clear();
        command.args(["discovery", "--kubeconfig", &cluster.kubeconfig("admin"), "--httpsAddr", ""]);
        command.args(["--httpAddr", &format!("127.0.0.1:{}", health.0)]);
        command.envs([("POD_NAMESPACE", "istio-system"), ("POD_NAME", "istiod")]);
        command
            .envs(["INJECTION_WEBHOOK_CONFIG_NAME", "VALIDATION_WEBHOOK_CONFIG_NAME"].map(|name| (name, "")));
        // The last two are filters that only Istio's build of Envoy has.
        let turned_off = [
            "INJECT_ENABLED",
            "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER",
            "PILOT_ENABLE_METADATA_EXCHANGE",
            "PILOT_ENABLE_ALPN_FILTER",
        ];
        command.envs(turned_off.map(|name| (name, "false"))).envs(settings.environment.iter().copied());
        let mut istiod = Process::spawn(&mut command);
        istiod.wait_until("istiod", |_| health.try_get("/ready"));
        Self { istiod, cluster, registry, backends, folder }
    }

    pub fn hub_address() -> SocketAddr {
        (HUB, 8082).into()
    }

    fn root_certificate(&self, namespace: &str) -> String {
        eventually("Istio's root certificate", || {
            let output =
                self.cluster.kubectl(&format!("get configmap istio-ca-root-cert -n {namespace} -o json"), "");
            Some(
                Some(output).filter(|output| output.code == 0)?.json()["data"]["root-cert.pem"]
                    .as_str()?
                    .to_owned(),
            )
        })
    }

    /// The pod's service account has the same name.
    fn token_of_pod(&self, namespace: &str, name: &str) -> String {
        let bound = format!("--bound-object-kind Pod --bound-object-name {name}");
        let output = self
            .cluster
            .kubectl(&format!("create token {name} -n {namespace} --audience istio-ca {bound}"), "");
        output.text().trim().to_owned()
    }

    /// Such as `1.30.3`.
    pub fn version() -> String {
        let output = finish(Command::new(program("pilot-discovery")).args(["version", "--short"]), "");
        output.text().split_whitespace().last().unwrap().to_owned()
    }

    /// Applies the chart's objects, and starts the controller as its Deployment would. `values` are as for `helm --set`.
    pub fn install_postern(&self, values: &[&str]) -> Controller {
        self.install_chart(&repository("deploy/chart"), &[&["module.tag=1"], values].concat())
            .start(&self.cluster)
    }

    /// The same for an earlier release, with its CRDs and its module. `checkout` has its source and a debug build.
    pub fn install_release(&self, checkout: &Path) -> Controller {
        let postern = checkout.join("target/debug/postern");
        let image = format!("{}/postern-filter:old", self.registry.host);
        finish(Command::new(&postern).args(["image", "push", &image]), "").text();
        self.cluster.delete(&crate::postern(&["crds"]).text());
        self.cluster.install_crds(&finish(Command::new(&postern).arg("crds"), "").text());
        self.install_chart(&checkout.join("deploy/chart"), &["module.tag=old"])
            .spawn_program(&postern, &self.cluster)
    }

    fn install_chart(&self, folder: &Path, values: &[&str]) -> Chart {
        let repository = format!("module.repository={}/postern-filter", self.registry.host);
        let mut chart = Chart::render_from(folder, &[&[repository.as_str()], values].concat());
        let ports = [("http", 8082), ("http-mtls", 8083)];
        self.cluster.apply(&(chart.0.clone() + &endpoints("postern-system/postern-hub", HUB, &ports)));
        // These are the pod, and the volume that a kubelet would give it.
        let spec = json!({"containers": [{"name": "controller", "image": "postern"}], "serviceAccountName": "postern"});
        self.cluster.apply(&object("v1", "Pod", "postern-system/postern", json!({"spec": spec})));
        self.folder.write("hub/root-cert.pem", self.root_certificate("postern-system"));
        self.folder.write("hub/istio-token", self.token_of_pod("postern-system", "postern"));
        for (stated, local) in [
            ("--hub-listen=0.0.0.0:", format!("--hub-listen={HUB}:")),
            ("--hub-mtls-listen=0.0.0.0:", format!("--hub-mtls-listen={HUB}:")),
            ("--hub-istiod=istiod.istio-system.svc:", format!("--hub-istiod={ISTIOD}:")),
            (
                "--hub-istio-files=/var/run/secrets/istio",
                format!("--hub-istio-files={}", self.folder.file("hub")),
            ),
        ] {
            chart.0 = chart.0.replace(stated, &local);
        }
        chart
    }
}
