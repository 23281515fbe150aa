//! What expressions see of a request.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;

use postern_shared::expr::{Attribute, Environment, EvalError, Value, canonical_host};

use super::{BYTES_PER_STEP, MAX_STEPS, RequestContext};
use crate::engine::auth_context::AuthContext;
use crate::engine::host::Property;
use crate::engine::{fault, path};

/// The request under one reading of its path, at one point of the pipeline.
#[derive(Clone, Copy)]
pub(in crate::engine) struct EvalContext<'a> {
    pub(in crate::engine) context: &'a RequestContext<'a>,
    /// Without the query.
    pub(in crate::engine) path: &'a str,
    pub(in crate::engine) caller: Option<&'a AuthContext>,
    /// Hide what a policy below an override exported.
    pub(in crate::engine) overriding: bool,
    /// Hide what the auth layers after this one have found out.
    pub(in crate::engine) last_layer: usize,
}

impl<'a> EvalContext<'a> {
    pub(in crate::engine) fn new(context: &'a RequestContext<'a>, path: &'a str) -> Self {
        Self { context, path, caller: None, overriding: false, last_layer: usize::MAX }
    }

    pub(in crate::engine) fn with_caller(self, caller: &'a AuthContext) -> Self {
        Self { caller: Some(caller), ..self }
    }

    pub(in crate::engine) fn query(&self) -> Option<&'a str> {
        self.context.request.query()
    }

    fn header(&self, name: &str) -> Result<Option<Value>, EvalError> {
        if name == ":path" {
            return self.attribute(&Attribute::Path);
        }
        if let Some(injected) = self.caller.and_then(|caller| caller.header(name)) {
            return Ok(injected.map(Value::from));
        }
        let Some(bytes) = self.context.request.header(name) else { return Ok(None) };
        str::from_utf8(&bytes).map(|text| Some(text.into())).map_err(|_| {
            self.context.fail(fault::HEADER_NOT_TEXT);
            EvalError::NotText
        })
    }

    fn header_values(&self, name: &str) -> Result<Value, EvalError> {
        let joined = self.header(name)?;
        if name == ":path" || self.caller.is_some_and(|caller| caller.header(name).is_some()) {
            return Ok(Value::List(joined.into_iter().collect()));
        }
        let values = self.context.request.values(name).map(String::from_utf8_lossy);
        Ok(Value::List(values.map(|value| value.as_ref().into()).collect()))
    }

    fn headers(&self) -> Value {
        let edits = self.caller.map_or(&[][..], |caller| &caller.edits);
        let mut joined: BTreeMap<Rc<str>, String> = BTreeMap::new();
        for (name, value) in self.context.request.edited(edits).headers() {
            let value = String::from_utf8_lossy(value);
            let entry = joined.entry(String::from_utf8_lossy(name).as_ref().into());
            entry.and_modify(|earlier| earlier.extend([",", &value])).or_insert_with(|| value.into_owned());
        }
        Value::map(joined.into_iter().map(|(name, value)| (name, value.into())))
    }

    fn grpc(&self) -> Option<(&'a str, &'a str)> {
        let content_type = self.context.request.values("content-type").next()?;
        content_type.starts_with(b"application/grpc").then(|| self.path.strip_prefix('/')?.split_once('/'))?
    }

    fn read(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        let context = self.context;
        let pseudo = |name| context.request.pseudo(name).map(Value::from);
        let text = |property| context.text(property).map(Value::from);
        Ok(match attribute {
            Attribute::Header(name) => return self.header(name),
            Attribute::HeaderValues(name) => Some(self.header_values(name)?),
            Attribute::Auth(name) => {
                self.caller.and_then(|caller| caller.value(name, self.overriding)).cloned()
            }
            Attribute::Metadata | Attribute::Authorization | Attribute::Responses | Attribute::Callbacks => {
                return self
                    .caller
                    .map(|caller| caller.results_under(attribute, self.last_layer))
                    .transpose();
            }
            Attribute::Claims => self.caller.and_then(AuthContext::identity).cloned(),
            Attribute::Exports => self.caller.map(|caller| caller.exports(self.overriding)),
            Attribute::Unset(_) => None,
            Attribute::ResponseCode if let Some(code) = context.response_code => {
                Some(Value::Int(code.into()))
            }
            Attribute::ResponseCode | Attribute::Usage(_) => return Err(EvalError::NoResponseYet),
            Attribute::Body
            | Attribute::BodyJson(_)
            | Attribute::Model
            | Attribute::McpMethod
            | Attribute::McpTool => return context.body_attribute(attribute, self.path),
            Attribute::Method => pseudo(":method"),
            Attribute::Host => context.request.pseudo(":authority").map(|sent| canonical_host(sent).into()),
            Attribute::Authority => {
                context.request.pseudo(":authority").map(|sent| sent.to_ascii_lowercase().into())
            }
            Attribute::Scheme => pseudo(":scheme"),
            Attribute::Protocol => text(Property::Protocol),
            Attribute::Path => Some(match self.query() {
                Some(query) => format!("{}?{query}", self.path).into(),
                None => self.path.into(),
            }),
            Attribute::UrlPath => Some(self.path.into()),
            Attribute::DecodedUrlPath => Some(path::percent_decode(self.path).as_ref().into()),
            Attribute::Query => Some(self.query().unwrap_or_default().into()),
            Attribute::Headers => Some(self.headers()),
            Attribute::Time => {
                context.arrived_ms().saturating_mul(1_000_000).try_into().ok().map(Value::Timestamp)
            }
            Attribute::Size => {
                self.header("content-length")?.and_then(|length| length.text().parse().ok()).map(Value::Int)
            }
            Attribute::GrpcService => self.grpc().map(|(service, _)| service.into()),
            Attribute::GrpcMethod => self.grpc().map(|(_, method)| method.into()),
            Attribute::SourceAddress => context.source().map(|source| source.to_string().into()),
            Attribute::SourceIp => context.source_ip().map(|ip| ip.to_string().into()),
            Attribute::SourcePort => context.source().map(|source| Value::Int(source.port().into())),
            Attribute::SourcePrincipal => {
                [Property::PeerUriSan, Property::PeerDnsSan, Property::PeerSubject].into_iter().find_map(text)
            }
            Attribute::DestinationIp => {
                let address = context.text(Property::DestinationAddress).and_then(|text| text.parse().ok());
                address.map(|address: SocketAddr| address.ip().to_canonical().to_string().into())
            }
            Attribute::DestinationAddress => text(Property::DestinationAddress),
            Attribute::DestinationPort => context.port().map(|port| Value::Int(port.into())),
            Attribute::Mtls => Some(Value::Bool(context.is_mtls())),
            Attribute::ServerName => text(Property::ServerName),
            Attribute::TlsVersion => text(Property::TlsVersion),
            Attribute::PeerSubject => text(Property::PeerSubject),
            Attribute::PeerUriSan => text(Property::PeerUriSan),
            Attribute::PeerDnsSan => text(Property::PeerDnsSan),
        })
    }
}

