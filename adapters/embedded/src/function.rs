//! The two drivers for a function, which knows no HTTP.

use core::pin::pin;

use redrive::{Advice, Effect, Outcome, Safety, Tick};

use crate::run::{Run, Step};
use crate::wait::Waiter;
use crate::{Attempt, Cause, Error, Options, Retry, Sharing};

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Retries an async function. An attempt that outlasts its timeout is dropped.
    ///
    /// `options` is the call's [`Safety`], or [`Options`].
    ///
    /// # Errors
    /// When the call gives up.
    pub async fn call<'a, T, E: 'a, X: Future>(
        &mut self,
        options: impl Into<Options<'a, E, X>>,
        mut function: impl AsyncFnMut(&Attempt<'_>) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        D: embedded_hal_async::delay::DelayNs,
    {
        let (mut run, delay, cancel) = self.start_function(options.into());
        let cancel = pin!(cancel);
        let mut waiter = Waiter::new(delay, cancel);
        loop {
            waiter.until_due(&mut run).await.map_err(|failure| run.error(failure, None))?;
            let result = {
                let attempt = run.attempt();
                waiter.within(attempt.timeout, pin!(function(&attempt))).await
            };
            match result.map(|result| run.returned(result)) {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => {}
                Err(cut) => {
                    let (outcome, cause) = cut.at(Effect::Unknown);
                    run.failed(outcome, cause);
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
        mut function: impl FnMut(&Attempt<'_>) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        D: embedded_hal::delay::DelayNs,
    {
        let (mut run, delay, _) = self.start_function(options.into());
        loop {
            match run.step() {
                Step::Sleep(wait) => delay.delay_ms(wait.0),
                Step::GiveUp(failure) => return Err(run.error(failure, None)),
                Step::Send => {
                    if let Some(value) = run.returned(function(&run.attempt())) {
                        return Ok(value);
                    }
                }
            }
        }
    }

    fn start_function<'a, E, X>(
        &mut self,
        Options { terms, cancel }: Options<'a, E, X>,
    ) -> (Run<'_, 'a, E, C, O>, &mut D, X) {
        let safety = terms.safety.unwrap_or(Safety::Once);
        let (run, delay) = self.start(terms, safety, None);
        (run, delay, cancel)
    }
}

impl<E, C: Fn() -> Tick, O: Sharing> Run<'_, '_, E, C, O> {
    /// Reports what the function returned, and hands back a value.
    fn returned<T>(&mut self, result: Result<T, E>) -> Option<T> {
        let error = match result {
            Ok(value) => {
                self.succeeded();
                return Some(value);
            }
            Err(error) => error,
        };
        let outcome = self.terms.classify.map_or(Outcome::UNCLASSIFIED, |meaning| meaning(&error));
        // An error has no value to return, whatever it is said to mean.
        let outcome = if outcome.is_success() { outcome.advised(Advice::Stop) } else { outcome };
        self.failed(outcome, Cause::Failed(error));
        None
    }
}
