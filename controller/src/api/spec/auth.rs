//! AuthPolicy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    AccessReviewSpec, AnyValue, HttpSpec, IntrospectionSpec, OpaSpec, Pattern, RouteSelectorSpec,
    TokenReviewSpec, Unsupported, UserInfoSpec, ValueSpec,
};
use crate::api::LabelSelector;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuthBody {
    /// The policy applies only to requests that meet all of these.
    pub(crate) when: Vec<Pattern>,
    /// Named lists of conditions, for `patternRef`.
    #[schemars(with = "BTreeMap<String, NamedPattern>")]
    pub(crate) patterns: BTreeMap<String, AnyValue>,
    /// Who may call, and what the backend and the caller are told.
    pub(crate) rules: AuthRules,
    /// The policy applies only to these rules of its HTTPRoute.
    pub(crate) route_selectors: Vec<RouteSelectorSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NamedPattern {
    /// Conditions that must all hold.
    pub(crate) all_of: Vec<Pattern>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AuthRules {
    /// Ways to learn who the caller is, by name. The first that succeeds wins; if none does, 401.
    pub(crate) authentication: BTreeMap<String, AuthenticationSpec>,
    /// Checks on the caller, by name. All must pass, or 403.
    pub(crate) authorization: BTreeMap<String, AuthorizationSpec>,
    /// What the backend and a refused caller are told.
    pub(crate) response: ResponseSpec,
    /// What to fetch about the caller, as `auth.metadata.<name>`. One that fails is absent.
    pub(crate) metadata: BTreeMap<String, MetadataSpec>,
    /// Calls to make after the verdict, whatever it is.
    pub(crate) callbacks: BTreeMap<String, CallbackSpec>,
}

/// Declares a struct with the fields that every kind of auth rule has, and then its own.
macro_rules! auth_rule {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $($fields)*
            /// The rule applies only to requests that meet all of these.
            pub(crate) when: Vec<Pattern>,
            /// Lower runs first.
            pub(crate) priority: i32,
            /// Has no effect: verdicts are always counted.
            pub(crate) metrics: bool,
            /// For a rule that calls another service.
            pub(crate) cache: Option<CacheSpec>,
            /// The rule applies only to these rules of the HTTPRoute.
            pub(crate) route_selectors: Vec<RouteSelectorSpec>,
        }
    };
}

