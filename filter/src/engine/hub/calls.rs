//! The calls that a worker makes to the hub, and what it does with the replies.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{Index, Jwk};
use postern_shared::hub::{KEYS_PATH, KeysReply, KeysRequest, PodsRequest, api_keys, signed};
use postern_wire::{FromJson, ToJson};

use super::{HubClient, HubData};
use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::shares::Claim;
use crate::engine::wait::{Awaited, PendingCheck, Wait};

const KEYS_TIMEOUT_MS: u64 = 2_000;

/// A call that fails at once has probably met one dead hub of several, so it is sent again.
const MAX_TRIES: u32 = 3;
const QUICK_FAILURE_MS: u64 = 300;

/// A POST to the hub. Every call must be handed back to [`Engine::hub_replied`](crate::engine::Engine::hub_replied), answered or not.
#[derive(Debug)]
pub struct Call {
    pub path: &'static str,
    pub body: Vec<u8>,
    pub timeout_ms: u64,
    purpose: Purpose,
    pub(super) sent_ms: u64,
    tries: u32,
}

impl Call {
    pub(super) fn new(
        path: &'static str,
        body: serde_json::Result<Vec<u8>>,
        timeout_ms: u64,
        purpose: Purpose,
        now_ms: u64,
    ) -> Self {
        Self { path, body: body.unwrap_or_default(), timeout_ms, purpose, sent_ms: now_ms, tries: 1 }
    }

    /// Whether the next config should send it again, if its own goes before the reply has come.
    ///
    /// The hub answers a repeated call for leases as it did the first, and the quota would be lost otherwise.
    pub fn is_worth_handing_over(&self) -> bool {
        matches!(&self.purpose, Purpose::Sync { buckets, .. } if !buckets.is_empty())
    }

    /// A larger reply counts as a failure. The largest clusters' pods take under half of theirs.
    pub fn max_reply_bytes(&self) -> usize {
        match self.purpose {
            Purpose::Pods(_) => 16 << 20,
            Purpose::ApiKeys(_) => 2 * api_keys::MAX_SHARD_BYTES,
            // JSON can write a byte as six.
            Purpose::Secrets => 2 << 20,
            Purpose::Sync { .. } | Purpose::Keys(..) | Purpose::Check { .. } | Purpose::Usage { .. } => {
                512 << 10
            }
        }
    }
}

#[derive(Debug)]
pub(super) enum Purpose {
    Sync { buckets: Vec<Bucket>, polls_seats: bool },
    Keys(Index, KeysRequest),
    Pods(PodsRequest),
    ApiKeys(api_keys::Request),
    Secrets,
    Usage { sequence: u64 },
    Check { pending_check: PendingCheck, keeps_answer: bool, _room: Claim },
}

impl HubClient {
    pub(in crate::engine) fn calls(
        &self,
        data: HubData<'_>,
        host: &dyn Host,
        waits: &[&Wait],
        now_ms: u64,
    ) -> Vec<Call> {
        let mut calls = self.pod_calls(data.pods, host, waits, now_ms);
        calls.extend(self.check_calls(host, waits, now_ms));
        calls.extend(self.key_tables_call(data.key_tables, host, waits, now_ms));
        calls.extend(self.secrets_call(data.secrets, host, waits, now_ms));
        for wait in waits {
            let Awaited::Keys(set) = wait.awaited else { continue };
            let Some(origin) = data.key_sets.may_refetch(set, now_ms) else { continue };
            let is_new = self.worker.borrow_mut().refetching.insert(set);
            if is_new {
                let request = KeysRequest {
                    gateway: self.gateway.clone(),
                    origin: origin.to_owned(),
                    nonce: hex::encode(host.random()),
                };
                let body = request.to_json();
                calls.push(Call::new(KEYS_PATH, body, KEYS_TIMEOUT_MS, Purpose::Keys(set, request), now_ms));
            }
        }
        calls.extend(self.sync_call(data.in_flight, host, waits, now_ms));
        calls.extend(self.usage_call(host, now_ms));
        calls
    }

    /// Returns the call if it is to be sent again.
    pub(in crate::engine) fn replied(
        &self,
        data: HubData<'_>,
        host: &dyn Host,
        call: Call,
        body: Option<&[u8]>,
    ) -> Option<Call> {
        let now_ms = host.now_ms();
        // A report is sent again in its own time.
        let is_urgent = !matches!(call.purpose, Purpose::Usage { .. });
        if is_urgent
            && body.is_none()
            && call.tries < MAX_TRIES
            && now_ms.abs_diff(call.sent_ms) < QUICK_FAILURE_MS
        {
            return Some(Call { tries: call.tries + 1, ..call });
        }
        match &call.purpose {
            Purpose::Keys(set, request) => {
                self.worker.borrow_mut().refetching.remove(set);
                data.key_sets.refetched(
                    *set,
                    &body.and_then(|body| self.verified_keys(request, body)).unwrap_or_default(),
                    now_ms,
                );
            }
            Purpose::Check { pending_check, keeps_answer, .. } => {
                self.check_replied(data.answers, &call, pending_check, *keeps_answer, body, now_ms)
            }
            Purpose::Pods(request) => self.pods_replied(data.pods, &call, request, body, now_ms),
            Purpose::ApiKeys(request) => {
                self.key_tables_replied(data.key_tables, &call, request, body, now_ms)
            }
            Purpose::Usage { sequence } => self.usage_replied(&call, *sequence, body.is_some()),
            Purpose::Secrets => self.secrets_replied(data.secrets, &call, body, now_ms),
            Purpose::Sync { buckets, polls_seats } => {
                self.synced(data.in_flight, host, (buckets, *polls_seats), body, call.sent_ms)
            }
        }
        None
    }

    fn verified_keys(&self, request: &KeysRequest, body: &[u8]) -> Option<Vec<Jwk>> {
        let reply = KeysReply::from_json(body).ok()?;
        self.check_signature(request.signed_text(&reply.keys).as_bytes(), reply.signature.as_bytes())?;
        Vec::from_json(reply.keys.as_bytes()).ok()
    }

    /// The reply in a signed body, if the hub gave it to this very call.
    pub(super) fn verified<T: FromJson>(&self, call: &Call, body: &[u8]) -> Option<T> {
        T::from_json(self.verified_bytes(call, body)?).ok()
    }

    pub(super) fn verified_bytes<'b>(&self, call: &Call, body: &'b [u8]) -> Option<&'b [u8]> {
        let (signature, reply) = signed::split(body)?;
        self.check_signature(&signed::text(call.path, &call.body, reply), signature).map(|()| reply)
    }

    fn check_signature(&self, text: &[u8], signature: &[u8]) -> Option<()> {
        let key = URL_SAFE_NO_PAD.decode(&self.settings.public_key).ok()?;
        let signature =
            ed25519_dalek::Signature::from_slice(&URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        ed25519_dalek::VerifyingKey::try_from(key.as_slice()).ok()?.verify_strict(text, &signature).ok()
    }
}
