//! The timer of the attempt in flight.

use super::limit::TimeLimit;
use super::machine::{Call, Phase};
use super::schedule::{DeadlineKind, TimeoutKind};
use crate::time::{Millis, Tick};

impl Call {
    /// An attempt's timeout starts anew each time that this many bytes have moved, up or down.
    pub const PROGRESS_BYTES: usize = 4 << 10;

    /// Says that `bytes` more of the attempt in flight had been sent or received by `now`.
    #[inline]
    pub fn progress(&mut self, bytes: usize, now: Tick) {
        match bytes.saturating_add(self.moved.into()) {
            moved if moved < Self::PROGRESS_BYTES => self.moved = moved as u16,
            _ => return self.restart_timer(now),
        }
        // The backstop is for silence, which any byte breaks.
        if self.left.timeout_kind == TimeoutKind::Backstop
            && self.phase == Phase::InFlight
            && bytes > 0
        {
            self.catch_up(now);
            self.wait = self.left.timeout;
        }
    }

    /// Starts the timeout of the attempt in flight anew. That is for time which was not the
    /// server's, such as a wait for a permit to send.
    pub fn restart_timer(&mut self, now: Tick) {
        if self.phase == Phase::InFlight {
            self.catch_up(now);
            self.start_timer();
        }
    }

    #[inline]
    pub(super) fn start_timer(&mut self) {
        self.active_at = self.clock;
        self.moved = 0;
        self.wait = self.left.timeout.min(self.until_deadline(self.clock).0);
    }

    /// How much longer the attempt in flight may take. [`Millis::MAX`] is no limit.
    #[inline]
    pub fn time_left(&self, now: Tick) -> Millis {
        Millis(self.wait_after(now.since(self.clock).0))
    }

    #[inline]
    pub(super) fn wait_after(&self, span: u32) -> u32 {
        if self.wait == u32::MAX { self.wait } else { self.wait.saturating_sub(span) }
    }

    /// The time from `now` to a deadline that cuts attempts, or else [`Millis::MAX`].
    #[inline]
    pub fn until_deadline(&self, now: Tick) -> Millis {
        match self.left.deadline_kind {
            DeadlineKind::Hard => {
                Millis(self.left.deadline.saturating_sub(now.since(self.clock).0))
            }
            _ => Millis::MAX,
        }
    }

    /// The limit that an attempt has met, if its time is up at `now`.
    pub fn limit_at(&self, now: Tick) -> TimeLimit {
        match (self.until_deadline(now), self.left.timeout_kind) {
            (Millis(0), _) => TimeLimit::Deadline,
            (_, TimeoutKind::Backstop) => TimeLimit::DefaultTimeout(Millis(self.left.timeout)),
            _ => TimeLimit::AttemptTimeout(Millis(self.left.timeout)),
        }
    }

    /// [`Policy::connect_timeout`](crate::Policy::connect_timeout), for this call's policy.
    pub const fn connect_timeout(&self) -> Millis {
        self.left.connect_timeout()
    }

    #[inline]
    pub(crate) fn has_timed_out(&self, now: Tick) -> bool {
        self.phase == Phase::InFlight && self.time_left(now) == Millis(0)
    }

    /// Whether the latest attempt has run out of its timeout. One that a deadline cut has not, and
    /// nor has one that a restart lost.
    #[inline]
    pub(super) fn is_silent(&self) -> bool {
        self.wait == 0 && self.clock.since(self.active_at).0 >= self.left.timeout
    }
}
