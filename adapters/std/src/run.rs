//! One call under way: all that happens between its attempts, for functions and HTTP alike.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use redrive::{Action, Call, Holdup, Key, Millis, Outcome, Safety, Scoped, Tick, UnixTime};
use web_time::Instant;

use crate::cause::Cut;
use crate::line::Place;
use crate::nest::{Finder, Nest};
use crate::origins::Server;
use crate::retry::Config;
use crate::timer::{Timer, within};
use crate::{Options, Report, Retrying, trace};

/// What stays the same over a call.
pub(crate) struct Terms<'a> {
    pub(crate) config: &'a Config,
    pub(crate) options: &'a Options,
    /// `None` for a call that shares nothing.
    pub(crate) origin: Option<Arc<Server>>,
}

/// What changes over a call.
pub(crate) struct Run {
    pub(crate) call: Call,
    pub(crate) nest: Nest,
    /// For a call that is paced.
    place: Option<Place>,
    told: Option<Holdup>,
    /// What ended the last attempt, if that was on this side.
    pub(crate) cut: Option<Box<Cut>>,
    pub(crate) clock: Clock,
    /// When a keyed call began, less any time that the machine is known to have been suspended.
    wall: Option<Box<UnixTime>>,
}

/// Turns instants into the ticks that a call's origin counts in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) began: Instant,
    first: Tick,
    /// The latest reading.
    pub(crate) latest: Tick,
}

impl Clock {
    #[inline]
    pub(crate) fn tick(&self, at: Instant) -> Tick {
        let since = at.saturating_duration_since(self.began);
        let millis =
            (since.as_secs() as u32).wrapping_mul(1000).wrapping_add(since.subsec_millis());
        self.first.after(Millis(millis))
    }
}

impl Run {
    /// `prepare` tells the call what else the driver knows of it.
    #[inline]
    pub(crate) fn start(
        Terms { config, options, origin }: &Terms<'_>,
        nest: Nest,
        now: Instant,
        prepare: impl FnOnce(Call) -> Call,
    ) -> Self {
        let safety = options.safety.unwrap_or(Safety::Once);
        let policy = options.policy_or(&config.policy);
        let call = prepare(match options.snapshot() {
            Some(snapshot) => snapshot.resume(policy, config.wall()),
            None => Call::new(policy, safety, config.seeds.next(now)),
        });
        let first = if origin.is_some() { config.tick(now) } else { Tick(0) };
        let scope = || options.rare.as_ref()?.scope.clone().map(|scope| scope.0);
        let line = origin.as_ref().filter(|_| call.is_paced()).map(|server| server.line(scope()));
        Self {
            call: if nest.is_single() { call.retried_outside() } else { call },
            nest,
            place: line.map(Place::new),
            told: None,
            cut: None,
            clock: Clock { began: now, first, latest: first },
            wall: (safety == Safety::Keyed).then(|| config.wall()).flatten().map(Box::new),
        }
    }

    /// What to do at `now`. An attempt is saved before it is allowed.
    #[inline]
    pub(crate) fn poll(&mut self, terms: &Terms<'_>, now: Tick) -> Action {
        self.clock.latest = now;
        let action = match &terms.origin {
            _ if terms.options.is_cancelled() => self.call.cancel(),
            _ if self.place.as_mut().is_some_and(|place| !place.join()) => {
                self.call.wait_in_line(now)
            }
            Some(server) => scoped(server, &self.place).poll(&mut self.call, now),
            None => self.call.poll(now),
        };
        if let Some(place) = &mut self.place {
            let is_held = self.call.holdup().is_some_and(|holdup| holdup != Holdup::Budget);
            if !(self.call.is_waiting() && (is_held || place.is_behind)) {
                place.leave();
            }
        }
        match action {
            Action::Send { .. } if terms.options.saver().is_some() => self.save(terms, action),
            _ => action,
        }
    }

    #[cold]
    fn save(&mut self, terms: &Terms<'_>, action: Action) -> Action {
        let Some(save) = terms.options.saver() else { return action };
        let key = terms.options.key.as_deref().and_then(|key| Key::new(key).ok());
        let snapshot = self.call.snapshot(key.as_ref(), self.clock.latest, terms.config.wall());
        match (save.0(&snapshot), action) {
            (Err(error), Action::Send { .. }) => {
                self.cut = Some(Box::new(Cut::Blocked(error)));
                self.report(terms, Outcome::REJECTED, self.clock.latest)
            }
            // Before a wait, the snapshot from before the send stands, and it assumes the worst.
            _ => action,
        }
    }

