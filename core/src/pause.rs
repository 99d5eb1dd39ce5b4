//! The shared pause: a hint on a 429 or 503 holds back the client's other calls too.

use crate::atomic::{Timer, Word};
use crate::{Action, Call, Millis, Reason, Tick};

/// One bad header cannot lock a client out for longer.
const LONGEST: u32 = 60_000;
/// A server that refuses whoever comes first after each pause would hold the others for ever.
pub(crate) const MOST_IN_A_ROW: u8 = 3;

#[derive(Debug)]
pub(crate) struct Pause {
    timer: Timer<LONGEST>,
    /// Calls resume within this time after the end: a tenth of the pause, as after their own hint.
    spread: Word,
}

impl Pause {
    pub(crate) const fn new() -> Self {
        Self { timer: Timer::stopped(), spread: Word::new(0) }
    }

    /// Starts a pause, unless one that ends later is running.
    pub(crate) fn extend(&self, Millis(hint): Millis, now: Tick) {
        if self.timer.extend(hint, now) {
            self.spread.set(hint.min(LONGEST) / 10);
        }
    }

    /// What is left of the pause, if one is running.
    #[inline]
    pub(crate) fn rest(&self, now: Tick) -> Option<u32> {
        self.timer.rest(now)
    }

    /// Puts off an attempt that is due and has already sat out `earlier` pauses.
    #[cold]
    pub(crate) fn hold(&self, call: &mut Call, rest: u32, earlier: u8) -> Option<Action> {
        let deadline = call.left.deadline;
        // A call that has waited its turn is not made to spend most of its time on other calls'.
        if earlier >= MOST_IN_A_ROW || (earlier > 0 && rest > deadline / 4) {
            return None;
        }
        let spread = self.spread.get().min(deadline.saturating_sub(rest) / 2);
        let wait = rest + call.dice.below(spread + 1);
        let reason = match call.sleep(wait) {
            _ if rest > call.left.max_hint => Reason::HintTooLong,
            Action::GiveUp(failure) => failure.reason,
            sleep => return Some(sleep),
        };
        call.hint = Some(Millis(rest));
        Some(call.give_up(reason))
    }
}
