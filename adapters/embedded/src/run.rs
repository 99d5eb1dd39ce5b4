//! One call under way: what every driver does between its attempts.

use core::future::pending;
use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use redrive::{Action, Call, Effect, Failure, Identity, Millis, Outcome, Safety, Tick, TimeLimit};

use crate::attempt::{Attempt, Retrying};
use crate::error::{Error, Rejection};
use crate::key::KeySource;
use crate::options::Terms;
use crate::retry::Retry;
use crate::sharing::Sharing;
use crate::stored::Start;
use crate::wait::{has_come, within};

pub(crate) struct Run<'r, 'a, E, R> {
    pub(crate) retry: &'r mut R,
    pub(crate) terms: Terms<'a, E>,
    pub(crate) call: Call,
    pub(crate) key: KeySource<'r>,
    /// When the attempt in flight began to use its `timeout`, or else when the last attempt or
    /// sleep ended. The clock is not read again before a wait, which could cut a tick from it.
    pub(crate) began: Tick,
    pub(crate) timeout: Millis,
    pub(crate) last_error: Option<E>,
    pub(crate) rejection: Option<Rejection>,
    time_limit: Option<TimeLimit>,
    identity: Option<Identity>,
}

/// What a driver does next.
pub(crate) enum Step {
    Send,
    Sleep(Millis),
    GiveUp(Failure),
}

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Starts a call with the caller's own `key`, or goes on with the one that `terms` names.
    pub(crate) fn start<'r, 'a: 'r, E>(
        &'r mut self,
        terms: Terms<'a, E>,
        safety: Safety,
        key: Option<&'r [u8]>,
        request: &[&[u8]],
    ) -> Run<'r, 'a, E, Self> {
        let (seed, now) = (self.next_seed(), (self.clock)());
        let policy = terms.policy.unwrap_or(&self.policy);
        let mut call = Call::new(policy, safety, seed);
        let mut key = key.map_or(KeySource::None, KeySource::Given);
        let start = Start { policy, request, uplink: &self.uplink, wall: self.wall, now };
        let resumed =
            terms.stored.map_or(Ok(None), |stored| stored.resume(&mut call, &mut key, &start));
        let (identity, mut rejection) = (resumed.unwrap_or(None), resumed.err());
        if rejection.is_none() && key.is_none() && call.safety() == Safety::Keyed {
            match (self.entropy)() {
                Some(entropy) => key = KeySource::Entropy(entropy),
                None => rejection = Some(Rejection::NoKey),
            }
        }
        let (timeout, last_error, time_limit) = (Millis(0), None, None);
        Run {
            retry: self,
            terms,
            call,
            key,
            began: now,
            timeout,
            last_error,
            rejection,
            time_limit,
            identity,
        }
    }
}

impl<E, D, C: Fn() -> Tick, K, O: Sharing> Run<'_, '_, E, Retry<D, C, K, O>> {
    pub(crate) fn now(&self) -> Tick {
        (self.retry.clock)()
    }

    pub(crate) fn read_clock(&mut self) {
        self.began = self.now();
    }

    pub(crate) fn step(&mut self) -> Step {
        if self.rejection.is_none() {
            let action = self.retry.origin.poll(&mut self.retry.uplink, &mut self.call, self.began);
            self.keep();
            match action {
                Action::Sleep(wait) => return Step::Sleep(wait),
                Action::GiveUp(failure) => return Step::GiveUp(failure),
                Action::Send { timeout, .. } => {
                    self.timeout = timeout;
                    return Step::Send;
                }
                // Drivers return at a success, and a snapshot of one is rejected.
                Action::Done => {}
            }
        }
        Step::GiveUp(Failure::rejected(self.call.effect()))
    }

    /// Waits until an attempt is due.
    pub(crate) async fn until_due(&mut self, mut cancel: Pin<&mut impl Future>) -> Option<Failure>
    where
        D: DelayNs,
    {
        loop {
            if self.call.is_waiting() && has_come(cancel.as_mut()).await {
                let _ = self.call.cancel();
            }
            let wait = match self.step() {
                Step::Send => return None,
                Step::GiveUp(failure) => return Some(failure),
                Step::Sleep(wait) => wait,
            };
            let slept = within(cancel.as_mut(), pending::<()>(), &mut self.retry.delay, wait);
            if let Either3::First(_) = slept.await {
                let _ = self.call.cancel();
            }
            self.read_clock();
        }
    }

    /// The attempt in flight, and the delay that times it.
    pub(crate) fn attempt(&mut self) -> (Attempt<'_>, &mut D) {
        let Self { call, key, began, timeout, .. } = self;
        let Retry { uplink, wall, delay, .. } = self.retry;
        (Attempt { call, key, uplink, began: *began, timeout: *timeout, wall: *wall }, delay)
    }

    pub(crate) fn succeeded(&mut self) {
        self.report(Outcome::SUCCESS, None);
    }

    pub(crate) fn failed(&mut self, outcome: Outcome, error: E) {
        self.last_error = Some(error);
        self.report(outcome, None);
    }

    /// The attempt had come as far as `effect` when it met `limit`.
    pub(crate) fn timed_out(&mut self, effect: Effect, limit: TimeLimit) {
        self.report(Outcome::timed_out(effect), Some(limit));
    }

    pub(crate) fn cancelled(&mut self, effect: Effect) {
        self.report(Outcome::cancelled(effect), None);
    }

    fn report(&mut self, outcome: Outcome, time_limit: Option<TimeLimit>) {
        self.read_clock();
        self.time_limit = time_limit;
        let Retry { origin, uplink, .. } = self.retry;
        let action = origin.report(uplink, &mut self.call, outcome, self.began);
        self.keep();
        if let (Action::Sleep(wait), Some(observe)) = (action, &mut self.terms.on_retry) {
            let (attempt, effect) = (self.call.attempts(), self.call.effect());
            let error = self.last_error.as_ref().filter(|_| time_limit.is_none());
            observe(&Retrying { attempt, error, time_limit, wait, effect });
        }
    }

    /// At each step, so that nothing is lost if the call's future is dropped.
    fn keep(&mut self) {
        if let (Some(stored), Some(identity)) = (self.terms.stored, self.identity) {
            stored.keep(&self.call, identity, &self.key, &mut self.retry.uplink, self.began);
        }
    }

    pub(crate) fn error<R>(&mut self, failure: Failure, response: Option<R>) -> Error<E, R> {
        let is_kept = self.terms.is_resumable;
        let retry_in = self.retry.uplink.retry_in(&self.call, is_kept, self.began);
        Error {
            failure,
            retry_in: retry_in.filter(|_| self.rejection.is_none()),
            last_error: self.last_error.take(),
            time_limit: self.time_limit,
            rejection: self.rejection,
            entropy: self.key.entropy(),
            response,
        }
    }
}
