//! What a device's calls to one server have in common.

use core::fmt;
use core::time::Duration;

use redrive::{Checkpoint, Effect, Elapsed, Policy, Tick, UnixTime, Uplink};

use crate::sharing::{Carried, Sharing};

/// Retries calls to one server. Keep it, so that a backoff, a hint and the retry budget carry
/// from call to call.
///
/// `D` waits, `C` reads the clock, `K` gives entropy for keys and `O` says what calls share.
pub struct Retry<D, C = fn() -> Tick, K = fn() -> Option<[u8; 16]>, O = Carried> {
    pub(crate) delay: D,
    pub(crate) clock: C,
    pub(crate) entropy: K,
    pub(crate) origin: O,
    pub(crate) uplink: Uplink,
    pub(crate) policy: Policy,
    pub(crate) seed: u32,
    pub(crate) wall: fn() -> Option<UnixTime>,
}

impl<D, C: Fn() -> Tick> Retry<D, C> {
    /// Follows [`Policy::DEVICE`] and waits with `delay`, an async or a blocking `DelayNs`.
    ///
    /// `clock` counts milliseconds, also during a delay, and may wrap. `seed` decides the jitter
    /// and nothing else. It must differ between devices, as a serial number does, or a fleet that
    /// fails together comes back together.
    pub const fn new(delay: D, clock: C, seed: u32) -> Self {
        let (origin, uplink, policy) = (Carried, Uplink::new(), Policy::DEVICE);
        Self { delay, clock, entropy: || None, origin, uplink, policy, seed, wall: || None }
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
    ///
    /// To pass the result on as a `Retry<impl DelayNs>`, give a function pointer: `.keys(entropy as
    /// fn() -> _)`.
    pub fn keys<N: FnMut() -> Option<[u8; 16]>>(self, entropy: N) -> Retry<D, C, N, O> {
        let Self { delay, clock, origin, uplink, policy, seed, wall, .. } = self;
        Retry { delay, clock, entropy, origin, uplink, policy, seed, wall }
    }

    /// Replaces what carries from call to call: by a `&'static Origin` that several tasks share,
    /// or by an [`Origin`](crate::Origin) of its own, which can have a breaker.
    pub fn origin<N: Sharing>(self, origin: N) -> Retry<D, C, K, N> {
        let Self { delay, clock, entropy, uplink, policy, seed, wall, .. } = self;
        Retry { delay, clock, entropy, origin, uplink, policy, seed, wall }
    }

    pub(crate) fn next_seed(&mut self) -> u32 {
        // Odd, so that a device's calls go through every seed.
        self.seed = self.seed.wrapping_add(0x6c8e_9cf5);
        self.seed
    }
}

impl<D, C: Fn() -> Tick, K, O> Retry<D, C, K, O> {
    /// How long a backoff or a hint still holds calls back. While it is long, the radio can stay off.
    pub fn held_for(&self) -> Duration {
        self.uplink.held_for((self.clock)()).into()
    }

    /// What is known of the server, and the unfinished [resumable](crate::Options::resumable)
    /// call. Store its bytes before deep sleep. An [`Origin`](crate::Origin) is not part of it.
    pub fn checkpoint(&self) -> Checkpoint {
        self.uplink.checkpoint((self.clock)())
    }

    /// Takes up a checkpoint after deep sleep or a reset.
    pub fn restore(&mut self, checkpoint: &Checkpoint, elapsed: Elapsed) {
        self.uplink = checkpoint.restore(elapsed, (self.clock)());
    }

    /// Forgets the unfinished resumable call, so that the next one is a new write. Gives what it
    /// may have done, if there was one.
    pub fn abandon(&mut self) -> Option<Effect> {
        self.uplink.abandon()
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
