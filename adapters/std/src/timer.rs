//! A runtime's clock, and waiting on it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use event_listener::EventListener;
use redrive::Millis;
use web_time::Instant;

use crate::Cancel;
use crate::nest::Nest;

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

/// Completes when `until` passes or `cancel` fires.
#[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
pub(crate) fn wait<T: Timer>(until: Instant, cancel: Option<&Cancel>) -> impl Future<Output = ()> {
    async move {
        #[cfg(not(target_os = "unknown"))]
        if let (true, Some(cancel)) = (T::BLOCKS, cancel) {
            return cancel.block_until(until);
        }
        let mut alarm = std::pin::pin!(Alarm::new());
        std::future::poll_fn(|cx| alarm.as_mut().poll(cx, cancel, || T::sleep_until(until))).await;
    }
}

/// Runs `work` as an attempt in `nest`. It is `None` if `until` passes or `cancel` fires first.
///
/// The default's timeout does not cut a call inside the attempt, which keeps its own time. `renew`
/// says how much longer there then is.
#[inline]
pub(crate) fn within<'a, T: Timer, F: Future>(
    nest: &'a mut Nest,
    work: Pin<&'a mut F>,
    until: Instant,
    cancel: Option<&'a Cancel>,
    renew: impl Fn(Instant) -> Option<Millis>,
) -> impl Future<Output = Option<F::Output>> {
    Within { nest, work, until, cancel, renew, set: T::sleep_until, alarm: Alarm::new() }
}

pin_project_lite::pin_project! {
    struct Within<'a, F, R, Set, S> {
        nest: &'a mut Nest,
        work: Pin<&'a mut F>,
        until: Instant,
        cancel: Option<&'a Cancel>,
        renew: R,
        set: Set,
        #[pin]
        alarm: Alarm<S>,
    }
}

impl<F, R, Set, S> Future for Within<'_, F, R, Set, S>
where
    F: Future,
    R: Fn(Instant) -> Option<Millis>,
    Set: Fn(Instant) -> S,
    S: Future<Output = ()>,
{
    type Output = Option<F::Output>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Poll::Ready(output) = this.nest.enter(|| this.work.as_mut().poll(cx)) {
            return Poll::Ready(Some(output));
        }
        loop {
            ready!(this.alarm.as_mut().poll(cx, *this.cancel, || (this.set)(*this.until)));
            let waits = this.nest.is_busy() && !this.cancel.is_some_and(Cancel::is_cancelled);
            match (this.renew)(*this.until).filter(|_| waits) {
                Some(more) => *this.until += more.into(),
                None => return Poll::Ready(None),
            }
        }
    }
}
