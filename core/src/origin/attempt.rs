//! What the budget and the pacer read from a call and its latest attempt.

use crate::call::machine::Call;
use crate::call::notes::Fare;
use crate::call::outcome::{Load, Outcome};
use crate::call::schedule::{LAST_CHANCE, LimitKind};

/// What the outcome shows of the server. Ask before the call takes it in.
#[inline]
pub(super) fn load(call: &Call, outcome: &Outcome) -> Load {
    // A download that broke after it had advanced was being served, and its length shows no queue.
    if call.has_advanced && outcome.is_transient() { Load::Unseen } else { outcome.load }
}

/// Whether the call waits for a server that is failing or slow. One with no retries would rather
/// fail, and one with no budget is promised every attempt.
pub(super) fn waits_for_server(call: &Call) -> bool {
    call.left.shared_pause && call.left.budget && call.has_retries()
}

/// Whether the next attempt follows one that only the default's guess at a timeout ended.
pub(super) fn may_be_slow(call: &Call) -> bool {
    call.notes.fare == Fare::AfterCut
}

/// Whether the attempt that has just ended as `outcome` is such a one.
pub(super) fn was_cut(call: &Call, outcome: &Outcome) -> bool {
    call.left.timeout_kind == LimitKind::Guess
        && call.allowed < LAST_CHANCE
        && call.clock.since(call.sent_at).0 >= call.allowed
        && !outcome.was_never_sent()
}

/// The time in which the attempt was expected to end, even if it was allowed longer.
pub(super) fn timeout(call: &Call) -> u32 {
    call.allowed.min(call.left.timeout)
}

/// Whether it took about all of that time.
pub(super) fn timed_out(call: &Call) -> bool {
    call.clock.since(call.sent_at).0 >= timeout(call) - timeout(call) / 8
}
