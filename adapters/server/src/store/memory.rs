//! The store for tests.

use std::collections::BTreeMap;
use std::fmt;
use std::future::ready;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use redrive::UnixTime;
use tokio::time::Instant;

use super::{PAGE, Page, RECLAIM_WHEN_FULL, Reply, Store, Swap, Swapped, Used};
use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::ledger::{Account, Slot, Table};
use crate::time::after;

/// Keeps records in this process. It is for tests: after a restart, every retry runs again.
///
/// Keys expire by tokio's clock, so a test can pause and advance it.
#[derive(Default)]
pub struct MemoryStore(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    table: Table<(Account, Bytes)>,
    accounts: BTreeMap<Account, Used>,
    first_used: Option<Instant>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Memory {
    fn apply(&mut self, swap: Swap) -> Swapped {
        let age = self.first_used.get_or_insert_with(Instant::now).elapsed();
        let now = after(UnixTime::from_millis(0), age);
        let found = self.table.get(swap.slot, now);
        let account = found.map_or(swap.slot.account(), |(account, _)| *account);
        let found = found.map(|(_, bytes)| bytes);
        if found != swap.expected.as_ref() {
            return Swapped::Found(found.cloned());
        }
        if let Some(old) = self.table.take(swap.slot) {
            self.give_back(old);
        }
        if swap.expected.is_none() && swap.new.is_some() {
            let crowded = self.refusal(&swap).is_some();
            for _ in 0..if crowded { RECLAIM_WHEN_FULL } else { RECLAIM_PER_WRITE } {
                let Some(expired) = self.table.take_expired(now) else { break };
                self.give_back(expired);
            }
            if let Some(refusal) = self.refusal(&swap) {
                return refusal;
            }
        }
        if let Some((value, retention)) = swap.new {
            let used = self.accounts.entry(account).or_default();
            used.keys += 1;
            used.bytes += value.len() as u64;
            self.table.put(swap.slot, (account, value), after(now, retention));
        }
        Swapped::Done
    }

    fn refusal(&self, swap: &Swap) -> Option<Swapped> {
        let used = self.accounts.get(&swap.slot.account()).copied();
        swap.refusal(self.table.held(), used.unwrap_or_default())
    }

    fn give_back(&mut self, (account, value): (Account, Bytes)) {
        match self.accounts.get_mut(&account) {
            Some(used) if used.keys > 1 => {
                used.keys -= 1;
                used.bytes -= value.len() as u64;
            }
            _ => drop(self.accounts.remove(&account)),
        }
    }
}

impl Store for MemoryStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(ready(Ok(self.memory().apply(swap))))
    }

    fn held(&self) -> Reply<'_, u64> {
        Box::pin(ready(Ok(self.memory().table.held())))
    }

    fn used(&self, account: Account) -> Reply<'_, Option<Used>> {
        Box::pin(ready(Ok(Some(self.memory().accounts.get(&account).copied().unwrap_or_default()))))
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        let last = from.and_then(|last| last[..].try_into().ok()).map(Slot::from_bytes);
        let memory = self.memory();
        let slots = memory.table.after(last).map(|(slot, (_, value))| (slot, value.clone()));
        Box::pin(ready(Ok(Some(Page::in_order(slots.take(PAGE).collect())))))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryStore").field(&self.memory().table).finish()
    }
}
