//! Shows a run as text.

use std::fmt;

use redrive::Millis;

use super::calls::{CLOSURE, Owner};
use super::trace::{Check, Ending, Event, Exchange, Trace, Work};

const MOST_LINES: usize = 120;

impl Trace {
    /// Only the calls and operations that went wrong are shown, if the violations name them.
    fn concerns(&self, event: Event) -> bool {
        let owner = self.calls.owner(match event {
            Event::Sent(n) | Event::Worked(n, _) | Event::Ended(n) => self.exchanges[n].call,
            Event::Reported(call) => call,
            Event::Crashed | Event::Restarted => return true,
        });
        let names = |calls: &[usize]| {
            calls.is_empty() || calls.iter().any(|call| self.calls.owner(*call) == owner)
        };
        self.violations.is_empty() || self.violations.iter().any(|it| names(&it.calls))
    }

    fn describe(&self, event: Event, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match event {
            Event::Sent(n) => {
                let exchange @ Exchange { call, key, body, fault, .. } = &self.exchanges[n];
                write!(f, "request {}: {}", n + 1, exchange.name())?;
                match self.calls.owner(*call) {
                    Owner::Call(CLOSURE) => {}
                    Owner::Call(call) => write!(f, ", in call {call}")?,
                    Owner::Operation(name) => write!(f, ", for {name:?}")?,
                }
                if exchange.body_is_whole && exchange.is_write() {
                    write!(f, ", {} B", body.len())?;
                }
                key.iter().try_for_each(|key| write!(f, ", key {key}"))?;
                fault.iter().try_for_each(|fault| write!(f, "  [{fault}]"))
            }
            Event::Worked(n, work) => match work {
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
                f.write_str(&self.calls.name(call))?;
                match self.calls.report(call) {
                    Some(effect) => write!(f, " reports that {effect}"),
                    None => f.write_str(" ends"),
                }
            }
            Event::Crashed => f.write_str("the client crashes"),
            Event::Restarted => f.write_str("the client starts again"),
        }
    }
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
                "There was no fault. If these are separate calls, wrap each in `server.call`, or \
                 within an operation, name each."
            )?;
        }
        let events: Vec<_> = self.events.iter().filter(|(_, it)| self.concerns(*it)).collect();
        // The first request and the last are the ones that matter, however long the outage.
        let left_out = MOST_LINES / 2..events.len().saturating_sub(MOST_LINES / 2);
        for (line, &&(at, event)) in events.iter().enumerate() {
            if !left_out.contains(&line) {
                write!(f, "{:9.3} s  ", at.as_secs_f64())?;
                self.describe(event, f)?;
                writeln!(f)?;
            } else if line == left_out.start {
                writeln!(f, "and {} more events", left_out.len())?;
            }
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
