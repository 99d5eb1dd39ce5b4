//! A client's budgets, one for each origin, in bounded memory.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use redrive::{Breaker, Origin};

use crate::Options;

/// Most clients call a few origins. The first ones are found with no lock and no write.
const PINNED: usize = 8;
/// Past this many more, the half that was used longest ago is forgotten.
const MOST: usize = 4096;

/// An origin's scheme and authority, or a function's scope.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Name<'a> {
    pub(crate) place: &'a str,
    pub(crate) kind: &'a str,
}

impl<'a> Name<'a> {
    #[inline]
    pub(crate) fn of_function(options: &'a Options) -> Self {
        Self { place: options.scope_name().unwrap_or_default(), kind: "" }
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn of_request(head: &'a http::request::Parts) -> Self {
        let place = head.uri.authority().map_or("", |authority| authority.as_str());
        Self { place, kind: head.uri.scheme_str().unwrap_or_default() }
    }
}

struct Pinned {
    place: Box<str>,
    kind: Box<str>,
    origin: Origin,
}

pub(crate) struct Entry {
    origin: Origin,
    used: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Origins {
    breaker: Option<Breaker>,
    pinned: [OnceLock<Pinned>; PINNED],
    rest: RwLock<Rest>,
}

#[derive(Default)]
struct Rest {
    /// By a keyed 64-bit hash of the name, so that a look-up allocates nothing.
    entries: HashMap<u64, Arc<Entry>>,
    /// Counts insertions, and so dates each entry's last use.
    era: u64,
}

pub(crate) enum Lease<'a> {
    Pinned(&'a Origin),
    Shared(Arc<Entry>),
}

impl Deref for Lease<'_> {
    type Target = Origin;

    #[inline]
    fn deref(&self) -> &Origin {
        match self {
            Self::Pinned(origin) => origin,
            Self::Shared(entry) => &entry.origin,
        }
    }
}

impl Origins {
    pub(crate) fn new(breaker: Option<Breaker>) -> Self {
        Self { breaker, ..Self::default() }
    }

    fn fresh(&self) -> Origin {
        self.breaker.map_or_else(Origin::new, Origin::with_breaker)
    }

    #[inline]
    pub(crate) fn lease(&self, name: Name<'_>) -> Lease<'_> {
        // Comparing two empty strings still calls `memcmp`, and on a dangling pointer that is slow.
        let same = |a: &str, b: &str| a.len() == b.len() && (a.is_empty() || a == b);
        for slot in &self.pinned {
            let pinned = slot.get_or_init(|| Pinned {
                place: name.place.into(),
                kind: name.kind.into(),
                origin: self.fresh(),
            });
            if same(&pinned.place, name.place) && same(&pinned.kind, name.kind) {
                return Lease::Pinned(&pinned.origin);
            }
        }
        Lease::Shared(self.look_up(name))
    }

    fn look_up(&self, name: Name<'_>) -> Arc<Entry> {
        let rest = self.rest.read().unwrap_or_else(PoisonError::into_inner);
        let hash = rest.entries.hasher().hash_one(name);
        if let Some(entry) = rest.entries.get(&hash) {
            entry.used.store(rest.era, Ordering::Relaxed);
            return Arc::clone(entry);
        }
        drop(rest);
        let mut rest = self.rest.write().unwrap_or_else(PoisonError::into_inner);
        if rest.entries.len() >= MOST {
            rest.forget_older_half();
        }
        rest.era += 1;
        let used = AtomicU64::new(rest.era);
        let entry = rest.entries.entry(hash);
        Arc::clone(entry.or_insert_with(|| Arc::new(Entry { origin: self.fresh(), used })))
    }
}

impl Rest {
    fn forget_older_half(&mut self) {
        let mut ages: Vec<_> = self
            .entries
            .iter()
            .map(|(&hash, entry)| {
                let in_use = Arc::strong_count(entry) > 1;
                (in_use, entry.used.load(Ordering::Relaxed), hash)
            })
            .collect();
        for (.., hash) in ages.select_nth_unstable(MOST / 2).0 {
            self.entries.remove(hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: u32) -> Name<'static> {
        Name { place: format!("example.com:{number}").leak(), kind: "https" }
    }

    #[test]
    fn a_crawler_keeps_bounded_state_and_its_busy_origins() {
        let origins = Origins::default();
        (0..PINNED as u32).for_each(|number| drop(origins.lease(name(number))));
        let waiting = origins.look_up(name(100));
        let busy = Arc::downgrade(&origins.look_up(name(101)));
        for number in 1000..50_000 {
            origins.lease(name(number));
            origins.lease(name(101));
        }
        assert!(origins.rest.read().unwrap().entries.len() <= MOST);
        assert!(Arc::ptr_eq(&waiting, &origins.look_up(name(100))));
        assert!(busy.upgrade().is_some());
    }

    #[test]
    fn origins_that_differ_in_any_part_share_nothing() {
        let origins = Origins::default();
        let find = |name| std::ptr::from_ref::<Origin>(&origins.lease(name));
        let first = find(name(443));
        assert_eq!(first, find(name(443)));
        assert_ne!(first, find(name(8443)));
        assert_ne!(first, find(Name { kind: "http", ..name(443) }));
        assert_ne!(first, find(Name { place: "example.org", ..name(443) }));
    }
}
