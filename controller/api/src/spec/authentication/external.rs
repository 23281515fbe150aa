//! `kubernetesTokenReview` and `oauth2Introspection`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::spec::SecretName;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TokenReviewSpec {
    /// The token must be for one of these. The default is the request's host.
    pub audiences: Vec<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IntrospectionSpec {
    /// The URL of the introspection endpoint.
    pub endpoint: String,
    /// A Secret in the policy's namespace, with `clientID` and `clientSecret`.
    pub credentials_ref: SecretName,
    /// The default is access_token.
    pub token_type_hint: Option<String>,
    /// In milliseconds, up to 10000. The default is 5000.
    pub timeout: Option<u32>,
}
