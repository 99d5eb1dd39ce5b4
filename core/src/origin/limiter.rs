//! The limiter, which paces the calls of a policy that has a `rate` or a `shared_pause`.

use super::lock::Lock;
use crate::call::holdup::Holdup;
use crate::call::machine::Call;
use crate::call::outcome::{Load, Outcome};
use crate::countdown::Countdown;
use crate::time::{Tick, saturate};

/// The least and the most spacing that a refusal leaves, in microseconds.
const FIRST_CUT: u64 = 1_000;
const FLOOR: u64 = 1_000_000;
/// Timers ring late, so they cannot keep a gap shorter than this many microseconds. Attempts
/// that are spaced more closely leave a few at a time.
const FINEST: u64 = 10_000;

/// One rate limit, for a driver that keeps several apart on one server. See
/// [`Origin::scope`](crate::Origin::scope).
#[derive(Debug)]
pub struct Limiter(pub(super) Lock<Pace>);

impl Limiter {
    /// A limiter that holds nothing back yet.
    pub const fn new() -> Self {
        Self(Lock::new(Pace::new()))
    }
}

impl Default for Limiter {
    fn default() -> Self {
        Self::new()
    }
}

/// A limiter's state. Turns count the attempts that it has let out, and wrap.
#[derive(Debug)]
pub(super) struct Pace {
    /// The time between attempts, in microseconds.
    pub(super) spacing: u64,
    /// Whether the user or the server's refusals set that.
    cause: Holdup,
    /// When the latest attempt left, and how many microseconds after that the next may.
    last_sent: Tick,
    gap: u64,
    turn: u32,
    /// The latest turn when the rate was last cut.
    cut_at: u32,
    /// What is left of a hint.
    pause: Countdown,
    /// The last turn that fits in the server's quota, and when that is renewed.
    last_turn: u32,
    reset: Countdown,
}

/// Whether turn `a` comes after turn `b`.
fn is_after(a: u32, b: u32) -> bool {
    a.wrapping_sub(b) as i32 > 0
}

impl Pace {
    pub(super) const fn new() -> Self {
        Self {
            spacing: 0,
            cause: Holdup::Throttled,
            last_sent: Tick(0),
            gap: 0,
            turn: 0,
            cut_at: 0,
            pause: Countdown::OVER,
            last_turn: 0,
            reset: Countdown::OVER,
        }
    }

    /// How long the next attempt must wait, and for what, unless it may go now.
    pub(super) fn wait(&self, now: Tick) -> Option<(u32, Holdup)> {
        let early = FINEST.saturating_sub(self.spacing);
        let gap = saturate(self.gap.saturating_sub(self.idle(now) + early).div_ceil(1000));
        self.pause(now).or((gap > 0).then_some((gap, self.cause)))
    }

    /// For how long a hint or a used-up quota lets no attempt out.
    pub(super) fn pause(&self, now: Tick) -> Option<(u32, Holdup)> {
        let reset = if self.quota_left(now) == Some(0) { self.reset.left(now) } else { 0 };
        match self.pause.left(now) {
            hint if hint > reset => Some((hint, Holdup::Throttled)),
            _ => (reset > 0).then_some((reset, Holdup::Quota)),
        }
    }

    pub(super) fn quota_left(&self, now: Tick) -> Option<u32> {
        let left = (self.last_turn.wrapping_sub(self.turn) as i32).max(0) as u32;
        (self.reset.left(now) > 0).then_some(left)
    }

    fn idle(&self, now: Tick) -> u64 {
        u64::from(now.since(self.last_sent).0) * 1000
    }

    /// Notes that an attempt leaves now, and gives its turn.
    pub(super) fn take_turn(&mut self, call: &Call, now: Tick) -> u32 {
        if let Some(rate) = call.rate() {
            // Requests do not arrive as evenly as they leave, so this is a tenth more.
            self.spacing = (u64::from(rate.period) * 1100).div_ceil(rate.requests.get().into());
            self.cause = Holdup::Declared;
        }
        self.gap = self.gap.saturating_sub(self.idle(now)) + self.spacing;
        self.last_sent = now;
        // Restarted from now, what is over cannot come back when the clock wraps.
        self.pause = Countdown { span: 0, from: now };
        self.reset = Countdown { span: self.reset.left(now), from: now };
        self.turn = self.turn.wrapping_add(1);
        self.turn
    }

    /// Takes in the attempt that has just ended.
    pub(super) fn heard(&mut self, call: &Call, outcome: &Outcome, now: Tick) {
        match outcome.load {
            _ if call.rate().is_some() || outcome.is_cached => {}
            Load::Answered => self.spacing -= self.spacing.div_ceil(32),
            // Those that left before the last cut say nothing of the rate since.
            Load::Throttled | Load::Shedding if is_after(call.turn(), self.cut_at) => {
                self.spacing = (self.spacing + self.spacing / 4).clamp(FIRST_CUT, FLOOR);
                (self.cause, self.cut_at) = (Holdup::Throttled, self.turn);
            }
            _ => {}
        }
        let counts = |wait: u32| !outcome.is_cached && wait <= call.max_hint().0;
        if let Some(hint) = outcome.hint.measured().filter(|_| outcome.is_transient()) {
            if counts(hint.0) && hint.0 > self.pause.left(now) {
                self.pause = Countdown { span: hint.0, from: now };
            }
        }
        if let Some(quota) = outcome.quota.filter(|quota| counts(quota.reset.0)) {
            self.last_turn = call.turn().wrapping_add(quota.remaining.min(u32::MAX / 4));
            self.reset = Countdown { span: quota.reset.0, from: now };
        }
    }
}
