//! A policy's waits, for a loop that the caller owns.

use core::iter::FusedIterator;
use core::time::Duration;

use super::backoff::Rng;
use super::schedule::Schedule;
use crate::time::Millis;

/// The wait before each retry that a policy allows. See
/// [`Policy::waits_seeded`](crate::Policy::waits_seeded).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Waits {
    left: Schedule,
    rng: Rng,
}

impl Waits {
    pub(crate) const fn new(schedule: Schedule, seed: u32) -> Self {
        Self { left: schedule, rng: Rng(seed) }
    }
}

impl Iterator for Waits {
    type Item = Duration;

    #[inline]
    fn next(&mut self) -> Option<Duration> {
        self.left.retries = self.left.retries.checked_sub(1)?;
        Some(Millis(self.left.jitter.draw(self.left.next_ceiling(), &mut self.rng)).into())
    }
}

impl FusedIterator for Waits {}
