//! Durations as Go prints them, such as `1m30s`, or as people type them, `250 ms`.

use super::text::Text;
use crate::time::{Millis, saturate};

/// A text that is one duration and nothing else.
#[cfg(any(feature = "serde", feature = "json"))]
pub(crate) fn parse(text: &[u8]) -> Option<Millis> {
    super::text::whole(text, duration)
}

/// One or more numbers, each with a unit. The sum saturates.
pub(super) fn duration(text: &mut Text<'_>) -> Option<Millis> {
    let mut total = text.attempt(term)?;
    while let Some(millis) = text.attempt(term) {
        total = total.saturating_add(millis);
    }
    Some(Millis(total))
}

/// In milliseconds, rounded up.
fn term(text: &mut Text<'_>) -> Option<u32> {
    text.blanks();
    let number = text.number()?;
    text.blanks();
    // `ms` comes before `m`, which would take its first letter.
    for (unit, in_a_milli) in [("ms", 1), ("us", 1000), ("µs", 1000), ("ns", 1_000_000)] {
        if text.word(unit).is_some() {
            let count = saturate(number.rounded_up());
            // A count that saturated would be divided into a wait that is too short.
            return (count < u32::MAX || in_a_milli == 1)
                .then(|| count.div_ceil(in_a_milli.max(1)));
        }
    }
    let mut units = [("s", 1), ("m", 60), ("h", 3600)].into_iter();
    let (_, seconds) = units.find(|(unit, _)| text.word(unit).is_some())?;
    Some(saturate(u64::from(saturate(number.times_1000())) * seconds))
}
