//! The store in Redis.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ::redis::io::tcp::TcpSettings;
use ::redis::{Client, IntoConnectionInfo, Script, cmd};
use bytes::Bytes;
use redrive::UnixTime;

use super::witness::{JUMP_MILLIS, Mark, TICK, Witness, server_name};
use super::{PAGE, Page, RECLAIM_WHEN_FULL, Reply, Store, StoreError, Swap, Swapped, Used};
use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::ledger::{Account, Slot};
use crate::time::millis;

mod line;

pub use line::Durability;
use line::{Line, VERSION, VERSION_KEY, failed};

const INDEX_KEY: &str = "redrive:expiry";
const ACCOUNTS_KEY: &str = "redrive:accounts";
/// What the script takes after the slot's own key.
const KEYS: [&str; 6] =
    [INDEX_KEY, "redrive:ledger", ACCOUNTS_KEY, "redrive:losses", "redrive:marks", VERSION_KEY];
const SLOT_PREFIX: &str = "redrive:slot:";
/// The zero and the account that come before a record.
const VALUE_PREFIX: usize = 9;
/// About what Redis spends on a key's name and its place in the index. It counts toward the quota.
const KEY_OVERHEAD: usize = 256;
/// Lua's numbers are exact up to 2⁵³, and the clock is added to this.
const LONGEST_MILLIS: i64 = 1 << 52;

/// Keeps records in Redis 6.2 or later, or Valkey, under keys that start with `redrive:`.
///
/// Each swap is one script, so it is atomic across servers. After an error it connects again, and
/// so follows an address that has moved to a new primary.
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    client: Client,
    durability: Durability,
    script: Script,
    line: tokio::sync::Mutex<Arc<Line>>,
    capacity: Option<u64>,
    name: i64,
    witness: Mutex<Witness>,
}

impl RedisStore {
    /// Connects to `url`, such as `redis://127.0.0.1:6379/0`, with [`Durability::Checked`].
    ///
    /// # Errors
    /// If Redis cannot be reached, could forget keys, is a replica or in cluster mode, or holds a
    /// ledger in a newer format.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(url, Durability::Checked).await
    }

    /// Connects to `url`.
    ///
    /// # Errors
    /// As [`RedisStore::connect`].
    pub async fn connect_with(url: &str, durability: Durability) -> Result<Self, StoreError> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let address = url.into_connection_info().map_err(failed)?.set_tcp_settings(tcp);
        let client = Client::open(address).map_err(failed)?;
        let line = Line::open(&client, durability).await?;
        let script = Script::new(&format!(
            "local VERSION, SLOT_PREFIX, KEY_OVERHEAD = {VERSION}, '{SLOT_PREFIX}', {KEY_OVERHEAD} \
             local JUMP_MILLIS = {JUMP_MILLIS} \
             local RECLAIM_PER_WRITE, RECLAIM_WHEN_FULL = {RECLAIM_PER_WRITE}, {RECLAIM_WHEN_FULL} {}",
            include_str!("swap.lua")
        ));
        let (capacity, line) = (line.maxmemory, Arc::new(line).into());
        let (name, witness) = (server_name()?, Mutex::default());
        let shared = Shared { client, durability, script, line, capacity, name, witness };
        let store = Self(Arc::new(shared));
        // A store that has lost keys still connects, or nobody could accept the loss.
        StoreError::unless_loss(store.run(nothing(), false).await.map(drop))?;
        tokio::spawn(watch(Arc::downgrade(&store.0)));
        Ok(store)
    }

    async fn line(&self) -> Result<Arc<Line>, StoreError> {
        let mut line = self.0.line.lock().await;
        if !line.is_sound() {
            *line = Arc::new(Line::open(&self.0.client, self.0.durability).await?);
        }
        Ok(line.clone())
    }

    fn witness(&self) -> MutexGuard<'_, Witness> {
        self.0.witness.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(&self, swap: Swap, accept_loss: bool) -> Result<Swapped, StoreError> {
        let line = self.line().await?;
        let ((new, retention), seen) = (swap.new.unwrap_or_default(), self.witness().expects());
        let mut call = self.0.script.key(key(swap.slot.as_bytes()));
        call.key(&KEYS)
            .arg(swap.expected.as_deref().unwrap_or_default())
            .arg(&new[..])
            .arg(&swap.slot.account().0[..])
            .arg(accept_loss)
            .arg(millis(retention).min(LONGEST_MILLIS))
            .arg(&[swap.max_keys, swap.max_account_keys, swap.max_account_bytes])
            .arg(&[seen.identity, seen.progress, seen.time, self.0.name]);
        let (outcome, found, identity, progress, time): (u8, Vec<u8>, _, _, _) =
            line.ask(|mut redis| async move { call.invoke_async(&mut redis).await }).await?;
        let swapped = match outcome {
            0 => Swapped::Done,
            1 => Swapped::Found((!found.is_empty()).then(|| found.into())),
            2 => Swapped::Full,
            3 => Swapped::OverQuota,
            _ => return Err(StoreError::lost(String::from_utf8_lossy(&found))),
        };
        self.witness().saw(Mark { identity, progress, time });
        Ok(swapped)
    }

    async fn page(&self, cursor: &[u8]) -> Result<Page, StoreError> {
        let line = self.line().await?;
        let mut scan = cmd("ZSCAN");
        scan.arg(INDEX_KEY).arg(cursor).arg("COUNT").arg(PAGE);
        let (next, entries): (Vec<u8>, Vec<Vec<u8>>) =
            line.ask(|mut redis| async move { scan.query_async(&mut redis).await }).await?;
        // Members and their scores take turns.
        let hashes = entries.iter().step_by(2).filter_map(|member| member[..].try_into().ok());
        let slots: Vec<_> = hashes.map(Slot::from_bytes).collect();
        let mut reads = ::redis::pipe();
        for slot in &slots {
            reads.getrange(key(slot.as_bytes()), 0, (VALUE_PREFIX + Page::START) as isize);
        }
        let starts: Vec<Vec<u8>> = match slots[..] {
            [] => Vec::new(),
            _ => line.ask(|mut redis| async move { reads.query_async(&mut redis).await }).await?,
        };
        let record = |start: Vec<u8>| match start.split_at_checked(VALUE_PREFIX) {
            Some(([0, ..], record)) => Bytes::copy_from_slice(record),
            _ => start.into(),
        };
        let slots = slots.into_iter().zip(starts.into_iter().map(record)).collect();
        Ok(Page { slots, next: (next != b"0").then(|| next.into()) })
    }
}

