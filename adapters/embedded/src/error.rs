//! What the caller learns from a call that gave up.

use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

use redrive::{Effect, Failure, Key, KeyError, Millis, OtherWrite, Reason, ResumeError, TimeLimit};

/// Why a call was rejected before its first attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Rejection {
    /// The call is keyed, and was given neither a key nor entropy.
    NoKey,
    /// The key is invalid, or the call was given two.
    Key(KeyError),
    /// The snapshot cannot be resumed.
    Resume(ResumeError),
    /// The call is resumable, and another write is unfinished.
    OtherWrite(OtherWrite),
    /// The HTTP request cannot be written. [`Error::last_error`] says why.
    Request,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKey => {
                f.write_str("a keyed call needs `Options::key`, or entropy from `Retry::keys`")
            }
            Self::Key(error) => error.fmt(f),
            Self::Resume(error) => error.fmt(f),
            Self::OtherWrite(error) => error.fmt(f),
            Self::Request => f.write_str("the request is invalid"),
        }
    }
}

/// A call that gave up: why, what it may have done, and the last error that it met.
///
/// `E` is an attempt's error. `R` is the response, where the call was an HTTP request.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Error<E, R = Infallible> {
    pub(crate) failure: Failure,
    pub(crate) retry_in: Option<Millis>,
    pub(crate) last_error: Option<E>,
    pub(crate) time_limit: Option<TimeLimit>,
    pub(crate) rejection: Option<Rejection>,
    pub(crate) entropy: Option<[u8; 16]>,
    pub(crate) response: Option<R>,
}

impl<E, R> Error<E, R> {
    pub(crate) fn rejected(rejection: Rejection) -> Self {
        Self {
            failure: Failure::rejected(Effect::NotApplied),
            retry_in: None,
            last_error: None,
            time_limit: None,
            rejection: Some(rejection),
            entropy: None,
            response: None,
        }
    }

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

    /// The wait that the server asked for, or what is left of one that it gave an earlier call.
    pub fn hint(&self) -> Option<Duration> {
        self.failure.hint()
    }

    /// How long to sleep before making this call again. `None` if that would fail the same way,
    /// or could do the work twice. A keyed call that may have been applied can be made again only
    /// if it is [resumable](crate::Options::resumable).
    pub fn retry_in(&self) -> Option<Duration> {
        self.retry_in.map(Duration::from)
    }

    /// The key, if it was generated. A later call with it cannot duplicate this one's work.
    ///
    /// The caller's own key is not copied here, as it would add 256 bytes to every result.
    pub fn generated_key(&self) -> Option<Key> {
        self.entropy.map(Key::from_entropy)
    }

    /// The limit that cut the last attempt, if it timed out.
    pub const fn time_limit(&self) -> Option<TimeLimit> {
        self.time_limit
    }

    /// Why the call could not start, if it could not.
    pub const fn rejection(&self) -> Option<Rejection> {
        self.rejection
    }

    /// The last error that any attempt met. It is kept when a later attempt times out.
    pub const fn last_error(&self) -> Option<&E> {
        self.last_error.as_ref()
    }

    /// As [`Error::last_error`], by value.
    pub fn into_last_error(self) -> Option<E> {
        self.last_error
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
        match (self.time_limit, &self.last_error, self.rejection) {
            (Some(limit), Some(error), _) => {
                write!(f, " (the attempt timed out at {limit}; last error: {error})")
            }
            (Some(limit), None, _) => write!(f, " (the attempt timed out at {limit})"),
            (None, Some(error), _) => write!(f, " (last error: {error})"),
            (None, None, Some(rejection)) => write!(f, " ({rejection})"),
            (None, None, None) => Ok(()),
        }
    }
}

impl<E: fmt::Debug + fmt::Display, R: fmt::Debug> core::error::Error for Error<E, R> {}
