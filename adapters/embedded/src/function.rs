//! The two drivers for a function, which knows no HTTP.

use core::pin::pin;

use embassy_futures::select::Either3;
use redrive::{Action, Call, Effect, Failure, Outcome, Safety, Shared, Tick};

use crate::attempt::Attempt;
use crate::error::Error;
use crate::options::{Options, Settings};
use crate::retry::Retry;
use crate::run::Run;
use crate::sharing::Sharing;
use crate::wait::{is_ready_now, within};

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Retries an async function. An attempt that outlasts its timeout is dropped.
    ///
    /// `options` is the call's [`Safety`], or [`Options`].
    ///
    /// # Errors
    /// When the call gives up.
    pub fn call<'r, 'a: 'r, T, E: 'a, X: Future>(
        &'r mut self,
        options: impl Into<Options<'a, E, X>>,
        function: impl AsyncFnMut(&Attempt<'_>) -> Result<T, E>,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        D: embedded_hal_async::delay::DelayNs,
    {
        let options = options.into();
        let classify = options.settings.classifier();
        self.call_if(options, function, classify)
    }

    /// As [`Retry::call`], and `classify` says of each error whether it is worth another try. It
    /// gives a `bool`, or an [`Outcome`], which can also name the effect and a hint.
    ///
    /// A modem that speaks HTTP itself gets the usual rules from
    /// [`Policy::classify`](crate::Policy::classify):
    ///
    /// ```
    /// use redrive_embedded::redrive::Answer;
    /// use redrive_embedded::{Attempt, Effect, Key, Outcome, Policy, Retry, Safety};
    /// # #[derive(Debug)] enum ModemError { NotAttached, NoAnswer }
    /// # struct Reply { status: u16, retry_after: &'static str }
    /// # struct Modem(u32);
    /// # impl Modem {
    /// #     async fn post(&mut self, key: Option<Key>, _: &[u8]) -> Result<Reply, ModemError> {
    /// #         self.0 += u32::from(key.is_some());
    /// #         Ok(Reply { status: 429, retry_after: "3600" })
    /// #     }
    /// # }
    /// # futures_lite::future::block_on(async {
    /// # let (mut modem, mut retry) = (Modem(0), Retry::embassy(1).keys(|| Some([7; 16])));
    ///
    /// let post = async |attempt: &Attempt<'_>| {
    ///     // The modem must send the key as `Idempotency-Key`, and follow no redirect.
    ///     let outcome = match modem.post(attempt.key(), b"21.5").await {
    ///         Ok(reply) => {
    ///             let headers = [("retry-after", reply.retry_after)];
    ///             Policy::DEVICE.classify(Safety::Keyed, &Answer::new(reply.status, &headers))
    ///         }
    ///         Err(ModemError::NotAttached) => Outcome::transient(Effect::NotApplied),
    ///         Err(ModemError::NoAnswer) => Outcome::transient(Effect::Unknown),
    ///     };
    ///     if outcome.is_success() { Ok(()) } else { Err(outcome) }
    /// };
    /// let error = retry.call_if(Safety::Keyed, post, |outcome| *outcome).await.unwrap_err();
    ///
    /// // This server answered 429, and asked for an hour.
    /// assert!(error.retry_in().is_some_and(|wait| wait.as_secs() >= 3600));
    /// # assert_eq!(modem.0, 1) });
    /// ```
    ///
    /// # Errors
    /// When the call gives up.
    pub fn call_if<'r, 'a: 'r, T, E: 'a, X: Future, V: Into<Outcome>>(
        &'r mut self,
        options: impl Into<Options<'a, E, X>>,
        mut function: impl AsyncFnMut(&Attempt<'_>) -> Result<T, E>,
        mut classify: impl FnMut(&E) -> V,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        D: embedded_hal_async::delay::DelayNs,
    {
        // Outside the future the options are still constants, so what they do not use is not linked.
        let Options { settings, cancel } = options.into();
        let (mut run, mut call) = self.start_function(settings);
        async move {
            let mut cancel = pin!(cancel);
            run.read_clock();
            loop {
                if call.is_waiting() && is_ready_now(cancel.as_mut()).await {
                    let _ = call.cancel();
                }
                // The clock is not read again after a failure, which could cut a tick from its wait.
                let timeout = match run.poll(&mut call, run.now) {
                    Action::Send { timeout, .. } => timeout,
                    Action::Sleep(wait) => {
                        run.sleep(&mut call, wait, cancel.as_mut()).await;
                        run.read_clock();
                        continue;
                    }
                    end => return Err(run.ended(&call, end)),
                };
                let (attempt, delay) = run.attempt(&call, timeout);
                let ended = within(cancel.as_mut(), function(&attempt), delay, timeout).await;
                let now = run.read_clock();
                let (outcome, value) = match ended {
                    Either3::First(_) => (Outcome::cancelled(Effect::Unknown), None),
                    Either3::Second(result) => run.returned(result, &mut classify),
                    Either3::Third(()) => {
                        run.time_limit = Some(call.limit_at(now));
                        (Outcome::timed_out(Effect::Unknown), None)
                    }
                };
                let _ = run.report(&mut call, outcome, now);
                if let Some(value) = value {
                    return Ok(value);
                }
            }
        }
    }

    /// Retries a blocking function, which must keep to [`Attempt::timeout`] by itself.
    ///
    /// `options` is the call's [`Safety`], or [`Options`].
    ///
    /// # Errors
    /// When the call gives up.
    pub fn call_blocking<'a, T, E: 'a>(
        &mut self,
        options: impl Into<Options<'a, E>>,
        function: impl FnMut(&Attempt<'_>) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        D: embedded_hal::delay::DelayNs,
    {
        let options = options.into();
        let classify = options.settings.classifier();
        self.call_blocking_if(options, function, classify)
    }

    /// As [`Retry::call_blocking`], with the `classify` of [`Retry::call_if`].
    ///
    /// # Errors
    /// When the call gives up.
    pub fn call_blocking_if<'a, T, E: 'a, V: Into<Outcome>>(
        &mut self,
        options: impl Into<Options<'a, E>>,
        mut function: impl FnMut(&Attempt<'_>) -> Result<T, E>,
        mut classify: impl FnMut(&E) -> V,
    ) -> Result<T, Error<E>>
    where
        D: embedded_hal::delay::DelayNs,
    {
        let settings = options.into().settings;
        let (mut run, mut call) = self.start_function(settings);
        loop {
            match run.poll(&mut call, run.now) {
                Action::Send { timeout, .. } => {
                    let result = function(&run.attempt(&call, timeout).0);
                    let ((outcome, value), now) =
                        (run.returned(result, &mut classify), run.read_clock());
                    let _ = run.report(&mut call, outcome, now);
                    if let Some(value) = value {
                        return Ok(value);
                    }
                }
                Action::Sleep(wait) => {
                    run.retry.delay.delay_ms(wait.0);
                    run.read_clock();
                }
                end => return Err(run.ended(&call, end)),
            }
        }
    }

    fn start_function<'r, 'a: 'r, E>(
        &'r mut self,
        settings: Settings<'a, E>,
    ) -> (Run<'r, 'a, E, Self>, Call) {
        let (safety, key) = (settings.safety.unwrap_or(Safety::Once), settings.key);
        let (run, call) = self.start(settings, safety, key, &[]);
        (run, call.without_backstop())
    }
}

impl<E> Settings<'_, E> {
    fn classifier(&self) -> impl Fn(&E) -> Outcome + use<E> {
        let classify = self.classify;
        move |error| classify.map_or(Outcome::UNCLASSIFIED, |classify| classify(error))
    }
}

impl<E, D, C: Fn() -> Tick, K, O: Sharing> Run<'_, '_, E, Retry<D, C, K, O>> {
    /// What the function's result means, and its value.
    fn returned<T, V: Into<Outcome>>(
        &mut self,
        result: Result<T, E>,
        classify: impl FnOnce(&E) -> V,
    ) -> (Outcome, Option<T>) {
        match result {
            Ok(value) => (Outcome::SUCCESS, Some(value)),
            Err(error) => (classify(self.last_error.insert(error)).into().of_an_error(), None),
        }
    }

    fn ended(&mut self, call: &Call, end: Action) -> Error<E> {
        // A success has returned by now, and a snapshot of one is rejected.
        let failure = if let Action::GiveUp(failure) = end {
            failure
        } else {
            Failure::rejected(call.effect())
        };
        self.error(call, failure, None)
    }
}
