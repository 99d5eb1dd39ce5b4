//! The error of a call that gave up.

use std::any::Any;
use std::time::Duration;
use std::{fmt, io};

use redrive::{Effect, Failure, Key, Reason, TimeLimit};
#[cfg(feature = "http")]
use {
    bytes::Bytes,
    http::{Response, StatusCode},
};

use crate::cause::{CallerError, Interruption, as_standard, causes, describe};
use crate::redact::Redacted;
use crate::{BoxError, Report};

/// A call that gave up: why, what it may have done, and the last error that it met.
///
/// `E` is the error of the function that was retried. An HTTP call's is a [`BoxError`].
///
/// `?` turns this into a `Box<dyn Error>` or an `anyhow::Error`, and into an `io::Error` if `E` is
/// one. Neither its message nor its `Debug` form holds a response's headers or body, or a URL's
/// query or password.
pub struct Error<E = BoxError>(Box<Inner<E>>);

struct Inner<E> {
    report: Report,
    interruption: Option<Interruption>,
    last: Option<CallerError<E>>,
    #[cfg(feature = "http")]
    response: Option<Response<Bytes>>,
}

impl<E> Error<E> {
    /// `report` must be that of a call that gave up.
    #[cold]
    pub(crate) fn new(
        report: Report,
        interruption: Option<Box<Interruption>>,
        last: Option<CallerError<E>>,
    ) -> Self {
        Self(Box::new(Inner {
            report,
            interruption: interruption.map(|interruption| *interruption),
            last,
            #[cfg(feature = "http")]
            response: None,
        }))
    }

    #[cfg(feature = "http")]
    pub(crate) fn with_response(mut self, response: Response<Bytes>) -> Self {
        self.0.response = Some(response);
        self
    }

    /// A call that cannot start. A resumed one keeps the `effect` that it had.
    #[cold]
    pub(crate) fn refused(cause: BoxError, effect: Effect) -> Self {
        Self::new(Report::rejected(effect), Some(Box::new(Interruption::Blocked(cause))), None)
    }

    pub(crate) fn failure(&self) -> Failure {
        self.0.report.failure.expect("a success is no error")
    }

    /// Why no further attempt was made.
    pub fn reason(&self) -> Reason {
        self.failure().reason()
    }

    /// What the whole call may have done on the server.
    pub fn effect(&self) -> Effect {
        self.0.report.effect()
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> u32 {
        self.0.report.attempts()
    }

    /// The wait that the last response asked for.
    pub fn hint(&self) -> Option<Duration> {
        self.0.report.hint()
    }

    /// The key that every attempt carried.
    pub fn key(&self) -> Option<Key> {
        self.0.report.key()
    }

    /// The limit that cut the last attempt, if it timed out.
    pub fn time_limit(&self) -> Option<TimeLimit> {
        match self.0.interruption {
            Some(Interruption::TimedOut(limit)) => Some(limit),
            _ => None,
        }
    }

    /// The last error that any attempt met. It is kept when a later attempt times out or is held
    /// back.
    pub fn last_error(&self) -> Option<&E> {
        self.0.last.as_ref().map(|own| &own.0)
    }

    /// As [`Error::last_error`], by value.
    pub fn into_last_error(self) -> Option<E> {
        self.0.last.map(|own| own.0)
    }

    /// The last attempt's status, if it got a response.
    #[cfg(feature = "http")]
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
    }

    /// The last attempt's response. If its body is incomplete, the message says why.
    #[cfg(feature = "http")]
    pub fn response(&self) -> Option<&Response<Bytes>> {
        self.0.response.as_ref()
    }

    /// The call's report, as a final response would carry it.
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// This error with its last error in a box, as an HTTP call's is. Its `source` is then that
    /// error with all its causes.
    pub fn boxed(self) -> Error
    where
        E: Into<BoxError>,
    {
        let inner = *self.0;
        let (report, interruption, last) =
            (inner.report, inner.interruption, inner.last.map(|own| CallerError(own.0.into())));
        Error(Box::new(Inner {
            report,
            interruption,
            last,
            #[cfg(feature = "http")]
            response: inner.response,
        }))
    }
}

impl Error {
    /// The last error as its own type, such as `reqwest::Error`, for an error type of yours that
    /// holds one.
    ///
    /// # Errors
    /// This error, unchanged, if it has no last error of that type.
    pub fn downcast_last_error<T: std::error::Error + 'static>(mut self) -> Result<T, Self> {
        match self.0.last.take().map(|CallerError(error)| error.downcast()) {
            Some(Ok(error)) => Ok(*error),
            other => {
                self.0.last = other.and_then(Result::err).map(CallerError);
                Err(self)
            }
        }
    }

    /// The error of a call that was blocked locally before its first attempt, such as by a guard.
    pub fn rejected(cause: impl Into<BoxError>) -> Self {
        Self::new(Report::rejected(Effect::NotApplied), None, Some(CallerError(cause.into())))
    }
}

/// The failure of an `Error<E>` that `error` is, or has among its causes.
pub(crate) fn find_failure<E: fmt::Debug + fmt::Display + 'static>(
    error: &dyn Any,
) -> Option<Failure> {
    let in_causes = || causes(as_standard(error)?).find_map(|cause| cause.downcast_ref());
    error.downcast_ref::<Error<E>>().or_else(in_causes).map(Error::failure)
}

impl From<Error<io::Error>> for Error {
    fn from(error: Error<io::Error>) -> Self {
        error.boxed()
    }
}

impl From<Error<io::Error>> for io::Error {
    /// It has the kind of the last error, or `TimedOut` if the last attempt did.
    fn from(error: Error<io::Error>) -> Self {
        let timed_out = error.time_limit().map(|_| io::ErrorKind::TimedOut);
        let kind = timed_out.or(error.last_error().map(Self::kind));
        Self::new(kind.unwrap_or(io::ErrorKind::Other), error.boxed())
    }
}

impl<E: fmt::Debug + fmt::Display + 'static> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner { report, interruption, last, .. } = &*self.0;
        #[cfg(not(feature = "http"))]
        let response = None;
        #[cfg(feature = "http")]
        let response = self.status().map(|status| match status.as_u16() {
            301..=303 | 307 | 308 => format!("last response: {status}, a redirect not followed"),
            _ => format!("last response: {status}"),
        });
        let last = last.as_ref().map(|error| format!("last error: {}", describe(error.as_error())));
        let met = Vec::from_iter(
            [response, interruption.as_ref().map(Interruption::to_string), last]
                .into_iter()
                .flatten(),
        );
        report.fmt(f)?;
        if met.is_empty() { Ok(()) } else { write!(f, " ({})", Redacted(met.join("; "))) }
    }
}

impl<E: fmt::Debug> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Error");
        #[cfg(feature = "http")]
        debug.field("status", &self.status());
        debug
            .field("reason", &self.reason())
            .field("effect", &self.effect())
            .field("attempts", &self.attempts())
            .field("hint", &self.hint())
            .field("key", &self.key())
            .field("interruption", &Redacted(format!("{:?}", self.0.interruption)))
            .field("last_error", &Redacted(format!("{:?}", self.0.last)))
            .finish()
    }
}

impl<E: fmt::Debug + fmt::Display + 'static> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.0.interruption {
            Some(Interruption::Blocked(error)) => Some(&**error),
            _ => self.0.last.as_ref().map(CallerError::as_error),
        }
    }
}
