//! The record of one scripted call.

use std::fmt;
use std::time::Duration;

use redrive::{Call, Effect, Failure, Millis, Reason};

/// What one scripted call did. It displays as a timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Each with its time in milliseconds.
    pub(crate) events: Vec<(u64, Event)>,
    pub(crate) call: Call,
    pub(crate) result: Result<(), Failure>,
    pub(crate) status: Option<u16>,
    pub(crate) elapsed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Attempt { attempt: u32, met: Result<u16, &'static str>, hint: Option<Duration> },
    Wait(Millis),
}

impl Run {
    /// Whether the call succeeded.
    pub fn is_ok(&self) -> bool {
        self.result.is_ok()
    }

    /// How the call gave up, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.result.err()
    }

    /// Why the call gave up, if it did.
    pub fn reason(&self) -> Option<Reason> {
        self.failure().map(|failure| failure.reason())
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> u32 {
        self.call.attempts()
    }

    /// What the call may have done.
    pub fn effect(&self) -> Effect {
        self.call.effect()
    }

    /// The last attempt's status, if it got a response.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Each wait between two attempts.
    pub fn waits(&self) -> Vec<Duration> {
        let wait = |(_, event): &(u64, Event)| match event {
            Event::Wait(wait) => Some(Duration::from(*wait)),
            Event::Attempt { .. } => None,
        };
        self.events.iter().filter_map(wait).collect()
    }

    /// The virtual time that the call took.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.elapsed)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stamp = |f: &mut fmt::Formatter<'_>, at: u64| {
            write!(f, "{:>5}.{:03} s  ", at / 1000, at % 1000)
        };
        for (at, event) in &self.events {
            stamp(f, *at)?;
            match *event {
                Event::Wait(wait) => write!(f, "wait {wait}")?,
                Event::Attempt { attempt, met, hint } => {
                    match met {
                        Ok(status) => write!(f, "attempt {attempt}: status {status}")?,
                        Err(error) => write!(f, "attempt {attempt}: {error}")?,
                    }
                    if let Some(hint) = hint {
                        write!(f, ", asks for {}", Millis::from(hint))?;
                    }
                }
            }
            writeln!(f)?;
        }
        stamp(f, self.elapsed)?;
        match self.result {
            Ok(()) => write!(f, "done; {}", self.effect()),
            Err(failure) => write!(f, "{failure}"),
        }
    }
}
