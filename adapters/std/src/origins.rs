//! What a client's calls share, for each origin and each scope on it.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use redrive::{Breaker, Origin, Pacing, Tick};

use crate::line::Line;

/// Past this many origins, or scopes on one, the one that was used longest ago is forgotten.
const MOST: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// An origin's scheme and authority. A function has no scheme, and its scope as the authority.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    scheme: &'a str,
    authority: &'a str,
}

impl<'a> Name<'a> {
    #[inline]
    pub(crate) fn of_function(scope: Option<&'a str>) -> Self {
        Self { scheme: "", authority: scope.unwrap_or_default() }
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn of_request(scheme: &'a str, authority: &'a str) -> Self {
        // What comes before an `@` is a user and a password.
        let host = authority.bytes().rposition(|byte| byte == b'@').map_or(0, |at| at + 1);
        Self { scheme, authority: &authority[host..] }
    }
}

/// What the calls to one server share.
pub(crate) struct Server {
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
    servers: Mutex<LruCache<(String, String), Arc<Server>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Origins {
    pub(crate) fn new(breaker: Option<Breaker>) -> Self {
        Self { breaker, servers: LruCache::sparse(MOST).into() }
    }

    #[inline]
    pub(crate) fn get(&self, Name { scheme, authority }: Name<'_>) -> Arc<Server> {
        let mut servers = lock(&self.servers);
        // Most clients call one origin, which is then found with no key to build or hash.
        if let Some((_, server)) =
            servers.peek_mru().filter(|((a, b), _)| a == scheme && b == authority)
        {
            return Arc::clone(server);
        }
        Arc::clone(servers.get_or_insert((scheme.into(), authority.into()), || {
            let origin = self.breaker.map_or_else(Origin::new, Origin::with_breaker);
            Arc::new(Server { origin, lines: LruCache::sparse(MOST).into() })
        }))
    }

    /// Each origin and each of its scopes, in the order of their names.
    pub(crate) fn pacing(&self, now: Tick) -> Vec<(String, Pacing)> {
        let mut all = Vec::new();
        for ((scheme, authority), server) in lock(&self.servers).iter() {
            let label = if scheme.is_empty() {
                authority.clone()
            } else {
                format!("{scheme}://{authority}")
            };
            let (origin, lines) = (&server.origin, lock(&server.lines));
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

    #[cfg(feature = "http")]
    #[test]
    fn a_name_shows_no_password() {
        let origins = Origins::new(None);
        origins.get(Name::of_request("https", "me:hunter2@example.com"));
        assert_eq!(origins.pacing(Tick(0))[0].0, "https://example.com");
    }
}
