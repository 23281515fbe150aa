//! Explains a request as some subject's, without that subject's credential.
//!
//! The filter has no way to skip authentication. So a copy of the config is made to accept a credential that exists
//! only here, and the request brings that.

use anyhow::{Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{HeldKey, keys_of};
use postern_filter::engine::api_key_digest;
use postern_shared::config::{Authentication, Config, Credential, Method, SigningKeySet};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use super::simulator::{SimulatedRequest, Simulator};
use super::token::Signer;
use super::{Explanation, Step};

const STAND_IN: &str = "assumed-credential";

/// Who a request is taken to be from.
pub struct Caller {
    pub subject: String,
    /// What a token or a session has beside `sub`.
    pub claims: Map<String, Json>,
}

/// One way in which the caller could have authenticated.
struct Attempt {
    config: Config,
    request: SimulatedRequest,
    session: Option<Json>,
    /// A check's id, and what it passes with.
    answer: Option<(String, Json)>,
    note: String,
}

fn put(request: &mut SimulatedRequest, place: &Credential, credential: &str) {
    let header = match place {
        Credential::Prefix(scheme) => ("authorization", format!("{scheme} {credential}")),
        Credential::Header(name) => (name.as_str(), credential.to_owned()),
        Credential::Cookie(name) => ("cookie", format!("{name}={credential}")),
        Credential::Subprotocol(start) => ("sec-websocket-protocol", format!("{start}{credential}")),
        Credential::Query(name) => {
            request.url.query_pairs_mut().append_pair(name, credential);
            return;
        }
    };
    request.headers.retain(|(name, _)| name != header.0 || name == "cookie");
    request.headers.push((header.0.to_owned(), header.1));
}

impl Caller {
    fn claims(&self) -> Map<String, Json> {
        [("sub".to_owned(), json!(self.subject))].into_iter().chain(self.claims.clone()).collect()
    }
}

impl Simulator<'_> {
    /// `snapshot` is the one that the Gateway was compiled from.
    pub fn explain_as(
        &mut self,
        snapshot: &Snapshot,
        caller: &Caller,
        request: &SimulatedRequest,
    ) -> Result<Explanation> {
        let (config, keys) = (self.config(), keys_of(snapshot, &caller.subject));
        let mut anonymous = self.explain(request)?;
        let rules = anonymous.path.map(|path| self.authentication_rules(path)).unwrap_or_default();
        if rules.iter().all(|rule| !rule.method.verifies_a_credential()) {
            anonymous
                .add_note("nothing here asks who is calling, so the subject makes no difference".to_owned());
            return Ok(anonymous);
        }

        let base = |note: String| Attempt {
            config: config.clone(),
            request: request.clone(),
            session: None,
            answer: None,
            note,
        };
        let of_keys =
            rules.iter().flat_map(|rule| keys.iter().filter_map(|key| with_key(&base, &config, rule, key)));
        let mut first = None;
        for attempt in of_keys {
            let explanation = self.attempt(attempt)?;
            if explanation.subject.as_ref() == Some(&caller.subject) {
                return Ok(explanation);
            }
            first = first.or(Some(explanation));
        }
        // A key of that name has expired, or has another subject by its policy.
        if let Some(explanation) = first.filter(|_| keys.iter().any(|key| key.name == caller.subject)) {
            return Ok(explanation);
        }
        for rule in &rules {
            if let Some(attempt) = with_claims(&base, rule, caller, self.host.now_ms)? {
                return self.attempt(attempt);
            }
        }
        match rules.iter().find(|rule| matches!(rule.method, Method::ApiKey(_))) {
            Some(_) if keys.is_empty() => bail!(
                "no API key has the subject `{}`; it may have been revoked, and `postern keys list` shows the others",
                caller.subject
            ),
            Some(rule) => {
                let mut attempt = base(format!("this route accepts none of the keys of {}", caller.subject));
                put(&mut attempt.request, &rule.credential, STAND_IN);
                self.attempt(attempt)
            }
            None => bail!(
                "this route takes a client's certificate or a webhook's signature, which cannot be assumed; give the request that"
            ),
        }
    }

    fn attempt(&mut self, attempt: Attempt) -> Result<Explanation> {
        self.start_over(attempt.config, attempt.answer)?;
        self.session = attempt.session;
        let mut explanation = self.explain(&attempt.request)?;
        explanation.add_note(attempt.note);
        Ok(explanation)
    }
}

impl Explanation {
    pub fn add_time_note(&mut self, time: jiff::Timestamp) {
        self.add_note(format!("it is {time}, with the policies and the keys as they are now"));
    }

    /// It comes before the engine's own steps.
    fn add_note(&mut self, text: String) {
        self.steps.insert(0, Step { stage: "assume", text, dry_run: false });
    }
}

fn with_key(
    base: &dyn Fn(String) -> Attempt,
    config: &Config,
    rule: &Authentication,
    key: &HeldKey<'_>,
) -> Option<Attempt> {
    let Method::ApiKey(set) = rule.method else { return None };
    let digest = api_key_digest(&config.salt, &key.sha256);
    let row = config.api_keys[set as usize].digests.iter().position(|known| *known == digest)?;
    let mut attempt = base(format!("the request has the key {} of {}", key.name, key.source));
    attempt.config.api_keys[set as usize].digests[row] =
        api_key_digest(&config.salt, &Sha256::digest(STAND_IN).into());
    put(&mut attempt.request, &rule.credential, STAND_IN);
    Some(attempt)
}

fn with_claims(
    base: &dyn Fn(String) -> Attempt,
    rule: &Authentication,
    caller: &Caller,
    now_ms: u64,
) -> Result<Option<Attempt>> {
    let (mut claims, subject) = (caller.claims(), &caller.subject);
    let mut attempt =
        base(format!("\"{}\" accepts the caller, whose only claims are {}", rule.name, json!(claims)));
    match &rule.method {
        Method::Jwt { keys, issuer, audiences, .. } => {
            claims.entry("iss").or_insert(json!(issuer));
            claims.entry("aud").or_insert(json!(audiences.first()));
            claims.retain(|_, value| !value.is_null());
            let signer = Signer::new()?;
            attempt.config.signing_keys[*keys as usize] =
                SigningKeySet { keys: vec![signer.public_key(STAND_IN)?], ..SigningKeySet::default() };
            put(&mut attempt.request, &rule.credential, &signer.sign(STAND_IN, claims, now_ms));
        }
        Method::Oidc(_) => attempt.session = Some(claims.into()),
        Method::Basic(check) => {
            attempt.note = format!("{subject} is a user, and has given the right password");
            attempt.answer = Some((check.id.clone(), json!({"username": subject})));
            put(&mut attempt.request, &rule.credential, &STANDARD.encode(format!("{subject}:{STAND_IN}")));
        }
        Method::Outside(check) => {
            claims.entry("user").or_insert(json!({"username": subject}));
            attempt.answer = Some((check.id.clone(), claims.into()));
            put(&mut attempt.request, &rule.credential, STAND_IN);
        }
        Method::Anonymous | Method::Plain(_) | Method::ApiKey(_) | Method::X509 { .. } | Method::Hmac(_) => {
            return Ok(None);
        }
    }
    Ok(Some(attempt))
}
