//! A wait that a server asked for.

use crate::{Millis, UnixTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Hint {
    None,
    /// An instant, with no clock to measure it against.
    Unmeasured,
    After(Millis),
}

impl Hint {
    /// `millis` is a wait, unless it is known to be an instant or is Unix time near the clock.
    #[inline]
    pub(crate) fn new(millis: i64, is_instant: bool, clock: Option<UnixTime>) -> Self {
        const DAY: i64 = 86_400_000;
        let time = UnixTime(millis);
        let is_near = |clock: UnixTime| (-DAY..=DAY).contains(&millis.wrapping_sub(clock.0));
        let from = match clock {
            Some(clock) if is_instant || (time >= UnixTime::PLAUSIBLE && is_near(clock)) => clock,
            None if is_instant => return Self::Unmeasured,
            _ => UnixTime(0),
        };
        Self::After(Millis(time.since(from)))
    }

    #[inline]
    pub(crate) fn measured(self) -> Option<Millis> {
        match self {
            Self::After(wait) => Some(wait),
            Self::None | Self::Unmeasured => None,
        }
    }

    /// Keeps the longer wait.
    #[inline]
    pub(crate) fn widen(&mut self, other: Self) {
        match (other, *self) {
            (Self::After(wait), Self::After(longest)) if wait <= longest => {}
            (Self::After(_), _) | (_, Self::None) => *self = other,
            _ => {}
        }
    }
}
