//! Which pods a Gateway's WasmPlugins must name, and why they might not reach them.

use std::net::IpAddr;

use postern_api::{Labels, ObjectKey, kinds};
use postern_shared::config::ProxyKind;
use serde_json::{Value as Json, json};

use crate::model::Body;
use crate::model::gateway::Gateway;
use crate::snapshot::Snapshot;

/// Istio puts this on the pods that it deploys, and `targetRefs` reach no others.
pub const GATEWAY_NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";
/// The fields of a plugin's `spec` that say where it runs. The CRD allows only one at a time.
pub const TARGET_FIELDS: [&str; 3] = ["selector", "targetRef", "targetRefs"];

const NOT_ATTACHED: &str = "NotAttached";
const UNSUPPORTED_CLASS: &str = "UnsupportedGatewayClass";

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// By `targetRefs`.
    Gateway,
    /// By `selector`, which is never empty.
    Pods(Labels),
}

impl Target {
    /// What a plugin's `spec` selects. Without labels to select by, that is taken to be the Gateway.
    pub fn read(settings: &Json) -> Self {
        let labels: Labels =
            serde_json::from_value(settings["selector"]["matchLabels"].clone()).unwrap_or_default();
        if labels.is_empty() { Self::Gateway } else { Self::Pods(labels) }
    }

    /// The part of a `spec` that says this.
    pub fn settings(&self, gateway: &ObjectKey) -> Json {
        match self {
            Self::Gateway => json!({
                "targetRefs": [{"group": gateway.kind.group, "kind": gateway.kind.name, "name": gateway.name}],
            }),
            Self::Pods(labels) => json!({"selector": {"matchLabels": labels}}),
        }
    }

    /// The labels of the pods that it reaches.
    pub fn labels(&self, gateway: &ObjectKey) -> Labels {
        match self {
            Self::Gateway => Labels::from([(GATEWAY_NAME_LABEL.to_owned(), gateway.name.clone())]),
            Self::Pods(labels) => labels.clone(),
        }
    }
}

/// One plugin that a Gateway needs.
#[derive(Clone)]
pub struct Placement {
    pub key: ObjectKey,
    pub target: Target,
}

impl Placement {
    /// The plugin of a Gateway that Istio deploys.
    pub fn on_gateway(gateway: &ObjectKey) -> Self {
        Self { key: super::key(gateway), target: Target::Gateway }
    }
}

/// Why some of a Gateway's requests may not be checked as their policies say.
#[derive(Clone, Debug)]
pub struct Gap {
    /// For the condition `Enforced`.
    pub reason: &'static str,
    pub cause: String,
    pub remedy: String,
    /// It is inferred, so a proxy that reports to the hub disproves it.
    pub is_presumed: bool,
}

impl Gap {
    pub fn not_attached(cause: String, remedy: impl Into<String>) -> Self {
        Self { reason: NOT_ATTACHED, cause, remedy: remedy.into(), is_presumed: false }
    }

    pub fn message(&self) -> String {
        format!("{}; {}", self.cause, self.remedy)
    }

    /// Unless the class is that of Istio's gateways or waypoints, or Envoy Gateway's.
    pub fn of_class(snapshot: &Snapshot, gateway: &ObjectKey, spec: &Gateway) -> Option<Self> {
        if *gateway.kind != kinds::GATEWAY || snapshot.proxy_of(spec) != ProxyKind::IstioGateway {
            return None;
        }
        let gap = |cause, is_presumed| {
            let remedy = "Postern needs a gateway or a waypoint of Istio's, or Envoy Gateway".to_owned();
            Some(Self { reason: UNSUPPORTED_CLASS, cause, remedy, is_presumed })
        };
        let name = spec.gateway_class_name.as_str();
        let controller = snapshot.class_of(spec).map(|class| class.controller.as_str());
        // Istio knows its own classes by name while their objects are missing.
        match (controller, name) {
            (Some("istio.io/eastwest-controller"), _) | (None, "istio-east-west") => {
                gap(format!("{gateway} is an east-west gateway, which passes tunnels on unread"), false)
            }
            (Some("istio.io/unmanaged-gateway" | "istio.io/agentgateway-controller"), _)
            | (None, "istio-remote" | "istio-agentgateway") => {
                gap(format!("{gateway} has the class {name}, whose proxies get no WasmPlugin"), false)
            }
            (Some(controller), _) if controller.contains("istio") || controller.contains("openshift.io/") => {
                None
            }
            // Files may be meant for a plain Envoy, whatever their class.
            _ if snapshot.is_from_files => None,
            (Some(controller), _) => gap(
                format!(
                    "{gateway} is run by {controller}; unless that is Istio, nothing reads its WasmPlugin"
                ),
                true,
            ),
            (None, _) if name == "istio" => None,
            (None, _) => gap(format!("{gateway} has the GatewayClass {name}, which was not found"), true),
        }
    }
}

