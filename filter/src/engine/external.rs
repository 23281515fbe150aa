//! Checks that the hub makes with another service, and this worker's memory of the answers.

use std::cell::RefCell;
use std::rc::Rc;

use postern_shared::config::{Config, Credential, ExternalCheck};
use postern_shared::expr::{Expression, ParseError, Value};
use postern_shared::hub::{CREDENTIAL_ARGUMENT, CheckReply, TRACE_ARGUMENT, TRACE_HEADERS};
use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::context::EvalContext;
use super::parser::Parser;
use super::wait::{Answer, Awaited, CheckKey, PendingCheck};

/// Any answer, a failure too, lasts long enough for the requests that wait for it to take it.
const SHORTEST_LIFE_MS: u64 = 100;
/// W3C asks that this much of `tracestate` be passed on.
const MAX_TRACE_HEADER_BYTES: usize = 512;
const ENTRY_BYTES: usize = 200;
/// About how many times its text a parsed value takes.
const PARSED_FACTOR: usize = 4;

pub(super) struct Check {
    stated: Rc<ExternalCheck>,
    arguments: Vec<(String, Expression)>,
    /// It comes with its own text, since rules with different keys may have the same check.
    cache_key: Option<(Expression, String)>,
}

/// Why a check neither passed nor was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NoAnswer {
    /// The request lacks something that the check needs.
    MissingInput,
    Failed(&'static str),
}

impl NoAnswer {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::MissingInput => "the request lacks something that a check needs",
            Self::Failed(reason) => reason,
        }
    }
}

pub(super) enum CheckResult {
    Passed(Value),
    Refused,
    NoAnswer(NoAnswer),
    /// The hub must make the call first.
    Pending(Awaited),
}

/// How this config's proxies reach the hub, which decides what may be sent to it.
#[derive(Clone, Copy)]
pub(super) enum HubConnection {
    Absent,
    Plain,
    Confidential,
}

/// This worker's cache of answers. A check's id covers all that decides its answer, so they hold under any config.
#[derive(Clone, Default)]
pub(super) struct Answers(Rc<RefCell<Cache<CheckKey, Kept>>>);

struct Kept {
    answer: Answer,
    bytes: usize,
    since_ms: u64,
    life_ms: u64,
}

