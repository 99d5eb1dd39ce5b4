//! tokio's clock.

use std::time::Instant;

use redrive_std::adapter::Timer;

/// The timer of the current tokio runtime, which a test may have paused.
#[derive(Clone, Copy, Debug)]
pub struct Tokio;

impl Timer for Tokio {
    #[inline]
    fn now() -> Instant {
        tokio::time::Instant::now().into_std()
    }

    #[inline]
    fn sleep_until(until: Instant) -> impl Future<Output = ()> {
        // Work that uses up the task's budget on every poll must not keep its timeout from firing.
        tokio::task::coop::unconstrained(tokio::time::sleep_until(until.into()))
    }
}
