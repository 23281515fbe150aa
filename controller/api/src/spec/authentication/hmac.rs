//! `hmac`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::spec::SecretEntry;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HmacSpec {
    /// Whose way of signing it is.
    pub scheme: SchemeSpec,
    /// The secret that the sender signs with, in the policy's namespace.
    pub secret_ref: SecretEntry,
    /// Another that is accepted too, while the sender's is being changed.
    pub previous_secret_ref: Option<SecretEntry>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub enum SchemeSpec {
    GitHub,
    Stripe,
    Slack,
    StandardWebhooks,
}
