//! One request while it is being decided, and what expressions see of it.

mod errands;

pub(super) use errands::{Errands, Recollection};

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use postern_shared::expr::{Attribute, Environment, EvalError, Value};

use super::auth::Caller;
use super::request::split_target;
use super::{Host, Outcome, Property, Refusal, Request, Step, path};

/// For all of a request's expressions together, so that no policy stalls a worker by having many.
const MAX_STEPS: usize = 1_000_000;
const BYTES_PER_STEP: usize = 16;

pub(super) struct Exchange<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) host: &'a dyn Host,
    trusted_hops: u32,
    now_ms: OnceCell<u64>,
    /// An expression asked for a header that is not UTF-8.
    read_garbage: Cell<bool>,
    dry_run: Cell<bool>,
    /// The steps that enforced policies have taken, and those that dry runs have.
    spent: [Cell<usize>; 2],
    steps: Option<RefCell<Vec<Step>>>,
    pub(super) errands: RefCell<Errands>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(
        request: &'a Request<'a>,
        host: &'a dyn Host,
        trusted_hops: u32,
        explain: bool,
    ) -> Self {
        Self {
            request,
            host,
            trusted_hops,
            now_ms: OnceCell::new(),
            read_garbage: Cell::new(false),
            dry_run: Cell::new(false),
            spent: Default::default(),
            steps: explain.then(RefCell::default),
            errands: RefCell::default(),
        }
    }

    pub(super) fn now_ms(&self) -> u64 {
        *self.now_ms.get_or_init(|| self.host.now_ms())
    }

    fn spent(&self) -> &Cell<usize> {
        let [enforced, dry_run] = &self.spent;
        if self.is_dry_run() { dry_run } else { enforced }
    }

    /// Refuses the request if expressions have run out of steps, or have asked for a header that is not UTF-8.
    pub(super) fn check_expressions(&self) -> Result<(), Refusal<'static>> {
        if self.spent().get() > MAX_STEPS {
            return Err(Refusal::new(Outcome::Closed, "the policies' expressions take too many steps"));
        }
        if self.read_garbage.take() {
            return Err(Refusal::new(Outcome::Malformed, "a header that the policy reads is not UTF-8"));
        }
        Ok(())
    }

    /// Runs `step` so that nothing it finds can refuse the request later.
    pub(super) fn as_dry_run<T>(&self, step: impl FnOnce() -> T) -> T {
        self.dry_run.set(true);
        let result = step();
        self.dry_run.set(false);
        self.read_garbage.set(false);
        result
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run.get()
    }

    /// Records a step. `text` runs only when the request is being explained.
    pub(super) fn note(&self, stage: &'static str, text: impl FnOnce() -> String) {
        if let Some(steps) = &self.steps {
            let step = Step { stage, text: text(), dry_run: self.dry_run.get() };
            steps.borrow_mut().push(step);
        }
    }

    pub(super) fn into_steps(self) -> Vec<Step> {
        self.steps.map(RefCell::into_inner).unwrap_or_default()
    }

    pub(super) fn text(&self, property: Property) -> Option<String> {
        String::from_utf8(self.host.property(property)?).ok().filter(|text| !text.is_empty())
    }

    pub(super) fn port(&self) -> Option<u16> {
        u64::from_le_bytes(self.host.property(Property::DestinationPort)?.try_into().ok()?).try_into().ok()
    }

    pub(super) fn is_mtls(&self) -> bool {
        self.host.property(Property::Mtls).is_some_and(|value| value == [1])
    }

    fn source(&self) -> Option<SocketAddr> {
        let address = self.text(Property::SourceAddress)?;
        let source = address.parse().or_else(|_| address.parse().map(|ip| SocketAddr::new(ip, 0))).ok()?;
        // An address that Envoy took from `X-Forwarded-For` has no port.
        Some(if self.trusted_hops > 0 && source.port() != 0 {
            self.forwarded_with_port().unwrap_or(source)
        } else {
            source
        })
    }

    /// Some load balancers forward `address:port`, which Envoy cannot read, so it falls back to its peer.
    fn forwarded_with_port(&self) -> Option<SocketAddr> {
        let hops = self.request.header("x-forwarded-for")?;
        // The last entry is the one that Envoy has just appended.
        let entry = hops.rsplit(|byte| *byte == b',').nth(self.trusted_hops as usize)?;
        str::from_utf8(entry).ok()?.trim().parse().ok()
    }

    /// The other end of the connection; `None` if Envoy has put an address from a header in its place.
    pub(super) fn peer_ip(&self) -> Option<IpAddr> {
        let peer: SocketAddr = self.text(Property::PeerAddress)?.parse().ok()?;
        (peer.port() != 0).then(|| peer.ip().to_canonical())
    }

    pub(super) fn source_ip(&self) -> Option<IpAddr> {
        self.source().map(|source| source.ip().to_canonical())
    }
}

