//! A connection to a Redis that is fit to hold keys.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ::redis::aio::MultiplexedConnection;
use ::redis::{AsyncConnectionConfig, Client, InfoDict, RedisError, RedisResult, cmd};

use super::{INDEX_KEY, SLOT_PREFIX};
use crate::ledger::FormatError;
use crate::store::{PAGE, StoreError};

pub(super) const VERSION: u32 = 3;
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
            None | Some(VERSION) => {}
            Some(1..VERSION) => upgrade(&mut connection).await.map_err(failed)?,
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

/// Format 1 gave each key an expiry, by which Redis could evict it, and format 2 left those in
/// place. The index has the same times. `PERSIST` comes first, as it is allowed at `maxmemory`.
async fn upgrade(connection: &mut MultiplexedConnection) -> RedisResult<()> {
    let script = format!(
        "redis.call('PERSIST', KEYS[2])
         local cursor, entries = unpack(redis.call('ZSCAN', KEYS[1], ARGV[1], 'COUNT', {PAGE}))
         for at = 1, #entries, 2 do redis.call('PERSIST', '{SLOT_PREFIX}' .. entries[at]) end
         if cursor == '0' then redis.call('SET', KEYS[2], {VERSION}) end
         return cursor"
    );
    let mut cursor = 0_u64;
    loop {
        let mut step = cmd("EVAL");
        step.arg(&script).arg(2).arg(INDEX_KEY).arg(VERSION_KEY).arg(cursor);
        cursor = step.query_async(connection).await?;
        if cursor == 0 {
            return Ok(());
        }
    }
}

fn check_settings(info: &InfoDict, durability: Durability) -> Result<(), &'static str> {
    let is = |name, value| info.get::<String>(name).is_some_and(|found| found == value);
    // The `volatile-` policies evict only keys that have an expiry, and the store gives none one.
    let policy = info.get::<String>("maxmemory_policy").unwrap_or_default();
    let spares_keys = policy == "noeviction" || policy.starts_with("volatile-");
    if is("cluster_enabled", "1") {
        Err("Redis is in cluster mode, where one script cannot reach all of the ledger's keys; \
             use a Redis with one primary")
    } else if is("role", "slave") {
        Err("this Redis is a read-only replica; give the address of the primary")
    } else if durability == Durability::Checked && !is("aof_enabled", "1") {
        Err("Redis would forget keys when it restarts, and retries would then run twice; start it \
             with `--appendonly yes --appendfsync always`, or connect with Durability::Trusted")
    } else if !spares_keys && !is("maxmemory", "0") {
        Err("Redis would evict live keys, and retries would then run twice; start it with \
             `--maxmemory-policy noeviction`, or one of the `volatile-` policies")
    } else {
        Ok(())
    }
}

pub(super) fn failed(error: RedisError) -> StoreError {
    StoreError::new(format!("Redis: {error}"))
}
