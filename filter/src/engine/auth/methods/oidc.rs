//! Browsers' sessions. The hub speaks to the provider, and a worker only opens the cookie that the hub has sealed.

mod cookies;
mod flow;

use std::rc::Rc;

use postern_shared::config::{self, Credential, LoginStep};
use postern_shared::expr::{ParseError, Value, canonical_host};
use postern_shared::hub::{CREDENTIAL_ARGUMENT, login};
use postern_shared::session::{self, ID_TOKEN, Key, REFRESH_TOKEN, UNTIL};
use sha2::{Digest, Sha256};

use super::AuthCaches;
use super::jwt::unverified_claims;
use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::auth::last_edits;
use crate::engine::auth_context::Edits;
use crate::engine::context::{EvalContext, RequestContext};
use crate::engine::external::{Check, CheckResult, HubConnection};
use crate::engine::parser::Parser;
use crate::engine::wait::Session;
use cookies::Cookies;

const NOT_VALID: Failure = Failure::Invalid("the session's cookie is not valid here");
const ENDED: Failure = Failure::Invalid("the session has ended");

pub(in crate::engine) struct Login {
    stated: config::Login,
    /// There is one for each [`LoginStep`].
    steps: Vec<Check>,
}

/// One request's use of a login.
pub(in crate::engine) struct Visit<'a> {
    login: &'a Login,
    eval: &'a EvalContext<'a>,
    caches: &'a AuthCaches,
    hub: HubConnection,
    cookies: Cookies<'a>,
    hostname: String,
}

impl Login {
    pub(super) fn load(stated: config::Login, parser: &mut Parser) -> Result<Self, ParseError> {
        let mut steps = Vec::new();
        for step in &stated.steps {
            steps.push(Check::load(step, parser)?);
        }
        Ok(Self { stated, steps })
    }

    /// The paths that it answers itself.
    pub(in crate::engine) fn paths(&self) -> [&str; 2] {
        [&self.stated.callback_path, &self.stated.logout_path]
    }

    /// Where the backend gets a token of the session.
    pub(in crate::engine::auth) fn forwarded_in(&self) -> Option<&Credential> {
        self.stated.forward.as_ref().map(|(_, place)| place)
    }

    pub(in crate::engine::auth) fn visit<'a>(
        &'a self,
        eval: &'a EvalContext<'a>,
        caches: &'a AuthCaches,
        hub: HubConnection,
    ) -> Visit<'a> {
        let request = eval.context.request;
        eval.context.mark_request_read();
        let hostname = canonical_host(request.pseudo(":authority").unwrap_or_default());
        Visit { login: self, eval, caches, hub, cookies: Cookies::new(&self.stated, request), hostname }
    }

    /// Keeps the login's cookies from the backend, and gives it the token that the policy forwards.
    #[inline(never)]
    pub(in crate::engine::auth) fn edit_request(&self, context: &RequestContext<'_>, edits: &mut Edits) {
        let start = Cookies::new(&self.stated, context.request).name;
        last_edits::strip_cookies(&|name| name.starts_with(start.as_bytes()), context, edits);
        let session = context.resume_state.borrow().session.clone();
        if let Some((member, place)) = &self.stated.forward
            && let Some(session) = session.filter(|session| session.login == self.stated.cookie)
            && let Some(token) = session.members.get(member).and_then(Value::as_str)
        {
            last_edits::set_credential(place, token, context, edits);
        }
    }
}

impl Visit<'_> {
    /// Returns the claims of the session's ID token. It refreshes a session that is due for that.
    #[inline(never)]
    pub(super) fn identify(&self) -> Result<Value, Unidentified> {
        let context = self.eval.context;
        let sealed = self.cookies.session().ok_or(Failure::Absent)?;
        let keys = self.keys()?;
        let (mut members, mut cookies) = (self.open(&keys, &sealed).ok_or(NOT_VALID)?, Vec::new());
        let until = members.get(UNTIL).and_then(Value::as_f64).ok_or(NOT_VALID)?;
        if context.arrived_ms() / 1000 >= until as u64 {
            // A dry run sets no cookie, so it must not use up a refresh token.
            if members.get(REFRESH_TOKEN).is_none() || context.is_dry_run() {
                return Err(ENDED.into());
            }
            let next =
                self.ask(LoginStep::Refresh, &keys, &[(CREDENTIAL_ARGUMENT, &sealed)])?.ok_or(ENDED)?;
            members = self.open(&keys, &next.text()).ok_or(NOT_VALID)?;
            cookies = self.cookies.set_session(&next.text());
        }
        let claims = members.get(ID_TOKEN).and_then(Value::as_str).and_then(unverified_claims);
        if !context.is_dry_run() {
            let session = Session { login: self.login.stated.cookie.clone(), members, cookies };
            context.resume_state.borrow_mut().session = Some(Rc::new(session));
        }
        Ok(claims.ok_or(NOT_VALID)?)
    }

    fn keys(&self) -> Result<Vec<Key>, Unidentified> {
        let id = &self.login.stated.keys;
        let text = self.eval.context.host.secret(id).map_or_else(|| self.caches.secrets.get(id), Ok)?;
        Ok(session::read_keys(&text))
    }

    fn open(&self, keys: &[Key], sealed: &str) -> Option<Value> {
        serde_json::from_slice(&session::open(keys, &self.hostname, sealed)?).ok()
    }

    /// Has the hub take a step with a session. It names this worker's key, since the hub's may be newer.
    fn ask(
        &self,
        step: LoginStep,
        keys: &[Key],
        given: &[(&str, &str)],
    ) -> Result<Option<Value>, Unidentified> {
        let key = keys.first().map(|key| hex::encode(Sha256::digest(key))).unwrap_or_default();
        let common = [(login::HOSTNAME, self.hostname.as_str()), (login::KEY_DIGEST, &key)];
        self.check(step, &[given, &common].concat())
    }

    /// `None` if the provider or the hub has refused.
    fn check(&self, step: LoginStep, given: &[(&str, &str)]) -> Result<Option<Value>, Unidentified> {
        let Some(check) = self.login.steps.get(step as usize) else { return Ok(None) };
        match check.evaluate_with(self.eval, given, &self.caches.answers, self.hub) {
            CheckResult::Passed(value) => Ok(Some(value)),
            CheckResult::Refused => Ok(None),
            CheckResult::NoAnswer(cause) => Err(Failure::NoAnswer(cause).into()),
            CheckResult::Pending(awaited) => Err(Unidentified::Paused(awaited)),
        }
    }
}
