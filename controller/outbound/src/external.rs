//! Makes the checks that need another service. The addresses and the credentials stay here.
//!
//! ```text
//! filter ─► hub ─► ExternalClient ─► kubernetes (reviews), web (HTTP, OAuth 2.0), uma, spicedb, login,
//!                                    rego, htpasswd, wristband
//! ```

mod htpasswd;
mod kubernetes;
mod login;
mod spicedb;
mod trace;
mod uma;
mod web;
mod wristband;

pub use kubernetes::{KubernetesApi, NoKubernetes};
pub use login::{Hubs, LoneHub, Refresh};

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt as _;
use futures::future::BoxFuture;
use moka::Expiry;
use moka::future::Cache;
use postern_compiler::Compilation;
use postern_compiler::model::external::{Entry, Service};
use postern_compiler::model::rego::{Fault, Program};
use postern_shared::hub::{Answer, CheckReply, MAX_ANSWER_BYTES};
use postern_shared::session;
use serde_json::{Map, Value as Json};
use tokio::sync::Semaphore;

use crate::error::CallError;
use crate::http::HttpClient;
use crate::rego::Sandbox;
use login::Login;

/// A proxy may serve an older config for this long.
const RETIRED_LASTS: Duration = Duration::from_secs(120);
/// This is shorter than a proxy waits, so that one slow Secret keeps no other from it.
const SECRET_TIMEOUT: Duration = Duration::from_millis(1500);
/// For each namespace, so that one's slow service or program holds up no other's.
const MAX_CALLS: usize = 128;
const MAX_PROGRAMS: usize = 1;

type Arguments = Map<String, Json>;
type Outcome = Result<Verdict, CallError>;

struct Verdict {
    /// This is absent if the service refused.
    passed_with: Option<Json>,
    /// After this time, in seconds since 1970, the verdict may be wrong.
    expiry: Option<f64>,
}

impl From<Option<Json>> for Verdict {
    fn from(passed_with: Option<Json>) -> Self {
        Self { passed_with, expiry: None }
    }
}

pub struct ExternalClient {
    http: HttpClient,
    kubernetes: Arc<dyn KubernetesApi>,
    /// Secrets, tokens, endpoints and programs. Concurrent misses share one fetch.
    fetched: Cache<String, Fetched>,
    pub sandbox: Sandbox,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By Gateway and id, each with when it was last in a config.
    entries: HashMap<(String, String), (Arc<Entry>, Option<Instant>)>,
    /// By namespace, and whether they are for work that takes a processor's time.
    permits: HashMap<(String, bool), Arc<Semaphore>>,
}

#[derive(Clone)]
struct Fetched {
    value: String,
    lifetime: Duration,
}

impl Fetched {
    fn new(value: String, seconds: f64) -> Self {
        Self { value, lifetime: Duration::from_secs_f64(seconds.clamp(0.0, 86_400.0)) }
    }
}

struct OwnLifetime;

impl Expiry<String, Fetched> for OwnLifetime {
    fn expire_after_create(&self, _name: &String, fetched: &Fetched, _now: Instant) -> Option<Duration> {
        Some(fetched.lifetime)
    }
}

