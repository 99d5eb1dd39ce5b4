//! A span that runs out by the clock.

use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Countdown {
    pub(super) span: u32,
    pub(super) from: Tick,
}

impl Countdown {
    pub(super) const OVER: Self = Self { span: 0, from: Tick(0) };

    pub(super) fn left(self, now: Tick) -> u32 {
        self.span.saturating_sub(now.since(self.from).0)
    }
}
