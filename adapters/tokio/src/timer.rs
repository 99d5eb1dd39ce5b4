//! tokio's clock.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use redrive_std::adapter::Timer;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::Sleep;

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
        Punctual { sleep: tokio::time::sleep_until(until.into()) }
    }
}

pin_project_lite::pin_project! {
    /// Work that uses up the task's budget on every poll must not keep its timeout from firing.
    struct Punctual {
        #[pin]
        sleep: Sleep,
    }
}

impl Future for Punctual {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.project().sleep;
        if has_budget_remaining() {
            sleep.poll(cx)
        } else {
            Pin::new(&mut unconstrained(sleep)).poll(cx)
        }
    }
}
