//! `apiKey`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::LabelSelector;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKeySpec {
    /// The labels of the Secrets and ApiKeySets that hold the keys.
    pub selector: LabelSelector,
    /// The entries of a Secret that each hold a key. The default is `api_key`.
    #[serde(default)]
    pub entries: Vec<String>,
    /// Look in every namespace, or all of the policy's Tenant. Anyone who can create a Secret there can mint a key.
    #[serde(default)]
    pub all_namespaces: bool,
    /// Look in the controller's --kuadrant-namespace, as kuadrant.io/v1 does, and not in the policy's.
    #[serde(default)]
    pub kuadrant_namespace: bool,
}
