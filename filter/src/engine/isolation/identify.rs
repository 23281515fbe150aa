//! The ways to learn a caller's namespace.

use std::rc::Rc;

use postern_shared::config::{self, ProxyProtocol};
use postern_shared::expr::{Expression, ParseError, Source, Value};

use super::isolated;
use crate::engine::exchange::{Exchange, View};
use crate::engine::load::Parser;
use crate::engine::pods::{Lookup, Pods};
use crate::engine::{Engine, Outcome, Property, Refusal, Wait};

pub(super) const UNIDENTIFIED: &str = "the caller could not be identified";

pub(super) enum Identify {
    /// What a SPIFFE ID of the trust domain starts with.
    Mtls(String),
    PodAddress,
    Expression(Expression),
}

/// An error means that this source might name a namespace, so a later one must not be tried in its place.
type Found = Result<Option<Rc<str>>, Refusal<'static>>;

impl Identify {
    pub(super) fn load(source: &config::Identify, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(match source {
            config::Identify::Mtls(trust_domain) => Self::Mtls(format!("spiffe://{trust_domain}/ns/")),
            config::Identify::PodAddress => Self::PodAddress,
            config::Identify::Expression(text) => {
                Self::Expression(parser.expression(&Source::Cel(text.clone()))?)
            }
        })
    }

    pub(super) fn namespace(&self, engine: &Engine, view: &View<'_>, unverified_clients: bool) -> Found {
        match self {
            Self::Mtls(prefix) => Ok(by_certificate(view.exchange, prefix, unverified_clients)),
            Self::PodAddress if may_be_forged(engine.proxy_protocol, view.exchange) => {
                view.exchange.note("identify", || {
                    "podAddress: with the PROXY protocol, the address is whatever the sender says".to_owned()
                });
                Ok(None)
            }
            Self::PodAddress => by_address(view.exchange, &engine.pods),
            Self::Expression(expression) => {
                let namespace = match expression.evaluate(view) {
                    Ok(Value::String(text)) if !text.is_empty() => Some(text),
                    _ => None,
                };
                view.exchange.note("identify", || {
                    format!("expression: it gives {}", namespace.as_deref().unwrap_or("no namespace"))
                });
                Ok(namespace)
            }
        }
    }
}

fn by_certificate(exchange: &Exchange<'_>, prefix: &str, unverified_clients: bool) -> Option<Rc<str>> {
    let presented = (!unverified_clients).then(|| exchange.text(Property::PeerUriSan)).flatten();
    let id = presented.or_else(|| exchange.text(Property::PeerPrincipal));
    let namespace = id.as_ref().and_then(|id| {
        let (namespace, account) = id.strip_prefix(prefix)?.split_once("/sa/")?;
        (!namespace.is_empty() && !namespace.contains('/') && !account.is_empty())
            .then(|| Rc::from(namespace))
    });
    exchange.note("identify", || match (&id, &namespace) {
        (Some(id), Some(namespace)) => format!("mtls: {id} is in {namespace}"),
        (Some(id), None) => format!("mtls: {id} is not of the form {prefix}<namespace>/sa/<name>"),
        (None, _) => "mtls: there is no verified client certificate".to_owned(),
    });
    namespace
}

fn may_be_forged(stated: ProxyProtocol, exchange: &Exchange<'_>) -> bool {
    match stated {
        ProxyProtocol::Auto => exchange.host.uses_proxy_protocol(),
        ProxyProtocol::Untrusted => true,
        ProxyProtocol::Trusted => false,
    }
}

fn by_address(exchange: &Exchange<'_>, pods: &Pods) -> Found {
    let Some(address) = exchange.peer_ip() else {
        exchange.note("identify", || {
            "podAddress: the address is from a header, and not the connection's".to_owned()
        });
        return Ok(None);
    };
    let wait = || {
        let may_ask = !exchange.is_dry_run() && pods.is_worth_asking_about(address, exchange.now_ms());
        may_ask.then(|| Box::new(Wait::pod(address)))
    };
    match pods.find(address, exchange.now_ms()) {
        Lookup::In(namespace) => {
            exchange.note("identify", || format!("podAddress: {address} is a pod in {namespace}"));
            Ok(Some(namespace))
        }
        Lookup::Nobody => {
            exchange.note("identify", || format!("podAddress: {address} is no running pod's own address"));
            wait().map_or(Ok(None), |wait| Err(Refusal { wait: Some(wait), ..isolated(UNIDENTIFIED) }))
        }
        Lookup::Stale => Err(Refusal {
            wait: wait(),
            ..Refusal::new(Outcome::Closed, "the table of pods' addresses is missing or stale")
        }),
    }
}
