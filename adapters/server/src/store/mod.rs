//! Where the ledger keeps its records.
//!
//! A store knows none of the rules. It keeps bytes until they expire, and swaps them atomically.
//! [`conformance`] tests one of your own.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use redrive::UnixTime;

use crate::ledger::Slot;

mod conformance;
mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "redis")]
pub use self::redis::{Durability, RedisStore};
pub use conformance::conformance;
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// A store's answer, when it comes.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Keeps each slot's bytes until they expire, and never drops them sooner.
pub trait Store: Send + Sync + 'static {
    /// Makes the swap atomically. It must be durable before the reply says [`Swapped::Done`].
    /// After an error, or when the future is dropped, it may or may not have been made.
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped>;

    /// How many slots take up room, with those that have expired and are not yet reclaimed.
    fn held(&self) -> Reply<'_, u64>;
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
    /// The caller's clock. A store that several machines share should expire by its own.
    pub now: UnixTime,
    /// An empty slot is not filled while this many are live.
    pub max_keys: u64,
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
}

/// A store could not be opened, reached or read.
#[derive(Debug)]
pub struct StoreError(Box<dyn Error + Send + Sync>);

impl StoreError {
    /// Wraps the cause, which may be a message. It is logged, so it must hold no credentials.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

impl<S: Store + ?Sized> Store for std::sync::Arc<S> {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        S::swap(self, swap)
    }

    fn held(&self) -> Reply<'_, u64> {
        S::held(self)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "store of idempotency keys: {}", self.0)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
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
        }
    }
}
