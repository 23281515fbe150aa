//! The calls that a worker makes to the hub, and what it does with the replies.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{Index, Jwk};
use postern_shared::hub::{
    Grant, KEYS_PATH, KeysReply, KeysRequest, MAX_ASKS, OUTGOING_MARK, PodsRequest, SYNC_PATH, Sync,
    SyncReply, api_keys, signed,
};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::health::HubHealth;
use super::{HubClient, HubData};
use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::shards::{Id, shared_seed};
use crate::engine::shares::Claim;
use crate::engine::wait::{Awaited, PendingCheck, Wait};

const SYNC_TIMEOUT_MS: u64 = 1_000;
const KEYS_TIMEOUT_MS: u64 = 2_000;

/// A call that fails at once has probably met one dead hub of several, so it is sent again.
const MAX_TRIES: u32 = 3;
const QUICK_FAILURE_MS: u64 = 300;

/// How far waiting requests, and then debts and renewals, may fill a call. The rest is for idle leases.
const MAX_AWAITED_ASKS: usize = MAX_ASKS * 3 / 4;
const MAX_ASKS_WITH_RENEWALS: usize = MAX_ASKS * 7 / 8;

/// Bounds the work of one tick.
const MAX_IDLE_CHECKS: usize = 2 * MAX_ASKS;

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
        matches!(&self.purpose, Purpose::Sync(buckets) if !buckets.is_empty())
    }

    /// A larger reply counts as a failure. The largest clusters' pods take under half of theirs.
    pub fn max_reply_bytes(&self) -> usize {
        match self.purpose {
            Purpose::Pods(_) => 16 << 20,
            Purpose::ApiKeys(_) => 2 * api_keys::MAX_SHARD_BYTES,
            // JSON can write a byte as six.
            Purpose::Secrets => 2 << 20,
            Purpose::Sync(_) | Purpose::Keys(..) | Purpose::Check { .. } => 512 << 10,
        }
    }
}

#[derive(Debug)]
pub(super) enum Purpose {
    Sync(Vec<Bucket>),
    Keys(Index, KeysRequest),
    Pods(PodsRequest),
    ApiKeys(api_keys::Request),
    Secrets,
    Check { pending_check: PendingCheck, keeps_answer: bool, _room: Claim },
}

/// A bucket to ask the hub about.
struct DueBucket<'a> {
    bucket: Bucket,
    /// What the requests that wait for it cost together.
    waiting_cost: u64,
    label: Cow<'a, str>,
}

