//! One connection to one server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionInfo, FromRedisValue, InfoDict, Pipeline, RedisResult};

/// Well inside the filter's own timeout.
pub(super) const TIMEOUT: Duration = Duration::from_millis(700);

pub(super) struct Node {
    pub(super) info: ConnectionInfo,
    /// It is new with each start of the server.
    pub(super) run_id: String,
    pub(super) is_in_a_cluster: bool,
    connection: MultiplexedConnection,
    is_broken: AtomicBool,
}

impl Node {
    pub(super) async fn connect(info: ConnectionInfo) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut connection =
            Client::open(info.clone())?.get_multiplexed_async_connection_with_config(&config).await?;
        let facts: InfoDict = redis::cmd("INFO").query_async(&mut connection).await?;
        Ok(Self {
            info,
            run_id: facts.get("run_id").unwrap_or_default(),
            is_in_a_cluster: facts.get("cluster_enabled") == Some(1),
            connection,
            is_broken: AtomicBool::new(false),
        })
    }

    /// Once this is true it stays so, and a new connection is needed.
    pub(super) fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }

    /// Only the last command's reply is read.
    pub(super) async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let mut connection = self.connection.clone();
        let replies =
            redis::aio::ConnectionLike::req_packed_commands(&mut connection, commands, commands.len() - 1, 1);
        let reply = replies.await.and_then(|mut replies| replies.pop().unwrap_or_default().extract_error());
        // A primary that has been demoted says READONLY.
        if reply.as_ref().is_err_and(|error| {
            error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
        }) {
            self.is_broken.store(true, Ordering::Relaxed);
        }
        Ok(T::from_redis_value(reply?)?)
    }
}
