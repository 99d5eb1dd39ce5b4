//! The state machine of one call. Every transition is in this file.

use crate::backoff::Dice;
use crate::hint::Hint;
use crate::outcome::Verdict;
use crate::policy::{DeadlineKind, Manner, Schedule};
use crate::{Effect, Failure, Millis, Outcome, Policy, Reason, Safety, Tick};

/// What the driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Action {
    /// Make an attempt, then [`Call::report`] it.
    Send {
        /// Its number, from 1.
        attempt: u32,
        /// How long it may take.
        timeout: Millis,
    },
    /// Wait, then [`Call::poll`]. Waking early or late is harmless.
    Sleep(Millis),
    /// The call succeeded.
    Done,
    /// The call failed.
    GiveUp(Failure),
}

/// One logical call: a first attempt and its retries. It knows no protocol.
///
/// The same seed and inputs give the same actions on every platform.
///
/// ```
/// use redrive::{Action, Call, Effect, Outcome, Policy, Safety, Tick};
///
/// let mut outcomes = [Outcome::transient(Effect::Unknown), Outcome::SUCCESS].into_iter();
/// let (mut now, seed) = (Tick(0), 7);
///
/// let mut call = Call::new(&Policy::DEFAULT, Safety::Read, seed);
/// let mut action = call.poll(now);
/// let result = loop {
///     action = match action {
///         Action::Send { attempt, .. } => call.report(attempt, outcomes.next().unwrap(), now),
///         Action::Sleep(wait) => {
///             now = now.after(wait);
///             call.poll(now)
///         }
///         Action::Done => break Ok(()),
///         Action::GiveUp(failure) => break Err(failure),
///     };
/// };
/// assert_eq!((result, call.attempts()), (Ok(()), 2));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    // Times count down instead of being compared with a start, so no length of call overflows.
    pub(crate) left: Schedule,
    /// What is left of the current wait, or of the timeout of the attempt in flight.
    pub(crate) wait: u32,
    /// The latest reading, once `CLOCK_SET`.
    pub(crate) clock: Tick,
    /// When the latest attempt began.
    pub(crate) sent_at: Tick,
    pub(crate) attempts: u32,
    pub(crate) hint: Option<Millis>,
    pub(crate) dice: Dice,
    pub(crate) safety: Safety,
    /// The effect of the attempts that have ended.
    pub(crate) effect: Effect,
    pub(crate) phase: Phase,
    pub(crate) flags: u8,
}

// Snapshots store this as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub(crate) enum Phase {
    Waiting,
    InFlight,
    Done,
    GaveUp(Reason),
}

const CLOCK_SET: u8 = 1;
const NOT_REPLAYABLE: u8 = 2;
const CAN_REFRESH: u8 = 4;
const REFRESHING: u8 = 8;

impl Call {
    /// A call that has not started. Its deadline runs from the first [`Call::poll`].
    ///
    /// `seed` decides the jitter. Calls that fail together need different seeds.
    #[inline]
    pub const fn new(policy: &Policy, safety: Safety, seed: u32) -> Self {
        Self {
            left: policy.schedule,
            wait: 0,
            clock: Tick(0),
            sent_at: Tick(0),
            attempts: 0,
            hint: None,
            dice: Dice(seed),
            safety,
            effect: Effect::NotApplied,
            phase: Phase::Waiting,
            flags: 0,
        }
    }

    /// Says that the request can be sent only once, because its body is a stream.
    #[must_use]
    pub const fn not_replayable(mut self) -> Self {
        self.flags |= NOT_REPLAYABLE;
        self
    }

    /// Says that the driver can get fresh credentials. The first 401 is then followed at once by
    /// one more attempt, which uses up no retry. See [`Call::needs_refresh`].
    #[must_use]
    pub const fn refreshable(mut self) -> Self {
        self.flags |= CAN_REFRESH;
        self
    }

