//! The error of a call that gave up.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use redrive::{Effect, Failure, Key, Reason};

use crate::Report;
use crate::ended::Ended;
use crate::redact::Redacted;

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A call that gave up: why, what it may have done, and what its last attempt met.
///
/// Its `source` is the last attempt's error, which can be downcast. Neither its message nor its
/// `Debug` form holds the response's headers or body, or a URL's query or password.
pub struct Error(Box<Inner>);

struct Inner {
    failure: Failure,
    report: Report,
    response: Option<Response<Bytes>>,
    source: Option<BoxError>,
}

impl Error {
    /// `report` must be that of a call that gave up.
    pub(crate) fn new(
        report: Report,
        response: Option<Response<Bytes>>,
        source: Option<BoxError>,
    ) -> Self {
        let failure = report.failure.expect("a success has a value, and is no error");
        Self(Box::new(Inner { failure, report, response, source }))
    }

    /// The error of a call that was blocked locally before its first attempt, such as by a guard.
    pub fn rejected(cause: impl Into<BoxError>) -> Self {
        let ended = Ended::<()>::refused(cause.into(), None);
        Self::new(ended.report(None, None), None, ended.error)
    }

    /// Why no further attempt was made.
    pub fn reason(&self) -> Reason {
        self.0.failure.reason()
    }

    /// What the whole call may have done on the server.
    pub fn effect(&self) -> Effect {
        self.0.failure.effect()
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> u32 {
        self.0.failure.attempts()
    }

    /// The wait that the last response asked for.
    pub fn hint(&self) -> Option<Duration> {
        self.0.failure.hint()
    }

    /// The key that every attempt carried.
    pub fn key(&self) -> Option<Key> {
        self.0.report.key()
    }

    /// The last attempt's status, if it got a response.
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
    }

    /// The last attempt's response. If its body is incomplete, `source` says why.
    pub fn response(&self) -> Option<&Response<Bytes>> {
        self.0.response.as_ref()
    }

    /// The call's report, as a final response would carry it.
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// The last attempt's error.
    pub fn into_source(self) -> Option<BoxError> {
        self.0.source
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        error.0.failure
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.report.fmt(f)?;
        match self.status() {
            Some(status) if status.is_redirection() && status != StatusCode::NOT_MODIFIED => {
                write!(f, " (last response: {status}, a redirect that is not followed)")
            }
            Some(status) => write!(f, " (last response: {status})"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("reason", &self.reason())
            .field("effect", &self.effect())
            .field("attempts", &self.attempts())
            .field("status", &self.status())
            .field("hint", &self.hint())
            .field("key", &self.key())
            .field("source", &Redacted(format!("{:?}", self.0.source)))
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
