//! What happens between the attempts of one call, for functions and HTTP alike.

use std::fmt::{Debug, Display};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::Either;
use redrive::{
    Action, Call, Failure, Holdup, Key, Millis, Outcome, Safety, Scoped, Shared, Tick, UnixTime,
};

use crate::cause::{CallerError, Interruption};
use crate::clock::Clock;
use crate::error::find_failure;
use crate::line::Place;
use crate::nest::Nest;
use crate::origins::Server;
use crate::retry::Config;
use crate::timer::{Instant, Sleeper, race};
use crate::{Error, Options, Report, Retrying, trace};

/// All that a driver keeps beside its [`Call`]. `E` is the error of an attempt.
pub(crate) struct Run<E> {
    pub(crate) options: Options,
    /// `None` for a call that shares nothing.
    pub(crate) server: Option<Arc<Server>>,
    pub(crate) nest: Nest,
    pub(crate) clock: Clock,
    /// For a call that is paced.
    place: Option<Box<Place>>,
    is_seeded: bool,
    /// Why it was last said to be held up.
    holdup: Option<Holdup>,
    /// When a keyed call began, plus any time that the machine is known to have been suspended.
    wall: Option<UnixTime>,
    /// What ended the last attempt, if that was on this side.
    pub(crate) interruption: Option<Box<Interruption>>,
    /// The last error of any attempt, and whether that was the last attempt.
    pub(crate) error: Option<CallerError<E>>,
    pub(crate) is_error_current: bool,
}