    /// What to do now.
    ///
    /// With an attempt in flight this is a sleep for the rest of its timeout. Past that, the
    /// attempt counts as timed out, and a later report of it is stale.
    #[inline]
    pub fn poll(&mut self, now: Tick) -> Action {
        match self.unless_due(now) {
            Some(action) => action,
            None => self.send(),
        }
    }

    /// Takes in how `attempt` ended. A stale or repeated report changes nothing.
    #[inline]
    pub fn report(&mut self, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        if !self.awaits(attempt) {
            let rest = self.wait.saturating_sub(now.since(self.clock).0);
            return self.ending().unwrap_or(Action::Sleep(Millis(rest)));
        }
        self.catch_up(now);
        self.settle(outcome)
    }

    /// Ends the call, unless it has ended. An attempt in flight leaves the effect unknown.
    pub fn cancel(&mut self) -> Action {
        self.ending().unwrap_or_else(|| {
            self.effect = self.effect();
            self.give_up(Reason::Cancelled)
        })
    }

    /// The timeout of the attempt in flight, counted anew from `at`, when its upload last advanced.
    pub fn timeout_after_progress(&self, at: Tick) -> Millis {
        Millis(match self.left.deadline_kind {
            DeadlineKind::Hard => {
                self.left.timeout.min(self.left.deadline.saturating_sub(at.since(self.clock).0))
            }
            DeadlineKind::Soft | DeadlineKind::None => self.left.timeout,
        })
    }

    /// What the call may have done so far.
    #[inline]
    pub fn effect(&self) -> Effect {
        if self.phase == Phase::InFlight { self.effect.max(Effect::Unknown) } else { self.effect }
    }

    /// How many attempts have begun.
    #[inline]
    pub const fn attempts(&self) -> u32 {
        self.attempts
    }

    /// What a second copy of the request would do.
    #[inline]
    pub const fn safety(&self) -> Safety {
        self.safety
    }

    /// Whether this attempt follows a 401, and must carry fresh credentials for the same account.
    #[inline]
    pub const fn needs_refresh(&self) -> bool {
        self.flags & REFRESHING != 0
    }

    #[inline]
    pub(crate) fn awaits(&self, attempt: u32) -> bool {
        self.phase == Phase::InFlight && attempt == self.attempts
    }

    /// Brings the call up to `now`, and says what to do unless an attempt is due.
    #[inline]
    pub(crate) fn unless_due(&mut self, now: Tick) -> Option<Action> {
        self.catch_up(now);
        match self.phase {
            Phase::Waiting => match self.obstacle() {
                Some(reason) => Some(self.give_up(reason)),
                None => (self.wait > 0).then_some(Action::Sleep(Millis(self.wait))),
            },
            Phase::InFlight if self.wait > 0 => Some(Action::Sleep(Millis(self.wait))),
            Phase::InFlight => Some(self.settle(Outcome::UNCLASSIFIED)),
            Phase::Done | Phase::GaveUp(_) => self.ending(),
        }
    }

    /// Begins the attempt that is due.
    #[inline]
    pub(crate) fn send(&mut self) -> Action {
        self.phase = Phase::InFlight;
        self.attempts = self.attempts.saturating_add(1);
        self.sent_at = self.clock;
        self.wait = self.left.timeout.min(self.left.deadline);
        Action::Send { attempt: self.attempts, timeout: Millis(self.wait) }
    }

    #[inline]
    pub(crate) fn catch_up(&mut self, now: Tick) {
        if self.flags & CLOCK_SET == 0 {
            self.flags |= CLOCK_SET;
            self.clock = now;
        } else {
            let span = now.since(self.clock);
            self.clock = self.clock.after(span);
            self.age(span.0);
        }
    }

    #[inline]
    pub(crate) fn age(&mut self, span: u32) {
        self.wait = self.wait.saturating_sub(span);
        self.left.key_trust = self.left.key_trust.saturating_sub(span);
        if self.left.deadline_kind != DeadlineKind::None {
            self.left.deadline = self.left.deadline.saturating_sub(span);
        }
    }