/// The request under one reading of its path, at one point of the pipeline.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) exchange: &'a Exchange<'a>,
    /// Without the query.
    pub(super) path: &'a str,
    pub(super) caller: Option<&'a Caller>,
    /// Hide what a policy below an override exported.
    pub(super) overriding: bool,
    /// Hide what the auth layers after this one have found out.
    pub(super) last_layer: usize,
}

impl<'a> View<'a> {
    pub(super) fn new(exchange: &'a Exchange<'a>, path: &'a str) -> Self {
        Self { exchange, path, caller: None, overriding: false, last_layer: usize::MAX }
    }

    pub(super) fn query(&self) -> Option<&'a str> {
        split_target(self.exchange.request.pseudo(":path")?).1
    }

    fn header(&self, name: &str) -> Result<Option<Value>, EvalError> {
        if name == ":path" {
            return self.attribute(&Attribute::Path);
        }
        if let Some(injected) = self.caller.and_then(|caller| caller.header(name)) {
            return Ok(injected.map(Value::from));
        }
        let Some(bytes) = self.exchange.request.header(name) else { return Ok(None) };
        str::from_utf8(&bytes).map(|text| Some(text.into())).map_err(|_| {
            self.exchange.read_garbage.set(true);
            EvalError::NotText
        })
    }

    fn headers(&self) -> Value {
        let edits = self.caller.map_or(&[][..], |caller| &caller.edits);
        let mut joined: BTreeMap<Rc<str>, String> = BTreeMap::new();
        for (name, value) in self.exchange.request.edited(edits).headers() {
            let value = String::from_utf8_lossy(value);
            let entry = joined.entry(String::from_utf8_lossy(name).as_ref().into());
            entry.and_modify(|earlier| earlier.extend([",", &value])).or_insert_with(|| value.into_owned());
        }
        Value::map(joined.into_iter().map(|(name, value)| (name, value.into())))
    }

    fn grpc(&self) -> Option<(&'a str, &'a str)> {
        let content_type = self.exchange.request.values("content-type").next()?;
        content_type.starts_with(b"application/grpc").then(|| self.path.strip_prefix('/')?.split_once('/'))?
    }
}

impl Environment for View<'_> {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        self.spend(1)?;
        let value = self.read(attribute)?;
        let copied = match (attribute, &value) {
            (Attribute::Headers, _) => {
                self.exchange.request.headers().map(|(name, value)| 64 + name.len() + value.len()).sum()
            }
            (_, Some(Value::String(text))) => text.len(),
            _ => 0,
        };
        self.spend(copied / BYTES_PER_STEP).map(|()| value)
    }

    fn spend(&self, steps: usize) -> Result<(), EvalError> {
        let spent = self.exchange.spent();
        spent.set(spent.get().saturating_add(steps));
        if spent.get() > MAX_STEPS { Err(EvalError::TooCostly) } else { Ok(()) }
    }
}

impl View<'_> {
    fn read(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        let exchange = self.exchange;
        let pseudo = |name| exchange.request.pseudo(name).map(Value::from);
        let text = |property| exchange.text(property).map(Value::from);
        Ok(match attribute {
            Attribute::Header(name) => return self.header(name),
            Attribute::Auth(name) => {
                self.caller.and_then(|caller| caller.value(name, self.overriding)).cloned()
            }
            Attribute::Metadata | Attribute::Authorization => {
                self.caller.map(|caller| caller.findings(attribute, self.last_layer))
            }
            Attribute::Method => pseudo(":method"),
            Attribute::Host => pseudo(":authority"),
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
                exchange.arrived_ms().saturating_mul(1_000_000).try_into().ok().map(Value::Timestamp)
            }
            Attribute::Size => {
                self.header("content-length")?.and_then(|length| length.text().parse().ok()).map(Value::Int)
            }
            Attribute::GrpcService => self.grpc().map(|(service, _)| service.into()),
            Attribute::GrpcMethod => self.grpc().map(|(_, method)| method.into()),
            Attribute::SourceAddress => exchange.source().map(|source| source.to_string().into()),
            Attribute::SourceIp => exchange.source_ip().map(|ip| ip.to_string().into()),
            Attribute::SourcePort => exchange.source().map(|source| Value::Int(source.port().into())),
            Attribute::DestinationAddress => text(Property::DestinationAddress),
            Attribute::DestinationPort => exchange.port().map(|port| Value::Int(port.into())),
            Attribute::Mtls => Some(Value::Bool(exchange.is_mtls())),
            Attribute::ServerName => text(Property::ServerName),
            Attribute::TlsVersion => text(Property::TlsVersion),
            Attribute::PeerSubject => text(Property::PeerSubject),
            Attribute::PeerUriSan => text(Property::PeerUriSan),
            Attribute::PeerDnsSan => text(Property::PeerDnsSan),
        })
    }
}
