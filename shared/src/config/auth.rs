//! Authentication, authorization and the replies that go with them.

use serde::{Deserialize, Serialize};

use super::{AddressLists, Index, Login, Precondition, is_default};
use crate::expr::{Condition, Source};

/// The rules of one AuthPolicy that are left after merging.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AuthLayer {
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Precondition,
    /// While this layer authenticates, the methods that later layers offer do not count.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub authentication: Vec<Authentication>,
    /// What authorization and responses read as `auth.metadata.<name>`.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Vec<Callout>,
    #[serde(skip_serializing_if = "is_default")]
    pub authorization: Vec<Authorization>,
    /// Made whatever the verdict, and not waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub callbacks: Vec<Callout>,
    /// Headers for the backend.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Vec<Export>,
    /// Headers for the backend whose values the hub has. They are set after all others.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_headers: Vec<SecretHeader>,
    /// The credentials that the backend must not get.
    #[serde(skip_serializing_if = "is_default")]
    pub strip: Vec<Credential>,
    /// Values that limits read as `auth.<key>`.
    #[serde(skip_serializing_if = "is_default")]
    pub filters: Vec<Export>,
    #[serde(skip_serializing_if = "is_default")]
    pub unauthenticated: Option<Reply>,
    #[serde(skip_serializing_if = "is_default")]
    pub unauthorized: Option<Reply>,
    #[serde(skip_serializing_if = "is_default")]
    pub protected_resource: Option<ProtectedResource>,
    /// Who the caller is, for logs and usage.
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Option<Source>,
}

impl AuthLayer {
    pub fn wristbands(&self) -> impl Iterator<Item = &ExternalCheck> {
        self.headers.iter().chain(&self.filters).flat_map(|export| &export.wristband)
    }
}

/// What tells an OAuth client where to get a token for a route, as RFC 9728 has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProtectedResource {
    /// The resource's origin and its path. Absent: those of the request.
    #[serde(skip_serializing_if = "is_default")]
    pub resource: Option<(String, String)>,
    pub issuers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authentication {
    pub name: String,
    pub method: Method,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub credential: Credential,
    /// The challenge has no `error`, as Kuadrant's has none.
    #[serde(default, rename = "bareChallenge", skip_serializing_if = "is_default")]
    pub bare_challenge: bool,
    /// Identity properties to set where they are absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Vec<(String, Source)>,
    /// Identity properties to set always.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Vec<(String, Source)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Method {
    Anonymous,
    Plain(Source),
    ApiKey(Index),
    Jwt {
        keys: Index,
        #[serde(default, skip_serializing_if = "is_default")]
        issuer: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        audiences: Vec<String>,
        /// A token may lack `exp`.
        #[serde(default, rename = "optionalExpiry", skip_serializing_if = "is_default")]
        optional_expiry: bool,
        #[serde(default, rename = "otherAudienceGets403", skip_serializing_if = "is_default")]
        other_audience_gets_403: bool,
    },
    X509 {
        source: CertificateSource,
        authorities: Vec<Authority>,
    },
    Outside(ExternalCheck),
    /// The check's id is also that of a secret, which changes whenever the file of passwords does.
    Basic(ExternalCheck),
    Hmac(Hmac),
    Oidc(Box<Login>),
}

/// A webhook's signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hmac {
    pub scheme: WebhookScheme,
    /// What the hub knows each by. A signature by any of them is good.
    pub secrets: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WebhookScheme {
    GitHub,
    Stripe,
    Slack,
    StandardWebhooks,
}

impl WebhookScheme {
    pub fn name(self) -> &'static str {
        match self {
            Self::GitHub => "GitHub",
            Self::Stripe => "Stripe",
            Self::Slack => "Slack",
            Self::StandardWebhooks => "StandardWebhooks",
        }
    }
}

/// The entry of one of the config's tables that a [`Method`] takes its keys from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyTable {
    ApiKeys(Index),
    SigningKeys(Index),
}

