//! Runs a file of requests and expected verdicts against manifests. It calls no other service.

mod callbacks;
mod expectation;
pub(crate) mod junit;
mod stand_ins;

pub(crate) use stand_ins::Issuers;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::compile::CompiledGateway;
use crate::explain::{Question, Simulator, request_url};
use crate::outside::Checker;
use expectation::Expectation;
use stand_ins::Services;

/// Its cases run in order, on one set of counters. This is a public format.
#[derive(Deserialize)]
pub(crate) struct Suite {
    /// What the clock starts at; by default, now.
    start: Option<Timestamp>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: Option<String>,
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    from: Option<IpAddr>,
    peer: Option<String>,
    /// A file in PEM, relative to the suite's.
    certificate: Option<String>,
    /// For a bearer token that a stand-in for the issuer signs.
    claims: Option<Json>,
    /// What other services say, by the name of the rule that asks.
    #[serde(default)]
    answers: BTreeMap<String, Json>,
    /// The clock is advanced by this first.
    after: Option<String>,
    repeat: Option<std::num::NonZeroU32>,
    #[serde(default)]
    reply: Reply,
    expect: Expectation,
}

/// The backend's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    /// A string is sent as it is, and anything else as JSON.
    body: Json,
}

pub(crate) struct CaseResult {
    pub(crate) name: String,
    pub(crate) failure: Option<String>,
}

/// What all suites share.
pub(crate) struct Stage<'a> {
    pub(crate) gateway: &'a CompiledGateway<'a>,
    pub(crate) issuers: &'a Issuers,
    pub(crate) checker: Rc<Checker>,
}

impl Suite {
    /// `folder` is the one that the suite's file is in.
    pub(crate) fn run(&self, stage: &Stage<'_>, folder: &Path) -> Result<Vec<CaseResult>> {
        let mut simulator = Simulator::new(stage.gateway)?;
        self.start.inspect(|start| simulator.host.now_ms = start.as_millisecond().unsigned_abs());
        let run = |case: &Case| CaseResult {
            name: case.name.clone().unwrap_or_else(|| format!("{} {}", case.method(), case.url)),
            failure: case.run(&mut simulator, stage, folder).err().map(|error| format!("{error:#}")),
        };
        Ok(self.cases.iter().map(run).collect())
    }
}

impl Case {
    fn method(&self) -> String {
        self.method.as_deref().unwrap_or("GET").to_uppercase()
    }

    fn run(&self, simulator: &mut Simulator<'_>, stage: &Stage<'_>, folder: &Path) -> Result<()> {
        if let Some(text) = &self.after {
            let pause =
                text.parse::<SignedDuration>().ok().and_then(|pause| u64::try_from(pause.as_millis()).ok());
            let pause = pause.context("write `after` as in 500ms, 10s, 5m or 24h")?;
            simulator.host.now_ms = simulator.host.now_ms.saturating_add(pause);
        }
        let services = Services::new(stage, &self.answers)?;
        simulator.host.oracle = Some(services.oracle());
        let question = self.question(stage.issuers, folder, simulator.host.now_ms)?;
        let body = match &self.reply.body {
            Json::Null => String::new(),
            Json::String(text) => text.clone(),
            json => json.to_string(),
        };
        let count = self.repeat.map_or(1, u32::from);
        for number in 1..=count {
            let explanation = simulator.ask(&question)?;
            simulator.reply(|name| self.reply.header(name).into_bytes(), body.as_bytes());
            services.check_all_answered()?;
            let which = if count > 1 { format!("request {number} of {count}: ") } else { String::new() };
            self.expect
                .check(&explanation, stage.gateway)
                .map_err(|difference| anyhow!("{which}{difference}\n\n{explanation}"))?;
        }
        Ok(())
    }

    fn question(&self, issuers: &Issuers, folder: &Path, now_ms: u64) -> Result<Question> {
        let plain = Question::get(request_url(&self.url).map_err(anyhow::Error::msg)?);
        let token = self.claims.as_ref().map(|claims| issuers.sign(claims, now_ms)).transpose()?;
        let stated = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone()));
        let read = |name: &String| {
            std::fs::read_to_string(folder.join(name)).with_context(|| format!("cannot read {name}"))
        };
        Ok(Question {
            method: self.method(),
            headers: stated
                .chain(token.map(|token| ("authorization".to_owned(), format!("Bearer {token}"))))
                .collect(),
            from: self.from.unwrap_or(plain.from),
            peer: self.peer.clone(),
            certificate: self.certificate.as_ref().map(read).transpose()?,
            ..plain
        })
    }
}

impl Reply {
    fn header(&self, wanted: &str) -> String {
        if wanted == ":status" {
            return self.status.unwrap_or(200).to_string();
        }
        let found = self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.clone()).unwrap_or_default()
    }
}
