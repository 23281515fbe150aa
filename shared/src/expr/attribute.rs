//! The names that an expression can read.

use super::ParseError;
use crate::suggest;

/// Where in a policy an expression stands, which decides what `auth` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Before authentication: there is no `auth`.
    Request,
    /// Auth rules and isolation: `auth.identity` is the authenticated identity.
    Auth,
    /// Limits: `auth.<name>` is also whatever a success filter exported.
    Limit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Method,
    Host,
    Scheme,
    Protocol,
    /// With the query.
    Path,
    UrlPath,
    DecodedUrlPath,
    Query,
    Headers,
    /// One header, by its lower-case name.
    Header(Box<str>),
    Time,
    Size,
    GrpcService,
    GrpcMethod,
    SourceAddress,
    SourceIp,
    SourcePort,
    DestinationAddress,
    DestinationPort,
    Mtls,
    ServerName,
    TlsVersion,
    PeerSubject,
    PeerUriSan,
    PeerDnsSan,
    /// `auth.<name>`.
    Auth(Box<str>),
    /// `auth.metadata` and `auth.authorization`, in auth rules.
    Metadata,
    Authorization,
}

/// An attribute that an expression reads, and the fields below it that the expression spells out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub attribute: Attribute,
    pub fields: Vec<String>,
}

const PLAIN: &[(&str, Attribute)] = &[
    ("request.method", Attribute::Method),
    ("request.host", Attribute::Host),
    ("request.scheme", Attribute::Scheme),
    ("request.protocol", Attribute::Protocol),
    ("request.path", Attribute::Path),
    ("request.url_path", Attribute::UrlPath),
    ("request.query", Attribute::Query),
    ("request.headers", Attribute::Headers),
    ("request.time", Attribute::Time),
    ("request.size", Attribute::Size),
    ("request.grpc.service", Attribute::GrpcService),
    ("request.grpc.method", Attribute::GrpcMethod),
    ("source.address", Attribute::SourceAddress),
    ("source.ip", Attribute::SourceIp),
    ("source.remote_address", Attribute::SourceIp),
    ("source.port", Attribute::SourcePort),
    ("destination.address", Attribute::DestinationAddress),
    ("destination.port", Attribute::DestinationPort),
    ("connection.mtls", Attribute::Mtls),
    ("connection.requested_server_name", Attribute::ServerName),
    ("connection.tls_version", Attribute::TlsVersion),
    ("connection.subject_peer_certificate", Attribute::PeerSubject),
    ("connection.uri_san_peer_certificate", Attribute::PeerUriSan),
    ("connection.dns_san_peer_certificate", Attribute::PeerDnsSan),
];

const HEADER_ALIASES: &[(&str, &str)] = &[
    ("request.id", "x-request-id"),
    ("request.referer", "referer"),
    ("request.useragent", "user-agent"),
    ("request.user_agent", "user-agent"),
];

/// What Authorino also keeps under `auth`.
const UNSUPPORTED_AUTH: &[&str] = &["response", "callbacks"];

impl Attribute {
    /// Finds the attribute that `path` starts with, and how many of its segments that takes.
    pub(super) fn resolve(path: &[&str], scope: Scope) -> Result<(Self, usize), ParseError> {
        match path {
            ["auth", rest @ ..] => return Self::auth(rest, scope).map(|attribute| (attribute, 2)),
            ["request", "headers", name] => return Ok((Self::Header(name.to_ascii_lowercase().into()), 3)),
            ["request", "time", "seconds" | "nanos"] => return Ok((Self::Time, 2)),
            _ => {}
        }
        let is_path = |name: &str| name.split('.').eq(path.iter().copied());
        let plain = PLAIN.iter().find(|(name, _)| is_path(name)).map(|(_, attribute)| attribute.clone());
        let alias = || HEADER_ALIASES.iter().find(|(name, _)| is_path(name));
        match plain.or_else(|| alias().map(|(_, header)| Self::Header((*header).into()))) {
            // Kuadrant decodes the path for auth rules, and only for them.
            Some(Self::UrlPath) if scope == Scope::Auth => Ok((Self::DecodedUrlPath, path.len())),
            Some(attribute) => Ok((attribute, path.len())),
            None => Err(unknown(path)),
        }
    }

    fn auth(path: &[&str], scope: Scope) -> Result<Self, ParseError> {
        match (scope, path.first().copied()) {
            (Scope::Request, _) => Err(ParseError::new("`auth` is not known before authentication")
                .with_hint("test the identity in an authorization rule, or in a limit without `beforeAuth`")),
            (Scope::Limit, Some(name)) | (Scope::Auth, Some(name @ "identity")) => {
                Ok(Self::Auth(name.into()))
            }
            (Scope::Auth, Some("metadata")) => Ok(Self::Metadata),
            (Scope::Auth, Some("authorization")) => Ok(Self::Authorization),
            (_, Some(name)) if UNSUPPORTED_AUTH.contains(&name) => {
                Err(ParseError::new(format!("`auth.{name}` is not supported yet")))
            }
            (_, name) => {
                Err(ParseError::new(format!("unknown attribute `auth.{}`", name.unwrap_or_default()))
                    .with_hint("did you mean `auth.identity`?"))
            }
        }
    }

    /// Whether the value depends on how the path is read.
    pub fn is_of_path(&self) -> bool {
        match self {
            Self::Header(name) => &**name == ":path",
            Self::Path | Self::UrlPath | Self::DecodedUrlPath | Self::GrpcService | Self::GrpcMethod => true,
            _ => false,
        }
    }
}

fn unknown(path: &[&str]) -> ParseError {
    let names = || {
        PLAIN.iter().map(|(name, _)| *name).chain(HEADER_ALIASES.iter().map(|(name, _)| *name)).chain([
            "auth.identity",
            "auth.metadata",
            "auth.authorization",
        ])
    };
    let close =
        (1..=path.len()).rev().find_map(|length| suggest::closest(&path.get(..length)?.join("."), names()));
    let hint = match close {
        Some(name) => format!("did you mean `{name}`?"),
        None => {
            let same_root: Vec<_> =
                names().filter(|name| name.split('.').next() == path.first().copied()).collect();
            if same_root.is_empty() {
                "attributes start with request, source, destination, connection or auth; text needs quotes"
                    .into()
            } else {
                format!("expected one of: {}", same_root.join(", "))
            }
        }
    };
    ParseError::new(format!("unknown attribute `{}`", path.join("."))).with_hint(hint)
}
