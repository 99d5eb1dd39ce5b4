//! The HTTP rules: from a response to an outcome.

use core::fmt;

use crate::headers::is;
use crate::hint::{Hint, Unit};
use crate::outcome::Verdict;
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
            self.code = crate::conflict::error_code(body);
        }
        self
    }
}

impl<H: ?Sized> fmt::Debug for Answer<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("status", &self.status).finish_non_exhaustive()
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
        match status {
            _ if is_success(status) => Self::Applied,
            408 | 499 => Self::Unknown,
            409 if safety == Safety::Keyed => Self::Unknown,
            307 | 308 | 400..=498 => Self::NotApplied,
            _ => Self::Unknown,
        }
    }
}

/// What a response's headers say about another try.
struct Signals {
    hint: Hint,
    /// The hint is the end of a rate-limit window that is used up.
    rate_limited: bool,
    should_retry: Option<bool>,
}

impl<H: Headers + ?Sized> Answer<'_, H> {
    fn signals(&self, dialect: Dialect) -> Signals {
        let mut clock = self.wall;
        for (name, value) in self.headers.pairs() {
            if is(name, "date") {
                clock = UnixTime::parse(value, self.wall).or(clock);
            }
        }
        let (mut seconds, mut millis, mut reset) = (Hint::None, Hint::None, Hint::None);
        let (mut used_up, mut should_retry) = (false, None);
        for (name, value) in self.headers.pairs() {
            let (hint, unit) = if is(name, "retry-after") {
                (&mut seconds, Unit::Seconds)
            } else if dialect != Dialect::Wide {
                continue;
            } else if is(name, "retry-after-ms") || is(name, "x-ms-retry-after-ms") {
                (&mut millis, Unit::Millis)
            } else if is(name, "x-ratelimit-reset") {
                (&mut reset, Unit::UnixSeconds)
            } else {
                let value = value.trim_ascii();
                used_up |= is(name, "x-ratelimit-remaining") && is(value, "0");
                if is(name, "x-should-retry") || is(name, "stripe-should-retry") {
                    if is(value, "false") {
                        should_retry = Some(false);
                    } else if is(value, "true") {
                        should_retry = should_retry.or(Some(true));
                    }
                }
                continue;
            };
            hint.widen(value, unit, clock);
        }
        let hint = if matches!(millis, Hint::None) { seconds } else { millis };
        let rate_limited = used_up
            && matches!((self.status, hint), (403 | 429, Hint::None))
            && !matches!(reset, Hint::None);
        Signals { hint: if rate_limited { reset } else { hint }, rate_limited, should_retry }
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
            return Outcome::SUCCESS;
        }
        self.classify_error(safety, answer.status, answer.code, answer.signals(self.dialect))
    }

    #[inline]
    fn classify_error(
        &self,
        safety: Safety,
        status: u16,
        code: Option<&str>,
        Signals { hint, rate_limited, should_retry }: Signals,
    ) -> Outcome {
        let status = if rate_limited { 429 } else { status };
        let hinted = !matches!(hint, Hint::None);
        let conflict = code.is_some_and(|code| self.conflict_codes.contains(&code));
        let listed = self.statuses.iter().any(|range| range.contains(&status))
            && (status != 429 || hinted || self.dialect != Dialect::HintedThrottle);
        let running = status == 409 && safety == Safety::Keyed && self.dialect == Dialect::Wide;
        let verdict = if conflict {
            Verdict::Stop(Reason::KeyConflict)
        } else if should_retry.unwrap_or(listed || (running && hinted)) {
            Verdict::Retry
        } else if running && should_retry.is_none() {
            Verdict::RetryIfRunning
        } else if status == 401 {
            Verdict::RetryIfRefreshed
        } else {
            Verdict::Stop(Reason::NotRetryable)
        };
        // A conflict code says that this copy was turned away, whatever the key's first did.
        let effect = Effect::of_status(status, if conflict { Safety::Once } else { safety });
        Outcome { verdict, effect, hint, throttled: matches!(status, 429 | 503) }
    }
}
