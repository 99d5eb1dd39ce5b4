//! The one loop that drives a call, for blocking and async adapters alike.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use http::StatusCode;
use redrive::{Action, Call, Effect, Failure, Key, Outcome, Policy, Safety, Snapshot, Tick};

use crate::adapter::limit::{Limit, Timer, race};
use crate::fault::causes;
use crate::nest::{Nested, Running};
use crate::options::Rare;
use crate::origins::Name;
use crate::retry::Config;
use crate::{BoxError, Cancel, Error, Fault, Report, Retrying, hedge, trace};

/// What stays the same over a call.
pub(crate) struct Context<'a> {
    pub(crate) config: &'a Config,
    pub(crate) policy: &'a Policy,
    pub(crate) origin: Name<'a>,
    pub(crate) safety: Safety,
    pub(crate) key: Option<&'a Key>,
    pub(crate) rare: Option<&'a Rare>,
    pub(crate) replayable: bool,
    pub(crate) refreshable: bool,
    pub(crate) hedge_after: Option<Duration>,
}

/// How an attempt ended. A success has a value, and so does a failure with a response.
pub(crate) struct Attempted<V> {
    pub(crate) outcome: Outcome,
    pub(crate) status: Option<StatusCode>,
    pub(crate) value: Option<V>,
    pub(crate) error: Option<BoxError>,
}

/// How a call ended, with what its last attempt met.
pub(crate) struct Ended<V> {
    pub(crate) failure: Option<Failure>,
    pub(crate) attempts: u32,
    pub(crate) effect: Effect,
    pub(crate) elapsed: Duration,
    pub(crate) value: Option<V>,
    pub(crate) error: Option<BoxError>,
}

impl<V> Attempted<V> {
    pub(crate) fn failed(fault: Fault, config: &Config) -> Self {
        let (outcome, error) = fault.judge(config);
        Self { outcome, status: None, value: None, error: Some(error) }
    }
}

impl<V> Ended<V> {
    /// A call that cannot start. A resumed one keeps the effect that it had.
    #[cold]
    pub(crate) fn refused(error: BoxError, rare: Option<&Rare>) -> Self {
        let resumed = rare.and_then(|rare| rare.resume.as_ref());
        let effect = resumed.map_or(Effect::NotApplied, Snapshot::effect);
        let mut call = Call::new(&Policy::DEFAULT, Safety::Once, 0);
        let _ = call.poll(Tick(0));
        let failure = match call.report(1, Outcome::REJECTED.at_least(effect), Tick(0)) {
            Action::GiveUp(failure) => Some(failure),
            _ => unreachable!("a rejection ends a call"),
        };
        Self {
            failure,
            attempts: 0,
            effect,
            elapsed: Duration::ZERO,
            value: None,
            error: Some(error),
        }
    }

    /// `inner` is the report of a retrying call that gave the last response.
    #[inline]
    pub(crate) fn report(&self, key: Option<Key>, inner: Option<&Report>) -> Report {
        let Self { failure, attempts, effect, elapsed, .. } = *self;
        let mut report = Report { failure, attempts, effect, elapsed, key };
        let of_error = || {
            let error = causes(self.error.as_deref()?).find_map(|e| e.downcast_ref::<Error>());
            error.map(Error::report)
        };
        if let Some(inner) = inner.or_else(of_error) {
            report.absorb(inner);
        }
        report
    }
}

/// Takes the key of a resumed call, which must be the caller's if there is one too.
#[inline]
pub(crate) fn resume_key(rare: Option<&Rare>, key: &mut Option<Key>) -> Result<(), BoxError> {
    let Some(snapshot) = rare.and_then(|rare| rare.resume.as_ref()) else { return Ok(()) };
    if snapshot.has_ended() {
        return Err("the snapshot is of a call that has ended".into());
    }
    match (snapshot.key(), &*key) {
        (Some(stored), Some(given)) if stored != given => {
            return Err("the snapshot is of a call with another key".into());
        }
        (Some(stored), _) => *key = Some(stored.clone()),
        (None, None) if snapshot.safety() == Safety::Keyed => {
            return Err("the snapshot is of a keyed call, but holds no key".into());
        }
        (None, _) => {}
    }
    Ok(())
}

/// The policy of a call: its own, or else its client's.
#[inline]
pub(crate) fn policy<'a>(config: &'a Config, rare: Option<&'a Rare>) -> &'a Policy {
    rare.and_then(|rare| rare.policy.as_ref()).unwrap_or(&config.policy)
}

