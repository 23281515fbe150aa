//! The parts of an AuthPolicy that need another service, or a Rego engine.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CredentialsSpec, ValueSpec};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct TokenReviewSpec {
    /// The token must be for one of these. The default is the request's host.
    pub(crate) audiences: Vec<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub(crate) timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IntrospectionSpec {
    /// The URL of the introspection endpoint.
    pub(crate) endpoint: String,
    /// A Secret in the policy's namespace, with `clientID` and `clientSecret`.
    pub(crate) credentials_ref: SecretName,
    /// The default is access_token.
    pub(crate) token_type_hint: Option<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub(crate) timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SecretName {
    /// The Secret's name.
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretEntry {
    /// A Secret in the policy's namespace.
    pub(crate) name: String,
    /// The entry in it.
    pub(crate) key: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AccessReviewSpec {
    /// The user to ask about.
    pub(crate) user: Option<ValueSpec>,
    /// The user's groups, as constants.
    pub(crate) groups: Vec<String>,
    /// The user's groups, as a value. It takes the place of `groups`.
    pub(crate) authorization_groups: Option<ValueSpec>,
    /// What the user must be allowed. Without it, the request's method on its path.
    pub(crate) resource_attributes: Option<ResourceAttributesSpec>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub(crate) timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ResourceAttributesSpec {
    /// The API group.
    pub(crate) group: Option<ValueSpec>,
    /// The resource, in the plural.
    pub(crate) resource: Option<ValueSpec>,
    /// The subresource.
    pub(crate) subresource: Option<ValueSpec>,
    /// The object's name.
    pub(crate) name: Option<ValueSpec>,
    /// The object's namespace.
    pub(crate) namespace: Option<ValueSpec>,
    /// The verb.
    pub(crate) verb: Option<ValueSpec>,
}

/// One of `identitySource` or `userInfoUrl`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct UserInfoSpec {
    /// An authentication rule of this policy that has an `issuerUrl`.
    pub(crate) identity_source: Option<String>,
    /// The endpoint itself, which gets the request's bearer token.
    pub(crate) user_info_url: Option<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub(crate) timeout: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HttpSpec {
    /// A URL, which may have selectors in braces.
    pub(crate) url: Option<String>,
    /// CEL that gives the URL.
    pub(crate) url_expression: Option<String>,
    /// The default is GET.
    pub(crate) method: Option<String>,
    /// The whole body.
    pub(crate) body: Option<ValueSpec>,
    /// The body's fields, if there is no `body`.
    pub(crate) body_parameters: BTreeMap<String, ValueSpec>,
    /// How the fields are encoded. The default is a form.
    pub(crate) content_type: ContentType,
    /// Headers, by name.
    pub(crate) headers: BTreeMap<String, ValueSpec>,
    /// A secret to send.
    pub(crate) shared_secret_ref: Option<SecretEntry>,
    /// Get a token with OAuth 2.0 client credentials, and send that.
    pub(crate) oauth2: Option<OAuth2Spec>,
    /// Where to put the secret or the token. The default is `Authorization: Bearer`.
    pub(crate) credentials: CredentialsSpec,
    /// In milliseconds, up to 10000. The default is 5000.
    pub(crate) timeout: Option<u32>,
    /// For `externalPolicy`: seconds between fetches of the program. The default is 300.
    pub(crate) ttl: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ContentType {
    #[default]
    #[serde(rename = "application/x-www-form-urlencoded")]
    Form,
    #[serde(rename = "application/json")]
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OAuth2Spec {
    /// Where to get the token.
    pub(crate) token_url: String,
    /// The client's name.
    pub(crate) client_id: String,
    /// The client's secret.
    pub(crate) client_secret_ref: SecretEntry,
    /// The scopes to ask for.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    /// More fields for the request.
    #[serde(default)]
    pub(crate) extra_params: BTreeMap<String, String>,
    /// Reuse the token until it expires. The default is true.
    pub(crate) cache: Option<bool>,
}

/// One of `rego` or `externalPolicy`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OpaSpec {
    /// The program, without a `package` line.
    pub(crate) rego: Option<String>,
    /// Where to fetch the program.
    pub(crate) external_policy: Option<HttpSpec>,
    /// Give later rules all the program's values, as `auth.authorization.<name>`.
    pub(crate) all_values: bool,
    /// Rego's syntax. The default is v0.
    pub(crate) version: RegoVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RegoVersion {
    #[default]
    V0,
    V1,
}
