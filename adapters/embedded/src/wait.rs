//! The async driver's waits, each of which a timeout or a cancellation can cut.

use core::future::{pending, poll_fn};
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use embassy_futures::select::{Either3, select3};
use embedded_hal_async::delay::DelayNs;
use redrive::{Effect, Failure, Millis, Outcome, Tick};

use crate::run::{Run, Step};
use crate::{Cause, Sharing};

/// Why work was dropped before it ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    Timeout,
    Cancel,
}

impl Cut {
    /// What it means for an attempt that had come as far as `effect`.
    pub(crate) fn at<E>(self, effect: Effect) -> (Outcome, Cause<E>) {
        match self {
            Self::Timeout => (Outcome::transient(effect), Cause::TimedOut),
            Self::Cancel => (Outcome::cancelled(effect), Cause::Cancelled),
        }
    }
}

pub(crate) struct Waiter<'a, D, X> {
    delay: &'a mut D,
    /// `None` once it has completed, after which it must not be polled.
    cancel: Option<Pin<&'a mut X>>,
}

impl<'a, D: DelayNs, X: Future> Waiter<'a, D, X> {
    pub(crate) fn new(delay: &'a mut D, cancel: Pin<&'a mut X>) -> Self {
        Self { delay, cancel: Some(cancel) }
    }

    /// Waits until an attempt is due.
    pub(crate) async fn until_due<E>(
        &mut self,
        run: &mut Run<'_, '_, E, impl Fn() -> Tick, impl Sharing>,
    ) -> Result<(), Failure> {
        loop {
            if poll_fn(|context| Poll::Ready(poll_cancel(&mut self.cancel, context).is_ready()))
                .await
            {
                run.cancel();
            }
            let wait = match run.step() {
                Step::Send => return Ok(()),
                Step::GiveUp(failure) => return Err(failure),
                Step::Sleep(wait) => wait,
            };
            // A cancellation ends this early, and is seen at the top of the loop.
            let _ = self.within(wait, pin!(pending::<()>())).await;
        }
    }

    /// The work is pinned by the caller, so that the call's future holds one copy of it.
    pub(crate) async fn within<F: Future>(
        &mut self,
        limit: Millis,
        work: Pin<&mut F>,
    ) -> Result<F::Output, Cut> {
        // In this order, nothing is sent after a cancellation, and an answer beats its timeout.
        let cancel = poll_fn(|context| poll_cancel(&mut self.cancel, context));
        match select3(cancel, work, self.delay.delay_ms(limit.0)).await {
            Either3::First(()) => Err(Cut::Cancel),
            Either3::Second(output) => Ok(output),
            Either3::Third(()) => Err(Cut::Timeout),
        }
    }
}

fn poll_cancel(cancel: &mut Option<Pin<&mut impl Future>>, context: &mut Context<'_>) -> Poll<()> {
    if cancel.as_mut().is_some_and(|signal| signal.as_mut().poll(context).is_pending()) {
        return Poll::Pending;
    }
    *cancel = None;
    Poll::Ready(())
}
