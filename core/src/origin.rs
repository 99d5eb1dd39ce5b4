//! What one client's calls to one server share, and how a call consults it.

use crate::breaker::Circuit;
use crate::budget::{Budget, Fare};
use crate::call::Phase;
use crate::outcome::Verdict;
use crate::pause::{Echo, MOST_IN_A_ROW, Pause, Refusal};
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
        if self.pause.is_on(call.clock) && call.left.sharing.has(Sharing::PAUSE) {
            return self.poll_paused(call);
        }
        if self.budget.admits(call.fare(), call) { call.send() } else { self.hold_back(call) }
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
        call.begin_waiting();
        if let Some(action) = self.pause.queue(call, call.latency()) {
            return action;
        }
        if self.budget.admits(call.fare(), call) {
            return call.send();
        }
        // The turn was not used.
        self.pause.hear(Echo::Failed, call);
        self.hold_back(call)
    }

    fn paused(&self, call: &mut Call) -> Option<Action> {
        let rest = self.pause.rest(call.clock).filter(|_| call.left.sharing.has(Sharing::PAUSE))?;
        let action = self.pause.hold(call, rest, call.pauses())?;
        let pauses = call.pauses() + 1;
        call.begin_waiting();
        call.note(call.fare(), pauses);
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
                if outcome.effect != Effect::Unknown && !outcome.throttled =>
            {
                self.answered(call);
            }
            _ => self.pause.hear(Echo::Failed, call),
        }
        let (hint, sharing) = (outcome.hint.measured(), call.left.sharing);
        let pause = hint.filter(|_| outcome.throttled && sharing.has(Sharing::PAUSE));
        let is_429 = outcome.throttled && outcome.effect == Effect::NotApplied;
        if let Some(hint) = pause {
            let refusal = if is_429 { Refusal::TooMany } else { Refusal::Unavailable };
            self.pause.refused(refusal, hint, call);
        }
        let retries = call.phase == Phase::Waiting && !call.needs_refresh();
        let fare = match retries && sharing.has(Sharing::BUDGET) {
            false => Fare::Free,
            // A server that is down may well hint at every attempt, and is believed twice.
            true if is_429 || (hint.is_some() && call.attempts <= 2) => Fare::Invited,
            true => self.budget.prepay(),
        };
        call.note(fare, pause.is_some().into());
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

// The upper four bits of `Call::flags` are the origin's notes on the call's next attempt.
const FARE_SHIFT: u8 = 4;
const PAUSES_SHIFT: u8 = 6;
const _: () = assert!(MOST_IN_A_ROW <= u8::MAX >> PAUSES_SHIFT);

impl Call {
    #[inline]
    fn note(&mut self, fare: Fare, pauses: u8) {
        self.flags = self.flags & 0x0f | (fare as u8) << FARE_SHIFT | pauses << PAUSES_SHIFT;
    }

    #[inline]
    fn fare(&self) -> Fare {
        match self.flags >> FARE_SHIFT & 3 {
            0 => Fare::Free,
            1 => Fare::Prepaid,
            2 => Fare::Due,
            _ => Fare::Invited,
        }
    }

    /// How many pauses the call has sat out since its last attempt.
    #[inline]
    fn pauses(&self) -> u8 {
        self.flags >> PAUSES_SHIFT
    }

    /// Makes `sent_at` say since when the next attempt has waited, as it already does for a retry.
    fn begin_waiting(&mut self) {
        if self.pauses() == 0 && self.fare() == Fare::Free {
            self.sent_at = self.clock;
            self.note(Fare::Free, 1);
        }
    }

    /// Uses up the retry that is due without sending it.
    #[cold]
    fn skip(&mut self) -> Action {
        // Its chances come no faster than if it had been sent and refused again.
        let hint = self.hint.map_or(0, |hint| hint.0);
        let least = hint.saturating_add(self.dice.below(hint / 10 + 1));
        match self.take_retry().map(|backoff| self.sleep(backoff.max(least))) {
            Some(sleep @ Action::Sleep(_)) => sleep,
            _ => self.give_up(Reason::Overloaded),
        }
    }
}
