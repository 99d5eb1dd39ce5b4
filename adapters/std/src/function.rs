//! Retrying a plain function, which knows no HTTP.

use std::panic::Location;
use std::pin::pin;
use std::time::Duration;

use redrive::{Key, Outcome, Safety};

use crate::adapter::Timer;
use crate::adapter::limit::Limit;
use crate::drive::{self, Attempted, Context, Ended, drive};
use crate::origins::Name;
use crate::retry::CALL_SITES;
use crate::{BoxError, Error, Fault, Options, Retry};

/// What a retried function is told about the attempt that it is making.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    timeout: Duration,
    key: Option<Key>,
}

impl Attempt {
    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How long it may take. A future is dropped after that. A blocking function cannot be
    /// interrupted, so it must pass this on to its own I/O.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The call's key, the same on every attempt. A [`Safety::Keyed`] call always has one, and is
    /// safe only if the function sends it.
    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }
}

/// Whose budget a function's retries are paid from.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    /// A client's, which may hedge after a delay.
    Client(&'a Retry, Option<Duration>),
    /// That of a place in the program, under the default policy.
    CallSite(&'static Location<'static>),
}

/// Retries a function that returns a future, waiting with `T`.
///
/// # Errors
/// When the call gives up.
pub async fn retry_with<T, V, E, F>(
    owner: Owner<'_>,
    mut options: Options,
    mut function: impl FnMut(Attempt) -> F,
) -> Result<V, Error>
where
    T: Timer,
    E: Into<BoxError>,
    F: Future<Output = Result<V, E>>,
{
    let (config, origin, hedge_after) = match owner {
        Owner::Client(retry, hedge_after) => (&*retry.0, Name::default(), hedge_after),
        Owner::CallSite(site) => {
            (&*CALL_SITES.0, Name { number: site.line(), place: site.file(), kind: "" }, None)
        }
    };
    let rare = options.rare.as_deref();
    let safety = options.safety.unwrap_or(Safety::Once);
    let keyed = drive::resume_key(rare, &mut options.key).and_then(|()| {
        if safety == Safety::Keyed && options.key.is_none() {
            options.key = Some(config.new_key()?);
        }
        Ok(())
    });
    let key = options.key.as_ref();
    let mut ended = if let Err(error) = keyed {
        Ended::refused(error, rare)
    } else {
        let policy = drive::policy(config, rare);
        let (replayable, refreshable) = (true, false);
        let context = Context {
            config,
            policy,
            origin,
            safety,
            key,
            rare,
            replayable,
            refreshable,
            hedge_after,
        };
        let attempt = |mut limit: Limit| {
            let (number, timeout) = (limit.attempt(), limit.timeout());
            let work = function(Attempt { number, timeout, key: key.cloned() });
            async move {
                let fault = match limit.run::<T, _>(pin!(work), || None).await {
                    Ok(Ok(value)) => {
                        let (outcome, value) = (Outcome::SUCCESS, Some(value));
                        return Attempted { outcome, status: None, value, error: None };
                    }
                    Ok(Err(error)) => Fault::recognize(error.into(), |_| Outcome::UNCLASSIFIED),
                    Err(cut) => Fault::transient(cut),
                };
                Attempted::failed(fault, config)
            }
        };
        drive::<T, _, _>(&context, attempt).await
    };
    match (ended.failure, ended.value.take()) {
        (None, Some(value)) => Ok(value),
        (Some(failure), _) => {
            Err(Error::new(failure, ended.report(options.key, None), None, ended.error))
        }
        (None, None) => unreachable!("only a value is reported as a success"),
    }
}
