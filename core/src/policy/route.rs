//! Route tables: the safety of an API's operations, as data.

use crate::Safety;

/// The safety of one operation of an API.
///
/// A name in braces matches any one segment, and `{id}:cancel` one that ends in `:cancel`. Where
/// two routes match, the one with fewer such placeholders wins, and one with a suffix counts as
/// half. Empty segments and the query do not count. A [`Safety::Keyed`] route gets a generated key
/// unless the request has one.
///
/// ```
/// use redrive::{Policy, Route, Safety, Unlisted};
///
/// const BILLING: Policy = Policy::DEFAULT.unlisted(Unlisted::Once).routes(&[
///     Route::new("POST", "/charges", Safety::Keyed),
///     Route::new("POST", "/charges/{id}/cancel", Safety::Repeatable),
///     Route::new("POST", "/search", Safety::Read),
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

fn segments(path: &str) -> impl Iterator<Item = &[u8]> + Clone {
    let path = path.as_bytes().split(|&byte| matches!(byte, b'?' | b'#')).next();
    path.unwrap_or_default().split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

impl Route {
    /// `method` requests to `path` have this `safety`.
    pub const fn new(method: &'static str, path: &'static str, safety: Safety) -> Self {
        Self { method, path, safety }
    }

    /// How many halves of a placeholder it took to match, if the route matches.
    fn fit<'a>(&self, mut path: impl Iterator<Item = &'a [u8]>) -> Option<u32> {
        let mut placeholders = 0;
        let mut pattern = self.path.as_bytes();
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

pub(crate) fn look_up(routes: &[Route], base: &str, method: &str, path: &str) -> Option<Safety> {
    let mut candidates = routes.iter().filter(|route| route.method.eq_ignore_ascii_case(method));
    let first = candidates.next()?;
    let mut path = segments(path);
    if !segments(base).all(|segment| path.next() == Some(segment)) {
        return None;
    }
    // Most routes differ in their first segment, so that one is split off only once.
    let head = path.next();
    core::iter::once(first)
        .chain(candidates)
        .filter_map(|route| Some((route.fit(head.into_iter().chain(path.clone()))?, route.safety)))
        .min_by_key(|&(placeholders, _)| placeholders)
        .map(|(_, safety)| safety)
}
