//! A wait that a server asked for.

use crate::time::{Millis, UnixTime};

/// Of two hints, the greater counts: a wait that is known, and then the longer one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Hint {
    #[default]
    None,
    /// An instant, with no clock to measure it against.
    Unmeasured,
    After(Millis),
}

impl Hint {
    /// A wait in milliseconds, which saturates.
    pub(crate) fn after(millis: u64) -> Self {
        Self::After(Millis(crate::time::saturate(millis)))
    }

    pub(crate) fn until(instant: UnixTime, clock: Option<UnixTime>) -> Self {
        clock.map_or(Self::Unmeasured, |clock| Self::After(Millis(instant.since(clock))))
    }

    /// This hint if there is one, and otherwise `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        if self == Self::None { other } else { self }
    }

    /// How long to wait for it. One that cannot be measured gets the backoff's `cap`.
    pub(crate) fn wait(self, cap: u32) -> u32 {
        match self {
            Self::None => 0,
            Self::Unmeasured => cap,
            Self::After(Millis(wait)) => wait,
        }
    }

    #[inline]
    pub(crate) fn measured(self) -> Option<Millis> {
        match self {
            Self::After(wait) => Some(wait),
            Self::None | Self::Unmeasured => None,
        }
    }
}
