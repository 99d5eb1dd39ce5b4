//! How long an HTTP attempt may run.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use redrive::{Call, Millis, Tick};
use web_time::Instant;

use super::upload::Upload;
use crate::Cancel;
use crate::timer::{Timer, within};

/// How long an attempt may run. Async work is dropped when it passes; a transport that blocks
/// must keep to it by itself.
#[derive(Debug)]
pub struct Limit {
    pub(super) call: Call,
    pub(super) tick: Tick,
    pub(super) began: Instant,
    /// In milliseconds from `began`. It moves while a transport has the limit on loan.
    pub(super) end: AtomicU32,
    /// When it last made progress, in milliseconds from `began`.
    pub(super) active: AtomicU32,
    /// The attempt has sent nothing yet, and waits for its turn.
    pub(super) queued: AtomicBool,
    pub(super) cancel: Option<Cancel>,
    pub(super) upload: Option<Arc<Upload>>,
}

impl Clone for Limit {
    fn clone(&self) -> Self {
        Self { upload: self.upload.clone(), ..self.ending(Millis(self.end.load(Relaxed))) }
    }
}

impl Limit {
    #[inline]
    pub(super) fn new(call: &Call, tick: Tick, began: Instant, timeout: Millis) -> Self {
        let (end, queued) = (timeout.0.into(), false.into());
        Self {
            call: call.clone(),
            tick,
            began,
            end,
            active: 0.into(),
            queued,
            cancel: None,
            upload: None,
        }
    }

    fn ending(&self, end: Millis) -> Self {
        Self { cancel: self.cancel.clone(), ..Self::new(&self.call, self.tick, self.began, end) }
    }

    /// This limit, or `most` from `now` if that is sooner.
    pub(super) fn capped(&self, most: Millis, now: Instant) -> Self {
        self.ending(Millis(self.end.load(Relaxed).min(self.offset(now).0.saturating_add(most.0))))
    }

    /// The time that is left at `now`. `None` if there is none, or the call was cancelled.
    pub fn left(&self, now: Instant) -> Option<Duration> {
        if self.cancel().is_some_and(Cancel::is_cancelled) {
            return None;
        }
        if self.queued.load(Relaxed) {
            self.progressed(now);
        } else if let Some(at) = self.upload.as_ref().and_then(|upload| upload.progress()) {
            self.progressed(at.min(now));
        }
        self.until().checked_duration_since(now).filter(|left| !left.is_zero())
    }

    /// How long connecting may take, for a transport that can tell it from the rest.
    pub fn connect_timeout(&self) -> Duration {
        self.call.connect_timeout().into()
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.call.attempts()
    }

    /// What a second copy of the request would do.
    pub fn safety(&self) -> redrive::Safety {
        self.call.safety()
    }

    /// What may cancel the attempt.
    #[inline]
    pub fn cancel(&self) -> Option<&Cancel> {
        self.cancel.as_ref()
    }

    /// Waits for a permit to send. That time does not count against the attempt's timeout.
    pub fn queue<T: Timer, V>(
        &self,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<V>,
    ) -> impl Future<Output = V> {
        poll_fn(move |cx| {
            let polled = poll(cx);
            if self.queued.load(Relaxed) {
                self.progressed(T::now());
            }
            self.queued.store(polled.is_pending(), Relaxed);
            polled
        })
    }

    /// Counts the timeout anew from `at`, when bytes last moved.
    pub(super) fn progressed(&self, at: Instant) {
        let offset = self.offset(at);
        let (mut call, at) = (self.call.clone(), self.tick.after(offset));
        call.restart_timer(at);
        self.active.fetch_max(offset.0, Relaxed);
        if let Millis(timeout @ 1..) = call.time_left(at) {
            self.end.fetch_max(offset.0.saturating_add(timeout), Relaxed);
        }
    }

    /// When it passes, unless progress moves it.
    #[inline]
    pub fn until(&self) -> Instant {
        self.began + Duration::from(Millis(self.end.load(Relaxed)))
    }

    fn offset(&self, at: Instant) -> Millis {
        at.saturating_duration_since(self.began).into()
    }

    /// The result of `work`, unless the attempt must end first.
    pub(super) async fn bound<T: Timer, F: Future + Unpin>(
        &self,
        mut work: F,
    ) -> Option<F::Output> {
        loop {
            let output = within::<T, _>(&mut work, Some(self.until()), self.cancel()).await;
            if output.is_some() || self.left(T::now()).is_none() {
                return output;
            }
        }
    }
}
