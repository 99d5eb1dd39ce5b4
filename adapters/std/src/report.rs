//! What a call came to.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redrive::{Effect, Failure, Key, Millis, Reason};

/// What a call came to. Every response that an adapter returns has one in its extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub(crate) failure: Option<Failure>,
    pub(crate) attempts: u32,
    pub(crate) effect: Effect,
    pub(crate) elapsed: Millis,
    pub(crate) key: Option<Arc<str>>,
}

impl Report {
    pub(crate) fn rejected(effect: Effect) -> Self {
        let failure = Some(Failure::rejected(effect));
        Self { failure, attempts: 0, effect, elapsed: Millis(0), key: None }
    }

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
        self.failure.as_ref().map(Failure::reason)
    }

    /// The wait that the last response asked for, if the call gave up.
    pub fn hint(&self) -> Option<Duration> {
        self.failure.as_ref()?.hint()
    }

    /// The key that every attempt carried. Sending the request again with it is safe for as long
    /// as the server remembers it.
    pub fn key(&self) -> Option<Key> {
        Key::new(self.key.as_deref()?).ok()
    }

    /// How long the call took, waits included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed.into()
    }

    /// Takes in the report of the call that made this one's last attempt, and knows more of it.
    #[cold]
    pub(crate) fn absorb(&mut self, inner: &Self) {
        if (self.attempts, self.reason(), self.effect) == (1, inner.reason(), inner.effect) {
            self.failure = inner.failure;
            self.attempts = inner.attempts;
        }
        self.key = inner.key.clone().or(self.key.take());
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.failure {
            Some(failure) => failure.after(self.elapsed()).fmt(f),
            None => {
                let (attempts, elapsed) = (self.attempts, self.elapsed);
                write!(f, "succeeded on attempt {attempts} after {elapsed}; {}", self.effect)
            }
        }
    }
}
