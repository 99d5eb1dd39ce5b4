//! The store that several servers share.

use std::fmt;
use std::time::Duration;

use ::redis::aio::{ConnectionManager, ConnectionManagerConfig};
use ::redis::io::tcp::TcpSettings;
use ::redis::{Client, InfoDict, IntoConnectionInfo, RedisError, Script, cmd};

use super::{Reply, Store, StoreError, Swap, Swapped};
use crate::ledger::FormatError;
use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::time::millis;

const VERSION: u32 = 1;
const VERSION_KEY: &str = "redrive:format";
const INDEX_KEY: &str = "redrive:expiry";
const SLOT_PREFIX: &[u8] = b"redrive:slot:";
const PATIENCE: Duration = Duration::from_secs(5);
/// Lua's numbers are exact up to 2⁵³, and the clock is added to this.
const LONGEST_MILLIS: i64 = 1 << 52;

/// Keeps records in Redis 6.2 or later, or Valkey, under keys that start with `redrive:`.
///
/// Each swap is one script, so it is atomic across servers. Keys expire by Redis's clock. A lost
/// connection is made again.
#[derive(Clone)]
pub struct RedisStore {
    connection: ConnectionManager,
    script: Script,
}

/// Who makes sure that Redis never forgets a live key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The store refuses a server that has no append-only file, or that evicts keys.
    Checked,
    /// You do, as with a hosted service that is durable by other means.
    Trusted,
}

impl RedisStore {
    /// Connects to `url`, such as `redis://127.0.0.1:6379/0`, with [`Durability::Checked`].
    ///
    /// # Errors
    /// If Redis cannot be reached, could forget keys, or holds a ledger in a newer format.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(url, Durability::Checked).await
    }

    /// Connects to `url`.
    ///
    /// # Errors
    /// As [`RedisStore::connect`].
    pub async fn connect_with(url: &str, durability: Durability) -> Result<Self, StoreError> {
        let tcp = TcpSettings::default().set_nodelay(true);
        // Or a connection to a machine that has vanished is kept for a quarter of an hour.
        #[cfg(target_os = "linux")]
        let tcp = tcp.set_user_timeout(2 * PATIENCE);
        let address = url.into_connection_info().map_err(failed)?.set_tcp_settings(tcp);
        // While Redis is down a request must get its 503 at once; the next one reconnects.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let client = Client::open(address).map_err(failed)?;
        let mut connection =
            ConnectionManager::new_with_config(client, config).await.map_err(failed)?;

        if durability == Durability::Checked {
            check_settings(&cmd("INFO").query_async(&mut connection).await.map_err(failed)?)?;
        }
        let mut version = ::redis::pipe();
        version.set_nx(VERSION_KEY, VERSION).ignore().get(VERSION_KEY);
        match version.query_async(&mut connection).await.map_err(failed)? {
            (VERSION,) => Ok(Self { connection, script: Script::new(include_str!("swap.lua")) }),
            (0,) => Err(StoreError::new(FormatError::Damaged)),
            (newer,) => Err(StoreError::new(FormatError::Newer(newer))),
        }
    }
}

/// Reads `INFO`, because hosted services forbid `CONFIG`.
fn check_settings(info: &InfoDict) -> Result<(), StoreError> {
    let is = |name, value| info.get::<String>(name).is_some_and(|found| found == value);
    if !is("aof_enabled", "1") {
        return Err(StoreError::new(
            "Redis would forget keys when it restarts, and retries would then run twice; start it \
             with `--appendonly yes --appendfsync always`, or connect with Durability::Trusted",
        ));
    }
    if !is("maxmemory_policy", "noeviction") && !is("maxmemory", "0") {
        return Err(StoreError::new(
            "Redis would evict live keys, and retries would then run twice; start it with \
             `--maxmemory-policy noeviction`",
        ));
    }
    Ok(())
}

fn failed(error: RedisError) -> StoreError {
    StoreError::new(format!("Redis: {error}"))
}

impl Store for RedisStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(async move {
            let (new, retention) = swap.new.unwrap_or_default();
            let mut call = self.script.key([SLOT_PREFIX, swap.slot.as_bytes()].concat());
            call.key(INDEX_KEY)
                .arg(swap.expected.as_deref().unwrap_or_default())
                .arg(&new[..])
                .arg(millis(retention).min(LONGEST_MILLIS))
                .arg(swap.max_keys)
                .arg(RECLAIM_PER_WRITE);
            match call.invoke_async::<(u8, Vec<u8>)>(&mut self.connection.clone()).await {
                Ok((0, _)) => Ok(Swapped::Done),
                Ok((1, found)) => Ok(Swapped::Found((!found.is_empty()).then(|| found.into()))),
                Ok(_) => Ok(Swapped::Full),
                Err(error) if error.code() == Some("OOM") => Ok(Swapped::Full),
                Err(error) => Err(failed(error)),
            }
        })
    }

    fn held(&self) -> Reply<'_, u64> {
        Box::pin(async {
            let mut connection = self.connection.clone();
            cmd("ZCARD").arg(INDEX_KEY).query_async(&mut connection).await.map_err(failed)
        })
    }
}

/// Leaves out the connection, which knows the password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
