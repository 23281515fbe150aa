//! Secrets, ConfigMaps, Services and NetworkPolicies.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use postern_api::decode::{Input, Unknown, decode};
use postern_api::spec::{EXPIRY_HINT, parse_expiry};
use postern_api::{Field, Labels, Origin, Problem};
use postern_shared::config::Authority;
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::Body;
use super::gateway::{self, Gateway, Listener};

pub const API_KEY_ENTRY: &str = "api_key";
/// This annotation says when all of a Secret's keys expire.
const EXPIRES: &str = "postern.dev/expires";
/// Before an entry's name, this says when that one key does.
const ENTRY_EXPIRES: &str = "expires.postern.dev/";

#[derive(Debug, Default, PartialEq)]
pub struct Secret {
    /// A policy can name any entry as a key.
    pub keys: Vec<SecretKey>,
    pub authority: Option<Authority>,
    /// Kept only for files, from which Postern configures Envoy itself, and where the hub has nobody to ask.
    pub entries: Entries,
}

#[derive(Debug, PartialEq)]
pub struct SecretKey {
    pub entry: String,
    pub sha256: [u8; 32],
    /// In seconds since 1970.
    pub expiry: Option<u64>,
}

impl Secret {
    /// Whether it can let a caller in.
    pub fn is_credential(&self) -> bool {
        // The controller drops any other Secret, so a new field must not be overlooked here.
        let Self { keys, authority, entries: _ } = self;
        !keys.is_empty() || authority.is_some()
    }
}

/// Texts by their entry's name. It does not print them.
#[derive(Default, PartialEq)]
pub struct Entries(pub BTreeMap<String, String>);

impl fmt::Debug for Entries {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// `stringData` wins over `data`, as it does on the API server.
fn entry(secret: &Json, name: &str) -> Result<Option<(Vec<u8>, Field)>, Problem> {
    let text = |section: &str| match (&secret[section], &secret[section][name]) {
        (Json::Null | Json::Object(_), Json::Null) => Ok(None),
        (_, Json::String(text)) => Ok(Some((text, Field::of(section).key(name)))),
        (Json::Object(_), _) => {
            Err(Field::of(section).key(name).malformed("expected text").hint("put it in quotes"))
        }
        _ => Err(Field::of(section)
            .malformed("expected a mapping")
            .hint(format!("write `{name}: …` below it"))),
    };
    if let Some((text, field)) = text("stringData")? {
        return Ok(Some((text.clone().into_bytes(), field)));
    }
    let Some((text, field)) = text("data")? else { return Ok(None) };
    match STANDARD_NO_PAD.decode(text.replace(char::is_whitespace, "").trim_end_matches('=')) {
        Ok(bytes) => Ok(Some((bytes, field))),
        Err(_) => {
            Err(field.malformed("the value is not base64").hint("put plain text under `stringData` instead"))
        }
    }
}

pub(super) fn read_secret(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut secret = Secret::default();
    if let Some((bytes, field)) = entry(input.json, API_KEY_ENTRY)? {
        let key = bytes.trim_ascii();
        if key.starts_with(b"ENC[") {
            return Err(field.malformed("the key is still encrypted").hint("decrypt the file first"));
        }
        if key.len() != bytes.len() {
            let problem = field.warning("the key has a newline or spaces around it, which are dropped");
            problems.push(problem.hint("`echo` adds a newline; `printf %s` does not"));
        }
        if str::from_utf8(key).is_err() {
            problems.push(
                field
                    .warning("the key is not text, so no request can carry it")
                    .hint("`data` holds base64; `stringData` holds plain text"),
            );
        }
    }
    let readable = |name: &str| entry(input.json, name).ok().flatten().map(|(bytes, _)| bytes);
    // Kubernetes' other types are for tokens, certificates and registries.
    let is_opaque = input.json["type"].as_str().is_none_or(|name| name == "Opaque");
    for name in entry_names(input.json).filter(|name| is_opaque || *name == API_KEY_ENTRY) {
        let Some(value) = readable(name) else { continue };
        let key = value.trim_ascii();
        if !key.is_empty() && !key.starts_with(b"ENC[") {
            let expiry = expiry(input.json, name, problems);
            secret.keys.push(SecretKey { entry: name.clone(), sha256: Sha256::digest(key).into(), expiry });
        }
    }
    secret.authority = readable("tls.crt").or_else(|| readable("ca.crt")).and_then(|pem| authority(&pem));
    if input.origin == Origin::File {
        ["tls.crt", "tls.key", "ca.crt", "cacert"]
            .into_iter()
            .try_for_each(|name| entry(input.json, name).map(drop))?;
        secret.entries.0.extend(
            entry_names(input.json).filter_map(|name| {
                Some((name.clone(), String::from_utf8_lossy(&readable(name)?).into_owned()))
            }),
        );
    }
    Ok(Body::Secret(secret))
}

fn entry_names(secret: &Json) -> impl Iterator<Item = &String> {
    let sections = ["data", "stringData"].into_iter().filter_map(|section| secret[section].as_object());
    sections.flat_map(|section| section.keys()).collect::<BTreeSet<_>>().into_iter()
}

/// The earlier of the Secret's and the entry's. One that cannot be read has passed.
fn expiry(secret: &Json, entry: &str, problems: &mut Vec<Problem>) -> Option<u64> {
    let read = |name: String| {
        let stated =
            Some(&secret["metadata"]["annotations"][&name]).filter(|it| !it.is_null() && *it != "")?;
        Some(stated.as_str().and_then(parse_expiry).unwrap_or_else(|| {
            let field = Field::of("metadata.annotations").key(&name);
            problems
                .push(field.invalid("this is not a date or a time, so the key is refused").hint(EXPIRY_HINT));
            0
        }))
    };
    [EXPIRES.to_owned(), format!("{ENTRY_EXPIRES}{entry}")].into_iter().filter_map(read).min()
}

/// The first certificate, if it may sign others. Version 1 has no way to say so.
fn authority(pem: &[u8]) -> Option<Authority> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let may_sign = certificate.key_usage().ok()?.is_none_or(|usage| usage.value.key_cert_sign());
    let seconds = |time: x509_parser::time::ASN1Time| time.timestamp().max(0).unsigned_abs();
    let valid = (seconds(certificate.validity().not_before), seconds(certificate.validity().not_after));
    (may_sign && (certificate.is_ca() || certificate.version().0 == 0))
        .then(|| Authority { der: STANDARD.encode(&pem.contents), valid })
}

