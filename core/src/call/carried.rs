//! What a device carries from one call into the next.

use super::effect::Effect;
use super::failure::Reason;
use super::hint::Hint;
use super::holdup::Holdup;
use super::machine::{Action, Call, Phase};
use super::safety::Safety;
use crate::time::{Millis, Tick};

impl Call {
    /// The ceiling of the next wait. An attempt in flight that has advanced gets the first again.
    pub(crate) fn ceiling(&self) -> u32 {
        if self.has_advanced { self.fresh.ceiling } else { self.left.ceiling }
    }

    /// Makes the attempt that is due go on from earlier calls: from their backoff's `ceiling`, and
    /// after their `hold`, which the server asked for if it `is_hinted`.
    pub(crate) fn follow_on(&mut self, ceiling: u32, hold: u32, is_hinted: bool) -> Action {
        if !self.left.shared_pause {
            return self.send(0);
        }
        self.left.ceiling = self.left.ceiling.max(ceiling);
        if hold == 0 {
            return self.send(0);
        }
        if is_hinted {
            self.hint = Hint::After(Millis(hold));
        }
        if hold <= self.left.max_hint {
            return self.hold(hold, Holdup::Throttled);
        }
        self.give_up(if is_hinted { Reason::HintTooLong } else { Reason::Overloaded })
    }

    /// The wait that follows the attempt which has just failed. If the call has given up, this
    /// draws the one that it would have taken under `ceiling`, with a hint cut to `longest_hint`.
    pub(crate) fn parting_wait(&mut self, ceiling: u32, longest_hint: u32) -> u32 {
        if !self.is_waiting() {
            let hint = self.hint.wait(self.left.cap).min(longest_hint);
            self.left.ceiling = ceiling;
            self.wait = self.draw_backoff(1).max(self.rng.spread(hint));
        }
        self.wait
    }

    /// The wait that the last response asked for.
    pub(crate) fn hint(&self) -> Option<Millis> {
        self.hint.measured()
    }

    pub(crate) const fn phase(&self) -> Phase {
        self.phase
    }

    /// For how long after `now` its key is still trusted.
    pub(crate) fn key_trust(&self, now: Tick) -> u32 {
        let mut call = self.clone();
        call.catch_up(now);
        call.left.key_trust
    }

    /// Makes a new call the continuation of one that had come this far.
    pub(crate) fn inherit(&mut self, effect: Effect, attempts: u32, key_trust: u32) {
        self.effect = effect;
        self.attempts = attempts;
        // A server that has never seen the key cannot have begun to forget it.
        if effect == Effect::NotApplied {
            return;
        }
        self.left.inherit_key_trust(key_trust);
        if self.safety == Safety::Once {
            self.phase = Phase::GaveUp(Reason::UnsafeToRepeat);
        }
    }
}
