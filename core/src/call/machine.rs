//! The state machine of one call. Every transition is in this file.
//!
//! On a host the steps are always inlined, which keeps a call in registers. On bare metal they
//! are not, which keeps one copy in flash.

use super::backoff::Dice;
use super::hint::Hint;
use super::notes::Notes;
use super::outcome::Verdict;
use super::schedule::{LimitKind, Manner, Schedule};
use crate::{Effect, Failure, Millis, Outcome, Policy, Reason, Safety, Tick, TimeLimit};

/// What the driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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
///
/// # In a superloop or an interrupt
///
/// A call never blocks, and polling it early is harmless. While an attempt is in flight, `poll`
/// also notices its timeout, and a report that comes after that is ignored.
///
/// ```
/// use redrive::{Action, Call, Failure, Outcome, Tick};
///
/// trait Modem {
///     /// Abandons any earlier attempt, and starts this one.
///     fn start(&mut self, attempt: u32);
///     /// An attempt that has ended since the last look.
///     fn finished(&mut self) -> Option<(u32, Outcome)>;
/// }
///
/// /// Call it on each pass of the loop, until it gives a result.
/// fn tick(call: &mut Call, modem: &mut impl Modem, now: Tick) -> Option<Result<(), Failure>> {
///     let action = match modem.finished() {
///         Some((attempt, outcome)) => call.report(attempt, outcome, now),
///         None => call.poll(now),
///     };
///     match action {
///         Action::Send { attempt, .. } => modem.start(attempt),
///         Action::Sleep(_) => {}
///         Action::Done => return Some(Ok(())),
///         Action::GiveUp(failure) => return Some(Err(failure)),
///     }
///     None
/// }
/// ```
///
/// From interrupts, keep the call behind a critical section, and run `tick` in the timer's handler
/// and the modem's. Arm the timer with the span in [`Action::Sleep`], or the timeout in
/// [`Action::Send`]. To carry the backoff from call to call, go through an
/// [`Uplink`](crate::Uplink).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Call {
    pub(crate) safety: Safety,
    /// The effect of the attempts that have ended.
    pub(crate) effect: Effect,
    pub(crate) phase: Phase,
    replayable: bool,
    refresh: Refresh,
    clock_is_set: bool,
    /// The attempt in flight has moved a download forward.
    pub(crate) has_advanced: bool,
    fresh: Fresh,
    pub(crate) notes: Notes,
    // Times count down instead of being compared with a start, so no length of call overflows.
    pub(crate) left: Schedule,
    /// What is left of the current wait, or of the timeout of the attempt in flight.
    pub(crate) wait: u32,
    /// The latest reading.
    pub(crate) clock: Tick,
    pub(crate) dice: Dice,
    /// When the latest attempt began.
    pub(crate) sent_at: Tick,
    /// The timeout that the latest attempt was given, before any deadline cut it.
    pub(crate) allowed: u32,
    pub(crate) attempts: u32,
    pub(crate) hint: Option<Millis>,
}

// Snapshots store this as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub(crate) enum Phase {
    Waiting,
    InFlight,
    Done,
    GaveUp(Reason),
}

/// What a call starts with, and gets back when a download advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
struct Fresh {
    retries: u32,
    ceiling: u32,
    deadline: u32,
}

/// Where a call stands with its one refresh of credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Refresh {
    Unavailable,
    Available,
    Due,
}

impl Call {
    /// The timeout of a first attempt under the default policy. A driver that shares nothing can
    /// make that attempt at once, and start a call only if it fails.
    #[inline]
    pub const fn default_timeout(safety: Safety) -> Millis {
        Millis(Policy::DEFAULT.schedule.allowance(!matches!(safety, Safety::Once)))
    }

    /// A call that has not started. Its deadline runs from the first [`Call::poll`].
    ///
    /// `seed` decides the jitter. Calls that fail together need different seeds.
    #[inline]
    pub const fn new(policy: &Policy, safety: Safety, seed: u32) -> Self {
        let Schedule { retries, ceiling, deadline, .. } = policy.schedule;
        Self {
            left: policy.schedule,
            fresh: Fresh { retries, ceiling, deadline },
            has_advanced: false,
            wait: 0,
            clock: Tick(0),
            sent_at: Tick(0),
            allowed: policy.schedule.timeout,
            attempts: 0,
            hint: None,
            dice: Dice(seed),
            safety,
            effect: Effect::NotApplied,
            phase: Phase::Waiting,
            replayable: true,
            refresh: Refresh::Unavailable,
            clock_is_set: false,
            notes: Notes::BLANK,
        }
    }

    /// Says that the request can be sent only once, because its body is a stream.
    #[must_use]
    pub const fn not_replayable(mut self) -> Self {
        self.replayable = false;
        self
    }

