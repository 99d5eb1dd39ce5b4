//! The HTTP rules: from a response to an outcome.

use core::fmt;

use crate::headers::is;
use crate::hint::{Hint, Unit};
use crate::outcome::Verdict;
use crate::policy::Dialect;
use crate::scan::{Scan, word};
use crate::time::Clock;
use crate::{Effect, Headers, Outcome, Policy, Reason, Safety, UnixTime, date};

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
    dialect: Dialect,
    /// What an instant is measured against.
    clock: Clock,
    seconds: Hint,
    millis: Hint,
    /// The end of the rate-limit window.
    reset: Hint,
    /// That window is used up.
    used_up: bool,
    should_retry: Option<bool>,
}

impl Signals {
    #[inline]
    fn new(dialect: Dialect, clock: Clock) -> Self {
        let (seconds, millis, reset) = (Hint::None, Hint::None, Hint::None);
        Self { dialect, clock, seconds, millis, reset, used_up: false, should_retry: None }
    }

    #[inline]
    fn read_all(&mut self, headers: &(impl Headers + ?Sized)) {
        let wall = self.clock;
        for (name, value) in headers.pairs() {
            if is(name, "date")
                && let date @ Some(_) = date::parse(value, wall)
            {
                self.clock = Clock::new(date);
            }
        }
        for (name, value) in headers.pairs() {
            self.read(name, Scan(value));
        }
    }

    // One copy, however many kinds of headers a program has.
    #[inline(never)]
    fn read(&mut self, name: &[u8], value: Scan<'_>) {
        let (hint, unit) = if is(name, "retry-after") {
            (&mut self.seconds, Unit::Seconds)
        } else if self.dialect != Dialect::Wide {
            return;
        } else if is(name, "retry-after-ms") || is(name, "x-ms-retry-after-ms") {
            (&mut self.millis, Unit::Millis)
        } else if is(name, "x-ratelimit-reset") {
            (&mut self.reset, Unit::UnixSeconds)
        } else {
            return self.read_flag(name, value);
        };
        hint.widen(value, unit, self.clock);
    }

    fn read_flag(&mut self, name: &[u8], mut value: Scan<'_>) {
        const TRUE: u32 = word("true");
        const FALSE: u32 = word("false");
        value.skip_blanks();
        let zero = value.eat(b'0');
        let word = if zero { 0 } else { value.word() };
        value.skip_blanks();
        if !value.0.is_empty() {
            return;
        }
        self.used_up |= zero && is(name, "x-ratelimit-remaining");
        let decides = word == FALSE || (word == TRUE && self.should_retry.is_none());
        if decides && (is(name, "x-should-retry") || is(name, "stripe-should-retry")) {
            self.should_retry = Some(word == TRUE);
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
        let effect = Effect::of_status(answer.status, safety);
        if effect == Effect::Applied {
            return Outcome::SUCCESS;
        }
        let mut signals = Signals::new(self.dialect, Clock::new(answer.wall));
        signals.read_all(answer.headers);
        self.classify_error(effect, answer.status, answer.code, &signals)
    }

    // Inlined into a driver, it takes more flash.
    #[inline(never)]
    fn classify_error(
        &self,
        effect: Effect,
        status: u16,
        code: Option<&str>,
        signals: &Signals,
    ) -> Outcome {
        let Signals { seconds, millis, reset, used_up, should_retry, .. } = signals;
        let hint = if matches!(millis, Hint::None) { seconds } else { millis };
        let rate_limited = *used_up
            && matches!((status, hint), (403 | 429, Hint::None))
            && !matches!(reset, Hint::None);
        let (status, hint) = if rate_limited { (429, reset) } else { (status, hint) };
        let hinted = !matches!(hint, Hint::None);
        let throttled = matches!(status, 429 | 503);
        let mut outcome = Outcome { verdict: Verdict::Retry, effect, hint: *hint, throttled };
        if code.is_some_and(|code| self.conflict_codes.contains(&code)) {
            // A conflict code says that this copy was turned away, whatever the key's first did.
            outcome.effect = Effect::of_status(status, Safety::Once);
            outcome.verdict = Verdict::Stop(Reason::KeyConflict);
        } else if !should_retry.unwrap_or_else(|| self.lists(status, hinted)) {
            // Only on a keyed call does a 409 leave the effect unknown.
            let running = (status, effect) == (409, Effect::Unknown)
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
