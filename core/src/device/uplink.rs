//! The backoff, the hint and the budget that carry from one call to the next.

use core::fmt;

use super::identity::Identity;
use super::unfinished::{Unfinished, can_go_on, needs_keeping};
use crate::call::effect::Effect;
use crate::call::failure::Reason;
use crate::call::hint::Hint;
use crate::call::machine::{Action, Call};
use crate::call::outcome::{Load, Outcome, Verdict};
use crate::call::reconnect::Reconnect;
use crate::call::safety::Safety;
use crate::countdown::Countdown;
use crate::origin::tokens::Tokens;
use crate::time::{Millis, Tick};

/// A server's mistake must not silence a device that nobody can reach.
const LONGEST_HINT: u32 = 86_400_000;

/// What a device that makes one call at a time knows of its server.
///
/// Its calls share one backoff, which grows until the server answers, and one retry budget. The wait
/// that follows a call's last failure, a hint included, holds back the next call. A call waits out
/// such a hold if it would wait for a hint of that length, and otherwise gives up unsent.
/// The hold applies to a policy with [`shared_pause`](crate::Policy::shared_pause), as `DEVICE` has.
///
/// It can also keep one unfinished call, and [`Uplink::checkpoint`] takes it all through deep sleep.
///
/// ```
/// use core::time::Duration;
/// use redrive::{Action, Call, Outcome, Policy, Safety, Tick, Uplink};
///
/// let mut uplink = Uplink::new();
/// let mut call = Call::new(&Policy::DEVICE, Safety::Read, 7);
/// let Action::Send { attempt, .. } = uplink.poll(&mut call, Tick(0)) else { unreachable!() };
/// let come_back = Outcome::THROTTLED.with_hint(Duration::from_secs(3600));
/// let _ = uplink.report(&mut call, attempt, come_back, Tick(0));
///
/// // Five minutes later, the next call is not sent.
/// let mut call = Call::new(&Policy::DEVICE, Safety::Read, 8);
/// assert!(matches!(uplink.poll(&mut call, Tick(300_000)), Action::GiveUp(_)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Uplink {
    pub(super) hold: Countdown,
    /// The server asked for the hold.
    pub(super) is_hinted: bool,
    /// The ceiling that the backoff has reached, or 0 after an answer.
    pub(super) ceiling: u32,
    pub(super) budget: Tokens,
    pub(super) unfinished: Option<Unfinished>,
}

impl Uplink {
    /// A server of which nothing is known.
    pub const fn new() -> Self {
        let (hold, budget) = (Countdown::OVER, Tokens::FULL);
        Self { hold, is_hinted: false, ceiling: 0, budget, unfinished: None }
    }

