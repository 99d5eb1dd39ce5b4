//! An origin, and the order in which a call meets its parts.

use super::breaker::{Breaker, Circuit};
use super::budget::Budget;
use super::hedging::Hedging;
use super::limiter::{Limiter, Pace};
use super::lock::Lock;
use super::pacing::Pacing;
use crate::call::failure::Reason;
use crate::call::machine::{Action, Call};
use crate::call::outcome::{Load, Outcome};
use crate::time::Tick;

/// What one client's calls to one server share: a retry budget and, for those who ask, a limiter
/// and a breaker.
///
/// A driver uses [`Origin::poll`] and [`Origin::report`] in place of the call's own. All calls of
/// one origin must read the same clock. It can be a `static`. On bare metal it locks with the
/// `critical-section` crate, which the program's HAL implements.
///
/// ```
/// use redrive::{Action, Call, Origin, Outcome, Policy, Safety, Tick};
///
/// static API: Origin = Origin::new();
///
/// let mut call = Call::new(&Policy::DEFAULT, Safety::Read, 7);
/// let Action::Send { attempt, .. } = API.poll(&mut call, Tick(0)) else { unreachable!() };
/// assert_eq!(API.report(&mut call, attempt, Outcome::SUCCESS, Tick(20)), Action::Done);
/// assert_eq!(API.pacing(Tick(20)).to_string(), "not held up, credit 10");
/// ```
#[derive(Debug)]
pub struct Origin {
    server: Lock<Server>,
    limiter: Limiter,
}

/// The calls of an [`Origin`] that share one [`Limiter`]. All scopes share the origin's budget.
///
/// ```
/// use core::time::Duration;
/// use redrive::{Action, Call, Limiter, Origin, Outcome, Policy, Safety, Tick};
///
/// let (api, alice, bob) = (Origin::new(), Limiter::new(), Limiter::new());
/// let new = || Call::new(&Policy::DEFAULT.shared_pause(true), Safety::Read, 7);
///
/// let mut call = new();
/// _ = api.scope(&alice).poll(&mut call, Tick(0));
/// let refused = Outcome::THROTTLED.with_hint(Duration::from_secs(30));
/// _ = api.scope(&alice).report(&mut call, 1, refused, Tick(20));
///
/// assert!(matches!(api.scope(&alice).poll(&mut new(), Tick(30)), Action::Sleep(_)));
/// assert!(matches!(api.scope(&bob).poll(&mut new(), Tick(30)), Action::Send { .. }));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scoped<'a> {
    server: &'a Lock<Server>,
    limiter: &'a Limiter,
}

/// What is known of the server as a whole.
#[derive(Debug)]
struct Server {
    budget: Budget,
    circuit: Option<Circuit>,
    hedging: Hedging,
}

impl Origin {
    /// An origin with a full budget and no breaker.
    pub const fn new() -> Self {
        Self::of(None)
    }

    /// An origin whose calls fail at once while the server is down.
    pub const fn with_breaker(breaker: Breaker) -> Self {
        Self::of(Some(Circuit::new(breaker)))
    }

    const fn of(circuit: Option<Circuit>) -> Self {
        let server = Server { budget: Budget::new(), circuit, hedging: Hedging::FULL };
        Self { server: Lock::new(server), limiter: Limiter::new() }
    }

    /// [`Call::poll`], but a retry that the budget cannot pay for is skipped. The call then sleeps
    /// until its next one, or gives up with [`Overloaded`](Reason::Overloaded).
    ///
    /// Only a breaker, or a policy that asks for pacing, holds back a first attempt. Paced calls
    /// book no turn: whichever asks first when one is free gets it. To serve them in order, keep
    /// them in a line and poll only its head. See [`Call::wait_in_line`] and
    /// [`Call::stays_in_line`].
    #[inline]
    pub fn poll(&self, call: &mut Call, now: Tick) -> Action {
        Scoped::from(self).poll(call, now)
    }

