//! What a device's calls to one server have in common.

use core::fmt;

use redrive::{Origin, Policy, Tick, UnixTime};

use crate::Sharing;

/// Retries calls to one server. Keep it, so that its retry budget lasts from call to call.
///
/// `D` waits, `C` reads the clock, `K` gives entropy for keys and `O` holds the budget.
pub struct Retry<D, C = fn() -> Tick, K = fn() -> Option<[u8; 16]>, O = Origin> {
    pub(crate) delay: D,
    pub(crate) clock: C,
    pub(crate) entropy: K,
    pub(crate) origin: O,
    pub(crate) policy: Policy,
    pub(crate) seed: u32,
    pub(crate) wall: fn() -> Option<UnixTime>,
}

impl<D, C: Fn() -> Tick> Retry<D, C> {
    /// Follows [`Policy::DEFAULT`] and waits with `delay`, an async or a blocking `DelayNs`.
    ///
    /// `clock` counts milliseconds, also during a delay, and may wrap. `seed` decides the jitter
    /// and nothing else. It must differ between devices, as a serial number does, or a fleet that
    /// fails together comes back together.
    pub const fn new(delay: D, clock: C, seed: u32) -> Self {
        let (origin, policy) = (Origin::new(), Policy::DEFAULT);
        Self { delay, clock, entropy: || None, origin, policy, seed, wall: || None }
    }
}

#[cfg(feature = "embassy-time")]
impl Retry<embassy_time::Delay> {
    /// [`Retry::new`] on embassy's timer and clock.
    pub const fn embassy(seed: u32) -> Self {
        Self::new(
            embassy_time::Delay,
            || Tick(embassy_time::Instant::now().as_millis() as u32),
            seed,
        )
    }
}

impl<D, C, K, O> Retry<D, C, K, O> {
    /// The policy of every call that names no other.
    #[must_use]
    pub const fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Reads the date, or gives `None` while it is not known.
    ///
    /// It measures a hint that names an instant in a response without a `Date`, and a snapshot's age.
    #[must_use]
    pub const fn wall_clock(mut self, now: fn() -> Option<UnixTime>) -> Self {
        self.wall = now;
        self
    }

    /// Generates a key from `entropy` for each keyed call that has none. Without this, or if it
    /// gives `None`, such a call is rejected.
    ///
    /// The bytes must come from a hardware generator. A counter, a clock or a seeded generator
    /// starts over after a reboot. The server then takes a new write for an old one, and answers
    /// it with success without doing it.
    pub fn keys<N: FnMut() -> Option<[u8; 16]>>(self, entropy: N) -> Retry<D, C, N, O> {
        let Self { delay, clock, origin, policy, seed, wall, .. } = self;
        Retry { delay, clock, entropy, origin, policy, seed, wall }
    }

    /// Replaces the budget and the pause: by a `&'static Origin` that several tasks share, an
    /// [`Origin`] with a breaker, or [`Unshared`](crate::Unshared) to leave them out of flash.
    pub fn origin<N: Sharing>(self, origin: N) -> Retry<D, C, K, N> {
        let Self { delay, clock, entropy, policy, seed, wall, .. } = self;
        Retry { delay, clock, entropy, origin, policy, seed, wall }
    }
}

impl<D, C, K, O> fmt::Debug for Retry<D, C, K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.policy).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<D, C, K, O> defmt::Format for Retry<D, C, K, O> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Retry {{ policy: {}, .. }}", self.policy);
    }
}