auth_rule! {
    /// One way to learn who the caller is.
    AuthenticationSpec {
        /// Keys held in Secrets, under `api_key`.
        pub(crate) api_key: Option<ApiKeySpec>,
        /// A signed JSON Web Token.
        pub(crate) jwt: Option<JwtSpec>,
        /// Admits everyone.
        pub(crate) anonymous: Option<Empty>,
        /// Takes the identity from the request, unverified.
        pub(crate) plain: Option<ValueSpec>,
        /// Where the key or token is. The default is `Authorization: Bearer`.
        pub(crate) credentials: CredentialsSpec,
        /// Leave `error="invalid_token"` out of the challenge to a refused token, as Kuadrant does.
        pub(crate) bare_challenge: bool,
        /// Identity properties to set where they are absent.
        pub(crate) defaults: BTreeMap<String, ValueSpec>,
        /// Identity properties to set always.
        pub(crate) overrides: BTreeMap<String, ValueSpec>,
        /// A client certificate from a CA that a Secret holds.
        pub(crate) x509: Option<X509Spec>,
        /// A token that an OAuth 2.0 server says is active.
        pub(crate) oauth2_introspection: Option<IntrospectionSpec>,
        /// A token that the API server accepts.
        pub(crate) kubernetes_token_review: Option<TokenReviewSpec>,
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Empty {}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApiKeySpec {
    /// The labels of the Secrets that hold the keys.
    pub(crate) selector: LabelSelector,
    /// Look in every namespace, or all of the policy's Tenant. Anyone who can create a Secret there can mint a key.
    #[serde(default)]
    pub(crate) all_namespaces: bool,
    /// Look in the controller's --kuadrant-namespace, as kuadrant.io/v1 does, and not in the policy's.
    #[serde(default)]
    pub(crate) kuadrant_namespace: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct X509Spec {
    /// The labels of the Secrets that hold the CAs, under `tls.crt` or else `ca.crt`.
    pub(crate) selector: LabelSelector,
    /// As for API keys.
    #[serde(default)]
    pub(crate) all_namespaces: bool,
    /// As for API keys.
    #[serde(default)]
    pub(crate) kuadrant_namespace: bool,
    /// Where the certificate is. The default is X-Forwarded-Client-Cert.
    #[serde(default)]
    pub(crate) source: CertificateSourceSpec,
}

/// At most one of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CertificateSourceSpec {
    /// A header in the form of X-Forwarded-Client-Cert.
    pub(crate) xfcc_header: Option<String>,
    /// A header in the form of RFC 9440.
    pub(crate) client_cert_header: Option<String>,
    /// CEL that gives URL-encoded PEM.
    pub(crate) expression: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CacheSpec {
    /// Has no effect: an answer is reused only for the very same question.
    #[serde(rename = "key")]
    _key: Option<ValueSpec>,
    /// For how many seconds, up to 3600. The default is 60, or 10 without `cache`.
    pub(crate) ttl: Option<u32>,
}

auth_rule! {
    /// One of `http` or `userInfo`.
    MetadataSpec {
        /// The answer to a request.
        pub(crate) http: Option<HttpSpec>,
        /// What an OpenID Connect provider says of the caller's token.
        pub(crate) user_info: Option<UserInfoSpec>,
        /// Not supported yet.
        pub(crate) uma: Unsupported,
    }
}

auth_rule! {
    /// A call that no request waits for.
    CallbackSpec {
        /// The request to make.
        pub(crate) http: Option<HttpSpec>,
    }
}

/// The keys come from one of `issuerUrl`, `jwksUrl` or `jwks`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JwtSpec {
    /// An OpenID Connect issuer, whose discovery document says where its keys are.
    pub(crate) issuer_url: Option<String>,
    /// The URL of a JSON Web Key Set.
    pub(crate) jwks_url: Option<String>,
    /// A JSON Web Key Set, as JSON text or as an object.
    pub(crate) jwks: Option<AnyValue>,
    /// The `iss` that tokens must have. With `issuerUrl`, the default is the issuer that it names.
    pub(crate) issuer: Option<String>,
    /// With `issuerUrl`, do not check `iss`, as Kuadrant does not.
    pub(crate) any_issuer: bool,
    /// Tokens must name one of these in `aud`.
    pub(crate) audiences: Vec<String>,
    /// Whether a token must have `exp`. The default is true. One that has it expires either way.
    pub(crate) require_expiry: Option<bool>,
    /// Seconds between refreshes of the keys. The default is 300.
    pub(crate) ttl: u32,
    /// Has no effect: no request waits for the keys.
    pub(crate) timeout: Option<u32>,
}

/// At most one of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CredentialsSpec {
    /// In the Authorization header, after a prefix.
    pub(crate) authorization_header: Option<Prefixed>,
    /// The whole value of a header.
    pub(crate) custom_header: Option<Named>,
    /// A query parameter.
    pub(crate) query_string: Option<Named>,
    /// A cookie.
    pub(crate) cookie: Option<Named>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Prefixed {
    /// Compared without regard to case. The default is Bearer.
    pub(crate) prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Named {
    /// Its name.
    #[schemars(length(min = 1))]
    pub(crate) name: String,
}

auth_rule! {
    /// A check on the caller.
    AuthorizationSpec {
        /// Conditions on the request and the identity.
        pub(crate) pattern_matching: Option<PatternMatching>,
        /// A Rego program whose `allow` must be true.
        pub(crate) opa: Option<OpaSpec>,
        /// What Kubernetes' RBAC must allow.
        pub(crate) kubernetes_subject_access_review: Option<AccessReviewSpec>,
        /// Not supported yet.
        pub(crate) spicedb: Unsupported,
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PatternMatching {
    /// All must hold. One that cannot be evaluated denies.
    pub(crate) patterns: Vec<Pattern>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ResponseSpec {
    /// What is passed on when the request is admitted.
    pub(crate) success: SuccessSpec,
    /// Changes to the 401.
    pub(crate) unauthenticated: Option<ReplySpec>,
    /// Changes to the 403.
    pub(crate) unauthorized: Option<ReplySpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SuccessSpec {
    /// Headers for the backend, by name. The client's copies never get through.
    pub(crate) headers: BTreeMap<String, ExportSpec>,
    /// Values that limits read as `auth.<name>`.
    pub(crate) filters: BTreeMap<String, ExportSpec>,
    #[schemars(skip)]
    pub(crate) dynamic_metadata: BTreeMap<String, ExportSpec>,
}

auth_rule! {
    /// One of `plain` or `json`.
    ExportSpec {
        /// The name to use in place of the entry's own.
        pub(crate) key: Option<String>,
        /// One value. In a header, a list is joined by commas.
        pub(crate) plain: Option<ValueSpec>,
        /// An object.
        pub(crate) json: Option<JsonSpec>,
        /// Not supported yet.
        pub(crate) wristband: Unsupported,
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JsonSpec {
    /// The object's properties. One that has no value is left out.
    pub(crate) properties: BTreeMap<String, ValueSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ReplySpec {
    /// The HTTP status.
    #[schemars(range(min = 300, max = 599))]
    pub(crate) code: Option<u16>,
    /// The reason, which goes in the x-postern-reason header.
    pub(crate) message: Option<ValueSpec>,
    /// Headers, in place of the default WWW-Authenticate.
    pub(crate) headers: BTreeMap<String, ValueSpec>,
    /// The body.
    pub(crate) body: Option<ValueSpec>,
}
