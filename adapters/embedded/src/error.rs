//! What the caller learns from a call that gave up.

use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

use redrive::{Effect, Failure, Key, KeyError, Reason};

/// What an attempt met, or what kept it from being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Cause<E> {
    /// It failed with this error.
    Failed(E),
    /// Its time ran out.
    TimedOut,
    /// The call was cancelled while it was in flight.
    Cancelled,
    /// The call is keyed, and was given neither a key nor entropy.
    NoKey,
    /// The key is invalid, or the call was given two.
    Key(KeyError),
    /// The snapshot is of a call that succeeded, so there is nothing to resume.
    AlreadyDone,
}

impl<E: fmt::Display> fmt::Display for Cause<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(error) => return error.fmt(f),
            Self::Key(error) => return error.fmt(f),
            Self::TimedOut => "it timed out",
            Self::Cancelled => "it was cut off",
            Self::NoKey => "a keyed call needs `Options::key`, or entropy from `Retry::keys`",
            Self::AlreadyDone => "the saved call had already succeeded",
        })
    }
}

/// A call that gave up: why, what it may have done, and what its last attempt met.
///
/// `E` is an attempt's error. `R` is the response, where the call was an HTTP request.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Error<E, R = Infallible> {
    pub(crate) failure: Failure,
    pub(crate) cause: Option<Cause<E>>,
    pub(crate) entropy: Option<[u8; 16]>,
    pub(crate) response: Option<R>,
}

impl<E, R> Error<E, R> {
    /// Why no further attempt was made.
    pub const fn reason(&self) -> Reason {
        self.failure.reason()
    }

    /// What the whole call may have done on the server.
    pub const fn effect(&self) -> Effect {
        self.failure.effect()
    }

    /// How many attempts were made. One that was blocked locally does not count.
    pub const fn attempts(&self) -> u32 {
        self.failure.attempts()
    }

    /// The wait that the last response asked for.
    pub fn hint(&self) -> Option<Duration> {
        self.failure.hint()
    }

    /// The key, if it was generated. A later call with it cannot duplicate this one's work.
    pub fn generated_key(&self) -> Option<Key> {
        self.entropy.map(Key::from_entropy)
    }

    /// What the last attempt met. `None` if the call ended before it came to one.
    pub const fn last_cause(&self) -> Option<&Cause<E>> {
        self.cause.as_ref()
    }

    /// The last attempt's response, with as much of its body as arrived and fitted.
    pub const fn response(&self) -> Option<&R> {
        self.response.as_ref()
    }
}

impl<E, R> From<Error<E, R>> for Failure {
    /// The part that borrows nothing.
    fn from(error: Error<E, R>) -> Self {
        error.failure
    }
}

impl<E: fmt::Display, R> fmt::Display for Error<E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)?;
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, " ({cause})"))
    }
}

impl<E: fmt::Debug + fmt::Display, R: fmt::Debug> core::error::Error for Error<E, R> {}
