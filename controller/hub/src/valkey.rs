//! Accounts in Valkey or Redis, standalone or cluster. Each change is one script, on the store's own clock.
//!
//! | Key | Holds |
//! |---|---|
//! | `postern:1:{<gateway>/<digit>}:<bucket>-<window>` | A hash: `ends`, `leased`, `limit`, `label`, `holders`, and `r:<replica>` |
//! | `postern:1:{<gateway>/<digit>}:index` | Those accounts' names, scored by their ends |
//! | `postern:1:{<gateway>}:replicas` | A hash from replica to `<time> <revision>` |
//!
//! The digit is the bucket's first, which spreads a Gateway over 16 slots. The 1 is the layout's version.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures::future::BoxFuture;
use postern_shared::hub::{Grant, LIVE_MS, LeaseRequest, Sync};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    Client, Cmd, FromRedisValue, Pipeline, RedisFuture, RedisResult, Script, ScriptInvocation, Value,
};
use tokio::sync::Mutex;

use crate::store::{Counter, MAX_REPLICAS, QuotaStore, Report, account_name, keep_most_used};

/// Well inside the filter's own timeout.
const TIMEOUT: Duration = Duration::from_millis(700);
const PAGE: usize = 500;

pub(super) struct Valkey {
    client: Client,
    /// Dropped after any failure, and made again on the next use.
    connection: Mutex<Option<Connection>>,
    settle: Script,
    replicas: Script,
    list: Script,
}

#[derive(Clone)]
enum Connection {
    Standalone(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Standalone(connection) => connection.req_packed_command(command),
            Self::Cluster(connection) => connection.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Standalone(connection) => connection.req_packed_commands(pipeline, offset, count),
            Self::Cluster(connection) => connection.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        0
    }
}

fn prefix(gateway: &str, account: &str) -> String {
    format!("postern:1:{{{gateway}/{account:.1}}}:")
}

impl Valkey {
    pub(super) fn new(url: &str) -> Result<Self> {
        Ok(Self {
            // Not the library's message, which could quote a password.
            client: Client::open(url).map_err(|_| {
                anyhow!("the store's URL is invalid; write redis://[user:password@]host[:port] or rediss://…")
            })?,
            connection: Mutex::default(),
            settle: Script::new(include_str!("valkey/settle.lua")),
            replicas: Script::new(include_str!("valkey/replicas.lua")),
            list: Script::new(include_str!("valkey/list.lua")),
        })
    }

    async fn connect(&self) -> RedisResult<Connection> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let mut standalone = self.client.get_multiplexed_async_connection().await?;
        let info: String = redis::cmd("INFO").arg("cluster").query_async(&mut standalone).await?;
        let connection = match info.contains("cluster_enabled:1") {
            true => Connection::Cluster(
                ClusterClient::new([self.client.get_connection_info().clone()])?
                    .get_async_connection()
                    .await?,
            ),
            false => Connection::Standalone(standalone),
        };
        Ok(slot.insert(connection).clone())
    }

    async fn with<T, F: Future<Output = RedisResult<T>>>(
        &self,
        act: impl FnOnce(Connection) -> F,
    ) -> Result<T> {
        let result = tokio::time::timeout(TIMEOUT, async { act(self.connect().await?).await }).await;
        let result = result.context("the store did not answer in time").and_then(|answer| Ok(answer?));
        if let (Err(_), Ok(mut slot)) = (&result, self.connection.try_lock()) {
            *slot = None;
        }
        result
    }

    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        self.with(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    async fn settle_one(&self, sync: &Sync, ask: &LeaseRequest) -> Result<Grant> {
        let name = account_name(ask);
        let (prefix, (returned, returned_window)) =
            (prefix(&sync.gateway, &name), ask.give_back.unwrap_or_default());
        let mut script = self.settle.key(format!("{prefix}{name}"));
        script.key(format!("{prefix}index")).arg(&name).arg(&sync.replica).arg(&ask.label);
        script.arg(&[sync.sequence, ask.limit, ask.window_ms, ask.need, ask.want, returned, returned_window]);
        let (granted, remaining, window, ttl_ms) = self.run(&script).await?;
        Ok(Grant { granted, remaining, window, ttl_ms })
    }
}

impl QuotaStore for Valkey {
    fn is_shared(&self) -> bool {
        true
    }

    fn settle<'a>(&'a self, sync: &'a Sync) -> BoxFuture<'a, Result<Vec<Grant>>> {
        Box::pin(async move {
            futures::future::try_join_all(sync.asks.iter().map(|ask| self.settle_one(sync, ask))).await
        })
    }

    fn revisions<'a>(
        &'a self,
        gateway: &'a str,
        report: Option<Report<'a>>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let mut script = self.replicas.key(format!("postern:1:{{{gateway}}}:replicas"));
            script.arg(LIVE_MS).arg(MAX_REPLICAS).arg(report.map(|report| (report.replica, report.revision)));
            self.run(&script).await
        })
    }

    /// Goes through the indexes a page at a time, so that the store is never held up for long.
    fn most_used<'a>(&'a self, gateway: &'a str, count: usize) -> BoxFuture<'a, Result<Vec<Counter>>> {
        Box::pin(async move {
            let mut counters = Vec::new();
            for digit in 0..16 {
                let prefix = prefix(gateway, &format!("{digit:x}"));
                let mut cursor = "0".to_owned();
                loop {
                    let mut script = self.list.key(format!("{prefix}index"));
                    script.arg(&prefix).arg(&cursor).arg(PAGE);
                    let page: Vec<(String, String, u64, u64, u64)>;
                    (cursor, page) = self.run(&script).await?;
                    counters.retain(|known: &Counter| page.iter().all(|(id, ..)| *id != known.id));
                    counters.extend(page.into_iter().map(|(id, label, limit, used, reset_ms)| Counter {
                        id,
                        label,
                        limit,
                        used,
                        reset_ms,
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

    fn reset<'a>(&'a self, gateway: &'a str, id: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let key = format!("{}{id}", prefix(gateway, id));
            self.with(|mut connection| async move {
                redis::cmd("DEL").arg(key).query_async(&mut connection).await
            })
            .await
        })
    }
}
