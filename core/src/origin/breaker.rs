//! The circuit breaker, for callers who would rather fail at once than wait.

use core::time::Duration;

use crate::origin::atomic::{Stamp, Word};
use crate::origin::budget::QUIET_ALONE;
use crate::policy::time;
use crate::{Call, Tick};

/// When an [`Origin`](crate::Origin) stops sending, and for how long.
///
/// Each failed attempt counts one up and each answered one counts one down, to no less than zero.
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
    failures: u32,
    cooldown: u32,
}

impl Breaker {
    /// Opens when failures lead answers by 20, and probes every 5 s.
    pub const DEFAULT: Self = Self { failures: 20, cooldown: 5000 };

    /// By how many the failed attempts must outnumber the answered ones. Zero counts as one.
    pub const fn failures(mut self, lead: u32) -> Self {
        self.failures = if lead == 0 { 1 } else { lead };
        self
    }

    /// How long an open breaker waits before each probe. Probes are not paid from the budget, so
    /// less than 125 ms counts as that.
    pub const fn cooldown(mut self, cooldown: Duration) -> Self {
        self.cooldown = if time(cooldown) < QUIET_ALONE { QUIET_ALONE } else { time(cooldown) };
        self
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A breaker's state. "Half open" is not part of it, so a probe that is dropped wedges nothing.
#[derive(Debug)]
pub(crate) struct Circuit {
    settings: Breaker,
    lead: Word,
    opened: Stamp,
    /// When it opened, or the latest probe began or failed.
    cooling: Stamp,
}

impl Circuit {
    pub(crate) const fn new(settings: Breaker) -> Self {
        Self { settings, lead: Word::new(0), opened: Stamp::never(), cooling: Stamp::never() }
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.lead.get() >= self.settings.failures
    }

    pub(crate) fn has_cooled(&self, now: Tick) -> bool {
        self.cooling.age(now) >= self.settings.cooldown
    }

    /// Takes the one probe that a cooldown allows.
    pub(crate) fn probe(&self, now: Tick) -> bool {
        self.cooling.renew(self.settings.cooldown, now)
    }

    #[inline]
    pub(crate) fn answered(&self, call: &Call) {
        let limit = self.settings.failures;
        self.lead.update(|lead| match lead < limit {
            true => lead.checked_sub(1),
            false => self.was_probe(call).then_some(0),
        });
    }

    pub(crate) fn failed(&self, call: &Call) {
        if !self.is_open() {
            // Before the count, so that whoever sees it open finds these set.
            self.opened.set(call.clock);
            self.cooling.set(call.clock);
            self.lead.update(|lead| (lead < self.settings.failures).then(|| lead + 1));
        } else if self.was_probe(call) {
            self.cooling.set(call.clock);
        }
    }

    /// An attempt from before the breaker opened says nothing of the server now.
    fn was_probe(&self, call: &Call) -> bool {
        self.opened.age(call.clock) >= call.latency().saturating_add(self.settings.cooldown)
    }
}
