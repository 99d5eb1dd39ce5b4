//! Slots in memory, with expiry.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use redrive::UnixTime;

use super::Slot;

/// How many expired values one write reclaims: more than it adds, and too few to cause a pause.
pub(crate) const RECLAIM_PER_WRITE: usize = 16;

/// A map from slots to values that expire. It is the memory store, and a simulation's store.
#[derive(Clone)]
pub struct Table<T> {
    // Trees, because a hash table of a million keys stalls every request while it grows.
    values: BTreeMap<Slot, (UnixTime, T)>,
    by_expiry: BTreeSet<(UnixTime, Slot)>,
}

impl<T> Table<T> {
    /// The slot's value, unless it has expired.
    pub fn get(&self, slot: Slot, now: UnixTime) -> Option<&T> {
        self.values.get(&slot).filter(|(expires, _)| now < *expires).map(|(_, value)| value)
    }

    /// Sets the slot's value until `expires`.
    pub fn put(&mut self, slot: Slot, value: T, expires: UnixTime) {
        if let Some((old, _)) = self.values.insert(slot, (expires, value)) {
            self.by_expiry.remove(&(old, slot));
        }
        self.by_expiry.insert((expires, slot));
    }

    /// Empties the slot.
    pub fn remove(&mut self, slot: Slot) {
        self.take(slot);
    }

    /// Frees a few expired values. Call it before each new key.
    pub fn reclaim(&mut self, now: UnixTime) {
        std::iter::from_fn(|| self.take_expired(now)).take(RECLAIM_PER_WRITE).for_each(drop);
    }

    /// Takes out the value that expired first.
    pub(crate) fn take_expired(&mut self, now: UnixTime) -> Option<T> {
        let &(_, slot) = self.by_expiry.first().filter(|(expires, _)| *expires <= now)?;
        self.take(slot)
    }

    /// Takes out the slot's value, even if it has expired.
    pub(crate) fn take(&mut self, slot: Slot) -> Option<T> {
        let (expires, value) = self.values.remove(&slot)?;
        self.by_expiry.remove(&(expires, slot));
        Some(value)
    }

    /// The slots after `last`, in order, with those that have expired.
    #[cfg(feature = "layer")]
    pub(crate) fn after(&self, last: Option<Slot>) -> impl Iterator<Item = (Slot, &T)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let range = self.values.range((last.map_or(Unbounded, Excluded), Unbounded));
        range.map(|(slot, (_, value))| (*slot, value))
    }

    /// How many values it holds, with those that have expired and are not yet reclaimed.
    pub fn held(&self) -> u64 {
        self.values.len() as u64
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), by_expiry: BTreeSet::new() }
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("held", &self.held()).finish_non_exhaustive()
    }
}
