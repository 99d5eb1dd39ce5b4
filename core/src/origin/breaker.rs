//! The circuit breaker, for callers who would rather fail at once than wait.

use core::time::Duration;

use crate::policy::time;

const SHORTEST: u32 = 125;

/// When an [`Origin`](crate::Origin) stops sending, and for how long.
///
/// A breaker makes the pacer refuse where it would wait for a server that is down. Each failed
/// attempt counts one up and each answer halves the count; a rate limit's refusals do not count.
/// At the limit the breaker opens, and calls give up with [`Overloaded`](crate::Reason::Overloaded)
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
    pub(super) failures: u32,
    pub(super) cooldown: u32,
}

impl Breaker {
    /// Opens at a count of 20, and probes every 5 s.
    pub const DEFAULT: Self = Self { failures: 20, cooldown: 5000 };

    /// The count of failed attempts at which it opens. Zero counts as one.
    pub const fn failures(mut self, count: u32) -> Self {
        self.failures = if count == 0 { 1 } else { count };
        self
    }

    /// How long an open breaker waits before each probe. Less than 125 ms counts as that.
    pub const fn cooldown(mut self, cooldown: Duration) -> Self {
        self.cooldown = if time(cooldown) < SHORTEST { SHORTEST } else { time(cooldown) };
        self
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::DEFAULT
    }
}
