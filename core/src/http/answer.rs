//! The HTTP rules: from a response to an outcome.

use core::fmt;

use crate::call::hint::Hint;
use crate::call::outcome::{Load, Verdict};
use crate::http::signals::Signals;
use crate::policy::Dialect;
use crate::{Effect, Headers, Outcome, Policy, Reason, Safety, UnixTime};

/// An HTTP response as the rules see it, from any transport.
pub struct Answer<'a, H: ?Sized> {
    status: u16,
    headers: &'a H,
    wall: Option<UnixTime>,
    code: Option<&'a str>,
}

impl<'a, H: Headers + ?Sized> Answer<'a, H> {
    /// A response's head.
    pub const fn new(status: u16, headers: &'a H) -> Self {
        Self { status, headers, wall: None, code: None }
    }

    /// The wall clock as the response arrived. It measures a hint that names an instant, when
    /// the response has no `Date`.
    #[must_use]
    pub const fn at(mut self, wall: Option<UnixTime>) -> Self {
        self.wall = wall;
        self
    }

    /// The error body, or as much of it as was read. `error.code` is looked for in its first
    /// 64 KiB, and it tells a key conflict from other errors.
    #[cfg(feature = "json")]
    #[must_use]
    pub fn body(mut self, body: &'a [u8]) -> Self {
        if !is_success(self.status) {
            self.code = crate::http::conflict::error_code(body);
        }
        self
    }
}

impl<H: ?Sized> fmt::Debug for Answer<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("status", &self.status).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<H: ?Sized> defmt::Format for Answer<'_, H> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Answer {{ status: {=u16}, .. }}", self.status);
    }
}

/// 101 is the last that HTTP says on a connection that was upgraded as asked.
#[inline]
fn is_success(status: u16) -> bool {
    matches!(status, 101 | 200..=299 | 304)
}

impl Effect {
    /// What a response head proves by its status alone.
    ///
    /// Proxies send 408, 499, 5xx and 301 to 303 after the work began. A 409 on a keyed call may
    /// mean that its first copy is still running.
    #[inline]
    pub fn of_status(status: u16, safety: Safety) -> Self {
        if is_success(status) { Self::Applied } else { Self::of_failure(status, safety) }
    }

    #[inline]
    fn of_failure(status: u16, safety: Safety) -> Self {
        match status {
            408 => Self::Unknown,
            409 if safety == Safety::Keyed => Self::Unknown,
            307 | 308 | 400..=498 => Self::NotApplied,
            _ => Self::Unknown,
        }
    }
}

impl Policy {
    /// What an HTTP response means for a call of this `safety`.
    ///
    /// ```
    /// use core::time::Duration;
    /// use redrive::{Answer, Effect, Policy, Safety};
    ///
    /// let answer = Answer::new(429, &[("Retry-After", "2")]);
    /// let outcome = Policy::DEFAULT.classify(Safety::Once, &answer);
    /// assert_eq!(outcome.effect(), Effect::NotApplied);
    /// assert_eq!(outcome.hint(), Some(Duration::from_secs(2)));
    /// ```
    #[inline]
    pub fn classify<H: Headers + ?Sized>(&self, safety: Safety, answer: &Answer<'_, H>) -> Outcome {
        if is_success(answer.status) {
            // `Outcome::SUCCESS` would be copied from flash, which takes more of it.
            return Outcome::new(Verdict::Success, Effect::Applied, Load::Answered);
        }
        let mut room = [Hint::None; _];
        let signals = Signals::read(&mut room, answer.headers, self.dialect, answer.wall);
        self.classify_error(safety, answer.status, answer.code, signals)
    }

    fn classify_error(
        &self,
        safety: Safety,
        status: u16,
        code: Option<&str>,
        signals: Signals<'_>,
    ) -> Outcome {
        let effect = Effect::of_failure(status, safety);
        let (status, hint) = match (status, signals.hint(), signals.reset()) {
            (403 | 429, Hint::None, Some(reset)) => (429, reset),
            (_, hint, _) => (status, hint),
        };
        let should_retry = signals.should_retry();
        let hinted = !matches!(hint, Hint::None);
        let load = match (status, effect) {
            (429, _) => Load::Throttled,
            (503, _) => Load::Shedding,
            (_, Effect::NotApplied) => Load::Answered,
            _ => Load::Failing,
        };
        let mut outcome =
            Outcome { verdict: Verdict::Retry, effect, hint: *hint, load, quota: None };
        if code.is_some_and(|code| self.conflict_codes.iter().any(|all| all.contains(&code))) {
            // A conflict code says that this copy was turned away, whatever the key's first did.
            outcome.effect = Effect::of_status(status, Safety::Once);
            outcome.verdict = Verdict::Stop(Reason::KeyConflict);
        } else if !should_retry.unwrap_or_else(|| self.lists(status, hinted)) {
            let running = status == 409
                && safety == Safety::Keyed
                && self.dialect == Dialect::Wide
                && should_retry.is_none();
            outcome.verdict = match (running, hinted, status) {
                (true, true, _) => Verdict::Retry,
                (true, false, _) => Verdict::RetryIfRunning,
                (_, _, 401) => Verdict::RetryIfRefreshed,
                _ => Verdict::Stop(Reason::NotRetryable),
            };
        }
        outcome
    }

    /// Whether the status table asks for another try.
    fn lists(&self, status: u16, hinted: bool) -> bool {
        if status == 429 && !hinted && self.dialect == Dialect::HintedThrottle {
            return false;
        }
        self.statuses.iter().any(|range| *range.start() <= status && status <= *range.end())
    }
}
