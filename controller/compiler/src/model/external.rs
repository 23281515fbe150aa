//! The hub's side of an external check.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use postern_api::spec::{ContentType, OAuth2Spec, SecretEntry};
use postern_shared::config::Credential;
use serde::Serialize;
use serde_json::Value as Json;

use crate::model::rego::Program;

/// What the names of an HTTP request's arguments start with, beside `url` and `body`.
pub const HEADER_PREFIX: &str = "header:";
pub const PARAMETER_PREFIX: &str = "parameter:";
pub const CLIENT_KEYS: [&str; 2] = ["clientID", "clientSecret"];

/// One check, as one Gateway may make it.
#[derive(Clone)]
pub struct Entry {
    pub definition: Arc<Definition>,
    /// Internal addresses that it may reach: those of its tenant's own Services.
    pub own_addresses: Vec<IpAddr>,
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

    /// Those that are known in advance.
    pub fn urls(&self) -> Vec<&str> {
        match (self, self.http()) {
            (Self::Introspection { endpoint: url, .. } | Self::UserInfo { url, .. }, _) => vec![url],
            (_, Some(Http { within, proof: Some((ClientAuth::OAuth2(client), _)), .. })) => {
                within.iter().chain([&client.token_url]).map(String::as_str).collect()
            }
            (_, http) => Vec::from_iter(http.and_then(|http| http.within.as_deref())),
        }
    }

    /// Each Secret's name, and an entry of it.
    pub fn secrets(&self) -> Vec<(&str, &str)> {
        match (self, self.http().and_then(|http| http.proof.as_ref())) {
            (Self::Introspection { secret, .. }, _) => CLIENT_KEYS.map(|key| (secret.as_str(), key)).into(),
            (Self::Secret(entry) | Self::Htpasswd(entry), _)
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
