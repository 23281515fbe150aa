//! Keeps a worker's tables of API keys in step with the hub's. One call is under way at a time, whatever clients send.

use std::rc::Rc;

use postern_shared::hub::api_keys::{HOLD_MS, PATH, Reply, Request};
use postern_shared::hub::signed;
use postern_wire::{FromJson, ToJson};

use super::HubClient;
use super::calls::{Call, Purpose};
use super::lease::is_soon;
use crate::engine::host::Host;
use crate::engine::key_table::KeyTable;
use crate::engine::wait::{Awaited, Wait};

const RETRY_MS: u64 = 250;
const TIMEOUT_MS: u64 = HOLD_MS + 2_000;
/// This bounds the size of a call.
const MAX_TABLES_WITH_VERSIONS: usize = 32;

#[derive(Default)]
pub(super) struct TableSync {
    is_under_way: bool,
    next_ms: u64,
    /// Each call starts with another table, so that one that keeps changing holds up no other.
    calls: usize,
}

impl HubClient {
    pub(super) fn key_tables_call(
        &self,
        tables: &[Rc<KeyTable>],
        host: &dyn Host,
        waits: &[&Wait],
        now_ms: u64,
    ) -> Option<Call> {
        let sync = &mut self.worker.borrow_mut().key_tables;
        if tables.is_empty() || sync.is_under_way || is_soon(sync.next_ms, now_ms, RETRY_MS) {
            return None;
        }
        (sync.is_under_way, sync.calls) = (true, sync.calls.wrapping_add(1));
        let mut request =
            Request { gateway: self.gateway.clone(), nonce: hex::encode(host.random()), tables: Vec::new() };
        let mut with_versions = 0;
        for (position, table) in
            tables.iter().enumerate().cycle().skip(sync.calls % tables.len()).take(tables.len())
        {
            let mut held = table.held();
            if table.is_behind() && with_versions < MAX_TABLES_WITH_VERSIONS {
                with_versions += 1;
                held.versions = table.versions();
                let awaited = waits.iter().filter_map(|wait| match wait.awaited {
                    Awaited::KeyShard { table, shard } if table == position => Some(shard),
                    _ => None,
                });
                held.awaited = awaited.collect();
            }
            request.tables.push(held);
        }
        Some(Call::new(PATH, request.to_json(), TIMEOUT_MS, Purpose::ApiKeys(request), now_ms))
    }

    pub(super) fn key_tables_replied(
        &self,
        tables: &[Rc<KeyTable>],
        call: &Call,
        request: &Request,
        body: Option<&[u8]>,
        now_ms: u64,
    ) {
        let reply = body.and_then(|body| self.verified_bytes(call, body));
        let is_applied = reply.and_then(|reply| apply(tables, request, reply, call.sent_ms)).is_some();
        let sync = &mut self.worker.borrow_mut().key_tables;
        (sync.is_under_way, sync.next_ms) = (false, if is_applied { 0 } else { now_ms + RETRY_MS });
    }
}

fn apply(tables: &[Rc<KeyTable>], request: &Request, body: &[u8], sent_ms: u64) -> Option<()> {
    let (head, mut contents) = signed::split(body)?;
    let reply = Reply::from_json(head).ok()?;
    let mut shards = Vec::new();
    for sent in &reply.shards {
        shards.push((sent, contents.split_off(..sent.bytes)?));
    }
    for (position, held) in request.tables.iter().enumerate() {
        let Some(table) = tables.iter().find(|table| table.id == held.id) else { continue };
        // An earlier config shares the table, and its reply may have brought something newer meanwhile.
        if held.versions.is_empty() || held.versions == table.versions() {
            let own = shards.iter().filter(|(sent, _)| sent.table == position);
            table.update(own.map(|(sent, content)| (sent.number, sent.version, *content)), sent_ms);
        }
        let known = reply.tables.iter().find(|(id, _)| *id == held.id);
        table
            .compare(known.map(|(_, fingerprint)| fingerprint.as_str()), reply.is_current.then_some(sent_ms));
    }
    Some(())
}
