//! The embedded store.

use std::path::Path;
use std::thread;

use bytes::Bytes;

use super::queue::{Job, Queue};
use super::{Page, Reply, Store, StoreError, Swap, Swapped, Used};
use crate::ledger::Account;

mod disk;
mod files;
mod schema;
mod transaction;
mod worker;

use worker::Worker;

/// Keeps records in a file of its own, which survives a crash or a power cut. Processes on one
/// machine can share the file.
///
/// A thread of its own does the I/O, so the runtime never blocks, and requests that arrive
/// together share one `fsync`. The thread ends when the last clone is dropped.
///
/// Beside a database called `keys.db`, it holds up to 16 MB in `keys.db-reserve`, which it gives up
/// if another program fills the disk. If the database is changed under a running server, the server
/// renames its log to `keys.db-wal.old`, because that log would corrupt any other database. If you
/// put the original `keys.db` back, rename the log to `keys.db-wal` again.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    queue: Queue,
    capacity: Option<u64>,
}

impl SqliteStore {
    /// Opens the file, or creates it for its owner's eyes only. This call blocks.
    ///
    /// # Errors
    /// If the file cannot be opened, is some other database, or is in a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let worker = Worker::open(path.as_ref())?;
        let (capacity, (queue, inbox)) = (worker.capacity(), Queue::new());
        let thread = thread::Builder::new().name("redrive-sqlite".into());
        thread.spawn(move || worker.serve(inbox)).map_err(StoreError::new)?;
        Ok(Self { queue, capacity })
    }
}

impl Store for SqliteStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        self.queue.swap(swap)
    }

    fn held(&self) -> Reply<'_, u64> {
        self.queue.ask(Job::Held)
    }

    fn used(&self, account: Account) -> Reply<'_, Option<Used>> {
        self.queue.ask(|answer| Job::Used(account, answer))
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        self.queue.ask(|answer| Job::List(from.unwrap_or_default(), answer))
    }

    fn accept_loss(&self) -> Reply<'_, ()> {
        self.queue.ask(Job::AcceptLoss)
    }

    fn capacity(&self) -> Option<u64> {
        self.capacity
    }
}
