//! Gives a proxy the secrets that its Gateway's config names.

use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::response::Response;
use futures::future::join_all;
use postern_shared::hub::{
    MAX_SECRET_BYTES, MAX_SECRETS_IN_A_CALL, SECRETS_PATH, SecretsReply, SecretsRequest,
};

use crate::call::{Call, CallError};
use crate::mtls::Peer;
use crate::state::Hub;

pub(crate) async fn values(
    State(hub): State<Arc<Hub>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    call: Call,
) -> Result<Response, CallError> {
    let request = call.of_gateway::<SecretsRequest>(|request| &request.gateway)?;
    if !hub.has_proof(&peer, &request.gateway) {
        return Err(CallError::NoIdentity);
    }
    if request.secrets.len() > MAX_SECRETS_IN_A_CALL {
        return Err(CallError::OutOfRange);
    }
    let values = request.secrets.iter().map(async |id| {
        let value =
            hub.sources.external_client.secret_for_proxies(hub.as_ref(), &request.gateway, id).await?;
        Some((id.clone(), value.filter(|value| (1..=MAX_SECRET_BYTES).contains(&value.len()))))
    });
    let reply: SecretsReply = join_all(values).await.into_iter().flatten().collect();
    Ok(call.signed_reply(SECRETS_PATH, &reply))
}
