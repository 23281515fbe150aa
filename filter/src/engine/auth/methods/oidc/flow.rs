//! The browser's part of the authorization code flow, and of a logout.
//!
//! Only the start and a callback that succeeds redirect. Any failure ends in a page, so that there is no loop.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use postern_shared::config::LoginStep;
use postern_shared::expr::Value;
use postern_shared::hub::{ARRIVED_ARGUMENT, CREDENTIAL_ARGUMENT, login};
use sha2::{Digest, Sha256};

use super::Visit;
use super::cookies::Header;
use crate::engine::auth::failure::Unidentified;
use crate::engine::path::percent_decode;
use crate::engine::request::split_target;
use crate::engine::step::Stop;
use crate::engine::verdict::{Outcome, Refusal};

/// In base64, with the rest of an attempt, this still fits in a cookie.
const MAX_TARGET_BYTES: usize = 2_800;
const MAX_DETAIL_BYTES: usize = 500;
const FAILED: &str = "The login has failed";

/// What the browser keeps from the start of a login until its callback.
struct Attempt<'a> {
    verifier: &'a str,
    nonce: &'a str,
    /// The path and the query that the user has asked for.
    target: String,
}

impl<'a> Attempt<'a> {
    fn read(cookie: &'a str) -> Option<Self> {
        let (verifier, rest) = cookie.split_once('.')?;
        let (nonce, target) = rest.split_once('.')?;
        let target = String::from_utf8(URL_SAFE_NO_PAD.decode(target).ok()?).ok()?;
        is_on_this_site(&target).then_some(Self { verifier, nonce, target })
    }
}

/// After an origin, anything else could go on with the name of another host.
fn is_on_this_site(target: &str) -> bool {
    target.starts_with('/') && !target.bytes().any(|byte| byte <= b' ')
}

fn escape(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), ("\"", "&quot;")]
        .into_iter()
        .fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

fn header(name: &str, value: &str) -> Header {
    (name.to_owned(), value.to_owned())
}

fn redirect(mut refusal: Refusal<'static>, url: &str, cookies: Vec<Header>) -> Refusal<'static> {
    (refusal.status, refusal.headers) = (302, cookies);
    refusal.headers.extend([header("location", url), header("cache-control", "no-store")]);
    refusal
}

fn unanswered(error: Unidentified) -> Stop<'static> {
    match error {
        Unidentified::Paused(awaited) => Stop::until(awaited),
        Unidentified::Failed(failure) => Refusal::new(Outcome::Closed, failure.reason()).into(),
    }
}

