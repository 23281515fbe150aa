//! Makes the checks that need another service. The addresses and the credentials stay here.
//!
//! ```text
//! filter ─► hub ─► Checker ─► kubernetes (reviews), web (HTTP, OAuth 2.0), rego
//! ```

mod definition;
mod kubernetes;
mod web;

pub(crate) use definition::{Definition, HEADER_PREFIX, Http, PARAMETER_PREFIX, Proof, Service};

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use postern_shared::hub::{Answer, CheckReply, MAX_ANSWER_BYTES};
use serde_json::{Map, Value as Json};
use tokio::sync::{OnceCell, Semaphore};

use crate::cluster::Cluster;
use crate::compile::Compilation;
use crate::jwks::Fetcher;
use crate::rego::{Fault, Program, Sandbox};

/// A proxy may serve an older config for this long.
const RETIRED_LASTS: Duration = Duration::from_secs(120);
/// For each namespace, so that one's slow service or program holds up no other's.
const MAX_CALLS: usize = 128;
const MAX_PROGRAMS: usize = 1;

/// One check, as one Gateway may make it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) definition: Arc<Definition>,
    /// Internal addresses that it may reach: those of its tenant's own Services.
    pub(crate) own_addresses: Vec<IpAddr>,
    /// By name and key, if they are from files. Otherwise the API server is asked.
    pub(crate) secrets: Option<HashMap<(String, String), String>>,
}

type Arguments = Map<String, Json>;
/// What a check passed with, if it did, and the time after which that may be wrong. The error says why there is no answer.
type Outcome = Result<(Option<Json>, Option<f64>), String>;

#[derive(Default)]
pub(crate) struct Checker {
    fetcher: Fetcher,
    cluster: OnceCell<Cluster>,
    pub(crate) sandbox: Sandbox,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By Gateway and id, each with when it was last in a config.
    entries: HashMap<(String, String), (Arc<Entry>, Option<Instant>)>,
    /// By namespace, and whether they are for Rego.
    places: HashMap<(String, bool), Arc<Semaphore>>,
    /// Secrets, tokens, endpoints and programs, each until some time.
    fetched: HashMap<String, (String, Instant)>,
}

impl Checker {
    pub(crate) fn new(fetcher: Fetcher) -> Self {
        Self { fetcher, ..Self::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A Gateway may make only the checks that its config has, or had a moment ago.
    pub(crate) fn offer(&self, compilation: Option<&Compilation<'_>>) {
        let (mut state, now) = (self.state(), Instant::now());
        state.entries.retain(|_, (_, retired)| retired.get_or_insert(now).elapsed() < RETIRED_LASTS);
        for gateway in compilation.iter().flat_map(|compilation| compilation.gateways.values()) {
            for (id, entry) in &gateway.services {
                state
                    .entries
                    .insert((gateway.config.gateway.clone(), id.clone()), (Arc::new(entry.clone()), None));
            }
        }
        state.places.retain(|_, places| Arc::strong_count(places) > 1);
        state.fetched.retain(|_, (_, until)| now < *until);
    }

    /// `None` if the Gateway has no such check.
    pub(crate) async fn check(
        &self,
        gateway: &str,
        id: &str,
        mut arguments: Arguments,
    ) -> Option<CheckReply<Json>> {
        let known = self.state().entries.get(&(gateway.to_owned(), id.to_owned())).cloned();
        let (entry, _) =
            known.filter(|(_, retired)| retired.is_none_or(|time| time.elapsed() < RETIRED_LASTS))?;
        arguments.extend(entry.definition.fixed.clone());
        let limit = Duration::from_millis(entry.definition.timeout_ms);
        let outcome = tokio::time::timeout(limit, self.make(id, &entry, &arguments)).await;
        let (answer, expiry) =
            match outcome.unwrap_or_else(|_| Err(format!("no answer within {} ms", limit.as_millis()))) {
                Ok((Some(value), _)) if value.to_string().len() > MAX_ANSWER_BYTES => {
                    (Answer::Failed(format!("the answer is over {} KiB", MAX_ANSWER_BYTES / 1024)), None)
                }
                Ok((value, expiry)) => (value.map_or(Answer::Refused, Answer::Passed), expiry),
                Err(reason) => (Answer::Failed(reason), None),
            };
        let now_ms = jiff::Timestamp::now().as_millisecond() as f64;
        Some(CheckReply { answer, max_age_ms: expiry.map(|seconds| (seconds * 1000.0 - now_ms) as u64) })
    }

    async fn make(&self, id: &str, entry: &Entry, arguments: &Arguments) -> Outcome {
        let _place = self.places(entry, false).acquire_owned().await;
        match &entry.definition.service {
            Service::TokenReview => self.review_token(arguments).await,
            Service::AccessReview { of_resource } => self.review_access(arguments, *of_resource).await,
            Service::Introspection { endpoint, hint, secret } => {
                self.introspect(entry, endpoint, hint, secret, arguments).await
            }
            Service::UserInfo { url, is_issuer } => self.user_info(entry, url, *is_issuer, arguments).await,
            Service::Http(http) => Ok((Some(self.request(id, entry, http, arguments).await?.value()), None)),
            Service::Rego(program) => self.run(entry, program, arguments).await,
            Service::FetchedRego { http, seconds, blank } => {
                let fetch = async {
                    Ok((self.request(id, entry, http, arguments).await?.program()?, f64::from(*seconds)))
                };
                let text = self.remembered(format!("program {id}"), fetch).await?;
                self.run(entry, &Program { text, ..blank.clone() }, arguments).await
            }
        }
    }

    fn places(&self, entry: &Entry, for_rego: bool) -> Arc<Semaphore> {
        let count = if for_rego { MAX_PROGRAMS } else { MAX_CALLS };
        self.state()
            .places
            .entry((entry.definition.namespace.clone(), for_rego))
            .or_insert_with(|| Arc::new(Semaphore::new(count)))
            .clone()
    }

    async fn run(&self, entry: &Entry, program: &Program, arguments: &Arguments) -> Outcome {
        let _place = self.places(entry, true).acquire_owned().await;
        match self.sandbox.evaluate(program, Some(arguments.get("input").cloned().unwrap_or_default())).await
        {
            Ok(values) => Ok((values, None)),
            // Its message can quote the request.
            Err(Fault::Error(_)) => Err("the program has an error".to_owned()),
            Err(fault) => Err(format!("the program cannot be run: {fault}")),
        }
    }

    /// `fetch` also says for how many seconds its result holds.
    async fn remembered(
        &self,
        name: String,
        fetch: impl Future<Output = Result<(String, f64), String>>,
    ) -> Result<String, String> {
        if let Some((value, _)) = self.state().fetched.get(&name).filter(|(_, until)| Instant::now() < *until)
        {
            return Ok(value.clone());
        }
        let (value, seconds) = fetch.await?;
        self.state().fetched.insert(
            name,
            (value.clone(), Instant::now() + Duration::from_secs_f64(seconds.clamp(0.0, 86_400.0))),
        );
        Ok(value)
    }
}

/// A string as it is, nothing as empty, and anything else as JSON.
fn text(value: Option<&Json>) -> String {
    match value {
        None | Some(Json::Null) => String::new(),
        Some(Json::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}
