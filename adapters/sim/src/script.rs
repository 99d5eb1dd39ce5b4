//! What each attempt of one call meets.

use std::fmt;
use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Exchange, Millis, Outcome, Policy, Safety, Tick, UnixTime,
};

use crate::exchange;
use crate::run::{Event, Run};

/// What each attempt of one call meets, in order. The last step repeats.
///
/// ```
/// use std::time::Duration;
/// use redrive::{Policy, Safety};
/// use redrive_sim::Script;
///
/// let script = Script::new().status(429).header("retry-after", "2").status(200);
/// let run = script.run(&Policy::FRONTMAIL, Safety::Read);
/// assert_eq!(run.waits(), [Duration::from_secs(2)]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script {
    steps: Vec<Step>,
    seed: u32,
    wall: Option<UnixTime>,
    keyed: bool,
}

#[derive(Clone, Debug)]
struct Step {
    meets: Meets,
    took: Millis,
}

#[derive(Clone)]
enum Meets {
    Response { status: u16, headers: Vec<(String, String)>, body: Vec<u8> },
    Error { name: &'static str, outcome: Outcome },
}

impl fmt::Debug for Meets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Response { status, .. } => write!(f, "status {status}"),
            Self::Error { name, .. } => f.write_str(name),
        }
    }
}

impl Script {
    /// A script with no steps, seed 0 and no wall clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// The seed of the call's jitter.
    pub fn seed(mut self, seed: u32) -> Self {
        self.seed = seed;
        self
    }

    /// A wall clock, frozen at this time.
    pub fn wall_clock(mut self, wall: UnixTime) -> Self {
        self.wall = Some(wall);
        self
    }

    /// Whether the request carries a key. [`Safety::Keyed`] implies it, but a PUT may have one too.
    pub fn keyed(mut self, keyed: bool) -> Self {
        self.keyed = keyed;
        self
    }

    /// A response.
    pub fn status(self, status: u16) -> Self {
        self.step(Meets::Response { status, headers: Vec::new(), body: Vec::new() })
    }

    /// Adds a header to the response before it.
    ///
    /// # Panics
    /// If the step before it is not a response.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match &mut self.last().meets {
            Meets::Response { headers, .. } => headers.push((name.into(), value.into())),
            Meets::Error { .. } => panic!("`header` must follow `status`"),
        }
        self
    }

    /// Sets the body of the response before it.
    ///
    /// # Panics
    /// If the step before it is not a response.
    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        match &mut self.last().meets {
            Meets::Response { body, .. } => *body = bytes.into(),
            Meets::Error { .. } => panic!("`body` must follow `status`"),
        }
        self
    }

    /// How long the step before it takes. Past the attempt's timeout, it is a timeout.
    ///
    /// # Panics
    /// If there is no step before it.
    pub fn took(mut self, time: Duration) -> Self {
        self.last().took = time.into();
        self
    }

    /// A connection that is refused: the request is never sent.
    pub fn refused(self) -> Self {
        self.error("connection refused, never sent", Outcome::transient(Effect::NotApplied))
    }

    /// A connection that breaks: the request may have been sent.
    pub fn lost(self) -> Self {
        self.error("connection lost", Outcome::transient(Effect::Unknown))
    }

    /// No answer within the attempt's timeout.
    pub fn timeout(self) -> Self {
        self.lost().took(Duration::MAX)
    }

    /// A success whose body breaks off.
    pub fn truncated(self) -> Self {
        self.error("success, but its body broke off", Outcome::transient(Effect::Applied))
    }

    /// A permanent error before anything is sent, such as a bad certificate.
    pub fn permanent(self) -> Self {
        self.error("permanent error, never sent", Outcome::permanent(Effect::NotApplied))
    }

    /// A local guard blocks the attempt.
    pub fn rejected(self) -> Self {
        self.error("blocked locally", Outcome::REJECTED)
    }

    /// The caller cancels while the attempt is in flight.
    pub fn cancelled(self) -> Self {
        self.error("cancelled in flight", Outcome::cancelled(Effect::Unknown))
    }

    /// Any outcome, for protocols other than HTTP.
    pub fn outcome(self, outcome: Outcome) -> Self {
        self.error(if outcome.is_success() { "success" } else { "failure" }, outcome)
    }

    /// Makes one call against the script, with no budget.
    ///
    /// # Panics
    /// If the script has no steps.
    pub fn run(&self, policy: &Policy, safety: Safety) -> Run {
        let last = self.steps.last().expect("a script needs at least one step");
        let mut steps = self.steps.iter();
        let mut exchange = exchange::direct(Call::new(policy, safety, self.seed));
        let (mut events, mut now, mut status) = (Vec::new(), 0u64, None);
        let result = loop {
            match exchange::poll(&mut exchange, &mut (), Tick(now as u32)) {
                Action::Send { attempt, timeout } => {
                    let (step, began) = (steps.next().unwrap_or(last), now);
                    now += u64::from(step.took.min(timeout).0);
                    let met = self.meet(step, timeout, policy, &mut exchange, Tick(now as u32));
                    let outcome = exchange.outcome();
                    status = if outcome == Outcome::REJECTED { status } else { met.ok() };
                    events.push((began, Event::Attempt { attempt, met, hint: outcome.hint() }));
                }
                Action::Sleep(wait) => {
                    events.push((now, Event::Wait(wait)));
                    now += u64::from(wait.0);
                }
                Action::Done => break Ok(()),
                Action::GiveUp(failure) => break Err(failure),
            }
        };
        Run { events, call: exchange.call().clone(), result, status, elapsed: now }
    }

    /// Tells the exchange what its attempt meets. Gives the status, or else the fault's name.
    fn meet(
        &self,
        step: &Step,
        timeout: Millis,
        policy: &Policy,
        exchange: &mut Exchange,
        now: Tick,
    ) -> Result<u16, &'static str> {
        let (name, outcome) = match &step.meets {
            _ if step.took > timeout => ("timed out", Outcome::timed_out(Effect::Unknown)),
            Meets::Error { name, outcome } => (*name, *outcome),
            Meets::Response { status, headers, body } => {
                let answer = Answer::new(*status, headers.as_slice()).at(self.wall).body(body);
                exchange::respond(exchange, policy, &answer.keyed(self.keyed), now);
                return Ok(*status);
            }
        };
        exchange.fault(outcome);
        Err(name)
    }

    fn error(self, name: &'static str, outcome: Outcome) -> Self {
        self.step(Meets::Error { name, outcome })
    }

    fn step(mut self, meets: Meets) -> Self {
        self.steps.push(Step { meets, took: Millis(0) });
        self
    }

    fn last(&mut self) -> &mut Step {
        self.steps.last_mut().expect("add a step before describing it")
    }
}
