//! One call's readings of its runtime's clock.

use std::time::Duration;

use redrive::{Millis, Tick};
use web_time::Instant;

use crate::timer::Timer;

/// Turns instants into the ticks that a call's origin counts in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    began: Instant,
    first: Tick,
    /// The latest reading, in both forms.
    pub(crate) now: Instant,
    pub(crate) tick: Tick,
}

impl Clock {
    #[inline]
    pub(crate) fn new(now: Instant, tick: Tick) -> Self {
        Self { began: now, first: tick, now, tick }
    }

    #[inline]
    pub(crate) fn read<T: Timer>(&mut self) {
        self.now = T::now();
        self.tick = self.tick_at(self.now);
    }

    #[inline]
    pub(crate) fn tick_at(&self, at: Instant) -> Tick {
        let since = at.saturating_duration_since(self.began);
        let millis =
            (since.as_secs() as u32).wrapping_mul(1000).wrapping_add(since.subsec_millis());
        self.first.after(Millis(millis))
    }

    /// The instant `span` after the latest reading, unless the span is no limit.
    #[inline]
    pub(crate) fn after(&self, span: Millis) -> Option<Instant> {
        (span != Millis::MAX).then(|| self.now + span.into())
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now.saturating_duration_since(self.began)
    }

    /// As [`Clock::elapsed`], in ticks.
    #[inline]
    pub(crate) fn counted(&self) -> Millis {
        Millis(self.tick.0.wrapping_sub(self.first.0))
    }
}
