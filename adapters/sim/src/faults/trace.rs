//! What happened in one run.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use redrive::{Key, Safety};

use super::ServerFault;
use super::calls::Calls;

/// What happened in one run. It displays as the violations, a timeline and how to replay it.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// The seed of the keys and the jitter.
    pub seed: u64,
    /// The faults that were due, in order.
    pub script: Vec<ServerFault>,
    /// Every request, in the order in which they were sent.
    pub exchanges: Vec<Exchange>,
    /// What the checks found. It is empty until the run has ended.
    pub violations: Vec<Violation>,
    pub(super) calls: Calls,
    pub(super) events: Vec<(Duration, Event)>,
}

/// One request, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its [call](super::FaultyServer::call) or part of an operation, counted from 1, or 0 if it is
    /// in none.
    pub call: usize,
    /// When it was sent, since the run began.
    pub sent: Duration,
    /// Its method and address, unless a bare connection was refused.
    pub target: Option<(Method, Uri)>,
    /// Its idempotency key.
    pub key: Option<Key>,
    /// As much of its body as the server read.
    pub body: Bytes,
    /// The fault that it met.
    pub fault: Option<ServerFault>,
    /// What the server did.
    pub work: Work,
    /// When it ended for the client, and how.
    pub ended: Option<(Duration, Ending)>,
    /// `None` if too little of it came to tell.
    pub(super) safety: Option<Safety>,
    pub(super) crashes_before: usize,
    /// More than once only if it arrived twice.
    pub(super) times_applied: usize,
    pub(super) key_is_in_content: bool,
    pub(super) body_is_whole: bool,
    /// A `Content-Length` that its body did not have.
    pub(super) false_length: Option<usize>,
}

/// What the server did for one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// The handler has not run for it.
    NotRun,
    /// The handler ran and succeeded.
    Applied,
    /// It got the success that an earlier request with its key had earned.
    Replayed,
    /// The handler ran and answered with a failure.
    Failed(StatusCode),
}

/// How a request ended for its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// With a whole response, and the wait that this asked for.
    Answered(StatusCode, Option<Duration>),
    /// With a response whose body breaks off.
    Cut(StatusCode),
    /// The connection was refused.
    Refused,
    /// The connection broke.
    Reset,
    /// The client stopped waiting.
    Abandoned,
}

/// Something that a client must get right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// No write is applied twice, unless it is [repeatable](super::FaultTest::safety). Requests
    /// with the same key and body are always one write, in whichever calls they are.
    AppliedOnce,
    /// A write keeps the key under which it was applied, and no other write has that key.
    OneKey,
    /// Every request for a write has the same, whole body, as long as it has the same key.
    SameBody,
    /// No call comes back before the time that a response asked for, unless it has crashed since.
    Hints,
    /// No call sends one thing more often than [`max_requests`](super::FaultTest::max_requests).
    RequestBound,
    /// The effect that a call or operation [reports](super::Reported) is true.
    ///
    /// Where there are several writes, "not applied" is true if it is true of any, or if the
    /// client stopped between two. "Applied" must be true of one of a call's writes, and of as
    /// many of an operation's as it makes with no faults.
    TrueEffect,
    /// The test sends something, and neither it nor the handler panics. It ends within 100,000
    /// requests and 30 virtual days, not counting outages and crashes.
    Completes,
}

/// A check that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub check: Check,
    /// What went wrong, in words.
    pub message: String,
    /// The calls that it concerns, unless it is the whole run.
    pub(super) calls: Vec<usize>,
}

/// A number is the place of an exchange, or of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Sent(usize),
    Worked(usize, Work),
    Ended(usize),
    Reported(usize),
    Crashed,
    Restarted,
}

impl Exchange {
    pub(super) fn succeeded(&self) -> bool {
        matches!(self.ended, Some((_, Ending::Answered(status, _))) if status.as_u16() < 400)
    }

    pub(super) fn is_write(&self) -> bool {
        self.safety.is_some_and(|safety| safety != Safety::Read)
    }

    /// Who can be expected to remember this request: its call, until the next crash.
    pub(super) fn sender(&self) -> (usize, usize) {
        (self.call, self.crashes_before)
    }

    pub(super) fn name(&self) -> String {
        match &self.target {
            Some((method, uri)) => match uri.query() {
                Some(query) => format!("{method} {}?{query}", uri.path()),
                None => format!("{method} {}", uri.path()),
            },
            None => "a connection".into(),
        }
    }
}

impl Trace {
    /// How many times the server applied a write.
    pub fn applied(&self) -> usize {
        self.exchanges.iter().filter(|it| it.is_write()).map(|it| it.times_applied).sum()
    }

    /// The script's steps that are faults.
    pub fn faults(&self) -> impl Iterator<Item = ServerFault> {
        self.script.iter().copied().filter(|step| !matches!(step, ServerFault::Pass(_)))
    }

    /// Whether `check` failed.
    pub fn violates(&self, check: Check) -> bool {
        self.violations.iter().any(|violation| violation.check == check)
    }
}