    /// [`Call::poll`], but no attempt begins during a hold.
    pub fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        if call.has_timed_out(now) {
            return self.report(call, call.attempts(), Outcome::UNCLASSIFIED, now);
        }
        if let Some(action) = call.unless_due(now) {
            return action;
        }
        let hold = self.hold.left(now);
        // Counted from here, a hold that is over cannot come back when the clock wraps.
        self.hold = Countdown { span: hold, from: now };
        call.follow_on(self.ceiling, hold, self.is_hinted)
    }

    /// [`Call::report`], but a retry is paid for, and the next call remembers the failure.
    pub fn report(&mut self, call: &mut Call, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        let (is_awaited, ceiling) = (call.awaits(attempt), call.ceiling());
        let mut action = call.report(attempt, outcome, now);
        if !is_awaited {
            return action;
        }
        if call.load() == Load::Answered {
            self.budget.earn(call);
        }
        // No other call could earn a token meanwhile, so one that finds none does not wait.
        let is_paid = match call.load() {
            _ if !call.owes_token() => true,
            Load::TimedOut => self.budget.take_reserve(),
            _ => self.budget.take(call),
        };
        if !is_paid {
            action = call.give_up(Reason::Overloaded);
        }
        if !matches!(outcome.verdict, Verdict::Retry | Verdict::RetryIfRunning) {
            if outcome.load == Load::Answered {
                (self.hold.span, self.ceiling) = (0, 0);
            }
            return action;
        }
        let wait = call.parting_wait(ceiling, LONGEST_HINT);
        self.ceiling = call.ceiling();
        self.hold_for(wait, outcome, now);
        action
    }

    /// An attempt that ignored the hold does not shorten it.
    fn hold_for(&mut self, wait: u32, after: Outcome, now: Tick) {
        if wait >= self.hold.left(now) {
            self.hold = Countdown { span: wait, from: now };
            self.is_hinted = !matches!(after.hint, Hint::None);
        }
    }

    /// [`Reconnect::ended`], but the backoff goes on from this uplink's, and the wait becomes its
    /// hold. A checkpoint then takes both through deep sleep.
    pub fn disconnected(
        &mut self,
        backoff: &mut Reconnect,
        outcome: Outcome,
        lasted: Millis,
        now: Tick,
    ) -> Option<Millis> {
        *backoff.ceiling() = self.ceiling.max(*backoff.ceiling());
        let wait = backoff.ended(outcome, lasted)?;
        self.ceiling = *backoff.ceiling();
        self.hold_for(wait.0.min(LONGEST_HINT), outcome, now);
        Some(wait)
    }

    /// How long calls are still held back.
    pub fn held_for(&self, now: Tick) -> Millis {
        Millis(self.hold.left(now))
    }

    /// When to make a call again that has given up, if that is both useful and safe. `is_kept`
    /// says that it was given to [`Uplink::keep`], so that its key and effect are not forgotten.
    pub fn retry_in(&self, call: &Call, is_kept: bool, now: Tick) -> Option<Millis> {
        let is_safe = match call.safety() {
            _ if call.effect() == Effect::NotApplied => true,
            Safety::Read | Safety::Repeatable => true,
            Safety::Keyed => is_kept,
            Safety::Once => false,
        };
        let hint = call.hint().unwrap_or_default().min(Millis(LONGEST_HINT));
        (is_safe && can_go_on(call)).then(|| self.held_for(now).max(hint))
    }

    /// Keeps a write for [`Uplink::resume`] if it is unfinished, and else forgets the one that was
    /// kept. Call it after each step. `entropy` is what its key was made of, if that was generated.
    /// A read needs no keeping, so it changes nothing. Nor does a write take the place of another
    /// that could then be done twice.
    pub fn keep(&mut self, call: &Call, identity: Identity, entropy: Option<[u8; 16]>, now: Tick) {
        if call.safety() != Safety::Read && !self.is_taken(call, identity) {
            self.unfinished = Unfinished::of(call, identity, entropy, now);
        }
    }

    /// Makes a new call go on from the one that was kept, if it has the same safety and identity.
    /// It gets the policy's retries and deadline afresh, and inherits the effect, the count of
    /// attempts and the key's age. Gives the entropy of the key, if that was generated.
    ///
    /// # Errors
    /// If the call is safe only while it is kept, and the place is taken by another such write,
    /// which may have been applied. Send nothing.
    pub fn resume(
        &self,
        call: &mut Call,
        identity: Identity,
        now: Tick,
    ) -> Result<Option<[u8; 16]>, OtherWrite> {
        if self.is_taken(call, identity) && needs_keeping(call.safety(), identity) {
            return Err(OtherWrite);
        }
        let kept = self.unfinished.as_ref().filter(|kept| kept.is(call, identity));
        Ok(kept.and_then(|kept| {
            kept.pass_to(call, now);
            kept.entropy
        }))
    }

    fn is_taken(&self, call: &Call, identity: Identity) -> bool {
        self.unfinished
            .is_some_and(|kept| kept.prevents_duplicate(identity) && !kept.is(call, identity))
    }

    /// Forgets the call that was kept, and gives what it may have done.
    pub fn abandon(&mut self) -> Option<Effect> {
        self.unfinished.take().map(|kept| kept.effect)
    }
}

impl Default for Uplink {
    fn default() -> Self {
        Self::new()
    }
}

/// Another write is unfinished, and could be done twice if this one took its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OtherWrite;

impl fmt::Display for OtherWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("another resumable write is unfinished: make it again first, or call `abandon`")
    }
}

impl core::error::Error for OtherWrite {}
