//! Auth policies: who the caller is, whether it may pass, and what the backend is told of it.

mod addresses;
mod authenticate;
mod authorize;
mod callouts;
mod credential;
mod failure;
mod last_edits;
mod methods;
mod reply;
mod signature;
mod token_only;

pub(super) use credential::{SUBPROTOCOL_HEADER, as_sent as credential_as_sent};
pub(super) use last_edits::set_secret_headers;
pub(super) use methods::AuthCaches;
pub use methods::api_key::{api_key_digest, salted_key_digest};
pub(super) use methods::jwt::{KeySets, NewToken};
pub use signature::check_signing_key;
pub(super) use token_only::TokenOnly;

use std::rc::Rc;

use postern_shared::config::{self, Checks, Config, Credential, SecretHeader};
use postern_shared::expr::{Attribute, EvalError, Expression, ParseError, Predicate, Scope};
use smallvec::SmallVec;

use super::auth_context::{AuthContext, Edits, Filter};
use super::body::BodyReads;
use super::context::{EvalContext, RequestContext};
use super::fault;
use super::key_table::KeyTable;
use super::load::{LoadError, PolicyNames, resolve};
use super::parser::{Parser, Precondition};
use super::reply::Reply;
use super::request::{Request, header_text};
use authenticate::Authenticator;
use authorize::Requirement;
use callouts::Callout;
use methods::Verifiers;

pub(super) struct Auth {
    layers: Vec<Layer>,
    verifiers: Verifiers,
}

struct Layer {
    gate: Precondition,
    overrides: bool,
    authentication: Vec<Authenticator>,
    metadata: Vec<Callout>,
    authorization: Vec<Requirement>,
    callbacks: Vec<Callout>,
    headers: Vec<Export>,
    secret_headers: Vec<(Predicate, Rc<SecretHeader>)>,
    strip: Vec<Credential>,
    filters: Vec<Export>,
    unauthenticated: Option<Reply>,
    unauthorized: Option<Reply>,
    calls_a_service: bool,
    reads_authorization: bool,
    reads_path: bool,
    body_reads: BodyReads,
}

struct Export {
    key: String,
    when: Predicate,
    value: Expression,
}

impl Auth {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers = config.auth.iter().map(|layer| Layer::load(layer, config)).collect::<Result<_, _>>()?;
        Ok(Self { layers, verifiers: Verifiers::load(config)? })
    }

    pub(super) fn key_sets(&self) -> &KeySets {
        &self.verifiers.key_sets
    }

    pub(super) fn key_sets_mut(&mut self) -> &mut KeySets {
        &mut self.verifiers.key_sets
    }

    pub(super) fn key_tables(&self) -> &[Rc<KeyTable>] {
        &self.verifiers.api_keys.tables
    }

    pub(super) fn inherit_key_tables(&mut self, previous: &Self) {
        self.verifiers.api_keys.inherit_tables(&previous.verifiers.api_keys);
    }

    /// Where the credentials are that the backend must not get, whether or not their policies apply to a request.
    pub(super) fn stripped<'a>(&'a self, checks: &'a Checks) -> impl Iterator<Item = &'a Credential> {
        resolve(&self.layers, &checks.auth).flat_map(|(_, layer)| &layer.strip)
    }

    /// The edits that keep those from the backend.
    pub(super) fn strip(&self, checks: &Checks, context: &RequestContext<'_>) -> Edits {
        let mut edits = Vec::new();
        for place in self.stripped(checks) {
            last_edits::strip(place, context, &mut edits);
        }
        edits
    }

    pub(super) fn reads_path(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.auth).any(|(_, layer)| layer.reads_path)
    }

    pub(super) fn body_reads<'a>(&'a self, checks: &'a Checks) -> impl Iterator<Item = &'a BodyReads> {
        resolve(&self.layers, &checks.auth).map(|(_, layer)| &layer.body_reads)
    }

    /// Where the credential is, if `checks` has one authentication rule, which reads only that, and calls no service.
    pub(super) fn sole_credential(&self, checks: &Checks) -> Option<&Credential> {
        let layers = resolve(&self.layers, &checks.auth).map(|(_, layer)| layer);
        let mut rules = layers.clone().flat_map(|layer| &layer.authentication);
        let (Some(rule), None) = (rules.next(), rules.next()) else { return None };
        rule.sole_input().filter(|_| !layers.clone().any(|layer| layer.calls_a_service))
    }

    /// The names of the success headers.
    pub(super) fn header_names<'a>(&'a self, checks: &'a Checks) -> impl Iterator<Item = &'a str> {
        resolve(&self.layers, &checks.auth).flat_map(|(_, layer)| layer.header_names())
    }

    /// Whether the request has a header that a backend could take for a success header.
    pub(super) fn has_clients_copies(&self, checks: &Checks, request: &Request<'_>) -> bool {
        self.header_names(checks)
            .any(|injected| request.headers().any(|(name, _)| same_to_a_backend(name, injected)))
    }

    /// The layers of `checks`, with their gates evaluated.
    pub(super) fn layers<'e>(
        &'e self,
        policies: &'e PolicyNames,
        caches: &'e AuthCaches,
        checks: &Checks,
        eval: &EvalContext<'_>,
    ) -> Layers<'e> {
        let gated = resolve(&self.layers, &checks.auth).map(|(policy, layer)| {
            let policy = policies.get(policy);
            let applies = layer.gate.applies(eval);
            match &applies {
                Ok(true) => {}
                Ok(false) => {
                    eval.context.note("authenticate", || format!("{policy} does not apply to this request"))
                }
                Err(error) => {
                    eval.context.note("authenticate", || format!("{policy} applies: in its `when`, {error}"))
                }
            }
            Gated { policy, layer, awaits_body: applies == Err(EvalError::NoBodyYet), applies: applies.ok() }
        });
        Layers { gated: gated.collect(), verifiers: &self.verifiers, caches }
    }
}

