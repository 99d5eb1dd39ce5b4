//! Route tables: the safety of an API's operations, as data.

use core::cmp::Reverse;

use super::query::parameters;
use crate::call::safety::Safety;

/// The safety of one operation of an API.
///
/// A name in braces matches any one segment, and `{id}:cancel` one that ends in `:cancel`. Where
/// two routes match, the one with fewer such placeholders wins, and one with a suffix counts as
/// half. Empty segments do not count, and letter case does. A [`Safety::Keyed`] route gets a
/// generated key unless the request has one.
///
/// A route with a query matches only requests that have each of its parameters, in any order and
/// letter case, and wins over routes with fewer. `?name` and `?name={any}` match any value.
///
/// ```
/// use redrive::{Policy, Route, Safety, Unlisted};
///
/// const BILLING: Policy = Policy::DEFAULT.unlisted(Unlisted::Once).routes(&[
///     Route::new("POST", "/charges", Safety::Keyed),
///     Route::new("POST", "/charges/{id}/cancel", Safety::Repeatable),
///     Route::new("POST", "/search", Safety::Read),
///     Route::new("PUT", "/ledgers/{id}?mode=add", Safety::Once),
/// ]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Route {
    method: &'static str,
    path: &'static str,
    safety: Safety,
}

/// The safety of a write that no route lists. An unlisted read is always [`Safety::Read`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Unlisted {
    /// Inferred from the method and headers.
    Inferred,
    /// [`Safety::Once`], even with a key: the server ignores keys there.
    Once,
    /// The server honours keys everywhere, so a write that would be `Once` gets one.
    Keyed,
}

fn without_query(path: &str) -> &[u8] {
    path.as_bytes().split(|&byte| matches!(byte, b'?' | b'#')).next().unwrap_or_default()
}

fn segments(path: &str) -> impl Iterator<Item = &[u8]> + Clone {
    without_query(path).split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

impl Route {
    /// `method` requests to `path` have this `safety`.
    pub const fn new(method: &'static str, path: &'static str, safety: Safety) -> Self {
        Self { method, path, safety }
    }

    /// How many parameters the route asks for, if the request has them all.
    fn query_fit(&self, path: &str) -> Option<u32> {
        parameters(self.path).try_fold(0, |count, (name, value)| {
            let takes_any = matches!(value, [] | [b'{', .., b'}']);
            let is_there = parameters(path).any(|given| {
                name.eq_ignore_ascii_case(given.0)
                    && (takes_any || value.eq_ignore_ascii_case(given.1))
            });
            is_there.then_some(count + 1)
        })
    }

    /// How many halves of a placeholder it took to match, if the route matches.
    fn fit<'a>(&self, mut path: impl Iterator<Item = &'a [u8]>) -> Option<u32> {
        let mut placeholders = 0;
        let mut pattern = without_query(self.path);
        loop {
            while let [b'/', rest @ ..] = pattern {
                pattern = rest;
            }
            let Some(mut segment) = path.next() else {
                return pattern.is_empty().then_some(placeholders);
            };
            if let [b'{', ..] = pattern {
                pattern = pattern.splitn(2, |&byte| byte == b'}').nth(1)?;
                let suffix = pattern.iter().take_while(|&&byte| byte != b'/').count();
                let name = segment.len().checked_sub(suffix).filter(|&len| len > 0)?;
                segment = segment.get(name..)?;
                placeholders += if suffix == 0 { 2 } else { 1 };
            }
            pattern =
                pattern.strip_prefix(segment).filter(|rest| matches!(rest, [] | [b'/', ..]))?;
        }
    }
}

/// Finds the safety of a method and a path among routes that are served under a base path.
pub(crate) type Search = fn(&[Route], &str, &str, &str) -> Option<Safety>;

pub(crate) static SEARCH: Search = search;

fn search(routes: &[Route], base: &str, method: &str, target: &str) -> Option<Safety> {
    let mut candidates = routes.iter().filter(|route| route.method.eq_ignore_ascii_case(method));
    let first = candidates.next()?;
    let mut path = segments(target);
    if !segments(base).all(|segment| path.next() == Some(segment)) {
        return None;
    }
    // Most routes differ in their first segment, so that one is split off only once.
    let head = path.next();
    core::iter::once(first)
        .chain(candidates)
        .filter_map(|route| {
            let placeholders = route.fit(head.into_iter().chain(path.clone()))?;
            Some(((Reverse(route.query_fit(target)?), placeholders), route.safety))
        })
        .min_by_key(|&(rank, _)| rank)
        .map(|(_, safety)| safety)
}
