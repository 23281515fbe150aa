//! The ways to learn a caller's namespace.

use std::rc::Rc;

use postern_shared::config::{self, ProxyProtocol};
use postern_shared::expr::{Expression, ParseError, Source, Value};

use super::{Inputs, isolated};
use crate::engine::context::{EvalContext, RequestContext};
use crate::engine::host::Property;
use crate::engine::parser::Parser;
use crate::engine::pods::{Lookup, Pods};
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::{Outcome, Refusal};
use crate::engine::wait::Awaited;

pub(super) const UNIDENTIFIED: &str = "the caller could not be identified";

pub(super) enum Identify {
    /// What a SPIFFE ID of the trust domain starts with.
    Mtls(String),
    PodAddress,
    Expression(Expression),
}

/// An error means that this source might name a namespace, so a later one must not be tried in its place.
type Found = StepResult<'static, Option<Rc<str>>>;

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

    pub(super) fn namespace(&self, inputs: Inputs<'_>, eval: &EvalContext<'_>) -> Found {
        match self {
            Self::Mtls(prefix) => Ok(by_certificate(eval.context, prefix, inputs.unverified_clients)),
            Self::PodAddress if may_be_forged(inputs.proxy_protocol, eval.context) => {
                eval.context.note("identify", || {
                    "podAddress: with the PROXY protocol, the address is whatever the sender says".to_owned()
                });
                Ok(None)
            }
            Self::PodAddress => by_address(eval.context, inputs.pods),
            Self::Expression(expression) => {
                let namespace = match expression.evaluate(eval) {
                    Ok(Value::String(text)) if !text.is_empty() => Some(text),
                    _ => None,
                };
                eval.context.note("identify", || {
                    format!("expression: it gives {}", namespace.as_deref().unwrap_or("no namespace"))
                });
                Ok(namespace)
            }
        }
    }
}

fn by_certificate(context: &RequestContext<'_>, prefix: &str, unverified_clients: bool) -> Option<Rc<str>> {
    let presented = (!unverified_clients).then(|| context.text(Property::PeerUriSan)).flatten();
    let id = presented.or_else(|| context.text(Property::PeerPrincipal));
    let namespace = id.as_ref().and_then(|id| {
        let (namespace, account) = id.strip_prefix(prefix)?.split_once("/sa/")?;
        (!namespace.is_empty() && !namespace.contains('/') && !account.is_empty())
            .then(|| Rc::from(namespace))
    });
    context.note("identify", || match (&id, &namespace) {
        (Some(id), Some(namespace)) => format!("mtls: {id} is in {namespace}"),
        (Some(id), None) => format!("mtls: {id} is not of the form {prefix}<namespace>/sa/<name>"),
        (None, _) => "mtls: there is no verified client certificate".to_owned(),
    });
    namespace
}

fn may_be_forged(stated: ProxyProtocol, context: &RequestContext<'_>) -> bool {
    match stated {
        ProxyProtocol::Auto => context.host.uses_proxy_protocol(),
        ProxyProtocol::Untrusted => true,
        ProxyProtocol::Trusted => false,
    }
}

fn by_address(context: &RequestContext<'_>, pods: &Pods) -> Found {
    let Some(address) = context.peer_ip() else {
        context.note("identify", || {
            "podAddress: the address is from a header, and not the connection's".to_owned()
        });
        return Ok(None);
    };
    let wait = || {
        let may_ask = !context.is_dry_run() && pods.is_worth_asking_about(address, context.now_ms());
        may_ask.then_some(Awaited::Pod(address))
    };
    match pods.find(address, context.now_ms()) {
        Lookup::In(namespace) => {
            context.note("identify", || format!("podAddress: {address} is a pod in {namespace}"));
            Ok(Some(namespace))
        }
        Lookup::Nobody => {
            context.note("identify", || format!("podAddress: {address} is no running pod's own address"));
            match wait() {
                Some(awaited) => Err(Stop::refuse_unless(Some(awaited), isolated(UNIDENTIFIED))),
                None => Ok(None),
            }
        }
        Lookup::Stale => {
            let refusal = Refusal::new(Outcome::Closed, Awaited::Pod(address).timeout_reason());
            Err(Stop::refuse_unless(wait(), refusal))
        }
    }
}
