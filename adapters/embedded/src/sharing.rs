//! Whether calls share an origin. It is a type, so that the budget is linked only where it is used.

use core::borrow::Borrow;

use redrive::{Action, Call, Origin, Outcome, Tick};

/// What [`Retry::origin`](crate::Retry::origin) takes: an [`Origin`], a reference to one, or
/// [`Unshared`].
pub trait Sharing {
    /// [`Origin::poll`] or [`Call::poll`].
    fn poll(&self, call: &mut Call, now: Tick) -> Action;

    /// [`Origin::report`] or [`Call::report`].
    fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action;
}

/// No retry budget and no shared pause: each call stands alone.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Unshared;

impl<O: Borrow<Origin>> Sharing for O {
    fn poll(&self, call: &mut Call, now: Tick) -> Action {
        Origin::poll(self.borrow(), call, now)
    }

    fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        Origin::report(self.borrow(), call, attempt, outcome, now)
    }
}

impl Sharing for Unshared {
    fn poll(&self, call: &mut Call, now: Tick) -> Action {
        call.poll(now)
    }

    fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        call.report(attempt, outcome, now)
    }
}
