//! Fetches the secrets that the config names, and goes on refreshing them, so that no request waits for that.

use postern_shared::hub::{MAX_SECRETS_IN_A_CALL, SECRETS_PATH, SecretsReply, SecretsRequest};
use postern_wire::ToJson;

use super::HubClient;
use super::calls::{Call, Purpose};
use crate::engine::host::Host;
use crate::engine::secrets::Secrets;
use crate::engine::wait::{Awaited, Wait};

const TIMEOUT_MS: u64 = 2_000;

impl HubClient {
    pub(super) fn secrets_call(
        &self,
        secrets: &Secrets,
        host: &dyn Host,
        waits: &[&Wait],
        now_ms: u64,
    ) -> Option<Call> {
        let is_under_way = &mut self.worker.borrow_mut().is_fetching_secrets;
        if *is_under_way {
            return None;
        }
        let awaited = waits.iter().filter_map(|wait| match &wait.awaited {
            Awaited::Secret(id) => Some(&**id),
            _ => None,
        });
        let due = secrets.take_due(&awaited.collect::<Vec<_>>(), MAX_SECRETS_IN_A_CALL, now_ms);
        *is_under_way = !due.is_empty();
        is_under_way.then(|| {
            let nonce = hex::encode(host.random());
            let request = SecretsRequest { gateway: self.gateway.clone(), nonce, secrets: due };
            Call::new(SECRETS_PATH, request.to_json(), TIMEOUT_MS, Purpose::Secrets, now_ms)
        })
    }

    pub(super) fn secrets_replied(&self, secrets: &Secrets, call: &Call, body: Option<&[u8]>, now_ms: u64) {
        self.worker.borrow_mut().is_fetching_secrets = false;
        for (id, value) in body.and_then(|body| self.verified::<SecretsReply>(call, body)).unwrap_or_default()
        {
            secrets.set(&id, value.as_deref(), now_ms);
        }
    }
}
