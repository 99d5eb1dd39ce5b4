//! A member of a storm's fleet: redrive's own rules, or a user's [`Client`].

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Exchange, Outcome, Policy, Safety, Tick, UnixTime, Uplink,
};

use crate::client::DATE;
use crate::line::{Line, Place, Ticket};
use crate::{Client, Met, Next, QuotaHeaders, exchange};

/// How an attempt ended.
pub(crate) type Ending = (Met, Option<QuotaHeaders>);

pub(crate) trait Member {
    type Call;

    fn begin(&mut self, seed: u32, ticket: Ticket) -> Self::Call;

    /// The call wakes, or its attempt has ended.
    fn step(&mut self, call: &mut Self::Call, ending: Option<Ending>, now: Duration) -> Next;

    /// A sleeping call whose turn came with the last step.
    fn advanced(&mut self) -> Option<Ticket> {
        None
    }
}

impl<C: Client> Member for C {
    type Call = C::Call;

    fn begin(&mut self, seed: u32, _: Ticket) -> C::Call {
        self.call(seed)
    }

    fn step(&mut self, call: &mut C::Call, ending: Option<Ending>, now: Duration) -> Next {
        let Some((met, quota)) = ending else { return self.wake(call, now) };
        quota.into_iter().for_each(|headers| self.quota(headers));
        self.met(call, met, now)
    }
}

/// What a client keeps from call to call.
pub(crate) enum Memory {
    Origin(Box<Line>),
    Uplink(Uplink),
}

/// The real rules, driven as the adapters drive them.
pub(crate) struct Redrive<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) safety: Safety,
    pub(crate) memory: Memory,
    /// What this client's clock read when the run began.
    pub(crate) epoch: u32,
}

impl Redrive<'_> {
    fn tick(&self, now: Duration) -> Tick {
        Tick(self.epoch.wrapping_add(now.as_millis() as u32))
    }

    fn tell(&self, call: &mut Exchange, (met, quota): Ending, now: Duration) {
        let (status, hint) = match met {
            Met::Response(status, hint) => (status, hint),
            Met::Refused => return call.fault(Outcome::transient(Effect::NotApplied)),
            Met::Silence => return call.fault(Outcome::timed_out(Effect::Unknown)),
        };
        let mut headers = Vec::new();
        if let Some(hint) = hint {
            headers.push(("retry-after", format!("{}.{:09}", hint.as_secs(), hint.subsec_nanos())));
        }
        if let Some(QuotaHeaders { limit, remaining, reset_at }) = quota {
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

impl Member for Redrive<'_> {
    type Call = (Exchange, Ticket);

    fn begin(&mut self, seed: u32, ticket: Ticket) -> Self::Call {
        (exchange::direct(Call::new(self.policy, self.safety, seed)), ticket)
    }

    fn step(&mut self, call: &mut Self::Call, ending: Option<Ending>, now: Duration) -> Next {
        let (call, ticket) = call;
        ending.into_iter().for_each(|ending| self.tell(call, ending, now));
        let now = self.tick(now);
        next(match &mut self.memory {
            Memory::Origin(line) => exchange::poll(call, &mut Place(line, *ticket), now),
            Memory::Uplink(uplink) => exchange::poll(call, uplink, now),
        })
    }

    fn advanced(&mut self) -> Option<Ticket> {
        match &mut self.memory {
            Memory::Origin(line) => line.advanced.take(),
            Memory::Uplink(_) => None,
        }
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
