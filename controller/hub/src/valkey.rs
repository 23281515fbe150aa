//! Accounts in Valkey or Redis, standalone, under sentinels or as a cluster. Each change is one script, on the store's own clock.
//!
//! | Key | Holds |
//! |---|---|
//! | `postern:1:{<gateway>/<digit>}:<bucket>-<window>` | A hash: `ends`, `leased`, `limit`, `label`, `holders`, `r:<replica>`, and what `settle.lua` adds for its kind |
//! | `postern:1:{<gateway>/<digit>}:index` | Those accounts' names, scored by their ends |
//! | `postern:1:{<gateway>/<digit>}:owner:<tag>` | The same, for one tenant's accounts |
//! | `postern:1:{<gateway>/<digit>}:seats`, `…:hot` | The seats of that part, and its log of hot buckets |
//! | `postern:1:{<gateway>}:replicas` | A hash from replica to `<time> <revision>` |
//! | `postern:1:{<gateway>}:refresh:<digest>` | For a minute, what a session was refreshed to, sealed with its old cookie |
//!
//! The digit is the bucket's first, which spreads a Gateway over 16 slots. The 1 is the layout's version.

mod address;
mod node;
mod shards;
mod usage;

use anyhow::Result;
use futures::future::{BoxFuture, join_all};
use postern_shared::hub::seats::{self, HotBucket, MAX_SEATS, Poll, Position, SEAT_MS, SeatGrant};
use postern_shared::hub::{Grant, LIVE_MS, LeaseRequest, Sync, slot_ms};
use redis::{FromRedisValue, RedisError, ToRedisArgs};

use crate::store::{
    Counter, MAX_REPLICAS, Note, QuotaStore, Report, Settlement, account_name, keep_most_used, label_has,
};
use address::StoreAddress;
use shards::Shards;

const PAGE: usize = 500;
const DIGITS: u64 = seats::PARTS as u64;

pub(super) struct Valkey {
    shards: Shards,
    /// For one tenant, under one digit.
    most_accounts: u64,
    settle: Script,
    seats: Script,
    replicas: Script,
    list: Script,
    usage: Script,
}

struct Script {
    text: &'static str,
    hash: String,
}

impl Script {
    fn new(text: &'static str) -> Self {
        Self { text, hash: redis::Script::new(text).get_hash().to_owned() }
    }
}

fn prefix(gateway: &str, account: &str) -> String {
    format!("postern:1:{{{gateway}/{account:.1}}}:")
}

impl Valkey {
    pub(super) fn new(url: &str, buckets_per_tenant: u64) -> Result<Self> {
        Ok(Self {
            shards: Shards::start(StoreAddress::parse(url)?),
            most_accounts: buckets_per_tenant.div_ceil(DIGITS),
            settle: Script::new(include_str!("valkey/settle.lua")),
            seats: Script::new(include_str!("valkey/seats.lua")),
            replicas: Script::new(include_str!("valkey/replicas.lua")),
            list: Script::new(include_str!("valkey/list.lua")),
            usage: Script::new(include_str!("valkey/usage.lua")),
        })
    }

    /// The keys are in one slot.
    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        arguments: impl ToRedisArgs,
    ) -> Result<T> {
        let send = |name, script: &str| {
            let mut command = redis::cmd(name);
            command.arg(script).arg(keys.len()).arg(keys).arg(&arguments);
            self.shards.send(&keys[0], command)
        };
        let is_unknown = |error: &RedisError| error.code() == Some("NOSCRIPT");
        match send("EVALSHA", &script.hash).await {
            Err(error) if error.downcast_ref().is_some_and(is_unknown) => send("EVAL", script.text).await,
            reply => reply,
        }
    }

    /// Also returns how many accounts were evicted to make room.
    async fn settle_one(&self, sync: &Sync, ask: &LeaseRequest) -> Result<(Grant, u64)> {
        let name = account_name(ask);
        let (prefix, (returned, returned_window)) =
            (prefix(&sync.gateway, &name), ask.give_back.unwrap_or_default());
        let keys = [&name, "index", &format!("owner:{}", ask.owner), "seats", "hot"]
            .map(|key| format!("{prefix}{key}"));
        let kind = match (ask.in_flight, ask.sliding) {
            (true, _) => "in_flight",
            (false, true) => "sliding",
            (false, false) => "fixed",
        };
        let description = format!("{} {} {} {}", ask.bucket, ask.owner, ask.limit, ask.window_ms);
        let arguments = (
            &[&name, &sync.replica, &ask.label, &prefix, kind, &description],
            &[sync.sequence, ask.limit, ask.opens_for_ms(), ask.need, ask.want, returned, returned_window],
            &[self.most_accounts, slot_ms(ask.window_ms), ask.standing_share(), ask.spent, ask.closed_for_ms],
            ask.refundable,
        );
        let (granted, remaining, window, ttl_ms, frees_in_ms, called_in, pending, evicted) =
            self.run(&self.settle, &keys, arguments).await?;
        let frees_in_ms = ask.sliding.then_some(frees_in_ms);
        Ok((Grant { granted, remaining, window, ttl_ms, frees_in_ms, called_in, pending }, evicted))
    }

    async fn poll_part(&self, sync: &Sync, poll: &Poll, part: usize) -> Result<SeatGrant> {
        let keys = ["seats", "hot"].map(|key| prefix(&sync.gateway, &format!("{part:x}")) + key);
        let Position { seat, entry } = poll.positions[part];
        let arguments =
            (&sync.replica, sync.sequence, poll.resigns, seat, entry, MAX_SEATS, SEAT_MS, seats::PAGE);
        let (seat, entry, may_spend, has_more, hot): (_, _, _, _, Vec<_>) =
            self.run(&self.seats, &keys, arguments).await?;
        let hot = hot.into_iter().map(|(bucket, owner, limit, window_ms, ttl_ms, called_in)| HotBucket {
            bucket,
            owner,
            limit,
            window_ms,
            ttl_ms,
            called_in,
        });
        Ok(SeatGrant { position: Position { seat, entry }, may_spend, has_more, hot: hot.collect() })
    }
}

