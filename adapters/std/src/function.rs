//! Retrying a plain function, which knows no HTTP.

use std::panic::Location;
use std::pin::pin;
use std::time::Duration;

use redrive::{Millis, Outcome, Safety};

use crate::adapter::{Cut, Limit, Setup, Timer};
use crate::context::Context;
use crate::drive::drive;
use crate::ended::{Attempted, Ended};
use crate::held_key::HeldKey;
use crate::origins::Name;
use crate::retry::{CALL_SITES, Config};
use crate::{BoxError, Error, Fault, Options, Retry};

/// What a retried function is told about the attempt that it is making.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    timeout: Millis,
    key: Option<HeldKey>,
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
        self.key.as_ref().map(HeldKey::as_str)
    }
}

/// Whose budget a function's retries are paid from.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    /// An async client's, which may hedge.
    Client(&'a Setup),
    /// A blocking client's.
    Blocking(&'a Retry),
    /// That of a place in the program, under the default policy.
    CallSite(&'static Location<'static>),
}

/// Retries a function that returns a future, waiting with `T`.
///
/// # Errors
/// When the call gives up.
#[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
pub fn retry_with<T, V, E, F>(
    owner: Owner<'_>,
    mut options: Options,
    mut function: impl FnMut(Attempt) -> F,
) -> impl Future<Output = Result<V, Error>>
where
    T: Timer,
    E: Into<BoxError>,
    F: Future<Output = Result<V, E>>,
{
    async move {
        let (config, origin, hedge_after) = match owner {
            Owner::Client(setup) => (&*setup.retry.0, Name::default(), setup.hedge_after),
            Owner::Blocking(retry) => (&*retry.0, Name::default(), None),
            Owner::CallSite(site) => {
                (&*CALL_SITES.0, Name { number: site.line(), place: site.file(), kind: "" }, None)
            }
        };
        let mut ended = Ended::blank();
        match plan(config, &mut options) {
            Err(error) => ended = Ended::refused(error, options.rare.as_deref()),
            Ok(safety) => {
                let (options, replayable, refreshable) = (&options, true, false);
                let context = Context {
                    config,
                    options,
                    origin,
                    safety,
                    leaves_key_to_function: safety == Safety::Keyed,
                    replayable,
                    refreshable,
                    hedge_after,
                };
                let mut attempt = |limit: Limit| {
                    let (number, timeout) = (limit.attempt(), limit.timeout());
                    let work = function(Attempt { number, timeout, key: options.key.clone() });
                    async move { judge(config, limit.run::<T, _>(pin!(work), || None).await) }
                };
                drive::<T, _, _>(&context, &mut attempt, &mut ended).await;
            }
        }
        match (ended.failure, ended.value.take()) {
            (None, Some(value)) => Ok(value),
            _ => Err(Error::new(ended.report(options.key.take(), None), None, ended.error)),
        }
    }
}

#[inline]
fn plan(config: &Config, options: &mut Options) -> Result<Safety, BoxError> {
    options.settle()?;
    let safety = options.safety.unwrap_or(Safety::Once);
    if safety == Safety::Keyed && options.key.is_none() {
        options.generate_key(config)?;
    }
    Ok(safety)
}

#[inline]
fn judge<V>(config: &Config, result: Result<Result<V, impl Into<BoxError>>, Cut>) -> Attempted<V> {
    let fault = match result {
        Ok(Ok(value)) => {
            let (outcome, value) = (Outcome::SUCCESS, Some(value));
            return Attempted { outcome, status: None, value, error: None };
        }
        Ok(Err(error)) => Fault::recognize(error.into(), |_| Outcome::UNCLASSIFIED),
        Err(cut) => Fault::transient(cut),
    };
    Attempted::failed(fault, config)
}
