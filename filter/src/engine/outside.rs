//! Checks that the hub makes with another service, and this worker's memory of the answers.

use std::cell::RefCell;
use std::rc::Rc;

use postern_shared::config::{Config, Credential, OutsideCheck};
use postern_shared::expr::{Expression, ParseError, Value};
use postern_shared::hub::{self, CREDENTIAL_ARGUMENT, CheckReply};
use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::exchange::View;
use super::load::Parser;

/// Any answer, a failure too, lasts long enough for the requests that wait for it to take it.
const SHORTEST_LIFE_MS: u64 = 100;
const ENTRY_BYTES: usize = 200;
/// About how many times its text a parsed value takes.
const PARSED_FACTOR: usize = 4;

pub(super) type Answer = hub::Answer<Value>;
pub(super) type Key = [u8; 32];

pub(super) struct Check {
    stated: Rc<OutsideCheck>,
    arguments: Vec<(String, Expression)>,
}

/// A check, for one request. Requests with the same arguments share an answer.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) key: Key,
    pub(super) check: Rc<OutsideCheck>,
    pub(super) arguments: Value,
    /// The size of the arguments as text.
    pub(super) bytes: usize,
    /// The tag of the route's tenant.
    pub(super) owner: u64,
}

/// The arguments may hold a credential.
impl std::fmt::Debug for Question {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.check.id)
    }
}

/// Why a check neither passed nor was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NoAnswer {
    /// The request lacks something that the question needs.
    Unaskable,
    Failed(&'static str),
    /// The request must wait, and be decided again.
    Pending,
    /// The same, until its tenant has a turn at verifying signatures.
    Busy,
}

impl NoAnswer {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Unaskable => "the request lacks something that a check needs",
            Self::Failed(reason) => reason,
            Self::Pending => "a check with another service was not answered in time",
            Self::Busy => "the gateway is too busy with this tenant's requests",
        }
    }

    pub(super) fn is_worth_waiting_out(self) -> bool {
        matches!(self, Self::Pending | Self::Busy)
    }
}

pub(super) struct Outside {
    /// Whether the way to the hub is confidential; absent if there is no hub.
    hub: Option<bool>,
    answers: Rc<RefCell<Cache<Key, Kept>>>,
}

struct Kept {
    answer: Answer,
    bytes: usize,
    since_ms: u64,
    life_ms: u64,
}

impl Check {
    pub(super) fn load(stated: &OutsideCheck, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self { arguments: parser.named(&stated.arguments)?, stated: Rc::new(stated.clone()) })
    }

    pub(super) fn credential(&self) -> Option<&Credential> {
        self.stated.credential.as_ref()
    }

    fn question(&self, view: &View<'_>, credential: Option<&str>) -> Result<Question, NoAnswer> {
        let mut arguments = Vec::from_iter(credential.map(|text| (CREDENTIAL_ARGUMENT.into(), text.into())));
        for (name, expression) in &self.arguments {
            let value = expression.evaluate(view).map_err(|_| NoAnswer::Unaskable)?;
            arguments.extend((!value.is_null()).then(|| (name.as_str().into(), value)));
        }
        let arguments = Value::map(arguments);
        let text = arguments.text();
        // With the tenant, because each keeps its own answers.
        let owner = view.exchange.owner();
        let digest = Sha256::new().chain_update(owner.to_le_bytes()).chain_update(&self.stated.id);
        let (key, bytes) = (digest.chain_update(&*text).finalize().into(), text.len());
        Ok(Question { key, check: self.stated.clone(), arguments, bytes, owner })
    }
}

impl Outside {
    pub(super) fn load(config: &Config) -> Self {
        Self { hub: config.hub.as_ref().map(|hub| hub.confidential), answers: Rc::default() }
    }

    /// A check's id covers all that decides its answer, so the answers hold under any config.
    pub(super) fn succeed(&mut self, previous: &Self) {
        self.answers = previous.answers.clone();
    }

    fn check_way(&self, check: &Check) -> Result<(), NoAnswer> {
        match self.hub {
            None => Err(NoAnswer::Failed("a check needs the hub, and there is none")),
            Some(false) if check.stated.confidential => {
                Err(NoAnswer::Failed("a check needs an encrypted connection to the hub"))
            }
            Some(_) => Ok(()),
        }
    }

    /// The value that the check passed with; `None` if it was refused.
    pub(super) fn ask(
        &self,
        check: &Check,
        view: &View<'_>,
        credential: Option<&str>,
    ) -> Result<Option<Value>, NoAnswer> {
        let (question, exchange) = (check.question(view, credential)?, view.exchange);
        let known = exchange.recall(&question.key).map(|answer| (answer, 0));
        let by_host = || Some((exchange.host.ask(&check.stated.id, &question.arguments)?, 0));
        let Some((answer, bytes)) =
            known.or_else(|| self.answer(&question, exchange.now_ms())).or_else(by_host)
        else {
            self.check_way(check)?;
            exchange.await_answer(question);
            return Err(NoAnswer::Pending);
        };
        exchange.remember(question.key, &answer, ENTRY_BYTES + PARSED_FACTOR * bytes);
        match answer {
            Answer::Passed(value) => Ok(Some(value)),
            Answer::Refused => Ok(None),
            Answer::Failed(reason) => {
                exchange.note("ask", || reason);
                Err(NoAnswer::Failed("a check with another service has failed"))
            }
        }
    }

    /// Has the call made once the request is decided, and takes no answer.
    pub(super) fn tell(&self, check: &Check, view: &View<'_>) -> Result<(), NoAnswer> {
        let question = check.question(view, None)?;
        self.check_way(check).map(|()| view.exchange.send_later(question, false))
    }

    /// A kept answer, and its size as text.
    pub(super) fn answer(&self, question: &Question, now_ms: u64) -> Option<(Answer, usize)> {
        self.answers.borrow_mut().find(question.owner, question.key, |kept| {
            // The policy may have been edited to keep answers for less time.
            let life_ms = kept.life_ms.min(question.check.cache_ms).max(SHORTEST_LIFE_MS);
            (now_ms.abs_diff(kept.since_ms) < life_ms).then(|| (kept.answer.clone(), kept.bytes))
        })
    }

    /// `reply` is absent if the call failed, and `bytes` is its size.
    pub(super) fn learn(
        &self,
        question: &Question,
        reply: Option<CheckReply<Value>>,
        bytes: usize,
        now_ms: u64,
    ) {
        let reply = reply.unwrap_or_else(|| CheckReply {
            answer: Answer::Failed("the hub did not answer".to_owned()),
            max_age_ms: None,
        });
        let life_ms = match reply.answer {
            Answer::Failed(_) => 0,
            _ => question.check.cache_ms.min(reply.max_age_ms.unwrap_or(u64::MAX)),
        };
        let kept = Kept { answer: reply.answer, bytes, since_ms: now_ms, life_ms };
        self.answers.borrow_mut().insert(question.owner, question.key, kept, ENTRY_BYTES + bytes);
    }
}
