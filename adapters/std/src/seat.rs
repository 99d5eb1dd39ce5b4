//! Which of an origin's rate limits a call comes under.

use std::sync::Arc;

use redrive::{Lane, Origin, Throttle};

/// A [`Lane`] that owns its throttle.
#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only requests have accounts"))]
pub(crate) enum Seat {
    /// The origin's own, as for a function.
    Whole,
    Unthrottled,
    Scope(Arc<Throttle>),
    Account(Arc<Throttle>),
    Nearby(Arc<Throttle>),
}

impl Seat {
    #[inline]
    pub(crate) fn on<'a>(&'a self, origin: &'a Origin) -> Lane<'a> {
        match self {
            Self::Whole => origin.into(),
            Self::Unthrottled => origin.account(None),
            Self::Scope(throttle) => origin.scope(throttle),
            Self::Account(throttle) => origin.account(Some(throttle)),
            Self::Nearby(throttle) => origin.nearby(throttle),
        }
    }
}
