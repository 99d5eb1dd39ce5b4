//! The loop that retries a plain function.

use std::fmt::{Debug, Display};
use std::future::poll_fn;
use std::pin::pin;

use redrive::{Action, Call, Effect, Outcome, Safety};

use crate::attempt::Attempt;
use crate::cause::{Cut, Own};
use crate::error::find_failure;
use crate::nest::Nest;
use crate::origins::Name;
use crate::retry::ONE_LINERS;
use crate::run::{Run, Terms};
use crate::timer::{Timer, after, within};
use crate::{BoxError, Error, Options, Retry};

/// Retries an async function, waiting with `T`. Without a `client` the policy is the default, and
/// the call shares nothing unless its options name a [`Scope`](crate::Scope).
///
/// # Errors
/// When the call gives up.
pub async fn retry_on<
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
) -> Result<V, Error<E>> {
    let config = &*client.unwrap_or_else(|| &ONE_LINERS).0;
    if let Err(error) = options.settle_function(config) {
        return Err(Error::refused(error, options.resumed_effect()));
    }
    let shares = client.is_some() || options.scope_name().is_some();
    let origin = shares.then(|| config.origins.lease(Name::of_function(options.scope_name())));
    let (terms, mut now) = (&Terms { config, options: &options, origin }, T::now());
    let mut run =
        Run::start(terms, Nest::start(options.writes_afresh()), now, Call::without_backstop);
    let (mut action, mut last) = (run.poll(terms, run.clock.latest), None);
    loop {
        action = match action {
            Action::Send { attempt: number, timeout } => {
                let call = options.hedges.then(|| Box::new(run.call.clone()));
                let attempt = Attempt { number, timeout, key: options.key.clone(), call };
                let result = {
                    let mut work = pin!(run.nest.enter(|| function(attempt)));
                    let work = poll_fn(|cx| run.nest.enter(|| work.as_mut().poll(cx)));
                    within::<T, _>(work, after(now, timeout), options.cancel_signal()).await
                };
                now = T::now();
                let outcome = match result {
                    Some(Ok(value)) => {
                        let _ = run.report(terms, Outcome::SUCCESS, run.clock.tick(now));
                        run.nest.succeeded();
                        return Ok(value);
                    }
                    Some(Err(error)) => {
                        let outcome = classify(&error).into().of_an_error();
                        let inner =
                            Nest::find_in(&error).or_else(|| find_failure::<BoxError>(&error));
                        (run.cut, last) = (None, Some(Own(error)));
                        inner.map_or(outcome, |inner| outcome.around(&inner))
                    }
                    None => {
                        run.cut = Some(Cut::of(&run.call, &options, run.clock.tick(now)));
                        Outcome::timed_out(Effect::Unknown)
                    }
                };
                let outcome = run.nest.judge(outcome, run.call.safety() == Safety::Keyed);
                run.failed(terms, outcome, None, last.as_ref().map(Own::as_error), now)
            }
            Action::Sleep(wait) => {
                run.sleep::<T>(terms, wait).await;
                now = T::now();
                run.wake(terms, now)
            }
            end => {
                let report = run.finish(end, options.key.clone(), None, find_failure::<E>);
                return Err(Error::new(report, run.cut.take(), last, None));
            }
        };
    }
}
