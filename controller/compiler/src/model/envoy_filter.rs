//! The EnvoyFilter by which a gateway asks Istio for the hub's cluster.

use std::collections::BTreeSet;

use serde_json::Value as Json;

pub const SERVICES_ANNOTATION: &str = "envoyfilter.istio.io/referenced-services";
pub const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EnvoyFilter {
    pub is_generated: bool,
    /// Each is `host` or `namespace/host`, with commas between them.
    pub services: String,
    pub owner_uids: BTreeSet<String>,
    /// The names in its `targetRefs`.
    pub targets: Vec<String>,
}

impl EnvoyFilter {
    pub fn read(json: &Json) -> Self {
        let metadata = &json["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let targets = json["spec"]["targetRefs"].as_array().into_iter().flatten();
        Self {
            targets: targets.filter_map(|target| Some(target["name"].as_str()?.to_owned())).collect(),
            is_generated: metadata["labels"][MANAGER_LABEL] == "postern",
            services: metadata["annotations"][SERVICES_ANNOTATION].as_str().unwrap_or_default().to_owned(),
            owner_uids: owners.filter_map(|owner| Some(owner["uid"].as_str()?.to_owned())).collect(),
        }
    }

    pub fn refers_to(&self, host: &str) -> bool {
        self.services.split(',').any(|entry| entry.rsplit('/').next() == Some(host))
    }
}
