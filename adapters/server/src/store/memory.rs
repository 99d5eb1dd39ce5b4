//! The store for tests.

use std::future::ready;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::{Reply, Store, Swap, Swapped};
use crate::ledger::Table;
use crate::time::after;

/// Keeps records in this process. It is for tests: after a restart, every retry runs again.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<Table<Bytes>>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn table(&self) -> MutexGuard<'_, Table<Bytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply(&self, Swap { slot, expected, new, now, max_keys }: Swap) -> Swapped {
        let mut table = self.table();
        let found = table.get(slot, now);
        if found != expected.as_ref() {
            return Swapped::Found(found.cloned());
        }
        let Some((bytes, retention)) = new else {
            table.remove(slot);
            return Swapped::Done;
        };
        if expected.is_none() {
            table.reclaim(now);
            if table.held() >= max_keys {
                return Swapped::Full;
            }
        }
        table.put(slot, bytes, after(now, retention));
        Swapped::Done
    }
}

impl Store for MemoryStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(ready(Ok(self.apply(swap))))
    }

    fn held(&self) -> Reply<'_, u64> {
        Box::pin(ready(Ok(self.table().held())))
    }
}
