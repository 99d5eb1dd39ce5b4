//! Sums of wall times, the only times that mean the same after a restart or on another server.

use std::time::Duration;

use redrive::UnixTime;

/// Rounds up and saturates.
pub(crate) fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

pub(crate) fn after(time: UnixTime, span: Duration) -> UnixTime {
    UnixTime::from_millis(time.as_millis().saturating_add(millis(span)))
}
