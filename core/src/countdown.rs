//! A span that runs out by the clock.

use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Countdown {
    pub(crate) span: u32,
    pub(crate) from: Tick,
}

impl Countdown {
    pub(crate) const OVER: Self = Self { span: 0, from: Tick(0) };

    pub(crate) fn left(self, now: Tick) -> u32 {
        self.span.saturating_sub(now.since(self.from).0)
    }
}
