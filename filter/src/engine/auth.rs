//! Auth policies: who the caller is, whether it may pass, and what the backend is told of it.

mod api_key;
mod authenticate;
mod authorize;
mod certificate;
mod credential;
mod errands;
mod jwt;
mod reply;
mod signature;

pub use api_key::api_key_digest;
pub use signature::check_signing_key;

use std::rc::Rc;

use postern_shared::config::{self, Checks, Config, Index, Jwk};
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Scope, Value};

use super::exchange::View;
use super::load::{Gate, Parser, resolve};
use super::outside::Outside;
use super::request::header_value;
use super::{Engine, LoadError};
use authenticate::{Authenticator, Verifiers};
use authorize::Requirement;
use errands::Errand;
use reply::Reply;

pub(super) struct Auth {
    layers: Vec<Layer>,
    verifiers: Verifiers,
}

struct Layer {
    gate: Gate,
    overrides: bool,
    authentication: Vec<Authenticator>,
    metadata: Vec<Errand>,
    authorization: Vec<Requirement>,
    callbacks: Vec<Errand>,
    headers: Vec<Export>,
    filters: Vec<Export>,
    unauthenticated: Option<Reply>,
    unauthorized: Option<Reply>,
    reads_authorization: bool,
    reads_path: bool,
}

struct Export {
    key: String,
    when: Predicate,
    value: Expression,
}

/// What auth has established about a request.
#[derive(Clone, Default)]
pub(super) struct Caller {
    /// Absent where no policy applied.
    identity: Option<Identity>,
    /// `auth.metadata` and `auth.authorization`: a layer's position, which of the two, a rule's name and its value.
    findings: Vec<(usize, Attribute, Rc<str>, Value)>,
    /// The position of the override that authenticated the caller. Later layers cannot speak for it.
    vouched_by: Option<usize>,
    /// Who the caller is if that override, whose `when` could not be evaluated, does not apply after all.
    alternatives: Vec<Alternative>,
    filters: Vec<Filter>,
    pub(super) edits: Vec<(String, Option<String>)>,
}

#[derive(Clone)]
struct Identity {
    value: Value,
    origin: Origin,
}

#[derive(Clone)]
struct Alternative {
    identity: Identity,
    /// The position of the first layer that would judge it.
    first_layer: usize,
}

/// The identities that the controller knows in advance.
#[derive(Clone, Copy)]
enum Origin {
    Anonymous,
    /// A set, and a row in it.
    ApiKey(Index, usize),
    Other,
}

#[derive(Clone)]
struct Filter {
    key: String,
    value: Value,
    below_override: bool,
}

impl Caller {
    pub(super) fn is_authenticated(&self) -> bool {
        self.identity.is_some()
    }

    pub(super) fn identity(&self) -> Option<&Value> {
        self.identity.as_ref().map(|identity| &identity.value)
    }

    /// All that limits can read under `auth`.
    pub(super) fn exports(&self, overriding: bool) -> Value {
        let visible = self.filters.iter().filter(|filter| !(overriding && filter.below_override));
        let identity = self.identity().map(|value| ("identity".into(), value.clone()));
        Value::map(identity.into_iter().chain(visible.map(|it| (it.key.as_str().into(), it.value.clone()))))
    }

    /// How many results of rules it holds, which is what gathering them costs.
    pub(super) fn result_count(&self) -> usize {
        self.findings.len() + self.filters.len()
    }

    /// `auth.<name>`: what a filter exported under the name, or else the identity itself.
    pub(super) fn value(&self, name: &str, overriding: bool) -> Option<&Value> {
        let exported =
            self.filters.iter().rfind(|filter| filter.key == name && !(overriding && filter.below_override));
        exported.map(|filter| &filter.value).or(self.identity().filter(|_| name == "identity"))
    }

    pub(super) fn findings(&self, attribute: &Attribute, last_layer: usize) -> Value {
        let visible =
            self.findings.iter().filter(|(layer, kind, ..)| *layer <= last_layer && kind == attribute);
        Value::map(visible.map(|(.., name, value)| (name.clone(), value.clone())))
    }

    /// The value that the backend gets for a header, if the policy sets or removes it.
    pub(super) fn header(&self, name: &str) -> Option<Option<&str>> {
        self.edits.iter().find(|(edited, _)| edited == name).map(|(_, value)| value.as_deref())
    }
}

impl Auth {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers = config.auth.iter().map(|layer| Layer::load(layer, config)).collect::<Result<_, _>>()?;
        Ok(Self { layers, verifiers: Verifiers::load(config)? })
    }

    pub(super) fn succeed(&mut self, previous: &Self, has_same_hub: bool) {
        self.verifiers.succeed(&previous.verifiers);
        if has_same_hub {
            self.verifiers.outside.succeed(&previous.verifiers.outside);
        }
    }

    pub(super) fn outside(&self) -> &Outside {
        &self.verifiers.outside
    }

    pub(super) fn keys_stale_since(&self) -> Option<u64> {
        self.verifiers.tokens.keys_stale_since()
    }

    /// The origin of a key set, unless the hub was asked for it a moment ago.
    pub(super) fn may_refetch(&self, set: Index, now_ms: u64) -> Option<&str> {
        self.verifiers.tokens.may_refetch(set, now_ms)
    }

    pub(super) fn refetched(&self, set: Index, keys: &[Jwk], now_ms: u64) {
        self.verifiers.tokens.refetched(set, keys, now_ms);
    }

    pub(super) fn reads_path(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.auth).any(|(_, layer)| layer.reads_path)
    }

    /// The layers of `checks`, with their gates evaluated.
    pub(super) fn layers<'e>(&'e self, engine: &'e Engine, checks: &Checks, view: &View<'_>) -> Layers<'e> {
        let gated = resolve(&self.layers, &checks.auth).map(|(policy, layer)| {
            let policy = engine.policy(policy);
            let applies = layer.gate.applies(view);
            match &applies {
                Ok(true) => {}
                Ok(false) => {
                    view.exchange.note("authenticate", || format!("{policy} does not apply to this request"))
                }
                Err(error) => {
                    view.exchange.note("authenticate", || format!("{policy} applies: in its `when`, {error}"))
                }
            }
            Gated { policy, layer, applies: applies.ok() }
        });
        Layers { gated: gated.collect(), verifiers: &self.verifiers }
    }
}

