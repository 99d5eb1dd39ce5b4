//! The ways in which the server fails a request, and their names.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// One step of a script: how the next request fails, or when the client crashes.
///
/// Its text, which is given with each, is what `REDRIVE_FAULTS` lists. Times there are seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerFault {
    /// `ok:N`. No fault: this many requests are served well.
    Pass(u32),
    /// `refused`. The connection is refused, and nothing is sent.
    Refused,
    /// `cut-request`. The connection breaks after the first piece of the request's body.
    CutRequest,
    /// `lost-before`. The connection breaks after the whole request, and the work is not done.
    LostBefore,
    /// `lost-after`. The work is done, and the connection breaks before the response.
    LostAfter,
    /// `cut-response`. The work is done, and the response breaks off halfway through its body.
    CutResponse,
    /// `slow:T`. The work takes this long, and is done even if the client leaves.
    Slow(Duration),
    /// `503-before`. The response is this 5xx, and the work is not done.
    ErrorBefore(u16),
    /// `503-after`. The work is done, and a proxy answers with this 5xx.
    ErrorAfter(u16),
    /// `throttled:T`. A 429 with this `Retry-After`, rounded up to a second.
    Throttled(Duration),
    /// `unavailable:T`. A 503 with this `Retry-After`, rounded up to a second.
    Unavailable(Duration),
    /// `outage:T`. This request gets a 503, and so does every other for this long.
    Outage(Duration),
    /// `twice`. The request arrives twice at once, and the client gets the second one's answer.
    /// Seeds draw it after [`duplicating_requests`](super::FaultTest::duplicating_requests).
    Twice,
    /// `token-expired`. This request gets a 401, and so does every later one with the same
    /// `Authorization`. Seeds draw it after [`expiring_tokens`](super::FaultTest::expiring_tokens).
    TokenExpired,
    /// `crash:N:T`. The client crashes, and requests are served well until it does. Seeds draw it
    /// for a client in [`restarting`](super::FaultyServer::restarting).
    Crash {
        /// How many awaits it gets past first, from when the step before was used.
        after: u32,
        /// How long it takes to start again.
        down: Duration,
    },
}

impl fmt::Display for ServerFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass(requests) => write!(f, "ok:{requests}"),
            Self::Refused => f.write_str("refused"),
            Self::CutRequest => f.write_str("cut-request"),
            Self::LostBefore => f.write_str("lost-before"),
            Self::LostAfter => f.write_str("lost-after"),
            Self::CutResponse => f.write_str("cut-response"),
            Self::Slow(time) => write!(f, "slow:{}", time.as_secs_f64()),
            Self::ErrorBefore(status) => write!(f, "{status}-before"),
            Self::ErrorAfter(status) => write!(f, "{status}-after"),
            Self::Throttled(hint) => write!(f, "throttled:{}", hint.as_secs_f64()),
            Self::Unavailable(hint) => write!(f, "unavailable:{}", hint.as_secs_f64()),
            Self::Outage(time) => write!(f, "outage:{}", time.as_secs_f64()),
            Self::Twice => f.write_str("twice"),
            Self::TokenExpired => f.write_str("token-expired"),
            Self::Crash { after, down } => write!(f, "crash:{after}:{}", down.as_secs_f64()),
        }
    }
}

impl FromStr for ServerFault {
    type Err = ParseFaultError;

    fn from_str(text: &str) -> Result<Self, ParseFaultError> {
        parse(&text.trim().to_ascii_lowercase()).ok_or_else(|| ParseFaultError(text.into()))
    }
}

fn parse(text: &str) -> Option<ServerFault> {
    let time = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let status = |text: &str| text.parse().ok().filter(|status| (500..600).contains(status));
    Some(match text.split_once([':', '-']).unwrap_or((text, "")) {
        ("ok", "") => ServerFault::Pass(1),
        ("ok", requests) => ServerFault::Pass(requests.parse().ok()?),
        ("refused", "") => ServerFault::Refused,
        ("cut", "request") => ServerFault::CutRequest,
        ("cut", "response") => ServerFault::CutResponse,
        ("lost", "before") => ServerFault::LostBefore,
        ("lost", "after") => ServerFault::LostAfter,
        ("slow", text) => ServerFault::Slow(time(text)?),
        ("throttled", text) => ServerFault::Throttled(time(text)?),
        ("unavailable", text) => ServerFault::Unavailable(time(text)?),
        ("outage", text) => ServerFault::Outage(time(text)?),
        ("twice", "") => ServerFault::Twice,
        ("token", "expired") => ServerFault::TokenExpired,
        ("crash", text) => {
            let (after, down) = text.split_once(':')?;
            ServerFault::Crash { after: after.parse().ok()?, down: time(down)? }
        }
        (text, "before") => ServerFault::ErrorBefore(status(text)?),
        (text, "after") => ServerFault::ErrorAfter(status(text)?),
        _ => return None,
    })
}

/// Text that names no [`ServerFault`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseFaultError(String);

impl fmt::Display for ParseFaultError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} is not a fault such as ok:1, refused, cut-request, lost-before, lost-after, \
             cut-response, slow:40, 503-before, 502-after, throttled:2, unavailable:2, outage:60, \
             twice, token-expired or crash:3:60",
            self.0
        )
    }
}

impl std::error::Error for ParseFaultError {}