/// `kubectl apply` and tools like it keep a copy of the whole object, data included, in an annotation.
pub(super) fn is_copy_of_secret(name: &str, value: &str, secret: &Json) -> bool {
    let holds_key = || {
        let key = entry(secret, API_KEY_ENTRY).ok().flatten().map(|(key, _)| key).unwrap_or_default();
        let is_document = value.contains(API_KEY_ENTRY) && value.contains(['{', '\n']);
        // A short key may happen to be a user's name as well.
        is_document
            || (key.len() >= 16
                && (value.contains(&*String::from_utf8_lossy(key.trim_ascii()))
                    || value.contains(&STANDARD_NO_PAD.encode(key))))
    };
    // Any entry may be a key. One that an annotation merely repeats, such as an address, is taken not to be.
    let holds_another_entry = || {
        value.contains(['{', '\n'])
            && ["data", "stringData"].iter().any(|section| value.contains(section))
            && entry_names(secret).any(|entry_name| value.contains(entry_name))
    };
    name == "kubectl.kubernetes.io/last-applied-configuration" || holds_key() || holds_another_entry()
}

pub(super) fn read_config_map(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let certificate = input.json["data"]["ca.crt"].as_str().map(|pem| ("ca.crt".to_owned(), pem.to_owned()));
    Ok(Body::ConfigMap(Entries(certificate.into_iter().collect())))
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    pub ports: Vec<ServicePort>,
    #[serde(rename = "clusterIPs")]
    pub cluster_ips: Vec<String>,
    pub selector: Labels,
    #[serde(rename = "externalName")]
    pub external_name: Option<String>,
    /// What a waypoint makes of its ports.
    #[serde(skip)]
    pub listeners: Vec<Listener>,
    /// What its annotations say, in case it is an ingress gateway's.
    #[serde(skip)]
    pub settings: Option<Box<Gateway>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: Option<String>,
    pub port: u16,
    pub protocol: Option<String>,
    pub app_protocol: Option<String>,
    /// A number, or the name of a container's port.
    pub target_port: Option<String>,
}

impl ServicePort {
    /// Istio goes by `appProtocol`, or else by the start of the name. On any other port it looks for HTTP.
    fn listener(&self) -> Listener {
        const OPAQUE: [&str; 7] = ["tcp", "tls", "https", "mongo", "mysql", "redis", "udp"];
        let stated = self.app_protocol.as_deref().or(self.name.as_deref()).unwrap_or_default();
        let is_opaque = self.protocol.as_deref().is_some_and(|name| name != "TCP")
            || OPAQUE.contains(&stated.split('-').next().unwrap_or_default().to_ascii_lowercase().as_str());
        Listener {
            name: self.name.clone().unwrap_or_else(|| self.port.to_string()),
            port: self.port,
            protocol: if is_opaque { "TCP" } else { "HTTP" }.to_owned(),
            hostname: postern_shared::hostname::ANY.to_owned(),
            ..Listener::default()
        }
    }
}

pub(super) fn read_service(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let service: Option<Service> = decode(&input.json["spec"], &Field::of("spec"), Unknown::Ignore, &[])?;
    let service = service.unwrap_or_default();
    Ok(Body::Service(Service {
        listeners: service.ports.iter().map(ServicePort::listener).collect(),
        settings: gateway::read_settings(&input.json["metadata"]["annotations"], problems),
        ..service
    }))
}

pub(super) fn read_network_policy(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let spec = &input.json["spec"];
    let restricts_ingress =
        spec["policyTypes"].as_array().is_none_or(|types| types.iter().any(|kind| kind == "Ingress"));
    let selector: Option<_> =
        decode(&spec["podSelector"], &Field::of("spec.podSelector"), Unknown::Ignore, &[])?;
    Ok(Body::NetworkPolicy(restricts_ingress.then(|| selector.unwrap_or_default())))
}
