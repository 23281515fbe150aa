//! The hub's HTTP interface. Every route is a POST of JSON, with a bearer token.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::{get, post};
use postern_shared::hub::{
    Answer as Verdict, Ask, CHECK_PATH, CheckRequest, KEYS_PATH, KeysReply, KeysRequest, MAX_ASKS,
    MAX_LABEL_BYTES, PODS_PATH, PodsRequest, SYNC_PATH, Sync, SyncReply, signed,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::store::Counter;
use super::{Credentials, Pods, Store};
use crate::api::spec::MAX_LIMIT;
use crate::jwks::Refetcher;
use crate::outside::Checker;

pub(crate) const LIMITS_PATH: &str = "/v1/limits";
pub(crate) const RESET_PATH: &str = "/v1/limits/reset";

const FORWARDED_HEADER: &str = "x-postern-forwarded";
const MAX_BODY_BYTES: usize = 512 * 1024;
const MAX_NAME_BYTES: usize = 64;
const MAX_LISTED: usize = 1_000;
const MAX_WINDOW_MS: u64 = i64::MAX as u64 / 1_000_000;
const TIMEOUT: Duration = Duration::from_secs(3);
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// Which hub has the state, where each keeps its own in memory.
#[derive(Clone, PartialEq)]
pub(crate) enum Destination {
    Here,
    Leader {
        /// Its pod's `address:port`.
        address: String,
        /// The `Host` to ask for. A sidecar uses mTLS only to a Service that it knows, and goes by that header.
        service: Option<String>,
    },
    Nobody,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) gateway: String,
    pub(crate) count: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reset {
    pub(crate) gateway: String,
    pub(crate) id: String,
}

/// What a hub knows beside its counts. One that has read no manifests knows nothing.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub(crate) keys: Refetcher,
    pub(crate) pods: Pods,
    pub(crate) checker: Arc<Checker>,
}

pub(crate) struct Hub {
    pub(crate) store: Store,
    pub(crate) destination: watch::Sender<Destination>,
    credentials: Arc<Credentials>,
    sources: Sources,
    client: reqwest::Client,
    last_logged: Mutex<Option<Instant>>,
}

