//! How a worker gets the secrets that its config names. The hub answers only a caller that has proved itself with
//! something that is not in the config.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const SECRETS_PATH: &str = "/v1/secrets";
/// A longer value counts as missing.
pub const MAX_SECRET_BYTES: usize = 16 << 10;
pub const MAX_SECRETS_IN_A_CALL: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretsRequest {
    pub gateway: String,
    pub nonce: String,
    pub secrets: Vec<String>,
}

/// It is [signed](super::signed). A secret is null if it does not exist, and absent if the hub cannot tell.
pub type SecretsReply = BTreeMap<String, Option<String>>;