impl Environment for EvalContext<'_> {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        self.spend(1)?;
        if !matches!(
            attribute,
            Attribute::Auth(_) | Attribute::Claims | Attribute::Exports | Attribute::Authorization
        ) {
            self.context.mark_request_read();
        }
        let value = self.read(attribute)?;
        let copied = match (attribute, &value) {
            (Attribute::Headers, _) => {
                self.context.request.headers().map(|(name, value)| 64 + name.len() + value.len()).sum()
            }
            (Attribute::HeaderValues(name), _) => {
                self.context.request.values(name).map(|value| 64 + value.len()).sum()
            }
            (
                Attribute::Metadata
                | Attribute::Authorization
                | Attribute::Responses
                | Attribute::Callbacks
                | Attribute::Exports,
                _,
            ) => 64 * self.caller.map_or(0, AuthContext::result_count),
            (_, Some(Value::String(text))) => text.len(),
            _ => 0,
        };
        self.spend(copied / BYTES_PER_STEP).map(|()| value)
    }

    fn ask_for_body(&self) {
        self.context.ask_for_body();
    }

    fn spend(&self, steps: usize) -> Result<(), EvalError> {
        let spent = self.context.spent();
        spent.set(spent.get().saturating_add(steps));
        if spent.get() > MAX_STEPS { Err(EvalError::TooCostly) } else { Ok(()) }
    }
}
