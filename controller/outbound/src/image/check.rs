//! Asks a registry whether it has the module that a WasmPlugin names, as Istio's agent will.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::manifest::OciManifest;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use postern_shared::hostname;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::error::CallError;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Names that never lead to a real server.
const RESERVED_DOMAINS: [&str; 6] =
    ["test", "example", "invalid", "example.com", "example.net", "example.org"];

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Present,
    /// The server says that it has no such module, or has another under that name.
    Wrong(String),
    /// The server could not be asked, or would not say.
    Unknown(String),
    /// There is no server to ask: it is a file on the proxy, or has a name that is reserved for examples.
    NotAsked,
}

/// The module that a plugin's `url` and `sha256` name.
pub struct Module<'a> {
    pub url: &'a str,
    /// Empty: any.
    pub sha256: &'a str,
}

impl Module<'_> {
    pub fn reference(&self) -> Option<Reference> {
        match self.url.split_once("://") {
            Some(("oci", reference)) => reference.parse().ok(),
            Some(_) => None,
            None => self.url.parse().ok(),
        }
    }

    /// The host that serves it, with any port.
    pub fn server(&self) -> Option<String> {
        match self.reference() {
            Some(reference) => Some(reference.registry().to_owned()),
            None => self.web_address().map(|url| url.authority().to_owned()),
        }
    }

    fn web_address(&self) -> Option<Url> {
        Url::parse(self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
    }

    /// It ends within a few seconds, whatever the server does.
    pub async fn check(&self, credentials: &RegistryAuth) -> Verdict {
        if self.url.starts_with("file://") || self.server().is_some_and(|server| is_reserved(&server)) {
            return Verdict::NotAsked;
        }
        let ask = async {
            match (self.reference(), self.web_address()) {
                (Some(reference), _) => self.ask_registry(&reference, credentials).await,
                (None, Some(url)) => self
                    .download(url)
                    .await
                    .unwrap_or_else(|error| Verdict::Unknown(CallError::from(error).to_string())),
                (None, None) => Verdict::Unknown("its URL cannot be read".to_owned()),
            }
        };
        let late = |_| Verdict::Unknown("the server did not answer in time".to_owned());
        tokio::time::timeout(TIMEOUT, ask).await.unwrap_or_else(late)
    }

    async fn ask_registry(&self, reference: &Reference, credentials: &RegistryAuth) -> Verdict {
        let failure = match self.compare(reference, ClientProtocol::Https, credentials).await {
            Err(OciDistributionError::RequestError(error)) => CallError::from(error).to_string(),
            result => return result.unwrap_or_else(verdict_of),
        };
        // Like the agent, it sends credentials in plain HTTP only to a server that answered TLS with that.
        let speaks_plain_http = failure.contains("corrupt message");
        let credentials = if speaks_plain_http { credentials } else { &RegistryAuth::Anonymous };
        match self.compare(reference, ClientProtocol::Http, credentials).await {
            Ok(verdict) => verdict,
            Err(error) => match verdict_of(error) {
                Verdict::Unknown(_) if !speaks_plain_http => Verdict::Unknown(failure),
                verdict => verdict,
            },
        }
    }

    async fn compare(
        &self,
        reference: &Reference,
        protocol: ClientProtocol,
        credentials: &RegistryAuth,
    ) -> Result<Verdict, OciDistributionError> {
        let client = Client::try_from(ClientConfig { protocol, ..ClientConfig::default() })?;
        let wanted = format!("sha256:{}", self.sha256);
        let found = client.fetch_manifest_digest(reference, credentials).await?;
        if self.sha256.is_empty() || found == wanted {
            return Ok(Verdict::Present);
        }
        // The agent compares the digest of the image that it takes from an index.
        if let (OciManifest::ImageIndex(index), _) = client.pull_manifest(reference, credentials).await?
            && index.manifests.iter().any(|entry| entry.digest == wanted)
        {
            return Ok(Verdict::Present);
        }
        Ok(wrong_digest(&found, &wanted))
    }

    async fn download(&self, url: Url) -> reqwest::Result<Verdict> {
        let builder = reqwest::Client::builder();
        // Plain HTTP needs no roots, and a machine may have none.
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let mut response = builder.build()?.get(url).send().await?;
        match response.status().as_u16() {
            200 => {}
            404 => return Ok(Verdict::Wrong("the server has no such file".to_owned())),
            status => return Ok(Verdict::Unknown(format!("the server answered {status}"))),
        }
        let mut digest = Sha256::new();
        while let Some(chunk) = response.chunk().await? {
            digest.update(&chunk);
        }
        let found = hex::encode(digest.finalize());
        let is_right = self.sha256.is_empty() || found == self.sha256;
        Ok(if is_right { Verdict::Present } else { wrong_digest(&found, self.sha256) })
    }
}

fn is_reserved(server: &str) -> bool {
    let host = hostname::without_port(server).trim_end_matches('.').to_ascii_lowercase();
    RESERVED_DOMAINS.iter().any(|domain| host == *domain || host.ends_with(&format!(".{domain}")))
}

fn wrong_digest(found: &str, wanted: &str) -> Verdict {
    Verdict::Wrong(format!("its digest is {found:.80}, and not {wanted}"))
}

/// Only the registry's own error is definite. A bare 404 may come from a proxy on the way.
fn verdict_of(error: OciDistributionError) -> Verdict {
    let absences = [OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown, OciErrorCode::NotFound];
    let reason = match error {
        OciDistributionError::RegistryError { envelope, .. } => {
            if envelope.errors.iter().any(|error| absences.contains(&error.code)) {
                return Verdict::Wrong("the registry has no such manifest".to_owned());
            }
            "the registry refuses the request".to_owned()
        }
        OciDistributionError::DigestError(DigestError::VerificationError { expected, actual }) => {
            return wrong_digest(&actual, &expected);
        }
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => {
            "the registry wants credentials that it accepts".to_owned()
        }
        OciDistributionError::ServerError { code, .. } => format!("the registry answered {code}"),
        OciDistributionError::RequestError(error) => CallError::from(error).to_string(),
        _ => "the registry's answer cannot be read".to_owned(),
    };
    Verdict::Unknown(reason)
}

/// What a Secret of the type `kubernetes.io/dockerconfigjson` has for that registry.
pub fn pull_credentials(secret: &Json, registry: &str) -> Option<RegistryAuth> {
    let config = STANDARD.decode(secret["data"][".dockerconfigjson"].as_str()?).ok()?;
    let config: Json = serde_json::from_slice(&config).ok()?;
    let is_for_it = |server: &str| {
        let host = server.rsplit("://").next().and_then(|rest| rest.split('/').next());
        host == Some(registry) || (host == Some("index.docker.io") && registry == "docker.io")
    };
    let (_, entry) = config["auths"].as_object()?.iter().find(|(server, _)| is_for_it(server))?;
    if let (Some(user), Some(password)) = (entry["username"].as_str(), entry["password"].as_str()) {
        return Some(RegistryAuth::Basic(user.to_owned(), password.to_owned()));
    }
    let joined = String::from_utf8(STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    let (user, password) = joined.split_once(':')?;
    Some(RegistryAuth::Basic(user.to_owned(), password.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_for_examples_and_tests_are_reserved_and_their_lookalikes_are_not() {
        for server in ["registry.test", "Registry.Example.com:5000", "example.org.", "a.b.invalid"] {
            assert!(is_reserved(server), "{server}");
        }
        for server in ["127.0.0.1:5000", "localhost", "registry.latest", "myexample.com", "test.internal"] {
            assert!(!is_reserved(server), "{server}");
        }
    }
}
