//! A real etcd and kube-apiserver on loopback, with an audit log of what the controller writes.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{
    Authority, Folder, Output, Process, binary, condition, eventually, finish, free_port, http_client,
    postern, upstream,
};

/// The chart's service account.
pub(crate) const CONTROLLER_USER: &str = "system:serviceaccount:postern-system:postern";

pub struct Kubernetes {
    collector: Option<Process>,
    server: Process,
    _etcd: Process,
    server_arguments: Vec<String>,
    folder: Folder,
    url: String,
    client: reqwest::blocking::Client,
}

/// Other projects' CRDs. Without `POSTERN_UPSTREAM`, bare ones of the same names stand in.
#[derive(Clone, Copy)]
pub enum Crds {
    GatewayApi(&'static str),
    Istio,
    /// Istio's kinds for routing and filters, which are always bare.
    IstioTraffic,
    /// It is always bare.
    EnvoyGateway,
    Kuadrant(&'static str),
    /// Its PlanPolicy and TelemetryPolicy, which are always bare.
    KuadrantExtensions,
    /// Kuadrant's TLSPolicy, DNSPolicy and DNSRecord, which are always bare.
    KuadrantListeners,
    /// These two are always the real ones, which `make test` installs.
    CertManager,
    ExternalDns,
}

/// A request of the controller's that changes something, other than its lease.
#[derive(Debug)]
pub struct Write {
    /// Such as `wasmplugins` or `authpolicies/status`.
    pub resource: String,
    pub verb: String,
    pub body: Json,
}

impl Kubernetes {
    /// With Gateway API, Istio's and Postern's CRDs.
    pub fn complete() -> Self {
        let cluster = Self::with_own_crds();
        cluster.install(Crds::GatewayApi("v1.6.1"));
        cluster.install(Crds::Istio);
        cluster
    }

    /// With Postern's CRDs, and the namespaces that tests use.
    pub fn with_own_crds() -> Self {
        let cluster = Self::start();
        let namespaces = ["postern-system", "infra", "a", "b"]
            .map(|name| crate::manifest::object("v1", "Namespace", name, json!({})));
        cluster.apply(&namespaces.concat());
        cluster.install_crds(&postern(&["crds"]).text());
        cluster
    }

    /// Starts a cluster with no CRDs.
    pub fn start() -> Self {
        let (authority, [port, etcd_port, peer_port]) =
            (Authority::new("cluster"), [(); 3].map(|()| free_port()));
        let (identity, url) = (authority.issue("127.0.0.1"), format!("https://127.0.0.1:{port}"));
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
            {"level": "None", "namespaces": ["postern-system"], "resources": [{"resources": ["secrets"]}]},
            {"level": "Request", "users": [CONTROLLER_USER], "verbs": ["create", "update", "patch", "delete"]},
        ]});
        let folder = Folder::with(&[
            ("ca.crt", &authority.pem()),
            ("tls.crt", &identity.certificate),
            ("tls.key", &identity.key),
            (
                "tokens.csv",
                &format!(
                    "admin,admin,1,system:masters\ncontroller,{CONTROLLER_USER},2,system:serviceaccounts\ntenant,tenant,3\n"
                ),
            ),
            ("audit.json", &audit.to_string()),
        ]);
        for user in ["admin", "controller", "tenant"] {
            let config = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "test",
                "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": folder.file("ca.crt")}}],
                "users": [{"name": "test", "user": {"token": user}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "postern-system"}}],
            });
            folder.write(user, config.to_string());
        }

        let (etcd_url, peer_url) =
            (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
        let etcd_flags = format!(
            "--data-dir={0}/etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} --listen-peer-urls={peer_url} \
             --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}",
            folder.path()
        );
        let mut etcd = Process::spawn(Command::new("etcd").args(etcd_flags.split(' ')));
        etcd.wait_until("etcd", |etcd| etcd.log().contains("ready to serve client requests").then_some(()));
        let server_flags = format!(
            "--etcd-servers={etcd_url} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --tls-cert-file={0}/tls.crt --tls-private-key-file={0}/tls.key --token-auth-file={0}/tokens.csv --authorization-mode=RBAC \
             --service-account-key-file={0}/tls.crt --service-account-signing-key-file={0}/tls.key --service-account-issuer={url} \
             --service-cluster-ip-range=127.77.0.0/24 --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount \
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement --audit-policy-file={0}/audit.json --audit-log-path={0}/audit.log \
             --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true",
            folder.path()
        );
        let server_arguments: Vec<String> = server_flags.split(' ').map(str::to_owned).collect();
        let root = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let client = http_client().tls_certs_only([root]).build().unwrap();
        let server = Process::spawn(Command::new("kube-apiserver").args(&server_arguments));
        let mut cluster =
            Self { collector: None, server, _etcd: etcd, server_arguments, folder, url, client };
        cluster.wait_until_ready();
        cluster
    }

    fn wait_until_ready(&mut self) {
        let request = || self.client.get(format!("{}/readyz", self.url)).bearer_auth("admin").send();
        self.server.wait_until("the API server", |_| request().ok()?.error_for_status().ok());
    }

    /// Kills the API server, runs `meanwhile`, and starts it again on the same data.
    pub fn restart_server(&mut self, meanwhile: impl FnOnce()) {
        self.server.stop(Signal::KILL);
        meanwhile();
        self.server = Process::spawn(Command::new("kube-apiserver").args(&self.server_arguments));
        self.wait_until_ready();
    }

    /// Logging each request's body slows large writes, and [`Self::writes`] is all that needs it.
    pub fn stop_auditing(&mut self) {
        self.server_arguments.retain(|argument| !argument.starts_with("--audit"));
        self.restart_server(|| {});
    }

    /// Starts kube-controller-manager, to collect garbage and to empty namespaces.
    pub fn start_collector(&mut self) {
        let flags = [
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kubeconfig",
            &self.kubeconfig("admin"),
        ];
        self.collector = Some(Process::spawn(Command::new("kube-controller-manager").args(flags)));
    }

    pub fn kubeconfig(&self, user: &str) -> String {
        self.folder.file(user)
    }

    pub fn kubectl(&self, arguments: &str, input: &str) -> Output {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", self.kubeconfig("admin")).args(["--cache-dir", &self.folder.file("cache")]);
        finish(command.args(arguments.split(' ')), input)
    }

    /// `postern`, as the cluster's administrator.
    pub fn postern(&self, arguments: &[&str]) -> Output {
        self.postern_as("admin", arguments)
    }

    /// The user `tenant` has only the rights that a test gives it.
    pub fn postern_as(&self, user: &str, arguments: &[&str]) -> Output {
        finish(binary::command().env("KUBECONFIG", self.kubeconfig(user)).args(arguments), "")
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.kubectl("apply --server-side --force-conflicts -f -", &format!("# Not JSON.\n{manifests}"))
            .text();
    }

    #[track_caller]
    pub fn delete(&self, manifests: &str) {
        self.kubectl("delete -f -", &format!("# Not JSON.\n{manifests}")).text();
    }

    #[track_caller]
    pub fn install_crds(&self, manifests: &str) {
        self.apply(manifests);
        let is_established = |crd: &Json| condition(crd, "Established")["status"] == "True";
        self.wait_for("customresourcedefinitions", |list| {
            list["items"].as_array().unwrap().iter().all(is_established)
        });
    }

    pub fn install(&self, crds: Crds) {
        self.install_crds(&crds.manifests());
    }

    /// `path` is `resource`, `resource/name` or `resource/namespace/name[/status]`. It may end in `@group/version`.
    fn request(&self, method: &str, path: &str) -> reqwest::blocking::RequestBuilder {
        let (path, stated_api) = path.split_once('@').map_or((path, None), |(path, api)| (path, Some(api)));
        let (resource, rest) = path.split_once('/').unwrap_or((path, ""));
        let api = stated_api.unwrap_or(match resource {
            "secrets" | "events" | "namespaces" | "services" | "pods" => "",
            "networkpolicies" => "networking.k8s.io/v1",
            "gatewayclasses" | "gateways" | "httproutes" | "grpcroutes" | "listenersets" => {
                "gateway.networking.k8s.io/v1"
            }
            "envoyextensionpolicies" => "gateway.envoyproxy.io/v1alpha1",
            "wasmplugins" | "trafficextensions" => "extensions.istio.io/v1alpha1",
            "envoyfilters" => "networking.istio.io/v1alpha3",
            "virtualservices" => "networking.istio.io/v1",
            "customresourcedefinitions" => "apiextensions.k8s.io/v1",
            "certificates" | "issuers" | "clusterissuers" => "cert-manager.io/v1",
            "dnsendpoints" => "externaldns.k8s.io/v1alpha1",
            "validatingwebhookconfigurations" => "admissionregistration.k8s.io/v1",
            "leases" => "coordination.k8s.io/v1",
            _ => "postern.dev/v1alpha1",
        });
        let root = if api.is_empty() { "api/v1".to_owned() } else { format!("apis/{api}") };
        let tail = rest.split_once('/').map_or_else(
            || path.to_owned(),
            |(namespace, name)| format!("namespaces/{namespace}/{resource}/{name}"),
        );
        self.client
            .request(method.parse().unwrap(), format!("{}/{root}/{tail}", self.url))
            .bearer_auth("admin")
    }

    /// For a large object, this costs the API server far less than server-side apply.
    pub fn create(&self, resource: &str, object: &Json) {
        let path = format!("{resource}/{}/", object["metadata"]["namespace"].as_str().unwrap());
        let request = self.request("POST", &path).header("content-type", "application/json");
        let response = request.body(object.to_string()).send().unwrap();
        assert!(response.status().is_success(), "{}", response.text().unwrap());
    }

    /// Null if it is not there.
    pub fn get(&self, path: &str) -> Json {
        let response = self.request("GET", path).send().unwrap();
        if response.status() == 404 {
            Json::Null
        } else {
            response.error_for_status().unwrap().json().unwrap()
        }
    }

    /// By someone other than the controller: an apply if `body` has a kind, and else a merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, body: &Json) {
        let kind = if body["kind"].is_null() {
            "application/merge-patch+json"
        } else {
            "application/apply-patch+yaml"
        };
        let mut request =
            self.request("PATCH", path).header("content-type", kind).body(body.to_string()).build().unwrap();
        request.url_mut().set_query(Some("fieldManager=someone"));
        let response = self.client.execute(request).unwrap();
        assert!(response.status().is_success(), "{}", response.text().unwrap());
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str, holds: impl Fn(&Json) -> bool) -> Json {
        struct LastSeen(Json);
        impl Drop for LastSeen {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!(
                        "last seen: status {}, spec {:.2000}",
                        self.0["status"],
                        self.0["spec"].to_string()
                    );
                }
            }
        }
        let mut last = LastSeen(Json::Null);
        eventually(path, || {
            last.0 = self.get(path);
            holds(&last.0).then(|| last.0.clone())
        })
    }

    /// Waits for `Type=Status/Reason` at the object's current generation, and returns its message.
    #[track_caller]
    pub fn wait_for_condition(&self, path: &str, wanted: &str) -> String {
        let name = wanted.split('=').next().unwrap();
        let object = self.wait_for(path, |object| {
            let it = condition(object, name);
            let found = format!(
                "{name}={}/{}",
                it["status"].as_str().unwrap_or_default(),
                it["reason"].as_str().unwrap_or_default()
            );
            found == wanted && it["observedGeneration"] == object["metadata"]["generation"]
        });
        condition(&object, name)["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_warning(&self, path: &str, text: &str) {
        self.wait_for(path, |object| {
            condition(object, "Warning")["message"].as_str().is_some_and(|message| message.contains(text))
        });
    }

    /// All that the controller has sent, whether or not it was accepted.
    pub fn writes(&self) -> Vec<Write> {
        let log = fs::read_to_string(self.folder.file("audit.log")).unwrap_or_default();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
        let write = |mut entry: Json| {
            let names = ["resource", "subresource"]
                .into_iter()
                .filter_map(|field| entry["objectRef"][field].as_str());
            let resource = names.collect::<Vec<_>>().join("/");
            let mut body = entry["requestObject"].take();
            // A JSON patch of the config is given in the shape of the object.
            if body[1]["path"] == "/spec/pluginConfig" {
                body = json!({"spec": {"pluginConfig": body[1]["value"]}});
            }
            Write { resource, verb: entry["verb"].as_str().unwrap().to_owned(), body }
        };
        entries.map(write).collect()
    }
}