/// Only this server can tell the others that its keys are gone, so it looks even while it is idle.
async fn watch(store: Weak<Shared>) {
    loop {
        tokio::time::sleep(TICK).await;
        let Some(store) = store.upgrade().map(RedisStore) else { return };
        _ = store.run(nothing(), false).await;
    }
}

fn key(hash: &[u8; 32]) -> Vec<u8> {
    [SLOT_PREFIX.as_bytes(), hash].concat()
}

/// A swap that only makes the script's checks.
fn nothing() -> Swap {
    Swap::read(Slot::from_bytes([0; 32]), UnixTime::from_millis(0))
}

impl Store for RedisStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(self.run(swap, false))
    }

    fn held(&self) -> Reply<'_, u64> {
        let count =
            |mut redis| async move { cmd("ZCARD").arg(INDEX_KEY).query_async(&mut redis).await };
        Box::pin(async move { self.line().await?.ask(count).await })
    }

    fn used(&self, account: Account) -> Reply<'_, Option<Used>> {
        let mut read = cmd("HMGET");
        read.arg(ACCOUNTS_KEY).arg(&[b"k", b"b"].map(|field| [&account.0[..], field].concat()));
        Box::pin(async move {
            let read = |mut redis| async move { read.query_async(&mut redis).await };
            let (keys, bytes): (Option<u64>, Option<u64>) = self.line().await?.ask(read).await?;
            Ok(Some(Used { keys: keys.unwrap_or(0), bytes: bytes.unwrap_or(0) }))
        })
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        Box::pin(async move { self.page(from.as_deref().unwrap_or(b"0")).await.map(Some) })
    }

    fn accept_loss(&self) -> Reply<'_, ()> {
        Box::pin(async { self.run(nothing(), true).await.map(drop) })
    }

    fn capacity(&self) -> Option<u64> {
        self.0.capacity
    }
}

/// Leaves out the client, which knows the password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
