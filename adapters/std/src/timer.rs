//! A runtime's clock, and work that is raced against it.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;
#[cfg(not(target_os = "unknown"))]
pub(crate) use std::time::Instant;

use futures_util::future::{Either, FutureExt, select};
#[cfg(target_os = "unknown")]
pub(crate) use web_time::Instant;

use crate::Cancel;

/// A runtime's clock.
pub trait Timer {
    /// Whether the work blocks its thread. It then keeps to its time limits by itself.
    const BLOCKS: bool = false;

    /// The time now. Replace it if the runtime has a clock of its own.
    #[inline]
    fn now() -> Instant {
        Instant::now()
    }

    /// Completes at `until`.
    fn sleep_until(until: Instant) -> impl Future<Output = ()>;
}

/// A timer that is named by its type alone.
#[cfg(feature = "http")]
pub(crate) struct Runtime<T>(pub(crate) std::marker::PhantomData<fn() -> T>);

#[cfg(feature = "http")]
impl<T: Timer> Timer for Runtime<T> {
    fn now() -> Instant {
        T::now()
    }

    fn sleep_until(until: Instant) -> impl Future<Output = ()> {
        T::sleep_until(until)
    }
}

/// What a function's call waits with: a [`Timer`], or any closure from a `Duration` to a future,
/// such as `tokio::time::sleep`. `Kind` only tells the two apart.
pub trait Sleeper<Kind> {
    #[doc(hidden)]
    fn now(&self) -> Instant;

    #[doc(hidden)]
    fn sleep(&self, from: Instant, span: Duration) -> impl Future<Output = ()>;
}

impl<T: Timer> Sleeper<()> for T {
    #[inline]
    fn now(&self) -> Instant {
        T::now()
    }

    #[inline]
    fn sleep(&self, from: Instant, span: Duration) -> impl Future<Output = ()> {
        T::sleep_until(from + span)
    }
}

impl<F: Fn(Duration) -> S, S: Future> Sleeper<(S,)> for F {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, _: Instant, span: Duration) -> impl Future<Output = ()> {
        self(span).map(drop)
    }
}

/// The result of `work`, unless `until` passes or `cancel` fires first.
#[inline]
pub(crate) fn within<T: Timer, F: Future + Unpin>(
    work: F,
    until: Option<Instant>,
    cancel: Option<&Cancel>,
) -> impl Future<Output = Option<F::Output>> {
    race(work, until.map(|until| move || T::sleep_until(until)), cancel)
}

/// The result of `work`, unless a timer rings or `cancel` fires first. Work that is ready at once
/// pays for neither.
#[inline]
pub(crate) async fn race<F: Future + Unpin, S: Future<Output = ()>>(
    work: F,
    timer: Option<impl FnOnce() -> S>,
    cancel: Option<&Cancel>,
) -> Option<F::Output> {
    let alarm = pin!(async move {
        let either = match (timer, cancel) {
            (None, None) => pending().await,
            (Some(timer), None) => return timer().await,
            (None, Some(cancel)) => return cancel.cancelled().await,
            // Few calls have both, and all would hold room for both.
            (Some(timer), Some(cancel)) => select(Box::pin(timer()), Box::pin(cancel.cancelled())),
        };
        either.await;
    });
    match select(work, alarm).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
