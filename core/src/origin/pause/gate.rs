//! Lets the calls that a pause held back go out as fast as the server answers, and no faster.
//!
//! A request takes a turn and its end gives back more or less than one, so the number in flight
//! grows while the server keeps up and shrinks once it queues.

use super::LONGEST;
use crate::origin::atomic::{Stamp, Timer, Word};
use crate::{Call, Tick};

/// What a request costs.
const TURN: i32 = 2;
/// One call goes after this long without any, since a cancelled call gives nothing back.
const TRICKLE: u32 = 1000;
/// A debt slows the trickle, or a fleet's trickles would add up to a flood. This is its deepest.
const MOST_OWED: i32 = 4 * TURN;
/// The gate stays for this long after the last call that it knows of is due.
const LINGER: u32 = 1000;

/// How an attempt ended, as what it gives back.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Echo {
    TimedOut = -TURN,
    Queued = TURN / 2,
    /// Failing at once is cheap, so it says nothing of how much the server can do.
    Failed = TURN,
    Answered = 2 * TURN,
}

#[derive(Debug)]
pub(crate) struct Gate {
    timer: Timer<{ LONGEST + LONGEST / 10 + LINGER }>,
    /// Signed: see [`MOST_OWED`].
    turns: Word,
    passed: Stamp,
}

impl Gate {
    pub(crate) const fn new() -> Self {
        Self { timer: Timer::stopped(), turns: Word::new(0), passed: Stamp::never() }
    }

    #[inline]
    pub(crate) fn is_up(&self, now: Tick) -> bool {
        self.timer.rest(now).is_some()
    }

    /// Stays up for calls that are due within `wait`.
    pub(crate) fn expect(&self, wait: u32, call: &Call) {
        if !self.is_up(call.clock) {
            self.turns.set(depth(call).cast_unsigned());
        }
        self.timer.extend(wait + LINGER, call.clock);
    }

    /// Takes a turn, if there is one.
    pub(crate) fn admits(&self, now: Tick) -> bool {
        if self.change(|turns| (turns >= TURN).then_some(turns - TURN)) {
            self.passed.set(now);
            return true;
        }
        let goes = self.passed.renew(TRICKLE + self.delay(), now);
        if goes {
            self.turns.set(0);
        }
        goes
    }

    /// By how much the debt puts off the trickle.
    pub(crate) fn delay(&self) -> u32 {
        self.turns.get().cast_signed().min(0).unsigned_abs() * TRICKLE
    }

    /// Takes a turn on credit.
    pub(crate) fn force(&self, call: &Call) {
        self.add(-TURN, call);
        self.passed.set(call.clock);
    }

    pub(crate) fn hear(&self, echo: Echo, call: &Call) {
        self.add(echo as i32, call);
    }

    fn add(&self, amount: i32, call: &Call) {
        self.change(|turns| Some((turns + amount).min(2 * depth(call)).max(-MOST_OWED)));
    }

    fn change(&self, change: impl Fn(i32) -> Option<i32>) -> bool {
        self.turns.update(|turns| change(turns.cast_signed()).map(i32::cast_unsigned))
    }
}

/// The turns to begin with. A longer timeout leaves room for a longer queue.
fn depth(call: &Call) -> i32 {
    (1 + call.left.timeout.min(LONGEST) / 1000).cast_signed() * TURN
}
