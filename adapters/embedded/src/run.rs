//! One call under way: what every driver does between its attempts.

use core::future::pending;
use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use redrive::{Action, Call, Failure, Identity, Millis, Outcome, Safety, Shared, Tick, TimeLimit};

use crate::attempt::{Attempt, Retrying};
use crate::error::{Error, Rejection};
use crate::key::KeySource;
use crate::options::Settings;
use crate::retry::Retry;
use crate::sharing::Sharing;
use crate::stored::Start;
use crate::wait::within;

pub(crate) struct Run<'r, 'a, E, R> {
    pub(crate) retry: &'r mut R,
    pub(crate) settings: Settings<'a, E>,
    pub(crate) key: KeySource<'r>,
    /// The latest reading of the clock.
    pub(crate) now: Tick,
    pub(crate) last_error: Option<E>,
    pub(crate) rejection: Option<Rejection>,
    /// The limit that cut the last attempt, if one did.
    pub(crate) time_limit: Option<TimeLimit>,
    identity: Option<Identity>,
}

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Starts a call with the caller's own `key`, or goes on with the one that `settings` names.
    pub(crate) fn start<'r, 'a: 'r, E>(
        &'r mut self,
        settings: Settings<'a, E>,
        safety: Safety,
        key: Option<&'r [u8]>,
        request: &[&[u8]],
    ) -> (Run<'r, 'a, E, Self>, Call) {
        let (seed, now) = (self.next_seed(), (self.clock)());
        let policy = settings.policy.unwrap_or(&self.policy);
        let mut call = Call::new(policy, safety, seed);
        let mut key = key.map_or(KeySource::None, KeySource::Given);
        let start = Start { policy, request, uplink: &self.uplink, wall: self.wall, now };
        let resumed =
            settings.stored.map_or(Ok(None), |stored| stored.resume(&mut call, &mut key, &start));
        let (identity, mut rejection) = (resumed.unwrap_or(None), resumed.err());
        if rejection.is_none() && call.safety().needs_key(!key.is_none()) {
            match (self.entropy)() {
                Some(entropy) => key = KeySource::Entropy(entropy),
                None => rejection = Some(Rejection::NoKey),
            }
        }
        let (last_error, time_limit) = (None, None);
        (Run { retry: self, settings, key, now, last_error, rejection, time_limit, identity }, call)
    }
}

impl<E, D, C: Fn() -> Tick, K, O: Sharing> Run<'_, '_, E, Retry<D, C, K, O>> {
    pub(crate) fn read_clock(&mut self) -> Tick {
        self.now = (self.retry.clock)();
        self.now
    }

    /// Waits, unless the call is cancelled first.
    pub(crate) async fn sleep(
        &mut self,
        call: &mut Call,
        wait: Millis,
        cancel: Pin<&mut impl Future>,
    ) where
        D: DelayNs,
    {
        if let Either3::First(_) =
            within(cancel, pending::<()>(), &mut self.retry.delay, wait).await
        {
            let _ = call.cancel();
        }
    }

    /// The attempt that begins, and the delay that times it.
    pub(crate) fn attempt<'s>(
        &'s mut self,
        call: &'s Call,
        timeout: Millis,
    ) -> (Attempt<'s>, &'s mut D) {
        self.time_limit = None;
        let Retry { uplink, wall, delay, .. } = self.retry;
        let key = &self.key;
        (Attempt { call, key, uplink, body: &[], began: self.now, timeout, wall: *wall }, delay)
    }

    /// At each step, so that nothing is lost if the call's future is dropped.
    fn keep(&mut self, call: &Call) {
        if let (Some(stored), Some(identity)) = (self.settings.stored, self.identity) {
            stored.keep(call, identity, &self.key, &mut self.retry.uplink, self.now);
        }
    }

    pub(crate) fn error<R>(
        &mut self,
        call: &Call,
        failure: Failure,
        response: Option<R>,
    ) -> Error<E, R> {
        let is_kept = self.settings.is_resumable;
        let retry_in = self.retry.uplink.retry_in(call, is_kept, self.now);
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

impl<E, D, C: Fn() -> Tick, K, O: Sharing> Shared for Run<'_, '_, E, Retry<D, C, K, O>> {
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        if self.rejection.is_some() {
            return Action::GiveUp(Failure::rejected(call.effect()));
        }
        let action = self.retry.origin.poll(&mut self.retry.uplink, call, now);
        self.keep(call);
        action
    }

    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        let action = self.retry.origin.report(&mut self.retry.uplink, call, outcome, now);
        self.keep(call);
        if let (Action::Sleep(wait), Some(observe)) = (action, &mut self.settings.on_retry) {
            let (attempt, effect, time_limit) = (call.attempts(), call.effect(), self.time_limit);
            let error = self.last_error.as_ref().filter(|_| time_limit.is_none());
            observe(&Retrying { attempt, error, time_limit, wait, effect });
        }
        action
    }
}
