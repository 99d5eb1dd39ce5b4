//! The async drivers' waits, each of which a timeout or a cancellation can cut.

use core::future::poll_fn;
use core::pin::Pin;
use core::task::Poll;

use embassy_futures::select::{Select3, select3};
use embedded_hal_async::delay::DelayNs;
use redrive::Millis;

/// Runs `work` until it is cancelled, it ends, or the time is up. In that order, nothing is sent
/// after a cancellation, and an answer beats its timeout.
pub(crate) fn within<X: Future, F: Future>(
    cancel: X,
    work: F,
    delay: &mut impl DelayNs,
    limit: Millis,
) -> Select3<X, F, impl Future<Output = ()>> {
    let timer = async move {
        // A limit that is turned off is the longest, which is only 49 days.
        loop {
            delay.delay_ms(limit.0).await;
            if limit.0 != u32::MAX {
                break;
            }
        }
    };
    select3(cancel, work, timer)
}

/// Whether `signal` has completed. After that it must not be polled again.
pub(crate) fn is_ready_now(mut signal: Pin<&mut impl Future>) -> impl Future<Output = bool> {
    poll_fn(move |context| Poll::Ready(signal.as_mut().poll(context).is_ready()))
}
