//! The rate limits that a client has met on one origin: by scope, or else by account and route.
//!
//! A server does not say what its limit covers. So a throttle covers the path that was refused, and
//! when another path of that account is refused, whatever lies under the part that both share.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use redrive::{Outcome, Throttle, Tick};

use crate::seat::Seat;
use crate::table::Table;

/// A route that nothing has called for in this many milliseconds is forgotten. No hint holds calls
/// for half as long.
const REMEMBERED: u32 = 120_000;
/// An account's routes differ in the size of their quota, and few APIs have more sizes than this.
const MOST_ROUTES: usize = 16;

/// What tells whose limit a request comes under.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) scope: Option<&'a str>,
    /// The path and the query.
    pub(crate) target: &'a str,
    pub(crate) headers: &'a HeaderMap,
}

#[derive(Default)]
pub(crate) struct Throttles {
    scopes: Table<(Box<str>, Arc<Throttle>)>,
    /// Only those that met a limit, since a signed request is an account of its own.
    accounts: Table<Mutex<Vec<Route>>>,
    /// When a throttle was last called for, or 0 if none is remembered.
    called_at: AtomicU32,
}

struct Route {
    path: String,
    /// Whether `path` is what several refused paths share, rather than one of them.
    is_prefix: bool,
    quota_limit: Option<u32>,
    called_at: Tick,
    throttle: Arc<Throttle>,
}

impl<'a> Caller<'a> {
    pub(crate) fn of(head: &'a http::request::Parts, scope: Option<&'a str>) -> Self {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        Self { scope, target, headers: &head.headers }
    }

    fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    /// The credentials that stay the same from one request of an account to the next.
    fn account(&self) -> Vec<&'a [u8]> {
        if let Some(value) = self.headers.get(http::header::AUTHORIZATION) {
            let value = value.as_bytes();
            // Signature Version 4 names its key before the first comma.
            let end = value.iter().position(|&byte| byte == b',' && value.starts_with(b"AWS4-"));
            return vec![&value[..end.unwrap_or(value.len())]];
        }
        let varies =
            |name: &str| ["idempoten", "sign", "hmac", "srf"].iter().any(|it| name.contains(it));
        let in_headers = self.headers.iter().filter(|(name, _)| {
            redrive::redirect::may_be_credential(name.as_str()) && !varies(name.as_str())
        });
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        let in_query =
            query.split('&').filter_map(|pair| pair.split_once('=')).filter(|(name, _)| {
                ["api_key", "apikey", "access_token"].iter().any(|it| it.eq_ignore_ascii_case(name))
            });
        let mut values: Vec<_> = in_headers.map(|(_, value)| value.as_bytes()).collect();
        values.extend(in_query.map(|(_, value)| value.as_bytes()));
        values.sort_unstable();
        values
    }
}

impl Route {
    fn covers(&self, path: &str) -> bool {
        path.strip_prefix(&self.path)
            .is_some_and(|rest| rest.is_empty() || (self.is_prefix && rest.starts_with('/')))
    }

    fn widen(&mut self, path: &str) {
        if !self.covers(path) {
            let shared = self.path.split('/').zip(path.split('/')).take_while(|(a, b)| a == b);
            let length = shared.map(|(segment, _)| segment.len() + 1).sum::<usize>();
            self.path.truncate(length.saturating_sub(1));
            self.is_prefix = true;
        }
    }

    fn seat(&self) -> Seat {
        let throttle = Arc::clone(&self.throttle);
        if self.is_prefix { Seat::Nearby(throttle) } else { Seat::Account(throttle) }
    }
}

/// An account's routes, less those that are forgotten by `now`.
fn routes(account: &Mutex<Vec<Route>>, now: Tick) -> MutexGuard<'_, Vec<Route>> {
    let mut routes = account.lock().unwrap_or_else(PoisonError::into_inner);
    routes.retain(|route| now.since(route.called_at).0 < REMEMBERED);
    routes
}

impl Throttles {
    /// Whether any call has met a limit lately. While none has, that takes one atomic read.
    #[inline]
    pub(crate) fn any(&self, now: Tick) -> bool {
        match self.called_at.load(Relaxed) {
            0 => false,
            at => now.since(Tick(at)).0 < REMEMBERED || !self.forget(at),
        }
    }

    #[cold]
    fn forget(&self, called_at: u32) -> bool {
        let is_stale = self.called_at.compare_exchange(called_at, 0, Relaxed, Relaxed).is_ok();
        if is_stale {
            self.accounts.clear();
        }
        is_stale
    }

    /// The limit that a request is known to come under.
    #[cold]
    pub(crate) fn find(&self, caller: Caller<'_>, now: Tick) -> Seat {
        if let Some(name) = caller.scope {
            let scope = self.scopes.get_or_insert(&name, || (name.into(), Arc::default()));
            return Seat::Scope(Arc::clone(&scope.1));
        }
        let Some(account) = self.accounts.get(&caller.account()) else { return Seat::Unthrottled };
        let routes = routes(&account, now);
        let covering = routes.iter().filter(|route| route.covers(caller.path()));
        covering.max_by_key(|route| route.path.len()).map_or(Seat::Unthrottled, Route::seat)
    }

