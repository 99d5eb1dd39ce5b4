//! The server's side of a storm: what it is asked, and what it does.

use std::time::Duration;

use fastrand::Rng;

use crate::Scenario;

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
    /// A number from 0 to just under 1, drawn from the run's seed.
    pub luck: f64,
}

/// What the server does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reply {
    pub(crate) met: Met,
    pub(crate) applied: bool,
    pub(crate) after: Duration,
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
    pub const DROPPED: Self = Self { met: Met::Silence, applied: false, after: Duration::MAX };
    /// Refuses the connection.
    pub const REFUSED: Self = Self { met: Met::Refused, applied: false, after: Duration::ZERO };

    /// Answers at once. A 2xx does the work, even if the client has stopped waiting.
    pub fn status(status: u16) -> Self {
        let met = Met::Response(status, None);
        Self { met, applied: met.is_success(), after: Duration::ZERO }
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
}

/// The server that a scenario describes.
pub(crate) fn model(scenario: Scenario, mut rng: Rng) -> impl FnMut(&Request) -> Reply {
    let (mut free_at, mut second, mut admitted) = (0f64, 0, 0);
    let idle = Duration::from_secs_f64(scenario.latency);
    let refusal = move |status| match scenario.retry_after {
        0.0 => Reply::status(status),
        hint => Reply::status(status).retry_after(Duration::from_secs_f64(hint)),
    };
    move |request| {
        let now = request.at.as_secs_f64();
        if scenario.is_down(now) {
            return if scenario.silent { Reply::DROPPED } else { refusal(503).after(idle) };
        }
        if scenario.quota > 0 {
            if second != request.at.as_secs() {
                (second, admitted) = (request.at.as_secs(), 0);
            }
            if admitted == scenario.quota {
                return refusal(429).after(idle);
            }
            admitted += 1;
        }
        let mut latency = idle;
        if scenario.capacity > 0.0 {
            free_at = free_at.max(now) + 1.0 / scenario.capacity;
            let queued = Duration::try_from_secs_f64(free_at - now).unwrap_or(Duration::MAX);
            latency = latency.saturating_add(queued);
        }
        if request.luck < scenario.flaky {
            refusal(503).after(latency)
        } else if rng.f64() < scenario.lossy {
            Reply::LOST
        } else {
            Reply::status(200).after(latency)
        }
    }
}
