//! The admission webhook, which shows a policy's mistakes when it is applied.
//!
//! The API server ignores a call that fails, so nothing here can keep an object from being stored but a refusal.

mod certificate;
mod review;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequest as _, Path, Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::client::KubeClient;
use certificate::Identity;
pub(crate) use review::Reviewer;

/// A review has the object twice, and the API server takes 3 MiB of one.
const MAX_BODY_BYTES: usize = 7 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct WebhookSettings {
    pub listen: SocketAddr,
    /// The ValidatingWebhookConfiguration's, and that of the Secret with the certificate.
    pub name: String,
}

/// It is absent until the certificate has been read.
type CurrentIdentity = watch::Receiver<Option<Identity>>;

pub(crate) async fn run(
    settings: WebhookSettings,
    cluster: KubeClient,
    namespace: String,
    reviewer: Reviewer,
) {
    let listener = loop {
        match TcpListener::bind(settings.listen).await {
            Ok(listener) => break listener,
            Err(error) => tracing::warn!(address = %settings.listen, "the webhook cannot listen: {error}"),
        }
        tokio::time::sleep(RETRY).await;
    };
    let (published, identity) = watch::channel(None);
    let router = Router::new()
        .route("/{token}", post(admit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state((Arc::new(reviewer), identity.clone()));
    let listener = TlsListener { listener, identity, handshakes: JoinSet::new() };
    tokio::select! {
        _ = axum::serve(listener, router) => {}
        () = certificate::keep(&cluster, &namespace, &settings.name, published) => {}
    }
}

async fn admit(
    State((reviewer, identity)): State<(Arc<Reviewer>, CurrentIdentity)>,
    Path(token): Path<String>,
    request: Request,
) -> Result<Json<Value>, StatusCode> {
    // Warnings tell what a namespace has, so only the API server may ask for them.
    let is_known = |identity: &Identity| Sha256::digest(&identity.token) == Sha256::digest(&token);
    if !identity.borrow().as_ref().is_some_and(is_known) {
        return Err(StatusCode::NOT_FOUND);
    }
    let review = Json::<Value>::from_request(request, &()).await;
    let Json(review) = review.map_err(|rejection| rejection.status())?;
    let verdict = reviewer.review(&review["request"]).await;
    let mut response = json!({"uid": review["request"]["uid"], "allowed": verdict.refusal.is_none(), "warnings": verdict.warnings});
    if let Some(message) = verdict.refusal {
        response["status"] = json!({"code": 400, "message": message});
    }
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}

struct TlsListener {
    listener: TcpListener,
    identity: CurrentIdentity,
    /// Each is a task, so that a slow client holds up no other.
    handshakes: JoinSet<Option<TlsStream<TcpStream>>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        loop {
            tokio::select! {
                (stream, _) = Listener::accept(&mut self.listener) => {
                    let tls = self.identity.borrow().as_ref().map(|identity| identity.tls.clone());
                    self.handshakes.spawn(async move {
                        tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls?).accept(stream)).await.ok()?.ok()
                    });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(stream)) = ended {
                        return (stream, ());
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}
