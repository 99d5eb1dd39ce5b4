//! How a test is set up.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Method, Request};
use redrive::Safety;

use super::settings::{KeySource, SafetySource, Settings};
use super::{Check, ServerFault};

/// A test of a client under faults. See the [module](super) for an example.
///
/// Each run has a new tokio runtime with paused time, so use it in a plain `#[test]`. The first
/// run has no faults, and shows what the client means to send.
///
/// Panics in your code are printed only under a [script](FaultTest::script), as in a replay. To
/// keep the others quiet, the first test wraps the process's panic hook.
#[derive(Clone, Debug)]
#[must_use]
pub struct FaultTest {
    pub(super) seeds: RangeInclusive<u64>,
    pub(super) script: Option<Vec<ServerFault>>,
    /// The faults that seeds draw only because the test has asked for them.
    pub(super) extra: Vec<ServerFault>,
    pub(super) skipped: Vec<Check>,
    pub(super) settings: Settings,
}

impl FaultTest {
    /// Seeds 1 to 1,000, against a server that honours `Idempotency-Key`.
    pub fn new() -> Self {
        Self {
            seeds: 1..=1000,
            script: None,
            extra: Vec::new(),
            skipped: Vec::new(),
            settings: Settings::new(),
        }
    }

    /// Runs seeds 1 to `count`.
    pub fn seeds(self, count: u64) -> Self {
        Self { seeds: 1..=count, ..self }
    }

    /// Meets requests with these faults, in order, and serves the rest well. The seeds then decide
    /// only the keys and the jitter.
    ///
    /// ```
    /// use redrive_sim::faults::{FaultTest, ServerFault};
    /// use redrive_tokio::{Body, Driver, Effect, Policy};
    ///
    /// FaultTest::new().script([ServerFault::LostAfter]).seeds(1).run(async |server| {
    ///     server.handler(async |request| http::Response::new(request.into_body()));
    ///     let refund = http::Request::post("http://shop/refunds").body(Body::from("7")).unwrap();
    ///     let driver = Driver::new(server.retry(Policy::DEFAULT)).direct();
    ///     let error = driver.send(refund, |request| server.send(request)).await.unwrap_err();
    ///     assert_eq!((error.effect(), server.settled().await.applied()), (Effect::Unknown, 1));
    /// });
    /// ```
    pub fn script(self, faults: impl IntoIterator<Item = ServerFault>) -> Self {
        Self { script: Some(faults.into_iter().collect()), ..self }
    }

    /// Makes the server do a keyed request's work each time that it arrives.
    pub fn ignoring_keys(mut self) -> Self {
        self.settings.honours_keys = false;
        self
    }

    /// Makes the server forget a key this long after its work, and lets outages and crashes last
    /// longer than that, for lifetimes of up to a year. Unless it is set, keys are kept for 24
    /// hours and no fault lasts over 10 minutes.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn key_lifetime(mut self, lifetime: Duration) -> Self {
        assert!(!lifetime.is_zero(), "the lifetime of keys is zero; use `ignoring_keys` for that");
        self.settings.key_lifetime = Some(lifetime);
        self
    }

    /// Lets a request arrive [twice](ServerFault::Twice), as through a proxy that retries. No
    /// write passes then unless it has a key or is repeatable.
    pub fn duplicating_requests(mut self) -> Self {
        self.extra.push(ServerFault::Twice);
        self
    }

    /// Lets the token in a request's `Authorization` [expire](ServerFault::TokenExpired). Any new
    /// value is valid, such as one from [`key`](super::FaultyServer::key).
    pub fn expiring_tokens(mut self) -> Self {
        self.extra.push(ServerFault::TokenExpired);
        self
    }

    /// Reads keys from this header instead of `Idempotency-Key`.
    pub fn key_header(mut self, name: HeaderName) -> Self {
        self.settings.key = KeySource::Header(name);
        self
    }

    /// Finds a request's key with `find`, for an API that has it in the body or the query. It is
    /// given only requests that came whole.
    ///
    /// ```
    /// let test = redrive_sim::faults::FaultTest::new().key_from(|request| {
    ///     let mut fields = std::str::from_utf8(request.body()).ok()?.split('&');
    ///     fields.find_map(|field| field.strip_prefix("idempotency_key=")).map(String::from)
    /// });
    /// ```
    pub fn key_from(mut self, find: fn(&Request<Bytes>) -> Option<String>) -> Self {
        self.settings.key = KeySource::Request(find);
        self
    }

    /// Says what a second copy of a request with this method and path would do. A `Read` is no
    /// write, and a `Repeatable` write may be applied twice. Unless set, that is as HTTP says:
    /// PUT and DELETE are repeatable, and POST and PATCH are not. Call a login a `Read`.
    pub fn safety(mut self, of: fn(&Method, &str) -> Safety) -> Self {
        self.settings.safety = SafetySource::MethodAndPath(of);
        self
    }

    /// In place of [`FaultTest::safety`], judges by the whole request, for an API such as GraphQL
    /// whose reads are POSTs too. It is given only requests that came whole.
    ///
    /// ```
    /// use redrive::Safety;
    ///
    /// let test = redrive_sim::faults::FaultTest::new().safety_from(|request| {
    ///     if request.body().starts_with(b"query") { Safety::Read } else { Safety::Once }
    /// });
    /// ```
    pub fn safety_from(mut self, of: fn(&Request<Bytes>) -> Safety) -> Self {
        self.settings.safety = SafetySource::Request(of);
        self
    }

    /// The most requests that a call may send for one read or write: 10 unless set. Each part
    /// of an [operation](super::FaultyServer::operation) has its own count, and a crash starts it anew.
    pub fn max_requests(mut self, most: usize) -> Self {
        self.settings.max_requests = most;
        self
    }

    /// Leaves out a check, for a client that breaks it on purpose.
    pub fn without(mut self, check: Check) -> Self {
        self.skipped.push(check);
        self
    }
}

impl Default for FaultTest {
    fn default() -> Self {
        Self::new()
    }
}