impl Layer {
    fn load(layer: &config::AuthLayer, config: &Config) -> Result<Self, ParseError> {
        let parser = &mut Parser::new(Scope::Auth);
        let exports = |parser: &mut Parser, exports: &[config::Export]| -> Result<Vec<_>, ParseError> {
            let load = |export: &config::Export| {
                Ok(Export {
                    key: export.key.clone(),
                    when: parser.predicate(&export.when)?,
                    value: parser.expression(&export.value)?,
                })
            };
            exports.iter().map(load).collect()
        };
        let errands = |parser: &mut Parser, errands: &[config::Errand]| {
            errands.iter().map(|errand| Errand::load(errand, parser)).collect::<Result<_, _>>()
        };
        Ok(Self {
            authorization: layer
                .authorization
                .iter()
                .map(|rule| Requirement::load(rule, parser))
                .collect::<Result<_, _>>()?,
            metadata: errands(parser, &layer.metadata)?,
            callbacks: errands(parser, &layer.callbacks)?,
            gate: parser.gate(&layer.gate)?,
            overrides: layer.overrides,
            authentication: layer
                .authentication
                .iter()
                .map(|rule| Authenticator::load(rule, config, parser))
                .collect::<Result<_, _>>()?,
            headers: exports(parser, &layer.headers)?,
            filters: exports(parser, &layer.filters)?,
            unauthenticated: layer
                .unauthenticated
                .as_ref()
                .map(|reply| Reply::load(reply, parser))
                .transpose()?,
            unauthorized: layer.unauthorized.as_ref().map(|reply| Reply::load(reply, parser)).transpose()?,
            reads_authorization: parser.reads().iter().any(|read| read.attribute == Attribute::Authorization),
            reads_path: parser.read_the_path(),
        })
    }
}

/// The auth layers of one plan, for one request.
pub(super) struct Layers<'e> {
    gated: Vec<Gated<'e>>,
    verifiers: &'e Verifiers,
}

struct Gated<'e> {
    policy: &'e str,
    layer: &'e Layer,
    /// `None` if the policy's `when` could not be evaluated.
    applies: Option<bool>,
}

impl<'e> Layers<'e> {
    /// Each with its position.
    fn active(&self) -> impl Iterator<Item = (usize, &Gated<'e>)> + Clone {
        self.gated.iter().enumerate().filter(|(_, gated)| gated.applies != Some(false))
    }

    /// What the layer at `position` sees. An override takes nothing from the layers below it.
    fn view_from<'v>(&self, position: usize, view: &View<'v>, caller: &'v Caller) -> View<'v> {
        let overrides = self.gated.get(position).is_some_and(|gated| gated.layer.overrides);
        View { caller: Some(caller), last_layer: if overrides { position } else { usize::MAX }, ..*view }
    }

    /// Works out the success headers and filters. A header that gets no value is removed, even where its
    /// policy does not apply, so that the backend never takes the client's copy for the gateway's.
    pub(super) fn export(&self, view: &View<'_>, caller: &mut Caller) {
        let (mut edits, mut filters) = (Vec::<(String, Option<String>)>::new(), Vec::new());
        for (position, gated) in self.gated.iter().enumerate() {
            let view = self.view_from(position, view, caller);
            let value_of = |export: &Export| {
                let applies = gated.applies != Some(false) && export.when.evaluate(&view) == Ok(true);
                applies.then(|| export.value.evaluate(&view).ok()).flatten().filter(|value| !value.is_null())
            };
            for export in &gated.layer.headers {
                if let Some(text) = value_of(export).as_ref().and_then(header_text) {
                    edits.retain(|(name, _)| *name != export.key);
                    edits.push((export.key.clone(), Some(text)));
                }
            }
            let below_override = caller.vouched_by.is_some_and(|vouching| position > vouching);
            for export in &gated.layer.filters {
                filters.extend(value_of(export).map(|value| Filter {
                    key: export.key.clone(),
                    value,
                    below_override,
                }));
            }
        }
        for export in self.gated.iter().flat_map(|gated| &gated.layer.headers) {
            for (name, _) in
                view.exchange.request.headers().filter(|(name, _)| same_to_a_backend(name, &export.key))
            {
                if edits.iter().all(|(edited, _)| edited.as_bytes() != name) {
                    edits.push((String::from_utf8_lossy(name).into_owned(), None));
                }
            }
        }
        (caller.edits, caller.filters) = (edits, filters);
    }
}

/// CGI-style backends read `x_user` and `x-user` as the same variable.
fn same_to_a_backend(sent: &[u8], injected: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte };
    sent.len() == injected.len() && sent.iter().copied().map(fold).eq(injected.bytes().map(fold))
}

/// A list of plain values is joined by commas; anything with more structure is JSON.
fn header_text(value: &Value) -> Option<String> {
    let is_plain =
        |item: &Value| !matches!(item, Value::List(_) | Value::Map(_)) && !item.text().contains(',');
    header_value(match value {
        Value::List(items) if items.iter().all(is_plain) => {
            items.iter().map(Value::text).collect::<Vec<_>>().join(",").into()
        }
        other => other.text(),
    })
}
