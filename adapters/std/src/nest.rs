//! How a call learns of the calls that run inside its attempt, so that their retries do not
//! multiply and their writes are not repeated.
//!
//! Each thread keeps a running tally of the calls that it polls. What the tally gains while an
//! attempt is polled was done inside that attempt, at any depth. A call counts as unsettled from
//! its start, so one that is dropped halfway needs no destructor to be noticed.

use std::any::Any;
use std::cell::Cell;

use redrive::{Effect, Failure, Outcome};

/// Finds a call's failure in an error of another type, if it is there.
pub(crate) type Finder = fn(&dyn Any) -> Option<Failure>;

/// The counts wrap, and only their differences have a meaning.
#[derive(Clone, Copy, Default)]
// So that it moves as one word.
#[repr(align(8))]
struct Tally {
    /// Calls that have not ended, or that gave up after their retries.
    unsettled: u16,
    /// Writes that have not ended, or that failed and may have been applied.
    in_doubt: u16,
    /// Writes that have begun. Only those count that have no key, or one of their own making.
    writes: u32,
}

thread_local! {
    static TALLY: Cell<Tally> = const { Cell::new(Tally { unsettled: 0, in_doubt: 0, writes: 0 }) };
    /// Whether a call that starts now gets one attempt.
    static SINGLE: Cell<bool> = const { Cell::new(false) };
    /// For the type of error that the latest call to give up returned.
    static FINDER: Cell<Option<Finder>> = const { Cell::new(None) };
}

impl Tally {
    #[inline]
    fn plus(self, other: Self) -> Self {
        Self {
            unsettled: self.unsettled.wrapping_add(other.unsettled),
            in_doubt: self.in_doubt.wrapping_add(other.in_doubt),
            writes: self.writes.wrapping_add(other.writes),
        }
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        Self {
            unsettled: self.unsettled.wrapping_sub(other.unsettled),
            in_doubt: self.in_doubt.wrapping_sub(other.in_doubt),
            writes: self.writes.wrapping_sub(other.writes),
        }
    }
}

/// A call's place among others.
pub(crate) struct Nest {
    /// What the calls inside its current attempt have done.
    inner: Tally,
    /// They get one attempt each.
    single: bool,
    /// Making this call a second time would be a second write.
    is_write: bool,
    /// It can end twice, if its body breaks after it has succeeded.
    has_ended: bool,
}

impl Nest {
    /// Counts a new call.
    #[inline]
    pub(crate) fn start(is_write: bool) -> Self {
        let this = Tally { unsettled: 1, in_doubt: is_write.into(), writes: is_write.into() };
        TALLY.set(TALLY.get().plus(this));
        Self { inner: Tally::default(), single: SINGLE.get(), is_write, has_ended: false }
    }

    /// Whether a call that has not failed yet gets one attempt.
    #[inline]
    pub(crate) fn is_single(&self) -> bool {
        self.single
    }

    /// Runs a part of the attempt.
    #[inline]
    pub(crate) fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Restore(bool);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                SINGLE.set(self.0);
            }
        }
        let _outer = Restore(SINGLE.replace(self.single));
        let before = TALLY.get();
        let output = work();
        self.inner = self.inner.plus(TALLY.get().minus(before));
        output
    }

    /// The failure of an inner call, if `error` is or holds the one that it returned.
    pub(crate) fn find_in(error: &dyn Any) -> Option<Failure> {
        FINDER.get()?(error)
    }

    /// Takes what the inner calls did into a failed attempt's outcome, and starts afresh.
    /// `needs_own_key` is for a keyed function, whose writes must carry its key.
    #[cold]
    pub(crate) fn judge(&mut self, outcome: Outcome, needs_own_key: bool) -> Outcome {
        let Tally { unsettled, in_doubt, writes } = std::mem::take(&mut self.inner);
        // A count is below zero if a call that began elsewhere ended in this attempt.
        self.single |= unsettled as i16 > 0;
        if in_doubt as i16 > 0 || (needs_own_key && writes > 0) {
            return outcome.unrepeatable();
        }
        outcome
    }

    #[inline]
    pub(crate) fn succeeded(&mut self) {
        self.settle(true, true);
    }

    /// `finder` knows the type of the error that the call returns.
    #[cold]
    pub(crate) fn gave_up(&mut self, failure: &Failure, finder: Finder) {
        FINDER.set(Some(finder));
        self.settle(!failure.binds_outer_call(), failure.effect() == Effect::NotApplied);
    }

    #[inline]
    fn settle(&mut self, is_settled: bool, is_certain: bool) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        let in_doubt = u16::from(self.is_write && is_certain);
        TALLY.set(TALLY.get().minus(Tally { unsettled: is_settled.into(), in_doubt, writes: 0 }));
    }
}