impl<E: Debug + Display + 'static> Run<E> {
    /// Starts a call, or goes on with a stored one. `options` have been settled.
    #[inline]
    pub(crate) fn start(
        config: &Config,
        options: Options,
        server: Option<Arc<Server>>,
        now: Instant,
    ) -> (Self, Call) {
        let (policy, nest) =
            (options.policy_or(&config.policy), Nest::start(options.writes_afresh()));
        let mut call = match options.snapshot() {
            Some(snapshot) => snapshot.resume(policy, config.wall()),
            None => Call::new(policy, options.safety.unwrap_or(Safety::Once), 0),
        };
        if nest.is_single() {
            call = call.retried_outside();
        }
        let paced = server.as_ref().filter(|_| call.is_paced());
        let run = Self {
            place: paced.map(|server| Box::new(Place::new(server.line(options.shared_scope())))),
            clock: Clock::new(now, if server.is_some() { config.tick(now) } else { Tick(0) }),
            is_seeded: options.snapshot().is_some(),
            holdup: None,
            wall: if call.safety() == Safety::Keyed { config.wall() } else { None },
            interruption: None,
            error: None,
            is_error_current: false,
            options,
            server,
            nest,
        };
        (run, call)
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn policy<'a>(&'a self, config: &'a Config) -> &'a redrive::Policy {
        self.options.policy_or(&config.policy)
    }

    /// What to do now. An attempt is saved before it is allowed.
    #[inline]
    pub(crate) fn poll(&mut self, config: &Config, call: &mut Call) -> Action {
        let action = match self.place {
            _ if self.options.is_cancelled() => call.cancel(),
            Some(_) => self.poll_in_line(call),
            None => self.poll_origin(call),
        };
        if self.options.saver().is_none() || !matches!(action, Action::Send { .. }) {
            return action;
        }
        match self.save(config, call) {
            Ok(()) => action,
            Err(interruption) => {
                self.interruption = Some(interruption);
                self.tell_origin(call, Outcome::REJECTED)
            }
        }
    }

    /// Only the head of the line asks the limiter, and stays there until it is let go.
    fn poll_in_line(&mut self, call: &mut Call) -> Action {
        let is_head = self.place.as_mut().is_none_or(|place| place.join());
        let action =
            if is_head { self.poll_origin(call) } else { call.wait_in_line(self.clock.tick) };
        if let Some(place) = self.place.as_mut().filter(|_| !call.stays_in_line(is_head)) {
            place.leave();
        }
        action
    }

    #[inline]
    fn poll_origin(&self, call: &mut Call) -> Action {
        match self.scope() {
            Some(scope) => scope.poll(call, self.clock.tick),
            None => call.poll(self.clock.tick),
        }
    }

    #[inline]
    fn tell_origin(&self, call: &mut Call, outcome: Outcome) -> Action {
        match self.scope() {
            Some(mut scope) => Shared::report(&mut scope, call, outcome, self.clock.tick),
            None => Shared::report(&mut (), call, outcome, self.clock.tick),
        }
    }

    #[inline]
    fn scope(&self) -> Option<Scoped<'_>> {
        let origin = &self.server.as_ref()?.origin;
        Some(self.place.as_ref().map_or(origin.into(), |place| origin.scope(&place.line.limiter)))
    }

    #[cold]
    fn save(&mut self, config: &Config, call: &mut Call) -> Result<(), Box<Interruption>> {
        self.seed(config, call);
        let Some(save) = self.options.saver() else { return Ok(()) };
        let key = self.options.key.as_deref().and_then(|key| Key::new(key).ok());
        let snapshot = call.snapshot(key.as_ref(), self.clock.tick, config.wall());
        save.0(&snapshot).map_err(|error| Box::new(Interruption::Blocked(error)))
    }

    /// A call that succeeds at once never needs a seed.
    fn seed(&mut self, config: &Config, call: &mut Call) {
        if !std::mem::replace(&mut self.is_seeded, true) {
            call.reseed(config.next_seed());
        }
    }

    /// Waits, unless the call is cancelled or its turn comes first.
    pub(crate) async fn sleep<K>(
        &mut self,
        sleeper: &impl Sleeper<K>,
        config: &Config,
        call: &mut Call,
        wait: Millis,
    ) {
        let before = std::mem::replace(&mut self.holdup, call.holdup());
        if let (Some(holdup), Some(scope)) =
            (self.holdup.filter(|_| self.holdup != before), self.scope())
        {
            trace::held_up(holdup, || scope.pacing(self.clock.tick));
        }
        let (timer, cancel) =
            (|| sleeper.sleep(self.clock.now, wait.into()), self.options.cancel_signal());
        let turn = match &self.place {
            Some(place) => Either::Left(place.advanced()),
            None => Either::Right(pending()),
        };
        match race(turn, Some(timer), cancel).await {
            None if !self.options.is_cancelled() => self.clock.slept(wait, sleeper.now()),
            _ => self.clock.set(sleeper.now()),
        }
        self.notice_suspend(config, call);
    }

    /// `Instant` may stand still while the machine is suspended, and the wall clock does not.
    fn notice_suspend(&mut self, config: &Config, call: &mut Call) {
        let Some((began, wall)) = self.wall.and_then(|began| Some((began, config.wall()?))) else {
            return;
        };
        let counted = self.clock.elapsed().as_millis() as i64;
        let missed = wall.as_millis().saturating_sub(began.as_millis()).saturating_sub(counted);
        if missed > 0 {
            call.suspended(Duration::from_millis(missed as u64).into());
            self.wall = Some(UnixTime::from_millis(began.as_millis() + missed));
        }
    }

    /// Forgets how the last attempt ended, as a new one begins.
    #[inline]
    pub(crate) fn begin_attempt(&mut self) {
        self.interruption = None;
        self.is_error_current = false;
    }

    /// The attempt has met this error.
    #[cold]
    pub(crate) fn record_error(&mut self, error: E) {
        self.error = Some(CallerError(error));
        self.is_error_current = true;
    }

    /// The attempt was cancelled, or its time is up.
    #[cold]
    pub(crate) fn interrupted(&mut self, call: &Call) {
        self.interruption = Some(Box::new(match self.options.is_cancelled() {
            true => Interruption::Cancelled,
            false => Interruption::TimedOut(call.limit_at(self.clock.tick)),
        }));
    }

    /// Ends an attempt that succeeded.
    #[inline]
    pub(crate) fn succeeded(&self, call: &mut Call, outcome: Outcome) -> Action {
        self.tell_origin(call, outcome)
    }

    /// Ends an attempt that failed, and tells the hooks if a wait follows.
    #[cold]
    pub(crate) fn failed(
        &mut self,
        config: &Config,
        call: &mut Call,
        mut outcome: Outcome,
        #[cfg(feature = "http")] status: Option<http::StatusCode>,
    ) -> Action {
        if self.options.is_cancelled() {
            outcome = Outcome::cancelled(outcome.effect());
        }
        self.seed(config, call);
        let action = self.tell_origin(call, outcome);
        if let Action::Sleep(wait) = action {
            // If this fails, the snapshot from before the send stands, and it assumes the worst.
            let _ = self.save(config, call);
            let error =
                self.error.as_ref().filter(|_| self.is_error_current).map(CallerError::as_error);
            config.tell_of(&Retrying {
                attempt: call.attempts(),
                #[cfg(feature = "http")]
                status,
                error: self.interruption.as_deref().map(|interruption| interruption as _).or(error),
                hint: outcome.hint(),
                wait: wait.into(),
                effect: call.effect(),
            });
        }
        action
    }

    /// The report of a call that has ended. `inner` is that of a retrying call which made its last
    /// attempt.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        call: &Call,
        failure: Option<Failure>,
        inner: Option<&Report>,
    ) -> Report {
        let mut report = Report {
            failure,
            attempts: call.attempts(),
            effect: call.effect(),
            elapsed: self.clock.counted(),
            key: self.options.key.clone(),
        };
        if let Some(inner) = inner {
            report.absorb(inner);
        }
        match &report.failure {
            Some(failure) => {
                trace::gave_up(failure);
                self.nest.gave_up(failure, find_failure::<E>);
            }
            None => self.nest.succeeded(),
        }
        report
    }

    /// The error of a call that has given up.
    #[cold]
    pub(crate) fn error(&mut self, report: Report) -> Error<E> {
        Error::new(report, self.interruption.take(), self.error.take())
    }
}
