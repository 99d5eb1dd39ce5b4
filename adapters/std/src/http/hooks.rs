//! What the user's hooks are shown of requests and responses.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode, Uri};
use redrive::Effect;

/// A request that is about to leave, after any wait. See [`Retry::before_attempt`].
///
/// [`Retry::before_attempt`]: crate::Retry::before_attempt
#[non_exhaustive]
pub struct Draft<'a> {
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// How long redrive will wait for the answer, if a timeout or a deadline is set.
    pub time_left: Option<Duration>,
    /// What the earlier attempts may have done.
    pub effect: Effect,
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
    /// The request's method.
    pub method: &'a Method,
    /// The request's URL, or where redrive followed it to.
    pub uri: &'a Uri,
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// As much of its body as was read. That is nothing for a streamed success.
    pub body: &'a [u8],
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
