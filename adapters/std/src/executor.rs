//! Retrying an async function on an executor that has no adapter.

use std::fmt::{Debug, Display};

use redrive::Outcome;

use crate::calling::retry_on;
use crate::timer::Sleeper;
use crate::{Attempt, Error, Options, Retry};

impl Retry {
    /// As [`Retry::run_if`], for an async function on any executor. `sleeper` is a closure from
    /// a `Duration` to a future, or a [`Timer`](crate::adapter::Timer). An attempt that passes its timeout is dropped.
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_async<
        K,
        V,
        E: Debug + Display + 'static,
        C: Into<Outcome>,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        sleeper: impl Sleeper<K>,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> F,
        classify: impl FnMut(&E) -> C,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        retry_on(sleeper, Some(self), options.into(), function, classify)
    }
}
