//! Where the ledger keeps its records.
//!
//! A store knows none of the rules. It keeps bytes until they expire, and swaps them atomically.
//! [`conformance`] tests one of your own.

use std::error::Error;
use std::fmt;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redrive::UnixTime;

use crate::ledger::{Account, Slot};

mod conformance;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod queue;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
mod witness;

#[cfg(feature = "redis")]
pub use self::redis::{Durability, RedisStore};
pub use conformance::conformance;
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// How many expired keys a store reclaims before it says that there is no room for a new one.
const RECLAIM_WHEN_FULL: usize = 256;
/// How many slots the built-in stores list at a time.
const PAGE: usize = 1000;

/// A store's answer, when it comes.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Keeps each slot's bytes until they expire, and never drops them sooner.
pub trait Store: Send + Sync + 'static {
    /// Makes the swap atomically. It must be durable before the reply says [`Swapped::Done`].
    /// After an error, or when the future is dropped, it may or may not have been made.
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped>;

    /// How many slots take up room, with those that have expired and are not yet reclaimed.
    /// Like every count here, and so the limits in a [`Swap`], it may lag by a few seconds.
    fn held(&self) -> Reply<'_, u64>;

    /// What counts toward an account's quota. The default is `None`: the store does not say.
    fn used(&self, _account: Account) -> Reply<'_, Option<Used>> {
        Box::pin(ready(Ok(None)))
    }

    /// Lists some slots, from the start or from an earlier [`Page::next`]. A walk through all
    /// pages must meet each slot that is live throughout it, and may meet others or one twice.
    /// The default is `None`: the store cannot list.
    fn list(&self, _from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        Box::pin(ready(Ok(None)))
    }

    /// Ends the refusals of a store that has [lost keys](StoreError::lost).
    fn accept_loss(&self) -> Reply<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    /// The most bytes that it can ever hold, if it knows.
    fn capacity(&self) -> Option<u64> {
        None
    }
}

/// A compare-and-swap on one slot. With neither `expected` nor `new`, it is a read.
#[derive(Clone)]
pub struct Swap {
    /// The slot.
    pub slot: Slot,
    /// What it must hold. An expired slot holds nothing.
    pub expected: Option<Bytes>,
    /// What it then holds, and for how long.
    pub new: Option<(Bytes, Duration)>,
    /// The caller's clock, which never jumps while its process lives. A store that several
    /// machines share should expire by its own.
    pub now: UnixTime,
    /// An empty slot is not filled while this many are live.
    pub max_keys: u64,
    /// Nor while its [account](Slot::account) has this many. A slot that is replaced stays with
    /// the account that filled it.
    pub max_account_keys: u64,
    /// Nor while its account's values take this many bytes.
    pub max_account_bytes: u64,
}

impl Swap {
    /// A read of `slot`, with no limits. Set `expected` and `new` to make it a write.
    pub fn read(slot: Slot, now: UnixTime) -> Self {
        Self {
            slot,
            expected: None,
            new: None,
            now,
            max_keys: u64::MAX,
            max_account_keys: u64::MAX,
            max_account_bytes: u64::MAX,
        }
    }

    /// Why an empty slot may not be filled, given all keys and the account's keys and bytes.
    fn refusal(&self, held: u64, Used { keys, bytes }: Used) -> Option<Swapped> {
        let over_quota = keys >= self.max_account_keys || bytes >= self.max_account_bytes;
        (held >= self.max_keys)
            .then_some(Swapped::Full)
            .or(over_quota.then_some(Swapped::OverQuota))
    }
}

/// The room that one account takes up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    /// Its keys, with those that have expired and are not yet reclaimed.
    pub keys: u64,
    /// The bytes of their records.
    pub bytes: u64,
}

/// One step of [`Store::list`].
#[derive(Clone, Debug)]
pub struct Page {
    /// Each slot, with the first [`Page::START`] bytes of its value, or more.
    pub slots: Vec<(Slot, Bytes)>,
    /// Where to go on, unless this is the end.
    pub next: Option<Bytes>,
}

impl Page {
    /// How much of a value tells how far its work has come. It is short of any response.
    pub const START: usize = 50;

    /// A page of a store that lists in order, whose `next` is the last slot.
    fn in_order(slots: Vec<(Slot, Bytes)>) -> Self {
        Self { next: slots.last().map(|(slot, _)| Bytes::copy_from_slice(slot.as_bytes())), slots }
    }
}

/// What came of a [`Swap`].
#[derive(Clone, PartialEq, Eq)]
pub enum Swapped {
    /// The slot held what was expected, and now holds the new value.
    Done,
    /// Nothing changed, because the slot holds this.
    Found(Option<Bytes>),
    /// Nothing changed, because there is no room for another key.
    Full,
    /// Nothing changed, because the account has no room for another key.
    OverQuota,
}

/// A store could not be opened, reached or read.
#[derive(Clone, Debug)]
pub struct StoreError {
    cause: Arc<dyn Error + Send + Sync>,
    lost: bool,
}

impl StoreError {
    /// Wraps the cause, which may be a message. It is logged, so it must hold no credentials.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { cause: cause.into().into(), lost: false }
    }

    /// The store has lost live keys. It changed nothing, and will fail in this way until
    /// [`Store::accept_loss`] is called.
    pub fn lost(how: impl fmt::Display) -> Self {
        let message = format!(
            "{how}, so retries could run twice; keyed requests are refused until \
             Ledger::accept_loss is called"
        );
        Self { lost: true, ..Self::new(message) }
    }

    /// Whether it was made by [`StoreError::lost`].
    pub fn is_loss(&self) -> bool {
        self.lost
    }

    #[cfg(any(feature = "postgres", feature = "redis"))]
    fn unless_loss(result: Result<(), Self>) -> Result<(), Self> {
        result.or_else(|error| if error.lost { Ok(()) } else { Err(error) })
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        S::swap(self, swap)
    }

    fn held(&self) -> Reply<'_, u64> {
        S::held(self)
    }

    fn used(&self, account: Account) -> Reply<'_, Option<Used>> {
        S::used(self, account)
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        S::list(self, from)
    }

    fn accept_loss(&self) -> Reply<'_, ()> {
        S::accept_loss(self)
    }

    fn capacity(&self) -> Option<u64> {
        S::capacity(self)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "store of idempotency keys: {}", self.cause)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}

impl fmt::Debug for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swap").field("slot", &self.slot).finish_non_exhaustive()
    }
}

impl fmt::Debug for Swapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("Done"),
            Self::Found(None) => f.write_str("Found(nothing)"),
            Self::Found(Some(bytes)) => write!(f, "Found({} bytes)", bytes.len()),
            Self::Full => f.write_str("Full"),
            Self::OverQuota => f.write_str("OverQuota"),
        }
    }
}
