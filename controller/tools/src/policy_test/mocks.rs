//! What takes the place of issuers and other services, which a user's CI cannot reach.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use postern_compiler::key_requests;
use postern_compiler::model::external::Service;
use postern_compiler::model::jwks::{KeyOrigin, KeySet, KeyState};
use postern_compiler::model::policy::AuthMethod;
use postern_compiler::snapshot::Snapshot;
use postern_filter::engine::CheckStub;
use postern_outbound::external::ExternalClient;
use postern_shared::config::{Config, LoginStep};
use postern_shared::expr::Value;
use postern_shared::hub::Answer;

use serde::Deserialize as _;
use serde_json::{Value as Json, json};

use super::Stage;
use crate::explain::answer_now;
use crate::explain::token::Signer;

/// A key that lasts one run, under a different id for each URL that keys would be fetched from.
pub struct Issuers {
    signer: Signer,
    urls: BTreeSet<String>,
    /// Some policy is invalid, so its issuers are not known. Its routes refuse whatever token a case has.
    is_incomplete: bool,
    has_logins: bool,
}

impl Issuers {
    pub fn stand_in(snapshot: &mut Snapshot) -> Result<Self> {
        let signer = Signer::new()?;
        let mut urls = BTreeSet::new();
        for request in key_requests(snapshot).into_keys() {
            let url = request.origin.url().as_str().trim_end_matches('/').to_owned();

            let issuer = matches!(request.origin, KeyOrigin::Discovery(_)).then(|| url.clone());
            let set = KeySet { issuer, keys: vec![signer.public_key(&url)?], skipped: Vec::new() };
            snapshot.signing_keys.insert(request, KeyState { set, ..KeyState::default() });
            urls.insert(url);
        }
        let is_incomplete =
            snapshot.policies().any(|(object, _)| object.has_errors() && !object.key.kind.is_limit());
        let has_logins = snapshot
            .policies()
            .flat_map(|(_, policy)| &policy.rules)
            .any(|rule| matches!(rule.auth_method(), Some(AuthMethod::Oidc(_))));
        Ok(Self { signer, urls, is_incomplete, has_logins })
    }

    /// `iss` chooses among several issuers: it is the start of the URL. `None` if the claims can be only a session's.
    pub(super) fn sign(&self, claims: &Json, now_ms: u64) -> Result<Option<String>> {
        let mut claims = claims.as_object().context("`claims` must be a mapping")?.clone();
        let stated =
            claims.get("iss").and_then(Json::as_str).unwrap_or_default().trim_end_matches('/').to_owned();
        let stated = stated.as_str();
        let fitting: Vec<_> =
            self.urls.iter().filter(|url| self.urls.len() == 1 || url.starts_with(stated)).collect();
        let url = match fitting.as_slice() {
            [only] => only.as_str(),
            _ if self.is_incomplete && !self.urls.contains(stated) => stated,
            _ if self.has_logins && !self.urls.contains(stated) => return Ok(None),
            _ if self.urls.is_empty() => {
                bail!("`claims` needs a policy that has an `issuerUrl` or a `jwksUrl`")
            }
            _ => self
                .urls
                .get(stated)
                .with_context(|| format!("set `iss` to the start of one of {:?}", self.urls))?,
        };
        claims.entry("iss").or_insert(json!(url));
        Ok(Some(self.signer.sign(url, claims, now_ms)))
    }
}

/// The answers of one case. What needs no other service is done for real, unless the case answers for it.
pub(super) struct Services {
    /// Each check's id, its rule's name, and its answer.
    checks: Vec<(String, String, Option<Answer<Value>>)>,
    programs: HashSet<String>,
    gateway: String,
    external_client: Rc<ExternalClient>,
    unanswered: RefCell<Option<String>>,
}

impl Services {
    pub(super) fn new(stage: &Stage<'_>, answers: &BTreeMap<String, Json>) -> Result<Rc<Self>> {
        let answer = |json: &Json| match json {
            Json::Bool(false) => Answer::Refused,
            Json::Null => Answer::Failed("the case says so".to_owned()),
            value => Value::deserialize(value)
                .map_or_else(|error| Answer::Failed(error.to_string()), Answer::Passed),
        };
        let checks = named_checks(&stage.gateway.config)
            .map(|(id, name)| (id.clone(), name.clone(), answers.get(name).map(answer)));
        let checks: Vec<_> = checks.collect();
        for name in answers.keys() {
            ensure!(
                checks.iter().any(|(_, rule, _)| rule == name),
                "no rule called {name} asks another service"
            );
        }
        let programs = stage.gateway.services.iter().filter(|(_, entry)| {
            matches!(
                entry.definition.service,
                Service::Rego(_)
                    | Service::Htpasswd(_)
                    | Service::Wristband(_)
                    | Service::Login(_, LoginStep::Start | LoginStep::Logout)
            )
        });
        Ok(Rc::new(Self {
            checks,
            programs: programs.map(|(id, _)| id.clone()).collect(),
            gateway: stage.gateway.config.gateway.clone(),
            external_client: stage.external_client.clone(),
            unanswered: RefCell::default(),
        }))
    }

    pub(super) fn check_stub(self: &Rc<Self>) -> CheckStub {
        let services = self.clone();
        CheckStub(Box::new(move |id, arguments| services.answer(id, arguments)))
    }

    fn answer(&self, id: &str, arguments: &Value) -> Answer<Value> {
        let rules = || self.checks.iter().filter(|(known, ..)| known == id);
        rules().find_map(|(.., answer)| answer.clone()).unwrap_or_else(|| {
            if self.programs.contains(id) {
                return answer_now(&self.external_client, &self.gateway, id, arguments);
            }
            self.unanswered.replace(rules().next().map(|(_, name, _)| name.clone()));
            Answer::Failed("the case has no answer".to_owned())
        })
    }

    /// A case must not pass by a refusal that only a missing answer caused.
    pub(super) fn check_all_answered(&self) -> Result<()> {
        let missing =
            |name| Err(anyhow!("the rule {name} asks another service; say in `answers` what that replies"));
        self.unanswered.take().map_or(Ok(()), missing)
    }
}

/// The id of each check that is waited for, and its rule's name.
fn named_checks(config: &Config) -> impl Iterator<Item = (&String, &String)> {
    config.auth.iter().flat_map(|layer| {
        let auth_rules = layer
            .authentication
            .iter()
            .filter_map(|rule| Some((&rule.method.external_check()?.id, &rule.name)));
        let metadata = layer.metadata.iter().map(|callout| (&callout.check.id, &callout.name));
        auth_rules.chain(metadata).chain(
            layer.authorization.iter().filter_map(|rule| Some((&rule.outside.as_ref()?.id, &rule.name))),
        )
    })
}
