//! The types that threads share. They read one atomic while all is well, and lock otherwise.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::attempt;
use super::breaker::Breaker;
use super::declared::Declared;
use super::health::{Health, Limit};
use super::lock::Lock;
use super::pacing::Pacing;
use super::step::Step;
use crate::call::machine::{Action, Call, Phase};
use crate::call::notes::Fare;
use crate::call::outcome::{Load, Outcome};
use crate::call::safety::Safety;
use crate::time::Tick;

/// While all is well, the latency of one answer is looked at in each span of this length.
const SAMPLE: u32 = 64;
/// In place of a tick: every step has to take the lock.
const TROUBLE: u32 = 0;

/// What one client's calls to one server share: a retry budget, a pacer and an optional breaker.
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
    /// When the next sample is due, or [`TROUBLE`]. It guards no other memory.
    calm_until: AtomicU32,
    state: Lock<(Health, Limit, Declared)>,
}

/// One account's or route's rate limit on one [`Origin`], for a driver that keeps several apart.
///
/// A driver needs one only from the first outcome that [`Throttle::is_called_for`]. See [`Lane`].
#[derive(Debug)]
pub struct Throttle(Lock<(Limit, Declared)>);

/// The calls of an [`Origin`] that share one rate limit. All lanes share the server's health.
///
/// ```
/// use core::time::Duration;
/// use redrive::{Action, Call, Origin, Outcome, Policy, Safety, Throttle, Tick};
///
/// let (api, alice, bob) = (Origin::new(), Throttle::new(), Throttle::new());
/// let new = || Call::new(&Policy::DEFAULT, Safety::Read, 7);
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
pub struct Lane<'a> {
    origin: &'a Origin,
    limit: Whose<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Whose<'a> {
    Origin,
    Scope(&'a Throttle),
    Account(&'a Throttle),
    Nearby(&'a Throttle),
    Unthrottled,
}

impl Origin {
    /// An origin with a full budget and no breaker.
    pub const fn new() -> Self {
        Self::of(None)
    }

    /// An origin whose calls fail at once while the server is down.
    pub const fn with_breaker(breaker: Breaker) -> Self {
        Self::of(Some(breaker))
    }

    const fn of(breaker: Option<Breaker>) -> Self {
        let state = Lock::new((Health::new(breaker), Limit::new(), Declared::new()));
        // The first answer is a sample, wherever the clock starts.
        Self { calm_until: AtomicU32::new(TROUBLE), state }
    }

    /// [`Call::poll`], but an attempt that is due may be put off by the pacer, refused by the
    /// breaker or, if it is a retry, skipped by the budget.
    ///
    /// A skipped retry is used up, and the call sleeps until its next one. If there is none, it
    /// gives up with [`Overloaded`](crate::Reason::Overloaded). The budget never holds back a
    /// call's first attempt, its first after a [`Snapshot`](crate::Snapshot), or the one with
    /// fresh credentials.
    #[inline]
    pub fn poll(&self, call: &mut Call, now: Tick) -> Action {
        self.lane(Whose::Origin).poll(call, now)
    }

    /// [`Call::report`], which also tells the origin how the server is doing.
    #[inline]
    pub fn report(&self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        self.lane(Whose::Origin).report(call, attempt, outcome, now)
    }

    /// Whether a second copy of the attempt in flight may go out. If so, it is paid for.
    ///
    /// Only a [`Safety::Read`] that can be sent again is hedged, once for 21 answers, and not
    /// while calls are paced or the budget is spent. Report only the copy that ends the attempt.
    pub fn hedge(&self, call: &Call, now: Tick) -> bool {
        self.lane(Whose::Origin).hedge(call, now)
    }

    /// Whether calls are waiting, and why.
    pub fn pacing(&self, now: Tick) -> Pacing {
        self.lane(Whose::Origin).pacing(now)
    }

    /// The calls of a scope that the user named. They have a declared rate to themselves too.
    #[inline]
    pub const fn scope<'a>(&'a self, throttle: &'a Throttle) -> Lane<'a> {
        self.lane(Whose::Scope(throttle))
    }

    /// The calls of one account to the route that it was throttled on, or with `None`, calls that
    /// no throttle concerns. A declared rate counts all accounts together.
    #[inline]
    pub const fn account<'a>(&'a self, throttle: Option<&'a Throttle>) -> Lane<'a> {
        self.lane(match throttle {
            Some(throttle) => Whose::Account(throttle),
            None => Whose::Unthrottled,
        })
    }

    /// As [`Origin::account`], for a route that the throttle may or may not cover. Such a call
    /// waits with the others, but is sent once rather than fail unsent.
    #[inline]
    pub const fn nearby<'a>(&'a self, throttle: &'a Throttle) -> Lane<'a> {
        self.lane(Whose::Nearby(throttle))
    }

    #[inline]
    const fn lane<'a>(&'a self, limit: Whose<'a>) -> Lane<'a> {
        Lane { origin: self, limit }
    }
}

impl Throttle {
    /// A throttle that holds nothing back.
    pub const fn new() -> Self {
        Self(Lock::new((Limit::new(), Declared::new())))
    }

    /// Whether this outcome tells of a limit that is worth keeping track of: it is a rate limit's
    /// refusal, or advertises a quota that is half used.
    #[inline]
    pub fn is_called_for(outcome: &Outcome) -> bool {
        outcome.load == Load::Throttled
            || outcome.quota.is_some_and(|quota| {
                quota.limit.is_none_or(|limit| quota.remaining <= limit.get() / 2)
            })
    }
}

impl Lane<'_> {
    /// As [`Origin::poll`].
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll(self, call: &mut Call, now: Tick) -> Action {
        let in_flight =
            (call.phase == Phase::InFlight).then(|| attempt::load(call, &Outcome::UNCLASSIFIED));
        match (call.unless_due(now), in_flight) {
            (Some(action), Some(load)) if call.phase != Phase::InFlight => {
                self.learn(call, &Outcome { load, ..Outcome::UNCLASSIFIED }, action)
            }
            (Some(action), _) => action,
            (None, _) => {
                let is_free = call.notes.fare == Fare::Free && call.left.rate.is_none();
                if is_free && self.calm_until() != TROUBLE { call.send() } else { self.admit(call) }
            }
        }
    }

    /// As [`Origin::report`].
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn report(self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let (awaited, load) = (call.awaits(attempt), attempt::load(call, &outcome));
        let action = call.report(attempt, outcome, now);
        let is_plain = load == Load::Answered
            && !call.is_waiting()
            && (outcome.quota.is_none() || matches!(self.limit, Whose::Unthrottled));
        let until = self.calm_until();
        if !awaited || (is_plain && until != TROUBLE && until.wrapping_sub(now.0) <= SAMPLE) {
            return action;
        }
        self.learn(call, &Outcome { load, ..outcome }, action)
    }

    /// As [`Origin::hedge`].
    pub fn hedge(self, call: &Call, now: Tick) -> bool {
        call.safety == Safety::Read
            && call.phase == Phase::InFlight
            && call.is_replayable()
            && call.left.rate.is_none()
            && self.step(now, &mut |step| step.hedge())
    }

    /// As [`Origin::pacing`].
    pub fn pacing(self, now: Tick) -> Pacing {
        self.step(now, &mut Pacing::of)
    }

    #[inline]
    fn calm_until(self) -> u32 {
        match self.limit {
            Whose::Origin | Whose::Unthrottled => self.origin.calm_until.load(Relaxed),
            Whose::Scope(_) | Whose::Account(_) | Whose::Nearby(_) => TROUBLE,
        }
    }

    #[cold]
    fn admit(self, call: &mut Call) -> Action {
        self.step(call.clock, &mut |step| step.admit(call))
    }

    #[cold]
    fn learn(self, call: &mut Call, outcome: &Outcome, action: Action) -> Action {
        self.step(call.clock, &mut |step| step.learn(call, outcome, action))
    }

    /// Locks the origin and then the throttle, always in that order.
    fn step<R>(self, now: Tick, take: &mut dyn FnMut(&mut Step<'_>) -> R) -> R {
        self.origin.state.with(|(health, own_limit, own_declared)| {
            health.advance(now);
            let limit_is_doubtful = matches!(self.limit, Whose::Nearby(_));
            let mut take = |limit: &mut Limit, declared: &mut Declared| {
                limit.pacer.relax(health.now);
                take(&mut Step { health, limit, limit_is_doubtful, declared })
            };
            let result = match self.limit {
                Whose::Origin => take(own_limit, own_declared),
                Whose::Unthrottled => take(&mut Limit::new(), own_declared),
                Whose::Scope(throttle) => {
                    throttle.0.with(|(limit, declared)| take(limit, declared))
                }
                Whose::Account(throttle) | Whose::Nearby(throttle) => {
                    throttle.0.with(|(limit, _)| take(limit, own_declared))
                }
            };
            let is_calm = health.is_calm() && own_limit.is_calm(health.now);
            let due = health.sample_due(SAMPLE).filter(|_| is_calm);
            self.origin.calm_until.store(due.map_or(TROUBLE, |due| due.0), Relaxed);
            result
        })
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Origin {
    fn format(&self, f: defmt::Formatter<'_>) {
        let is_calm = self.calm_until.load(Relaxed) != TROUBLE;
        defmt::write!(f, "Origin {{ calm: {=bool}, .. }}", is_calm);
    }
}

impl<'a> From<&'a Origin> for Lane<'a> {
    /// The calls that use [`Origin::poll`] and [`Origin::report`], which share one rate limit.
    #[inline]
    fn from(origin: &'a Origin) -> Self {
        origin.lane(Whose::Origin)
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::new()
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self::new()
    }
}

/// Only speed depends on the fast path, so only a test in this crate can see it.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Effect, Policy};

    #[test]
    fn the_lock_is_left_alone_between_samples_while_all_is_well() {
        let origin = Origin::new();
        let calm_after = |outcome, at| {
            let mut call = Call::new(&Policy::DEFAULT, Safety::Read, 7);
            let _ = origin.poll(&mut call, Tick(at));
            let _ = origin.report(&mut call, 1, outcome, Tick(at));
            origin.calm_until.load(Relaxed)
        };
        let calm = [1000, 1064, 1065].map(|at| calm_after(Outcome::SUCCESS, at));
        assert_eq!(calm, [1064, 1064, 1129]);
        let _ = origin.pacing(Tick(1100));
        assert_eq!(origin.calm_until.load(Relaxed), 1129);
        let _ = origin.pacing(Tick(2000));
        assert_eq!(origin.calm_until.load(Relaxed), 1999, "the next answer is a sample");

        assert_eq!(calm_after(Outcome::transient(Effect::Unknown), 2000), TROUBLE);
        assert_eq!([3999, 4000].map(|at| calm_after(Outcome::SUCCESS, at)), [TROUBLE, 4063]);
    }
}
