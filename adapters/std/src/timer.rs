//! A runtime's clock, and work that is raced against it.

use std::future::pending;
use std::pin::pin;

use futures_util::future::{Either, select};
use web_time::Instant;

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

/// The result of `work`, unless `until` passes or `cancel` fires first. Work that is ready at once
/// pays for no timer.
#[inline]
pub(crate) async fn within<T: Timer, F: Future + Unpin>(
    work: F,
    until: Option<Instant>,
    cancel: Option<&Cancel>,
) -> Option<F::Output> {
    let timer = pin!(async {
        match until {
            Some(until) => T::sleep_until(until).await,
            None => pending().await,
        }
    });
    let cancelled = pin!(async {
        match cancel {
            Some(cancel) => cancel.cancelled().await,
            None => pending().await,
        }
    });
    match select(work, select(timer, cancelled)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
