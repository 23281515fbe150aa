//! What stands between a Gateway's proxies and the hub.

use postern_api::kinds::{self, ENVOY_FILTER, Kind};
use postern_api::{LabelSelector, Labels, ObjectKey};
use postern_compiler::model::envoy_filter::{EnvoyFilter, SERVICES_ANNOTATION};
use postern_shared::config::ProxyKind;
use serde_json::Value as Json;

use super::findings::{Check, Severity};
use super::gateway::Gateway;
use super::install::Controller;
use super::mesh::Mesh;
use super::reader::{Reader, key_of, labels, text};
use crate::client::items;
use crate::hub_mtls::{self, MTLS_PORT};

static ENDPOINT_SLICE: Kind = kinds::kind("discovery.k8s.io", "EndpointSlice", &["v1"]);

const EXPORT_ANNOTATION: &str = "networking.istio.io/exportTo";
const FILTER_SWITCH: &str = "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG";
const HBONE_PORT: u64 = 15008;
const EFFECT: &str = "each proxy admits a whole limit, and `podAddress` and outside checks give 503";

pub(super) struct Hub {
    host: String,
    key: ObjectKey,
    service: Json,
    /// Those that restrict who may connect to its pods.
    network_policies: Vec<Json>,
    /// The port of its pods to which gateways connect.
    port: u64,
}

/// Absent if there is no hub, or it is not known.
pub(super) async fn check_service(
    reader: &Reader<'_>,
    controller: &Controller,
    meshes: &[Mesh],
) -> Option<Hub> {
    let findings = reader.findings;
    let Some(stated) = controller.flag("--hub-service") else {
        if controller.arguments.is_some() {
            let message = "is turned off, so limits are per replica, and what the proxies serve is not known";
            findings.warning(Check::Hub, "The hub", message, "set the chart's hub.enabled");
        }
        return None;
    };
    let host = postern_shared::hostname::without_port(stated);
    let mut parts = host.split('.');
    let (name, namespace) = (parts.next()?, parts.next().unwrap_or(&controller.namespace));
    let key = ObjectKey::new(&kinds::SERVICE, namespace, name);
    let service = reader.get(Check::Hub, &key).await?;
    if service.is_null() {
        findings.error(Check::Hub, &key, format!("does not exist, so {EFFECT}"), "install the chart again");
        return None;
    }
    let selector = format!("kubernetes.io/service-name={name}");
    if let Some(slices) = reader.list(Check::Hub, &ENDPOINT_SLICE, namespace, &selector).await {
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        match endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false).count() {
            0 => findings.error(
                Check::Hub,
                &key,
                format!("has no ready endpoint, so {EFFECT}"),
                "look at the controller's pods",
            ),
            ready => findings.ok(Check::Hub, &key, format!("has ready endpoints ({ready})")),
        }
    }
    for mesh in meshes {
        mesh.check_discovery(reader, Check::Hub, namespace, "gateways have no cluster for the hub").await;
    }
    let pods = labels(&service["spec"]["selector"]);
    let mut network_policies =
        reader.list(Check::Hub, &kinds::NETWORK_POLICY, namespace, "").await.unwrap_or_default();
    network_policies.retain(|policy| {
        items(&policy["spec"]["policyTypes"]).any(|kind| kind == "Ingress")
            && selects(&policy["spec"]["podSelector"], &pods)
    });
    let home = reader.try_get(&ObjectKey::new(&kinds::NAMESPACE, "", namespace)).await.unwrap_or_default();
    let is_ambient = home["metadata"]["labels"]["istio.io/dataplane-mode"] == "ambient"
        && controller.flag("--hub-mesh-tls").is_none()
        && controller.flag("--hub-istiod").is_none();
    let listening =
        controller.flag("--hub-listen").and_then(|address| address.rsplit(':').next()?.parse().ok());
    let port = match controller.flag("--hub-istiod") {
        Some(istiod) if uses_mtls(reader, controller, istiod).await => MTLS_PORT.into(),
        _ if is_ambient => HBONE_PORT,
        _ => listening.unwrap_or(8082),
    };
    Some(Hub { host: host.to_owned(), key, service, network_policies, port })
}

/// The controller writes its DestinationRule once it has a certificate.
async fn uses_mtls(reader: &Reader<'_>, controller: &Controller, istiod: &str) -> bool {
    let key = hub_mtls::rule(&controller.namespace);
    let Some(rule) = reader.get(Check::Hub, &key).await else { return false };
    if rule.is_null() {
        let message = format!(
            "has no certificate from {istiod}, so proxies call it in plain text, and whatever needs a private way fails"
        );
        let remedy = "see the controller's log, and set the chart's hub.mtls.istiod; without Istio, unset hub.mtls.enabled";
        reader.findings.warning(Check::Hub, "The hub", message, remedy);
    } else {
        reader.findings.ok(Check::Hub, &key, "has proxies call the hub by mTLS");
    }
    !rule.is_null()
}