/// Whatever has to tell methods apart asks here, so that a new method cannot be overlooked.
impl Method {
    pub fn key_table(&self) -> Option<KeyTable> {
        match self {
            Self::ApiKey(set) => Some(KeyTable::ApiKeys(*set)),
            Self::Jwt { keys, .. } => Some(KeyTable::SigningKeys(*keys)),
            Self::Anonymous
            | Self::Plain(_)
            | Self::X509 { .. }
            | Self::Outside(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => None,
        }
    }

    /// Returns the index in [`Self::key_table`], to be changed.
    pub fn key_index_mut(&mut self) -> Option<&mut Index> {
        match self {
            Self::ApiKey(index) | Self::Jwt { keys: index, .. } => Some(index),
            Self::Anonymous
            | Self::Plain(_)
            | Self::X509 { .. }
            | Self::Outside(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => None,
        }
    }

    /// Returns the first of [`Self::external_checks`].
    pub fn external_check(&self) -> Option<&ExternalCheck> {
        self.external_checks().first()
    }

    /// Returns the calls to other services that the method makes.
    pub fn external_checks(&self) -> &[ExternalCheck] {
        match self {
            Self::Outside(check) | Self::Basic(check) => std::slice::from_ref(check),
            Self::Oidc(login) => &login.steps,
            Self::Anonymous
            | Self::Plain(_)
            | Self::ApiKey(_)
            | Self::Jwt { .. }
            | Self::X509 { .. }
            | Self::Hmac(_) => &[],
        }
    }

    /// Returns what the hub knows each secret by that the proxies need for it.
    pub fn secrets(&self) -> &[String] {
        match self {
            Self::Basic(check) => std::slice::from_ref(&check.id),
            Self::Hmac(hmac) => &hmac.secrets,
            Self::Oidc(login) => std::slice::from_ref(&login.keys),
            Self::Anonymous
            | Self::Plain(_)
            | Self::ApiKey(_)
            | Self::Jwt { .. }
            | Self::X509 { .. }
            | Self::Outside(_) => &[],
        }
    }

    /// Says whether a caller needs a credential to pass.
    pub fn verifies_a_credential(&self) -> bool {
        match self {
            Self::ApiKey(_)
            | Self::Jwt { .. }
            | Self::X509 { .. }
            | Self::Outside(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => true,
            Self::Anonymous | Self::Plain(_) => false,
        }
    }
}

/// Where a request carries the client's certificate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CertificateSource {
    /// A header in the form of `X-Forwarded-Client-Cert`.
    Xfcc(String),
    /// A header in the form of RFC 9440.
    ClientCert(String),
    /// CEL that gives URL-encoded PEM.
    Expression(String),
}

/// A CA's certificate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authority {
    /// In base64.
    pub der: String,
    /// From and until, in seconds since 1970.
    pub valid: (u64, u64),
}

/// A question that the hub puts to another service. The hub has the address and the credentials.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ExternalCheck {
    pub id: String,
    /// What depends on the request. One that is null is left out; one that has an error fails the check.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Vec<(String, Source)>,
    /// Where to find the client's credential, which is one more argument.
    #[serde(skip_serializing_if = "is_default")]
    pub credential: Option<Credential>,
    /// The arguments or the answer may hold a credential.
    #[serde(skip_serializing_if = "is_default")]
    pub confidential: bool,
    pub timeout_ms: u64,
    pub cache_ms: u64,
    /// Where this has a value, it takes the place of `arguments` in telling one question from another.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_key: Option<Source>,
}

/// A call that does not by itself decide anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Callout {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    pub check: ExternalCheck,
}

/// Where a request carries its key or token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Credential {
    /// In `Authorization`, after this scheme.
    Prefix(String),
    Header(String),
    Query(String),
    Cookie(String),
    /// In `Sec-WebSocket-Protocol`, as the rest of the entry that starts with this.
    Subprotocol(String),
}

impl Default for Credential {
    fn default() -> Self {
        Self::Prefix("Bearer".to_owned())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authorization {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    pub require: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub addresses: Option<AddressLists>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub precomputed: Option<Precomputed>,
    /// For a caller that has no precomputed verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside: Option<ExternalCheck>,
}

/// A program whose verdicts the controller has worked out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Precomputed {
    /// Its name in [`ApiKeySet::verdicts`].
    pub program: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub anonymous: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    pub value: Source,
    /// The hub signs a token, which takes the place of `value`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wristband: Option<ExternalCheck>,
    /// This and `priority` are present only where some rule reads `auth.response`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretHeader {
    pub key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    /// What the hub knows the value by.
    pub secret: String,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    /// Only the routes of these get it.
    pub namespaces: Vec<String>,
}

/// Changes to the default 401, 403 or 429.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Vec<(String, Source)>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Source>,
}

/// The keys that one selector finds, with the parts of their identities that some policy reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiKeySet {
    /// Unpadded base64url of the first 16 bytes of SHA-256(salt, SHA-256(key)).
    #[serde(skip_serializing_if = "is_default")]
    pub digests: Vec<String>,
    /// A path into the identity, and its value for each key; null where a key has none.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<(Vec<String>, Vec<serde_json::Value>)>,
    /// A program, and a character for each key: `1` allows it, `0` denies it, and any other is not known.
    #[serde(skip_serializing_if = "is_default")]
    pub verdicts: Vec<(String, String)>,
    /// The position of each key that expires, and when it does, in seconds since 1970.
    #[serde(skip_serializing_if = "is_default")]
    pub expiries: Vec<(Index, u64)>,
    /// The hub's table that has the keys. The set then has only the paths of its fields.
    #[serde(skip_serializing_if = "is_default")]
    pub table: Option<String>,
}

/// How long signing keys stay in use once they can no longer be refreshed.
pub const STALE_KEYS_LAST_SECONDS: u64 = 24 * 60 * 60;

/// An issuer's public keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SigningKeySet {
    /// A digest of where the keys come from, by which a restarted controller finds them again.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Option<String>,
    /// The issuer that the discovery document names.
    #[serde(skip_serializing_if = "is_default")]
    pub issuer: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub keys: Vec<Jwk>,
    /// Seconds since 1970 of the first refresh that failed, while refreshes fail.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_since: Option<u64>,
}

/// The public members of a JSON Web Key. Others are dropped on reading, so a private key never
/// reaches the config.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Jwk {
    #[serde(skip_serializing_if = "is_default")]
    pub kid: Option<String>,
    pub kty: String,
    #[serde(skip_serializing_if = "is_default")]
    pub alg: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub crv: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub n: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub e: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub x: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub y: Option<String>,
}
