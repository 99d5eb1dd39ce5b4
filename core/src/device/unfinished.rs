//! A call that was put off, reduced to what decides whether it may go out again.

use super::identity::{Identity, Source};
use crate::call::effect::Effect;
use crate::call::failure::Reason;
use crate::call::machine::{Call, Phase};
use crate::call::safety::Safety;
use crate::call::schedule::FOREVER;
use crate::countdown::Countdown;
use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Unfinished {
    pub(super) safety: Safety,
    pub(super) effect: Effect,
    pub(super) attempts: u32,
    pub(super) key_trust: Countdown,
    /// Its key is the caller's own and can expire, so only this record knows how old it is.
    pub(super) is_aging: bool,
    pub(super) identity: Identity,
    /// What a generated key was made of.
    pub(super) entropy: Option<[u8; 16]>,
}

/// Whether a later attempt could end differently.
pub(super) fn can_go_on(call: &Call) -> bool {
    use Reason::{AttemptsExhausted, Cancelled, Deadline, HintTooLong, Overloaded, Silent};
    match call.phase() {
        Phase::Waiting | Phase::InFlight => true,
        Phase::Done => false,
        Phase::GaveUp(reason) => {
            matches!(
                reason,
                AttemptsExhausted | HintTooLong | Deadline | Overloaded | Cancelled | Silent
            )
        }
    }
}

/// Whether a write could be done twice if it were forgotten and then made again.
pub(super) fn needs_keeping(safety: Safety, identity: Identity) -> bool {
    safety == Safety::Once || (safety == Safety::Keyed && identity.source != Source::Key)
}

impl Unfinished {
    pub(super) fn of(
        call: &Call,
        identity: Identity,
        entropy: Option<[u8; 16]>,
        now: Tick,
    ) -> Option<Self> {
        // The caller's own key tells a later call from this one, so even a call that has ended can
        // be kept. If that request is made again, its key is then no younger than it is.
        let is_own_key = identity.source == Source::Key;
        let is_aging =
            is_own_key && call.safety() == Safety::Keyed && call.key_trust(now) != FOREVER;
        let is_kept = can_go_on(call) || is_aging || (is_own_key && call.phase() != Phase::Done);
        is_kept.then(|| Self {
            safety: call.safety(),
            effect: call.effect(),
            attempts: call.attempts(),
            key_trust: Countdown { span: call.key_trust(now), from: now },
            is_aging,
            identity,
            entropy,
        })
    }

    pub(super) fn is(&self, call: &Call, identity: Identity) -> bool {
        self.safety == call.safety() && self.identity.admits(identity)
    }

    /// Whether this write could be done twice if the one with the identity `next` took its place.
    pub(super) fn prevents_duplicate(&self, next: Identity) -> bool {
        match self.identity.source {
            // It stays even after its end, so it must make room for the next of its kind.
            Source::Key => {
                self.is_aging && self.effect == Effect::Unknown && next.source != Source::Key
            }
            _ => needs_keeping(self.safety, self.identity) && self.effect != Effect::NotApplied,
        }
    }

    /// Makes a new call this one's continuation.
    pub(super) fn pass_to(&self, call: &mut Call, now: Tick) {
        call.inherit(self.effect, self.attempts, self.key_trust.left(now));
    }
}
