//! Retrying a plain function, which knows no HTTP.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use redrive::{Action, Call, Effect, Millis, Outcome, Safety};

use crate::cause::{Own, causes};
use crate::nest::Nest;
use crate::origins::Name;
use crate::retry::ONE_LINERS;
use crate::run::{Run, Terms};
use crate::setup::Setup;
use crate::timer::{Timer, within};
use crate::{BoxError, Error, Options, Retry, hedge};

/// What a retried function is told about the attempt that it is making.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    timeout: Millis,
    key: Option<Arc<str>>,
    /// Only for a call that may hedge, whose origin must be shown it.
    call: Option<Box<Call>>,
}

impl Attempt {
    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How long it may take. A future is dropped after that. A blocking function cannot be
    /// interrupted, so it must pass this on to its own I/O.
    pub fn timeout(&self) -> Duration {
        self.timeout.into()
    }

    /// The call's key, the same on every attempt. A [`Safety::Keyed`] call always has one, and is
    /// safe only if the function sends it.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

/// The classifier of a call that was given none: any error is worth another try, with an unknown
/// effect, unless it is that of a retrying HTTP call on another task.
pub fn unclassified<E: 'static>(error: &E) -> Outcome {
    let any: &dyn Any = error;
    let in_box = || causes(&**any.downcast_ref::<BoxError>()?).find_map(|e| e.downcast_ref());
    any.downcast_ref::<Error>()
        .or_else(in_box)
        .map_or(Outcome::UNCLASSIFIED, |inner| Outcome::UNCLASSIFIED.around(&inner.failure()))
}

/// Retries an async function, waiting with `T`. Without a `client` the policy is the default, and
/// the call shares nothing unless its options name a [`Scope`](crate::Scope).
///
/// # Errors
/// When the call gives up.
#[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
pub fn retry_on<
    T: Timer,
    V,
    E: Debug + Display + 'static,
    C: Into<Outcome>,
    F: Future<Output = Result<V, E>>,
>(
    client: Option<&Retry>,
    mut options: Options,
    mut function: impl FnMut(Attempt) -> F,
    mut classify: impl FnMut(&E) -> C,
) -> impl Future<Output = Result<V, Error<E>>> {
    async move {
        // The one-liner's first attempt needs no call, so one is made only if that fails.
        let mut first = None;
        let (nest, began) = match (client, &options.rare, options.safety) {
            (None, None, Some(safety)) if safety != Safety::Keyed => {
                let (mut nest, began) = (Nest::start(options.writes_afresh()), T::now());
                let timeout = Call::default_timeout(safety);
                // A blocking function does all its work in this call.
                let work = pin!(nest.enter(|| function(Attempt {
                    number: 1,
                    timeout,
                    key: None,
                    call: None
                })));
                match within::<T, _>(&mut nest, work, began + timeout.into(), None, move |_| {
                    Some(timeout)
                })
                .await
                {
                    Some(Ok(value)) => return Ok(value),
                    failed => first = Some(failed.and_then(Result::err)),
                }
                (nest, began)
            }
            _ => match options.settle_function(&client.unwrap_or_else(|| &ONE_LINERS).0) {
                Ok(()) => (Nest::start(options.writes_afresh()), T::now()),
                Err(error) => return Err(Error::refused(error, options.resumed_effect())),
            },
        };
        let terms = {
            let config = &*client.unwrap_or_else(|| &ONE_LINERS).0;
            let shares = client.is_some() || options.scope_name().is_some();
            let origin = shares.then(|| config.origins.lease(Name::of_function(&options)));
            Terms { config, options: &options, origin }
        };
        let (mut run, mut last) = (Run::start(&terms, nest, began, |call| call), None);
        let mut action = (run.poll(&terms, run.clock.latest), run.clock.began);
        loop {
            let result = match (first.take(), action) {
                (Some(error), _) => error.map(Err),
                (_, (Action::Send { attempt: number, timeout }, now)) => {
                    let work = pin!(run.nest.enter(|| {
                        let call = terms.options.hedges.then(|| Box::new(run.call.clone()));
                        function(Attempt { number, timeout, key: terms.options.key.clone(), call })
                    }));
                    run.within::<T, _>(work, now + timeout.into(), terms.options.cancel_signal())
                        .await
                }
                (_, (Action::Sleep(wait), _)) => {
                    action = run.due::<T>(&terms, wait).await;
                    continue;
                }
                (_, (end, _)) => {
                    let report = run.finish(end, terms.options.key.clone(), None);
                    return Err(Error::new(report, run.cut, last, None));
                }
            };
            let outcome = match result {
                Some(Ok(value)) => {
                    if terms.origin.is_some() {
                        let _ = run.report(&terms, Outcome::SUCCESS, run.clock.tick(T::now()));
                    }
                    return Ok(value);
                }
                Some(Err(error)) => {
                    let outcome: Outcome = classify(&error).into();
                    (run.cut, last) = (None, Some(Own(error)));
                    outcome.of_an_error()
                }
                None => {
                    run.cut = Some(run.cut_at(&terms, T::now()));
                    Outcome::transient(Effect::Unknown)
                }
            };
            let outcome = run.nest.judge(outcome, run.call.safety() == Safety::Keyed);
            let (error, now) = (last.as_ref().map(Own::as_error), T::now());
            action = (run.failed(&terms, outcome, None, error, now), now);
        }
    }
}

/// As [`retry_on`], and lends `state` to each attempt.
///
/// A closure that captured the state would need an `AsyncFnMut` bound, under which rustc cannot
/// show that the call is `Send`.
///
/// # Errors
/// When the call gives up.
pub async fn lending<T: Timer, S: ?Sized, V, E: Debug + Display + 'static, C: Into<Outcome>>(
    client: Option<&Retry>,
    options: Options,
    state: &mut S,
    function: impl AsyncFnOnce(&mut S, Attempt) -> Result<V, E> + Clone,
    classify: impl FnMut(&E) -> C,
) -> Result<V, Error<E>> {
    // It is never contended: an attempt is dropped before the next one starts.
    let state = &async_lock::Mutex::new(state);
    let lend = move |attempt| {
        let function = function.clone();
        async move { function(&mut **state.lock().await, attempt).await }
    };
    retry_on::<T, _, _, _, _>(client, options, lend, classify).await
}

/// Retries a [`Safety::Read`] function, and gives a slow attempt a second copy if `setup` hedges.
///
/// # Errors
/// When the call gives up.
pub async fn hedged<T: Timer, V, E: Debug + Display + 'static, C: Into<Outcome>, F>(
    setup: &Setup,
    mut options: Options,
    function: impl Fn(Attempt) -> F,
    classify: impl Fn(&E) -> C,
) -> Result<V, Error<E>>
where
    F: Future<Output = Result<V, E>>,
{
    let config = &*setup.retry.0;
    let origin = config.origins.lease(Name::of_function(&options));
    options.hedges = true;
    let (origin, function, classify) = (&origin.origin, &function, &classify);
    let both = move |mut attempt: Attempt| {
        let call = attempt.call.take();
        let may_copy = move || call.is_some_and(|call| origin.hedge(&call, config.tick(T::now())));
        let may_pass = move |result: &Result<V, E>, _| {
            result.as_ref().is_err_and(|error| classify(error).into().is_transient())
        };
        hedge::race::<T, _>(
            move || function(attempt.clone()),
            setup.hedge_after,
            may_copy,
            may_pass,
        )
    };
    retry_on::<T, _, _, _, _>(Some(&setup.retry), options, both, classify).await
}
