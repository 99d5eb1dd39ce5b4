//! What a client's calls share, for each origin.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use redrive::{Breaker, Origin, Pacing, Tick};

use crate::table::{Entry, Table};
#[cfg(feature = "http")]
use crate::throttles::Throttles;

/// Most clients call a few origins. The first ones are found with no lock and no write.
const PINNED: usize = 8;

/// An origin's scheme and authority, or a function's scope.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Name<'a> {
    pub(crate) place: &'a str,
    pub(crate) kind: &'a str,
}

impl<'a> Name<'a> {
    #[inline]
    pub(crate) fn of_function(scope: Option<&'a str>) -> Self {
        Self { place: scope.unwrap_or_default(), kind: "" }
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn of_request(head: &'a http::request::Parts) -> Self {
        let place = head.uri.authority().map_or("", |authority| authority.as_str());
        Self { place, kind: head.uri.scheme_str().unwrap_or_default() }
    }
}

pub(crate) struct Shared {
    place: Box<str>,
    kind: Box<str>,
    pub(crate) origin: Origin,
    #[cfg(feature = "http")]
    pub(crate) throttles: Throttles,
}

#[derive(Default)]
pub(crate) struct Origins {
    breaker: Option<Breaker>,
    pinned: [OnceLock<Box<Shared>>; PINNED],
    rest: Table<Shared>,
}

pub(crate) enum Lease<'a> {
    Pinned(&'a Shared),
    Counted(Arc<Entry<Shared>>),
}

impl Deref for Lease<'_> {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        match self {
            Self::Pinned(shared) => shared,
            Self::Counted(entry) => entry,
        }
    }
}

impl Origins {
    pub(crate) fn new(breaker: Option<Breaker>) -> Self {
        Self { breaker, ..Self::default() }
    }

    fn fresh(&self, name: Name<'_>) -> Shared {
        Shared {
            place: name.place.into(),
            kind: name.kind.into(),
            origin: self.breaker.map_or_else(Origin::new, Origin::with_breaker),
            #[cfg(feature = "http")]
            throttles: Throttles::default(),
        }
    }

    #[inline]
    pub(crate) fn lease(&self, name: Name<'_>) -> Lease<'_> {
        // Comparing two empty strings still calls `memcmp`, and on a dangling pointer that is slow.
        let same = |a: &str, b: &str| a.len() == b.len() && (a.is_empty() || a == b);
        for slot in &self.pinned {
            let pinned = slot.get_or_init(|| Box::new(self.fresh(name)));
            if same(&pinned.place, name.place) && same(&pinned.kind, name.kind) {
                return Lease::Pinned(pinned);
            }
        }
        Lease::Counted(self.rest.get_or_insert(&name, || self.fresh(name)))
    }

    /// Each origin and each of its rate limits, in the order of their names.
    pub(crate) fn pacing(&self, now: Tick) -> Vec<(String, Pacing)> {
        let (rest, mut all) = (self.rest.all(), Vec::new());
        let pinned = self.pinned.iter().filter_map(|slot| slot.get().map(Box::as_ref));
        for shared in pinned.chain(rest.iter().map(|entry| &***entry)) {
            let name = match (&*shared.kind, &*shared.place) {
                ("", scope) => scope.to_owned(),
                // What comes before an `@` is a user and a password.
                (scheme, place) => {
                    format!("{scheme}://{}", place.rsplit('@').next().unwrap_or(place))
                }
            };
            #[cfg(feature = "http")]
            all.extend(shared.throttles.all(now).into_iter().map(|(more, seat)| {
                (format!("{name}{more}"), seat.on(&shared.origin).pacing(now))
            }));
            all.push((name, shared.origin.pacing(now)));
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_that_differ_in_any_part_share_nothing_however_many_there_are() {
        let origins = Origins::default();
        let find =
            |kind, place: &str| std::ptr::from_ref::<Shared>(&origins.lease(Name { place, kind }));
        for port in 0..2 * PINNED {
            let place = format!("example.com:{port}");
            assert_eq!(find("https", &place), find("https", &place));
            assert_ne!(find("https", &place), find("http", &place));
            assert_ne!(find("https", &place), find("https", "example.org"));
        }
    }

    #[test]
    fn a_name_shows_no_password() {
        let origins = Origins::default();
        origins.lease(Name { place: "me:hunter2@example.com", kind: "https" });
        assert_eq!(origins.pacing(Tick(0))[0].0, "https://example.com");
    }
}
