//! The providers, and how long a message waits for them.

use std::time::Duration;

use redrive::{Action, Call, Policy, Reason, Safety, Tick, UnixTime};

/// One service that can deliver a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// Stored with each message, so it must stay the same across restarts, and must never pass
    /// to a service or an account that does not know the same keys.
    pub name: String,
    /// [`Safety::Keyed`] if it honours idempotency keys, and otherwise [`Safety::Once`].
    pub safety: Safety,
    /// The retries in one visit to it, and the lifetime of its keys.
    pub policy: Policy,
}

/// What every delivery follows. It may change between two steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// In order of preference. Of two with one name, only the first is used.
    pub providers: Vec<Provider>,
    /// The ceiling of the first hold. It doubles each time. Default: 30 seconds.
    pub first_hold: Duration,
    /// The cap on a hold. Default: 15 minutes.
    pub longest_hold: Duration,
    /// No attempt begins this long after the message was accepted. Default: 24 hours.
    pub max_age: Duration,
}

impl Provider {
    /// A provider with [`Policy::DEFAULT`].
    pub fn new(name: impl Into<String>, safety: Safety) -> Self {
        Self { name: name.into(), safety, policy: Policy::DEFAULT }
    }

    /// Why an attempt that was lost at `since` may not be repeated at `now`. A call in just that
    /// state is asked, so that the rules of safety and of a key's age stay in the core.
    pub(super) fn forbids_repeat(&self, since: UnixTime, now: UnixTime) -> Option<Reason> {
        let policy = self.policy.no_deadline().retries(1).base_delay(Duration::ZERO);
        let mut lost = Call::new(&policy, self.safety, 0);
        _ = lost.poll(Tick(0));
        match lost.snapshot(None, Tick(0), Some(since)).resume(&policy, Some(now)).poll(Tick(0)) {
            Action::GiveUp(failure) => Some(failure.reason()),
            _ => None,
        }
    }
}

impl Rules {
    /// These providers, with the defaults that the fields state.
    pub fn new(providers: impl Into<Vec<Provider>>) -> Self {
        Self {
            providers: providers.into(),
            first_hold: Duration::from_secs(30),
            longest_hold: Duration::from_secs(15 * 60),
            max_age: Duration::from_secs(24 * 60 * 60),
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<(usize, &Provider)> {
        self.providers.iter().enumerate().find(|(_, provider)| provider.name == name)
    }

    /// The holds are the backoff of a call whose attempts are whole rounds of the providers.
    pub(super) fn holds(&self) -> Policy {
        let endless = Policy::DEFAULT.retries(u32::MAX).no_deadline();
        endless.base_delay(self.first_hold).max_delay(self.longest_hold)
    }
}
