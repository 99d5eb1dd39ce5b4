//! One provider, and what its answers mean for a message.

use redrive::{Answer, Effect, Headers, Outcome, Policy, Reason, Safety, UnixTime};

use super::Health;

/// One service that can deliver a message. Make it once: all messages share its health, and so do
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
    /// Whether it is failing.
    pub health: Health,
}

impl Provider {
    /// How much of an error's body is searched for a conflict code. Stop reading past it.
    pub const MAX_ERROR_BODY: usize = 64 << 10;

    /// A provider with [`Policy::DEFAULT`].
    pub fn new(name: impl Into<String>, safety: Safety) -> Self {
        Self { name: name.into(), safety, policy: Policy::DEFAULT, health: Health::new() }
    }

    /// Declares, in its policy, the statuses that it sends only before it has taken a message. A
    /// message that meets one is retried, and can go on to the next provider.
    #[must_use]
    pub fn not_applied(self, statuses: &'static [u16]) -> Self {
        Self { policy: self.policy.not_applied(statuses), ..self }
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
}
