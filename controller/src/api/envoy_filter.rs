//! The EnvoyFilter by which a gateway asks Istio for the hub's cluster.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Body;
use super::kinds::{Kind, kind};

pub(crate) static ENVOY_FILTER: Kind =
    kind("networking.istio.io", "EnvoyFilter", &["v1alpha3"], |input, _| {
        Ok(Body::EnvoyFilter(EnvoyFilter::read(input.json)))
    });

pub(crate) const SERVICES_ANNOTATION: &str = "envoyfilter.istio.io/referenced-services";
pub(crate) const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EnvoyFilter {
    pub(crate) is_generated: bool,
    /// Each is `host` or `namespace/host`, with commas between them.
    pub(crate) services: String,
    pub(crate) owner_uids: BTreeSet<String>,
}

impl EnvoyFilter {
    pub(crate) fn read(json: &Json) -> Self {
        let metadata = &json["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        Self {
            is_generated: metadata["labels"][MANAGER_LABEL] == "postern",
            services: metadata["annotations"][SERVICES_ANNOTATION].as_str().unwrap_or_default().to_owned(),
            owner_uids: owners.filter_map(|owner| Some(owner["uid"].as_str()?.to_owned())).collect(),
        }
    }

    pub(crate) fn refers_to(&self, host: &str) -> bool {
        self.services.split(',').any(|entry| entry.rsplit('/').next() == Some(host))
    }
}
