//! What pays for a second copy of a slow read.

/// How many answers earn one copy, which keeps copies under a twentieth of all requests.
const COST: u8 = 21;
const MOST: u8 = 10 * COST;

/// The answers that have not been spent on a copy.
#[derive(Debug)]
pub(super) struct Hedging(u8);

impl Hedging {
    pub(super) const FULL: Self = Self(MOST);

    #[inline]
    pub(super) fn earn(&mut self) {
        self.0 = MOST.min(self.0 + 1);
    }

    /// Pays for a copy, if it can.
    pub(super) fn pay(&mut self) -> bool {
        self.0.checked_sub(COST).map(|rest| self.0 = rest).is_some()
    }
}