    /// The limit that `outcome` tells of, which is kept from now on if it is called for.
    #[cold]
    pub(crate) fn learn(&self, caller: Caller<'_>, outcome: &Outcome, now: Tick) -> Seat {
        let (is_called_for, quota_limit) =
            (Throttle::is_called_for(outcome), outcome.quota_limit());
        if is_called_for {
            self.called_at.store(now.0.max(1), Relaxed);
        }
        if caller.scope.is_some() || (!is_called_for && quota_limit.is_none()) {
            return self.find(caller, now);
        }
        let account = match is_called_for {
            true => Some(self.accounts.get_or_insert(&caller.account(), Mutex::default)),
            false => self.accounts.get(&caller.account()),
        };
        let Some(account) = account else { return Seat::Unthrottled };
        let (mut routes, path) = (routes(&account, now), caller.path());
        // A quota of another size is another route's. A refusal that names none is about this one.
        let known = (0..routes.len())
            .filter(|&at| {
                routes[at].quota_limit == quota_limit
                    || (quota_limit.is_none() && routes[at].covers(path))
            })
            .max_by_key(|&at| (routes[at].covers(path), routes[at].path.len()));
        match known {
            Some(at) if is_called_for || routes[at].covers(path) => {
                routes[at].widen(path);
                routes[at].called_at = now;
                routes[at].seat()
            }
            None if is_called_for => {
                if routes.len() == MOST_ROUTES {
                    routes.remove(0);
                }
                let (path, throttle) = (path.into(), Arc::default());
                let route = Route { path, is_prefix: false, quota_limit, called_at: now, throttle };
                let seat = route.seat();
                routes.push(route);
                seat
            }
            _ => Seat::Unthrottled,
        }
    }

    /// Each limit, with what follows the origin in its name.
    pub(crate) fn all(&self, now: Tick) -> Vec<(String, Seat)> {
        let scopes = self.scopes.all().into_iter();
        let mut all: Vec<_> =
            scopes.map(|it| (format!(" in {}", it.0), Seat::Scope(Arc::clone(&it.1)))).collect();
        for account in self.accounts.all() {
            all.extend(routes(&account, now).iter().map(|route| {
                (format!("{}{}", route.path, if route.is_prefix { "/*" } else { "" }), route.seat())
            }));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use redrive::{Answer, Policy, Safety};

    use super::*;

    fn head(target: &str, headers: &[(&str, &str)]) -> http::request::Parts {
        let add = |request: http::request::Builder, &(name, value)| request.header(name, value);
        headers.iter().fold(http::Request::get(target), add).body(()).unwrap().into_parts().0
    }

    fn refuse(throttles: &Throttles, target: &str, outcome: Outcome) {
        throttles.learn(Caller::of(&head(target, &[]), None), &outcome, Tick(5));
    }

    fn names(throttles: &Throttles) -> Vec<String> {
        throttles.all(Tick(5)).into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn a_throttle_widens_to_what_the_refused_paths_share() {
        let throttles = Throttles::default();
        let covers = |target| {
            let seat = throttles.find(Caller::of(&head(target, &[]), None), Tick(5));
            !matches!(seat, Seat::Unthrottled)
        };
        let paths = ["/v1/items/1?page=2", "/v1/items/7/tags", "/v1/items-old", "/health"];
        refuse(&throttles, "/v1/items/1", Outcome::THROTTLED);
        assert_eq!(paths.map(covers), [true, false, false, false]);
        refuse(&throttles, "/v1/items/12", Outcome::THROTTLED);
        assert_eq!(paths.map(covers), [true, true, false, false]);
        refuse(&throttles, "/", Outcome::THROTTLED);
        assert_eq!((paths.map(covers), names(&throttles)), ([true; 4], vec!["/*".into()]));
    }

    #[test]
    fn quotas_of_different_sizes_are_kept_apart_and_ample_ones_are_not_kept() {
        let throttles = Throttles::default();
        for (target, limit, left) in [
            ("/repos/a", "5000", "100"),
            ("/users/b", "5000", "99"),
            ("/search/code", "30", "0"),
            ("/graphql", "200", "199"),
        ] {
            let headers = [
                ("ratelimit-limit", limit),
                ("ratelimit-remaining", left),
                ("ratelimit-reset", "9"),
            ];
            let outcome = Policy::DEFAULT.classify(Safety::Read, &Answer::new(200, &headers));
            refuse(&throttles, target, outcome);
        }
        assert_eq!(names(&throttles), ["/*", "/search/code"]);
    }

    #[test]
    fn an_account_is_told_by_the_credentials_that_do_not_vary() {
        let same = |a: http::request::Parts, b: http::request::Parts| {
            Caller::of(&a, None).account() == Caller::of(&b, None).account()
        };
        let differ_in = |name, a, b| !same(head("/", &[(name, a)]), head("/", &[(name, b)]));
        for name in ["authorization", "x-api-key", "private-token", "cookie"] {
            assert!(differ_in(name, "a", "b"), "{name}");
        }
        for name in ["idempotency-key", "x-signature", "x-csrf-token", "accept"] {
            assert!(!differ_in(name, "a", "b"), "{name}");
        }
        let signed = [
            "AWS4-HMAC-SHA256 Credential=K, Signature=1",
            "AWS4-HMAC-SHA256 Credential=K, Signature=2",
        ];
        assert!(!differ_in("authorization", signed[0], signed[1]));
        assert!(!same(head("/?apiKey=a", &[]), head("/?apiKey=b", &[])));
        assert!(same(head("/?page_token=a", &[]), head("/?page_token=b", &[])));
    }

    #[test]
    fn limits_that_are_no_longer_met_are_forgotten() {
        let throttles = Throttles::default();
        refuse(&throttles, "/", Outcome::THROTTLED);
        assert!(throttles.any(Tick(REMEMBERED)) && !throttles.any(Tick(REMEMBERED + 5)));
        assert!(throttles.accounts.all().is_empty());
    }
}
