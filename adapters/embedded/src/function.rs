//! The two drivers for a function, which knows no HTTP.

use core::pin::pin;

use embassy_futures::select::Either3;
use redrive::{Advice, Effect, Key, Outcome, Safety, Tick};

use crate::attempt::Attempt;
use crate::error::Error;
use crate::options::{Options, Terms};
use crate::retry::Retry;
use crate::run::{Run, Step};
use crate::sharing::Sharing;
use crate::wait::within;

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
        let classify = options.terms.classifier();
        self.call_if(options, function, classify)
    }

    /// As [`Retry::call`], and `classify` says of each error whether it is worth another try. It
    /// gives a `bool`, or an [`Outcome`], which can also name the effect and a hint.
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
        let Options { terms, cancel } = options.into();
        let mut run = self.start_function(terms);
        async move {
            let mut cancel = pin!(cancel);
            run.read_clock();
            loop {
                if let Some(failure) = run.until_due(cancel.as_mut()).await {
                    return Err(run.error(failure, None));
                }
                let (attempt, delay) = run.attempt();
                let ended = within(cancel.as_mut(), function(&attempt), delay, attempt.timeout);
                let ended = ended.await;
                match ended {
                    Either3::First(_) => run.cancelled(Effect::Unknown),
                    Either3::Second(result) => {
                        if let Some(value) = run.returned(result, &mut classify) {
                            return Ok(value);
                        }
                    }
                    Either3::Third(()) => {
                        run.timed_out(Effect::Unknown, run.call.limit_at(run.now()));
                    }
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
        let classify = options.terms.classifier();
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
        let terms = options.into().terms;
        let mut run = self.start_function(terms);
        loop {
            match run.step() {
                Step::Sleep(wait) => {
                    run.retry.delay.delay_ms(wait.0);
                    run.read_clock();
                }
                Step::GiveUp(failure) => return Err(run.error(failure, None)),
                Step::Send => {
                    let result = function(&run.attempt().0);
                    if let Some(value) = run.returned(result, &mut classify) {
                        return Ok(value);
                    }
                }
            }
        }
    }

    fn start_function<'r, 'a: 'r, E>(&'r mut self, terms: Terms<'a, E>) -> Run<'r, 'a, E, Self> {
        let (safety, key) = (terms.safety.unwrap_or(Safety::Once), terms.key.map(Key::as_bytes));
        let mut run = self.start(terms, safety, key, &[]);
        run.call = run.call.without_backstop();
        run
    }
}

impl<E> Terms<'_, E> {
    fn classifier(&self) -> impl Fn(&E) -> Outcome + use<E> {
        let classify = self.classify;
        move |error| classify.map_or(Outcome::UNCLASSIFIED, |classify| classify(error))
    }
}

impl<E, D, C: Fn() -> Tick, K, O: Sharing> Run<'_, '_, E, Retry<D, C, K, O>> {
    /// Reports what the function returned, and hands back a value.
    fn returned<T, V: Into<Outcome>>(
        &mut self,
        result: Result<T, E>,
        classify: impl FnOnce(&E) -> V,
    ) -> Option<T> {
        let error = match result {
            Ok(value) => {
                self.succeeded();
                return Some(value);
            }
            Err(error) => error,
        };
        let outcome = classify(&error).into();
        // An error has no value to return, whatever it is said to mean.
        let outcome = if outcome.is_success() { outcome.advised(Advice::Stop) } else { outcome };
        self.failed(outcome, error);
        None
    }
}
