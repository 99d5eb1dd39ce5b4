//! Shared values by name, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

/// Past this many, the half that was used longest ago is forgotten.
const MOST: usize = 4096;

pub(crate) struct Table<T>(RwLock<Entries<T>>);

struct Entries<T> {
    /// By a keyed 64-bit hash of the name, so that a look-up allocates nothing and no secret is kept.
    by_name: HashMap<u64, Arc<Entry<T>>>,
    /// Counts insertions, and so dates each entry's last use.
    era: u64,
}

pub(crate) struct Entry<T> {
    value: T,
    used: AtomicU64,
}

impl<T> Deref for Entry<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(RwLock::new(Entries { by_name: HashMap::new(), era: 0 }))
    }
}

impl<T> Table<T> {
    pub(crate) fn get(&self, name: &impl Hash) -> Option<Arc<Entry<T>>> {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let entry = entries.by_name.get(&entries.by_name.hasher().hash_one(name))?;
        entry.used.store(entries.era, Relaxed);
        Some(Arc::clone(entry))
    }

    pub(crate) fn get_or_insert(&self, name: &impl Hash, new: impl FnOnce() -> T) -> Arc<Entry<T>> {
        self.get(name).unwrap_or_else(|| {
            let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
            if entries.by_name.len() >= MOST {
                entries.forget_older_half();
            }
            entries.era += 1;
            let (hash, used) = (entries.by_name.hasher().hash_one(name), entries.era.into());
            let entry = entries.by_name.entry(hash);
            Arc::clone(entry.or_insert_with(|| Arc::new(Entry { value: new(), used })))
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<Entry<T>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).by_name.values().cloned().collect()
    }

    #[cfg(feature = "http")]
    pub(crate) fn clear(&self) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).by_name = HashMap::new();
    }
}

impl<T> Entries<T> {
    fn forget_older_half(&mut self) {
        let age = |entry: &Arc<Entry<T>>| (Arc::strong_count(entry) > 1, entry.used.load(Relaxed));
        let mut ages: Vec<_> = self.by_name.iter().map(|(&hash, it)| (age(it), hash)).collect();
        for (_, hash) in ages.select_nth_unstable(MOST / 2).0 {
            self.by_name.remove(hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crawler_keeps_bounded_state_and_what_is_busy_or_in_use() {
        let table = Table::default();
        let find = |name: u32| table.get_or_insert(&name, || name);
        let (in_use, busy) = (find(1), Arc::downgrade(&find(2)));
        for name in 1000..50_000 {
            find(name);
            find(2);
        }
        assert!(table.all().len() <= MOST);
        assert!(Arc::ptr_eq(&in_use, &find(1)) && busy.upgrade().is_some());
    }
}
