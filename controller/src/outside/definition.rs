//! The hub's side of an outside check.

use std::collections::BTreeMap;

use postern_shared::config::Credential;
use serde::Serialize;
use serde_json::Value as Json;

use crate::api::spec::{ContentType, OAuth2Spec, SecretEntry};
use crate::rego::Program;

/// What the names of an HTTP request's arguments start with, beside `url` and `body`.
pub(crate) const HEADER_PREFIX: &str = "header:";
pub(crate) const PARAMETER_PREFIX: &str = "parameter:";
pub(super) const CLIENT_KEYS: [&str; 2] = ["clientID", "clientSecret"];

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Definition {
    /// The policy's, and the only one whose Secrets it can name.
    pub(crate) namespace: String,
    pub(crate) service: Service,
    /// The arguments that are constants, which no call can change.
    pub(crate) fixed: BTreeMap<String, Json>,
    pub(crate) timeout_ms: u64,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) enum Service {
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
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Http {
    /// What the URL must start with once it is normalised, so that a value in it cannot lead elsewhere.
    pub(crate) within: Option<String>,
    pub(crate) method: String,
    pub(crate) content_type: ContentType,
    pub(crate) headers: Vec<String>,
    /// With where it goes.
    pub(crate) proof: Option<(Proof, Credential)>,
}

/// How the hub shows the service who it is.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) enum Proof {
    Secret(SecretEntry),
    OAuth2(OAuth2Spec),
}

impl Service {
    fn http(&self) -> Option<&Http> {
        if let Self::Http(http) | Self::FetchedRego { http, .. } = self { Some(http) } else { None }
    }

    /// Those that are known in advance.
    pub(crate) fn urls(&self) -> Vec<&str> {
        match (self, self.http()) {
            (Self::Introspection { endpoint: url, .. } | Self::UserInfo { url, .. }, _) => vec![url],
            (_, Some(Http { within, proof: Some((Proof::OAuth2(client), _)), .. })) => {
                within.iter().chain([&client.token_url]).map(String::as_str).collect()
            }
            (_, http) => Vec::from_iter(http.and_then(|http| http.within.as_deref())),
        }
    }

    /// Each Secret's name, and an entry of it.
    pub(crate) fn secrets(&self) -> Vec<(&str, &str)> {
        match (self, self.http().and_then(|http| http.proof.as_ref())) {
            (Self::Introspection { secret, .. }, _) => CLIENT_KEYS.map(|key| (secret.as_str(), key)).into(),
            (
                _,
                Some((Proof::Secret(entry) | Proof::OAuth2(OAuth2Spec { client_secret_ref: entry, .. }), _)),
            ) => vec![(&entry.name, &entry.key)],
            _ => Vec::new(),
        }
    }
}
