//! When to connect again, for a connection that should live for ever.

use core::time::Duration;

use super::backoff::Rng;
use super::outcome::Outcome;
use super::schedule::Schedule;
use crate::policy::Policy;
use crate::time::Millis;

/// The backoff of a connection that should live for ever, such as one to a broker.
///
/// There is no limit on attempts, and none on how long a connection lasts, whatever the policy. The
/// waits start anew only after a connection that stayed up for a minute, so a server that accepts
/// and then closes at once is treated like one that is down.
///
/// ```
/// use redrive::{Jitter, Millis, Outcome, Policy, Reconnect};
///
/// let mut backoff = Reconnect::new(&Policy::RECONNECT.jitter(Jitter::None), 7);
/// let lost = Outcome::UNCLASSIFIED;
/// assert_eq!(backoff.ended(lost, Millis(0)), Some(Millis(500)));
/// assert_eq!(backoff.ended(lost, Millis(20)), Some(Millis(1000)));
/// assert_eq!(backoff.ended(lost, Millis(3_600_000)), Some(Millis(500)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Reconnect {
    schedule: Schedule,
    first_ceiling: u32,
    healthy_after: Millis,
    rng: Rng,
}

impl Reconnect {
    /// `seed` decides the jitter. Clients that lose one server together need different seeds.
    pub const fn new(policy: &Policy, seed: u32) -> Self {
        let schedule = policy.schedule;
        let (first_ceiling, healthy_after) = (schedule.ceiling, Millis(60_000));
        Self { schedule, first_ceiling, healthy_after, rng: Rng(seed) }
    }

    /// How long a connection must stay up for the waits to start anew.
    #[must_use]
    pub const fn healthy_after(mut self, time: Duration) -> Self {
        self.healthy_after = Millis::ceil(time);
        self
    }

    /// The ceiling of the next wait.
    pub(crate) const fn ceiling(&mut self) -> &mut u32 {
        &mut self.schedule.ceiling
    }

    /// How long connecting may take, if the policy has an attempt timeout. A session has none.
    pub const fn connect_timeout(&self) -> Option<Millis> {
        self.schedule.timeout()
    }

    /// Takes in how a connection ended after it had been up for `lasted`, which is zero if it was
    /// never made. Gives the wait before the next, or `None` if the failure would recur.
    ///
    /// A success is a connection that the server closed in good order, and is followed by another.
    /// A hint is waited for, however long it is.
    pub fn ended(&mut self, outcome: Outcome, lasted: Millis) -> Option<Millis> {
        if !outcome.is_transient() && !outcome.is_success() {
            return None;
        }
        if lasted >= self.healthy_after && lasted > Millis(0) {
            self.schedule.ceiling = self.first_ceiling;
        }
        let backoff = self.schedule.jitter.draw(self.schedule.next_ceiling(), &mut self.rng);
        let hint = outcome.hint.wait(self.schedule.cap);
        Some(Millis(backoff.max(self.rng.spread(hint))))
    }
}
