//! What a storm's server is asked, and what it can do.

use std::time::Duration;

/// One request as it reaches the server.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The call that it belongs to, counted from 0 across the fleet.
    pub call: u64,
    /// Which of that call's attempts it is, from 1.
    pub attempt: u32,
    /// The time since the run began.
    pub at: Duration,
    /// How long its client will wait.
    pub timeout: Duration,
    /// A number from 0 to just under 1, drawn from the run's seed.
    pub luck: f64,
    /// Whether it goes to the scenario's broken endpoint.
    pub broken: bool,
}

/// What the server does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reply {
    pub(crate) met: Met,
    pub(crate) applied: bool,
    pub(crate) after: Duration,
    pub(crate) quota: Option<QuotaHeaders>,
}

/// What a response says of the server's quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuotaHeaders {
    /// How many requests the whole quota is.
    pub limit: u32,
    /// How many are left.
    pub remaining: u32,
    /// When it is whole again, in whole seconds since the run began.
    pub reset_at: Duration,
}

/// How an attempt ended, as its client sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Met {
    /// A response, with its status and its `Retry-After`.
    Response(u16, Option<Duration>),
    /// The connection was refused.
    Refused,
    /// Nothing came within the timeout.
    Silence,
}

impl Met {
    /// Whether this is a 2xx response.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Response(200..=299, _))
    }
}

impl Reply {
    /// Does the work, but the answer never arrives.
    pub const LOST: Self = Self { applied: true, ..Self::DROPPED };
    /// Neither does the work nor answers.
    pub const DROPPED: Self =
        Self { met: Met::Silence, applied: false, after: Duration::MAX, quota: None };
    /// Refuses the connection.
    pub const REFUSED: Self = Self { met: Met::Refused, after: Duration::ZERO, ..Self::DROPPED };

    /// Answers at once. A 2xx does the work, even if the client has stopped waiting.
    pub fn status(status: u16) -> Self {
        let met = Met::Response(status, None);
        Self { met, applied: met.is_success(), after: Duration::ZERO, quota: None }
    }

    /// The client learns of it only after this long.
    pub fn after(self, latency: Duration) -> Self {
        Self { after: self.after.max(latency), ..self }
    }

    /// Adds a `Retry-After`, if this is a response.
    pub fn retry_after(self, hint: Duration) -> Self {
        match self.met {
            Met::Response(status, _) => Self { met: Met::Response(status, Some(hint)), ..self },
            Met::Refused | Met::Silence => self,
        }
    }

    /// Does the work whatever the answer, as behind a proxy that gives up with a 504.
    pub fn applied(self) -> Self {
        Self { applied: true, ..self }
    }

    /// What a client with this timeout sees, and when.
    pub(crate) fn within(self, timeout: Duration) -> (Met, Duration) {
        if self.after > timeout { (Met::Silence, timeout) } else { (self.met, self.after) }
    }
}
