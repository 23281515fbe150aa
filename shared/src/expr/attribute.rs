//! The names that an expression can read.

use super::{Environment, EvalError, ParseError, Value};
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

/// What the names in one expression depend on.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) scope: Scope,
    /// Whether `request.host` has the port that the client sent.
    pub(super) keeps_port: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Method,
    /// As routing sees it: in lower case, with no port and no final dot.
    Host,
    /// In lower case, with its port.
    Authority,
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
    /// `request.auth.claims`: the identity, even where a filter has taken the name `identity`.
    Claims,
    /// The whole of `auth`, in a limit.
    Exports,
    /// The first that the client's certificate has of a URI, a DNS name and a subject.
    SourcePrincipal,
    DestinationIp,
    /// One of Authorino's that the gateway has no value for, by its name.
    Unset(&'static str),
    /// `response.code`, in a limit's own `when` or in a callback.
    ResponseCode,
    /// `request.body`, as text.
    Body,
    /// What `requestBodyJSON` finds under these keys.
    BodyJson(Box<[String]>),
    Model,
    McpMethod,
    McpTool,
    /// What a reply says that it used, in a token limit's `cost`.
    Usage(UsagePart),
    /// `auth.response` and `auth.callbacks`: the values of earlier success rules and callbacks.
    Responses,
    Callbacks,
    /// Each value of one header, by its lower-case name.
    HeaderValues(Box<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsagePart {
    Input,
    Output,
    Cached,
    Total,
}

/// What a path starts with.
#[derive(Debug)]
pub(super) enum Root {
    One(Attribute),
    /// The whole of `request` or its like, by its members' names.
    Group(Group),
}

#[derive(Debug)]
pub(super) struct Group(Vec<(&'static str, Attribute)>);

impl Group {
    pub(super) fn value(&self, environment: &dyn Environment) -> Result<Value, EvalError> {
        let mut entries = Vec::new();
        for (name, attribute) in &self.0 {
            if let Some(value) = environment.attribute(attribute)? {
                entries.push(((*name).into(), value));
            }
        }
        Ok(Value::map(entries))
    }
}

impl Root {
    /// Also how many segments of `path` it takes. Adds what that reads to `reads`.
    pub(super) fn resolve(
        path: &[&str],
        context: Context,
        reads: &mut Vec<Read>,
    ) -> Result<(Self, usize), ParseError> {
        let members = match (path, context.scope) {
            (["auth"], Scope::Auth) => vec![
                ("identity", Attribute::Auth("identity".into())),
                ("metadata", Attribute::Metadata),
                ("authorization", Attribute::Authorization),
            ],
            ([root @ ("request" | "source" | "destination" | "connection")], _) => members(root, context)?,
            _ => {
                let (attribute, length) = Attribute::resolve(path, context)?;
                reads.push(attribute.read(path.get(length..).unwrap_or_default()));
                return Ok((Self::One(attribute), length));
            }
        };
        reads.extend(members.iter().map(|(_, attribute)| attribute.read(&[])));
        Ok((Self::Group(Group(members)), 1))
    }
}

fn members(root: &str, context: Context) -> Result<Vec<(&'static str, Attribute)>, ParseError> {
    let mut members = Vec::new();
    for name in PLAIN.iter().map(|(name, _)| *name).chain(HEADER_ALIASES.iter().map(|(name, _)| *name)) {
        if let Some((parent, member)) = name.split_once('.')
            && parent == root
            && !member.contains('.')
        {
            members.push((member, Attribute::resolve(&[parent, member], context)?.0));
        }
    }
    Ok(members)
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
    ("request.hostname", Attribute::Host),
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
    ("source.principal", Attribute::SourcePrincipal),
    ("destination.ip", Attribute::DestinationIp),
    ("destination.address", Attribute::DestinationAddress),
    ("destination.port", Attribute::DestinationPort),
    ("connection.mtls", Attribute::Mtls),
    ("connection.requested_server_name", Attribute::ServerName),
    ("connection.tls_version", Attribute::TlsVersion),
    ("connection.subject_peer_certificate", Attribute::PeerSubject),
    ("connection.uri_san_peer_certificate", Attribute::PeerUriSan),
    ("connection.dns_san_peer_certificate", Attribute::PeerDnsSan),
];

/// These are no part of the whole of `request`, since reading one makes a request wait for its body.
const OF_BODY: &[(&str, Attribute)] = &[
    ("request.body", Attribute::Body),
    ("llm.model", Attribute::Model),
    ("mcp.method", Attribute::McpMethod),
    ("mcp.tool", Attribute::McpTool),
];

const OF_USAGE: &[(&str, Attribute)] = &[
    ("usage.input", Attribute::Usage(UsagePart::Input)),
    ("usage.output", Attribute::Usage(UsagePart::Output)),
    ("usage.cached", Attribute::Usage(UsagePart::Cached)),
    ("usage.total", Attribute::Usage(UsagePart::Total)),
];

const HEADER_ALIASES: &[(&str, &str)] = &[
    ("request.id", "x-request-id"),
    ("request.referer", "referer"),
    ("request.useragent", "user-agent"),
    ("request.user_agent", "user-agent"),
];

const UNSET: &[&str] = &[
    "request.context_extensions",
    "source.certificate",
    "source.labels",
    "source.service",
    "destination.certificate",
    "destination.labels",
    "destination.principal",
    "destination.service",
];

impl Attribute {
    /// Finds the attribute that `path` starts with, and how many of its segments that takes.
    fn resolve(path: &[&str], Context { scope, keeps_port }: Context) -> Result<(Self, usize), ParseError> {
        match path {
            ["auth"] if scope == Scope::Limit => return Ok((Self::Exports, 1)),
            ["response", "code"] if scope != Scope::Request => return Ok((Self::ResponseCode, 2)),
            ["response", ..] => {
                return Err(ParseError::new(
                    "of the response only `response.code` can be read, and only by a limit's `when` or a callback",
                ));
            }
            ["request", "auth", "claims", ..] => {
                return Self::auth(&["identity"], scope).map(|_| (Self::Claims, 3));
            }
            ["request", "host"] if keeps_port => return Ok((Self::Authority, 2)),
            ["request", "raw_body", ..] => {
                return Err(ParseError::new("`request.raw_body` is not supported")
                    .with_hint("read `request.body`, or a part of it with requestBodyJSON('/model')"));
            }
            ["usage", ..] if scope != Scope::Limit => {
                return Err(ParseError::new("`usage` can be read only by a token limit's `cost`"));
            }
            ["auth", rest @ ..] => return Self::auth(rest, scope).map(|attribute| (attribute, 2)),
            ["request", "headers", name] => return Ok((Self::Header(name.to_ascii_lowercase().into()), 3)),
            ["request", "header_values", name, ..] => {
                return Ok((Self::HeaderValues(name.to_ascii_lowercase().into()), 3));
            }
            ["request", "header_values"] => {
                return Err(ParseError::new("`request.header_values` needs a header's name")
                    .with_hint("write it out, as in request.header_values['x-team']"));
            }
            ["request", "time", "seconds" | "nanos"] => return Ok((Self::Time, 2)),
            _ => {}
        }
        if let Some(name) = UNSET.iter().find(|name| name.split('.').eq(path.iter().copied().take(2))) {
            return Ok((Self::Unset(name), 2));
        }
        let is_path = |name: &str| name.split('.').eq(path.iter().copied());
        let plain = named().find(|(name, _)| is_path(name)).map(|(_, attribute)| attribute.clone());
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
            (Scope::Auth, Some("response")) => Ok(Self::Responses),
            (Scope::Auth, Some("callbacks")) => Ok(Self::Callbacks),
            (_, name) => {
                Err(ParseError::new(format!("unknown attribute `auth.{}`", name.unwrap_or_default()))
                    .with_hint("did you mean `auth.identity`?"))
            }
        }
    }

    /// Other forms of the host and of the identity count as reads of those.
    fn read(&self, fields: &[&str]) -> Read {
        let attribute = match self {
            Self::Authority => Self::Host,
            Self::Claims | Self::Exports => Self::Auth("identity".into()),
            other => other.clone(),
        };
        Read { attribute, fields: fields.iter().map(|field| (*field).to_owned()).collect() }
    }

    /// The attributes that a [`Read`] of this one may stand for.
    pub fn forms(&self) -> Vec<Self> {
        match self {
            Self::Host => vec![Self::Host, Self::Authority],
            Self::Auth(name) if &**name == "identity" => vec![self.clone(), Self::Claims, Self::Exports],
            other => vec![other.clone()],
        }
    }

    /// Whether the value depends on how the path is read.
    pub fn is_of_path(&self) -> bool {
        match self {
            Self::Header(name) | Self::HeaderValues(name) => &**name == ":path",
            Self::Path | Self::UrlPath | Self::DecodedUrlPath | Self::GrpcService | Self::GrpcMethod => true,
            // Some providers name the model in the path.
            Self::Model => true,
            _ => false,
        }
    }

    /// Whether the value depends on the request's body.
    pub fn is_of_body(&self) -> bool {
        matches!(self, Self::Body | Self::BodyJson(_) | Self::Model | Self::McpMethod | Self::McpTool)
    }
}

fn named() -> impl Iterator<Item = &'static (&'static str, Attribute)> {
    PLAIN.iter().chain(OF_BODY).chain(OF_USAGE)
}

fn unknown(path: &[&str]) -> ParseError {
    let names = || {
        named().map(|(name, _)| *name).chain(HEADER_ALIASES.iter().map(|(name, _)| *name)).chain([
            "auth.identity",
            "auth.metadata",
            "auth.authorization",
            "request.auth.claims",
        ])
    };
    // No attribute has more than three parts, and comparing long texts is slow.
    let close = (1..=path.len().min(3))
        .rev()
        .find_map(|length| suggest::closest(&format!("{:.64}", path.get(..length)?.join(".")), names()));
    let hint = match close {
        Some(name) => format!("did you mean `{name}`?"),
        None => {
            let same_root: Vec<_> =
                names().filter(|name| name.split('.').next() == path.first().copied()).collect();
            if same_root.is_empty() {
                "attributes start with request, source, destination, connection, auth, llm or mcp; text needs quotes"
                    .into()
            } else {
                format!("expected one of: {}", same_root.join(", "))
            }
        }
    };
    ParseError::new(format!("unknown attribute `{}`", path.join("."))).with_hint(hint)
}
