//! The circuit breaker, for callers who would rather fail at once than wait.

use core::time::Duration;

use crate::call::machine::Call;
use crate::call::outcome::Load;
use crate::policy::time;
use crate::time::Tick;

/// When an [`Origin`](crate::Origin) stops sending, and for how long.
///
/// Each failed attempt counts one up and each answer halves the count; a rate limit's refusals do
/// not count. At the limit the breaker opens, and calls give up with [`Overloaded`](crate::Reason::Overloaded)
/// instead of sending. After each cooldown one attempt goes out as a probe. Its answer closes the
/// breaker.
///
/// ```
/// use core::time::Duration;
/// use redrive::{Breaker, Origin};
///
/// static API: Origin =
///     Origin::with_breaker(Breaker::DEFAULT.failures(5).cooldown(Duration::from_secs(30)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Breaker {
    failures: u32,
    cooldown: u32,
}

impl Breaker {
    /// Opens at a count of 20, and probes every 5 s.
    pub const DEFAULT: Self = Self { failures: 20, cooldown: 5000 };

    /// The count of failed attempts at which it opens. Zero counts as one.
    pub const fn failures(mut self, count: u32) -> Self {
        self.failures = if count == 0 { 1 } else { count };
        self
    }

    /// How long an open breaker waits before each probe.
    pub const fn cooldown(mut self, cooldown: Duration) -> Self {
        self.cooldown = time(cooldown);
        self
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Debug)]
pub(super) struct Circuit {
    breaker: Breaker,
    state: State,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Closed {
        failures: u32,
    },
    /// `cooling` is when the latest probe left or failed.
    Open {
        since: Tick,
        cooling: Tick,
    },
}

impl Circuit {
    pub(super) const fn new(breaker: Breaker) -> Self {
        Self { breaker, state: State::Closed { failures: 0 } }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open { .. })
    }

    pub(super) fn refuses(&self, now: Tick) -> bool {
        matches!(self.state, State::Open { cooling, .. } if now.since(cooling).0 < self.breaker.cooldown)
    }

    pub(super) fn sent(&mut self, now: Tick) {
        if let State::Open { cooling, .. } = &mut self.state {
            *cooling = now;
        }
    }

    /// Takes in the attempt that has just ended.
    pub(super) fn heard(&mut self, call: &Call, now: Tick) {
        self.state = match (self.state, call.load()) {
            (_, Load::Unseen | Load::Throttled) => return,
            (State::Closed { failures }, Load::Answered) => {
                State::Closed { failures: failures / 2 }
            }
            (State::Closed { failures }, _) if failures + 1 < self.breaker.failures => {
                State::Closed { failures: failures + 1 }
            }
            (State::Closed { .. }, _) => State::Open { since: now, cooling: now },
            // It left before the breaker opened, so it is no probe.
            (State::Open { since, .. }, _) if now.since(call.active_at()) >= now.since(since) => {
                return;
            }
            (State::Open { .. }, Load::Answered) => State::Closed { failures: 0 },
            (State::Open { since, .. }, _) => State::Open { since, cooling: now },
        };
    }
}
