//! A runtime's clock, and waiting on it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use event_listener::EventListener;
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

pin_project_lite::pin_project! {
    /// A timer that is set only when it is first polled, so that work which is ready at once pays
    /// for none, and that also rings when its call is cancelled.
    pub(crate) struct Alarm<S> {
        #[pin]
        sleep: Option<S>,
        listener: Option<EventListener>,
    }
}

impl<S: Future<Output = ()>> Alarm<S> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { sleep: None, listener: None }
    }

    /// `set` is called on the first poll, and again on the first after it has rung.
    #[inline]
    pub(crate) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        cancel: Option<&Cancel>,
        set: impl FnOnce() -> S,
    ) -> Poll<()> {
        let mut this = self.project();
        if cancel.is_some_and(|cancel| cancel.poll(this.listener, cx).is_ready()) {
            return Poll::Ready(());
        }
        if this.sleep.is_none() {
            this.sleep.set(Some(set()));
        }
        ready!(this.sleep.as_mut().as_pin_mut().expect("it was just set").poll(cx));
        this.sleep.set(None);
        Poll::Ready(())
    }
}

/// Where the thread may block, waits until `until` passes or `cancel` fires. Says whether it did.
#[inline]
pub(crate) fn blocks_until<T: Timer>(until: Option<Instant>, cancel: Option<&Cancel>) -> bool {
    match (T::BLOCKS, until, cancel) {
        #[cfg(not(target_os = "unknown"))]
        (true, Some(until), Some(cancel)) => {
            cancel.block_until(until);
            true
        }
        _ => false,
    }
}

/// Completes when `until` passes or `cancel` fires.
pub(crate) async fn wait<T: Timer>(until: Instant, cancel: Option<&Cancel>) {
    if !blocks_until::<T>(Some(until), cancel) {
        let mut alarm = std::pin::pin!(Alarm::new());
        std::future::poll_fn(|cx| alarm.as_mut().poll(cx, cancel, || T::sleep_until(until))).await;
    }
}