    /// Ends the attempt in flight. The order of the checks is the precedence of the reasons.
    #[inline]
    fn settle(&mut self, outcome: Outcome) -> Action {
        let earlier = self.effect;
        self.effect = earlier.max(outcome.effect);
        self.flags &= !REFRESHING;
        if outcome.verdict == Verdict::Blocked {
            self.attempts = self.attempts.saturating_sub(1);
            return self.give_up(Reason::Rejected);
        }
        self.hint = outcome.hint.measured();
        let unsafe_to_repeat = self.safety == Safety::Once && self.effect != Effect::NotApplied;
        let replayable = self.flags & NOT_REPLAYABLE == 0;
        match outcome.verdict {
            Verdict::Retry => {}
            Verdict::Success => {
                self.phase = Phase::Done;
                return Action::Done;
            }
            Verdict::RetryIfRunning if earlier != Effect::NotApplied => {}
            Verdict::RetryIfRefreshed
                if self.flags & CAN_REFRESH != 0 && replayable && !unsafe_to_repeat =>
            {
                self.flags = self.flags & !CAN_REFRESH | REFRESHING;
                return self.sleep(0);
            }
            Verdict::Stop(reason) => return self.give_up(reason),
            _ => return self.give_up(Reason::NotRetryable),
        }
        let sdk = self.left.manner == Manner::Sdk;
        if unsafe_to_repeat || (self.safety == Safety::Once && sdk) {
            return self.give_up(Reason::UnsafeToRepeat);
        }
        let Some(backoff) = self.take_retry() else {
            return self.give_up(Reason::AttemptsExhausted);
        };
        if !replayable {
            return self.give_up(Reason::NotReplayable);
        }
        let hint = match outcome.hint {
            Hint::None => return self.sleep(backoff),
            Hint::Unmeasured => self.left.cap,
            Hint::After(Millis(hint)) if hint <= self.left.max_hint => hint,
            Hint::After(_) => return self.give_up(Reason::HintTooLong),
        };
        let wait = if sdk { hint } else { backoff.max(hint + self.dice.below(hint / 10 + 1)) };
        self.sleep(wait)
    }

    /// Uses up a retry and draws its backoff, if one is left.
    #[inline]
    pub(crate) fn take_retry(&mut self) -> Option<u32> {
        self.left.retries = self.left.retries.checked_sub(1)?;
        let ceiling = self.left.ceiling.min(self.left.cap);
        self.left.ceiling = ceiling * 2;
        Some(self.left.jitter.draw(ceiling, &mut self.dice))
    }

    /// Waits for the next attempt, or gives up now if it could not be made.
    #[inline]
    pub(crate) fn sleep(&mut self, wait: u32) -> Action {
        self.phase = Phase::Waiting;
        self.wait = wait;
        match self.obstacle() {
            Some(reason) => self.give_up(reason),
            None => Action::Sleep(Millis(wait)),
        }
    }

    /// Why no attempt can start when the current wait ends.
    #[inline]
    fn obstacle(&self) -> Option<Reason> {
        if self.wait >= self.left.deadline {
            return Some(Reason::Deadline);
        }
        let leans_on_key = self.safety == Safety::Keyed && self.effect != Effect::NotApplied;
        (self.wait >= self.left.key_trust && leans_on_key).then_some(Reason::KeyExpired)
    }

    #[inline]
    pub(crate) fn give_up(&mut self, reason: Reason) -> Action {
        self.phase = Phase::GaveUp(reason);
        Action::GiveUp(self.failure(reason))
    }

    #[inline]
    fn ending(&self) -> Option<Action> {
        match self.phase {
            Phase::Waiting | Phase::InFlight => None,
            Phase::Done => Some(Action::Done),
            Phase::GaveUp(reason) => Some(Action::GiveUp(self.failure(reason))),
        }
    }

    #[inline]
    fn failure(&self, reason: Reason) -> Failure {
        let (effect, attempts, hint) = (self.effect, self.attempts, self.hint);
        Failure { reason, effect, attempts, hint, max_hint: Millis(self.left.max_hint) }
    }
}
