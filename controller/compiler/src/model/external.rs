//! The hub's side of an external check.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use postern_api::spec::{ContentType, OAuth2Spec, SecretEntry, SigningKeyRef};
use postern_shared::config::{Credential, LoginStep};
use serde::Serialize;
use serde_json::Value as Json;

use crate::model::rego::Program;

/// What the names of an HTTP request's arguments start with, beside `url` and `body`.
pub const HEADER_PREFIX: &str = "header:";
pub const PARAMETER_PREFIX: &str = "parameter:";
/// What the names of a wristband's claims start with, among its arguments.
pub const CLAIM_PREFIX: &str = "claim:";
pub const SIGNING_KEY_ENTRY: &str = "key.pem";
pub const CLIENT_KEYS: [&str; 2] = ["clientID", "clientSecret"];

/// One check, as one Gateway may make it.
#[derive(Clone)]
pub struct Entry {
    pub definition: Arc<Definition>,
    /// Internal addresses that it may reach: those of its tenant's own Services.
    pub own_addresses: Vec<IpAddr>,
    /// Where a wristband's key is looked for if the policy's own namespace lacks it.
    pub shared_namespace: Option<String>,
    /// By name and key, if they are from files. Otherwise the API server is asked.
    pub secrets: Option<HashMap<(String, String), String>>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Definition {
    /// The policy's, and the only one whose Secrets it can name.
    pub namespace: String,
    pub service: Service,
    /// The arguments that are constants, which no call can change.
    pub fixed: BTreeMap<String, Json>,
    pub timeout_ms: u64,
}

#[derive(Debug, PartialEq, Serialize)]
pub enum Service {
    TokenReview,
    AccessReview {
        of_resource: bool,
    },
    Introspection {
        endpoint: String,
        hint: String,
        secret: String,
    },
    UserInfo {
        url: String,
        is_issuer: bool,
    },
    Http(Http),
    Rego(Program),
    /// `blank` has the program's settings.
    FetchedRego {
        http: Http,
        seconds: u32,
        blank: Program,
    },
    /// A password is checked against this file. The proxies also need to know when that changes.
    Htpasswd(SecretEntry),
    /// This is no check, but a value that the proxies need.
    Secret(SecretEntry),
    SpiceDb {
        url: String,
        secret: Option<SecretEntry>,
    },
    Uma {
        issuer: String,
        secret: String,
    },
    Wristband(Wristband),
    Login(Box<Provider>, LoginStep),
    /// This is no check either, but the keys with which proxies open a login's sessions.
    SessionKeys(Box<Provider>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Wristband {
    /// `namespace/policy/rule`, under which its keys are published.
    pub name: String,
    pub issuer: String,
    pub seconds: u32,
    pub keys: Vec<SigningKeyRef>,
    pub in_kuadrants_namespace: bool,
}

/// An OpenID provider, and Postern as its client.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Provider {
    /// A digest that stands for the login, to which its sessions are bound.
    pub login: String,
    pub issuer: Option<String>,
    pub client: Client,
    pub scopes: Vec<String>,
    pub parameters: BTreeMap<String, String>,
    /// Each of these three takes the place of the discovery document's.
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub keys_url: Option<String>,
    /// Without a discovery document, the endpoints are where Kuadrant expects them.
    pub has_default_endpoints: bool,
    pub post_logout_url: Option<String>,
    pub keeps_access_token: bool,
    /// The current one is first. With none, the keys are derived from the hub's secret.
    pub cookie_secrets: Vec<SecretEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Client {
    /// The name of a Secret with [`CLIENT_KEYS`].
    InSecret(String),
    Stated {
        id: String,
        secret: Option<String>,
    },
}

impl Provider {
    pub(super) fn new(client: Client) -> Self {
        Self {
            login: String::new(),
            issuer: None,
            client,
            scopes: Vec::new(),
            parameters: BTreeMap::new(),
            authorization_endpoint: None,
            token_endpoint: None,
            keys_url: None,
            has_default_endpoints: false,
            post_logout_url: None,
            keeps_access_token: false,
            cookie_secrets: Vec::new(),
        }
    }

    fn secrets(&self) -> Vec<(&str, &str)> {
        let client = match &self.client {
            Client::InSecret(name) => CLIENT_KEYS.map(|key| (name.as_str(), key)).to_vec(),
            Client::Stated { .. } => Vec::new(),
        };
        client
            .into_iter()
            .chain(self.cookie_secrets.iter().map(|entry| (entry.name.as_str(), entry.key.as_str())))
            .collect()
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Http {
    /// What the URL must start with once it is normalised, so that a value in it cannot lead elsewhere.
    pub within: Option<String>,
    pub method: String,
    pub content_type: ContentType,
    pub headers: Vec<String>,
    /// This is how the hub authenticates to the service, and where in the request that goes.
    pub proof: Option<(ClientAuth, Credential)>,
}

/// How the hub shows the service who it is.
#[derive(Debug, PartialEq, Serialize)]
pub enum ClientAuth {
    Secret(SecretEntry),
    OAuth2(OAuth2Spec),
}

impl Service {
    fn http(&self) -> Option<&Http> {
        if let Self::Http(http) | Self::FetchedRego { http, .. } = self { Some(http) } else { None }
    }

    /// Whether the hub gives it only to a proxy that has proved itself with something that is not in the config.
    pub fn needs_proof(&self) -> bool {
        matches!(self, Self::Secret(_) | Self::Htpasswd(_) | Self::SessionKeys(_) | Self::Wristband(_))
    }

    /// Those that are known in advance.
    pub fn urls(&self) -> Vec<&str> {
        match (self, self.http()) {
            (
                Self::Introspection { endpoint: url, .. }
                | Self::UserInfo { url, .. }
                | Self::SpiceDb { url, .. }
                | Self::Uma { issuer: url, .. },
                _,
            ) => vec![url],
            (Self::Login(provider, _), _) => [&provider.issuer, &provider.token_endpoint, &provider.keys_url]
                .into_iter()
                .flatten()
                .map(String::as_str)
                .collect(),
            (_, Some(Http { within, proof: Some((ClientAuth::OAuth2(client), _)), .. })) => {
                within.iter().chain([&client.token_url]).map(String::as_str).collect()
            }
            (_, http) => Vec::from_iter(http.and_then(|http| http.within.as_deref())),
        }
    }

    /// Each Secret's name, and an entry of it.
    pub fn secrets(&self) -> Vec<(&str, &str)> {
        match (self, self.http().and_then(|http| http.proof.as_ref())) {
            (Self::Login(provider, _) | Self::SessionKeys(provider), _) => provider.secrets(),
            (Self::Wristband(wristband), _) => {
                wristband.keys.iter().map(|key| (key.name.as_str(), SIGNING_KEY_ENTRY)).collect()
            }
            (Self::Introspection { secret, .. } | Self::Uma { secret, .. }, _) => {
                CLIENT_KEYS.map(|key| (secret.as_str(), key)).into()
            }
            (Self::Secret(entry) | Self::Htpasswd(entry) | Self::SpiceDb { secret: Some(entry), .. }, _)
            | (
                _,
                Some((
                    ClientAuth::Secret(entry)
                    | ClientAuth::OAuth2(OAuth2Spec { client_secret_ref: entry, .. }),
                    _,
                )),
            ) => vec![(&entry.name, &entry.key)],
            _ => Vec::new(),
        }
    }
}
