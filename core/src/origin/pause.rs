//! The shared pause: a hint on a 429 or 503 holds back the client's other calls too.

mod gate;

pub(crate) use self::gate::Echo;
use self::gate::Gate;
use crate::origin::atomic::{Timer, Word};
use crate::{Action, Call, Millis, Reason, Tick};

/// One bad header cannot lock a client out for longer.
const LONGEST: u32 = 60_000;
/// A server that refuses whoever comes first after each pause would hold the others for ever.
pub(crate) const MOST_IN_A_ROW: u8 = 3;
/// A call that finds no turn looks again within this time.
const LOOK_AGAIN: u32 = 1000;

/// With this much trust left, a refusal is taken to be about its own call.
const TRUSTED: u32 = 16;
const MOST_TRUST: u32 = 32;
const EARNED_BY_ANSWER: u32 = 2;

/// A refusal, as the trust that it costs.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Unavailable = 1,
    /// A 429 is about this client, so fewer are overlooked.
    TooMany = 8,
}

#[derive(Debug)]
pub(crate) struct Pause {
    timer: Timer<LONGEST>,
    /// Calls wake within this time after the end: a tenth of the pause, as after their own hint.
    spread: Word,
    /// How far answers have lately outweighed refusals.
    trust: Word,
    gate: Gate,
}

impl Pause {
    pub(crate) const fn new() -> Self {
        let (spread, trust) = (Word::new(0), Word::new(0));
        Self { timer: Timer::stopped(), spread, trust, gate: Gate::new() }
    }

    /// Starts a pause, unless the server is answering most calls or one that ends later is running.
    pub(crate) fn refused(&self, refusal: Refusal, Millis(hint): Millis, call: &Call) {
        let trust = self.trust.get().saturating_sub(refusal as u32);
        self.trust.set(trust);
        if trust < TRUSTED && self.timer.extend(hint, call.clock) {
            let length = hint.min(LONGEST);
            self.spread.set(length / 10);
            self.gate.expect(length + length / 10, call);
        }
    }

    /// Takes in an answer. `is_news` says whether it was sent after the latest failure was.
    #[inline]
    pub(crate) fn answered(&self, call: &Call, is_news: impl FnOnce() -> bool) {
        let trust = self.trust.get();
        // Refusals often overtake the answers to what was admitted before them.
        if trust < MOST_TRUST && (self.rest(call.clock).is_none() || is_news()) {
            let trust = MOST_TRUST.min(trust + EARNED_BY_ANSWER);
            self.trust.set(trust);
            if trust >= TRUSTED {
                self.timer.stop();
            }
        }
    }

    /// Takes in the end of any attempt.
    #[cold]
    pub(crate) fn hear(&self, echo: Echo, call: &Call) {
        if self.is_on(call.clock) {
            self.gate.hear(echo, call);
        }
    }

    /// Whether a pause is running, or the calls that it held are still going out.
    #[inline]
    pub(crate) fn is_on(&self, now: Tick) -> bool {
        self.gate.is_up(now)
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

    /// Puts off an attempt that has `waited` so long, until it gets a turn or can wait no longer.
    #[cold]
    pub(crate) fn queue(&self, call: &mut Call, waited: u32) -> Option<Action> {
        if self.gate.admits(call.clock) {
            return None;
        }
        // A fifth of the time that the call had is kept for the attempt.
        let time_left = call.left.deadline.min(call.left.key_trust);
        let patience = (time_left / 5 * 4).saturating_sub(waited / 5);
        let patience = patience.min(LONGEST.min(call.left.max_hint).saturating_sub(waited));
        if patience < LOOK_AGAIN / 4 {
            self.gate.force(call);
            return None;
        }
        let wait = self.gate.delay() + LOOK_AGAIN - call.dice.below(LOOK_AGAIN * 3 / 4);
        let wait = wait.min(patience);
        self.gate.expect(wait, call);
        Some(call.sleep(wait))
    }
}
