//! What one client's calls to one server share, and how a call consults it.

mod atomic;
pub(crate) mod breaker;
mod budget;
mod pause;
mod strain;

use self::breaker::Circuit;
use self::budget::Budget;
use self::pause::{Echo, Pause, Refusal};
use crate::call::machine::Phase;
use crate::call::notes::{Fare, Notes};
use crate::call::outcome::{Load, Verdict};
use crate::{Action, Breaker, Call, Outcome, Reason, Safety, Tick};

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
#[derive(Debug)]
pub struct Origin {
    budget: Budget,
    pause: Pause,
    circuit: Option<Circuit>,
}

impl Origin {
    /// An origin with a full budget and no breaker.
    pub const fn new() -> Self {
        Self { budget: Budget::new(), pause: Pause::new(), circuit: None }
    }

    /// An origin whose calls fail at once while the server is down.
    pub const fn with_breaker(breaker: Breaker) -> Self {
        Self { circuit: Some(Circuit::new(breaker)), ..Self::new() }
    }

    /// [`Call::poll`], but an attempt that is due may be refused by the breaker, put off by the
    /// pause or, if it is a retry, skipped by the budget.
    ///
    /// A skipped retry is used up, and the call sleeps until its next one. If there is none, it
    /// gives up with [`Reason::Overloaded`]. The budget never holds back a call's first attempt,
    /// its first after a [`Snapshot`](crate::Snapshot), or the one with fresh credentials.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll(&self, call: &mut Call, now: Tick) -> Action {
        let was_in_flight = call.phase == Phase::InFlight;
        if let Some(action) = call.unless_due(now) {
            if was_in_flight && call.phase != Phase::InFlight {
                self.learn(call, Outcome::UNCLASSIFIED);
            }
            return action;
        }
        if let Some(circuit) = &self.circuit
            && circuit.is_open()
        {
            return self.poll_open(circuit, call);
        }
        if self.pause.is_on(call.clock) && call.left.shared_pause {
            return self.poll_paused(call);
        }
        if self.budget.admits(call.notes.fare, call) { call.send() } else { self.hold_back(call) }
    }

    /// [`Call::report`], which also tells the origin how the server is doing.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let awaited = call.awaits(attempt);
        let action = call.report(attempt, outcome, now);
        match outcome.verdict {
            _ if !awaited => {}
            Verdict::Success => self.answered(call),
            _ => self.learn(call, outcome),
        }
        action
    }

    /// Whether a second copy of the attempt in flight may go out. If so, it is paid for.
    ///
    /// Only a [`Safety::Read`] that can be sent again is hedged, about once for 21 answers, and not
    /// while the origin is paused, its breaker is open or its budget is spent. Report only the copy
    /// that ends the attempt.
    pub fn hedge(&self, call: &Call, now: Tick) -> bool {
        call.safety == Safety::Read
            && call.phase == Phase::InFlight
            && call.is_replayable()
            && !self.circuit.as_ref().is_some_and(Circuit::is_open)
            && !self.pause.is_on(now)
            && self.budget.hedge()
    }

    /// Puts off a retry that the budget did not admit, or else skips it.
    #[cold]
    fn hold_back(&self, call: &mut Call) -> Action {
        match self.budget.until_lone_probe(call) {
            Some(rest) => call.sleep(rest),
            None => call.skip(),
        }
    }

    #[cold]
    fn poll_open(&self, circuit: &Circuit, call: &mut Call) -> Action {
        if circuit.has_cooled(call.clock) {
            if let Some(action) = self.paused(call) {
                return action;
            }
            if circuit.probe(call.clock) {
                return call.send();
            }
        }
        call.give_up(Reason::Overloaded)
    }

    #[cold]
    fn poll_paused(&self, call: &mut Call) -> Action {
        if let Some(action) = self.paused(call) {
            return action;
        }
        begin_waiting(call);
        if let Some(action) = self.pause.queue(call, call.latency()) {
            return action;
        }
        if self.budget.admits(call.notes.fare, call) {
            return call.send();
        }
        // The turn was not used.
        self.pause.hear(Echo::Failed, call);
        self.hold_back(call)
    }

    fn paused(&self, call: &mut Call) -> Option<Action> {
        let rest = self.pause.rest(call.clock).filter(|_| call.left.shared_pause)?;
        let action = self.pause.hold(call, rest, call.notes.pauses)?;
        let pauses = call.notes.pauses + 1;
        begin_waiting(call);
        call.notes.pauses = pauses;
        Some(action)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn answered(&self, call: &Call) {
        let draining = self.pause.is_on(call.clock);
        let slow = self.budget.answered(call, draining);
        if draining {
            self.pause.hear(if slow { Echo::Queued } else { Echo::Answered }, call);
        }
        self.pause.answered(call, || self.budget.follows_trouble(call));
        if let Some(circuit) = &self.circuit {
            circuit.answered(call);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn failed(&self, call: &Call) {
        let slow = self.budget.failed(call);
        let echo = match slow {
            true if call.timed_out() => Echo::TimedOut,
            true => Echo::Queued,
            false => Echo::Failed,
        };
        self.pause.hear(echo, call);
    }

    /// Takes in an attempt that was no success, after the call has.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn learn(&self, call: &mut Call, outcome: Outcome) {
        match outcome.verdict {
            Verdict::Retry => {
                self.failed(call);
                if let Some(circuit) = &self.circuit {
                    circuit.failed(call);
                }
            }
            Verdict::RetryIfRunning if call.phase == Phase::Waiting => self.failed(call),
            // A 404 or a 401 comes from a server that is doing its work.
            Verdict::RetryIfRunning
            | Verdict::RetryIfRefreshed
            | Verdict::Stop(Reason::NotRetryable | Reason::KeyConflict)
                if outcome.load == Load::Answered =>
            {
                self.answered(call);
            }
            _ => self.pause.hear(Echo::Failed, call),
        }
        let hint = outcome.hint.measured();
        let pause = hint.filter(|_| {
            matches!(outcome.load, Load::Shedding | Load::Throttled) && call.left.shared_pause
        });
        let is_429 = outcome.load == Load::Throttled;
        if let Some(hint) = pause {
            let refusal = if is_429 { Refusal::TooMany } else { Refusal::Unavailable };
            self.pause.refused(refusal, hint, call);
        }
        let retries = call.phase == Phase::Waiting && !call.needs_refresh();
        let fare = match retries && call.left.budget {
            false => Fare::Free,
            // A server that is down may well hint at every attempt, and is believed twice.
            true if is_429 || (hint.is_some() && call.attempts <= 2) => Fare::Invited,
            true => self.budget.prepay(),
        };
        call.notes = Notes { fare, pauses: pause.is_some().into() };
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Origin {
    fn format(&self, f: defmt::Formatter<'_>) {
        let open = self.circuit.as_ref().is_some_and(Circuit::is_open);
        defmt::write!(f, "Origin {{ breaker_open: {=bool}, .. }}", open);
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::new()
    }
}

/// Makes `sent_at` say since when the next attempt has waited, as it already does for a retry.
fn begin_waiting(call: &mut Call) {
    if call.notes == Notes::BLANK {
        call.sent_at = call.clock;
        call.notes.pauses = 1;
    }
}
