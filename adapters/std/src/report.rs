//! What a call came to.

use std::fmt;
use std::time::Duration;

use redrive::{Effect, Failure, Key, Millis, Reason};

use crate::held_key::HeldKey;

/// What a call came to. Every response that an adapter returns has one in its extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub(crate) failure: Option<Failure>,
    pub(crate) attempts: u32,
    pub(crate) effect: Effect,
    pub(crate) elapsed: Duration,
    pub(crate) key: Option<HeldKey>,
}

impl Report {
    /// How many attempts were made. A hedged copy is part of its attempt.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// What the whole call may have done on the server.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Why the call gave up, or `None` if it succeeded.
    pub fn reason(&self) -> Option<Reason> {
        self.failure.map(|failure| failure.reason())
    }

    /// The wait that the last response asked for, if the call gave up.
    pub fn hint(&self) -> Option<Duration> {
        self.failure?.hint()
    }

    /// The key that every attempt carried. Sending the request again with it is safe for as long
    /// as the server remembers it.
    pub fn key(&self) -> Option<Key> {
        self.key.as_ref().map(HeldKey::to_key)
    }

    /// How long the call took, waits included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Takes in the report of the call that made this one's last attempt, and knows more of it.
    #[cold]
    pub(crate) fn absorb(&mut self, inner: &Self) {
        if (self.attempts, self.reason(), self.effect) == (1, inner.reason(), inner.effect) {
            (self.failure, self.attempts) = (inner.failure, inner.attempts);
        }
        self.key = inner.key.clone().or(self.key.take());
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.failure {
            Some(failure) => failure.after(self.elapsed).fmt(f),
            None => {
                let (attempts, elapsed) = (self.attempts, Millis::from(self.elapsed));
                write!(f, "succeeded on attempt {attempts} after {elapsed}; {}", self.effect)
            }
        }
    }
}
