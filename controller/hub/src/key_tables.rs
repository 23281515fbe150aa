//! Serves the large sets of API keys, and each change as it happens.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use postern_compiler::{Compilation, KeyTable};
use postern_shared::hub::api_keys::{HOLD_MS, Held, MISSING, PAGE_BYTES, Reply, Request, SentShard};
use tokio::sync::watch;
use tokio::time::timeout;

/// A worker can have heard from a hub that is further on, and must not be given a revoked key back.
const CATCH_UP: Duration = Duration::from_millis(500);
const REMEMBERED_FINGERPRINTS: usize = 256;

#[derive(Clone, Default)]
pub struct KeyTables(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// By Gateway, and then by id.
    gateways: HashMap<String, HashMap<String, Served>>,
    is_current: bool,
}

struct Served {
    table: Arc<KeyTable>,
    /// Its own comes last.
    fingerprints: VecDeque<String>,
}

impl KeyTables {
    /// `is_current` is false if changes may have been missed. Workers then keep what they have, which may be newer.
    pub fn publish(&self, compilation: &Compilation<'_>, is_current: bool) {
        self.0.send_modify(|state| {
            let mut earlier = std::mem::take(&mut state.gateways);
            for gateway in compilation.gateways.values() {
                let mut earlier = earlier.remove(&gateway.config.gateway).unwrap_or_default();
                let served = |table: &Arc<KeyTable>| {
                    let mut fingerprints =
                        earlier.remove(&table.id).map(|it| it.fingerprints).unwrap_or_default();
                    if fingerprints.back() != Some(&table.fingerprint) {
                        fingerprints.push_back(table.fingerprint.clone());
                        fingerprints.drain(..fingerprints.len().saturating_sub(REMEMBERED_FINGERPRINTS));
                    }
                    (table.id.clone(), Served { table: table.clone(), fingerprints })
                };
                state
                    .gateways
                    .insert(gateway.config.gateway.clone(), gateway.key_tables.iter().map(served).collect());
            }
            state.is_current = is_current;
        });
    }

    /// Returns the reply's body, before it is signed.
    pub(super) async fn answer(&self, request: &Request) -> Vec<u8> {
        let mut states = self.0.subscribe();
        let has_news = |state: &State| {
            state.known(request).any(|(_, held, served)| {
                held.fingerprint != served.table.fingerprint
                    && (state.is_current || held.fingerprint.is_empty())
            })
        };
        timeout(Duration::from_millis(HOLD_MS), states.wait_for(has_news)).await.ok();
        let is_caught_up = |state: &State| {
            let is_ahead = |(_, held, served): &(usize, &Held, &Served)| {
                held.versions.is_empty()
                    && !held.fingerprint.is_empty()
                    && !served.fingerprints.contains(&held.fingerprint)
            };
            // A worker that is loading a table is not kept waiting for the sake of another.
            !state.known(request).any(|it| is_ahead(&it))
                || state.known(request).any(|(_, held, _)| held.fingerprint.is_empty())
        };
        timeout(CATCH_UP, states.wait_for(is_caught_up)).await.ok();
        states.borrow().reply(request)
    }
}

impl State {
    /// The tables in the call that are the Gateway's, each with its position there.
    fn known<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = (usize, &'a Held, &'a Served)> {
        let tables = self.gateways.get(&request.gateway);
        request
            .tables
            .iter()
            .enumerate()
            .filter_map(move |(position, held)| Some((position, held, tables?.get(&held.id)?)))
    }

    fn reply(&self, request: &Request) -> Vec<u8> {
        let mut reply = Reply { is_current: self.is_current, ..Reply::default() };
        let mut lacked = Vec::new();
        for (table, held, served) in self.known(request) {
            reply.tables.push((held.id.clone(), served.table.fingerprint.clone()));
            let shards = (0..=u8::MAX).zip(&served.table.shards).zip(&held.versions);
            let differing = shards.filter(|((_, shard), version)| {
                shard.version != **version && (self.is_current || **version == MISSING)
            });
            for (rank, ((number, shard), _)) in differing.enumerate() {
                lacked.push(((!held.awaited.contains(&number), rank), table, number, shard));
            }
        }
        // What requests wait for comes first. Then the tables take turns, so that a large change holds up no small one.
        lacked.sort_by_key(|(order, ..)| *order);
        let mut contents = Vec::new();
        for (_, table, number, shard) in lacked {
            if contents.len() >= PAGE_BYTES {
                break;
            }
            reply.shards.push(SentShard {
                table,
                number,
                version: shard.version,
                bytes: shard.content.len(),
            });
            contents.extend_from_slice(&shard.content);
        }
        [&serde_json::to_vec(&reply).unwrap_or_default()[..], b"\n", &contents].concat()
    }
}
