//! The retries that answers have earned.

use crate::call::machine::Call;

/// How many tokens there are, unless a policy has more retries than that.
const LEAST: u32 = 10;
/// What an answer earns. That pays for every retry until two requests in three fail.
const EARNED: u32 = 2;
/// How many answers refill the reserve.
const REFILL: u8 = 10;

/// A token bucket, and a reserve of one retry for after a timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Tokens {
    /// Counted from full, since each policy has its own idea of how many that is.
    spent: u32,
    /// The answers towards the reserve.
    reserve: u8,
}

fn capacity(call: &Call) -> u32 {
    LEAST.max(call.max_retries())
}

impl Tokens {
    pub(crate) const FULL: Self = Self { spent: 0, reserve: REFILL };

    /// How many retries the default policy could pay for.
    pub(crate) fn count(self) -> u32 {
        LEAST.saturating_sub(self.spent)
    }

    pub(crate) fn is_empty(self, call: &Call) -> bool {
        self.spent >= capacity(call)
    }

    /// Takes a token, if there is one.
    pub(crate) fn take(&mut self, call: &Call) -> bool {
        let has_one = !self.is_empty(call);
        self.spent += u32::from(has_one);
        has_one
    }

    /// Takes the reserve, if it is full.
    pub(crate) fn take_reserve(&mut self) -> bool {
        let is_full = self.reserve == REFILL;
        if is_full {
            self.reserve = 0;
        }
        is_full
    }

    #[inline]
    pub(crate) fn earn(&mut self, call: &Call) {
        self.spent = self.spent.min(capacity(call)).saturating_sub(EARNED);
        self.reserve = REFILL.min(self.reserve + 1);
    }

    pub(crate) fn empty(&mut self, call: &Call) {
        *self = Self { spent: self.spent.max(capacity(call)), reserve: 0 };
    }

    /// As a checkpoint stores them: each in tenths of a retry.
    pub(crate) fn to_bytes(self) -> [u8; 2] {
        [self.count() as u8 * 10, self.reserve]
    }

    pub(crate) fn from_bytes([tenths, reserve]: [u8; 2]) -> Self {
        Self { spent: LEAST.saturating_sub(u32::from(tenths / 10)), reserve: reserve.min(REFILL) }
    }
}