impl Layer {
    fn header_names(&self) -> impl Iterator<Item = &str> {
        let of_secrets = self.secret_headers.iter().map(|(_, header)| header.key.as_str());
        self.headers.iter().map(|export| export.key.as_str()).chain(of_secrets)
    }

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
        let callouts = |parser: &mut Parser, callouts: &[config::Callout]| {
            callouts.iter().map(|callout| Callout::load(callout, parser)).collect::<Result<_, _>>()
        };
        Ok(Self {
            authorization: layer
                .authorization
                .iter()
                .map(|rule| Requirement::load(rule, parser))
                .collect::<Result<_, _>>()?,
            metadata: callouts(parser, &layer.metadata)?,
            callbacks: callouts(parser, &layer.callbacks)?,
            gate: parser.gate(&layer.gate)?,
            overrides: layer.overrides,
            authentication: layer
                .authentication
                .iter()
                .map(|rule| Authenticator::load(rule, config, parser))
                .collect::<Result<_, _>>()?,
            headers: exports(parser, &layer.headers)?,
            secret_headers: layer
                .secret_headers
                .iter()
                .map(|header| Ok((parser.predicate(&header.when)?, Rc::new(header.clone()))))
                .collect::<Result<_, ParseError>>()?,
            strip: layer.strip.clone(),
            filters: exports(parser, &layer.filters)?,
            unauthenticated: layer
                .unauthenticated
                .as_ref()
                .map(|reply| Reply::load(reply, parser))
                .transpose()?,
            unauthorized: layer.unauthorized.as_ref().map(|reply| Reply::load(reply, parser)).transpose()?,
            calls_a_service: !layer.metadata.is_empty()
                || !layer.callbacks.is_empty()
                || layer.authorization.iter().any(|rule| rule.outside.is_some()),
            reads_authorization: parser.reads().iter().any(|read| read.attribute == Attribute::Authorization),
            reads_path: parser.read_the_path(),
            body_reads: BodyReads {
                is_signed: layer
                    .authentication
                    .iter()
                    .any(|rule| matches!(rule.method, config::Method::Hmac(_))),
                ..BodyReads::of(parser.reads())
            },
        })
    }
}

/// The auth layers of one plan, for one request.
pub(super) struct Layers<'e> {
    gated: SmallVec<[Gated<'e>; 2]>,
    verifiers: &'e Verifiers,
    caches: &'e AuthCaches,
}

struct Gated<'e> {
    policy: &'e str,
    layer: &'e Layer,
    /// `None` if the policy's `when` could not be evaluated.
    applies: Option<bool>,
    /// That is for want of the request's body.
    awaits_body: bool,
}

