//! One provider, and what its answers mean for a message.

use std::sync::Arc;

use redrive::{Action, Answer, Breaker, Call, Effect, Headers, Origin, Outcome, Policy};
use redrive::{Reason, Safety, Tick, UnixTime};

/// One service that can deliver a message. Make it once: all messages share its origin, and so do
/// its clones.
#[derive(Clone, Debug)]
pub struct Provider {
    /// Stored with each message, so it must stay the same across restarts, and must never pass
    /// to a service or an account that does not know the same keys.
    pub name: String,
    /// [`Safety::Keyed`] if it honours idempotency keys, and otherwise [`Safety::Once`].
    pub safety: Safety,
    /// The retries in one visit to it, and the lifetime of its keys.
    pub policy: Policy,
    /// Its retry budget, pause and breaker. Only deliveries may use it, since they set its clock.
    pub origin: Arc<Origin>,
}

impl Provider {
    /// How much of an error's body is searched for a conflict code. Stop reading past it.
    pub const MAX_ERROR_BODY: usize = 64 << 10;

    /// A provider with [`Policy::DEFAULT`] and [`Breaker::DEFAULT`].
    pub fn new(name: impl Into<String>, safety: Safety) -> Self {
        // A budget lets every first attempt out, and each round of each message would be one.
        let origin = Arc::new(Origin::with_breaker(Breaker::DEFAULT));
        Self { name: name.into(), safety, policy: Policy::DEFAULT, origin }
    }

    /// What its HTTP response means for a message. `body` is `None` if it broke off.
    ///
    /// It differs from [`Policy::classify`] in two ways. An error whose body was not seen to its
    /// end has an unknown effect. And only a 400, 413 or 422 refuses the message for good.
    pub fn classify<H: Headers + ?Sized>(
        &self,
        status: u16,
        headers: &H,
        body: Option<&[u8]>,
        now: UnixTime,
    ) -> Outcome {
        let read_as = |status| {
            let answer = Answer::new(status, headers).at(Some(now)).body(body.unwrap_or_default());
            self.policy.classify(self.safety, &answer)
        };
        let outcome = read_as(status);
        if body.is_none_or(|body| body.len() > Self::MAX_ERROR_BODY) {
            // What is missing may have been a conflict code, which forbids a failover.
            outcome.at_least(Effect::Unknown)
        } else if outcome.is_refused_for_good() && !matches!(status, 400 | 413 | 422) {
            // A 403 or a 404 is about the account or the address, which their owner can mend.
            read_as(401)
        } else {
            outcome
        }
    }

    /// Why an attempt that was lost at `since` may not be repeated at `now`.
    pub(super) fn forbids_repeat(&self, since: UnixTime, now: UnixTime) -> Option<Reason> {
        self.policy.forbids_repeat(self.safety, since, now)
    }

    /// One step of a call that has run in this process.
    pub(super) fn step(&self, call: &mut Call, outcome: Option<Outcome>, now: Tick) -> Action {
        match outcome {
            Some(outcome) => self.origin.report(call, call.attempts(), outcome, now),
            None => self.origin.poll(call, now),
        }
    }

    /// The first step of a call that was read back.
    pub(super) fn resume(&self, call: &mut Call, outcome: Option<Outcome>, now: Tick) -> Action {
        match outcome {
            Some(_) => self.step(call, outcome, now),
            None if call.is_waiting() => self.step(call, None, now),
            // An attempt that was lost with its process is no failure of the provider's.
            None => call.poll(now),
        }
    }
}
