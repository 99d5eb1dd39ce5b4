//! How long an attempt may run, and what cuts it short.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use redrive::{Call, Millis, Tick};

use crate::{Cancel, nest};

/// A runtime's clock.
pub trait Timer {
    /// The time now.
    fn now() -> Instant;

    /// Completes at `until`. It must do no work before its first poll. A timer that blocks must
    /// also return when `cancel` fires; an async one can ignore that.
    fn sleep_until(until: Instant, cancel: Option<&Cancel>) -> impl Future<Output = ()> + Send;
}

/// Why an attempt was cut short. It is the source of such a call's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Its timeout passed.
    TimedOut,
    /// Its call was cancelled.
    Cancelled,
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut => "the attempt timed out",
            Self::Cancelled => "the attempt was cancelled",
        })
    }
}

impl std::error::Error for Cut {}

/// How long an attempt may run. Async work is dropped when it passes; a transport that blocks
/// must keep to it by itself.
#[derive(Debug)]
pub struct Limit {
    call: Call,
    tick: Tick,
    began: Instant,
    /// In milliseconds from `began`. It moves while a transport has the limit on loan.
    end: AtomicU32,
    cancel: Option<Cancel>,
}

impl Clone for Limit {
    fn clone(&self) -> Self {
        Self::new(&self.call, self.tick, self.began, self.timeout(), self.cancel())
    }
}

impl Limit {
    #[inline]
    pub(crate) fn new(
        call: &Call,
        tick: Tick,
        began: Instant,
        timeout: Millis,
        cancel: Option<&Cancel>,
    ) -> Self {
        Self { call: call.clone(), tick, began, end: timeout.0.into(), cancel: cancel.cloned() }
    }

    /// When the attempt times out.
    #[inline]
    pub fn until(&self) -> Instant {
        self.began + Duration::from(self.timeout())
    }

    /// What may cancel the attempt.
    #[inline]
    pub fn cancel(&self) -> Option<&Cancel> {
        self.cancel.as_ref()
    }

    /// The time that is left at `now`.
    ///
    /// # Errors
    /// If there is none, or the call was cancelled.
    pub fn left(&self, now: Instant) -> Result<Duration, Cut> {
        if self.cancel().is_some_and(Cancel::is_cancelled) {
            return Err(Cut::Cancelled);
        }
        self.until().checked_duration_since(now).filter(|left| !left.is_zero()).ok_or(Cut::TimedOut)
    }

    /// Counts the timeout anew from `at`, when the upload last advanced.
    pub fn progressed(&self, at: Instant) {
        let offset = self.offset(at);
        if let Millis(timeout @ 1..) = self.call.timeout_after_progress(self.tick.after(offset)) {
            self.end.fetch_max(offset.0.saturating_add(timeout), Relaxed);
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn capped(&self, until: Instant) -> Self {
        Self::new(
            &self.call,
            self.tick,
            self.began,
            self.timeout().min(self.offset(until)),
            self.cancel(),
        )
    }

    fn offset(&self, at: Instant) -> Millis {
        at.saturating_duration_since(self.began).into()
    }

    #[inline]
    pub(crate) fn attempt(&self) -> u32 {
        self.call.attempts()
    }

    #[inline]
    pub(crate) fn timeout(&self) -> Millis {
        Millis(self.end.load(Relaxed))
    }

    pub(crate) fn began(&self) -> Instant {
        self.began
    }

    pub(crate) fn needs_refresh(&self) -> bool {
        self.call.needs_refresh()
    }

    /// Runs `work` within the limit. `progress` says when the upload last advanced.
    #[inline]
    pub(crate) fn run<T: Timer, F: Future>(
        &self,
        work: Pin<&mut F>,
        progress: impl Fn() -> Option<Instant>,
    ) -> impl Future<Output = Result<F::Output, Cut>> {
        Before { work, cut: self.cut::<T>(progress) }
    }

    /// Completes when the attempt must end.
    async fn cut<T: Timer>(&self, progress: impl Fn() -> Option<Instant>) -> Cut {
        loop {
            wait::<T>(self.until(), self.cancel()).await;
            let now = T::now();
            // A call inside this attempt keeps its own time, and is in charge of its retries.
            if let Some(at) = nest::inner_call_is_running().then_some(now).or_else(&progress) {
                self.progressed(at);
            }
            if let Err(cut) = self.left(now) {
                return cut;
            }
        }
    }
}

pin_project_lite::pin_project! {
    /// `work`, unless `cut` comes first. Work that is ready at once pays for no timer.
    pub(crate) struct Before<'a, F, C> {
        pub(crate) work: Pin<&'a mut F>,
        #[pin]
        pub(crate) cut: C,
    }
}

impl<F: Future, C: Future> Future for Before<'_, F, C> {
    type Output = Result<F::Output, C::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => this.cut.poll(cx).map(Err),
        }
    }
}

/// Completes when `until` passes or `cancel` fires.
pub(crate) async fn wait<T: Timer>(until: Instant, cancel: Option<&Cancel>) {
    // Boxed, so that a call that cannot be cancelled keeps no room for it.
    let mut cancelled = cancel.map(|cancel| Box::pin(cancel.cancelled()));
    let mut timer = pin!(T::sleep_until(until, cancel));
    poll_fn(|cx| match cancelled.as_mut().map(|cancelled| cancelled.as_mut().poll(cx)) {
        Some(Poll::Ready(())) => Poll::Ready(()),
        _ => timer.as_mut().poll(cx),
    })
    .await;
}
