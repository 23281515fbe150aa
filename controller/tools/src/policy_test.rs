//! Runs a file of requests and expected verdicts against manifests. It calls no other service.

mod callbacks;
mod expectation;
pub mod junit;
mod mocks;
mod schema;

pub use mocks::Issuers;
pub use schema::schema;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use mocks::Services;
use postern_compiler::CompiledGateway;
use postern_outbound::external::ExternalClient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::explain::{SimulatedRequest, Simulator, request_url};
use expectation::Expectation;

/// Requests, and the verdicts that they should get.
#[derive(Deserialize, JsonSchema)]
pub struct Suite {
    /// The time at which the clock starts, in RFC 3339. By default it is now.
    #[schemars(with = "Option<String>")]
    start: Option<Timestamp>,
    /// The cases run in order, on one set of counters.
    cases: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
struct Case {
    /// The name in the report. By default it is the method and the URL.
    name: Option<String>,
    /// The request's URL. Its port picks the listener.
    url: String,
    /// The request's method. By default it is GET, or POST with a body.
    method: Option<String>,
    /// The request's headers.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The request's body. A string is sent as it is, and anything else as JSON.
    #[serde(default)]
    body: Json,
    /// The client's address.
    #[schemars(with = "Option<String>")]
    from: Option<IpAddr>,
    /// The SPIFFE ID in the client's certificate.
    peer: Option<String>,
    /// The client's certificate: a file in PEM, relative to the suite's file.
    certificate: Option<String>,
    /// The claims of a bearer token, which a mock of the issuer signs, and of a browser's session.
    claims: Option<Json>,
    /// What other services reply, by the name of the rule that calls them.
    #[serde(default)]
    answers: BTreeMap<String, Json>,
    /// How far to advance the clock before the request, such as `1m`.
    after: Option<String>,
    /// How many times to send the request. Each must get the expected verdict.
    repeat: Option<std::num::NonZeroU32>,
    /// What the backend replies, for limits that count tokens and for lists of tools.
    #[serde(default)]
    reply: Reply,
    /// The verdict. What is left out is not checked.
    expect: Expectation,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Reply {
    /// The backend's status.
    status: Option<u16>,
    /// The backend's headers.
    headers: BTreeMap<String, String>,
    /// A string is sent as it is, and anything else as JSON.
    body: Json,
}

pub struct SuiteResult {
    pub file: String,
    pub cases: Vec<CaseResult>,
}

pub struct CaseResult {
    pub name: String,
    pub failure: Option<String>,
}

/// What all suites share.
pub struct Stage<'a> {
    pub gateway: &'a CompiledGateway<'a>,
    pub issuers: &'a Issuers,
    pub external_client: Rc<ExternalClient>,
}

impl Suite {
    /// `folder` is the one that the suite's file is in.
    pub fn run(&self, stage: &Stage<'_>, folder: &Path) -> Result<Vec<CaseResult>> {
        let mut simulator = Simulator::new(stage.gateway)?;
        if let Some(start) = self.start {
            simulator.host.now_ms = start.as_millisecond().unsigned_abs();
        }
        let run = |case: &Case| CaseResult {
            name: case.name.clone().unwrap_or_else(|| format!("{} {}", case.method(), case.url)),
            failure: case.run(&mut simulator, stage, folder).err().map(|error| format!("{error:#}")),
        };
        Ok(self.cases.iter().map(run).collect())
    }
}

impl Case {
    fn method(&self) -> String {
        self.method.as_deref().unwrap_or(if self.body.is_null() { "GET" } else { "POST" }).to_uppercase()
    }

    fn run(&self, simulator: &mut Simulator<'_>, stage: &Stage<'_>, folder: &Path) -> Result<()> {
        if let Some(text) = &self.after {
            let pause =
                text.parse::<SignedDuration>().ok().and_then(|pause| u64::try_from(pause.as_millis()).ok());
            let pause = pause.context("write `after` as in 500ms, 10s, 5m or 24h")?;
            simulator.host.now_ms = simulator.host.now_ms.saturating_add(pause);
        }
        let services = Services::new(stage, &self.answers)?;
        simulator.host.oracle = Some(services.check_stub());
        (simulator.session, simulator.backend_status) =
            (self.claims.clone(), self.reply.status.unwrap_or(200));
        let simulated = self.simulated(stage.issuers, folder, simulator.host.now_ms)?;
        let body = bytes(&self.reply.body);
        let count = self.repeat.map_or(1, u32::from);
        for number in 1..=count {
            let mut explanation = simulator.explain(&simulated)?;
            let received = simulator.reply(|name| self.reply.header(name).into_bytes(), &body);
            if explanation.reason.is_none() {
                explanation.body = Some(String::from_utf8_lossy(&received).into_owned());
            }
            services.check_all_answered()?;
            let which = if count > 1 { format!("request {number} of {count}: ") } else { String::new() };
            self.expect
                .check(&simulated.headers, &explanation, stage.gateway)
                .map_err(|difference| anyhow!("{which}{difference}\n\n{explanation}"))?;
        }
        Ok(())
    }

    fn simulated(&self, issuers: &Issuers, folder: &Path, now_ms: u64) -> Result<SimulatedRequest> {
        let plain = SimulatedRequest::get(request_url(&self.url).map_err(anyhow::Error::msg)?);
        let token = self.claims.as_ref().map(|claims| issuers.sign(claims, now_ms)).transpose()?.flatten();
        let stated = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone()));
        let read = |name: &String| {
            std::fs::read_to_string(folder.join(name)).with_context(|| format!("cannot read {name}"))
        };
        Ok(SimulatedRequest {
            method: self.method(),
            headers: stated
                .chain(token.map(|token| ("authorization".to_owned(), format!("Bearer {token}"))))
                .collect(),
            from: self.from.unwrap_or(plain.from),
            peer: self.peer.clone(),
            certificate: self.certificate.as_ref().map(read).transpose()?,
            body: bytes(&self.body),
            ..plain
        })
    }
}

fn bytes(body: &Json) -> Vec<u8> {
    match body {
        Json::Null => Vec::new(),
        Json::String(text) => text.clone().into_bytes(),
        json => json.to_string().into_bytes(),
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
