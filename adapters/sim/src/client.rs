//! The client's side of a storm.

use std::time::Duration;

use redrive::{Action, Answer, Call, Effect, Origin, Outcome, Policy, Safety, Tick};

use crate::Met;

/// One client's retry rules. Implement it to put another library through the same storm.
pub trait Client {
    /// What the client keeps for each call.
    type Call;

    /// A new call, which [`Client::wake`] then starts. `seed` is for its jitter.
    fn call(&mut self, seed: u32) -> Self::Call;

    /// The call starts, or its sleep is over. `now` is the time since the run began.
    fn wake(&mut self, call: &mut Self::Call, now: Duration) -> Next;

    /// The call's attempt has ended.
    fn met(&mut self, call: &mut Self::Call, met: Met, now: Duration) -> Next;
}

/// What a call does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Makes an attempt with this timeout.
    Send(Duration),
    /// Waits.
    Sleep(Duration),
    /// Ends well.
    Done,
    /// Fails, and tells its caller that it had this effect.
    GiveUp(Effect),
}

/// The real rules, driven as the adapters drive them.
pub(crate) struct Redrive<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) safety: Safety,
    pub(crate) origin: Origin,
    /// What this client's clock read when the run began.
    pub(crate) epoch: u32,
}

impl Redrive<'_> {
    fn tick(&self, now: Duration) -> Tick {
        Tick(self.epoch.wrapping_add(now.as_millis() as u32))
    }

    fn classify(&self, status: u16, headers: &[(&str, &str)]) -> Outcome {
        self.policy.classify(self.safety, &Answer::new(status, headers))
    }
}

impl Client for Redrive<'_> {
    type Call = Call;

    fn call(&mut self, seed: u32) -> Call {
        Call::new(self.policy, self.safety, seed)
    }

    fn wake(&mut self, call: &mut Call, now: Duration) -> Next {
        next(self.origin.poll(call, self.tick(now)))
    }

    fn met(&mut self, call: &mut Call, met: Met, now: Duration) -> Next {
        let outcome = match met {
            Met::Response(status, None) => self.classify(status, &[]),
            Met::Response(status, Some(hint)) => {
                let seconds = format!("{}.{:09}", hint.as_secs(), hint.subsec_nanos());
                self.classify(status, &[("retry-after", &seconds)])
            }
            Met::Refused => Outcome::transient(Effect::NotApplied),
            Met::Silence => Outcome::transient(Effect::Unknown),
        };
        next(self.origin.report(call, call.attempts(), outcome, self.tick(now)))
    }
}

fn next(action: Action) -> Next {
    match action {
        Action::Send { timeout, .. } => Next::Send(timeout.into()),
        Action::Sleep(wait) => Next::Sleep(wait.into()),
        Action::Done => Next::Done,
        Action::GiveUp(failure) => Next::GiveUp(failure.effect()),
    }
}
