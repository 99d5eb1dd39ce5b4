//! Retrying a function that returns a future.

use std::panic::Location;
use std::time::Duration;

use redrive_std::adapter::{Owner, Setup, retry_with};
use redrive_std::{Attempt, BoxError, Error, Options, Policy, Retry};

use crate::timer::Tokio;

/// Calls `function` and awaits its future, until that succeeds or the default policy gives up.
///
/// `options` is at least the call's [`Safety`](crate::Safety). A future that passes the attempt's
/// timeout is dropped. Any error counts as worth another try with an unknown effect, unless it is a
/// [`Fault`](crate::Fault). Each place that calls this has a retry budget of its own; for hooks, or
/// a budget for each server, use [`Driver::run`].
///
/// # Errors
/// When the call gives up. The function's last error is the source.
#[track_caller]
pub fn retry<V, E, F>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> F,
) -> impl Future<Output = Result<V, Error>>
where
    E: Into<BoxError>,
    F: Future<Output = Result<V, E>>,
{
    retry_with::<Tokio, _, _, _>(Owner::CallSite(Location::caller()), options.into(), function)
}

/// Drives calls on tokio. Its clones share their budgets.
///
/// A [`Policy`] or a [`Retry`] converts into one.
///
/// ```
/// use std::time::Duration;
/// use redrive_tokio::{Driver, Options, Policy, Safety, generate_key};
///
/// # async fn charge(key: String) -> std::io::Result<u32> { Ok(7) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), redrive_tokio::Error> {
/// let driver = Driver::new(Policy::DEFAULT.deadline(Duration::from_secs(10)));
/// let key = generate_key(); // Known even if this future is dropped.
/// let options = Options::new(Safety::Keyed).key(&key);
/// let receipt = driver.run(options, |_| charge(key.to_string())).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Driver(pub(crate) Setup);

impl Driver {
    /// Drives calls by `retry`, which may be just a [`Policy`].
    pub fn new(retry: impl Into<Retry>) -> Self {
        Self(Setup::new(retry.into()))
    }

    /// Sends a second copy of a [`Safety::Read`](crate::Safety::Read) attempt that has no answer
    /// after `delay`, if the budget can pay for it. The first answer wins and the other is dropped.
    ///
    /// Choose a delay that about 99% of healthy requests meet.
    pub fn hedge_after(mut self, delay: Duration) -> Self {
        self.0.hedge_after = Some(delay);
        self
    }

    /// As [`retry`], with this driver's policy and hooks. All such calls share one budget.
    ///
    /// # Errors
    /// When the call gives up. The function's last error is the source.
    pub fn run<V, E, F>(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> F,
    ) -> impl Future<Output = Result<V, Error>>
    where
        E: Into<BoxError>,
        F: Future<Output = Result<V, E>>,
    {
        retry_with::<Tokio, _, _, _>(Owner::Client(&self.0), options.into(), function)
    }
}

impl Default for Driver {
    fn default() -> Self {
        Self::new(Policy::DEFAULT)
    }
}

impl From<Policy> for Driver {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

impl From<Retry> for Driver {
    fn from(retry: Retry) -> Self {
        Self::new(retry)
    }
}

impl From<Driver> for Setup {
    fn from(driver: Driver) -> Self {
        driver.0
    }
}
