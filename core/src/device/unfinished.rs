//! A call that was put off, reduced to what decides whether it may go out again.

use super::identity::{Identity, Source};
use crate::call::effect::Effect;
use crate::call::failure::Reason;
use crate::call::machine::{Call, Phase};
use crate::call::safety::Safety;
use crate::countdown::Countdown;
use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Unfinished {
    pub(super) safety: Safety,
    pub(super) effect: Effect,
    pub(super) attempts: u32,
    pub(super) key_trust: Countdown,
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
        // The caller's own key tells a later call from this one, so even a final failure can be
        // kept. If that request is made again, its key is then no younger than it is.
        let is_kept =
            can_go_on(call) || (identity.source == Source::Key && call.phase() != Phase::Done);
        is_kept.then(|| Self {
            safety: call.safety(),
            effect: call.effect(),
            attempts: call.attempts(),
            key_trust: Countdown { span: call.key_trust(now), from: now },
            identity,
            entropy,
        })
    }

    pub(super) fn is(&self, call: &Call, identity: Identity) -> bool {
        self.safety == call.safety() && self.identity.admits(identity)
    }

    /// Whether only this record keeps the write from being done twice, if it is made again.
    pub(super) fn prevents_duplicate(&self) -> bool {
        // One with the caller's own key is kept even after its end, so it would never make room.
        needs_keeping(self.safety, self.identity)
            && self.effect != Effect::NotApplied
            && self.identity.source != Source::Key
    }

    /// Makes a new call this one's continuation.
    pub(super) fn pass_to(&self, call: &mut Call, now: Tick) {
        call.inherit(self.effect, self.attempts, self.key_trust.left(now));
    }
}
