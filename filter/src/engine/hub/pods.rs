//! Keeps a worker's table of pods in step with the hub's.

use std::collections::BTreeSet;

use postern_shared::hub::{MAX_ASKS, PODS_HOLD_MS, PODS_PATH, PodsRequest};
use postern_wire::ToJson;

use super::HubClient;
use super::calls::{Call, Purpose};
use super::lease::is_soon;
use crate::engine::host::Host;
use crate::engine::pods::Pods;
use crate::engine::wait::{Awaited, Wait};

/// Changes that come closer together than this share a call.
const PERIOD_MS: u64 = 100;
const RETRY_MS: u64 = 1_000;
const TIMEOUT_MS: u64 = 2_000;

/// One call waits at the hub for the next change, and another asks about the addresses that requests wait for.
#[derive(Default)]
pub(super) struct PodSync {
    is_listening: bool,
    is_asking: bool,
    next_ms: u64,
}

impl HubClient {
    pub(super) fn pod_calls(&self, pods: &Pods, host: &dyn Host, waits: &[&Wait], now_ms: u64) -> Vec<Call> {
        if !pods.are_from_the_hub() {
            return Vec::new();
        }
        let call = |ask, timeout_ms| {
            let request = PodsRequest {
                gateway: self.gateway.clone(),
                nonce: hex::encode(host.random()),
                have: pods.fingerprint(),
                ask,
            };
            Call::new(PODS_PATH, request.to_json(), timeout_ms, Purpose::Pods(request), now_ms)
        };
        let (following, mut calls) = (&mut self.worker.borrow_mut().pods, Vec::new());
        if !following.is_listening && !is_soon(following.next_ms, now_ms, RETRY_MS) {
            (following.is_listening, following.next_ms) = (true, now_ms + PERIOD_MS);
            calls.push(call(Vec::new(), PODS_HOLD_MS + TIMEOUT_MS));
        }
        if !following.is_asking {
            // In the order given, which is fair to the tenants.
            let mut ask = BTreeSet::new();
            for wait in waits {
                if let Awaited::Pod(address) = wait.awaited
                    && ask.len() < MAX_ASKS
                {
                    ask.insert(address);
                }
            }
            let ask = Vec::from_iter(ask);
            following.is_asking = !ask.is_empty();
            if following.is_asking {
                calls.push(call(ask, TIMEOUT_MS));
            }
        }
        calls
    }

    pub(super) fn pods_replied(
        &self,
        pods: &Pods,
        call: &Call,
        request: &PodsRequest,
        body: Option<&[u8]>,
        now_ms: u64,
    ) {
        let reply = body.and_then(|body| self.verified(call, body));
        let following = &mut self.worker.borrow_mut().pods;
        if !request.ask.is_empty() {
            following.is_asking = false;
        } else {
            following.is_listening = false;
            following.next_ms = if reply.is_some() { following.next_ms } else { now_ms + RETRY_MS };
        }
        pods.update(request, reply, call.sent_ms, now_ms);
    }
}