impl Check {
    pub(super) fn load(stated: &ExternalCheck, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            arguments: parser.named(&stated.arguments)?,
            cache_key: parser
                .optional(stated.cache_key.as_ref())?
                .zip(serde_json::to_string(stated.cache_key.as_slice()).ok()),
            stated: Rc::new(stated.clone()),
        })
    }

    pub(super) fn id(&self) -> &str {
        &self.stated.id
    }

    pub(super) fn credential(&self) -> Option<&Credential> {
        self.stated.credential.as_ref()
    }

    fn pending_check(
        &self,
        eval: &EvalContext<'_>,
        given: &[(&str, &str)],
    ) -> Result<PendingCheck, NoAnswer> {
        let mut arguments: Vec<_> = given.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        for (name, expression) in &self.arguments {
            let value = expression.evaluate(eval).map_err(|_| NoAnswer::MissingInput)?;
            if !value.is_null() {
                arguments.push((name.as_str().into(), value));
            }
        }
        let arguments = Value::map(arguments);
        let text = arguments.text();
        // With the tenant, because each keeps its own answers.
        let owner = eval.context.owner();
        let digest = Sha256::new().chain_update(owner.to_le_bytes()).chain_update(&self.stated.id);
        let digest = match self
            .cache_key
            .as_ref()
            .and_then(|(key, source)| Some((key.evaluate(eval).ok()?, source)))
        {
            // One client's credential never gets the answer about another's, whatever the policy's key is.
            Some((key, source)) if !key.is_null() && key.as_str() != Some("") => {
                let parts = given.iter().map(|(_, text)| Value::from(*text)).chain([key]);
                digest.chain_update(source).chain_update(&*Value::List(parts.collect()).text())
            }
            _ => digest.chain_update(&*text),
        };
        let (key, bytes) = (digest.finalize().into(), text.len());
        Ok(PendingCheck { key, check: self.stated.clone(), arguments, bytes, owner })
    }

    fn may_be_sent(&self, hub: HubConnection) -> Result<(), NoAnswer> {
        match hub {
            HubConnection::Absent => Err(NoAnswer::Failed("a check needs the hub, and there is none")),
            HubConnection::Plain if self.stated.confidential => {
                Err(NoAnswer::Failed("a check needs an encrypted connection to the hub"))
            }
            HubConnection::Plain | HubConnection::Confidential => Ok(()),
        }
    }

    /// Looks for the answer in the request's own state, then in the worker's cache, and then asks the host.
    pub(super) fn evaluate(
        &self,
        eval: &EvalContext<'_>,
        credential: Option<&str>,
        answers: &Answers,
        hub: HubConnection,
    ) -> CheckResult {
        self.evaluate_with(eval, credential.map(|text| (CREDENTIAL_ARGUMENT, text)).as_slice(), answers, hub)
    }

    /// As [`Self::evaluate`], with arguments that no expression gives.
    pub(super) fn evaluate_with(
        &self,
        eval: &EvalContext<'_>,
        given: &[(&str, &str)],
        answers: &Answers,
        hub: HubConnection,
    ) -> CheckResult {
        let context = eval.context;
        let pending_check = match self.pending_check(eval, given) {
            Ok(pending_check) => pending_check,
            Err(cause) => return CheckResult::NoAnswer(cause),
        };
        let known = context.recall(&pending_check.key).map(|answer| (answer, 0));
        let by_host = || Some((context.host.ask(&self.stated.id, &pending_check.arguments)?, 0));
        let Some((answer, bytes)) =
            known.or_else(|| answers.get(&pending_check, context.now_ms())).or_else(by_host)
        else {
            return match self.may_be_sent(hub) {
                Ok(()) => CheckResult::Pending(Awaited::Answer(traced(pending_check, eval))),
                Err(cause) => CheckResult::NoAnswer(cause),
            };
        };
        context.remember(pending_check.key, &answer, ENTRY_BYTES + PARSED_FACTOR * bytes);
        match answer {
            Answer::Passed(value) => CheckResult::Passed(value),
            Answer::Refused => CheckResult::Refused,
            Answer::Failed(reason) => {
                context.note("ask", || reason);
                CheckResult::NoAnswer(NoAnswer::Failed("a check with another service has failed"))
            }
        }
    }

    /// Has the call made once the request is decided, and takes no answer.
    pub(super) fn notify(&self, eval: &EvalContext<'_>, hub: HubConnection) -> Result<(), NoAnswer> {
        let pending_check = self.pending_check(eval, &[])?;
        self.may_be_sent(hub)?;
        eval.context.send_later(traced(pending_check, eval), false);
        Ok(())
    }
}

/// Adds the request's trace context to a question that is about to be sent.
fn traced(mut pending_check: PendingCheck, eval: &EvalContext<'_>) -> PendingCheck {
    let mut headers = Vec::new();
    for name in TRACE_HEADERS {
        let value = eval.context.request.pseudo(name).unwrap_or_default();
        if (1..=MAX_TRACE_HEADER_BYTES).contains(&value.len()) {
            pending_check.bytes += name.len() + value.len();
            headers.push((name.into(), value.into()));
        }
    }
    if let (Value::Map(arguments), false) = (&mut pending_check.arguments, headers.is_empty()) {
        Rc::make_mut(arguments).insert(TRACE_ARGUMENT.into(), Value::map(headers));
    }
    pending_check
}

impl HubConnection {
    pub(super) fn of(config: &Config) -> Self {
        match &config.hub {
            None => Self::Absent,
            Some(hub) if hub.confidential => Self::Confidential,
            Some(_) => Self::Plain,
        }
    }
}

impl Answers {
    /// Returns a cached answer, and its size as text.
    pub(super) fn get(&self, pending_check: &PendingCheck, now_ms: u64) -> Option<(Answer, usize)> {
        self.0.borrow_mut().find(pending_check.owner, pending_check.key, |kept| {
            // The policy may have been edited to keep answers for less time.
            let life_ms = kept.life_ms.min(pending_check.check.cache_ms).max(SHORTEST_LIFE_MS);
            (now_ms.abs_diff(kept.since_ms) < life_ms).then(|| (kept.answer.clone(), kept.bytes))
        })
    }

    /// `reply` is absent if the call failed, and `bytes` is its size.
    pub(super) fn insert(
        &self,
        pending_check: &PendingCheck,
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
            _ => pending_check.check.cache_ms.min(reply.max_age_ms.unwrap_or(u64::MAX)),
        };
        let kept = Kept { answer: reply.answer, bytes, since_ms: now_ms, life_ms };
        self.0.borrow_mut().insert(pending_check.owner, pending_check.key, kept, ENTRY_BYTES + bytes);
    }
}
