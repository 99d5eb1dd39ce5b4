//! How long an attempt may run, and what cuts it short.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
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
#[derive(Clone, Debug)]
pub struct Limit {
    call: Call,
    tick: Tick,
    timeout: Millis,
    began: Instant,
    /// Set once progress or a cap has moved the end away from `began + timeout`.
    moved: Option<Instant>,
    cancel: Option<Cancel>,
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
        Self { call: call.clone(), tick, timeout, began, moved: None, cancel: cancel.cloned() }
    }

    /// When the attempt times out.
    #[inline]
    pub fn until(&self) -> Instant {
        self.moved.unwrap_or_else(|| self.began + self.timeout())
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
    pub fn progressed(&mut self, at: Instant) {
        let tick = self.tick.after(at.saturating_duration_since(self.began).into());
        let timeout = Duration::from(self.call.timeout_after_progress(tick));
        if !timeout.is_zero() {
            self.moved = Some(self.until().max(at + timeout));
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn capped(&self, until: Instant) -> Self {
        Self { moved: Some(self.until().min(until)), ..self.clone() }
    }

    #[inline]
    pub(crate) fn attempt(&self) -> u32 {
        self.call.attempts()
    }

    #[inline]
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.into()
    }

    pub(crate) fn began(&self) -> Instant {
        self.began
    }

    pub(crate) fn needs_refresh(&self) -> bool {
        self.call.needs_refresh()
    }

    /// Runs `work` within the limit. `progress` says when the upload last advanced.
    #[inline]
    pub(crate) async fn run<T: Timer, F: Future>(
        &mut self,
        mut work: Pin<&mut F>,
        progress: impl Fn() -> Option<Instant>,
    ) -> Result<F::Output, Cut> {
        // Work that is ready at once pays for no timer.
        if let Poll::Ready(output) = poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
            return Ok(output);
        }
        loop {
            if let Ok(output) = race::<T, _>(work.as_mut(), self.until(), self.cancel()).await {
                return Ok(output);
            }
            let now = T::now();
            // A call inside this attempt keeps its own time, and is in charge of its retries.
            if let Some(at) = nest::inner_call_is_running().then_some(now).or_else(&progress) {
                self.progressed(at);
            }
            self.left(now)?;
        }
    }
}

/// Runs `work` until it ends, `until` passes or `cancel` fires, with that order of preference.
pub(crate) async fn race<T: Timer, F: Future>(
    mut work: Pin<&mut F>,
    until: Instant,
    cancel: Option<&Cancel>,
) -> Result<F::Output, Cut> {
    let mut timer = pin!(T::sleep_until(until, cancel));
    let mut cancelled = pin!(cancel.map(Cancel::cancelled));
    poll_fn(|cx| {
        if let Poll::Ready(output) = work.as_mut().poll(cx) {
            Poll::Ready(Ok(output))
        } else if cancelled.as_mut().as_pin_mut().is_some_and(|fired| fired.poll(cx).is_ready()) {
            Poll::Ready(Err(Cut::Cancelled))
        } else {
            timer.as_mut().poll(cx).map(|()| Err(Cut::TimedOut))
        }
    })
    .await
}
