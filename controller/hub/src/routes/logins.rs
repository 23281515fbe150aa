//! What hubs share so that a browser's session is refreshed once, whichever of them its requests reach.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::HOST;
use futures::future::BoxFuture;
use postern_outbound::external::{Hubs, Refresh};
use postern_shared::session::Key;

use crate::call::{Call, CallError, store_unavailable};
use crate::state::{Destination, Hub};
use crate::store::Note;

pub(crate) const SHARE_PATH: &str = "/v1/logins/share";

pub(crate) async fn share(
    State(hub): State<Arc<Hub>>,
    call: Call,
) -> Result<Json<Option<String>>, CallError> {
    let note: Note = call.of_operator()?;
    hub.store.share(&note).await.map(Json).map_err(|error| store_unavailable(&hub, &error))
}

impl Hubs for Hub {
    fn derive_keys(&self, purpose: &str) -> Vec<Key> {
        self.credentials.borrow().iter().map(|credentials| credentials.derive_key(purpose)).collect()
    }

    /// If the others cannot be asked, this hub goes ahead alone, since a user would otherwise be logged out for sure.
    fn share<'a>(
        &'a self,
        gateway: &'a str,
        name: &'a str,
        step: Refresh<'a>,
    ) -> BoxFuture<'a, Option<String>> {
        let note = Note {
            gateway: gateway.to_owned(),
            name: name.to_owned(),
            value: if let Refresh::Publish(value) = step { value.to_owned() } else { String::new() },
            lasts: step.lasts(),
            is_a_claim: matches!(step, Refresh::Claim),
        };
        let destination = self.destination.borrow().clone();
        Box::pin(async move {
            let Destination::Leader { address, service } = destination else {
                return self.store.share(&note).await.ok()?;
            };
            let token = self.credentials.borrow().first()?.token(None);
            let request = self.client.post(format!("http://{address}{SHARE_PATH}"));
            let request = request.header(HOST, service.unwrap_or(address)).bearer_auth(token).json(&note);
            request.send().await.ok()?.json().await.ok()?
        })
    }
}
