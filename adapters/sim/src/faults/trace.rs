//! What happened in one run.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use redrive::{Effect, Key, Millis, Safety};

use super::ServerFault;

const MOST_LINES: usize = 120;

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
    /// What each call that has ended reported. The first is the test's own closure.
    pub(super) reports: Vec<Option<Effect>>,
    pub(super) events: Vec<(Duration, Event)>,
}

/// One request, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its [call](super::FaultyServer::call), counted from 1, or 0 if it is in none.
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
    pub(super) safety: Safety,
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
    /// No write is applied twice.
    AppliedOnce,
    /// Every request for a write has the same key, and no other write has it.
    OneKey,
    /// Every request for a write has the same, whole body.
    SameBody,
    /// No request comes back before the time that a response asked for.
    Hints,
    /// No call sends one thing more often than [`max_requests`](super::FaultTest::max_requests).
    RequestBound,
    /// The effect that a call reports is true.
    TrueEffect,
    /// The test sends something and comes to an end, and neither it nor the handler panics.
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

/// Each holds the place of an exchange, or of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Sent(usize),
    Worked(usize),
    Ended(usize),
    Reported(usize),
}

impl Exchange {
    pub(super) fn succeeded(&self) -> bool {
        matches!(self.ended, Some((_, Ending::Answered(status, _))) if status.as_u16() < 400)
    }

    pub(super) fn is_write(&self) -> bool {
        self.safety != Safety::Read
    }

    pub(super) fn name(&self) -> String {
        match &self.target {
            Some((method, uri)) => format!("{method} {}", uri.path()),
            None => "a connection".into(),
        }
    }
}

impl Trace {
    /// How many times the server applied a write.
    pub fn applied(&self) -> usize {
        self.exchanges.iter().filter(|it| it.is_write() && it.work == Work::Applied).count()
    }

    /// The script's steps that are faults.
    pub fn faults(&self) -> impl Iterator<Item = ServerFault> {
        self.script.iter().copied().filter(|step| !matches!(step, ServerFault::Pass(_)))
    }

    /// Whether `check` failed.
    pub fn violates(&self, check: Check) -> bool {
        self.violations.iter().any(|violation| violation.check == check)
    }

    /// Only the calls that went wrong are shown, if the violations name them.
    fn concerns(&self, event: Event) -> bool {
        let call = match event {
            Event::Sent(n) | Event::Worked(n) | Event::Ended(n) => self.exchanges[n].call,
            Event::Reported(call) => call,
        };
        self.violations.is_empty()
            || self.violations.iter().any(|it| it.calls.is_empty() || it.calls.contains(&call))
    }

    fn describe(&self, event: Event, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match event {
            Event::Sent(n) => {
                let exchange @ Exchange { call, key, body, fault, .. } = &self.exchanges[n];
                write!(f, "request {}: {}", n + 1, exchange.name())?;
                if *call > 0 {
                    write!(f, ", in call {call}")?;
                }
                if exchange.body_is_whole && exchange.is_write() {
                    write!(f, ", {} B", body.len())?;
                }
                key.iter().try_for_each(|key| write!(f, ", key {key}"))?;
                fault.iter().try_for_each(|fault| write!(f, "  [{fault}]"))
            }
            Event::Worked(n) => match self.exchanges[n].work {
                Work::Applied if self.exchanges[n].is_write() => {
                    write!(f, "  the server applies request {}", n + 1)
                }
                Work::Replayed => write!(f, "  the server replays an answer for request {}", n + 1),
                Work::Failed(status) => {
                    write!(f, "  the handler fails request {}: {status}", n + 1)
                }
                Work::Applied | Work::NotRun => write!(f, "  the server serves request {}", n + 1),
            },
            Event::Ended(n) => {
                write!(f, "  request {} ends", n + 1)?;
                self.exchanges[n].ended.iter().try_for_each(|(_, ending)| write!(f, ": {ending}"))
            }
            Event::Reported(call) => {
                f.write_str(&call_name(call))?;
                match self.reports[call] {
                    Some(effect) => write!(f, " reports that {effect}"),
                    None => f.write_str(" ends"),
                }
            }
        }
    }
}

pub(super) fn call_name(call: usize) -> String {
    if call == 0 { "the client".into() } else { format!("call {call}") }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Answered(status, None) => write!(f, "{status}"),
            Self::Answered(status, Some(hint)) => {
                write!(f, "{status}, asks for {}", Millis::from(hint))
            }
            Self::Cut(status) => write!(f, "{status}, but the body breaks off"),
            Self::Refused => f.write_str("connection refused"),
            Self::Reset => f.write_str("connection reset"),
            Self::Abandoned => f.write_str("the client stops waiting"),
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for violation in &self.violations {
            writeln!(f, "{:?}: {}", violation.check, violation.message)?;
        }
        if self.script.is_empty() && self.violates(Check::AppliedOnce) {
            writeln!(
                f,
                "There was no fault. If these are separate calls, wrap each in `server.call`."
            )?;
        }
        let mut events = self.events.iter().filter(|(_, event)| self.concerns(*event));
        for &(at, event) in events.by_ref().take(MOST_LINES) {
            write!(f, "{:9.3} s  ", at.as_secs_f64())?;
            self.describe(event, f)?;
            writeln!(f)?;
        }
        if let more @ 1.. = events.count() {
            writeln!(f, "and {more} more events")?;
        }
        let script: Vec<_> = self.script.iter().map(ToString::to_string).collect();
        let script = if script.is_empty() { "ok".into() } else { script.join(",") };
        write!(f, "replay with: REDRIVE_SEED={} REDRIVE_FAULTS={script}", self.seed)
    }
}

/// The same as `Display`, so that a failed assertion shows the timeline.
impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
