//! From a response to an outcome.

use core::fmt;

use super::dialect::STANDARD;
use super::download::Resumer;
use super::grpc;
use super::headers::Headers;
use super::redirect::Location;
use super::reply::Reply;
use super::status::is_success;
use super::vendors;
use crate::call::effect::Effect;
use crate::call::outcome::Outcome;
use crate::call::safety::Safety;
use crate::policy::Policy;
use crate::time::UnixTime;

/// An HTTP response as the rules see it, from any transport.
pub struct Answer<'a, H: ?Sized> {
    pub(super) status: u16,
    keyed: bool,
    pub(super) headers: &'a H,
    wall: Option<UnixTime>,
    body: &'a [u8],
    pub(super) resumer: Option<Resumer<H>>,
    pub(super) length: Option<u64>,
    pub(super) location: Option<Location>,
    pub(super) resumable_at: Option<&'a [u8]>,
    pub(super) is_from_own_url: bool,
}

impl<'a, H: Headers + ?Sized> Answer<'a, H> {
    /// A response's head.
    pub const fn new(status: u16, headers: &'a H) -> Self {
        Self {
            status,
            keyed: false,
            headers,
            wall: None,
            body: &[],
            resumer: None,
            length: None,
            location: None,
            resumable_at: None,
            is_from_own_url: false,
        }
    }

    /// The wall clock as the response arrived. It measures a hint that names an instant, when
    /// the response has no `Date`.
    #[must_use]
    pub const fn at(mut self, wall: Option<UnixTime>) -> Self {
        self.wall = wall;
        self
    }

    /// Whether the request carried a key, as [`Plan::has_key`](crate::Plan::has_key) says. A 409
    /// may then mean that its first copy is still running. [`Safety::Keyed`] implies it.
    #[must_use]
    pub const fn keyed(mut self, keyed: bool) -> Self {
        self.keyed = keyed;
        self
    }

    /// For an [`Exchange`](crate::Exchange): how many bytes the body will give, if that is known.
    #[must_use]
    pub const fn length(mut self, length: Option<u64>) -> Self {
        self.length = length;
        self
    }

    /// For an `Exchange`: where its `Location` leads, if the driver could send a request there.
    #[must_use]
    pub const fn location(mut self, location: Option<Location>) -> Self {
        self.location = location;
        self
    }

    /// For an `Exchange`: the path that it came from, after any redirects, if its body could be
    /// resumed. That takes a driver which gets the bytes as they were sent, and keeps them. An
    /// answer that was never given to this method continues no download.
    #[must_use]
    pub const fn resumable_at(mut self, path: Option<&'a [u8]>) -> Self {
        self.resumer = Some(Resumer::LINKED);
        self.resumable_at = path;
        self
    }

    /// For an `Exchange` whose transport may follow redirects: whether the response's URL is known
    /// to be the request's. A status that the policy lists as
    /// [`not_applied`](Policy::not_applied) then counts.
    #[must_use]
    pub const fn own_url(mut self, is_own: bool) -> Self {
        self.is_from_own_url = is_own;
        self
    }

    /// A failed response's body, or as much of it as was read. Its first 64 KiB are searched for
    /// an error code or a hint. A success's body is ignored.
    #[cfg(feature = "json")]
    #[must_use]
    pub const fn body(mut self, body: &'a [u8]) -> Self {
        self.body = body;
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

impl Policy {
    /// What an HTTP response means for a call of this `safety`.
    ///
    /// The head alone tells a success from a failure. For a failure, read the body and ask again
    /// with it, since it may change the verdict or hold a hint.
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
    ///
    /// # `Retry-After`
    ///
    /// | `Retry-After` | means |
    /// |---|---|
    /// | `120`, `2.5` | seconds, rounded up to a millisecond |
    /// | `30s`, `1m30s`, `250ms` | a duration in `h`, `m`, `s`, `ms`, or under 2³² − 1 of `us`, `µs` or `ns` |
    /// | `Fri, 15 Jan 2027 08:00:30 GMT`, HTTP's two older date forms, `2027-01-15T08:00:30Z` | that instant |
    /// | `1800000030` | Unix time, if it is at least 10⁹ and within a day of the clock; otherwise seconds |
    /// | `5, 120`, or a repeated header | the longest valid item |
    /// | anything else | no hint |
    ///
    /// An instant is measured against the response's last valid `Date`, or else the local wall
    /// clock. With neither, the hint is the backoff's cap. A past instant is zero, and no hint
    /// exceeds 2³² − 1 ms. Each term of a duration is rounded up to a thousandth of its unit, and
    /// then to a millisecond, so `0.0125h` is 46.8 s.
    ///
    /// A date may have any letter case, a one-digit day, a wrong weekday, second 60, and `GMT`,
    /// `UTC`, `Z` or a numeric offset as its zone. A two-digit year is at most 50 years ahead of
    /// the clock, or from 1970 to 2069 without one.
    ///
    /// # Quotas
    ///
    /// A quota's reset is a duration, a date or a number. A number is Unix milliseconds from 10¹²,
    /// Unix seconds from 10⁹, and seconds to go below that. A header may list several windows, and
    /// the lists pair up from their ends. The first eight quotas of a response are read, with the
    /// last three windows of each.
    ///
    /// # Error bodies
    ///
    /// A key conflict is recognised by the string at `error.code` in a JSON body. Like all that is
    /// read there, it must end within the first 64 KiB, and come before any value that is nested
    /// more than 16 deep.
    #[inline]
    pub fn classify<H: Headers + ?Sized>(&self, safety: Safety, answer: &Answer<'_, H>) -> Outcome {
        let Answer { status, keyed, headers, wall, body, .. } = *answer;
        let dialect = self.dialect.map_or(&STANDARD, |linked| linked.0);
        if is_success(status)
            && !(dialect.reads_successes && headers.any_name(vendors::may_matter_on_success))
        {
            return Outcome::SUCCESS;
        }
        let keyed = keyed || safety == Safety::Keyed;
        let reply = Reply { status, safety, keyed, headers: &headers, body, wall };
        (dialect.classify)(&self.tables, &reply)
    }

    /// What a gRPC client's status means: its `code`, and the `metadata` that came with it.
    ///
    /// This is for a status that the server sent. One that the client made of a broken connection
    /// says less than that connection's error does.
    pub fn classify_grpc(&self, code: i32, metadata: &(impl Headers + ?Sized)) -> Outcome {
        let code = u8::try_from(code).unwrap_or(u8::MAX);
        let digits = [code / 100, code / 10 % 10, code % 10].map(|digit| b'0' + digit);
        let headers = &&WithStatus(digits, metadata);
        let (safety, body) = (Safety::Once, &[]);
        let reply = Reply { status: 200, safety, keyed: false, headers, body, wall: None };
        let outcome = vendors::classify(&self.tables, &reply);
        // A client gives this code too, to a reply that it cannot decompress or did not expect.
        let may_be_ours = u64::from(code) == grpc::UNIMPLEMENTED;
        if may_be_ours { outcome.at_least(Effect::Unknown) } else { outcome }
    }
}

struct WithStatus<'a, H: ?Sized>([u8; 3], &'a H);

impl<H: Headers + ?Sized> Headers for WithStatus<'_, H> {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        [(grpc::STATUS.as_bytes(), &self.0[..])].into_iter().chain(self.1.pairs())
    }
}
