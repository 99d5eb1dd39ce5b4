//! Keeps within a rate that the user declares.

use super::slots::Slots;
use crate::call::schedule::Rate;
use crate::time::saturate;

/// Timers are late by a millisecond or two, so they cannot keep a gap that is shorter than this.
const FINEST: u64 = 10;

#[derive(Debug)]
pub(super) struct Declared {
    pub(super) slots: Slots,
    /// That of the latest attempt's policy, in microseconds.
    spacing: u64,
    /// No attempt goes before this time, even if the one before it woke late.
    not_before: u64,
}

/// The microseconds between attempts. Requests do not arrive as evenly as they leave, so this is
/// a tenth more than the rate allows.
pub(super) fn spacing(rate: Rate) -> u64 {
    (u64::from(rate.period) * 1100).div_ceil(rate.requests.get().into())
}

impl Declared {
    pub(super) const fn new() -> Self {
        Self { slots: Slots::new(), spacing: 0, not_before: 0 }
    }

    /// The spacing, if an attempt would have to wait for it now.
    pub(super) fn binding(&self, now: u64) -> Option<u64> {
        (self.slots.backlog(now) > 0).then_some(self.spacing)
    }

    /// The time until an attempt whose slot has come can go.
    pub(super) fn wait(&self, now: u64) -> u32 {
        saturate(self.not_before.saturating_sub(now))
    }

    /// Notes that an attempt goes now.
    pub(super) fn pass(&mut self, spacing: u64, now: u64) {
        let gap = spacing / 1000;
        (self.spacing, self.not_before) = (spacing, if gap < FINEST { 0 } else { now + gap });
        self.slots.put_off(self.not_before);
    }
}
