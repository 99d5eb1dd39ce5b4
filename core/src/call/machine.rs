//! The state machine of one call. Every transition is in this file.
//!
//! On a host the steps are always inlined, which keeps a call in registers. On bare metal they
//! are not, which keeps one copy in flash.

use super::backoff::Rng;
use super::hint::Hint;
use super::outcome::{Load, Verdict};
use super::schedule::{Behaviour, DeadlineKind, Schedule, TimeoutKind};
use crate::{Effect, Failure, Holdup, Millis, Outcome, Policy, Reason, Safety, Tick};

/// How many times longer the backoff is for a rate limit that does not say when to come back.
const THROTTLED: u32 = 8;

/// What the driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub enum Action {
    /// Make an attempt, then [`Call::report`] it.
    Send {
        /// Its number, from 1.
        attempt: u32,
        /// How long it may take, unless it makes progress. [`Millis::MAX`] is no limit.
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
    pub(super) safety: Safety,
    /// The effect of the attempts that have ended.
    pub(super) effect: Effect,
    pub(super) phase: Phase,
    pub(super) replayable: bool,
    refresh: Refresh,
    clock_is_set: bool,
    /// The attempt in flight has moved a download forward.
    pub(super) has_advanced: bool,
    /// What the last attempt that ended showed of the server.
    pub(super) load: Load,
    pub(super) hint: Hint,
    holdup: Option<Holdup>,
    pub(super) fresh: Fresh,
    // Times count down instead of being compared with a start, so no length of call overflows.
    pub(super) left: Schedule,
    /// How much longer the call may wait for hints, and in skips that use up no retry.
    hint_allowance: u32,
    /// What is left of the current wait, or of the time of the attempt in flight.
    pub(super) wait: u32,
    /// The latest reading.
    pub(super) clock: Tick,
    /// When the latest attempt began, or last made progress.
    pub(super) active_at: Tick,
    /// The bytes that have moved since then.
    pub(super) moved: u16,
    pub(super) rng: Rng,
    pub(super) attempts: u32,
    /// The latest attempt's place among those that a limiter let out.
    pub(super) turn: u32,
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
pub(super) struct Fresh {
    pub(super) retries: u32,
    pub(super) ceiling: u32,
    pub(super) deadline: u32,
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
    /// A call that has not started. Its deadline runs from the first [`Call::poll`].
    ///
    /// `seed` decides the jitter. Calls that fail together need different seeds.
    #[inline]
    pub const fn new(policy: &Policy, safety: Safety, seed: u32) -> Self {
        let mut left = policy.schedule;
        if matches!(left.deadline_kind, DeadlineKind::Hard) {
            left.drop_backstop();
        }
        let Schedule { retries, ceiling, deadline, max_hint, .. } = left;
        Self {
            safety,
            effect: Effect::NotApplied,
            phase: Phase::Waiting,
            replayable: true,
            refresh: Refresh::Unavailable,
            clock_is_set: false,
            has_advanced: false,
            load: Load::Unseen,
            hint: Hint::None,
            holdup: None,
            fresh: Fresh { retries, ceiling, deadline },
            left,
            hint_allowance: max_hint * 2,
            wait: 0,
            clock: Tick(0),
            active_at: Tick(0),
            moved: 0,
            rng: Rng(seed),
            attempts: 0,
            turn: 0,
        }
    }

    /// Says that an attempt may be silent for any time that the policy does not limit, as a plain
    /// function may. Otherwise ten minutes of silence end the call.
    #[must_use]
    pub const fn without_backstop(mut self) -> Self {
        self.left.drop_backstop();
        self
    }

    /// Says that the request can be sent only once, because its body is a stream.
    #[must_use]
    pub const fn not_replayable(mut self) -> Self {
        self.stop_replaying();
        self
    }

    pub(crate) const fn stop_replaying(&mut self) {
        self.replayable = false;
    }

    /// Replaces the seed. No jitter is drawn before an attempt has failed, so a driver can put off
    /// finding one until then.
    pub const fn reseed(&mut self, seed: u32) {
        self.rng = Rng(seed);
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
        self
    }

    /// What to do now.
    ///
    /// With an attempt in flight this is a sleep for the rest of its timeout. Past that, the
    /// attempt counts as timed out, and a later report of it is stale.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll(&mut self, now: Tick) -> Action {
        if self.has_timed_out(now) {
            return self.report(self.attempts, Outcome::UNCLASSIFIED, now);
        }
        match self.unless_due(now) {
            Some(action) => action,
            None => self.send(0),
        }
    }

    /// [`Call::poll`] for a call that is due, but must let others go first. It sleeps until it
    /// would have to give up. Poll it as soon as its turn comes.
    pub fn wait_in_line(&mut self, now: Tick) -> Action {
        self.unless_due(now).unwrap_or_else(|| {
            let key_trust = if self.needs_key_trusted() { self.left.key_trust } else { u32::MAX };
            Action::Sleep(Millis(self.left.deadline.min(key_trust)))
        })
    }

    /// Takes in how `attempt` ended. A stale or repeated report changes nothing.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn report(&mut self, attempt: u32, outcome: Outcome, now: Tick) -> Action {
        if !self.awaits(attempt) {
            return self.action(self.time_left(now).0);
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
    /// its retries and its first backoff again. A deadline that was set runs on.
    pub(crate) fn advanced(&mut self) {
        self.has_advanced = self.phase == Phase::InFlight;
    }

    /// Puts the last attempt of a call that has ended in flight again, while the caller reads its body.
    pub(crate) fn reopen(&mut self, now: Tick) {
        self.phase = Phase::InFlight;
        self.restart_timer(now);
    }

    /// Says that the machine was suspended for this long, which its ticks did not count. The
    /// server's memory of the key has aged all the same.
    pub fn suspended(&mut self, span: Millis) {
        self.left.trust_key_for(self.left.key_trust.saturating_sub(span.0));
    }

    /// What the call may have done so far.
    #[inline]
    pub fn effect(&self) -> Effect {
        if self.phase == Phase::InFlight { self.effect.max(Effect::Unknown) } else { self.effect }
    }

    /// What the attempts that have ended may have done.
    pub const fn earlier_effect(&self) -> Effect {
        self.effect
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

    /// Why an origin has put off this call's next attempt. It is `None` during a plain backoff.
    pub fn holdup(&self) -> Option<Holdup> {
        self.holdup.filter(|_| self.is_waiting())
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
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn unless_due(&mut self, now: Tick) -> Option<Action> {
        self.catch_up(now);
        if self.phase == Phase::Waiting {
            self.phase = self.waiting();
        }
        let is_due = self.phase == Phase::Waiting && self.wait == 0;
        if is_due { None } else { Some(self.action(self.wait)) }
    }

    /// Begins the attempt that is due. `turn` is what a limiter gave it.
    #[inline]
    pub(crate) fn send(&mut self, turn: u32) -> Action {
        self.phase = Phase::InFlight;
        self.attempts = self.attempts.saturating_add(1);
        self.turn = turn;
        self.holdup = None;
        self.start_timer();
        Action::Send { attempt: self.attempts, timeout: Millis(self.wait) }
    }

    #[inline]
    pub(super) fn catch_up(&mut self, now: Tick) {
        if !self.clock_is_set {
            self.clock_is_set = true;
            // A resumed call may be in flight, and its attempt was lost, not timed out.
            self.active_at = now;
        } else if now.is_past(self.clock) {
            self.age(now.since(self.clock).0);
        } else {
            return;
        }
        self.clock = now;
    }

    #[inline]
    pub(super) fn age(&mut self, span: u32) {
        self.wait = self.wait_after(span);
        self.left.trust_key_for(self.left.key_trust.saturating_sub(span));
        if self.left.has_deadline() {
            self.left.deadline = self.left.deadline.saturating_sub(span);
        }
    }

    /// Ends the attempt in flight.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn settle(&mut self, outcome: &Outcome) {
        let is_silent = self.is_silent();
        self.load = match outcome.load {
            Load::Failing if is_silent => Load::TimedOut,
            load => load,
        };
        if core::mem::take(&mut self.has_advanced) && outcome.is_transient() {
            // The server was sending the file, so it is not to blame.
            self.load = Load::Unseen;
            self.left.retries = self.fresh.retries;
            self.left.ceiling = self.fresh.ceiling;
            self.hint_allowance = self.left.max_hint * 2;
            if self.left.deadline_kind == DeadlineKind::Soft {
                self.left.deadline = self.fresh.deadline;
            }
        }
        self.phase = self.phase_after(outcome);
        if is_silent && self.left.timeout_kind == TimeoutKind::Backstop && self.is_waiting() {
            self.phase = Phase::GaveUp(Reason::Silent);
        }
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
        self.hint = outcome.hint;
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
        let sdk = self.left.behaviour == Behaviour::Sdk;
        if unsafe_to_repeat || (self.is_once() && sdk) {
            return Phase::GaveUp(Reason::UnsafeToRepeat);
        }
        if !self.take_retry() {
            return Phase::GaveUp(Reason::AttemptsExhausted);
        }
        if !self.replayable {
            return Phase::GaveUp(Reason::NotReplayable);
        }
        let names_no_wait = self.load == Load::Throttled && self.hint == Hint::None;
        self.wait = self.draw_backoff(if names_no_wait && !sdk { THROTTLED } else { 1 });
        let hint = match outcome.hint {
            Hint::None => return self.waiting(),
            Hint::Unmeasured => self.left.cap,
            Hint::After(Millis(hint)) if hint <= self.left.max_hint => hint,
            Hint::After(_) => return Phase::GaveUp(Reason::HintTooLong),
        };
        if self.left.deadline_kind == DeadlineKind::Unset && !self.take_hint_allowance(hint) {
            return Phase::GaveUp(Reason::HintTooLong);
        }
        self.wait = if sdk { hint } else { self.wait.max(self.rng.spread(hint)) };
        self.waiting()
    }

    #[inline]
    fn take_retry(&mut self) -> bool {
        self.left.retries.checked_sub(1).map(|rest| self.left.retries = rest).is_some()
    }

    fn take_hint_allowance(&mut self, wait: u32) -> bool {
        self.hint_allowance.checked_sub(wait).map(|rest| self.hint_allowance = rest).is_some()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn draw_backoff(&mut self, times: u32) -> u32 {
        let ceiling = self.left.next_ceiling().saturating_mul(times).min(self.left.cap);
        self.left.jitter.draw(ceiling, &mut self.rng)
    }

    /// Puts off the attempt that is due, or gives up now if it could not be made then.
    #[inline]
    pub(crate) fn hold(&mut self, wait: u32, holdup: Holdup) -> Action {
        self.wait = wait;
        self.holdup = Some(holdup);
        self.phase = self.waiting();
        self.action(wait)
    }

    /// Leaves out the retry that is due, and waits for the next.
    #[cold]
    pub(crate) fn skip(&mut self) -> Action {
        let wait = self.draw_backoff(if self.is_throttled() { THROTTLED } else { 1 });
        // A server that said "not now" is waited for. A wait of nothing must not make that endless.
        let is_refused = self.is_throttled() || self.load == Load::Shedding;
        let wait = wait.max(is_refused.into());
        let goes_on = if is_refused { self.take_hint_allowance(wait) } else { self.take_retry() };
        match goes_on.then(|| self.hold(wait, Holdup::Budget)) {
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
        } else if self.needs_key_trusted() {
            Phase::GaveUp(Reason::KeyExpired)
        } else {
            Phase::Waiting
        }
    }

    fn needs_key_trusted(&self) -> bool {
        self.safety == Safety::Keyed && self.effect != Effect::NotApplied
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
        let Self { effect, safety, attempts, .. } = *self;
        let (hint, max_hint) = (self.hint.measured(), Millis(self.left.max_hint));
        if let Phase::GaveUp(reason) = self.phase {
            Action::GiveUp(Failure { reason, effect, safety, attempts, hint, max_hint })
        } else if matches!(self.phase, Phase::Done) {
            Action::Done
        } else {
            Action::Sleep(Millis(wait))
        }
    }
}
