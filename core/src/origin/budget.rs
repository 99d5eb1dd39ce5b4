//! The retry budget: answers earn retries, and time does not.

use super::attempt;
use crate::call::failure::Reason;
use crate::call::machine::{Action, Call};
use crate::call::outcome::{Load, Outcome};
use crate::call::schedule::LimitKind;
use crate::time::Tick;

/// Credit is counted in tenths of a retry.
const RETRY: u8 = 10;
const MOST: u8 = 10 * RETRY;
/// Pays for every retry until about two requests in three fail.
const EARNED: u8 = RETRY * 3 / 2;

/// The retries that a client's answers have earned, for a client that makes one call at a time.
///
/// It holds ten retries, and each answer earns one and a half. A timeout may mean that requests
/// are queueing, so its retry comes from a reserve of one, which takes ten answers to earn back.
/// A first attempt is always free. An [`Origin`](crate::Origin) has a budget inside it; firmware
/// can use this alone.
///
/// ```
/// use redrive::{Action, Budget, Call, Outcome, Policy, Safety, Tick};
///
/// let mut budget = Budget::new();
/// let mut call = Call::new(&Policy::DEFAULT, Safety::Read, 7);
/// let Action::Send { attempt, .. } = call.poll(Tick(0)) else { unreachable!() };
/// let action = budget.report(&mut call, attempt, Outcome::UNCLASSIFIED, Tick(20));
/// assert!(matches!(action, Action::Sleep(_)));
///
/// let kept_through_deep_sleep = budget.to_bytes();
/// assert_eq!(Budget::from_bytes(kept_through_deep_sleep).retries(), 9);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Budget {
    credit: u8,
    /// For retries after a timeout that no later request overtook.
    reserve: u8,
}

impl Budget {
    /// A full budget.
    pub const fn new() -> Self {
        Self { credit: MOST, reserve: RETRY }
    }

    /// [`Call::report`], but the retry is paid for. If it cannot be, the call gives up with
    /// [`Reason::Overloaded`]. Go on using the call's own [`Call::poll`].
    pub fn report(&mut self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let load = if call.awaits(attempt) { attempt::load(call, &outcome) } else { Load::Unseen };
        let action = call.report(attempt, outcome, now);
        if load == Load::Answered {
            self.earn(call.attempts > 1);
        }
        if !owes_for_retry(call, load) {
            return action;
        }
        let unanswered = load == Load::Failing && attempt::timed_out(call);
        match unanswered {
            true if self.spend_reserve(call) => spread(call),
            false if self.spend() => action,
            _ => call.give_up(Reason::Overloaded),
        }
    }

    /// How many retries it can pay for, apart from those after a timeout.
    pub const fn retries(&self) -> u32 {
        (self.credit / RETRY) as u32
    }

    /// Its whole state, to keep while the device sleeps.
    pub const fn to_bytes(&self) -> [u8; 2] {
        [self.credit, self.reserve]
    }

    /// The budget that [`Budget::to_bytes`] stored. No bytes give more than a full one.
    pub fn from_bytes([credit, reserve]: [u8; 2]) -> Self {
        Self { credit: credit.min(MOST), reserve: reserve.min(RETRY) }
    }

    pub(super) fn is_full(&self) -> bool {
        *self == Self::new()
    }

    /// An answer to a retry also gives that retry back.
    pub(super) fn earn(&mut self, by_retry: bool) {
        self.credit = MOST.min(self.credit + EARNED + if by_retry { RETRY } else { 0 });
        self.reserve = RETRY.min(self.reserve + 1);
    }

    pub(super) fn spend(&mut self) -> bool {
        self.credit.checked_sub(RETRY).map(|rest| self.credit = rest).is_some()
    }

    /// Pays for a retry after a timeout. The default's timeout is only a guess, and may have cut
    /// work that was going well, so then one answer's worth is enough.
    pub(super) fn spend_reserve(&mut self, call: &Call) -> bool {
        let price = if call.left.timeout_kind == LimitKind::Guess { 1 } else { RETRY };
        let paid = self.reserve >= price;
        self.reserve = if paid { 0 } else { self.reserve };
        paid
    }

    pub(super) fn has_reserve(&self) -> bool {
        self.reserve > 0
    }

    pub(super) fn has_full_reserve(&self) -> bool {
        self.reserve == RETRY
    }

    /// Pays for a retry ahead of time, but leaves half for the calls that have waited longer.
    pub(super) fn prepay(&mut self) -> bool {
        self.credit > MOST / 2 && self.spend()
    }

    /// Leaves a server that has begun to queue to the first attempts.
    pub(super) fn forfeit(&mut self) {
        *self = Self { credit: 0, reserve: 0 };
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

/// Whether the attempt that has just ended is followed by a retry that has to be paid for.
pub(super) fn owes_for_retry(call: &Call, load: Load) -> bool {
    call.is_waiting() && call.left.budget && !call.needs_refresh() && load != Load::Unseen
}

/// Puts off a retry after a timeout by a random time, since a whole fleet may have timed out too.
/// That time is in proportion to the policy's own waits and timeout, and by default is up to 33 s.
pub(super) fn spread(call: &mut Call) -> Action {
    let left = &call.left;
    let widest = left.ceiling.saturating_mul(55).min(left.cap.saturating_mul(4));
    let widest = widest.min(left.timeout.saturating_mul(32));
    let room = left.deadline.min(left.key_trust).saturating_sub(call.wait);
    let more = call.dice.below(widest.min(room / 2));
    call.sleep(call.wait + more)
}
