//! `jwt`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::spec::AnyValue;

/// The keys come from one of `issuerUrl`, `jwksUrl` or `jwks`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JwtSpec {
    /// An OpenID Connect issuer, whose discovery document says where its keys are.
    pub issuer_url: Option<String>,
    /// The URL of a JSON Web Key Set.
    pub jwks_url: Option<String>,
    /// A JSON Web Key Set, as JSON text or as an object.
    pub jwks: Option<AnyValue>,
    /// The `iss` that tokens must have. With `issuerUrl`, the default is the issuer that it names.
    pub issuer: Option<String>,
    /// With `issuerUrl`, do not check `iss`, as Kuadrant does not.
    pub any_issuer: bool,
    /// Tokens must name one of these in `aud`.
    pub audiences: Vec<String>,
    /// The status for a token that is good, but names none of `audiences`: 401, which is the default, or 403.
    pub other_audience_code: Option<u16>,
    /// Whether a token must have `exp`. The default is true. One that has it expires either way.
    pub require_expiry: Option<bool>,
    /// Seconds between refreshes of the keys. The default is 300.
    pub ttl: u32,
    /// Has no effect: Postern fetches keys in the background, with a timeout of its own.
    pub timeout: Option<u32>,
}
