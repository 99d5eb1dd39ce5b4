//! The numbers and tables that a call follows.

mod linked;
mod presets;
pub(crate) mod query;
pub(crate) mod route;
#[cfg(feature = "serde")]
pub(crate) mod settings;

use core::ops::RangeInclusive;
use core::time::Duration;

use self::linked::Linked;
use crate::call::schedule::{DeadlineKind, Rate, Schedule, TimeoutKind};
use crate::call::waits::Waits;
use crate::http::dialect::Dialect;
use crate::http::status::Tables;
use crate::{Jitter, Millis, Route, Unlisted};

/// The numbers and tables that a call follows: plain data, which can be `const`.
///
/// Start from [`Policy::DEFAULT`] or a preset and change what differs. Times are rounded up to a
/// millisecond and cut to [`Policy::MAX_TIME`].
///
/// ```
/// use core::time::Duration;
/// use redrive::Policy;
///
/// const QUICK: Policy = Policy::DEFAULT.retries(2).deadline(Duration::from_secs(5));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Policy {
    pub(crate) schedule: Schedule,
    pub(crate) tables: Tables,
    /// `None` is the standard one. Firmware then links no parser unless it classifies a response.
    pub(crate) dialect: Option<Linked<Dialect>>,
    pub(crate) routes: &'static [Route],
    pub(crate) route_search: Option<Linked<route::Search>>,
    pub(crate) base_path: &'static str,
    pub(crate) unlisted: Unlisted,
}

pub(crate) const fn time(span: Duration) -> u32 {
    let (Millis(ms), Millis(most)) = (Millis::ceil(span), Millis::ceil(Policy::MAX_TIME));
    if ms > most { most } else { ms }
}

/// A key is trusted until an hour before the server forgets it, or for half of a short lifetime.
pub(crate) const fn key_trust(lifetime: Duration) -> u32 {
    let (ms, hour) = (time(lifetime), 3_600_000);
    if ms > 2 * hour { ms - hour } else { ms / 2 }
}

impl Policy {
    /// The longest time that a policy holds: 24 days, so that no sum of two overflows a tick.
    pub const MAX_TIME: Duration = Duration::from_secs(24 * 86_400);

    /// How many retries may follow the first attempt. Zero turns them off.
    pub const fn retries(mut self, retries: u32) -> Self {
        self.schedule.retries = retries;
        self
    }

    /// How many retries may follow the first attempt.
    pub const fn max_retries(&self) -> u32 {
        self.schedule.retries
    }

    /// The wait before each retry, for a loop of your own. Each loop gets its own jitter.
    ///
    /// They are the backoff alone. The deadline, hints and safety are then for your loop to keep.
    ///
    /// ```
    /// # let connect = || Ok::<(), ()>(());
    /// let mut result = connect();
    /// for wait in redrive::Policy::DEFAULT.growth(1.5).waits() {
    ///     if result.is_ok() {
    ///         break;
    ///     }
    ///     std::thread::sleep(wait);
    ///     result = connect();
    /// }
    /// ```
    #[cfg(feature = "std")]
    pub fn waits(&self) -> Waits {
        use std::hash::{BuildHasher, RandomState};
        self.waits_seeded(RandomState::new().hash_one(()) as u32)
    }

    /// The wait before each retry, with jitter from `seed`. Loops that fail together need
    /// different seeds. With the `std` feature, `waits` supplies one.
    pub const fn waits_seeded(&self, seed: u32) -> Waits {
        Waits::new(self.schedule, seed)
    }

    /// The ceiling of the first wait. It grows with each retry, up to the cap.
    pub const fn base_delay(mut self, delay: Duration) -> Self {
        self.schedule.ceiling = time(delay);
        self
    }

    /// The cap on the backoff, jitter included. It does not cut a hint.
    pub const fn max_delay(mut self, delay: Duration) -> Self {
        self.schedule.cap = time(delay);
        self
    }

    /// How many times larger each ceiling is than the one before: 2 unless set, and 1 for a
    /// constant wait. It is rounded to a hundredth, and kept between 1 and 100.
    #[expect(clippy::float_arithmetic, reason = "the schedule itself holds an integer")]
    pub const fn growth(mut self, factor: f32) -> Self {
        self.schedule.growth = (factor.max(1.0).min(100.0) * 100.0 + 0.5) as u16;
        self
    }

    /// Where in its ceiling a wait falls.
    pub const fn jitter(mut self, jitter: Jitter) -> Self {
        self.schedule.jitter = jitter;
        self
    }