type Failure = (StatusCode, &'static str);
type Answer = Result<(StatusCode, Bytes), Failure>;

const FORBIDDEN: Failure = (StatusCode::FORBIDDEN, "the token is not for this\n");
const OUT_OF_RANGE: Failure = (StatusCode::BAD_REQUEST, "a name or a number in the call is out of range\n");
const NO_LEADER: Failure = (StatusCode::SERVICE_UNAVAILABLE, "the leader cannot be reached\n");

impl Hub {
    pub(crate) fn new(
        store: Store,
        credentials: Arc<Credentials>,
        sources: Sources,
    ) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store,
            destination: watch::Sender::new(Destination::Here),
            credentials,
            sources,
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?,
            last_logged: Mutex::default(),
        }))
    }

    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let handler = post(move |request| async move {
            let answer = self.answer(request).await;
            answer.map(|(status, body)| {
                (
                    status,
                    [("content-type", if status.is_success() { "application/json" } else { "text/plain" })],
                    body,
                )
            })
        });
        let router = Router::new().route("/healthz", get("ok\n"));
        let router = [SYNC_PATH, KEYS_PATH, PODS_PATH, CHECK_PATH, LIMITS_PATH, RESET_PATH]
            .into_iter()
            .fold(router, |router, path| router.route(path, handler.clone()));
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, router).await.ok();
    }

    async fn answer(&self, request: Request) -> Answer {
        let (request, body) = request.into_parts();
        let token = request
            .headers
            .get("authorization")
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
            .unwrap_or_default();
        let caller = self
            .credentials
            .verify(token)
            .ok_or((StatusCode::UNAUTHORIZED, "the token is missing or wrong\n"))?;
        let body = tokio::time::timeout(TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive\n"))?;
        let body = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large\n"))?;

        let destination = self.destination.borrow().clone();
        let reply = match (destination, request.uri.path(), caller) {
            // Every replica can answer these two, so they need no leader, and no credential takes a second hop.
            (_, CHECK_PATH, Some(gateway)) => {
                return self.signed(CHECK_PATH, &body, &self.check(gateway, parse(&body)?).await?);
            }
            (_, PODS_PATH, Some(gateway)) => {
                return self.signed(PODS_PATH, &body, &self.pods(gateway, parse(&body)?).await?);
            }
            (Destination::Leader { address, service }, path, _)
                if !request.headers.contains_key(FORWARDED_HEADER) =>
            {
                let call = self
                    .client
                    .post(format!("http://{address}{path}"))
                    .header("host", service.unwrap_or(address))
                    .bearer_auth(token)
                    .header(FORWARDED_HEADER, "1")
                    .body(body);
                let response = call.send().await.map_err(|_| NO_LEADER)?;
                return Ok((response.status(), response.bytes().await.map_err(|_| NO_LEADER)?));
            }
            (Destination::Leader { .. } | Destination::Nobody, ..) => return Err(NO_LEADER),
            (_, SYNC_PATH, Some(gateway)) => json!(self.sync(gateway, parse(&body)?).await?),
            (_, KEYS_PATH, Some(gateway)) => json!(self.refetch(gateway, parse(&body)?).await?),
            (_, LIMITS_PATH, None) => json!(self.list(parse(&body)?).await?),
            (_, RESET_PATH, None) => json!(self.reset(parse(&body)?).await?),
            _ => return Err(FORBIDDEN),
        };
        Ok((StatusCode::OK, reply.to_string().into()))
    }

    fn signed(&self, path: &str, call: &[u8], reply: &impl Serialize) -> Answer {
        let reply = serde_json::to_vec(reply).unwrap_or_default();
        Ok((
            StatusCode::OK,
            signed::join(&self.credentials.sign(signed::text(path, call, &reply)), &reply).into(),
        ))
    }

    async fn check(
        &self,
        gateway: &str,
        request: CheckRequest<Map<String, Json>>,
    ) -> Result<impl Serialize, Failure> {
        if request.gateway != gateway {
            return Err(FORBIDDEN);
        }
        // As a task of its own, so that a callback is still made if the proxy reloads and drops its connection.
        let (checker, id) = (self.sources.checker.clone(), request.check.clone());
        let call = async move { checker.check(&request.gateway, &id, request.arguments).await };
        let reply = tokio::spawn(call).await.ok().flatten();
        let reply = reply.ok_or((StatusCode::NOT_FOUND, "the Gateway has no such check\n"))?;
        if let Verdict::Failed(reason) = &reply.answer
            && self.may_log()
        {
            tracing::warn!(gateway, check = request.check, reason, "an outside check has failed");
        }
        Ok(reply)
    }

    async fn pods(&self, gateway: &str, request: PodsRequest) -> Result<impl Serialize, Failure> {
        if request.gateway != gateway {
            return Err(FORBIDDEN);
        }
        if request.ask.len() > MAX_ASKS {
            return Err(OUT_OF_RANGE);
        }
        self.sources
            .pods
            .answer(&request)
            .await
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, "this hub has no current table of pods\n"))
    }

    async fn sync(&self, gateway: &str, sync: Sync) -> Result<SyncReply, Failure> {
        if sync.gateway != gateway {
            return Err(FORBIDDEN);
        }
        let is_name = |text: &str| {
            text.len() <= MAX_NAME_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        let is_in_range = (1..=MAX_LIMIT as u64).contains(&sync.sequence)
            && sync.asks.len() <= MAX_ASKS
            && sync.asks.iter().all(is_valid);
        if !is_in_range || !is_name(&sync.replica) || !sync.revision.as_deref().is_none_or(is_name) {
            return Err(OUT_OF_RANGE);
        }
        let mut replicas = None;
        if let Some(revision) = &sync.revision {
            let live = self.store.revisions(gateway, Some((&sync.replica, revision))).await;
            replicas = Some(live.map_err(|error| self.unavailable(&error))?.len() as u64);
        }
        let grants = self.store.settle(&sync).await.map_err(|error| self.unavailable(&error))?;
        Ok(SyncReply { grants, replicas })
    }

    async fn refetch(&self, gateway: &str, request: KeysRequest) -> Result<KeysReply, Failure> {
        if request.gateway != gateway {
            return Err(FORBIDDEN);
        }
        let keys = json!(self.sources.keys.refetch(gateway, &request.origin).await).to_string();
        Ok(KeysReply { signature: self.credentials.sign(request.signed_text(&keys)), keys })
    }

    async fn list(&self, listing: Listing) -> Result<Vec<Counter>, Failure> {
        self.store
            .most_used(&listing.gateway, listing.count.min(MAX_LISTED))
            .await
            .map_err(|error| self.unavailable(&error))
    }

    async fn reset(&self, reset: Reset) -> Result<(), Failure> {
        let is_id = reset.id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let existed = is_id
            && self.store.reset(&reset.gateway, &reset.id).await.map_err(|error| self.unavailable(&error))?;
        existed.then_some(()).ok_or((StatusCode::NOT_FOUND, "there is no such counter\n"))
    }

    fn may_log(&self) -> bool {
        let mut last_logged = self.last_logged.lock().unwrap_or_else(PoisonError::into_inner);
        last_logged.take_if(|time| time.elapsed() > LOG_PERIOD);
        last_logged.is_none() && last_logged.replace(Instant::now()).is_none()
    }

    fn unavailable(&self, error: &anyhow::Error) -> Failure {
        if self.may_log() {
            tracing::warn!("the store cannot be used: {error:#}");
        }
        (StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used\n")
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body)
        .map_err(|_| (StatusCode::BAD_REQUEST, "the body is not the JSON that this route takes\n"))
}

/// Numbers stay where the store's scripts, which have only doubles, are exact.
fn is_valid(ask: &Ask) -> bool {
    let (returned, window) = ask.give_back.unwrap_or_default();
    ask.bucket.len() == 32
        && ask.bucket.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        && ask.label.len() <= MAX_LABEL_BYTES
        && !ask.label.contains(char::is_control)
        && (1..=MAX_WINDOW_MS).contains(&ask.window_ms)
        && ask.need <= ask.want
        && [ask.limit, ask.want, returned, window].iter().all(|number| *number <= MAX_LIMIT as u64)
}
