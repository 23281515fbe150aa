//! Manifests with the requests that they must serve and refuse: on real Istio, and on recordings of it.
//!
//! Each folder of `tests/istio/scenarios` has `input.yaml`, which is added to `tests/istio/base.yaml`, and
//! `requests.yaml`. `$JWKS` and `$name` are as in the golden tests.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::manifest::object;
use crate::{
    Authority, GatewayPod, Identity, Response, Server, documents, entries, fixture_jwks, fixture_token, get,
    repository,
};

static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("gateways"));
/// Every HTTPS listener has it.
pub(crate) static CERTIFICATE: LazyLock<Identity> = LazyLock::new(|| {
    AUTHORITY.issue_for_hosts(&["*.example.com", "*.red.example.com", "*.blue.example.com", "other.test"])
});

pub(crate) struct ServicePort {
    pub(crate) name: &'static str,
    pub(crate) port: u16,
    pub(crate) target: u16,
}

/// Of a gateway's Service. As in Istio's own charts, the pod listens on other numbers.
pub(crate) const PORTS: [ServicePort; 3] = [
    ServicePort { name: "http", port: 80, target: 8080 },
    ServicePort { name: "http-second", port: 81, target: 8081 },
    ServicePort { name: "https", port: 443, target: 8443 },
];

pub(crate) fn gateway_service(path: &str, selector: &Json, target: impl Fn(u16) -> u16) -> String {
    let ports =
        PORTS.map(|port| json!({"name": port.name, "port": port.port, "targetPort": target(port.target)}));
    object("v1", "Service", path, json!({"spec": {"selector": selector, "ports": ports}}))
}

pub fn base() -> String {
    format!("---\n{}", fs::read_to_string(repository("tests/istio/base.yaml")).unwrap())
}

pub(crate) fn certificate_secret() -> String {
    let data = json!({"tls.crt": CERTIFICATE.certificate, "tls.key": CERTIFICATE.key});
    object("v1", "Secret", "infra/certificate", json!({"type": "kubernetes.io/tls", "stringData": data}))
}

/// A gateway that takes requests.
pub trait Ingress {
    /// Where a listener's port is served.
    fn address(&self, port: u16) -> SocketAddr;

    /// A client that trusts its certificate.
    fn tls_client(&self) -> Arc<ClientConfig> {
        AUTHORITY.client(None)
    }
}