impl ExternalClient {
    pub fn new(http: HttpClient, kubernetes: Arc<dyn KubernetesApi>) -> Self {
        let fetched = Cache::builder().expire_after(OwnLifetime).build();
        Self { http, kubernetes, fetched, sandbox: Sandbox::default(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A Gateway may make only the checks that its config has, or had a moment ago.
    pub fn register(&self, compilation: Option<&Compilation<'_>>) {
        let (mut state, now) = (self.state(), Instant::now());
        state.entries.retain(|_, (_, retired)| retired.get_or_insert(now).elapsed() < RETIRED_LASTS);
        for gateway in compilation.iter().flat_map(|compilation| compilation.gateways.values()) {
            for (id, entry) in &gateway.services {
                state
                    .entries
                    .insert((gateway.config.gateway.clone(), id.clone()), (Arc::new(entry.clone()), None));
            }
        }
        state.permits.retain(|_, permits| Arc::strong_count(permits) > 1);
    }

    fn entry(&self, gateway: &str, id: &str) -> Option<Arc<Entry>> {
        let (entry, retired) = self.state().entries.get(&(gateway.to_owned(), id.to_owned())).cloned()?;
        retired.is_none_or(|time| time.elapsed() < RETIRED_LASTS).then_some(entry)
    }

    /// The outer `None` means that the value is not known, and the inner that it does not exist.
    pub async fn secret_for_proxies(
        &self,
        hubs: &dyn Hubs,
        gateway: &str,
        id: &str,
    ) -> Option<Option<String>> {
        let entry = self.entry(gateway, id)?;
        if let Service::SessionKeys(provider) = &entry.definition.service {
            let login = Login { client: self, hubs, gateway, entry: &entry, provider };
            return match tokio::time::timeout(SECRET_TIMEOUT, login.keys()).await.ok()? {
                Ok(keys) => Some(Some(session::write_keys(&keys))),
                Err(CallError::MissingSecret { .. } | CallError::ShortCookieSecret) => Some(None),
                Err(_) => None,
            };
        }
        let (Service::Secret(secret) | Service::Htpasswd(secret)) = &entry.definition.service else {
            return None;
        };
        match tokio::time::timeout(SECRET_TIMEOUT, self.secret(&entry, &secret.name, &secret.key))
            .await
            .ok()?
        {
            Ok(file) if matches!(entry.definition.service, Service::Htpasswd(_)) => {
                Some(Some(htpasswd::revision(&file)))
            }
            Ok(value) => Some(Some(value)),
            Err(CallError::MissingSecret { .. }) => Some(None),
            Err(_) => None,
        }
    }

    /// Whether a caller needs more than the Gateway's token for this check.
    pub fn needs_proof(&self, gateway: &str, id: &str) -> bool {
        self.entry(gateway, id).is_some_and(|entry| matches!(entry.definition.service, Service::Wristband(_)))
    }

    /// `None` if the Gateway has no such check.
    pub async fn check(
        &self,
        hubs: &dyn Hubs,
        gateway: &str,
        id: &str,
        mut arguments: Arguments,
    ) -> Option<CheckReply<Json>> {
        let entry = self.entry(gateway, id)?;
        arguments.extend(entry.definition.fixed.clone());
        let limit = Duration::from_millis(entry.definition.timeout_ms);
        let headers = trace::take(&mut arguments);
        let made = trace::scope(headers, self.make(hubs, (gateway, id), &entry, &arguments).boxed());
        let outcome = tokio::time::timeout(limit, made).await;
        let (answer, expiry) = match outcome.unwrap_or(Err(CallError::CheckTimeout(limit.as_millis()))) {
            Ok(Verdict { passed_with: Some(value), .. }) if value.to_string().len() > MAX_ANSWER_BYTES => {
                (Answer::Failed(format!("the answer is over {} KiB", MAX_ANSWER_BYTES / 1024)), None)
            }
            Ok(Verdict { passed_with, expiry }) => {
                (passed_with.map_or(Answer::Refused, Answer::Passed), expiry)
            }
            Err(error) => (Answer::Failed(error.to_string()), None),
        };
        let now_ms = jiff::Timestamp::now().as_millisecond() as f64;
        Some(CheckReply { answer, max_age_ms: expiry.map(|seconds| (seconds * 1000.0 - now_ms) as u64) })
    }

    async fn make(
        &self,
        hubs: &dyn Hubs,
        (gateway, id): (&str, &str),
        entry: &Entry,
        arguments: &Arguments,
    ) -> Outcome {
        let _permit = self.permits(entry, false).acquire_owned().await;
        match &entry.definition.service {
            Service::TokenReview => self.review_token(arguments).await,
            Service::AccessReview { of_resource } => self.review_access(arguments, *of_resource).await,
            Service::Introspection { endpoint, hint, secret } => {
                self.introspect(entry, endpoint, hint, secret, arguments).await
            }
            Service::UserInfo { url, is_issuer } => self.user_info(entry, url, *is_issuer, arguments).await,
            Service::Http(http) => {
                Ok(Verdict::from(Some(self.request(id, entry, http, arguments).await?.value())))
            }
            Service::Htpasswd(file) => self.check_password(entry, file, arguments).await,
            // Whoever has only a Gateway's token can ask for a check.
            Service::Secret(_) | Service::SessionKeys(_) => Ok(Verdict::from(None)),
            Service::SpiceDb { url, secret } => {
                self.check_permission(entry, url, secret.as_ref(), arguments).await
            }
            Service::Uma { issuer, secret } => self.uma_resources(id, entry, issuer, secret, arguments).await,
            Service::Wristband(wristband) => self.sign_wristband(entry, wristband, arguments).await,
            Service::Login(provider, step) => Login { client: self, hubs, gateway, entry, provider }
                .take(*step, arguments)
                .await
                .map(Verdict::from),
            Service::Rego(program) => self.run(entry, program, arguments).await,
            Service::FetchedRego { http, seconds, blank } => {
                let fetch = async {
                    Ok(Fetched::new(
                        self.request(id, entry, http, arguments).await?.program()?,
                        f64::from(*seconds),
                    ))
                };
                let text = self.remembered(format!("program {id}"), fetch).await?;
                self.run(entry, &Program { text, ..blank.clone() }, arguments).await
            }
        }
    }

    fn permits(&self, entry: &Entry, is_computed: bool) -> Arc<Semaphore> {
        let count = if is_computed { MAX_PROGRAMS } else { MAX_CALLS };
        self.state()
            .permits
            .entry((entry.definition.namespace.clone(), is_computed))
            .or_insert_with(|| Arc::new(Semaphore::new(count)))
            .clone()
    }

    async fn run(&self, entry: &Entry, program: &Program, arguments: &Arguments) -> Outcome {
        let _permit = self.permits(entry, true).acquire_owned().await;
        match self.sandbox.evaluate(program, Some(arguments.get("input").cloned().unwrap_or_default())).await
        {
            Ok(values) => Ok(Verdict::from(values)),
            Err(Fault::Error(_)) => Err(CallError::ProgramError),
            Err(fault) => Err(CallError::ProgramNotRun(fault)),
        }
    }

    /// The futures are boxed, since rustc cannot otherwise tell that they may move between threads.
    fn remembered<'a>(
        &'a self,
        name: String,
        fetch: impl Future<Output = Result<Fetched, CallError>> + Send + 'a,
    ) -> BoxFuture<'a, Result<String, CallError>> {
        Box::pin(
            self.fetched
                .try_get_with(name, fetch.boxed())
                .map(|result| Ok(result.map_err(Arc::unwrap_or_clone)?.value)),
        )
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