fn selects(selector: &Json, labels: &Labels) -> bool {
    serde_json::from_value::<LabelSelector>(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

impl Hub {
    fn port_name(&self) -> &'static str {
        match self.port {
            HBONE_PORT => "",
            port if port == u64::from(MTLS_PORT) => "hub-mtls",
            _ => "hub",
        }
    }

    pub(super) async fn check_way_from(&self, reader: &Reader<'_>, gateway: &Gateway<'_>) {
        let namespace = gateway.key.namespace.as_str();
        let (setting, exports): (String, Vec<&str>) =
            match self.service["metadata"]["annotations"][EXPORT_ANNOTATION].as_str() {
                Some(stated) => (
                    format!("its annotation {EXPORT_ANNOTATION}"),
                    stated.split(',').map(str::trim).collect(),
                ),
                None => {
                    let default = items(&gateway.mesh.config["defaultServiceExportTo"]).map(text).collect();
                    ("the mesh's `defaultServiceExportTo`".to_owned(), default)
                }
            };
        let admits =
            |to: &&str| ["*", namespace].contains(to) || (*to == "." && namespace == self.key.namespace);
        if !exports.is_empty() && !exports.iter().any(admits) {
            let message = format!("is hidden from {} by {setting}, so {EFFECT}", gateway.key);
            reader.findings.error(
                Check::Hub,
                &self.key,
                message,
                format!("annotate it with {EXPORT_ANNOTATION}: \"*\""),
            );
        }
        self.check_reference(reader, gateway).await;
        self.check_network_policies(reader, gateway).await;
    }

    async fn check_reference(&self, reader: &Reader<'_>, gateway: &Gateway<'_>) {
        let severity = match gateway.mesh.switch(FILTER_SWITCH, false) {
            _ if gateway.proxy == ProxyKind::Waypoint => Severity::Error,
            Some(false) => return,
            Some(true) => Severity::Error,
            None => Severity::Skipped,
        };
        for namespace in [gateway.key.namespace.as_str(), gateway.root_namespace] {
            let Some(filters) = reader.list(Check::Hub, &ENVOY_FILTER, namespace, "").await else { return };
            let applies = |filter: &Json| {
                gateway.pod_labels().iter().all(|pod| gateway.is_reached_by(namespace, &filter["spec"], pod))
            };
            if filters.iter().any(|filter| EnvoyFilter::read(filter).refers_to(&self.host) && applies(filter))
            {
                return;
            }
        }
        let [of_gateways, of_waypoints] = crate::hub_reference::NAMES;
        let (case, name) = match gateway.proxy {
            ProxyKind::Waypoint => ("on a waypoint".to_owned(), of_waypoints),
            _ => (format!("with istiod's {FILTER_SWITCH}"), of_gateways),
        };
        let message = format!("no EnvoyFilter refers to the hub, so {case}, {EFFECT}");
        let remedy = format!(
            "let the controller write the EnvoyFilter {name}, or annotate one of yours with {SERVICES_ANNOTATION}: {}",
            self.host
        );
        reader.findings.add(severity, Check::Hub, &gateway.key, message, remedy);
    }

    async fn check_network_policies(&self, reader: &Reader<'_>, gateway: &Gateway<'_>) {
        let (Some(first), Some(pods)) = (self.network_policies.first(), &gateway.pods) else { return };
        let key = ObjectKey::new(&kinds::NAMESPACE, "", &gateway.key.namespace);
        let Some(namespace) = reader.get(Check::Hub, &key).await else { return };
        let namespace_labels = labels(&namespace["metadata"]["labels"]);
        for pod in pods {
            let pod_labels = labels(&pod["metadata"]["labels"]);
            // A block of addresses is taken to admit it, since the network may translate them.
            let is_peer = |peer: &Json| {
                let is_in_namespace = match &peer["namespaceSelector"] {
                    Json::Null => key.name == self.key.namespace,
                    selector => selects(selector, &namespace_labels),
                };
                let is_among_pods =
                    peer["podSelector"].is_null() || selects(&peer["podSelector"], &pod_labels);
                !peer["ipBlock"].is_null() || (is_in_namespace && is_among_pods)
            };
            let is_port = |entry: &Json| match entry["port"].as_u64() {
                Some(first) => (first..=entry["endPort"].as_u64().unwrap_or(first)).contains(&self.port),
                None => entry["port"].is_null() || entry["port"] == self.port_name(),
            };
            let admits = |rule: &Json| {
                (rule["from"][0].is_null() || items(&rule["from"]).any(is_peer))
                    && (rule["ports"][0].is_null() || items(&rule["ports"]).any(is_port))
            };
            if !self.network_policies.iter().flat_map(|policy| items(&policy["spec"]["ingress"])).any(admits)
            {
                let message =
                    format!("keeps the pods of {} from port {}, so {EFFECT}", gateway.key, self.port);
                let remedy = "add their labels to the chart's hub.networkPolicy.from";
                reader.findings.error(Check::Hub, key_of(&kinds::NETWORK_POLICY, first), message, remedy);
            }
        }
    }
}
