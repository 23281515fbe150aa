//! AuthPolicy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    AccessReviewSpec, AnyValue, ApiKeySpec, BasicSpec, CredentialsSpec, HmacSpec, HttpSpec,
    IntrospectionSpec, JwtSpec, OidcSpec, OpaSpec, Pattern, RouteSelectorSpec, SpiceDbSpec, TokenReviewSpec,
    UmaSpec, UserInfoSpec, ValueSpec, WristbandSpec, X509Spec,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthBody {
    /// The policy applies only to requests that meet all of these.
    pub when: Vec<Pattern>,
    /// Named lists of conditions, for `patternRef`.
    #[schemars(with = "BTreeMap<String, NamedPattern>")]
    pub patterns: BTreeMap<String, AnyValue>,
    /// Who may call, and what the backend and the caller are told.
    pub rules: AuthRules,
    /// The policy applies only to these rules of its HTTPRoute.
    pub route_selectors: Vec<RouteSelectorSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedPattern {
    /// Conditions that must all hold.
    pub all_of: Vec<Pattern>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AuthRules {
    /// Ways to learn who the caller is, by name. The first that succeeds wins; if none does, 401.
    pub authentication: BTreeMap<String, AuthenticationSpec>,
    /// Checks on the caller, by name. All must pass, or 403.
    pub authorization: BTreeMap<String, AuthorizationSpec>,
    /// Who the caller is, in logs and in usage. The default is `sub`, the API key's name or the user's name.
    pub subject: Option<ValueSpec>,
    /// What the backend and a refused caller are told.
    pub response: ResponseSpec,
    /// What to fetch about the caller, as `auth.metadata.<name>`. One that fails is absent.
    pub metadata: BTreeMap<String, MetadataSpec>,
    /// Calls to make after the verdict, whatever it is.
    pub callbacks: BTreeMap<String, CallbackSpec>,
}

/// Declares a struct with the fields that every kind of auth rule has, and then its own.
macro_rules! auth_rule {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($fields)*
            /// The rule applies only to requests that meet all of these.
            pub when: Vec<Pattern>,
            /// Lower runs first.
            pub priority: i32,
            /// Has no effect: verdicts are always counted.
            pub metrics: bool,
            /// For a rule that calls another service.
            pub cache: Option<CacheSpec>,
            /// The rule applies only to these rules of the HTTPRoute.
            pub route_selectors: Vec<RouteSelectorSpec>,
        }
    };
}

