//! The parts of an AuthPolicy that need another service, or a Rego engine.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CredentialsSpec, SecretName, ValueSpec};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretEntry {
    /// A Secret in the policy's namespace.
    pub name: String,
    /// The entry in it.
    pub key: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AccessReviewSpec {
    /// The user to ask about.
    pub user: Option<ValueSpec>,
    /// The user's groups, as constants.
    pub groups: Vec<String>,
    /// The user's groups, as a value. It takes the place of `groups`.
    pub authorization_groups: Option<ValueSpec>,
    /// What the user must be allowed. Without it, the request's method on its path.
    pub resource_attributes: Option<ResourceAttributesSpec>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ResourceAttributesSpec {
    /// The API group.
    pub group: Option<ValueSpec>,
    /// The resource, in the plural.
    pub resource: Option<ValueSpec>,
    /// The subresource.
    pub subresource: Option<ValueSpec>,
    /// The object's name.
    pub name: Option<ValueSpec>,
    /// The object's namespace.
    pub namespace: Option<ValueSpec>,
    /// The verb.
    pub verb: Option<ValueSpec>,
}

/// One of `identitySource` or `userInfoUrl`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UserInfoSpec {
    /// An authentication rule of this policy that has an `issuerUrl`.
    pub identity_source: Option<String>,
    /// The endpoint itself, which gets the request's bearer token.
    pub user_info_url: Option<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpSpec {
    /// A URL, which may have selectors in braces.
    pub url: Option<String>,
    /// CEL that gives the URL.
    pub url_expression: Option<String>,
    /// The default is GET.
    pub method: Option<String>,
    /// The whole body.
    pub body: Option<ValueSpec>,
    /// The body's fields, if there is no `body`.
    pub body_parameters: BTreeMap<String, ValueSpec>,
    /// How the fields are encoded. The default is a form.
    pub content_type: ContentType,
    /// Headers, by name.
    pub headers: BTreeMap<String, ValueSpec>,
    /// A secret to send.
    pub shared_secret_ref: Option<SecretEntry>,
    /// Get a token with OAuth 2.0 client credentials, and send that.
    pub oauth2: Option<OAuth2Spec>,
    /// Where to put the secret or the token. The default is `Authorization: Bearer`.
    pub credentials: CredentialsSpec,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
    /// For `externalPolicy`: seconds between fetches of the program. The default is 300.
    pub ttl: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ContentType {
    #[default]
    #[serde(rename = "application/x-www-form-urlencoded")]
    Form,
    #[serde(rename = "application/json")]
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OAuth2Spec {
    /// Where to get the token.
    pub token_url: String,
    /// The client's name.
    pub client_id: String,
    /// The client's secret.
    pub client_secret_ref: SecretEntry,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// More fields for the request.
    #[serde(default)]
    pub extra_params: BTreeMap<String, String>,
    /// Reuse the token until it expires. The default is true.
    pub cache: Option<bool>,
}

/// One of `rego` or `externalPolicy`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OpaSpec {
    /// The program, without a `package` line.
    pub rego: Option<String>,
    /// Where to fetch the program.
    pub external_policy: Option<HttpSpec>,
    /// Give later rules all the program's values, as `auth.authorization.<name>`.
    pub all_values: bool,
    /// Rego's syntax. The default is v0.
    pub version: RegoVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RegoVersion {
    #[default]
    V0,
    V1,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UmaSpec {
    /// The server's issuer, under which its discovery document is.
    pub endpoint: String,
    /// A Secret in the policy's namespace with clientID and clientSecret.
    pub credentials_ref: SecretName,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SpiceDbSpec {
    /// The host and port of its gRPC interface.
    pub endpoint: String,
    /// Connect without TLS.
    pub insecure: bool,
    /// Its preshared key.
    pub shared_secret_ref: Option<SecretEntry>,
    /// Who must have the permission.
    pub subject: Option<SpiceDbObjectSpec>,
    /// What the permission is on.
    pub resource: Option<SpiceDbObjectSpec>,
    /// The permission's name.
    pub permission: Option<ValueSpec>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SpiceDbObjectSpec {
    /// Its type.
    pub kind: ValueSpec,
    /// Its id.
    pub name: ValueSpec,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WristbandSpec {
    /// The token's `iss`.
    pub issuer: String,
    /// Its claims beside iss, iat, exp and sub.
    pub custom_claims: BTreeMap<String, ValueSpec>,
    /// For how many seconds it is valid. The default is 300.
    pub token_duration: Option<u32>,
    /// The first signs, and all are published.
    pub signing_key_refs: Vec<SigningKeyRef>,
    /// Also look for those Secrets in Kuadrant's namespace, as a kuadrant.io/v1 policy does.
    pub kuadrant_namespace: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SigningKeyRef {
    /// A Secret in the policy's namespace, whose key.pem has the private key. Its name is the token's `kid`.
    pub name: String,
    /// What the key signs with.
    pub algorithm: SigningAlgorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SigningAlgorithm {
    Es256,
    Es384,
    Es512,
    Rs256,
    Rs384,
    Rs512,
}
