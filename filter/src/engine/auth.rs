//! Auth policies: who the caller is, whether it may pass, and what the backend is told of it.

mod addresses;
mod authenticate;
mod authorize;
mod callouts;
mod credential;
mod exports;
mod failure;
mod last_edits;
mod methods;
mod reply;
mod signature;
mod token_only;

pub(super) use credential::{as_sent as credential_as_sent, header_of, own_header};
pub(super) use last_edits::set_secret_headers;
pub(super) use methods::AuthCaches;
pub use methods::api_key::{api_key_digest, salted_key_digest};
pub(super) use methods::jwt::{KeySets, NewToken};
pub(super) use methods::oidc::Login;
pub use signature::check_signing_key;
pub(super) use token_only::TokenOnly;

use std::rc::Rc;

use postern_shared::config::{self, Config, Credential, Index, SecretHeader};
use postern_shared::expr::{Attribute, EvalError, Expression, ParseError, Predicate, Scope};
use smallvec::SmallVec;

use super::attribution::{first_name, name_in};
use super::auth_context::{AuthContext, Edits, Origin};
use super::body::BodyReads;
use super::context::{EvalContext, RequestContext};
use super::key_table::KeyTable;
use super::load::{LoadError, resolve};
use super::parser::{Parser, Precondition};
use super::plan::Checks;
use super::policy_names::{PolicyName, PolicyNames};
use super::reply::Reply;
use super::request::Request;
use authenticate::Authenticator;
use authorize::Requirement;
use callouts::Callout;
use exports::{Export, same_to_a_backend};
use methods::Verifiers;
use methods::oidc::Visit;

pub(super) struct Auth {
    layers: Vec<Layer>,
    verifiers: Verifiers,
    /// The paths that some login answers itself.
    pub(super) login_paths: Vec<String>,
    /// Some callback needs the response's status.
    pub(super) has_late_callbacks: bool,
}

struct Layer {
    gate: Precondition,
    overrides: bool,
    authentication: Vec<Authenticator>,
    metadata: Vec<Callout>,
    authorization: Vec<Requirement>,
    callbacks: Vec<Callout>,
    exports: Vec<Export>,
    secret_headers: Vec<(Predicate, Rc<SecretHeader>)>,
    strip: Vec<Credential>,
    subject: Option<Expression>,
    unauthenticated: Option<Reply>,
    unauthorized: Option<Reply>,
    calls_a_service: bool,
    reads_authorization: bool,
    reads_path: bool,
    body_reads: BodyReads,
}

impl Auth {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers: Vec<_> =
            config.auth.iter().map(|layer| Layer::load(layer, config)).collect::<Result<_, _>>()?;
        let mut login_paths = Vec::<String>::new();
        for path in layers.iter().flat_map(Layer::logins).flat_map(Login::paths) {
            if let Err(position) = login_paths.binary_search_by(|known| known.as_str().cmp(path)) {
                login_paths.insert(position, path.to_owned());
            }
        }
        let has_late_callbacks = layers.iter().any(Layer::has_late_callbacks);
        Ok(Self { layers, verifiers: Verifiers::load(config)?, login_paths, has_late_callbacks })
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
        if !self.login_paths.is_empty() {
            for (_, login) in self.logins(checks) {
                login.edit_request(context, &mut edits);
            }
        }
        edits
    }

    /// Each comes with the index of its policy.
    #[inline(never)]
    pub(super) fn logins(&self, checks: &Checks) -> Vec<(Index, &Login)> {
        let mut logins = Vec::new();
        for (policy, layer) in resolve(&self.layers, &checks.auth) {
            logins.extend(layer.logins().map(|login| (policy, login)));
        }
        logins
    }

    /// The headers of a request that the logins of `checks` edit.
    pub(super) fn edited_by_logins(&self, checks: &Checks) -> Vec<&str> {
        let mut names = Vec::new();
        for (_, login) in self.logins(checks) {
            names.extend(["cookie", login.forwarded_in().map_or("cookie", header_of)]);
        }
        names
    }

    #[inline(never)]
    pub(super) fn is_login_path(&self, path: &[u8]) -> bool {
        self.login_paths.binary_search_by(|known| known.as_bytes().cmp(path)).is_ok()
    }

    pub(super) fn visit<'a>(
        &self,
        login: &'a Login,
        eval: &'a EvalContext<'a>,
        caches: &'a AuthCaches,
    ) -> Visit<'a> {
        login.visit(eval, caches, self.verifiers.hub)
    }

    pub(super) fn calls_back_late(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.auth).any(|(_, layer)| layer.has_late_callbacks())
    }

    /// Who `caller` is: what a policy's `subject` says, or else what its kind of credential calls its holder.
    pub(super) fn subject(
        &self,
        checks: &Checks,
        eval: EvalContext<'_>,
        caller: &AuthContext,
    ) -> Option<String> {
        const NAMES: [&[&str]; 6] = [
            &["sub"],
            &["metadata", "name"],
            &["username"],
            &["user", "username"],
            &["CommonName"],
            &["client_id"],
        ];
        let identity =
            caller.identity.as_ref().filter(|identity| !matches!(identity.origin, Origin::Unverified))?;
        // A filter may have taken the name `identity`.
        let caller = caller.as_authenticated();
        let stated = resolve(&self.layers, &checks.auth).find_map(|(_, layer)| layer.subject.as_ref());
        let value =
            stated.and_then(|it| eval.context.as_dry_run(|| it.evaluate(&eval.with_caller(&caller)).ok()));
        value.as_ref().and_then(name_in).or_else(|| first_name(identity.value(), &NAMES))
    }

    pub(super) fn reads_path(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.auth).any(|(_, layer)| layer.reads_path)
    }

    pub(super) fn body_reads<'a>(&'a self, checks: &'a Checks) -> impl Iterator<Item = &'a BodyReads> {
        resolve(&self.layers, &checks.auth).map(|(_, layer)| &layer.body_reads)
    }

    /// Where the credential is, if `checks` has one authentication rule, which reads only that, and calls no service.
    pub(super) fn sole_credential(&self, checks: &Checks) -> Option<&Rc<Credential>> {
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
        self.exports
            .iter()
            .filter(|export| export.is_header)
            .map(|export| export.key.as_str())
            .chain(of_secrets)
    }

    fn logins(&self) -> impl Iterator<Item = &Login> {
        self.authentication.iter().filter_map(Authenticator::login)
    }

    fn has_late_callbacks(&self) -> bool {
        self.callbacks.iter().any(|callback| callback.reads_status)
    }

    fn load(layer: &config::AuthLayer, config: &Config) -> Result<Self, ParseError> {
        let parser = &mut Parser::new(Scope::Auth);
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
            exports: Export::load_all(layer, parser)?,
            secret_headers: layer
                .secret_headers
                .iter()
                .map(|header| Ok((parser.predicate(&header.when)?, Rc::new(header.clone()))))
                .collect::<Result<_, ParseError>>()?,
            strip: layer.strip.clone(),
            subject: parser.optional(layer.subject.as_ref())?,
            unauthenticated: layer
                .unauthenticated
                .as_ref()
                .map(|reply| Reply::load(reply, parser))
                .transpose()?,
            unauthorized: layer.unauthorized.as_ref().map(|reply| Reply::load(reply, parser)).transpose()?,
            calls_a_service: !layer.metadata.is_empty()
                || !layer.callbacks.is_empty()
                || layer.wristbands().next().is_some()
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
    policy: &'e PolicyName,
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
}