impl Context<'_> {
    #[inline]
    pub(crate) fn cancel(&self) -> Option<&Cancel> {
        self.rare?.cancel.as_ref()
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.cancel().is_some_and(Cancel::is_cancelled)
    }

    #[inline]
    fn start(&self, seed: u32) -> Call {
        let mut call = match self.rare {
            None => Call::new(self.policy, self.safety, seed),
            Some(rare) => {
                let policy = rare.deadline.map_or(*self.policy, |time| self.policy.deadline(time));
                match &rare.resume {
                    Some(snapshot) => snapshot.resume(&policy, self.config.wall()),
                    None => Call::new(&policy, self.safety, seed),
                }
            }
        };
        if !self.replayable {
            call = call.not_replayable();
        }
        if self.refreshable { call.refreshable() } else { call }
    }

    #[inline]
    fn save(&self, call: &Call, now: Tick) -> Result<(), BoxError> {
        match self.rare.and_then(|rare| rare.save.as_ref()) {
            Some(save) => save.0(&call.snapshot(self.key, now, self.config.wall())),
            None => Ok(()),
        }
    }

    #[cold]
    fn announce<V>(&self, call: &Call, last: &Attempted<V>, wait: Duration, now: Tick) {
        // The snapshot from before the send still stands if this fails, and it assumes the worst.
        let _ = self.save(call, now);
        let event = Retrying {
            attempt: call.attempts(),
            status: last.status,
            error: last.error.as_deref(),
            hint: last.outcome.hint(),
            wait,
            effect: call.effect(),
        };
        trace::retrying(&event);
        self.config.on_retry.iter().for_each(|hook| hook(&event));
    }
}

/// Makes attempts until the call ends.
pub(crate) async fn drive<T, V, A>(
    context: &Context<'_>,
    mut attempt: impl FnMut(Limit) -> A,
) -> Ended<V>
where
    T: Timer,
    A: Future<Output = Attempted<V>>,
{
    let config = context.config;
    let running = Running::start();
    let origin = config.origins.lease(context.origin);
    let began = T::now();
    let (uptime, mut tick) = config.read_clock(began);
    let mut now = began;
    let mut call = context.start(config.seeds.next(uptime));
    let (mut value, mut error, mut inner_failure) = (None, None, None);
    let mut action =
        if context.is_cancelled() { call.cancel() } else { origin.poll(&mut call, tick) };
    let failure = loop {
        action = match action {
            Action::Send { attempt: number, timeout } => {
                // A response whose body was not read to its end still holds a connection.
                drop(value.take());
                let mut nested = Nested::default();
                let mut last = if let Err(error) = context.save(&call, tick) {
                    Attempted::failed(Fault::rejected(error), config)
                } else {
                    let limit = Limit::new(&call, tick, now, timeout, context.cancel());
                    if let Some(delay) = context.hedge_after.filter(|_| context.replayable) {
                        let may_copy = || origin.hedge(&call, config.read_clock(T::now()).1);
                        let both = hedge::run::<T, _, _>(&mut attempt, limit, delay, may_copy);
                        let mut both = Box::pin(both);
                        poll_fn(|cx| nested.enter(|| both.as_mut().poll(cx))).await
                    } else {
                        let mut one = pin!(nested.enter(|| attempt(limit)));
                        poll_fn(|cx| nested.enter(|| one.as_mut().poll(cx))).await
                    }
                };
                if !last.outcome.is_success() {
                    inner_failure = nested.gave_up;
                    if let Some(inner) = &inner_failure {
                        last.outcome = last.outcome.around(inner);
                    }
                    if context.is_cancelled() {
                        last.outcome = Outcome::cancelled(last.outcome.effect());
                    }
                }
                now = T::now();
                tick = config.read_clock(now).1;
                let next = origin.report(&mut call, number, last.outcome, tick);
                if let Action::Sleep(wait) = next {
                    context.announce(&call, &last, wait.into(), tick);
                }
                (value, error) = (last.value, last.error);
                next
            }
            Action::Sleep(wait) => {
                let until = now + Duration::from(wait);
                let _ = race::<T, _>(pin!(pending::<()>()), until, context.cancel()).await;
                now = T::now();
                tick = config.read_clock(now).1;
                if context.is_cancelled() { call.cancel() } else { origin.poll(&mut call, tick) }
            }
            Action::Done => break None,
            Action::GiveUp(failure) => {
                inner_failure.into_iter().chain([failure]).for_each(|one| running.gave_up(one));
                trace::gave_up(&failure);
                break Some(failure);
            }
        };
    };
    let elapsed = now.saturating_duration_since(began);
    Ended { failure, attempts: call.attempts(), effect: call.effect(), elapsed, value, error }
}
