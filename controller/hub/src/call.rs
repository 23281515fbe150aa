//! Checks who calls the hub, reads the call, and says why one is refused.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use postern_shared::hub::{PUBLIC_KEY_HEADER, signed};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::credentials::Credentials;
use crate::state::{Fault, Hub, TIMEOUT};

const MAX_BODY_BYTES: usize = 512 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("the token is missing or wrong")]
    Unauthenticated,
    #[error("the token is not for this")]
    Forbidden,
    #[error("a secret goes only to a proxy with a certificate of its Gateway's namespace")]
    NoIdentity,
    #[error("the body did not arrive")]
    BodyTimedOut,
    #[error("the body is too large")]
    BodyTooLarge,
    #[error("the body is not the JSON that this route takes")]
    Malformed,
    #[error("a name or a number in the call is out of range")]
    OutOfRange,
    #[error("the Gateway has no such check")]
    UnknownCheck,
    #[error("there is no such counter")]
    UnknownCounter,
    #[error("the leader cannot be reached")]
    NoLeader,
    #[error("this hub has no current table of pods")]
    NoPods,
    #[error("the store cannot be used")]
    StoreUnavailable,
}

impl IntoResponse for CallError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::NoIdentity => StatusCode::FORBIDDEN,
            Self::BodyTimedOut => StatusCode::REQUEST_TIMEOUT,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Malformed | Self::OutOfRange => StatusCode::BAD_REQUEST,
            Self::UnknownCheck | Self::UnknownCounter => StatusCode::NOT_FOUND,
            Self::NoLeader | Self::NoPods | Self::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, format!("{self}\n")).into_response()
    }
}

/// A call whose token is genuine.
#[derive(Clone)]
pub(crate) struct Call {
    /// The Gateway that the token is for. The operator's token has none.
    gateway: Option<String>,
    pub(crate) body: Bytes,
    /// Those whose signatures the caller trusts.
    pub(crate) signer: Arc<Credentials>,
}

/// Refuses a call with a wrong token before its body is read.
pub(crate) async fn authenticate(
    State(hub): State<Arc<Hub>>,
    request: Request,
    next: Next,
) -> Result<Response, CallError> {
    let (mut parts, body) = request.into_parts();
    let token =
        parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let accepted = hub.credentials.borrow().clone();
    let verified = accepted.iter().find_map(|credentials| Some((credentials.verify(token?)?, credentials)));
    let (gateway, issuer) = verified.ok_or(CallError::Unauthenticated)?;
    let gateway = gateway.map(str::to_owned);
    // A token in a proxy's environment can be of another secret than its config's public key.
    let trusted = parts.headers.get(PUBLIC_KEY_HEADER);
    let is_trusted =
        |credentials: &&Arc<Credentials>| trusted.is_some_and(|key| *key == credentials.public_key());
    let signer = accepted.iter().find(is_trusted).unwrap_or(issuer).clone();
    let body = tokio::time::timeout(TIMEOUT, to_bytes(body, MAX_BODY_BYTES))
        .await
        .map_err(|_| CallError::BodyTimedOut)?
        .map_err(|_| CallError::BodyTooLarge)?;
    parts.extensions.insert(Call { gateway, body, signer });
    Ok(next.run(Request::from_parts(parts, Body::empty())).await)
}

impl FromRequestParts<Arc<Hub>> for Call {
    type Rejection = CallError;

    async fn from_request_parts(parts: &mut Parts, _hub: &Arc<Hub>) -> Result<Self, CallError> {
        parts.extensions.get().cloned().ok_or(CallError::Unauthenticated)
    }
}

impl Call {
    /// Reads a proxy's call. `gateway_of` gives the Gateway that it names, which must be the token's.
    pub(crate) fn of_gateway<T: DeserializeOwned>(&self, gateway_of: fn(&T) -> &str) -> Result<T, CallError> {
        let own = self.gateway.as_deref().ok_or(CallError::Forbidden)?;
        let request = self.parse()?;
        if gateway_of(&request) == own { Ok(request) } else { Err(CallError::Forbidden) }
    }

    pub(crate) fn of_operator<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        if self.gateway.is_none() { self.parse() } else { Err(CallError::Forbidden) }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        serde_json::from_slice(&self.body).map_err(|_| CallError::Malformed)
    }

    /// The signature also covers the call, so the reply cannot be given to another.
    pub(crate) fn signed_reply(&self, path: &str, reply: &impl Serialize) -> Response {
        let body = self.signed(path, &serde_json::to_vec(reply).unwrap_or_default());
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }

    pub(crate) fn signed_bytes(&self, path: &str, reply: &[u8]) -> Response {
        self.signed(path, reply).into_response()
    }

    fn signed(&self, path: &str, reply: &[u8]) -> Vec<u8> {
        signed::join(&self.signer.sign(signed::text(path, &self.body, reply)), reply)
    }
}

/// Logs the cause, which the caller is not told.
pub(crate) fn store_unavailable(hub: &Hub, error: &anyhow::Error) -> CallError {
    hub.metrics.store_errors.inc();
    if hub.may_log(Fault::Store) {
        tracing::warn!("the store cannot be used: {error:#}");
    }
    CallError::StoreUnavailable
}
