//! `basic`.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicSpec {
    /// Where the users and their hashed passwords are.
    pub htpasswd_ref: HtpasswdRef,
}

#[derive(Deserialize, JsonSchema)]
pub struct HtpasswdRef {
    /// A Secret in the policy's namespace.
    pub name: String,
    /// The entry in it. The default is .htpasswd.
    pub key: Option<String>,
}
