//! What an origin remembers about a call between two steps. The call itself never reads it.

use core::num::NonZeroU8;

use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Notes {
    pub(crate) fare: Fare,
    pub(crate) stage: Stage,
    /// Which run of that stage's slots the call has booked one of.
    pub(crate) booking: Option<NonZeroU8>,
    /// What the next attempt last had to wait for.
    pub(crate) holdup: Option<Holdup>,
    /// Since when the next attempt has been due, once it has been held up.
    pub(crate) due_since: Tick,
    /// How long the call had lasted when the next attempt fell due.
    pub(crate) age: u32,
    /// The latest attempt's place among those counted against a quota, or 0 if it was not counted.
    pub(crate) place: u32,
}

impl Notes {
    pub(crate) const BLANK: Self = Self {
        fare: Fare::Free,
        stage: Stage::Account,
        booking: None,
        holdup: None,
        due_since: Tick(0),
        age: 0,
        place: 0,
    };
}

/// How a call's next attempt is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Fare {
    /// It follows no failure that this origin saw.
    Free,
    /// Paid when the failure came, out of earnings that would have overflowed before the retry.
    Prepaid,
    AfterFailure,
    AfterThrottle,
    AfterTimeout,
    /// Only the default's guess at a timeout ended the attempt, which may have been going well.
    AfterCut,
}

/// The slot that an attempt needs next. It gets them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Stage {
    Account,
    Server,
    Declared,
    Ready,
}

impl Stage {
    pub(crate) fn next(self) -> Self {
        match self {
            Self::Account => Self::Server,
            Self::Server => Self::Declared,
            Self::Declared | Self::Ready => Self::Ready,
        }
    }
}

/// Why an [`Origin`](crate::Origin) makes an attempt wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Holdup {
    /// The server's answers are slow, as they are when requests stand in a queue.
    Queueing,
    /// The server has been failing requests.
    Failing,
    /// A rate limit has been turning requests away.
    Throttled,
    /// The quota that the server advertised is used up.
    Quota,
    /// The policy declares a rate.
    Declared,
    /// The budget cannot pay for a retry.
    Budget,
}

impl Holdup {
    /// The name in logs, such as `throttled`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Queueing => "queueing",
            Self::Failing => "failing",
            Self::Throttled => "throttled",
            Self::Quota => "quota",
            Self::Declared => "declared",
            Self::Budget => "budget",
        }
    }
}
