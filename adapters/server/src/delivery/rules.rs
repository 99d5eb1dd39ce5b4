//! The providers, and how long a message waits for them.

use std::time::Duration;

use redrive::Policy;

use super::Provider;

/// Rounds any closer together would be retries without a backoff.
const LEAST_HOLD: Duration = Duration::from_secs(1);

/// What every delivery follows. It may change between two steps.
#[derive(Clone, Debug)]
pub struct Rules {
    /// In order of preference. Of two with one name, only the first is used.
    pub providers: Vec<Provider>,
    /// The ceiling of the first hold, at least a second. It doubles each time. Default: 30 seconds.
    pub first_hold: Duration,
    /// The cap on that ceiling, at least a second. Default: 15 minutes.
    pub longest_hold: Duration,
    /// No attempt begins this long after the message was accepted. Default: 24 hours.
    pub max_age: Duration,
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
        endless
            .base_delay(self.first_hold.max(LEAST_HOLD))
            .max_delay(self.longest_hold.max(LEAST_HOLD))
    }
}