impl Gated<'_> {
    /// Evaluates the `when` of one of its rules. `None` if only the request's body can tell whether the rule applies.
    fn rule_applies(&self, when: &Predicate, eval: &EvalContext<'_>) -> Option<Result<bool, EvalError>> {
        match when.evaluate(eval) {
            Ok(false) => Some(Ok(false)),
            Err(EvalError::NoBodyYet) => None,
            result => (!self.awaits_body).then_some(result),
        }
    }
}

impl<'e> Layers<'e> {
    /// Returns the layers that apply to the request, each with its position.
    fn active(&self) -> impl Iterator<Item = (usize, &Gated<'e>)> + Clone {
        self.gated.iter().enumerate().filter(|(_, gated)| gated.applies != Some(false))
    }

    /// Whether only the request's body can tell which authentication rules apply.
    pub(super) fn authentication_awaits_body(&self) -> bool {
        self.gated.iter().any(|gated| gated.awaits_body && !gated.layer.authentication.is_empty())
    }

    /// What the layer at `position` sees. An override takes nothing from the layers below it.
    fn view_from<'v>(
        &self,
        position: usize,
        eval: &EvalContext<'v>,
        caller: &'v AuthContext,
    ) -> EvalContext<'v> {
        let overrides = self.gated.get(position).is_some_and(|gated| gated.layer.overrides);
        EvalContext {
            caller: Some(caller),
            last_layer: if overrides { position } else { usize::MAX },
            ..*eval
        }
    }

    /// Works out the success headers and filters. A header that gets no value is removed, even where its
    /// policy does not apply, so that the backend never takes the client's copy for the gateway's.
    pub(super) fn export(&self, eval: &EvalContext<'_>, holds_headers: bool, caller: &mut AuthContext) {
        let (context, mut awaits_body) = (eval.context, false);
        let (mut edits, mut filters) = (Vec::<(String, Option<String>)>::new(), Vec::new());
        let mut secret_headers = Vec::new();
        for (position, gated) in self.gated.iter().enumerate() {
            let (eval, asks) = (self.view_from(position, eval, caller), context.body_asks());
            let value_of = |export: &Export| {
                let applies = gated.applies != Some(false) && export.when.evaluate(&eval) == Ok(true);
                applies.then(|| export.value.evaluate(&eval).ok()).flatten().filter(|value| !value.is_null())
            };
            for export in &gated.layer.headers {
                if let Some(text) = value_of(export).as_ref().and_then(header_text) {
                    edits.retain(|(name, _)| *name != export.key);
                    edits.push((export.key.clone(), Some(text)));
                }
            }
            for (when, header) in &gated.layer.secret_headers {
                if gated.applies != Some(false) && when.evaluate(&eval) == Ok(true) {
                    secret_headers.push(header.clone());
                }
            }
            let has_headers = gated.layer.header_names().next().is_some();
            if !holds_headers && (context.body_asks() != asks || (gated.awaits_body && has_headers)) {
                context.fail(fault::HEADERS_GO_FIRST);
            }
            let below_override = caller.override_index.is_some_and(|vouching| position > vouching);
            for export in &gated.layer.filters {
                filters.extend(value_of(export).map(|value| Filter {
                    key: export.key.clone(),
                    value,
                    below_override,
                }));
            }
            awaits_body |= gated.awaits_body || context.body_asks() != asks;
        }
        // Headers that go on before the signature is verified must not vouch for the caller.
        if context.awaits_signed_body() {
            (awaits_body, edits, secret_headers) = (true, Vec::new(), Vec::new());
        }
        for injected in self.gated.iter().flat_map(|gated| gated.layer.header_names()) {
            for (name, _) in
                eval.context.request.headers().filter(|(name, _)| same_to_a_backend(name, injected))
            {
                if edits.iter().all(|(edited, _)| edited.as_bytes() != name) {
                    edits.push((String::from_utf8_lossy(name).into_owned(), None));
                }
            }
        }
        (caller.edits, caller.filters, caller.secret_headers) = (edits, filters, secret_headers);
        caller.awaits_body = awaits_body;
    }
}

/// CGI-style backends read `x_user` and `x-user` as the same variable.
fn same_to_a_backend(sent: &[u8], injected: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte };
    sent.len() == injected.len() && sent.iter().copied().map(fold).eq(injected.bytes().map(fold))
}