impl QuotaStore for Valkey {
    fn is_shared(&self) -> bool {
        true
    }

    fn is_sharded(&self) -> bool {
        self.shards.is_cluster()
    }

    /// A store that answers can still refuse writes, as when it is full, so this writes.
    fn probe(&self) -> BoxFuture<'_, Vec<Result<()>>> {
        Box::pin(join_all((0..DIGITS).map(|digit| async move {
            let key = prefix("", &format!("{digit:x}")) + "probe";
            let mut command = redis::cmd("SET");
            command.arg(&key).arg(1).arg("PX").arg(1000);
            self.shards.send(&key, command).await
        })))
    }

    fn settle<'a>(&'a self, sync: &'a Sync) -> BoxFuture<'a, Settlement> {
        Box::pin(async move {
            let settled = join_all(sync.asks.iter().map(|ask| self.settle_one(sync, ask))).await;
            Settlement {
                evicted: settled.iter().flatten().map(|(_, evicted)| evicted).sum(),
                grants: settled.into_iter().map(|result| result.map(|(grant, _)| grant)).collect(),
            }
        })
    }

    fn poll_seats<'a>(&'a self, sync: &'a Sync, poll: &'a Poll) -> BoxFuture<'a, Vec<Result<SeatGrant>>> {
        Box::pin(join_all((0..seats::PARTS).map(|part| self.poll_part(sync, poll, part))))
    }

    fn revisions<'a>(
        &'a self,
        gateway: &'a str,
        report: Option<Report<'a>>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let arguments = (LIVE_MS, MAX_REPLICAS, report.map(|report| (report.replica, report.revision)));
            self.run(&self.replicas, &[format!("postern:1:{{{gateway}}}:replicas")], arguments).await
        })
    }

    /// Goes through the indexes a page at a time, so that the store is never held up for long.
    fn most_used<'a>(
        &'a self,
        gateway: &'a str,
        count: usize,
        search: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Counter>>> {
        Box::pin(async move {
            let mut counters = Vec::new();
            for digit in 0..DIGITS {
                let prefix = prefix(gateway, &format!("{digit:x}"));
                let mut cursor = "0".to_owned();
                loop {
                    let page: Vec<(String, String, u64, u64, u64)>;
                    (cursor, page) =
                        self.run(&self.list, &[format!("{prefix}index")], (&prefix, &cursor, PAGE)).await?;
                    counters.retain(|known: &Counter| page.iter().all(|(id, ..)| *id != known.id));
                    let page = page.into_iter().filter(|(_, label, ..)| label_has(label, search));
                    counters.extend(page.map(|(id, label, limit, used, reset_ms)| Counter {
                        id,
                        label,
                        limit,
                        used,
                        reset_ms,
                        refused: 0,
                    }));
                    keep_most_used(&mut counters, count);
                    if cursor == "0" {
                        break;
                    }
                }
            }
            Ok(counters)
        })
    }

    fn share<'a>(&'a self, note: &'a Note) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let key = format!("postern:1:{{{}}}:refresh:{}", note.gateway, note.name);
            let (mut write, mut read) = (redis::cmd("SET"), redis::cmd("GET"));
            write
                .arg(&key)
                .arg(&note.value)
                .arg("PX")
                .arg(note.lasts.as_millis() as u64)
                .arg(note.is_a_claim.then_some("NX"));
            if self.shards.send::<Option<String>>(&key, write).await?.is_some() {
                return Ok(None);
            }
            read.arg(&key);
            // If the value has ended meanwhile, the caller claims again.
            Ok(Some(self.shards.send::<Option<String>>(&key, read).await?.unwrap_or_default()))
        })
    }

    fn reset<'a>(&'a self, gateway: &'a str, id: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let key = format!("{}{id}", prefix(gateway, id));
            let mut command = redis::cmd("DEL");
            command.arg(&key);
            self.shards.send(&key, command).await
        })
    }
}
