//! One call's readings of its runtime's clock.

use std::time::Duration;

use redrive::{Millis, Tick};

use crate::timer::Instant;

/// Turns instants into the ticks that a call's origin counts in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    began: Instant,
    first: Tick,
    unseen: Millis,
    /// The latest reading, in both forms.
    pub(crate) now: Instant,
    pub(crate) tick: Tick,
}

impl Clock {
    #[inline]
    pub(crate) fn new(now: Instant, tick: Tick) -> Self {
        Self { began: now, first: tick, unseen: Millis(0), now, tick }
    }

    #[inline]
    pub(crate) fn set(&mut self, now: Instant) {
        self.now = now;
        self.tick = self.tick_at(now);
    }

    /// Takes in a reading after a sleep of `span` has ended. That counts in full even if this clock
    /// did not see it, as with a test's sleeper.
    pub(crate) fn slept(&mut self, span: Millis, now: Instant) {
        let before = self.tick;
        self.set(now);
        let unseen = Millis(span.0.saturating_sub(self.tick.since(before).0));
        self.unseen = Millis(self.unseen.0.wrapping_add(unseen.0));
        self.tick = self.tick.after(unseen);
    }

    #[inline]
    pub(crate) fn tick_at(&self, at: Instant) -> Tick {
        let since = at.saturating_duration_since(self.began);
        let millis =
            (since.as_secs() as u32).wrapping_mul(1000).wrapping_add(since.subsec_millis());
        self.first.after(Millis(millis)).after(self.unseen)
    }

    /// The instant `span` after the latest reading, unless the span is no limit.
    #[cfg(feature = "http")]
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
