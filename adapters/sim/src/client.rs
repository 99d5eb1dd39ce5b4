//! The client's side of a storm.

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Exchange, Origin, Outcome, Policy, Safety, Tick, UnixTime, Uplink,
};

use crate::{Met, QuotaHeaders, exchange};

/// The wall clock as a run begins, in Unix seconds.
pub(crate) const DATE: u64 = 1_800_000_000;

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

    /// The response that [`Client::met`] is told of next has these headers.
    fn quota(&mut self, _headers: QuotaHeaders) {}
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

/// What a client keeps from call to call.
pub(crate) enum Memory {
    Origin(Box<Origin>),
    Uplink(Uplink),
}

/// The real rules, driven as the adapters drive them.
pub(crate) struct Redrive<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) safety: Safety,
    pub(crate) memory: Memory,
    /// What this client's clock read when the run began.
    pub(crate) epoch: u32,
    pub(crate) quota: Option<QuotaHeaders>,
}

impl Redrive<'_> {
    fn tick(&self, now: Duration) -> Tick {
        Tick(self.epoch.wrapping_add(now.as_millis() as u32))
    }

    fn respond(&mut self, call: &mut Exchange, status: u16, hint: Option<Duration>, now: Duration) {
        let mut headers = Vec::new();
        if let Some(hint) = hint {
            headers.push(("retry-after", format!("{}.{:09}", hint.as_secs(), hint.subsec_nanos())));
        }
        if let Some(QuotaHeaders { limit, remaining, reset_at }) = self.quota.take() {
            headers.extend([
                ("x-ratelimit-limit", limit.to_string()),
                ("x-ratelimit-remaining", remaining.to_string()),
                ("x-ratelimit-reset", (DATE + reset_at.as_secs()).to_string()),
            ]);
        }
        let wall = UnixTime::from_millis(DATE as i64 * 1000 + now.as_millis() as i64);
        exchange::respond(
            call,
            self.policy,
            &Answer::new(status, &headers[..]).at(Some(wall)),
            self.tick(now),
        );
    }
}

impl Client for Redrive<'_> {
    type Call = Exchange;

    fn call(&mut self, seed: u32) -> Exchange {
        exchange::direct(Call::new(self.policy, self.safety, seed))
    }

    fn wake(&mut self, call: &mut Exchange, now: Duration) -> Next {
        let now = self.tick(now);
        next(match &mut self.memory {
            Memory::Origin(origin) => exchange::poll(call, &mut &**origin, now),
            Memory::Uplink(uplink) => exchange::poll(call, uplink, now),
        })
    }

    fn met(&mut self, call: &mut Exchange, met: Met, now: Duration) -> Next {
        match met {
            Met::Response(status, hint) => self.respond(call, status, hint, now),
            Met::Refused => call.fault(Outcome::transient(Effect::NotApplied)),
            Met::Silence => call.fault(Outcome::timed_out(Effect::Unknown)),
        }
        self.wake(call, now)
    }

    fn quota(&mut self, headers: QuotaHeaders) {
        self.quota = Some(headers);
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
