//! Retrying a function whose caller wants its own error back, and no type of redrive's.

use std::fmt::{Debug, Display};
use std::future::ready;

use redrive::{Outcome, Safety};

use crate::blocking::Blocking;
use crate::calling::retry_on;
use crate::timer::Sleeper;
use crate::{Attempt, Options, Retry};

impl Retry {
    /// As [`Retry::run_async`], but a call that gives up returns the function's own last error.
    ///
    /// There always is one, because nothing holds back the first attempt or cuts any: the policy is
    /// [`uninterrupted`](crate::Policy::uninterrupted), and the call shares no budget or breaker.
    ///
    /// ```
    /// use redrive_std::{Policy, Retry, Safety};
    ///
    /// # async fn connect() -> std::io::Result<()> { Err(std::io::ErrorKind::NotFound.into()) }
    /// # async fn sleep(_: std::time::Duration) {}
    /// # redrive_std::adapter::Blocking::run(async {
    /// let retry = Retry::new(Policy::DEFAULT.retries(3));
    /// let result: std::io::Result<()> = retry.run_plain(sleep, Safety::Read, |_| connect(), |_| true).await;
    /// # assert_eq!(result.unwrap_err().kind(), std::io::ErrorKind::NotFound) });
    /// ```
    ///
    /// # Errors
    /// When the call gives up.
    ///
    /// # Panics
    /// As [`generate_key`](crate::generate_key), if the call is [`Safety::Keyed`].
    pub async fn run_plain<
        K,
        V,
        E: Debug + Display + 'static,
        C: Into<Outcome>,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        sleeper: impl Sleeper<K>,
        safety: Safety,
        function: impl FnMut(Attempt) -> F,
        classify: impl FnMut(&E) -> C,
    ) -> Result<V, E> {
        let mut options = Options::new(safety).policy(self.0.policy.uninterrupted());
        options.is_alone = true;
        let result = retry_on(sleeper, Some(self), options, function, classify).await;
        result
            .map_err(|error| error.into_last_error().expect("the system gave no entropy for a key"))
    }

    /// As [`Retry::run_plain`], for a blocking function.
    ///
    /// # Errors
    /// When the call gives up.
    pub fn run_plain_blocking<V, E: Debug + Display + 'static, C: Into<Outcome>>(
        &self,
        safety: Safety,
        mut function: impl FnMut(Attempt) -> Result<V, E>,
        classify: impl FnMut(&E) -> C,
    ) -> Result<V, E> {
        Blocking::run(self.run_plain(
            Blocking,
            safety,
            |attempt| ready(function(attempt)),
            classify,
        ))
    }
}
