//! What a Pod shows of its Istio proxy.

use serde_json::Value as Json;

use crate::client::items;

/// Kubernetes' native sidecars are among the init containers.
pub(super) fn proxy_container(pod: &Json) -> Option<&Json> {
    let mut containers = items(&pod["spec"]["containers"]).chain(items(&pod["spec"]["initContainers"]));
    containers.find(|container| container["name"] == "istio-proxy")
}

/// A gateway's proxy has the same container name, and is started as a `router`.
pub(super) fn has_sidecar(pod: &Json) -> bool {
    proxy_container(pod).is_some_and(|proxy| items(&proxy["args"]).any(|argument| argument == "sidecar"))
}

pub(super) fn is_a_gateway(pod: &Json) -> bool {
    proxy_container(pod).is_some() && !has_sidecar(pod)
}

pub(super) fn is_running(pod: &Json) -> bool {
    !["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase)
}
