//! What one attempt came to, in terms that fit any protocol.

use core::time::Duration;

use super::hint::Hint;
use super::quota::Quota;
use crate::{Effect, Failure, Millis, Reason, Safety};

/// What one attempt came to: whether another try is worthwhile, what effect this one may have
/// had, whether the server named a wait, and what it shows of the server's load.
///
/// [`Policy::classify`](crate::Policy::classify) makes one from an HTTP response.
///
/// | the attempt | outcome |
/// |---|---|
/// | could not connect | `Outcome::transient(Effect::NotApplied)` |
/// | lost its connection | `Outcome::transient(Effect::Unknown)` |
/// | met a timeout of the transport's own | `Outcome::timed_out(Effect::Unknown)` |
/// | succeeded, but its body broke | `Outcome::transient(Effect::Applied)` |
/// | was turned away by a rate limit | `Outcome::THROTTLED.with_hint(wait)` |
/// | met a bad certificate | `Outcome::permanent(Effect::NotApplied)` |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Outcome {
    pub(crate) verdict: Verdict,
    pub(crate) effect: Effect,
    pub(crate) hint: Hint,
    pub(crate) load: Load,
    pub(crate) quota: Option<Quota>,
    /// A cache kept the response, so its hint and quota may be long over.
    pub(crate) is_cached: bool,
}

/// What an attempt shows of the server's load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Load {
    /// Nothing: it was stopped on this side.
    Unseen,
    /// The server is doing its work, even if the answer was a 404.
    Answered,
    /// The server could not be reached, or failed.
    Failing,
    /// It did not answer in time, and may have the request in a queue.
    TimedOut,
    /// The server said that it has no room, as with a 503.
    Shedding,
    /// A rate limit turned it away.
    Throttled,
}

/// Whether another try is worthwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
// A tag of its own is read in fewer instructions than one that shares a byte with the reason.
#[repr(u8)]
pub(crate) enum Verdict {
    Success,
    Retry,
    /// Only if an earlier attempt may have reached the server, where it is still running.
    RetryIfRunning,
    /// Only with fresh credentials.
    RetryIfRefreshed,
    /// Never left this machine, so it is not counted as an attempt.
    Blocked,
    Stop(Reason),
}

/// What a user's own rule says about a response or an error.
///
/// It cannot say anything about the effect, so it cannot make an unsafe call repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Advice {
    /// Another try is worthwhile.
    Retry,
    /// Another try is worthwhile after this wait, which counts as the server's hint.
    RetryAfter(Duration),
    /// Another try would fail the same way.
    Stop,
    /// The response is what the caller wanted, whatever its status.
    Accept,
}

impl Outcome {
    /// The work was done and the caller has its result.
    pub const SUCCESS: Self = Self::new(Verdict::Success, Effect::Applied, Load::Answered);
    /// An error that nobody classified: worth another try, with an unknown effect.
    pub const UNCLASSIFIED: Self = Self::transient(Effect::Unknown);
    /// A local guard blocked the attempt before it was sent.
    pub const REJECTED: Self = Self::new(Verdict::Blocked, Effect::NotApplied, Load::Unseen);
    /// A rate limit turned the attempt away before any work was done.
    pub const THROTTLED: Self = Self::new(Verdict::Retry, Effect::NotApplied, Load::Throttled);
    /// Something that the attempt needed, such as a token, failed in a way that may pass. Nothing
    /// was sent, and the server is not to blame.
    pub const UNPREPARED: Self = Self::new(Verdict::Retry, Effect::NotApplied, Load::Unseen);

    pub(crate) const fn new(verdict: Verdict, effect: Effect, load: Load) -> Self {
        Self { verdict, effect, hint: Hint::None, load, quota: None, is_cached: false }
    }

    /// A failure that may pass.
    #[inline]
    pub const fn transient(effect: Effect) -> Self {
        Self::new(Verdict::Retry, effect, Load::Failing)
    }

    /// The transport gave up waiting. A call notices by itself that its own timeout has passed.
    #[inline]
    pub const fn timed_out(effect: Effect) -> Self {
        Self::new(Verdict::Retry, effect, Load::TimedOut)
    }

    /// A failure that would recur. That does not prove that nothing was sent.
    #[inline]
    pub const fn permanent(effect: Effect) -> Self {
        Self::new(Verdict::Stop(Reason::NotRetryable), effect, Load::Answered)
    }

    /// The caller cancelled the attempt, which had come as far as `effect`.
    #[inline]
    pub const fn cancelled(effect: Effect) -> Self {
        Self::new(Verdict::Stop(Reason::Cancelled), effect, Load::Unseen)
    }

