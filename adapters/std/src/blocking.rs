//! Driving a call on the current thread.

use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use redrive::Outcome;

use crate::calling::retry_on;
use crate::function::unclassified;
use crate::timer::{Instant, Timer};
use crate::{Attempt, Error, Options, Retry};

/// The timer of an adapter that blocks its thread.
#[derive(Clone, Copy, Debug)]
pub struct Blocking;

// When the call that this thread runs is to be polled again, unless it is woken before.
thread_local!(static ALARM: Cell<Option<Instant>> = const { Cell::new(None) });

impl Timer for Blocking {
    const BLOCKS: bool = true;

    fn sleep_until(until: Instant) -> impl Future<Output = ()> {
        poll_fn(move |_| {
            if Instant::now() >= until {
                return Poll::Ready(());
            }
            ALARM.set(Some(ALARM.get().map_or(until, |other| other.min(until))));
            Poll::Pending
        })
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());

impl Blocking {
    /// Runs a call whose transport blocks, and parks the thread while it waits on this timer.
    #[inline]
    pub fn run<V>(call: impl Future<Output = V>) -> V {
        let mut call = pin!(call);
        WAKER.with(|waker| {
            loop {
                if let Poll::Ready(value) = call.as_mut().poll(&mut Context::from_waker(waker)) {
                    return value;
                }
                match ALARM.take() {
                    Some(at) => thread::park_timeout(at.saturating_duration_since(Instant::now())),
                    None => thread::park(),
                }
            }
        })
    }
}

/// Calls `function` until it succeeds or the default policy gives up.
///
/// `options` is at least the call's [`Safety`](crate::Safety). Any error counts as worth another
/// try, with an unknown effect; [`retry_if`] lets you say otherwise. For a policy, hooks and a
/// retry budget, use [`Retry::run`].
///
/// # Errors
/// When the call gives up. The error holds the function's last one.
pub fn retry<V, E: Debug + Display + 'static>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> Result<V, E>,
) -> Result<V, Error<E>> {
    retry_if(options, function, unclassified)
}

/// As [`retry`], but `classify` says what each error means: a `bool` for whether to try again, or
/// an [`Outcome`], which also gives the effect and any hint.
///
/// ```
/// use std::io::ErrorKind::NotFound;
/// use redrive_std::{Safety, retry_if};
///
/// let result = retry_if(Safety::Read, |_| std::fs::read("no such file"), |e| e.kind() != NotFound);
/// assert_eq!(result.unwrap_err().attempts(), 1);
/// ```
///
/// # Errors
/// When the call gives up. The error holds the function's last one.
pub fn retry_if<V, E: Debug + Display + 'static, C: Into<Outcome>>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> Result<V, E>,
    classify: impl FnMut(&E) -> C,
) -> Result<V, Error<E>> {
    run(None, options.into(), function, classify)
}

impl Retry {
    /// As [`retry`], with this policy and these hooks. All such calls share one budget, unless
    /// their options name a [`Scope`](crate::Scope).
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run<V, E: Debug + Display + 'static>(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> Result<V, E>,
    ) -> Result<V, Error<E>> {
        self.run_if(options, function, unclassified)
    }

    /// As [`Retry::run`], with a classifier as in [`retry_if`].
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_if<V, E: Debug + Display + 'static, C: Into<Outcome>>(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> Result<V, E>,
        classify: impl FnMut(&E) -> C,
    ) -> Result<V, Error<E>> {
        run(Some(self), options.into(), function, classify)
    }
}

fn run<V, E: Debug + Display + 'static, C: Into<Outcome>>(
    client: Option<&Retry>,
    options: Options,
    mut function: impl FnMut(Attempt) -> Result<V, E>,
    classify: impl FnMut(&E) -> C,
) -> Result<V, Error<E>> {
    let function = |attempt| ready(function(attempt));
    Blocking::run(retry_on(Blocking, client, options, function, classify))
}
