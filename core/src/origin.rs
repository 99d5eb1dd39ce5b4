//! What one client's calls to one server share, and how a call consults it.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::breaker::Circuit;
use crate::budget::{Budget, Purse};
use crate::call::Phase;
use crate::outcome::Verdict;
use crate::pause::Pause;
use crate::policy::Sharing;
use crate::{Action, Breaker, Call, Effect, Outcome, Reason, Safety, Tick};

/// What one client's calls to one server share: a retry budget, a pause and an optional breaker.
///
/// A driver uses [`Origin::poll`] and [`Origin::report`] in place of the call's own. All calls of
/// one origin must read the same clock. It takes no lock, and can be a `static`.
///
/// ```
/// use redrive::{Action, Call, Origin, Outcome, Policy, Safety, Tick};
///
/// static API: Origin = Origin::new();
///
/// let mut call = Call::new(&Policy::DEFAULT, Safety::Read, 7);
/// let Action::Send { attempt, .. } = API.poll(&mut call, Tick(0)) else { unreachable!() };
/// assert_eq!(API.report(&mut call, attempt, Outcome::SUCCESS, Tick(20)), Action::Done);
/// ```
#[derive(Debug, Default)]
pub struct Origin {
    budget: Budget,
    pause: Pause,
    circuit: Option<Circuit>,
}

// The top three bits of `Call::flags` are kept here, and describe the current wait.
/// The server asked the call to come back: with a 429, or with a hint.
const INVITED: u8 = 0x80;
/// How many pauses the call has sat out.
const PAUSES: u8 = 0x60;
const ONE_PAUSE: u8 = 0x20;

impl Origin {
    /// An origin with a full budget and no breaker.
    pub const fn new() -> Self {
        Self { budget: Budget::new(), pause: Pause::new(), circuit: None }
    }

    /// An origin whose calls fail at once while the server is down.
    pub const fn with_breaker(breaker: Breaker) -> Self {
        Self { circuit: Some(Circuit::new(breaker)), ..Self::new() }
    }

    /// [`Call::poll`], but an attempt that is due may be put off by the pause, refused by the
    /// breaker or, if it is a retry, skipped by the budget.
    #[inline]
    pub fn poll(&self, call: &mut Call, now: Tick) -> Action {
        let was_in_flight = call.phase == Phase::InFlight;
        if let Some(action) = call.unless_due(now) {
            if was_in_flight && call.phase != Phase::InFlight {
                self.failed(call, Outcome::UNCLASSIFIED);
            }
            return action;
        }
        if call.left.sharing.has(Sharing::PAUSE)
            && let Some(action) = self.pause.hold(call, (call.flags & PAUSES) / ONE_PAUSE)
        {
            call.flags += ONE_PAUSE;
            return action;
        }
        let is_retry = call.attempts > 0 && !call.needs_refresh();
        match self.circuit.as_ref().map(|circuit| circuit.admit(call.clock)) {
            Some(Err(())) => call.give_up(Reason::Overloaded),
            _ if is_retry && call.left.sharing.has(Sharing::BUDGET) => self.retry(call),
            _ => call.send(),
        }
    }

    /// [`Call::report`], which also tells the origin how the server is doing.
    #[inline]
    pub fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let awaited = call.awaits(attempt);
        let action = call.report(attempt, outcome, now);
        if awaited {
            match outcome.verdict {
                Verdict::Success => self.answered(call),
                _ => self.failed(call, outcome),
            }
        }
        action
    }

    /// Whether a second copy of the attempt in flight may go out. If so, it is paid for.
    pub fn hedge(&self, call: &Call, now: Tick) -> bool {
        call.safety == Safety::Read
            && call.phase == Phase::InFlight
            && self.pause.rest(now).is_none()
            && self.budget.hedge()
    }

    fn retry(&self, call: &mut Call) -> Action {
        let purse = if call.flags & INVITED == 0 { Purse::Faults } else { Purse::Invited };
        if self.budget.withdraw(purse, call.clock) {
            return call.send();
        }
        match call.take_retry().map(|wait| call.sleep(wait)) {
            Some(sleep @ Action::Sleep(_)) => sleep,
            _ => call.give_up(Reason::Overloaded),
        }
    }

    #[inline]
    fn answered(&self, call: &Call) {
        self.budget.deposit(call.attempts > 1);
        if let Some(circuit) = &self.circuit {
            circuit.answered(call.sent_at);
        }
    }

    fn failed(&self, call: &mut Call, outcome: Outcome) {
        call.flags &= !(INVITED | PAUSES);
        let hint = outcome.hint.measured();
        if hint.is_some() || (outcome.throttled && outcome.effect == Effect::NotApplied) {
            call.flags |= INVITED;
        }
        if let Some(hint) = hint.filter(|_| outcome.throttled)
            && call.left.sharing.has(Sharing::PAUSE)
        {
            self.pause.extend(hint, call.clock);
            call.flags |= ONE_PAUSE;
        }
        match (outcome.verdict, &self.circuit) {
            (Verdict::Retry, Some(circuit)) => circuit.failed(call.clock),
            (Verdict::Stop(Reason::NotRetryable) | Verdict::RetryIfRefreshed, _) => {
                self.answered(call);
            }
            _ => {}
        }
    }
}

/// Replaces `cell`'s value unless `change` declines, and says whether it did.
#[inline]
pub(crate) fn update(cell: &AtomicU32, change: impl Fn(u32) -> Option<u32>) -> bool {
    #[cfg(target_has_atomic = "32")]
    return cell.fetch_update(Relaxed, Relaxed, change).is_ok();
    // Without compare-and-swap, an interrupt between the two steps can let one more retry through.
    #[cfg(not(target_has_atomic = "32"))]
    return change(cell.load(Relaxed)).map(|value| cell.store(value, Relaxed)).is_some();
}
