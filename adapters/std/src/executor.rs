//! Retrying an async function on an executor that has no adapter.

use std::fmt::{Debug, Display};

use redrive::Outcome;

use crate::calling::retry_on;
use crate::timer::Timer;
use crate::{Attempt, Error, Options, Retry};

impl Retry {
    /// As [`Retry::run_if`], for an async function on any executor, given its [`Timer`]. An attempt
    /// that passes its timeout is dropped.
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_async<
        T: Timer,
        V,
        E: Debug + Display + 'static,
        C: Into<Outcome>,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        _timer: T,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> F,
        classify: impl FnMut(&E) -> C,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        retry_on::<T, _, _, _, _>(Some(self), options.into(), function, classify)
    }
}
