//! Why a call gave up, and how that is put to a person.

use core::fmt;
use core::time::Duration;

use crate::{Effect, Millis, Safety};

/// Why a call gave up. Where several reasons hold, the one listed first wins.
// Snapshots store the position of a variant: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Reason {
    /// The caller cancelled it.
    Cancelled,
    /// It was blocked locally: by a guard, an invalid key, or a body that could not be built.
    Rejected,
    /// The server knows its key from a different request.
    KeyConflict,
    /// Another try would meet the same failure.
    NotRetryable,
    /// Another try could do the work twice.
    UnsafeToRepeat,
    /// The policy allows no more retries.
    AttemptsExhausted,
    /// Its body was a stream, which the first attempt used up.
    NotReplayable,
    /// The server asked for a longer wait than the policy accepts, at once or in all.
    HintTooLong,
    /// The next attempt would start at or past the deadline.
    Deadline,
    /// The server may have forgotten its key.
    KeyExpired,
    /// The retry budget or the circuit breaker held it back.
    Overloaded,
    /// An attempt with no time limit was silent for ten minutes.
    Silent,
}

impl Reason {
    /// The name in logs and JSON, such as `unsafe_to_repeat`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Rejected => "rejected",
            Self::KeyConflict => "key_conflict",
            Self::NotRetryable => "not_retryable",
            Self::UnsafeToRepeat => "unsafe_to_repeat",
            Self::AttemptsExhausted => "attempts_exhausted",
            Self::NotReplayable => "not_replayable",
            Self::HintTooLong => "hint_too_long",
            Self::Deadline => "deadline",
            Self::KeyExpired => "key_expired",
            Self::Overloaded => "overloaded",
            Self::Silent => "silent",
        }
    }
}

/// A call that gave up: why, and what it may have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Failure {
    pub(crate) reason: Reason,
    pub(crate) effect: Effect,
    pub(crate) safety: Safety,
    pub(crate) attempts: u32,
    pub(crate) hint: Option<Millis>,
    pub(crate) max_hint: Millis,
}

impl Failure {
    /// The failure of a call that was blocked locally before its first attempt. `effect` is what
    /// it had done before it was stored, if it is being resumed.
    pub const fn rejected(effect: Effect) -> Self {
        let (reason, safety) = (Reason::Rejected, Safety::Once);
        Self { reason, effect, safety, attempts: 0, hint: None, max_hint: Millis(0) }
    }

    /// Why no further attempt was made.
    pub const fn reason(&self) -> Reason {
        self.reason
    }

    /// What the whole call may have done on the server.
    pub const fn effect(&self) -> Effect {
        self.effect
    }

    /// How many attempts were made. One that was blocked locally does not count.
    pub const fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The wait that the last response asked for.
    pub fn hint(&self) -> Option<Duration> {
        self.hint.map(Duration::from)
    }

    /// Whether a retrying call around this one must give up too. It need not if this one made a
    /// single attempt, because its retries are off or it saw no use in another.
    pub const fn binds_outer_call(&self) -> bool {
        self.attempts > 1
            || !matches!(self.reason, Reason::NotRetryable | Reason::AttemptsExhausted)
    }

    /// This failure's message, with the time that the call took.
    pub fn after(&self, elapsed: Duration) -> impl fmt::Display + use<> {
        Message(*self, Some(elapsed.into()))
    }
}

struct Message(Failure, Option<Millis>);

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { reason, effect, safety, attempts, hint, max_hint } = self.0;
        match attempts {
            0 => f.write_str("gave up before any attempt")?,
            1 => f.write_str("gave up after 1 attempt")?,
            _ => write!(f, "gave up after {attempts} attempts")?,
        }
        if let (Some(elapsed), 1..) = (self.1, attempts) {
            write!(f, " in {elapsed}")?;
        }
        f.write_str(match reason {
            Reason::Cancelled => ": the call was cancelled",
            Reason::Rejected => ": the request was blocked locally",
            Reason::KeyConflict if effect == Effect::NotApplied => {
                ": the key belongs to a different request, so use a new one"
            }
            // That request may be this call's own earlier attempt, and a new key would repeat it.
            Reason::KeyConflict => ": the server knows the key from a request that differs",
            Reason::NotRetryable => ": another try would fail the same way",
            Reason::UnsafeToRepeat => ": the request is not safe to repeat",
            Reason::AttemptsExhausted => ": no retry is left",
            Reason::NotReplayable => ": the body is a stream that cannot be sent again",
            Reason::HintTooLong => "",
            Reason::Deadline => ": the deadline leaves no time for another try",
            Reason::KeyExpired => ": the server may have forgotten the key",
            Reason::Overloaded => ": the server is failing too often, so try later",
            Reason::Silent => {
                ": the server is silent; set a timeout to retry sooner or wait longer"
            }
        })?;
        match (reason, hint) {
            (Reason::HintTooLong, Some(hint)) => {
                write!(f, ": the server asks for a wait of {hint}, ")?;
                if hint > max_hint {
                    write!(f, "over the limit of {max_hint}")?;
                } else {
                    // The limit is on the sum of the hints, or is a nested call's.
                    f.write_str("which is more than the call has left")?;
                }
            }
            (_, Some(hint)) => write!(f, ", and the server asks for a wait of {hint}")?,
            (_, None) => {}
        }
        // A read has nothing to apply.
        if safety == Safety::Read { Ok(()) } else { write!(f, "; {effect}") }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Message(*self, None).fmt(f)
    }
}

impl core::error::Error for Failure {}
