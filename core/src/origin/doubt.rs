//! The benefit of the doubt, for calls that the default's timeout has cut.
//!
//! That timeout is only a guess, and without redrive such a call might have succeeded. Retrying them
//! all would double the load on a server that is down. So they wait, past the default's deadline if
//! need be, while one at a time finds out whether the server is only slow.

use super::attempt;
use super::pacer::LONGEST_HOLD;
use super::waiting;
use crate::call::machine::Call;
use crate::call::schedule::{LAST_CHANCE, LimitKind};

#[derive(Debug)]
pub(super) struct Doubt {
    /// An attempt has failed by itself since the last answer, so the server is not just slow.
    is_settled: bool,
    /// When the latest call went to find out, unless it or a later one has been answered.
    tried_at: Option<u64>,
}

impl Doubt {
    pub(super) const fn new() -> Self {
        Self { is_settled: false, tried_at: None }
    }

    pub(super) fn answered(&mut self, sent: u64) {
        *self = Self { is_settled: false, tried_at: self.tried_at.filter(|&at| at > sent) };
    }

    pub(super) fn failed(&mut self) {
        self.is_settled = true;
    }

    /// Whether the call must not give up without another attempt.
    pub(super) fn covers(&self, call: &Call) -> bool {
        attempt::may_be_slow(call) && !self.is_settled
    }

    /// Puts off the default's deadline for a call that it covers, until the first to go has ended.
    pub(super) fn excuse(&self, call: &mut Call) {
        let is_waiting = self.covers(call) && waiting::age(call) < LAST_CHANCE + LONGEST_HOLD;
        if is_waiting && call.left.deadline_kind == LimitKind::Guess {
            call.left.deadline = call.left.deadline.max(LONGEST_HOLD);
        }
    }

    /// Lets another call go to find out, if it is time. The last may have been lost in an outage.
    pub(super) fn take_turn(&mut self, now: u64) -> bool {
        let is_turn = self.tried_at.is_none_or(|at| now >= at + u64::from(LONGEST_HOLD));
        if is_turn {
            self.tries(now);
        }
        is_turn
    }

    pub(super) fn tries(&mut self, now: u64) {
        self.tried_at = Some(now);
    }
}
