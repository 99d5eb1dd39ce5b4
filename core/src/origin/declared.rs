//! Keeps within a rate that the user declares.

use super::slots::Slots;
use crate::call::schedule::Rate;
use crate::time::saturate;

/// How late a timer may fire without putting off the attempt after it, in milliseconds.
const LATENESS: u64 = 1;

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

    /// Lets out an attempt whose slot has come, or gives the time until it can go.
    pub(super) fn pass(&mut self, spacing: u64, now: u64) -> Result<(), u32> {
        if now < self.not_before {
            return Err(saturate(self.not_before - now));
        }
        // Where slots are as close as timers are late, holding one back would hold back them all.
        let gap = (spacing / 1000).saturating_sub(LATENESS);
        (self.spacing, self.not_before) = (spacing, if gap > 4 * LATENESS { now + gap } else { 0 });
        Ok(())
    }
}
