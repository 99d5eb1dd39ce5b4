//! What a client's calls share, for each origin and each scope on it.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use redrive::{Breaker, Origin, Pacing, Tick};

use crate::line::Line;

/// Past this many origins, or scopes on one, the one that was used longest ago is forgotten.
const MOST: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// An origin's scheme and authority. A function has no scheme, and its scope as the authority.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Name<'a> {
    pub(crate) scheme: &'a str,
    pub(crate) authority: &'a str,
}

impl<'a> Name<'a> {
    #[inline]
    pub(crate) fn of_function(scope: Option<&'a str>) -> Self {
        Self { scheme: "", authority: scope.unwrap_or_default() }
    }

    fn label(self) -> String {
        match (self.scheme, self.authority.rsplit_once('@')) {
            ("", _) => self.authority.to_owned(),
            // What comes before an `@` is a user and a password.
            (scheme, Some((_, host))) => format!("{scheme}://{host}"),
            (scheme, None) => format!("{scheme}://{}", self.authority),
        }
    }
}

/// What the calls to one server share.
pub(crate) struct Server {
    label: String,
    pub(crate) origin: Origin,
    /// Those of paced calls, by their scope.
    lines: Mutex<LruCache<Option<Arc<str>>, Arc<Line>>>,
}

impl Server {
    pub(crate) fn line(&self, scope: Option<Arc<str>>) -> Arc<Line> {
        Arc::clone(lock(&self.lines).get_or_insert(scope, Arc::default))
    }
}

pub(crate) struct Origins {
    breaker: Option<Breaker>,
    /// By a keyed hash of the name, so that a look-up allocates nothing and no password is kept.
    servers: Mutex<LruCache<u64, Arc<Server>>>,
    hasher: RandomState,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Origins {
    pub(crate) fn new(breaker: Option<Breaker>) -> Self {
        Self { breaker, servers: LruCache::sparse(MOST).into(), hasher: RandomState::new() }
    }

    #[inline]
    pub(crate) fn get(&self, name: Name<'_>) -> Arc<Server> {
        let new = || {
            let origin = self.breaker.map_or_else(Origin::new, Origin::with_breaker);
            Arc::new(Server { label: name.label(), origin, lines: LruCache::sparse(MOST).into() })
        };
        let key = self.hasher.hash_one(name);
        Arc::clone(lock(&self.servers).get_or_insert(key, new))
    }

    /// Each origin and each of its scopes, in the order of their names.
    pub(crate) fn pacing(&self, now: Tick) -> Vec<(String, Pacing)> {
        let mut all = Vec::new();
        for (_, server) in lock(&self.servers).iter() {
            let (Server { label, origin, .. }, lines) = (&**server, lock(&server.lines));
            if !lines.contains(&None) {
                all.push((label.clone(), origin.pacing(now)));
            }
            for (scope, line) in lines.iter() {
                let name =
                    scope.as_ref().map_or(label.clone(), |scope| format!("{label} in {scope}"));
                all.push((name, origin.scope(&line.limiter).pacing(now)));
            }
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_that_differ_in_any_part_share_nothing() {
        let origins = Origins::new(None);
        let find = |scheme, authority| Arc::as_ptr(&origins.get(Name { scheme, authority }));
        assert_eq!(find("https", "example.com"), find("https", "example.com"));
        assert_ne!(find("https", "example.com"), find("http", "example.com"));
        assert_ne!(find("https", "example.com"), find("https", "example.com:8443"));
    }

    #[test]
    fn a_crawler_keeps_bounded_state_and_the_origins_that_are_busy() {
        let origins = Origins::new(None);
        let find = |host: u32| origins.get(Name::of_function(Some(&host.to_string())));
        let busy = find(0);
        for host in 1..10_000 {
            find(host);
            assert!(Arc::ptr_eq(&busy, &find(0)));
        }
        assert_eq!(origins.pacing(Tick(0)).len(), MOST.get());
    }

    #[test]
    fn a_name_shows_no_password() {
        let origins = Origins::new(None);
        origins.get(Name { scheme: "https", authority: "me:hunter2@example.com" });
        assert_eq!(origins.pacing(Tick(0))[0].0, "https://example.com");
    }
}