impl HubClient {
    /// At most one call for leases is under way, and whatever comes up meanwhile shares the next.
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
                let body = serde_json::to_vec(&request);
                calls.push(Call::new(KEYS_PATH, body, KEYS_TIMEOUT_MS, Purpose::Keys(set, request), now_ms));
            }
        }
        if !self.worker.borrow().is_syncing
            && let Some((sync, buckets)) = self.sync(host, waits, now_ms)
        {
            self.worker.borrow_mut().is_syncing = true;
            calls.push(Call::new(
                SYNC_PATH,
                serde_json::to_vec(&sync),
                SYNC_TIMEOUT_MS,
                Purpose::Sync(buckets),
                now_ms,
            ));
        }
        calls
    }

    fn sync(&self, host: &dyn Host, waits: &[&Wait], now_ms: u64) -> Option<(Sync, Vec<Bucket>)> {
        // An outgoing plugin gets every edit too, perhaps last, and must still count as the older one.
        let first_sync = || if self.revision.ends_with(OUTGOING_MARK) { 0 } else { now_ms };
        let loaded_ms = *self.worker.borrow_mut().loaded_ms.get_or_insert_with(first_sync);
        let take_report = |health: &mut HubHealth| {
            (health.take_report(self.revision_tag, loaded_ms, now_ms), health.is_down)
        };
        let (reports, is_down) = HubHealth::update(host, &self.health_key, take_report)?;

        let (mut asks, mut buckets) = (Vec::new(), Vec::new());
        let due = self.buckets_to_sync(host, waits, reports, now_ms);
        for DueBucket { bucket, waiting_cost, label } in due.into_iter().filter(|_| !is_down) {
            if let Some(ask) = self
                .update(host, &bucket, now_ms, None, |lease| lease.begin_ask(&bucket, waiting_cost, now_ms))
            {
                asks.push(postern_shared::hub::LeaseRequest {
                    bucket: hex::encode(bucket.id),
                    label: label.into_owned(),
                    owner: bucket.owner,
                    ..ask
                });
                buckets.push(bucket);
            }
        }
        if asks.is_empty() && !reports {
            return None;
        }
        let next_sequence = |health: &mut HubHealth| {
            health.sequence = health.sequence.wrapping_add(1);
            health.sequence
        };
        let sync = Sync {
            gateway: self.gateway.clone(),
            // Not the seed itself, which places records in shards.
            replica: hex::encode(Sha256::digest(shared_seed(host)).get(..8).unwrap_or_default()),
            sequence: HubHealth::update(host, &self.health_key, next_sequence).unwrap_or(0),
            revision: reports.then(|| self.revision.clone()),
            asks,
            partial: true,
        };
        Some((sync, buckets))
    }

    /// The buckets that requests wait for get their places first, then debts and renewals, and then idle leases.
    fn buckets_to_sync<'a>(
        &self,
        host: &dyn Host,
        waits: &[&'a Wait],
        reports: bool,
        now_ms: u64,
    ) -> Vec<DueBucket<'a>> {
        let mut due: BTreeMap<Id, DueBucket<'a>> = BTreeMap::new();
        let wants = || {
            waits.iter().filter_map(|wait| match &wait.awaited {
                Awaited::Leases(wants) => Some((wait.owner, wants)),
                _ => None,
            })
        };
        let tenants = wants().map(|(owner, _)| owner).collect::<BTreeSet<_>>().len();
        let (share, mut asked) = ((MAX_AWAITED_ASKS / tenants.max(1)).max(1), BTreeMap::<u64, usize>::new());
        for (owner, wants) in wants() {
            let asked = asked.entry(owner).or_default();
            for want in wants {
                if let Some(known) = due.get_mut(&want.bucket.id) {
                    known.waiting_cost = known.waiting_cost.saturating_add(want.bucket.cost);
                } else if *asked < share && due.len() < MAX_AWAITED_ASKS {
                    due.insert(
                        want.bucket.id,
                        DueBucket {
                            bucket: want.bucket,
                            waiting_cost: want.bucket.cost,
                            label: want.label.as_str().into(),
                        },
                    );
                    *asked += 1;
                } else {
                    break;
                }
            }
        }
        let mut backlog = self.backlog.borrow_mut();
        let is_calling =
            reports || !due.is_empty() || backlog.has_renewals() || backlog.has_due_debts(now_ms);
        while is_calling
            && due.len() < MAX_ASKS_WITH_RENEWALS
            && let Some((bucket, label)) = backlog.next_debt()
        {
            due.entry(bucket.id).or_insert(DueBucket { bucket, waiting_cost: 0, label: label.into() });
        }
        while due.len() < MAX_ASKS_WITH_RENEWALS
            && let Some(bucket) = backlog.next_renewal()
        {
            due.entry(bucket.id).or_insert(DueBucket { bucket, waiting_cost: 0, label: "".into() });
        }
        for _ in 0..MAX_IDLE_CHECKS {
            if due.len() == MAX_ASKS {
                break;
            }
            let Some(bucket) = backlog.next_due(now_ms) else { break };
            let (_, lease) = self.read(host, &bucket, now_ms);
            if lease.has_spare(&bucket, now_ms) {
                backlog.hold(&bucket, now_ms);
                if lease.is_idle(now_ms) {
                    due.entry(bucket.id).or_insert(DueBucket { bucket, waiting_cost: 0, label: "".into() });
                }
            }
        }
        due.into_values().collect()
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
        if body.is_none() && call.tries < MAX_TRIES && now_ms.abs_diff(call.sent_ms) < QUICK_FAILURE_MS {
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
            Purpose::Secrets => self.secrets_replied(data.secrets, &call, body, now_ms),
            Purpose::Sync(buckets) => {
                let reply = body
                    .and_then(|body| serde_json::from_slice::<SyncReply>(body).ok())
                    .filter(|reply| is_sane(reply, buckets));
                self.synced(host, buckets, reply.as_ref(), call.sent_ms, now_ms);
            }
        }
        None
    }

    fn synced(
        &self,
        host: &dyn Host,
        buckets: &[Bucket],
        reply: Option<&SyncReply>,
        sent_ms: u64,
        now_ms: u64,
    ) {
        // Before the turns are given up, so that no other worker starts a call to a hub that is down.
        HubHealth::update(host, &self.health_key, |health| match reply {
            Some(reply) => {
                (health.is_down, health.replicas) = (false, reply.replicas.unwrap_or(health.replicas))
            }
            None => health.mark_down(now_ms),
        });
        for (position, bucket) in buckets.iter().enumerate() {
            let grant = reply.and_then(|reply| reply.grants.get(position));
            if reply.is_some_and(|reply| reply.unavailable.contains(&position)) {
                self.update(host, bucket, now_ms, None, |lease| Some((lease.unavailable(now_ms), ())));
                continue;
            }
            let is_still_owing = self.update(host, bucket, now_ms, None, |lease| {
                let lease = lease.end_ask(bucket, grant, sent_ms, now_ms);
                Some((lease, lease.debt(now_ms) > 0))
            });
            // What was used while the call was under way could not be reported then.
            if is_still_owing == Some(true) && grant.is_some_and(|grant| grant.remaining > 0) {
                self.report_later(bucket, String::new(), now_ms);
            }
            if grant.is_some_and(|grant| grant.granted > 0) {
                self.backlog.borrow_mut().hold(bucket, now_ms);
            }
        }
        self.worker.borrow_mut().is_syncing = false;
    }

    fn verified_keys(&self, request: &KeysRequest, body: &[u8]) -> Option<Vec<Jwk>> {
        let reply: KeysReply = serde_json::from_slice(body).ok()?;
        self.check_signature(request.signed_text(&reply.keys).as_bytes(), reply.signature.as_bytes())?;
        serde_json::from_str(&reply.keys).ok()
    }

    /// The reply in a signed body, if the hub gave it to this very call.
    pub(super) fn verified<T: DeserializeOwned>(&self, call: &Call, body: &[u8]) -> Option<T> {
        serde_json::from_slice(self.verified_bytes(call, body)?).ok()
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

fn is_sane(reply: &SyncReply, buckets: &[Bucket]) -> bool {
    // The store's clock may have stepped back since the window was opened, which makes it end later.
    let fits = |(grant, bucket): (&Grant, &Bucket)| {
        grant.granted.max(grant.remaining) <= bucket.rate.limit
            && grant.ttl_ms.max(grant.frees_in_ms.unwrap_or(0)) < 1 << 53
    };
    reply.grants.len() == buckets.len() && reply.grants.iter().zip(buckets).all(fits)
}
