//! The loop that retries a plain function.

use std::fmt::{Debug, Display};
use std::future::poll_fn;
use std::pin::pin;

use redrive::{Action, Effect, Millis, Outcome, Safety};

use crate::attempt::Attempt;
use crate::error::find_failure;
use crate::nest::Nest;
use crate::origins::Name;
use crate::retry::ONE_LINERS;
use crate::run::Run;
use crate::timer::{Sleeper, race};
use crate::{BoxError, Error, Options, Retry};

/// Retries an async function, waiting with `sleeper`. Without a `client` the policy is the default, and
/// the call shares nothing unless its options name a [`Scope`](crate::Scope).
///
/// # Errors
/// When the call gives up.
pub async fn retry_on<
    K,
    V,
    E: Debug + Display + 'static,
    C: Into<Outcome>,
    F: Future<Output = Result<V, E>>,
>(
    sleeper: impl Sleeper<K>,
    client: Option<&Retry>,
    mut options: Options,
    mut function: impl FnMut(Attempt) -> F,
    mut classify: impl FnMut(&E) -> C,
) -> Result<V, Error<E>> {
    let config = &*client.unwrap_or_else(|| &ONE_LINERS).0;
    if let Err(error) = options.settle(config).and_then(|()| options.provide_key(config)) {
        return Err(Error::refused(error, options.resumed_effect()));
    }
    let scope = options.scope_name();
    let server = (!options.is_alone && (client.is_some() || scope.is_some()))
        .then(|| config.origins.get(Name::of_function(scope)));
    let (mut run, mut call) = Run::start(config, options, server, sleeper.now());
    call = call.without_backstop();
    let mut action = run.poll(config, &mut call);
    loop {
        action = match action {
            Action::Send { attempt: number, timeout } => {
                run.begin_attempt();
                let hedged = run.options.hedges.then(|| Box::new(call.clone()));
                let attempt =
                    Attempt { number, timeout, key: run.options.key.clone(), call: hedged };
                let result = {
                    let mut work = pin!(run.nest.enter(|| function(attempt)));
                    let work = poll_fn(|cx| run.nest.enter(|| work.as_mut().poll(cx)));
                    let timer = (timeout != Millis::MAX)
                        .then_some(|| sleeper.sleep(run.clock.now, timeout.into()));
                    race(work, timer, run.options.cancel_signal()).await
                };
                let outcome = match result {
                    Some(Ok(value)) => {
                        // Only an origin has any use for the time that a success took.
                        if run.server.is_some() {
                            run.clock.set(sleeper.now());
                            let _ = run.succeeded(&mut call, Outcome::SUCCESS);
                        }
                        run.nest.succeeded();
                        return Ok(value);
                    }
                    Some(Err(error)) => {
                        run.clock.set(sleeper.now());
                        let outcome = classify(&error).into().of_an_error();
                        let inner =
                            Nest::find_in(&error).or_else(|| find_failure::<BoxError>(&error));
                        run.record_error(error);
                        inner.map_or(outcome, |inner| outcome.around(&inner))
                    }
                    None => {
                        run.clock.set(sleeper.now());
                        run.interrupted(&call);
                        Outcome::timed_out(Effect::Unknown)
                    }
                };
                let outcome = run.nest.judge(outcome, call.safety() == Safety::Keyed);
                run.failed(
                    config,
                    &mut call,
                    outcome,
                    #[cfg(feature = "http")]
                    None,
                )
            }
            Action::Sleep(wait) => {
                run.sleep(&sleeper, config, &mut call, wait).await;
                run.poll(config, &mut call)
            }
            Action::GiveUp(failure) => {
                let report = run.finish(&call, Some(failure), None);
                return Err(run.error(report));
            }
            Action::Done => unreachable!("a success returns, and a snapshot of one is refused"),
        };
    }
}
