//! What a server said is left of a rate limit.

use crate::time::Millis;

/// Of the quotas that a response names, the one that runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Quota {
    /// How many more requests fit in this window.
    pub(crate) remaining: u32,
    /// How long until the window ends.
    pub(crate) reset: Millis,
}
