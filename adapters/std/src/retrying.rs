//! What the user's hook is shown of a failed attempt.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use redrive::Effect;

use crate::cause::describe;
use crate::redact::Redacted;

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
    #[cfg(feature = "http")]
    pub status: Option<http::StatusCode>,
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
        #[cfg(feature = "http")]
        let status = self.status;
        #[cfg(not(feature = "http"))]
        let status = None::<u16>;
        match (status, self.error.map(|error| Redacted(describe(error)))) {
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
