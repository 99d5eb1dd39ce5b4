//! What calls share. It is a type, so that only the kind that is used is linked.

use core::borrow::Borrow;

use redrive::{Action, Call, Origin, Outcome, Tick, Uplink};

/// [`Carried`], an [`Origin`] or a reference to one.
pub trait Sharing {
    /// What the call does now. `own` is the [`Retry`](crate::Retry)'s.
    fn poll(&self, own: &mut Uplink, call: &mut Call, now: Tick) -> Action;

    /// Takes in how the attempt in flight ended.
    fn report(&self, own: &mut Uplink, call: &mut Call, outcome: Outcome, now: Tick) -> Action;
}

/// The default: a backoff, a hint and a retry budget carry from each call to the next. See
/// [`Uplink`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Carried;

impl Sharing for Carried {
    fn poll(&self, own: &mut Uplink, call: &mut Call, now: Tick) -> Action {
        own.poll(call, now)
    }

    fn report(&self, own: &mut Uplink, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        own.report(call, call.attempts(), outcome, now)
    }
}

impl<O: Borrow<Origin>> Sharing for O {
    fn poll(&self, _: &mut Uplink, call: &mut Call, now: Tick) -> Action {
        Origin::poll(self.borrow(), call, now)
    }

    fn report(&self, _: &mut Uplink, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        Origin::report(self.borrow(), call, call.attempts(), outcome, now)
    }
}