impl Crds {
    pub fn manifests(self) -> String {
        let (folder, group, versions, kinds): (_, _, &[&str], &[(&str, &str)]) = match self {
            Self::GatewayApi(version) => {
                let kinds = &[
                    ("Gateway", "gateways"),
                    ("HTTPRoute", "httproutes"),
                    ("GRPCRoute", "grpcroutes"),
                    ("GatewayClass", "gatewayclasses"),
                    ("ListenerSet", "listenersets"),
                ];
                let kinds = &kinds[..kinds.len() - usize::from(version == "v1.1.0")];
                (format!("gateway-api-{version}"), "gateway.networking.k8s.io", &["v1", "v1beta1"], kinds)
            }
            Self::Istio => (
                "istio-v1.30.3".to_owned(),
                "extensions.istio.io",
                &["v1alpha1"],
                &[("WasmPlugin", "wasmplugins"), ("TrafficExtension", "trafficextensions")],
            ),
            Self::IstioTraffic => {
                return [
                    bare_crd("networking.istio.io", &["v1"], "VirtualService", "virtualservices"),
                    bare_crd("networking.istio.io", &["v1"], "Gateway", "gateways"),
                    bare_crd("networking.istio.io", &["v1"], "DestinationRule", "destinationrules"),
                    bare_crd("networking.istio.io", &["v1alpha3"], "EnvoyFilter", "envoyfilters"),
                    bare_crd("security.istio.io", &["v1"], "AuthorizationPolicy", "authorizationpolicies"),
                ]
                .concat();
            }
            Self::EnvoyGateway => {
                return bare_crd(
                    "gateway.envoyproxy.io",
                    &["v1alpha1"],
                    "EnvoyExtensionPolicy",
                    "envoyextensionpolicies",
                );
            }
            Self::KuadrantListeners => {
                let kinds = [
                    ("v1", "TLSPolicy", "tlspolicies"),
                    ("v1", "DNSPolicy", "dnspolicies"),
                    ("v1alpha1", "DNSRecord", "dnsrecords"),
                ];
                return kinds
                    .map(|(version, kind, plural)| bare_crd("kuadrant.io", &[version], kind, plural))
                    .concat();
            }
            Self::CertManager | Self::ExternalDns => {
                let name = if matches!(self, Self::CertManager) { "cert-manager" } else { "external-dns" };
                return fs::read_to_string(crate::repository(&format!(".tools/crds/{name}.yaml")))
                    .expect("`make test` installs them");
            }
            Self::KuadrantExtensions => {
                let kinds = [("PlanPolicy", "planpolicies"), ("TelemetryPolicy", "telemetrypolicies")];
                return kinds
                    .map(|(kind, plural)| bare_crd("extensions.kuadrant.io", &["v1alpha1"], kind, plural))
                    .concat();
            }
            Self::Kuadrant(version) => (
                format!("kuadrant-{version}"),
                "kuadrant.io",
                &[version],
                &[("AuthPolicy", "authpolicies"), ("RateLimitPolicy", "ratelimitpolicies")],
            ),
        };
        match upstream(&format!("the real CRDs of {folder}")) {
            Some(upstream) => {
                let files = crate::entries(&upstream.join("crds").join(folder));
                files.iter().map(|file| format!("---\n{}\n", fs::read_to_string(file).unwrap())).collect()
            }
            None => kinds.iter().map(|(kind, plural)| bare_crd(group, versions, kind, plural)).collect(),
        }
    }
}

fn bare_crd(group: &str, versions: &[&str], kind: &str, plural: &str) -> String {
    let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let mut entry = open(json!({"type": {"type": "string"}}));
    entry["required"] = json!(["type"]);
    let conditions = json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"], "items": entry});
    let schema = open(json!({"status": open(json!({"conditions": conditions}))}));
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let crd = json!({
        "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {
            "group": group,
            "scope": if kind.ends_with("Class") { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    });
    crate::manifest::object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        crd,
    )
}
