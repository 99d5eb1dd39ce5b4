//! A connection to a Redis that is fit to hold keys.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ::redis::aio::MultiplexedConnection;
use ::redis::{AsyncConnectionConfig, Client, InfoDict, RedisError, RedisResult, cmd};

use crate::ledger::FormatError;
use crate::store::StoreError;

pub(super) const VERSION: u32 = 2;
pub(super) const VERSION_KEY: &str = "redrive:format";
const PATIENCE: Duration = Duration::from_secs(5);

/// Who makes sure that Redis keeps its data through a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The store refuses a server that has no append-only file.
    Checked,
    /// You do, as with a hosted service that is durable by other means. A server that evicts
    /// keys is still refused.
    Trusted,
}

pub(super) struct Line {
    connection: MultiplexedConnection,
    pub(super) maxmemory: Option<u64>,
    failed: AtomicBool,
    /// When the first command since the last reply was sent.
    silent_since: Mutex<Option<Instant>>,
}

impl Line {
    /// Checks the server anew each time, since the address may now lead to another.
    pub(super) async fn open(client: &Client, durability: Durability) -> Result<Self, StoreError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let mut connection =
            client.get_multiplexed_async_connection_with_config(&config).await.map_err(failed)?;
        // Hosted services forbid `CONFIG`.
        let info: InfoDict = cmd("INFO").query_async(&mut connection).await.map_err(failed)?;
        check_settings(&info, durability).map_err(StoreError::new)?;
        match cmd("GET").arg(VERSION_KEY).query_async(&mut connection).await.map_err(failed)? {
            None | Some(1..=VERSION) => {}
            Some(0) => return Err(StoreError::new(FormatError::Damaged)),
            Some(newer) => return Err(StoreError::new(FormatError::Newer(newer))),
        }
        let maxmemory = info.get("maxmemory").filter(|bytes| *bytes > 0);
        Ok(Self { connection, maxmemory, failed: false.into(), silent_since: None.into() })
    }

    /// After a failover, the old primary keeps its connections and answers `READONLY`, or hangs.
    /// So any error or long silence calls for a new connection.
    pub(super) fn is_sound(&self) -> bool {
        !self.failed.load(Relaxed) && self.silence().is_none_or(|since| since.elapsed() < PATIENCE)
    }

    pub(super) async fn ask<T, F: Future<Output = RedisResult<T>>>(
        &self,
        command: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        self.silence().get_or_insert_with(Instant::now);
        let reply = command(self.connection.clone()).await;
        *self.silence() = None;
        reply.inspect_err(|_| self.failed.store(true, Relaxed)).map_err(failed)
    }

    fn silence(&self) -> MutexGuard<'_, Option<Instant>> {
        self.silent_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_settings(info: &InfoDict, durability: Durability) -> Result<(), &'static str> {
    let is = |name, value| info.get::<String>(name).is_some_and(|found| found == value);
    if is("cluster_enabled", "1") {
        Err("Redis is in cluster mode, where one script cannot reach all of the ledger's keys; \
             use a Redis with one primary")
    } else if is("role", "slave") {
        Err("this Redis is a read-only replica; give the address of the primary")
    } else if durability == Durability::Checked && !is("aof_enabled", "1") {
        Err("Redis would forget keys when it restarts, and retries would then run twice; start it \
             with `--appendonly yes --appendfsync always`, or connect with Durability::Trusted")
    } else if !is("maxmemory_policy", "noeviction") && !is("maxmemory", "0") {
        Err("Redis would evict live keys, and retries would then run twice; start it with \
             `--maxmemory-policy noeviction`")
    } else {
        Ok(())
    }
}

pub(super) fn failed(error: RedisError) -> StoreError {
    StoreError::new(format!("Redis: {error}"))
}
