//! `oidc`, and Kuadrant's OIDCPolicy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::spec::{CredentialsSpec, SecretEntry, SecretName};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OidcSpec {
    /// The OpenID provider, whose discovery document says where its endpoints are.
    pub issuer_url: String,
    /// A Secret in the policy's namespace with clientID and, unless the client is public, clientSecret.
    pub client_ref: SecretName,
    /// The scopes to ask for beside openid.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// More parameters for the provider's login page, such as audience or prompt.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    /// Where the provider sends the browser back to: a path, or a whole URL. The default is /oauth2/callback.
    pub redirect_url: Option<String>,
    /// The path that logs the user out. The default is /oauth2/logout.
    pub logout_path: Option<String>,
    /// Where the browser goes after a logout. The provider must know this URL.
    pub post_logout_url: Option<String>,
    /// The backend gets the user's access token, as `Authorization: Bearer`.
    #[serde(default)]
    pub forward_access_token: bool,
    /// What the cookie's key is derived from, of at least 16 bytes. The default is the hub's own secret.
    pub cookie_secret_ref: Option<SecretEntry>,
    /// The one before it, whose sessions go on while the key is rotated.
    pub previous_cookie_secret_ref: Option<SecretEntry>,
}

#[derive(Deserialize)]
pub struct OidcPolicyBody {
    pub provider: OidcProviderSpec,
    #[serde(default)]
    pub auth: OidcAuthSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OidcProviderSpec {
    #[serde(rename = "issuerURL")]
    pub issuer_url: Option<String>,
    #[serde(rename = "jwksURL")]
    pub jwks_url: Option<String>,
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// Some of Kuadrant's releases have it.
    pub client_secret: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    #[serde(rename = "redirectURI")]
    pub redirect_uri: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OidcAuthSpec {
    pub token_source: Option<CredentialsSpec>,
    pub claims: BTreeMap<String, String>,
}
