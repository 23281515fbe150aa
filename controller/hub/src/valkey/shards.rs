//! Keeps track of which server has which keys, and sends each command to it.
//!
//! The `redis` crate's client for clusters holds up all commands while it looks for a node that does not answer.
//! Here a task of its own does the looking. Meanwhile that node's commands fail at once, and the others' go on.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures::future::{join_all, select_ok};
use redis::cluster_routing::Slot;
use redis::sentinel::Sentinel;
use redis::{Cmd, ConnectionInfo, FromRedisValue, Value};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::address::{StoreAddress, sibling};
use super::node::{Node, TIMEOUT};

const SLOTS: u16 = 16_384;
/// This finds a dead server before a request does, and keeps an idle connection open.
const PING_PERIOD: Duration = Duration::from_secs(1);
const RETRY_PERIOD: Duration = Duration::from_millis(100);

/// A `Slot` can be hashed, but it neither gives its number nor has an order.
static SLOT_NUMBERS: LazyLock<HashMap<Slot, u16>> =
    LazyLock::new(|| (0..SLOTS).filter_map(|number| Some((Slot::new(number)?, number))).collect());

pub(super) struct Shards {
    /// It is absent until the first try at connecting has ended.
    layout: watch::Receiver<Option<Arc<Layout>>>,
    is_outdated: Arc<Notify>,
    _keeper: JoinSet<()>,
}

/// A store that is no cluster has one shard.
#[derive(Default)]
struct Layout {
    is_cluster: bool,
    /// Only those whose primaries could be reached.
    shards: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// Replicas too, since any of them can tell of a failover.
    known: Vec<ConnectionInfo>,
    /// Why a slot has no shard.
    fault: Option<String>,
}

/// What one server says of the store.
struct Description {
    is_cluster: bool,
    primaries: Vec<(RangeInclusive<u16>, ConnectionInfo)>,
    known: Vec<ConnectionInfo>,
}

impl Shards {
    pub(super) fn start(address: StoreAddress) -> Self {
        let ((published, layout), is_outdated) = (watch::channel(None), Arc::new(Notify::new()));
        let mut keeper = JoinSet::new();
        keeper.spawn(keep_current(address, published, is_outdated.clone()));
        Self { layout, is_outdated, _keeper: keeper }
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.layout.borrow().as_ref().is_some_and(|layout| layout.is_cluster)
    }

    /// `key` is one of those that the command has.
    pub(super) async fn send<T: FromRedisValue>(&self, key: &str, command: Cmd) -> Result<T> {
        timeout(TIMEOUT, self.send_and_follow(key, command))
            .await
            .context("the store did not answer in time")?
    }

    async fn send_and_follow<T: FromRedisValue>(&self, key: &str, command: Cmd) -> Result<T> {
        let layout = self.layout.clone().wait_for(Option::is_some).await?.clone().unwrap_or_default();
        let slot = SLOT_NUMBERS[&Slot::for_key(key)];
        let shard = layout.shards.iter().find(|(slots, node)| slots.contains(&slot) && !node.is_broken());
        let (_, node) =
            shard.with_context(|| layout.fault.clone().unwrap_or("the connection is lost".into()))?;

        let error = match node.send(redis::pipe().add_command(command.clone())).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        if node.is_broken() || error.is_cluster_error() {
            self.is_outdated.notify_one();
        }
        // A slot that is being moved is served by its new node.
        let moved_to = error.redirect_node().and_then(|(address, _)| address.rsplit_once(':'));
        let Some((host, Ok(port))) = moved_to.map(|(host, port)| (host, port.parse())) else {
            return Err(error.into());
        };
        let target = layout.connect(sibling(&node.info, host, port)).await?;
        Ok(target.send(redis::pipe().cmd("ASKING").add_command(command)).await?)
    }
}

impl Layout {
    /// Uses a connection that it has, if that still works.
    async fn connect(&self, info: ConnectionInfo) -> Result<Arc<Node>> {
        match self.shards.iter().find(|(_, node)| node.info.addr() == info.addr() && !node.is_broken()) {
            Some((_, node)) => Ok(node.clone()),
            None => {
                let address = info.addr().to_string();
                Node::connect(info)
                    .await
                    .map(Arc::new)
                    .with_context(|| format!("cannot connect to {address}"))
            }
        }
    }

    /// Returns when it is time to ask the servers again.
    async fn wait_until_outdated(&self, is_outdated: &Notify) {
        while self.fault.is_none() && timeout(PING_PERIOD, is_outdated.notified()).await.is_err() {
            let mut ping = redis::pipe();
            ping.cmd("PING");
            let replies = join_all(self.shards.iter().map(|(_, node)| node.send::<()>(&ping))).await;
            if replies.iter().any(Result::is_err) {
                return;
            }
        }
    }