    /// [`Call::report`], which also tells the origin how the server is doing.
    #[inline]
    pub fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        Scoped::from(self).report(call, attempt, outcome, now)
    }

    /// Whether a second copy of the attempt in flight may go out. If so, it is paid for.
    ///
    /// Only a [`Read`](crate::Safety::Read) that can be sent again and is not paced is hedged, once
    /// for 21 answers, and not while the budget is spent. Report only the copy that ends the attempt.
    pub fn hedge(&self, call: &Call) -> bool {
        call.may_be_hedged()
            && self.server.with(|Server { budget, circuit, hedging }| {
                let is_open = circuit.as_ref().is_some_and(Circuit::is_open);
                !is_open && !budget.tokens.is_empty(call) && hedging.pay()
            })
    }

    /// Whether calls are waiting, and why.
    pub fn pacing(&self, now: Tick) -> Pacing {
        Scoped::from(self).pacing(now)
    }

    /// The calls that `limiter` paces, in place of the origin's own.
    #[inline]
    pub const fn scope<'a>(&'a self, limiter: &'a Limiter) -> Scoped<'a> {
        Scoped { server: &self.server, limiter }
    }
}

impl Scoped<'_> {
    /// As [`Origin::poll`].
    #[inline]
    pub fn poll(self, call: &mut Call, now: Tick) -> Action {
        if call.has_timed_out(now) {
            return self.report(call, call.attempts(), Outcome::UNCLASSIFIED, now);
        }
        match call.unless_due(now) {
            Some(action) => action,
            None => self.with(call.is_paced(), |server, pace| server.admit(call, pace, now)),
        }
    }

    /// As [`Origin::report`].
    #[inline]
    pub fn report(self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let is_awaited = call.awaits(attempt);
        let action = call.report(attempt, outcome, now);
        if !is_awaited {
            return action;
        }
        self.with(call.is_paced(), |server, pace| {
            if let Some(pace) = pace {
                pace.heard(call, &outcome, now);
            }
            server.heard(call, now).unwrap_or(action)
        })
    }

    /// As [`Origin::pacing`].
    pub fn pacing(self, now: Tick) -> Pacing {
        let credit = self.server.with(|server| server.budget.tokens.count());
        self.limiter.0.with(|pace| Pacing::of(pace, credit, now))
    }

    /// Locks the server and then, for a paced call, the limiter.
    #[inline]
    fn with<R>(self, is_paced: bool, step: impl FnOnce(&mut Server, Option<&mut Pace>) -> R) -> R {
        self.server.with(|server| match is_paced {
            true => self.limiter.0.with(|pace| step(server, Some(pace))),
            false => step(server, None),
        })
    }
}

impl Server {
    /// What becomes of the attempt that is due.
    #[inline]
    fn admit(&mut self, call: &mut Call, pace: Option<&mut Pace>, now: Tick) -> Action {
        if self.circuit.as_ref().is_some_and(|circuit| circuit.refuses(now)) {
            return call.give_up(Reason::Overloaded);
        }
        if let Some(pace) = &pace {
            if let Some((wait, holdup)) = pace.wait(now) {
                return call.hold(wait, holdup);
            }
            if call.is_too_late(self.budget.usual()) {
                return call.give_up(Reason::Deadline);
            }
        }
        if !self.budget.pay(call, now) {
            return self.give_up_in_outage(call, now).unwrap_or_else(|| call.skip());
        }
        self.budget.sent(now);
        if let Some(circuit) = &mut self.circuit {
            circuit.sent(now);
        }
        let turn = pace.map_or(0, |pace| pace.take_turn(call, now));
        call.send(turn)
    }

    /// Takes in the attempt that has just ended, and may end its call.
    #[inline]
    fn heard(&mut self, call: &mut Call, now: Tick) -> Option<Action> {
        self.budget.heard(call, now);
        if call.load() == Load::Answered {
            self.hedging.earn();
        }
        if let Some(circuit) = &mut self.circuit {
            circuit.heard(call, now);
        }
        self.give_up_in_outage(call, now)
    }

    #[inline]
    fn give_up_in_outage(&self, call: &mut Call, now: Tick) -> Option<Action> {
        self.budget.is_outage_for(call, now).then(|| call.give_up(Reason::Overloaded))
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Origin {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Origin {{ .. }}");
    }
}

impl<'a> From<&'a Origin> for Scoped<'a> {
    /// The calls that name no scope, which share the origin's own limiter.
    #[inline]
    fn from(origin: &'a Origin) -> Self {
        origin.scope(&origin.limiter)
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::new()
    }
}
