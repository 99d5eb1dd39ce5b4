//! What the user's hooks are shown.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode, Uri};
use redrive::Effect;

use crate::redact::Redacted;

/// A request that is about to leave, after any wait. See [`Retry::before_attempt`].
///
/// [`Retry::before_attempt`]: crate::Retry::before_attempt
#[non_exhaustive]
pub struct Draft<'a> {
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// The request's method.
    pub method: &'a Method,
    /// Where it goes. A signature may be added to the query.
    pub uri: &'a mut Uri,
    /// Its headers. Changes last for this attempt, and the key cannot be changed.
    pub headers: &'a mut HeaderMap,
    /// Its body, unless that is a stream.
    pub body: Option<&'a [u8]>,
}

/// A response, for the user's own rule. See [`Retry::response_rule`].
///
/// [`Retry::response_rule`]: crate::Retry::response_rule
#[non_exhaustive]
pub struct Reply<'a> {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// As much of its body as was read. That is nothing for a streamed success.
    pub body: &'a [u8],
}

/// A failed attempt that will be followed by another. See [`Retry::on_retry`].
///
/// It displays as one line, such as `attempt 1 got 503 Service Unavailable; retrying in 200 ms`.
///
/// [`Retry::on_retry`]: crate::Retry::on_retry
#[non_exhaustive]
pub struct Retrying<'a> {
    /// The failed attempt's number, from 1.
    pub attempt: u32,
    /// Its response's status, if it got one.
    pub status: Option<StatusCode>,
    /// Its error, if it met one.
    pub error: Option<&'a (dyn Error + 'static)>,
    /// The wait that the server asked for.
    pub hint: Option<Duration>,
    /// The wait that follows. What calls share may lengthen it.
    pub wait: Duration,
    /// What the call may have done so far.
    pub effect: Effect,
}

impl fmt::Display for Retrying<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt {} ", self.attempt)?;
        match (self.status, self.error.map(|error| Redacted(error.to_string()))) {
            (Some(status), None) => write!(f, "got {status}")?,
            (Some(status), Some(error)) => write!(f, "got {status} ({error})")?,
            (None, Some(error)) => write!(f, "failed ({error})")?,
            (None, None) => f.write_str("failed")?,
        }
        if let Some(hint) = self.hint {
            write!(f, ", which asks for {}", redrive::Millis::from(hint))?;
        }
        write!(f, "; retrying in {}", redrive::Millis::from(self.wait))
    }
}

impl fmt::Debug for Retrying<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Retrying({self})")
    }
}

impl fmt::Debug for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Draft");
        debug.field("attempt", &self.attempt).field("method", self.method);
        debug.field("host", &self.uri.host()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Reply<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}