    /// What to do at `now`, after a wait.
    pub(crate) fn wake(&mut self, terms: &Terms<'_>, now: Instant) -> Action {
        self.notice_suspend(terms.config, now);
        self.poll(terms, self.clock.tick(now))
    }

    /// Waits, unless the call is cancelled or its turn comes first.
    pub(crate) async fn sleep<T: Timer>(&mut self, terms: &Terms<'_>, wait: Millis) {
        self.tell_holdup(terms);
        let (until, cancel) = (Some(T::now() + wait.into()), terms.options.cancel_signal());
        match &self.place {
            Some(place) => within::<T, _>(place.advanced(), until, cancel).await,
            None => within::<T, _>(std::future::pending(), until, cancel).await,
        };
    }

    /// Before a wait, says why the origin holds the call up, if that is news.
    fn tell_holdup(&mut self, terms: &Terms<'_>) {
        let (why, told) =
            (self.call.holdup(), std::mem::replace(&mut self.told, self.call.holdup()));
        if let (Some(why), Some(shared), true) = (why, &terms.origin, why != told) {
            let lane = scoped(shared, &self.place);
            trace::held_up(why, || lane.pacing(self.clock.latest));
        }
    }

    /// `Instant` may stand still while the machine is suspended, and the wall clock does not.
    fn notice_suspend(&mut self, config: &Config, now: Instant) {
        let Some((began, wall)) =
            self.wall.as_deref_mut().and_then(|began| Some((began, config.wall()?)))
        else {
            return;
        };
        let counted = now.saturating_duration_since(self.clock.began).as_millis() as i64;
        let missed = wall.as_millis().saturating_sub(began.as_millis()).saturating_sub(counted);
        if missed > 0 {
            self.call.suspended(Duration::from_millis(missed as u64).into());
            *began = UnixTime::from_millis(began.as_millis() + missed);
        }
    }

    /// Ends the attempt in flight.
    #[inline]
    pub(crate) fn report(&mut self, terms: &Terms<'_>, outcome: Outcome, now: Tick) -> Action {
        self.clock.latest = now;
        let attempt = self.call.attempts();
        match &terms.origin {
            Some(shared) => {
                scoped(shared, &self.place).report(&mut self.call, attempt, outcome, now)
            }
            None => self.call.report(attempt, outcome, now),
        }
    }

    /// Ends an attempt that failed, and tells the hooks if a wait follows.
    #[cold]
    pub(crate) fn failed(
        &mut self,
        terms: &Terms<'_>,
        mut outcome: Outcome,
        status: Option<StatusCode>,
        error: Option<&(dyn Error + 'static)>,
        now: Instant,
    ) -> Action {
        if terms.options.is_cancelled() {
            outcome = Outcome::cancelled(outcome.effect());
        }
        let action = self.report(terms, outcome, self.clock.tick(now));
        if let Action::Sleep(wait) = action {
            let _ = self.save(terms, action);
            let event = Retrying {
                attempt: self.call.attempts(),
                status,
                error: self.cut.as_deref().map(|cut| cut as _).or(error),
                hint: outcome.hint(),
                wait: wait.into(),
                effect: self.call.effect(),
            };
            trace::retrying(&event);
            terms.config.on_retry.iter().for_each(|hook| hook(&event));
        }
        action
    }

    /// The report of a call whose last action was `end`. `inner` is that of a retrying call which
    /// made its last attempt.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        end: Action,
        key: Option<Arc<str>>,
        inner: Option<&Report>,
        finder: Finder,
    ) -> Report {
        let failure = match end {
            Action::GiveUp(failure) => Some(failure),
            _ => None,
        };
        let elapsed = Millis(self.clock.latest.0.wrapping_sub(self.clock.first.0));
        let mut report = Report {
            failure,
            attempts: self.call.attempts(),
            effect: self.call.effect(),
            elapsed,
            key,
        };
        inner.into_iter().for_each(|inner| report.absorb(inner));
        match &report.failure {
            Some(failure) => {
                trace::gave_up(failure);
                self.nest.gave_up(failure, finder);
            }
            None => self.nest.succeeded(),
        }
        report
    }
}

#[inline]
fn scoped<'a>(server: &'a Server, place: &'a Option<Place>) -> Scoped<'a> {
    match place {
        Some(place) => server.origin.scope(&place.line.limiter),
        None => Scoped::from(&server.origin),
    }
}
