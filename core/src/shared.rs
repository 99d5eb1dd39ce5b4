//! What stands between a call and its attempts.

use crate::{Action, Call, Origin, Outcome, Scoped, Tick, Uplink};

/// What an [`Exchange`](crate::Exchange) polls its call through, and reports to.
///
/// That is an `&Origin`, one of its scopes, an [`Uplink`], or `()` for a call that shares nothing.
/// A driver can wrap one, to run its hooks between attempts.
pub trait Shared {
    /// As [`Call::poll`].
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action;

    /// As [`Call::report`], for the attempt in flight.
    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action;
}

impl Shared for () {
    #[inline]
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        call.poll(now)
    }

    #[inline]
    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        call.report(call.attempts(), outcome, now)
    }
}

impl Shared for &Origin {
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        Origin::poll(self, call, now)
    }

    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        Origin::report(self, call, call.attempts(), outcome, now)
    }
}

impl Shared for Scoped<'_> {
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        Scoped::poll(*self, call, now)
    }

    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        Scoped::report(*self, call, call.attempts(), outcome, now)
    }
}

impl Shared for Uplink {
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        Uplink::poll(self, call, now)
    }

    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        Uplink::report(self, call, call.attempts(), outcome, now)
    }
}