pub struct Attachment {
    /// One for each set of pods. It is empty only if there is a gap.
    pub placements: Vec<Placement>,
    pub gap: Option<Gap>,
}

impl Attachment {
    pub fn of(snapshot: &Snapshot, gateway: &ObjectKey, spec: &Gateway) -> Self {
        if *gateway.kind != kinds::GATEWAY {
            return Self::of_ingress(snapshot, gateway);
        }
        if !spec.is_deployed_manually() || snapshot.proxy_of(spec) != ProxyKind::IstioGateway {
            return Self { placements: vec![Placement::on_gateway(gateway)], gap: None };
        }
        let services = spec.addressed_services(&gateway.namespace);
        let mut attachment = Self { placements: Vec::new(), gap: unknown_address(gateway, spec, &services) };
        for (position, service) in services.iter().enumerate() {
            let key = if position == 0 { super::key(gateway) } else { super::further_key(gateway, service) };
            match target_behind(snapshot, gateway, service) {
                Ok(target) => attachment.add(gateway, Placement { key, target }),
                Err(gap) => attachment.gap = attachment.gap.or(Some(gap)),
            }
        }
        attachment
    }

    /// `home` is the Service in front of the pods, or Istio's Gateway if none is known.
    fn of_ingress(snapshot: &Snapshot, home: &ObjectKey) -> Self {
        let selector = match snapshot.get(home).map(|object| &object.body) {
            Some(Body::Service(service)) if !service.selector.is_empty() => {
                let placement =
                    Placement { key: super::key(home), target: Target::Pods(service.selector.clone()) };
                return Self { placements: vec![placement], gap: None };
            }
            Some(Body::IstioGateway(gateway)) => selector_text(&gateway.selector),
            _ => String::new(),
        };
        let cause =
            format!("no Service has the labels that {home} selects [{selector}], so its pods are not known");
        let remedy = if snapshot.is_from_files {
            "add the ingress gateway's Service to the input"
        } else {
            "give those labels to the Service in front of its pods"
        };
        Self { placements: Vec::new(), gap: Some(Gap::not_attached(cause, remedy)) }
    }

    /// Keeps the wider of two selectors, because a pod that ran both plugins would count each request twice.
    fn add(&mut self, gateway: &ObjectKey, new: Placement) {
        let covers = |wide: &Placement, narrow: &Placement| {
            is_subset(&wide.target.labels(gateway), &narrow.target.labels(gateway))
        };
        if !self.placements.iter().any(|known| covers(known, &new)) {
            self.placements.retain(|known| !covers(&new, known));
            self.placements.push(new);
        }
    }
}

pub fn is_subset(selector: &Labels, labels: &Labels) -> bool {
    selector.iter().all(|(name, value)| labels.get(name) == Some(value))
}

/// Whether no pod can match both.
pub fn are_disjoint(one: &Labels, other: &Labels) -> bool {
    one.iter().any(|(name, value)| other.get(name).is_some_and(|theirs| theirs != value))
}

/// As Kubernetes takes a label selector in a query.
pub fn selector_text(labels: &Labels) -> String {
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

/// A hostname that is not of a Service beside the Gateway may be a ServiceEntry's, whose pods Istio does program.
fn unknown_address(gateway: &ObjectKey, spec: &Gateway, services: &[ObjectKey]) -> Option<Gap> {
    let values = spec.addresses.iter().map(|address| address.value.as_str());
    let hostnames = values.clone().filter(|value| value.parse::<IpAddr>().is_err()).count();
    if !services.is_empty() && services.len() >= hostnames {
        return None;
    }
    let cause = format!(
        "{gateway} is deployed manually, and not all of its addresses [{}] name a Service in its namespace, so its pods are not known",
        values.collect::<Vec<_>>().join(", ")
    );
    let remedy = "put the Gateway in the namespace of its pods' Service, and name that in a Hostname address";
    Some(Gap::not_attached(cause, remedy))
}

fn target_behind(snapshot: &Snapshot, gateway: &ObjectKey, service: &ObjectKey) -> Result<Target, Gap> {
    let Some(Body::Service(spec)) = snapshot.get(service).map(|object| &object.body) else {
        let cause = format!("{gateway} is deployed manually behind {service}, which was not found");
        let remedy =
            if snapshot.is_from_files { "add it to the input" } else { "create it, or mend the address" };
        return Err(Gap::not_attached(cause, remedy));
    };
    // Kubernetes ignores the selector of an ExternalName Service.
    if spec.selector.is_empty() || spec.external_name.is_some() {
        let cause = format!("{gateway} is deployed manually behind {service}, which has no selector");
        return Err(Gap::not_attached(cause, "give it one, or write a WasmPlugin that selects the pods"));
    }
    if spec.selector.get(GATEWAY_NAME_LABEL) == Some(&gateway.name) {
        return Ok(Target::Gateway);
    }
    Ok(Target::Pods(spec.selector.clone()))
}
