//! The variations on retrying a plain function, which knows no HTTP.

use std::fmt::{Debug, Display};

use redrive::Outcome;

use crate::calling::retry_on;
use crate::origins::Name;
use crate::setup::Setup;
use crate::timer::Timer;
use crate::{Attempt, Error, Options, Retry, hedge};

/// The classifier of a call that was given none: any error is worth another try, with an unknown
/// effect.
pub fn unclassified<E>(_error: &E) -> Outcome {
    Outcome::UNCLASSIFIED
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

/// Retries a [`Read`](crate::Safety::Read) function, and gives a slow attempt a second copy if `setup` hedges.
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
    let origin = config.origins.get(Name::of_function(options.scope_name()));
    options.hedges = true;
    let (origin, function, classify) = (&origin.origin, &function, &classify);
    let both = move |mut attempt: Attempt| {
        let call = attempt.call.take();
        let may_copy = move || call.is_some_and(|call| origin.hedge(&call));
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