/// The Services of `base.yaml`. Each answers with its name and the headers that it got.
pub struct Backends(BTreeMap<&'static str, (SocketAddr, Server)>);

impl Backends {
    pub const NAMES: [&str; 5] = ["red/app", "red/admin", "blue/app", "green/app", "a/orders"];

    /// `address` is given each one's position in [`Self::NAMES`].
    pub fn start(address: impl Fn(u8) -> SocketAddr) -> Self {
        let servers = (0..).zip(Self::NAMES).map(|(position, name)| {
            let address = address(position);
            (name, (address, Server::echo(address, name)))
        });
        Self(servers.collect())
    }

    pub fn address(&self, name: &str) -> SocketAddr {
        self.0[name].0
    }

    /// The backends that have had a request, or a copy of one, with this `x-request` header.
    pub fn reached_by(&self, request: &str) -> Vec<&'static str> {
        let has_it = |server: &Server| {
            server
                .received()
                .iter()
                .any(|it| it.headers.get("x-request").is_some_and(|value| value == request))
        };
        self.0.iter().filter(|(_, (_, server))| has_it(server)).map(|(name, _)| *name).collect()
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// `METHOD /path`.
    send: String,
    host: String,
    /// The listener's. By default 443 with `sni`, and 80 without.
    port: Option<u16>,
    /// Each character is sent as one byte.
    sni: Option<String>,
    /// A PROXY protocol header.
    proxy: Option<String>,
    #[serde(default)]
    with: BTreeMap<String, String>,
    /// Any of these is right, since releases of Istio differ in what they serve.
    get: Vec<u16>,
    /// Part of the reason.
    because: Option<String>,
    /// The Service that answers a 200, and the headers that it gets.
    backend: Option<String>,
    #[serde(default)]
    forwards: BTreeMap<String, Option<String>>,
}

impl Case {
    fn send(&self, ingress: &dyn Ingress, label: &str) -> std::io::Result<Response> {
        let (method, target) = self.send.split_once(' ').unwrap();
        let mut request = get(target).method(method).host(&self.host).header("x-request", label);
        for (name, value) in &self.with {
            let token = value.split_once('$').map(|(before, name)| [before, fixture_token(name)].concat());
            request = request.header(name, token.as_ref().unwrap_or(value));
        }
        let address = ingress.address(self.port.unwrap_or(if self.sni.is_some() { 443 } else { 80 }));
        match (&self.sni, &self.proxy) {
            (Some(name), _) => {
                request.send_with_server_name(address, &name.chars().map(|c| c as u8).collect::<Vec<_>>())
            }
            (None, Some(header)) => request.send_proxied(address, header),
            (None, None) => request.send_to(address),
        }
    }

    fn is_met_by(&self, response: &Response) -> bool {
        let reaches_its_backend = || {
            let echo = response.echo();
            self.backend.as_ref().is_some_and(|backend| echo["backend"] == **backend)
                && self.forwards.iter().all(|(name, value)| echo["headers"][name] == json!(value))
        };
        self.get.contains(&response.status)
            && response.reason().contains(self.because.as_deref().unwrap_or_default())
            && (response.status != 200 || reaches_its_backend())
    }
}

pub struct Scenario {
    pub name: String,
    pub manifests: String,
    cases: Vec<Case>,
}

impl Scenario {
    pub fn all() -> Vec<Self> {
        let read = |folder: PathBuf| {
            let input = fs::read_to_string(folder.join("input.yaml")).unwrap();
            let cases = fs::read_to_string(folder.join("requests.yaml")).unwrap();
            Self {
                name: folder.file_name().unwrap().to_str().unwrap().to_owned(),
                manifests: format!("---\n{}", input.replace("$JWKS", &fixture_jwks().to_string())),
                cases: serde_saphyr::from_str(&cases).unwrap(),
            }
        };
        entries(&repository("tests/istio/scenarios")).into_iter().map(read).collect()
    }

    /// The releases of Istio that there are recordings of.
    pub fn recorded_versions() -> Vec<String> {
        let folders = entries(&repository("tests/istio/recordings"));
        folders.iter().map(|folder| folder.file_name().unwrap().to_str().unwrap().to_owned()).collect()
    }

    pub fn recording_file(name: &str, version: &str) -> PathBuf {
        repository(&format!("tests/istio/recordings/{version}/{name}.json"))
    }

    /// All that a cluster would have, where the gateway's pod listens on `target` of each recorded port.
    pub fn files(&self, target: impl Fn(u16) -> u16) -> String {
        let pod = self.pod();
        [base(), gateway_service(&pod.service, &pod.labels, target), self.manifests.clone()].concat()
    }

    /// That of an ingress gateway, if any Gateway selects one.
    pub fn pod(&self) -> GatewayPod {
        let is_an_ingress =
            documents(&self.manifests).iter().any(|it| it["spec"]["selector"]["istio"] == "ingressgateway");
        GatewayPod {
            proxy_config: self.proxy_config(),
            ..if is_an_ingress { GatewayPod::ingress() } else { GatewayPod::default() }
        }
    }

    /// What the Gateways ask of their proxy, which Istio's injector would pass to the agent.
    fn proxy_config(&self) -> Json {
        let objects = documents(&self.manifests);
        let stated =
            objects.iter().find_map(|it| it["metadata"]["annotations"]["proxy.istio.io/config"].as_str());
        serde_json::from_str(stated.unwrap_or("{}")).unwrap()
    }

    /// Sends each request once, and says what went wrong. `attempt` must differ from one call to the next.
    pub fn faults(&self, ingress: &dyn Ingress, backends: &Backends, attempt: usize) -> Vec<String> {
        let label = |position: usize| format!("{}-{attempt}-{position}", self.name);
        let responses: Vec<_> =
            self.cases.iter().enumerate().map(|(at, case)| case.send(ingress, &label(at))).collect();
        let mut faults = Vec::new();
        // Only now, so that a mirror's copy has had time to arrive.
        for (position, (case, response)) in self.cases.iter().zip(responses).enumerate() {
            let reached = backends.reached_by(&label(position));
            match response {
                Ok(response)
                    if case.is_met_by(&response) && (response.status == 200 || reached.is_empty()) => {}
                other => {
                    faults.push(format!("{}: {case:?} got {other:?}, and reached {reached:?}", self.name))
                }
            }
        }
        faults
    }
}