    /// Says that the driver can get fresh credentials. The first 401 is then followed at once by
    /// one more attempt, which uses up no retry. If it has a hint, that attempt is an ordinary
    /// retry instead. See [`Call::needs_refresh`].
    #[must_use]
    pub const fn refreshable(mut self) -> Self {
        self.refresh = Refresh::Available;
        self
    }

    /// Leaves the retries to a call around this one, so that the two do not multiply.
    #[must_use]
    pub const fn retried_outside(mut self) -> Self {
        self.left.retries = 0;
        self.fresh.retries = 0;
        // Its attempt can be repeated, so it is no last chance.
        if let (LimitKind::Guess, false) = (self.left.timeout_kind, self.is_once()) {
            self.left.timeout_kind = LimitKind::Set;
        }
        self
    }

    /// What to do now.
    ///
    /// With an attempt in flight this is a sleep for the rest of its timeout. Past that, the
    /// attempt counts as timed out, and a later report of it is stale.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll(&mut self, now: Tick) -> Action {
        if self.is_due(now) { self.send() } else { self.action(self.wait) }
    }

    /// Takes in how `attempt` ended. A stale or repeated report changes nothing.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn report(&mut self, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        if !self.awaits(attempt) {
            return self.action(self.wait.saturating_sub(now.since(self.clock).0));
        }
        self.catch_up(now);
        self.settle(&outcome);
        self.action(self.wait)
    }

    /// Ends the call, unless it has ended. An attempt in flight leaves the effect unknown.
    pub fn cancel(&mut self) -> Action {
        if matches!(self.phase, Phase::Waiting | Phase::InFlight) {
            self.effect = self.effect();
            self.phase = Phase::GaveUp(Reason::Cancelled);
        }
        self.action(0)
    }

    /// Says that the attempt in flight moved a download forward. If it then fails, the call has all
    /// its retries and its first backoff again, and the default's deadline starts anew. A deadline
    /// that was set does not.
    pub fn advanced(&mut self) {
        self.has_advanced = self.phase == Phase::InFlight;
    }

    /// Takes back a success whose streamed body has broken at `now`. Its attempt is in flight
    /// again, to be reported anew.
    pub fn reopen(&mut self, now: Tick) {
        if self.phase == Phase::Done {
            self.catch_up(now);
            // How long the caller took to read says nothing of the server.
            (self.phase, self.sent_at) = (Phase::InFlight, self.clock);
        }
    }

    /// Says that the machine was suspended for this long, which its ticks did not count. The
    /// server's memory of the key has aged all the same.
    pub fn suspended(&mut self, span: Millis) {
        self.left.trust_key_for(self.left.key_trust.saturating_sub(span.0));
    }

    /// The timeout of the attempt in flight, counted anew from `at`, when its bytes last moved.
    /// The default's becomes a last chance's once a long transfer has left no time for a retry.
    #[inline]
    pub fn timeout_after_progress(&self, at: Tick) -> Millis {
        let until_deadline = self.until_deadline(at).map_or(u32::MAX, |left| left.0);
        let end = at.since(self.clock).0.saturating_add(self.allowed);
        Millis(self.allowed_ending(end).min(until_deadline))
    }

    /// The timeout of the attempt in flight, if it would be cut `span` after the latest reading.
    #[inline]
    fn allowed_ending(&self, span: u32) -> u32 {
        // A download that has advanced gets its deadline back.
        match self.has_advanced {
            true => self.allowed,
            false => self.allowed.max(self.left.allowance_ending(span, true)),
        }
    }

    /// The time from `at` to a deadline that was set. The default's cuts nothing, so it has none.
    #[inline]
    pub fn until_deadline(&self, at: Tick) -> Option<Millis> {
        let left = self.left.deadline.saturating_sub(at.since(self.clock).0);
        (self.left.deadline_kind == LimitKind::Set).then_some(Millis(left))
    }

    /// The limit that an attempt has met, if it is cut at `at`.
    pub fn limit_at(&self, at: Tick) -> TimeLimit {
        match (self.until_deadline(at), self.left.timeout_kind) {
            (Some(Millis(0)), _) => TimeLimit::Deadline,
            (_, LimitKind::Guess) => {
                TimeLimit::DefaultTimeout(Millis(self.allowed_ending(at.since(self.clock).0)))
            }
            _ => TimeLimit::AttemptTimeout(Millis(self.allowed)),
        }
    }

    /// How long the attempt in flight may take to connect, where a driver can tell. That is its
    /// timeout, unless it got a last chance's.
    pub const fn usual_timeout(&self) -> Millis {
        Millis(self.left.timeout)
    }

    /// How long a streamed body may be silent. If it cannot be resumed, cutting it gains nothing,
    /// so the default gives it a last chance's time.
    pub const fn silence_timeout(&self, can_resume: bool) -> Millis {
        Millis(if can_resume { self.left.timeout } else { self.left.allowance(false) })
    }

    /// What the call may have done so far.
    #[inline]
    pub fn effect(&self) -> Effect {
        if self.phase == Phase::InFlight { self.effect.max(Effect::Unknown) } else { self.effect }
    }

    /// Whether the call is before or between its attempts.
    pub fn is_waiting(&self) -> bool {
        self.phase == Phase::Waiting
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
        matches!(self.refresh, Refresh::Due)
    }

    #[inline]
    pub(crate) const fn is_replayable(&self) -> bool {
        self.replayable
    }

    /// Whether its policy allows any retry.
    pub(crate) const fn has_retries(&self) -> bool {
        self.fresh.retries > 0
    }

    #[inline]
    const fn is_once(&self) -> bool {
        matches!(self.safety, Safety::Once)
    }

    #[inline]
    pub(crate) fn awaits(&self, attempt: u32) -> bool {
        self.phase == Phase::InFlight && attempt == self.attempts
    }

    /// Brings the call up to `now`, and says what to do unless an attempt is due.
    #[inline]
    pub(crate) fn unless_due(&mut self, now: Tick) -> Option<Action> {
        if self.is_due(now) { None } else { Some(self.action(self.wait)) }
    }

    /// Brings the call up to `now`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn is_due(&mut self, now: Tick) -> bool {
        self.catch_up(now);
        if matches!(self.phase, Phase::Waiting) {
            self.phase = self.waiting();
            return matches!(self.phase, Phase::Waiting) && self.wait == 0;
        }
        if matches!(self.phase, Phase::InFlight) && self.wait == 0 {
            self.settle(&Outcome::UNCLASSIFIED);
        }
        false
    }

    /// Begins the attempt that is due.
    #[inline]
    pub(crate) fn send(&mut self) -> Action {
        self.phase = Phase::InFlight;
        self.attempts = self.attempts.saturating_add(1);
        self.sent_at = self.clock;
        self.allowed = self.left.allowance(self.replayable && !self.is_once());
        self.wait = match self.left.deadline_kind {
            LimitKind::Set => self.allowed.min(self.left.deadline),
            LimitKind::Guess | LimitKind::Off => self.allowed,
        };
        Action::Send { attempt: self.attempts, timeout: Millis(self.wait) }
    }

    /// Begins an attempt that the default's timeout should not cut, as if it were the call's last.
    pub(crate) fn send_last_chance(&mut self) -> Action {
        let retries = core::mem::take(&mut self.left.retries);
        let action = self.send();
        self.left.retries = retries;
        action
    }

    #[inline]
    pub(crate) fn catch_up(&mut self, now: Tick) {
        if !self.clock_is_set {
            self.clock_is_set = true;
            // A resumed call may be in flight, and an origin asks how long it has been.
            self.sent_at = now;
        } else if now.is_past(self.clock) {
            self.age(now.since(self.clock).0);
        } else {
            return;
        }
        self.clock = now;
    }

    #[inline]
    pub(crate) fn age(&mut self, span: u32) {
        self.wait = self.wait.saturating_sub(span);
        self.left.trust_key_for(self.left.key_trust.saturating_sub(span));
        if self.left.deadline_kind != LimitKind::Off {
            self.left.deadline = self.left.deadline.saturating_sub(span);
        }
    }

    /// Ends the attempt in flight.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn settle(&mut self, outcome: &Outcome) {
        let timed_out = self.clock.since(self.sent_at).0 >= self.allowed;
        if core::mem::take(&mut self.has_advanced) {
            (self.left.retries, self.left.ceiling) = (self.fresh.retries, self.fresh.ceiling);
            if self.left.deadline_kind == LimitKind::Guess {
                self.left.deadline = self.fresh.deadline;
            }
        } else if timed_out {
            self.left.timed_out();
        }
        self.phase = self.phase_after(outcome);
    }

    /// The order of the checks is the precedence of the reasons.
    #[inline(always)]
    fn phase_after(&mut self, outcome: &Outcome) -> Phase {
        let earlier = self.effect;
        self.effect = earlier.max(outcome.effect);
        // A refresh is still due if the attempt never reached the server with it.
        if self.refresh == Refresh::Due && !outcome.was_never_sent() {
            self.refresh = Refresh::Unavailable;
        }
        if outcome.verdict == Verdict::Blocked {
            self.attempts = self.attempts.saturating_sub(1);
            return Phase::GaveUp(Reason::Rejected);
        }
        self.hint = outcome.hint.measured();
        let unsafe_to_repeat = self.is_once() && self.effect != Effect::NotApplied;
        match outcome.verdict {
            Verdict::Retry => {}
            Verdict::Success => return Phase::Done,
            Verdict::RetryIfRunning if earlier != Effect::NotApplied => {}
            Verdict::RetryIfRefreshed
                if self.refresh == Refresh::Available && self.replayable && !unsafe_to_repeat =>
            {
                self.refresh = Refresh::Due;
                if matches!(outcome.hint, Hint::None) {
                    self.wait = 0;
                    return self.waiting();
                }
            }
            Verdict::Stop(reason) => return Phase::GaveUp(reason),
            _ => return Phase::GaveUp(Reason::NotRetryable),
        }
        let sdk = self.left.manner == Manner::Sdk;
        if unsafe_to_repeat || (self.is_once() && sdk) {
            return Phase::GaveUp(Reason::UnsafeToRepeat);
        }
        let Some(backoff) = self.take_retry() else {
            return Phase::GaveUp(Reason::AttemptsExhausted);
        };
        if !self.replayable {
            return Phase::GaveUp(Reason::NotReplayable);
        }
        self.wait = backoff;
        let hint = match outcome.hint {
            Hint::None => return self.waiting(),
            Hint::Unmeasured => self.left.cap,
            Hint::After(Millis(hint)) if hint <= self.left.max_hint => hint,
            Hint::After(_) => return Phase::GaveUp(Reason::HintTooLong),
        };
        self.wait = if sdk { hint } else { backoff.max(self.dice.spread(hint)) };
        self.waiting()
    }

    /// Uses up a retry and draws its backoff, if one is left.
    #[inline]
    pub(crate) fn take_retry(&mut self) -> Option<u32> {
        self.left.retries = self.left.retries.checked_sub(1)?;
        Some(self.draw_backoff())
    }

    #[inline]
    fn draw_backoff(&mut self) -> u32 {
        self.left.jitter.draw(self.left.next_ceiling(), &mut self.dice)
    }

    /// The ceiling of the wait that follows if the attempt in flight fails.
    pub(crate) fn coming_ceiling(&self) -> u32 {
        if self.has_advanced { self.fresh.ceiling } else { self.left.ceiling }
    }

    /// For a call that has given up, draws the wait that it would have taken.
    pub(crate) fn draw_parting_wait(&mut self, ceiling: u32, hint: u32) {
        self.left.ceiling = ceiling;
        self.wait = self.draw_backoff().max(self.dice.spread(hint));
    }

    /// Puts off the attempt that is due, or gives up now if it could not be made then.
    #[inline]
    pub(crate) fn sleep(&mut self, wait: u32) -> Action {
        self.wait = wait;
        self.phase = self.waiting();
        self.action(wait)
    }

    /// Puts off a first attempt without charging the time to the default's deadline.
    pub(crate) fn sleep_excused(&mut self, wait: u32) -> Action {
        if self.attempts == 0 && self.left.deadline_kind == LimitKind::Guess {
            self.left.deadline = self.fresh.deadline.saturating_add(wait);
        }
        self.sleep(wait)
    }

    /// Uses up the retry that is due without sending it.
    #[cold]
    pub(crate) fn skip(&mut self) -> Action {
        // Its chances come no faster than if it had been sent and refused again.
        let least = self.dice.spread(self.hint.map_or(0, |hint| hint.0));
        match self.take_retry().map(|backoff| self.sleep(backoff.max(least))) {
            Some(sleep @ Action::Sleep(_)) => sleep,
            _ => self.give_up(Reason::Overloaded),
        }
    }

    /// Waiting, unless no attempt could start when the current wait ends.
    #[inline]
    fn waiting(&self) -> Phase {
        if self.wait < self.left.deadline && self.wait < self.left.key_trust {
            return Phase::Waiting;
        }
        self.out_of_time()
    }

    #[cold]
    #[inline(always)]
    fn out_of_time(&self) -> Phase {
        if self.wait >= self.left.deadline {
            Phase::GaveUp(Reason::Deadline)
        } else if self.safety == Safety::Keyed && self.effect != Effect::NotApplied {
            Phase::GaveUp(Reason::KeyExpired)
        } else {
            Phase::Waiting
        }
    }

    #[inline]
    pub(crate) fn give_up(&mut self, reason: Reason) -> Action {
        self.phase = Phase::GaveUp(reason);
        self.action(0)
    }

    /// How the call ended, or else a sleep for `wait`.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn action(&self, wait: u32) -> Action {
        let (effect, attempts, hint) = (self.effect, self.attempts, self.hint);
        let max_hint = Millis(self.left.max_hint);
        if let Phase::GaveUp(reason) = self.phase {
            Action::GiveUp(Failure { reason, effect, attempts, hint, max_hint })
        } else if matches!(self.phase, Phase::Done) {
            Action::Done
        } else {
            Action::Sleep(Millis(wait))
        }
    }
}