auth_rule! {
    /// One way to learn who the caller is.
    AuthenticationSpec {
        /// Keys held in Secrets or ApiKeySets.
        pub api_key: Option<ApiKeySpec>,
        /// A signed JSON Web Token.
        pub jwt: Option<JwtSpec>,
        /// A user's name and password, from an htpasswd file.
        pub basic: Option<BasicSpec>,
        /// A webhook's signature of its body.
        pub hmac: Option<HmacSpec>,
        /// Logs a browser in at an OpenID provider.
        pub oidc: Option<OidcSpec>,
        /// Admits everyone.
        pub anonymous: Option<Empty>,
        /// Takes the identity from the request, unverified.
        pub plain: Option<ValueSpec>,
        /// Where the key or token is. The default is `Authorization: Bearer`.
        pub credentials: CredentialsSpec,
        /// Leave `error="invalid_token"` out of the challenge to a refused token, as Kuadrant does.
        pub bare_challenge: bool,
        /// Identity properties to set where they are absent.
        pub defaults: BTreeMap<String, ValueSpec>,
        /// Identity properties to set always.
        pub overrides: BTreeMap<String, ValueSpec>,
        /// A client certificate from a CA that a Secret holds.
        pub x509: Option<X509Spec>,
        /// A token that an OAuth 2.0 server says is active.
        pub oauth2_introspection: Option<IntrospectionSpec>,
        /// A token that the API server accepts.
        pub kubernetes_token_review: Option<TokenReviewSpec>,
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Empty {}

#[derive(Deserialize, JsonSchema)]
pub struct CacheSpec {
    /// Requests with the same value and credential share an answer. By default only those with the same question do.
    pub key: Option<ValueSpec>,
    /// For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
    pub ttl: Option<u32>,
}

auth_rule! {
    /// One of `http`, `userInfo` or `uma`.
    MetadataSpec {
        /// The answer to a request.
        pub http: Option<HttpSpec>,
        /// What an OpenID Connect provider says of the caller's token.
        pub user_info: Option<UserInfoSpec>,
        /// The resources that a UMA server has for the request's path.
        pub uma: Option<UmaSpec>,
    }
}

auth_rule! {
    /// A call that decides nothing.
    CallbackSpec {
        /// The request to make.
        pub http: Option<HttpSpec>,
    }
}

auth_rule! {
    /// A check on the caller.
    AuthorizationSpec {
        /// Conditions on the request and the identity.
        pub pattern_matching: Option<PatternMatching>,
        /// Lists that the client's address must be in, or must not.
        pub ip: Option<IpSpec>,
        /// A Rego program whose `allow` must be true.
        pub opa: Option<OpaSpec>,
        /// What Kubernetes' RBAC must allow.
        pub kubernetes_subject_access_review: Option<AccessReviewSpec>,
        /// A permission that SpiceDB must confirm.
        pub spicedb: Option<SpiceDbSpec>,
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct IpSpec {
    /// Addresses or CIDRs, of IPv4 or IPv6. If there is such a list, only these clients pass.
    pub allow: Option<Vec<String>>,
    /// These clients are refused, even if `allow` has them.
    pub deny: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PatternMatching {
    /// All must hold. One that cannot be evaluated denies.
    pub patterns: Vec<Pattern>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResponseSpec {
    /// What is passed on when the request is admitted.
    pub success: SuccessSpec,
    /// Changes to the 401.
    pub unauthenticated: Option<ReplySpec>,
    /// Changes to the 403.
    pub unauthorized: Option<ReplySpec>,
    /// Serves the route's OAuth metadata (RFC 9728), and names it in each 401, as MCP's clients expect.
    pub protected_resource: Option<ProtectedResourceSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProtectedResourceSpec {
    /// The resource's URL. The default is the one that the client has used.
    pub resource: Option<String>,
    /// The URLs of the servers that issue its tokens. The default is the `issuerUrl` of each `jwt` rule.
    pub authorization_servers: Vec<String>,
    /// The scopes that a client should ask for.
    pub scopes: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SuccessSpec {
    /// Headers for the backend, by name. The client's copies never get through.
    pub headers: BTreeMap<String, ExportSpec>,
    /// Values that limits read as `auth.<name>`.
    pub filters: BTreeMap<String, ExportSpec>,
    #[schemars(skip)]
    pub dynamic_metadata: BTreeMap<String, ExportSpec>,
}

auth_rule! {
    /// One of `plain`, `json`, `wristband` or `secretRef`.
    ExportSpec {
        /// The name to use in place of the entry's own.
        pub key: Option<String>,
        /// One value. In a header, a list is joined by commas.
        pub plain: Option<ValueSpec>,
        /// An object.
        pub json: Option<JsonSpec>,
        /// For a header only: a value that no config, log or expression ever has.
        pub secret_ref: Option<SecretHeaderSpec>,
        /// A JWT that the hub signs.
        pub wristband: Option<WristbandSpec>,
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SecretHeaderSpec {
    /// A Secret in the policy's namespace.
    pub name: String,
    /// The entry in it.
    pub key: String,
    /// Text to put before the value, such as "Bearer ".
    #[serde(default)]
    pub prefix: String,
    /// Further namespaces whose routes get the header, beside the policy's own and those of its Tenant.
    #[serde(default)]
    pub namespaces: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct JsonSpec {
    /// The object's properties. One that has no value is left out.
    pub properties: BTreeMap<String, ValueSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplySpec {
    /// The HTTP status.
    #[schemars(range(min = 300, max = 599))]
    pub code: Option<u16>,
    /// The reason, which goes in the x-postern-reason header.
    pub message: Option<ValueSpec>,
    /// Headers. They replace a 401's WWW-Authenticate, and stand beside a 429's Retry-After. A list sets several cookies.
    pub headers: BTreeMap<String, ValueSpec>,
    /// The body.
    pub body: Option<ValueSpec>,
}
