//! The part of a policy that a call copies, and then counts down.

use core::num::NonZeroU32;

use super::backoff::Jitter;
use crate::time::Millis;

/// How long an HTTP attempt may be silent where the user has set no limit.
pub(crate) const BACKSTOP: u32 = 600_000;
/// How long connecting may take, unless a longer timeout is set.
const CONNECT: u32 = 30_000;

/// The trust in a key that the server never forgets. No lifetime is as long.
pub(crate) const FOREVER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Schedule {
    pub(crate) jitter: Jitter,
    pub(crate) behaviour: Behaviour,
    pub(crate) timeout_kind: TimeoutKind,
    pub(crate) deadline_kind: DeadlineKind,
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

/// The habits in which the mail APIs' SDKs differ from the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Behaviour {
    /// Hints get jitter and the backoff as a floor, a 429 with none gets a longer backoff, and
    /// `Once` is retried while not applied.
    Default,
    /// Hints are exact; `Once` is never retried.
    Sdk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum TimeoutKind {
    /// The user set none. The time is the [`BACKSTOP`], and to reach it ends the call.
    Backstop,
    /// There is none, and the time is `u32::MAX`.
    Off,
    Set,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum DeadlineKind {
    /// The user set none. The time is `u32::MAX`, and the sum of the hints is bounded instead.
    Unset,
    /// There is none, and the time is `u32::MAX`.
    Off,
    /// It stops new attempts, and cuts none.
    Soft,
    /// It also cuts the attempt in flight.
    Hard,
}

impl Schedule {
    /// Takes the backstop away, and leaves a timeout that was set.
    pub(crate) const fn drop_backstop(&mut self) {
        if matches!(self.timeout_kind, TimeoutKind::Backstop) {
            (self.timeout_kind, self.timeout) = (TimeoutKind::Off, u32::MAX);
        }
    }

    /// The timeout, if one was set.
    #[inline]
    pub(crate) const fn timeout(&self) -> Option<Millis> {
        if matches!(self.timeout_kind, TimeoutKind::Set) {
            Some(Millis(self.timeout))
        } else {
            None
        }
    }

    pub(crate) const fn connect_timeout(&self) -> Millis {
        match self.timeout() {
            Some(timeout) if timeout.0 > CONNECT => timeout,
            _ => Millis(CONNECT),
        }
    }

    #[inline]
    pub(crate) const fn has_deadline(&self) -> bool {
        matches!(self.deadline_kind, DeadlineKind::Soft | DeadlineKind::Hard)
    }

    /// Trusts the key for only `left` more, unless it never expires.
    #[inline]
    pub(crate) fn trust_key_for(&mut self, left: u32) {
        if self.key_trust != FOREVER {
            self.key_trust = left;
        }
    }

    /// Goes on from the trust that an earlier call had `left`. More than this policy would give was
    /// counted from a longer lifetime, or from none, so the key's age is unknown.
    pub(crate) fn inherit_key_trust(&mut self, left: u32) {
        self.trust_key_for(if left <= self.key_trust { left } else { 0 });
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