    async fn successor(&self, address: &StoreAddress) -> Self {
        let askable = address.seeds.iter().chain(&self.known);
        let found = select_ok(askable.map(|info| Box::pin(self.describe(address, info.clone())))).await;
        let Description { is_cluster, primaries, known } = match found {
            Ok((description, _)) => description,
            Err(error) => {
                let (shards, known) = (self.shards.clone(), self.known.clone());
                return Self {
                    is_cluster: self.is_cluster,
                    shards,
                    known,
                    fault: Some(format!("{error:#}")),
                };
            }
        };
        // One primary can have many ranges of slots, and gets one connection.
        let mut distinct: Vec<&ConnectionInfo> = primaries.iter().map(|(_, info)| info).collect();
        distinct.sort_by_key(|info| info.addr().to_string());
        distinct.dedup_by(|a, b| a.addr() == b.addr());
        let mut next = Self { is_cluster, known, ..Self::default() };
        if primaries.iter().map(|(slots, _)| slots.len()).sum::<usize>() < SLOTS.into() {
            next.fault = Some("the cluster has slots that no node serves".to_owned());
        }
        for node in join_all(distinct.into_iter().map(|info| self.connect(info.clone()))).await {
            match node {
                Ok(node) => {
                    let own = primaries.iter().filter(|(_, info)| info.addr() == node.info.addr());
                    next.shards.extend(own.map(|(slots, _)| (slots.clone(), node.clone())));
                }
                Err(error) => next.fault = Some(format!("{error:#}")),
            }
        }
        next
    }

    async fn describe(&self, address: &StoreAddress, info: ConnectionInfo) -> Result<Description> {
        let alone = |info| Description {
            is_cluster: false,
            primaries: vec![(0..=SLOTS - 1, info)],
            known: Vec::new(),
        };
        if let Some(monitored) = &address.monitored {
            let mut sentinel = Sentinel::build(vec![info])?;
            let primary =
                timeout(2 * TIMEOUT, sentinel.async_master_for(&monitored.name, Some(&monitored.settings)));
            let primary = primary.await?.context("the sentinels name no primary that answers")?;
            return Ok(alone(primary.get_connection_info().clone()));
        }
        let node = self.connect(info).await?;
        if !node.is_in_a_cluster {
            // Each of several would count by itself.
            anyhow::ensure!(address.seeds.len() == 1, "the URL has several hosts, but they are no cluster");
            return Ok(alone(node.info.clone()));
        }
        let mut description = Description { is_cluster: true, primaries: Vec::new(), known: Vec::new() };
        for range in node.send::<Vec<Vec<Value>>>(redis::pipe().cmd("CLUSTER").arg("SLOTS")).await? {
            let [first, last, primary, replicas @ ..] = range.as_slice() else { continue };
            let slots = u16::from_redis_value_ref(first)?..=u16::from_redis_value_ref(last)?;
            description.primaries.push((slots, member(&node.info, primary)?));
            for server in [primary].into_iter().chain(replicas) {
                let server = member(&node.info, server)?;
                if description.known.iter().all(|known| known.addr() != server.addr()) {
                    description.known.push(server);
                }
            }
        }
        Ok(description)
    }
}

/// Reads one server of a reply to `CLUSTER SLOTS`.
fn member(asked: &ConnectionInfo, server: &Value) -> Result<ConnectionInfo> {
    let Some([host, port, ..]) = server.as_sequence() else {
        return Err(anyhow!("the cluster names no address"));
    };
    let host = Option::<String>::from_redis_value_ref(host)?.unwrap_or_default();
    Ok(sibling(asked, &host, u16::from_redis_value_ref(port)?))
}

async fn keep_current(
    address: StoreAddress,
    published: watch::Sender<Option<Arc<Layout>>>,
    is_outdated: Arc<Notify>,
) {
    let (mut layout, mut run_ids) = (Arc::new(Layout::default()), Vec::new());
    loop {
        let next = Arc::new(layout.successor(&address).await);
        match (&layout.fault, &next.fault) {
            (None, Some(fault)) => tracing::warn!(fault, "the store, or a shard of it, is down"),
            (Some(_), None) => tracing::info!("all of the store is up again"),
            _ => {}
        }
        if next.fault.is_none() {
            let earlier = std::mem::replace(
                &mut run_ids,
                next.shards.iter().map(|(_, node)| node.run_id.clone()).collect(),
            );
            if earlier.iter().any(|id| !run_ids.contains(id)) {
                tracing::warn!(
                    "a primary of the store has restarted or failed over, so counts may have been lost"
                );
            }
        }
        layout = next;
        published.send_replace(Some(layout.clone()));
        sleep(RETRY_PERIOD).await;
        layout.wait_until_outdated(&is_outdated).await;
    }
}
