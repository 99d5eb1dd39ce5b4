//! The part of a policy that a call copies, and then counts down.

use core::num::NonZeroU32;

use super::backoff::Jitter;

/// What the default gives an attempt that no other could follow, since cutting it gains nothing.
pub(crate) const LAST_CHANCE: u32 = 600_000;

/// The trust in a key that the server never forgets. No lifetime is as long.
pub(crate) const FOREVER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Schedule {
    pub(crate) jitter: Jitter,
    pub(crate) manner: Manner,
    pub(crate) timeout_kind: LimitKind,
    pub(crate) deadline_kind: LimitKind,
    pub(crate) budget: bool,
    pub(crate) shared_pause: bool,
    /// Each ceiling as a percentage of the one before.
    pub(crate) growth: u16,
    pub(crate) retries: u32,
    /// The ceiling of the next wait, before the cap.
    pub(crate) ceiling: u32,
    pub(crate) cap: u32,
    pub(crate) timeout: u32,
    pub(crate) deadline: u32,
    pub(crate) max_hint: u32,
    /// How long a key is trusted: its lifetime less the margin, or [`FOREVER`].
    pub(crate) key_trust: u32,
    pub(crate) rate: Option<Rate>,
}

/// So many requests in a period, as a user declares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Rate {
    pub(crate) requests: NonZeroU32,
    pub(crate) period: u32,
}

/// The two habits in which the mail APIs' SDKs differ from the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Manner {
    /// Hints get jitter and the backoff as a floor; `Once` is retried while not applied.
    Default,
    /// Hints are exact; `Once` is never retried.
    Sdk,
}

/// Who chose a time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum LimitKind {
    /// It is turned off, and its time is `u32::MAX`.
    Off,
    /// Nobody did. Such a timeout grows, and such a deadline cuts no attempt.
    Guess,
    /// It is kept exactly.
    Set,
}

impl Schedule {
    /// An attempt's timeout, before any deadline cuts it.
    #[inline]
    pub(crate) const fn allowance(&self, is_repeatable: bool) -> u32 {
        self.allowance_ending(self.timeout, is_repeatable)
    }

    /// The same, for a timeout that would cut its attempt `span` from now.
    #[inline]
    pub(crate) const fn allowance_ending(&self, span: u32, is_repeatable: bool) -> u32 {
        let is_late = span >= self.deadline.saturating_sub(self.ceiling);
        let is_last = !is_repeatable || self.retries == 0 || is_late;
        if is_last && matches!(self.timeout_kind, LimitKind::Guess) {
            LAST_CHANCE
        } else {
            self.timeout
        }
    }

    /// A timeout that was only a guess doubles.
    #[inline]
    pub(crate) fn timed_out(&mut self) {
        if self.timeout_kind == LimitKind::Guess {
            self.timeout = LAST_CHANCE.min(self.timeout * 2);
        }
    }

    /// Trusts the key for only `left` more, unless it never expires.
    #[inline]
    pub(crate) fn trust_key_for(&mut self, left: u32) {
        if self.key_trust != FOREVER {
            self.key_trust = left;
        }
    }

    /// The ceiling of the next wait. The one after it is larger by the growth factor.
    #[inline]
    pub(crate) fn next_ceiling(&mut self) -> u32 {
        let (ceiling, growth) = (self.ceiling.min(self.cap), u32::from(self.growth));
        // In two parts, because a 64-bit division would be linked into firmware.
        let rest = (ceiling % 100 * growth).div_ceil(100);
        self.ceiling = (ceiling / 100).saturating_mul(growth).saturating_add(rest);
        ceiling
    }
}