impl Visit<'_> {
    fn pseudo(&self, name: &str) -> &str {
        self.eval.context.request.pseudo(name).unwrap_or_default()
    }

    fn parameter(&self, name: &str) -> Option<String> {
        Some(percent_decode(&self.eval.context.request.query_parameter(name)?.replace('+', " ")).into_owned())
    }

    fn url_here(&self, target: &str) -> String {
        [if self.cookies.is_https { "https://" } else { "http://" }, self.pseudo(":authority"), target]
            .concat()
    }

    fn redirect_url(&self) -> String {
        let stated = &self.login.stated;
        stated.redirect_url.clone().unwrap_or_else(|| self.url_here(&stated.callback_path))
    }

    /// Whether a request that nothing has authenticated is sent to the provider.
    pub(in crate::engine::auth) fn wants_redirect(&self) -> bool {
        let accept = self.eval.context.request.header("accept").unwrap_or_default();
        let wants_a_page = accept.windows(9).any(|kind| kind.eq_ignore_ascii_case(b"text/html"));
        self.login.stated.redirects_all || (wants_a_page && self.pseudo(":method") == "GET")
    }

    /// Sends the browser to the provider.
    #[inline(never)]
    pub(in crate::engine::auth) fn start(&self, reason: &'static str) -> Stop<'static> {
        let (context, refusal) = (self.eval.context, Refusal::new(Outcome::Unauthenticated, reason));
        if context.is_dry_run() {
            return Refusal { status: 302, ..refusal }.into();
        }
        let mut url = match self.check(LoginStep::Start, &[]) {
            Ok(Some(url)) => url.text().into_owned(),
            Ok(None) => return refusal.into(),
            Err(error) => return self.failure(unanswered(error), "", self.pseudo(":path")),
        };
        let random = || hex::encode(context.host.random());
        let (state, nonce, verifier) = (random(), random(), random() + &random());
        let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
        url.push_str("&redirect_uri=");
        url.extend(utf8_percent_encode(&self.redirect_url(), NON_ALPHANUMERIC));
        url.extend(["&state=", &state, "&nonce=", &nonce, "&code_challenge=", &challenge]);

        let target = self.pseudo(":path");
        let fits = |target: &&str| target.len() <= MAX_TARGET_BYTES && is_on_this_site(target);
        let target = [target, split_target(target).0].into_iter().find(fits).unwrap_or("/");
        let attempt = [&verifier, ".", &nonce, ".", &URL_SAFE_NO_PAD.encode(target)].concat();
        // An image or a script cannot log in, and its attempt would push out that of a page.
        let can_log_in = matches!(self.pseudo("sec-fetch-dest"), "" | "document" | "iframe" | "frame")
            || self.pseudo("sec-fetch-mode") == "navigate";
        let cookies = if can_log_in { self.cookies.begin_attempt(&state, &attempt) } else { Vec::new() };
        redirect(refusal, &url, cookies).into()
    }

    fn is_callback(&self) -> bool {
        self.eval.path == self.login.stated.callback_path
    }

    /// Whether the browser has what this login's path needs. Several logins on a host may share their paths.
    pub(in crate::engine) fn is_meant(&self) -> bool {
        match self.parameter("state") {
            Some(state) if self.is_callback() => self.cookies.attempt(&state).is_some(),
            _ => self.cookies.session().is_some(),
        }
    }

    /// The headers that end the browser's session, if this is a logout.
    pub(in crate::engine) fn cookies_of_logout(&self) -> Vec<Header> {
        if self.is_callback() { Vec::new() } else { self.cookies.set_session("") }
    }

    /// Answers a request for one of the login's own paths.
    #[inline(never)]
    pub(in crate::engine) fn answer(&self) -> Stop<'static> {
        if self.is_callback() { self.finish() } else { self.log_out() }
    }

    fn finish(&self) -> Stop<'static> {
        let refused = |reason| Stop::from(Refusal::new(Outcome::Unauthenticated, reason));
        let state = self.parameter("state").unwrap_or_default();
        let Some(attempt) = self.cookies.attempt(&state).and_then(Attempt::read) else {
            let reason =
                "this browser has started no such login on this site, or has started it too long ago";
            return self.failure(refused(reason), "", "/");
        };
        // Anyone can make up an error's text, so it is shown only with the right state.
        let error =
            ["error", "error_description"].map(|name| self.parameter(name).unwrap_or_default()).join(" ");
        let mut stop = match self.parameter("code").map(|code| self.redeem(&code, &attempt)) {
            Some(Ok(Some(session))) => {
                let answer = Refusal::new(Outcome::Answered, "the user has logged in");
                redirect(answer, &self.url_here(&attempt.target), self.cookies.set_session(&session)).into()
            }
            Some(Ok(None)) => {
                self.failure(refused("the provider's code or token is not valid"), "", &attempt.target)
            }
            Some(Err(error)) => self.failure(unanswered(error), "", &attempt.target),
            None => self.failure(refused("the provider has refused the login"), &error, &attempt.target),
        };
        stop.refusal_mut().headers.push(self.cookies.end_attempt(&state));
        stop
    }

    /// Returns the sealed session.
    fn redeem(&self, code: &str, attempt: &Attempt<'_>) -> Result<Option<String>, Unidentified> {
        let keys = self.keys()?;
        let given = [
            (CREDENTIAL_ARGUMENT, code),
            (login::VERIFIER, attempt.verifier),
            (login::NONCE, attempt.nonce),
            (login::REDIRECT_URL, &self.redirect_url()),
            (login::ISSUER, &self.parameter("iss").unwrap_or_default()),
            // A worker shares an answer among equal questions, and a code that is replayed must reach the provider.
            (ARRIVED_ARGUMENT, &self.eval.context.arrived_ms().to_string()),
        ];
        let sealed = self.ask(LoginStep::Finish, &keys, &given)?.map(|sealed| sealed.text().into_owned());
        // A session that cannot be opened here would send the browser round to the provider again.
        Ok(sealed.filter(|sealed| self.open(&keys, sealed).is_some()))
    }

    fn log_out(&self) -> Stop<'static> {
        let answer = Refusal::new(Outcome::Answered, "the user has logged out");
        let sealed = self.cookies.session().unwrap_or_default();
        let next = self
            .keys()
            .and_then(|keys| self.ask(LoginStep::Logout, &keys, &[(CREDENTIAL_ARGUMENT, &sealed)]));
        let page = |detail| self.page(answer.clone(), "You are logged out", detail, "/");
        let unconfirmed = "The provider could not be told, so you may still be logged in there.";
        match next {
            Ok(Some(Value::String(url))) => redirect(answer, &url, Vec::new()).into(),
            Ok(_) => page("").into(),
            Err(Unidentified::Paused(awaited)) => Stop::refuse_unless(Some(awaited), page(unconfirmed)),
            Err(Unidentified::Failed(_)) => page(unconfirmed).into(),
        }
    }

    fn failure(&self, mut stop: Stop<'static>, detail: &str, target: &str) -> Stop<'static> {
        let refusal = stop.refusal_mut();
        let detail = detail.get(..detail.floor_char_boundary(MAX_DETAIL_BYTES)).unwrap_or_default();
        let text = ["The reason: ", &refusal.reason, ". ", detail].concat();
        *refusal = self.page(refusal.clone(), FAILED, &text, target);
        stop
    }

    fn page(&self, mut refusal: Refusal<'static>, title: &str, text: &str, target: &str) -> Refusal<'static> {
        let html = [
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width\"><meta name=\"color-scheme\" content=\"light dark\"><title>",
            title,
            "</title>\n<body style=\"font: 1rem/1.5 system-ui; max-width: 40rem; margin: 4rem auto; padding: 0 1rem\">\n<h1>",
            title,
            "</h1>\n<p>",
            &escape(text),
            "</p>\n<p><a href=\"",
            &escape(&self.url_here(target)),
            "\">Log in again</a></p>\n",
        ];
        (refusal.body, refusal.has_final_body) = (Some(html.concat()), true);
        refusal.headers = vec![
            header("content-type", "text/html; charset=utf-8"),
            header("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'"),
            header("referrer-policy", "no-referrer"),
            header("cache-control", "no-store"),
        ];
        refusal
    }
}
