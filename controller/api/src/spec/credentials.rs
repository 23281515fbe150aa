//! Where a request carries a key or a token.

use schemars::JsonSchema;
use serde::Deserialize;

/// At most one place.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CredentialsSpec {
    /// In the Authorization header, after a prefix.
    pub authorization_header: Option<Prefixed>,
    /// The whole value of a header.
    pub custom_header: Option<Named>,
    /// A query parameter.
    pub query_string: Option<Named>,
    /// A cookie.
    pub cookie: Option<Named>,
    /// An entry of Sec-WebSocket-Protocol, which is the only header that a browser lets a WebSocket set.
    pub web_socket_protocol: Option<SubprotocolSpec>,
    /// Remove the credential from the request, so that the backend does not get it.
    pub strip: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Prefixed {
    /// Compared without regard to case. The default is Bearer.
    pub prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SubprotocolSpec {
    /// What the entry starts with, such as "bearer.". The rest of it is the credential.
    #[schemars(length(min = 1))]
    pub prefix: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SecretName {
    /// The Secret's name.
    pub name: String,
}
