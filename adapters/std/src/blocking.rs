//! Driving a call on the current thread.

use std::future::ready;
use std::panic::Location;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crate::adapter::Timer;
use crate::function::{Owner, retry_with};
use crate::{Attempt, BoxError, Cancel, Error, Options, Retry};

/// The timer of an adapter that blocks its thread. Its futures finish in one poll.
#[derive(Clone, Copy, Debug)]
pub struct Blocking;

impl Timer for Blocking {
    #[inline]
    fn now() -> Instant {
        Instant::now()
    }

    async fn sleep_until(until: Instant, cancel: Option<&Cancel>) {
        match cancel {
            Some(cancel) => cancel.block_until(until),
            None => std::thread::sleep(until.saturating_duration_since(Instant::now())),
        }
    }
}

impl Blocking {
    /// Runs a call whose timer and transport both block.
    ///
    /// # Panics
    /// If any part of it waits to be woken instead.
    #[inline]
    pub fn run<V>(call: impl Future<Output = V>) -> V {
        match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => value,
            Poll::Pending => panic!("a blocking transport returned `Pending`"),
        }
    }
}

/// Calls `function` until it succeeds or the default policy gives up.
///
/// `options` is at least the call's [`Safety`](crate::Safety). Any error counts as worth another
/// try with an unknown effect, unless it is a [`Fault`]. Each place that calls this has a retry
/// budget of its own; for hooks, or a budget for each server, use [`Retry::run`].
///
/// [`Fault`]: crate::Fault
///
/// # Errors
/// When the call gives up. The function's last error is the source.
#[track_caller]
pub fn retry<V, E: Into<BoxError>>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> Result<V, E>,
) -> Result<V, Error> {
    run(Owner::CallSite(Location::caller()), options.into(), function)
}

impl Retry {
    /// As [`retry`], with this policy and these hooks. All such calls share one budget.
    ///
    /// # Errors
    /// When the call gives up. The function's last error is the source.
    pub fn run<V, E: Into<BoxError>>(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> Result<V, E>,
    ) -> Result<V, Error> {
        run(Owner::Blocking(self), options.into(), function)
    }
}

fn run<V, E: Into<BoxError>>(
    owner: Owner<'_>,
    options: Options,
    mut function: impl FnMut(Attempt) -> Result<V, E>,
) -> Result<V, Error> {
    Blocking::run(retry_with::<Blocking, _, _, _>(owner, options, |a| ready(function(a))))
}