    /// Adds the wait that the server asked for.
    #[must_use]
    pub const fn with_hint(mut self, wait: Duration) -> Self {
        self.hint = Hint::After(Millis::ceil(wait));
        self
    }

    /// This outcome for an attempt that has only an error to show, and so cannot be a success.
    #[must_use]
    pub fn of_an_error(self) -> Self {
        if self.is_success() { self.advised(Advice::Stop) } else { self }
    }

    /// Raises the effect, where the transport cannot prove a lower one.
    #[must_use]
    pub fn at_least(mut self, effect: Effect) -> Self {
        self.effect = self.effect.max(effect);
        self
    }

    /// Applies a user's rule. It cannot overrule a cancellation, a rejection, a key conflict or a
    /// nested call that ran out of retries or time, and it leaves the effect alone.
    #[must_use]
    pub fn advised(mut self, advice: Advice) -> Self {
        match self.verdict {
            Verdict::Stop(Reason::NotRetryable) => {}
            Verdict::Stop(_) | Verdict::Blocked => return self,
            _ => {}
        }
        self.verdict = match advice {
            Advice::Retry => Verdict::Retry,
            Advice::RetryAfter(wait) => return self.with_hint(wait).advised(Advice::Retry),
            Advice::Stop => Verdict::Stop(Reason::NotRetryable),
            Advice::Accept => Verdict::Success,
        };
        self
    }

    /// Folds in a retrying call whose failure this attempt returned, so that the two loops do not
    /// multiply and the inner one's effect is not lost.
    ///
    /// An inner call that made one attempt, because its retries are off or it saw no use in
    /// another, leaves the decision to this one, unless that could repeat a [`Safety::Once`] write.
    #[must_use]
    pub fn around(self, inner: &Failure) -> Self {
        let mut outcome = self.at_least(inner.effect.min(Effect::Unknown));
        match self.verdict {
            Verdict::Success | Verdict::Blocked | Verdict::Stop(Reason::Cancelled) => return self,
            _ if inner.binds_outer_call() => outcome.verdict = Verdict::Stop(inner.reason),
            _ if inner.safety == Safety::Once && inner.effect != Effect::NotApplied => {
                outcome = outcome.unrepeatable();
            }
            _ => {}
        }
        outcome.hint = inner.hint.max(self.hint.measured()).map_or(self.hint, Hint::After);
        outcome
    }

    /// Says that the attempt made a write which the call's key does not cover, so that another
    /// could repeat it.
    #[must_use]
    pub fn unrepeatable(mut self) -> Self {
        if self.verdict == Verdict::Retry {
            self.verdict = Verdict::Stop(Reason::UnsafeToRepeat);
        }
        self.at_least(Effect::Unknown)
    }

    /// Whether the attempt failed in a way that may pass.
    #[inline]
    pub fn is_transient(&self) -> bool {
        self.verdict == Verdict::Retry
    }

    /// Whether the attempt was ended by a time limit.
    pub fn is_timeout(&self) -> bool {
        self.load == Load::TimedOut
    }

    /// Whether the attempt was turned away unapplied, and would be with fresh credentials too.
    pub fn is_refused_for_good(&self) -> bool {
        matches!(self.verdict, Verdict::Stop(Reason::NotRetryable) | Verdict::RetryIfRunning)
            && self.effect == Effect::NotApplied
    }

    #[inline]
    pub(crate) fn was_never_sent(&self) -> bool {
        self.effect == Effect::NotApplied && self.load == Load::Unseen
    }

    /// Whether the call ends well with this attempt.
    #[inline]
    pub fn is_success(&self) -> bool {
        self.verdict == Verdict::Success
    }

    /// What this attempt may have done on the server.
    #[inline]
    pub const fn effect(&self) -> Effect {
        self.effect
    }

    /// The wait that the server asked for.
    pub fn hint(&self) -> Option<Duration> {
        self.hint.measured().map(Duration::from)
    }
}

impl From<Failure> for Outcome {
    /// The outcome of an attempt that was itself a retrying call. It is final, unless that
    /// call's retries were off.
    fn from(inner: Failure) -> Self {
        let verdict = match (inner.reason, inner.attempts) {
            (Reason::AttemptsExhausted, 1) => Verdict::Retry,
            (reason, _) => Verdict::Stop(reason),
        };
        let mut outcome = Self::new(verdict, inner.effect, Load::Unseen);
        outcome.hint = inner.hint.map_or(Hint::None, Hint::After);
        outcome
    }
}

impl From<bool> for Outcome {
    /// Whether an error is worth another try. Its effect is unknown either way.
    #[inline]
    fn from(again: bool) -> Self {
        if again { Self::UNCLASSIFIED } else { Self::permanent(Effect::Unknown) }
    }
}
