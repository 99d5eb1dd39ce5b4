//! The variations on retrying a plain function, which knows no HTTP.

use std::fmt::{Debug, Display};

use redrive::Outcome;

use crate::calling::retry_on;
use crate::origins::Name;
use crate::setup::Setup;
use crate::timer::Timer;
use crate::{Attempt, Error, Options, hedge};

/// The classifier of a call that was given none: any error is worth another try, with an unknown
/// effect.
pub fn unclassified<E>(_error: &E) -> Outcome {
    Outcome::UNCLASSIFIED
}

/// Retries a [`Read`](crate::Safety::Read) function, and gives a slow attempt a second copy if `setup` hedges.
///
/// # Errors
/// When the call gives up.
pub async fn hedged<T: Timer, V, E: Debug + Display + 'static, C: Into<Outcome>, F>(
    timer: T,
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
    retry_on(timer, Some(&setup.retry), options, both, classify).await
}
