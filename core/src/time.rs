//! The three kinds of time: a span, a reading of a monotonic clock, and a date.

use core::fmt;
use core::time::Duration;

/// A span that the machine asks for, in whole milliseconds. It converts into a [`Duration`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Millis(pub u32);

impl Millis {
    /// The longest span. As a timeout, it means that there is none.
    pub const MAX: Self = Self(u32::MAX);

    /// Rounds up, so that a wait is never cut short, and saturates.
    pub(crate) const fn ceil(span: Duration) -> Self {
        let part = span.subsec_nanos().div_ceil(1_000_000) as u64;
        let total = span.as_secs().saturating_mul(1000).saturating_add(part);
        Self(if total > u32::MAX as u64 { u32::MAX } else { total as u32 })
    }
}

#[inline(always)]
pub(crate) fn saturate(value: u64) -> u32 {
    u32::try_from(value).unwrap_or(u32::MAX)
}

impl From<Millis> for Duration {
    #[inline]
    fn from(Millis(ms): Millis) -> Self {
        // Not `from_millis`, which links a 64-bit division into 32-bit firmware.
        Self::new(u64::from(ms / 1000), ms % 1000 * 1_000_000)
    }
}

impl From<Duration> for Millis {
    /// Rounds up and saturates.
    fn from(span: Duration) -> Self {
        Self::ceil(span)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (0, ms) => write!(f, "{ms} ms"),
            (s, 0) => write!(f, "{s} s"),
            (s, ms) if ms % 100 == 0 => write!(f, "{s}.{} s", ms / 100),
            (s, ms) => write!(f, "{s}.{ms:03} s"),
        }
    }
}

/// A reading of a monotonic millisecond clock. It may start anywhere and may wrap.
///
/// Two readings that one call sees in a row must be less than 49 days apart. A reading up to a
/// minute behind the one before it counts as no time passing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tick(pub u32);

impl Tick {
    /// The reading `span` later.
    #[inline]
    #[must_use]
    pub const fn after(self, span: Millis) -> Self {
        Self(self.0.wrapping_add(span.0))
    }

    /// The time from `earlier` to this reading.
    #[inline]
    pub const fn since(self, earlier: Self) -> Millis {
        Millis(if self.is_past(earlier) { self.0.wrapping_sub(earlier.0) } else { 0 })
    }

    /// Whether this reading is neither equal to `earlier` nor a little behind it.
    #[inline]
    pub(crate) const fn is_past(self, earlier: Self) -> bool {
        self.0.wrapping_sub(earlier.0).wrapping_sub(1) < 0xfffe_ffff
    }
}

/// A wall-clock time. It is needed only for hints that name an instant, and for snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct UnixTime(pub(crate) i64);

impl UnixTime {
    /// No clock that was ever set reads less than 10⁹ s, which was in 2001.
    pub(crate) const PLAUSIBLE: Self = Self::from_secs(1_000_000_000);

    /// Seconds since 1970.
    #[inline]
    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1000))
    }

    /// Milliseconds since 1970.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since 1970.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time from `earlier` to this one: zero if negative, and saturating.
    pub(crate) fn since(self, earlier: Self) -> u32 {
        if self <= earlier {
            return 0;
        }
        saturate(self.0.wrapping_sub(earlier.0) as u64)
    }
}

#[cfg(feature = "std")]
impl From<std::time::SystemTime> for UnixTime {
    fn from(time: std::time::SystemTime) -> Self {
        let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        match time.duration_since(std::time::UNIX_EPOCH) {
            Ok(after) => Self(millis(after)),
            Err(before) => Self(-millis(before.duration())),
        }
    }
}