    /// How long one attempt may go without an answer. It starts anew with each 4 KiB that moves.
    ///
    /// By default there is none, but an HTTP attempt that is silent for ten minutes ends its call.
    pub const fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.schedule.timeout = time(timeout);
        self.schedule.timeout_kind = TimeoutKind::Set;
        self
    }

    /// Lets an attempt take as long as its transport does, even if it is silent for ten minutes.
    pub const fn no_attempt_timeout(mut self) -> Self {
        self.schedule.timeout = u32::MAX;
        self.schedule.timeout_kind = TimeoutKind::Off;
        self
    }

    /// Says that the user gave the transport this timeout. It replaces the default's ten minutes,
    /// but not a timeout that was set here.
    pub const fn transport_timeout(self, timeout: Duration) -> Self {
        match self.schedule.timeout_kind {
            TimeoutKind::Backstop => self.attempt_timeout(timeout),
            TimeoutKind::Set | TimeoutKind::Off => self,
        }
    }

    /// The attempt timeout, if one was set.
    pub fn timeout(&self) -> Option<Duration> {
        self.schedule.timeout().map(Duration::from)
    }

    /// How long a client that a driver builds should try to connect: 30 s, or the attempt timeout
    /// if that is longer.
    pub fn connect_timeout(&self) -> Duration {
        self.schedule.connect_timeout().into()
    }

    /// How long the whole call may take. It cuts an attempt in flight. By default there is none.
    pub const fn deadline(mut self, deadline: Duration) -> Self {
        self.schedule.deadline = time(deadline);
        self.schedule.deadline_kind = DeadlineKind::Hard;
        self
    }

    /// Lets the call run until its retries are used up, however long its hints are in all.
    pub const fn no_deadline(mut self) -> Self {
        self.schedule.deadline = u32::MAX;
        self.schedule.deadline_kind = DeadlineKind::Off;
        self
    }

    /// This policy without what could cut an attempt or hold back the first: it has no timeout and
    /// is not paced, and a deadline only stops retries.
    pub const fn uninterrupted(mut self) -> Self {
        if self.schedule.has_deadline() {
            self.schedule.deadline_kind = DeadlineKind::Soft;
            if self.schedule.deadline == 0 {
                self.schedule.deadline = 1;
            }
        }
        self.no_attempt_timeout().shared_pause(false).rate(0, Duration::ZERO)
    }

    /// The longest hint that is waited for. With a longer one the call gives up and reports it.
    ///
    /// A call's hints add up to at most twice this, unless it has a [`deadline`](Self::deadline)
    /// or [`no_deadline`](Self::no_deadline).
    pub const fn max_hint(mut self, limit: Duration) -> Self {
        self.schedule.max_hint = time(limit);
        // A device's limit on its time awake makes room for such a wait.
        let room = time(limit.saturating_mul(2));
        if matches!(self.schedule.deadline_kind, DeadlineKind::Soft)
            && self.schedule.deadline < room
        {
            self.schedule.deadline = room;
        }
        self
    }

    /// How long the server remembers a key. A keyed call that may have been applied stops an hour
    /// before that, or halfway through a lifetime of under two hours.
    pub const fn key_lifetime(mut self, lifetime: Duration) -> Self {
        self.schedule.key_trust = key_trust(lifetime);
        self
    }

    /// Says that the server remembers every key for good, as in a unique column. A keyed call may
    /// then go out again after any time, even an unknown one.
    pub const fn keys_never_expire(mut self) -> Self {
        self.schedule.key_trust = crate::call::schedule::FOREVER;
        self
    }

    /// Whether retries are paid from the origin's budget. Without it a call makes every retry.
    pub const fn budget(mut self, on: bool) -> Self {
        self.schedule.budget = on;
        self
    }

    /// Whether calls are paced by what the client's other calls have met, which suits a batch.
    /// Attempts, first ones too, then slow down for 429s and 503s, and sit out a hint or a used-up
    /// quota. It is off by default.
    pub const fn shared_pause(mut self, on: bool) -> Self {
        self.schedule.shared_pause = on;
        self
    }

    /// Declares the server's rate limit, such as 50 requests a second. Attempts to one origin, or
    /// in one scope, are then spaced evenly, a little under that rate. Zero requests means no limit.
    ///
    /// They also sit out a hint or a used-up quota, as with [`shared_pause`](Self::shared_pause).
    pub const fn rate(mut self, requests: u32, period: Duration) -> Self {
        self.schedule.rate = match core::num::NonZeroU32::new(requests) {
            Some(requests) => Some(Rate { requests, period: time(period) }),
            None => None,
        };
        self
    }

    /// The HTTP statuses that are worth another try.
    pub const fn statuses(mut self, statuses: &'static [RangeInclusive<u16>]) -> Self {
        self.tables.retried = statuses;
        self
    }

    /// The HTTP statuses that this API sends only before it has done any work. A [`Once`] call is
    /// retried after them, if they are worth another try, and still not after a timeout.
    ///
    /// That holds behind a client that follows redirects too, if the response's URL is the request's.
    /// So it also says that no write is redirected to its own URL.
    ///
    /// ```
    /// use redrive::Policy;
    ///
    /// const LLM: Policy = Policy::DEFAULT.not_applied(&[429, 503, 529]);
    /// ```
    ///
    /// [`Once`]: crate::Safety::Once
    pub const fn not_applied(mut self, statuses: &'static [u16]) -> Self {
        self.tables.not_applied = statuses;
        self
    }

    /// The values of `error.code` by which the server says that a key belongs to another request.
    pub const fn conflict_codes(mut self, codes: &'static [&'static str]) -> Self {
        self.tables.conflict_codes = codes;
        self
    }

    /// The safety of an API's operations. See [`Route`].
    pub const fn routes(mut self, routes: &'static [Route]) -> Self {
        self.routes = routes;
        self.route_search = Some(Linked(&route::SEARCH));
        self
    }

    /// The prefix, such as `/api/v2`, under which the routes are served.
    pub const fn base_path(mut self, prefix: &'static str) -> Self {
        self.base_path = prefix;
        self
    }

    /// The safety of a write that no route lists. [`Unlisted::Keyed`] says that the server honours
    /// keys on every write.
    pub const fn unlisted(mut self, writes: Unlisted) -> Self {
        self.unlisted = writes;
        self
    }
}
